//! `migrate` and its rollback.

use super::run::{Ending, Executor, Run};
use crate::migration::plan::{self, Migration, Snapshot};

pub async fn run(run: &mut Run<'_>, migration: Migration, rollback: bool) -> anyhow::Result<Ending> {
    // What is only suspected keeps Endpoints from being deleted, and is worth no note otherwise.
    run.dependents.api_backends_hidden &= migration.delete_endpoints;
    run.dependents.ignores_hidden_readers = !migration.delete_endpoints;
    let services = match (&run.selection.namespace, &run.selection.names[..]) {
        // A Service that is named is told why it cannot be migrated.
        (Some(namespace), names @ [_, ..]) => names.iter().map(|name| (namespace.into(), name.into())).collect(),
        _ => run.find(|forecast| plan::is_migratable(forecast, rollback)),
    };
    let planner = |group: &Snapshot| if rollback { migration.rollback(group) } else { migration.forward(group) };
    Executor::new(run, &planner).complete(services).await
}
