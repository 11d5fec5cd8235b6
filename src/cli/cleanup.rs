//! `sliceguard cleanup`.

use std::time::Duration;

use serde_json::Value;

use super::act::Acting;
use super::readiness::AuditLogs;
use super::{Exit, output};
use crate::cluster::{Cluster, Resource};
use crate::model::{Kind, Text, Uid};
use crate::plan;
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
        let Some(uid) = stored_uid(&cluster, &service).await? else { continue };
        run.visit(&service, |snapshot| plan::cleanup(snapshot, uid)).await?;
        if acting.apply && first_deleted.is_none() && stored_uid(&cluster, &service).await? != Some(uid) {
            first_deleted = Some(service);
            tokio::time::sleep(CONTROLLER_REACTION).await;
        }
        let controller_is_running = match &first_deleted {
            Some(service) => stored_uid(&cluster, service).await?.is_some(),
            None => false,
        };
        if controller_is_running {
            output::data("\nStopped: the Endpoints came back, so the Endpoints controller is still running.\n")?;
            return Ok(Exit::Attention);
        }
    }
    run.end()
}

async fn stored_uid(cluster: &Cluster, (namespace, name): &(Text, Text)) -> anyhow::Result<Option<Uid>> {
    let found = cluster.get::<Value>(&Resource::from(Kind::Endpoints).within(Some(namespace)).named(name)).await?;
    Ok(found.and_then(|endpoints| endpoints["metadata"]["uid"].as_str().map(Uid::new)))
}
