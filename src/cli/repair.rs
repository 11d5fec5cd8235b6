//! `sliceguard repair`.

use super::Exit;
use super::act::Acting;
use crate::migration::repair;

/// Delete orphaned slices and leftover Endpoints, where other slices serve in their place
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    acting: Acting,
}

pub async fn run(Args { acting }: Args) -> anyhow::Result<Exit> {
    acting.run(repair::run).await
}
