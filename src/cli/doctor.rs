//! `sliceguard doctor`.

use super::Exit;
use super::options::{Connection, Namespace, Output};
use crate::commands::doctor;

/// Check that the API server reaches the webhook, with a dry-run write, and if it does not, say why
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The webhook's ValidatingWebhookConfiguration [default: any with a webhook named *.sliceguard.io]
    #[arg(long, value_name = "NAME")]
    validating_configuration: Option<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    namespace: Namespace,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> anyhow::Result<Exit> {
    let cluster = args.connection.open().await?;
    let namespace = args.namespace.or_default(&cluster);
    let report = doctor::run(&cluster, namespace, args.validating_configuration.as_deref()).await?.report(namespace);
    args.output.print(&report, || report.text())?;
    Ok(Exit::fine_unless(!report.healthy))
}
