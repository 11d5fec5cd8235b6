//! `sliceguard migrate`.

use super::Exit;
use super::act::Acting;
use crate::migration::migrate;
use crate::migration::plan::Migration;

/// Replace mirrored Endpoints with slices, without dropping a request
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Delete the Endpoints too, once the slices serve
    #[arg(long)]
    delete_endpoints: bool,
    /// Go back: restart the mirror, and then delete the slices that this command wrote
    #[arg(long, conflicts_with = "delete_endpoints")]
    rollback: bool,
    /// Also take Endpoints that a program writes, that a deployment tool tracks, or that a selector left over, and act even where the slices and the Endpoints differ
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    acting: Acting,
}

pub async fn run(args: Args) -> anyhow::Result<Exit> {
    let migration = Migration { force: args.force, delete_endpoints: args.delete_endpoints };
    args.acting.run(async |run| migrate::run(run, migration, args.rollback).await).await
}
