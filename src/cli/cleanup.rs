//! `sliceguard cleanup`.

use super::Exit;
use super::act::Acting;
use super::readiness::AuditLogs;
use crate::migration::cleanup;

/// Delete the Endpoints of Services with a selector, once the Endpoints controller is off
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    acting: Acting,
    #[command(flatten)]
    logs: AuditLogs,
}

pub async fn run(Args { acting, logs }: Args) -> anyhow::Result<Exit> {
    acting.run(async |run| cleanup::run(run, logs.assess(run.cluster).await?).await).await
}
