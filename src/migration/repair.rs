//! `repair`.

use super::run::{Ending, Executor, Run};
use crate::migration::plan::{self, Snapshot};

pub async fn run(run: &mut Run<'_>) -> anyhow::Result<Ending> {
    let planner = |group: &Snapshot| plan::repair(group, run.config);
    Executor::new(run, &planner).complete(run.find(plan::needs_repair)).await
}
