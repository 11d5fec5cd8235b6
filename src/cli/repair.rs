//! `sliceguard repair`.

use super::Exit;
use super::act::Acting;
use crate::plan;

/// Delete orphaned slices and leftover Endpoints, where other slices serve in their place
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    acting: Acting,
}

pub async fn run(Args { acting }: Args) -> anyhow::Result<Exit> {
    let cluster = acting.connection.open().await?;
    let mut run = acting.begin(&cluster, true).await?;
    for service in run.find(plan::needs_repair).await? {
        run.visit(&service, plan::repair).await?;
    }
    run.end()
}
