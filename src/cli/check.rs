//! `sliceguard check`.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;

use super::filter::Filter;
use super::options::{ConfigSource, Connection, FailOn};
use super::{Exit, output};
use crate::cluster::Cluster;
use crate::commands::check::{Check, Live};
use crate::manifest::{self, Exclusions, ReadOptions, Set};
use crate::model::KubernetesVersion;
use crate::model::text::shell_word;
use crate::report;
use crate::report::Unchecked;

const FINDINGS_PER_WRITE: usize = 100;

/// Check manifests before they are applied
#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("state").args(["before", "cluster"]).multiple(true))]
pub struct Args {
    /// Files or folders of YAML or JSON, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The manifests that these replace; an object that only they have is deleted. May be repeated
    #[arg(long, value_name = "PATH")]
    before: Vec<PathBuf>,
    /// Compare with what is in the cluster now
    #[arg(long)]
    cluster: bool,
    /// Report only what the change introduces over --before or --cluster
    #[arg(long, requires = "state")]
    new_only: bool,
    /// The version that the manifests are for, such as 1.33 [default: with --cluster, the cluster's]
    #[arg(long, value_name = "VERSION")]
    kubernetes_version: Option<KubernetesVersion>,
    #[command(flatten)]
    reading: Reading,
    /// The namespace of manifests that name none [default: default, or with --cluster the context's]
    #[arg(short, long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    namespace: Option<String>,
    /// How to print the findings
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value_t = Format::Text)]
    output: Format,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    fail_on: FailOn,
    #[command(flatten)]
    config: ConfigSource,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Debug, clap::Args)]
pub struct Reading {
    /// Leave out the files and folders that match, written as in .gitignore. May be repeated
    #[arg(long, value_name = "PATTERN")]
    exclude: Vec<String>,
    /// How long kustomize may take to render one kustomization
    #[arg(long, value_name = "TIME", default_value = "20s", value_parser = humantime::parse_duration)]
    render_timeout: Duration,
}

impl Reading {
    pub fn options<'a>(&self, default_namespace: &'a str) -> anyhow::Result<ReadOptions<'a>> {
        let exclusions = Exclusions::new(&self.exclude)?;
        Ok(ReadOptions { exclusions, default_namespace, render_timeout: self.render_timeout })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    #[value(alias = "wide")]
    Text,
    Json,
    Yaml,
    Sarif,
    Github,
}

pub async fn run(args: Args) -> anyhow::Result<Exit> {
    let config = args.config.load(&args.connection).await?;
    let from_stdin = args.paths.iter().chain(&args.before).filter(|path| manifest::is_stdin(path)).count();
    anyhow::ensure!(from_stdin <= 1, "standard input can be read only once");
    if args.connection.is_given() && !args.cluster && !args.config.is_installed() {
        output::note("note: the cluster is not read without --cluster");
    }
    let cluster = if args.cluster { Some(args.connection.open().await?) } else { None };
    let namespace = args.namespace.as_deref().or(cluster.as_ref().map(Cluster::default_namespace)).unwrap_or("default");
    let reading = args.reading.options(namespace)?;
    let [earlier, set] = [&args.before, &args.paths].map(|paths| Set::read(paths, &reading));

    if let Some(empty) = earlier.empty_pipe.as_ref().or(set.empty_pipe.as_ref()) {
        // A render that failed would hide every change.
        anyhow::ensure!(args.before.is_empty(), "{empty} For no manifests, give /dev/null");
        output::note(format_args!("note: {empty}"));
    }

    let (mut live, mut version) = (None, args.kubernetes_version);
    if let Some(cluster) = &cluster {
        version.get_or_insert(cluster.version().await?.number());
        let progress = output::progress();
        live = Some(Live::read(cluster, [&earlier, &set], &|| progress.inc(1)).await?);
    }
    let check = Check {
        config: &config,
        earlier: &earlier,
        later: &set,
        live: live.as_ref(),
        version,
        new_only: args.new_only,
    };
    let checked = check.run();
    let (findings, locations): (Vec<_>, Vec<_>) =
        args.filter.apply(checked.findings, |(finding, _)| finding).into_iter().unzip();
    let errors: Vec<_> = checked.errors.iter().map(|it| it.problem.clone()).collect();
    let all: Unchecked =
        checked.gaps.iter().chain(&checked.old_gaps).chain(checked.errors.iter().map(|it| &it.gap)).collect();
    let gaps = Unchecked::from_iter(&checked.gaps).without(&checked.errors.iter().map(|it| &it.gap).collect());
    let printed = report::Findings { findings: &findings, unchecked: &all };
    output::data(&match args.output {
        Format::Text => {
            for (findings, locations) in findings.chunks(FINDINGS_PER_WRITE).zip(locations.chunks(FINDINGS_PER_WRITE)) {
                let texts =
                    findings.iter().zip(locations).map(|(finding, location)| report::with_excerpt(finding, location));
                output::data(&texts.collect::<String>())?;
            }
            report::summary(&findings, &report::coverage(&set), &all)
        }
        Format::Json => report::pretty(&printed),
        Format::Yaml => report::yaml(&printed),
        Format::Sarif => report::sarif(&findings, &errors, &gaps),
        Format::Github => report::annotations(&findings, &errors, &gaps),
    })?;
    let moved = set.likely_namespace(&earlier, namespace).map(|likely| {
        format!("if these manifests are for the namespace of the earlier ones, add -n {}", shell_word(likely))
    });
    for note in earlier.notes.iter().chain(&set.notes).chain(&moved) {
        output::note(format_args!("note: {note}"));
    }
    output::unchecked(&gaps);
    if let count @ 1.. = Unchecked::from_iter(&checked.old_gaps).without(&gaps).iter().len() {
        output::note(format_args!(
            "not checked: {} that could not be before the change either; -o json lists them",
            report::counted(count, "thing")
        ));
    }
    output::errors(&errors);
    Ok(if errors.is_empty() { args.fail_on.exit(&findings) } else { Exit::CouldNotRun })
}
