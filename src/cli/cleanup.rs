//! `sliceguard cleanup`.

use std::cell::Cell;
use std::time::Duration;

use super::act::Acting;
use super::readiness::AuditLogs;
use super::{Exit, output};
use crate::cluster::Cluster;
use crate::model::{Text, Uid};
use crate::plan::{self, Plan, Snapshot, Step};
use crate::report;

/// A running controller puts deleted Endpoints back well within this.
const CONTROLLER_REACTION: Duration = Duration::from_secs(3);

/// Delete the Endpoints of Services with a selector, once the Endpoints controller is off
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    acting: Acting,
    #[command(flatten)]
    logs: AuditLogs,
}

pub async fn run(Args { acting, logs }: Args) -> anyhow::Result<Exit> {
    let cluster = acting.connection.open().await?;
    let mut run = acting.begin(&cluster, false).await?;
    let readiness = logs.assess(&cluster).await?;
    if !readiness.ready {
        output::data(&(report::readiness(&readiness) + "\nNothing was deleted, as the cluster is not ready.\n"))?;
        return Ok(Exit::Attention);
    }
    let unknown = readiness
        .readers
        .is_none()
        .then_some("Readers of Endpoints are unknown, as there is no --audit-log that records them.");
    unknown.into_iter().chain(readiness.notes.iter().map(String::as_str)).for_each(output::note);
    let mut first_deleted = None;
    for service in run.find(plan::needs_cleanup).await? {
        // Endpoints with another UID are ones that the controller has put back, and deleting those too would be a fight.
        let first_uid = Cell::new(None);
        let once = |snapshot: &Snapshot| {
            let plan = plan::cleanup(snapshot);
            let uid = plan.steps.iter().find_map(Step::overwrites).and_then(|stored| stored.record.meta().uid);
            first_uid.set(first_uid.get().or(uid));
            if uid == first_uid.get() { plan } else { Plan::default() }
        };
        run.visit(&service, once).await?;
        if let Some(uid) = first_uid.get().filter(|_| acting.apply && first_deleted.is_none())
            && stored_uid(&cluster, &service).await? != Some(uid)
        {
            first_deleted = Some(service);
            tokio::time::sleep(CONTROLLER_REACTION).await;
        }
        if let Some(service) = &first_deleted
            && stored_uid(&cluster, service).await?.is_some()
        {
            output::data("\nStopped: the Endpoints came back, so the Endpoints controller is still running.\n")?;
            return Ok(Exit::Attention);
        }
    }
    run.end()
}

async fn stored_uid(cluster: &Cluster, (namespace, name): &(Text, Text)) -> anyhow::Result<Option<Uid>> {
    Ok(cluster.snapshot(namespace, name).await?.endpoints().and_then(|found| found.record.meta().uid))
}
