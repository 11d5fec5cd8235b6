//! `sliceguard audit`.

use super::filter::Filter;
use super::options::{ConfigSource, Connection, FailOn, ServiceArgs};
use super::{Exit, output};
use crate::commands::{Audit, Writers};
use crate::report::{self, AuditReport, Unchecked};

/// Find what is broken in a cluster
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    scope: ServiceArgs,
    #[command(flatten)]
    filter: Filter,
    /// The output format; wide is a table with a line for each finding
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value_t = Format::Text)]
    output: Format,
    #[command(flatten)]
    fail_on: FailOn,
    #[command(flatten)]
    config: ConfigSource,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    Text,
    Wide,
    Json,
    Yaml,
}

pub async fn run(args: Args) -> anyhow::Result<Exit> {
    let (config, cluster) = (args.config.load(&args.connection).await?, args.connection.open().await?);
    let version = cluster.version().await?.number();
    let (selection, progress) = (args.scope.resolve(&cluster).await?, output::progress());
    let audit = Audit::load(&cluster, &config, version, &selection, &|| progress.inc(1)).await?;
    let evaluation = audit.run().await?;
    progress.finish_and_clear();
    let unchecked = Unchecked::from_iter(&evaluation.gaps);
    output::unchecked(&unchecked);
    let findings = args.filter.apply(evaluation.findings, |finding| finding);
    let groups = audit.index.namespaces().into_iter().flat_map(|namespace| audit.index.groups(namespace));
    let services = groups.filter(|it| it.service.is_some() && selection.contains(&it.namespace, &it.name)).count();
    let summary =
        report::summary(&findings, &format!("{} of {selection}", report::counted(services, "Service")), &unchecked);
    drop(audit);
    let writers = Writers::read(&cluster, &findings).await?;
    let report = AuditReport::new(&findings, &unchecked, |finding| writers.of(finding));
    output::data(&match args.output {
        Format::Text => report.text() + &summary,
        Format::Wide => report.wide() + &summary,
        Format::Json => report::pretty(&report),
        Format::Yaml => report::yaml(&report),
    })?;
    Ok(args.fail_on.exit(&findings))
}
