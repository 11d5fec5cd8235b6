//! `sliceguard audit`.

use super::filter::Filter;
use super::options::{self, ConfigSource, Connection, FailOn, Scope};
use super::{Exit, output};
use crate::commands::{self, Writers};
use crate::report::{self, AuditReport};

/// Find what is broken in a cluster
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    scope: Scope,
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
    let environment = cluster.environment(&config).await?;
    let selection = args.scope.resolve(&cluster).await?;
    let mut index = options::survey_selection(&cluster, &selection).await?;
    let audit = commands::audit(&cluster, &config, environment, &selection, &mut index).await?;
    output::hidden(audit.hidden);
    let findings = args.filter.apply(audit.findings, |finding| finding);
    let groups = index.namespaces().into_iter().flat_map(|namespace| index.groups(namespace));
    let services = groups.filter(|it| it.service.is_some() && selection.contains(&it.namespace, &it.name)).count();
    let summary = report::summary(&findings, &format!("{} of {selection}", report::counted(services, "Service")));
    drop(index);

    let writers = Writers::read(&cluster, &findings).await?;
    let report = AuditReport::new(&findings, |finding| writers.of(finding));
    output::data(&match args.output {
        Format::Text => report.text() + &summary,
        Format::Wide => report.wide() + &summary,
        Format::Json => report::pretty(&report),
        Format::Yaml => report::yaml(&report),
    })?;
    Ok(args.fail_on.exit(&findings))
}
