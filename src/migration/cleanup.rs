//! `cleanup`.

use std::time::Duration;

use super::run::{Ending, Executor, Run};
use crate::migration::plan::readiness::Readiness;
use crate::migration::plan::{self, Outcomes};
use crate::model::ServiceKey;

/// A running controller puts deleted Endpoints back well within this.
const CONTROLLER_REACTION: Duration = Duration::from_secs(3);
/// A controller that comes back is noticed after this many Services at most.
const SERVICES_BETWEEN_CHECKS: usize = 256;

pub async fn run(run: &Run<'_>, readiness: Readiness) -> anyhow::Result<Ending> {
    if !readiness.ready {
        let stopped = Some("the cluster is not ready".into());
        let outcomes = Outcomes { applied: run.apply, stopped, readiness: Some(readiness), ..Outcomes::default() };
        return Ok(Ending { outcomes, has_failed: false });
    }
    if readiness.readers.is_none() {
        run.progress.note("Readers of Endpoints are unknown, as there is no --audit-log that records them.");
    }
    readiness.endpoints_controller.caveats.iter().chain(&readiness.notes).for_each(|note| run.progress.note(note));

    let executor = Executor::new(run, &plan::cleanup);
    let services = executor.prepare(run.find(plan::needs_cleanup)).await?;
    // One Service goes first, to see whether its Endpoints come back.
    let mut rest = &services[..];
    while let [first, others @ ..] = rest {
        executor.work_on(std::slice::from_ref(first)).await;
        rest = others;
        if executor.has_deleted() {
            tokio::time::sleep(CONTROLLER_REACTION).await;
            stop_if_back(&executor, first).await;
            for services in rest.chunks(SERVICES_BETWEEN_CHECKS) {
                executor.work_on(services).await;
                stop_if_back(&executor, first).await;
            }
            break;
        }
    }
    Ok(executor.end())
}

async fn stop_if_back(executor: &Executor<'_>, (namespace, name): &ServiceKey) {
    match executor.read(namespace, name).await {
        Ok(group) if group.endpoints().is_some() => {
            executor.stop("the Endpoints came back, so the Endpoints controller is still running".into());
        }
        Ok(_) => {}
        Err(error) => executor.fail(&error),
    }
}
