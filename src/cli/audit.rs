//! `sliceguard audit`.

use super::options::{ConfigFile, Connection, FailOn, Format, Scope, unless_forbidden};
use super::{Exit, output};
use crate::config::Config;
use crate::engine::{self, ApiBackends};
use crate::index::{Index, Source};
use crate::model::{Basis, Finding, Kind, Text};
use crate::report;

/// More than this are no accident of timing, and reading them all again would take long.
const MOST_GROUPS_CONFIRMED: usize = 500;

/// Judge what a cluster holds now
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    scope: Scope,
    /// How to print the findings
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value_t = Format::Text)]
    output: Format,
    #[command(flatten)]
    fail_on: FailOn,
    #[command(flatten)]
    config: ConfigFile,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> anyhow::Result<Exit> {
    let (config, cluster) = (args.config.load()?, args.connection.open().await?);
    let version = cluster.version().await?;
    let mut index = args.scope.survey(&cluster).await?;
    let api_backends = unless_forbidden(cluster.api_backends(&version).await, "APIServices, webhooks and CRDs")?;
    let mut findings = audit(&config, &index, &api_backends);

    // The three lists are not one snapshot, so an object that was made between them can seem to be missing.
    let mut doubtful: Vec<(Text, Text)> = findings
        .iter()
        .filter(|finding| finding.basis == Basis::Absence && !finding.service.is_empty())
        .map(|finding| (finding.namespace.clone(), finding.service.clone()))
        .collect();
    doubtful.dedup();
    if (1..=MOST_GROUPS_CONFIRMED).contains(&doubtful.len()) {
        match cluster.refresh(&doubtful, &mut index).await {
            // Leave to list is enough for an audit.
            Err(error) if error.is_forbidden() => {}
            read => read?,
        }
        findings = audit(&config, &index, &api_backends);
    }

    output::data(&match args.output {
        Format::Text => {
            let services = report::counted(index.count(Source::Objects(Kind::Service)), "Service");
            report::by_service(&findings)
                + &report::summary(&findings, &format!("{services} of {}", args.scope.describe(&cluster)))
        }
        Format::Json => report::json(&findings),
    })?;
    Ok(args.fail_on.exit(&findings))
}

/// Ordered by namespace and Service.
fn audit(config: &Config, index: &Index, api_backends: &ApiBackends) -> Vec<Finding> {
    let namespaces = index.namespaces().into_iter().filter(|namespace| !config.exempts_namespace(namespace));
    let mut findings: Vec<_> =
        namespaces.flat_map(|namespace| engine::audit(config, index, namespace, api_backends)).collect();
    findings.sort_by(|a, b| (&a.namespace, &a.service).cmp(&(&b.namespace, &b.service)));
    findings
}
