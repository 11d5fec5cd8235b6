//! `sliceguard migrate`.

use super::Exit;
use super::act::Acting;
use crate::plan::{self, Migration};

/// Replace mirrored Endpoints with slices, without a moment of no backends
#[derive(Debug, clap::Args)]
pub struct Args {
    /// One Service; without it, all in the namespace
    #[arg(value_name = "NAME", conflicts_with = "all_namespaces", value_parser = service_name)]
    name: Option<String>,
    /// Delete the Endpoints too, once the slices serve
    #[arg(long)]
    delete_endpoints: bool,
    /// Go back: restart the mirror, and then delete the slices that this command wrote
    #[arg(long, conflicts_with = "delete_endpoints")]
    rollback: bool,
    /// Also take Endpoints that a program writes, that a deployment tool tracks, or that a selector left over, and act even where the slices and the Endpoints have come apart
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    acting: Acting,
}

fn service_name(text: &str) -> Result<String, &'static str> {
    let name = ["service/", "svc/"].into_iter().find_map(|kind| text.strip_prefix(kind)).unwrap_or(text);
    if name.is_empty() || name.contains('/') {
        Err("give the Service's name, and its namespace with -n")
    } else {
        Ok(name.into())
    }
}

pub async fn run(args: Args) -> anyhow::Result<Exit> {
    let cluster = args.acting.connection.open().await?;
    let mut run = args.acting.begin(&cluster, args.delete_endpoints).await?;
    let services = match args.name.as_deref().zip(args.acting.scope.namespace(&cluster)) {
        Some((name, namespace)) => vec![(namespace.into(), name.into())],
        None => run.find(|forecast| plan::is_migratable(forecast, args.rollback)).await?,
    };
    let migration = Migration { force: args.force, delete_endpoints: args.delete_endpoints };
    for service in services {
        run.visit(
            &service,
            |snapshot| if args.rollback { migration.rollback(snapshot) } else { migration.forward(snapshot) },
        )
        .await?;
    }
    run.end()
}
