//! `sliceguard check`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;

use super::options::{self, ConfigFile, Connection, FailOn};
use super::{Exit, output};
use crate::cluster::Cluster;
use crate::config::Config;
use crate::engine;
use crate::index::Index;
use crate::manifest::{Layer, Set, sources};
use crate::model::text::word;
use crate::model::{Finding, Mode};
use crate::report;

/// Judge manifests as one set, before they are applied
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Files or folders of YAML or JSON, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The manifests that these replace; an object that only they have is deleted. May be repeated
    #[arg(long, value_name = "PATH")]
    before: Vec<PathBuf>,
    /// Judge against what the cluster holds now
    #[arg(long)]
    cluster: bool,
    /// The namespace of manifests that name none [default: default, or with --cluster the context's]
    #[arg(short, long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    namespace: Option<String>,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Sarif,
    Github,
}

pub async fn run(args: Args) -> anyhow::Result<Exit> {
    let config = args.config.load()?;
    let from_stdin = args.paths.iter().chain(&args.before).filter(|path| path.as_os_str() == "-").count();
    anyhow::ensure!(from_stdin <= 1, "standard input can be read only once");
    if args.connection.is_given() && !args.cluster {
        output::note("note: the cluster is not read without --cluster");
    }
    let cluster = if args.cluster { Some(args.connection.open().await?) } else { None };
    let namespace = args.namespace.as_deref().or(cluster.as_ref().map(Cluster::default_namespace)).unwrap_or("default");
    let [earlier, set] = [&args.before, &args.paths].map(|paths| Set::read(sources(paths), namespace));

    if let Some(empty) = earlier.empty_pipe.as_ref().or(set.empty_pipe.as_ref()) {
        // A render that failed would hide every change.
        anyhow::ensure!(args.before.is_empty(), "{empty} For no manifests, give /dev/null");
        output::note(format_args!("note: {empty}"));
    }

    let mut live = None;
    if let Some(cluster) = &cluster {
        cluster.version().await?;
        let namespaces: BTreeSet<_> =
            set.namespaces().chain(earlier.namespaces()).map(|namespace| Some(namespace.as_str())).collect();
        live = Some(options::survey(cluster, namespaces).await?);
    }
    let layers = 0..set.depth().max(earlier.depth());
    let mut findings: Vec<_> =
        layers.flat_map(|number| judge(&config, live.as_ref(), earlier.layer(number), set.layer(number))).collect();
    findings.retain(|finding| !set.casts_doubt_on(finding));
    findings.sort_by(|a, b| (&a.place, a.identity()).cmp(&(&b.place, b.identity())).then(b.action.cmp(&a.action)));
    findings.dedup_by(|a, b| (&a.place, a.identity()) == (&b.place, b.identity()));

    let errors = [&earlier.errors[..], &set.errors].concat();
    let looked_at = report::counted(set.len(), "object") + if errors.is_empty() { "" } else { " that could be read" };
    output::data(&match args.output {
        Format::Text => report::compiler_style(&findings) + &report::summary(&findings, &looked_at),
        Format::Json => report::json(&findings),
        Format::Sarif => report::sarif(&findings, &errors),
        Format::Github => report::annotations(&findings, &errors),
    })?;
    let moved = set
        .likely_namespace(&earlier, namespace)
        .map(|likely| format!("if these manifests are for the namespace of the earlier ones, add -n {}", word(likely)));
    for note in earlier.notes.iter().chain(&set.notes).chain(&moved) {
        output::note(format_args!("note: {note}"));
    }
    errors.iter().for_each(output::note);
    Ok(if errors.is_empty() { args.fail_on.exit(&findings) } else { Exit::CouldNotRun })
}

fn judge(config: &Config, live: Option<&Index>, earlier: Layer<'_>, set: Layer<'_>) -> Vec<Finding> {
    let mut files = Index::partial();
    if live.is_none() {
        earlier.store(&mut files, false);
        set.store(&mut files, true);
    }
    let index = live.unwrap_or(&files);
    // Somebody who asks is answered, even in the modes in which the webhook keeps quiet.
    let mode = if config.mode == Mode::Enforce { Mode::Enforce } else { Mode::Warn };
    let mut findings = Vec::new();
    for (namespace, writes) in
        set.writes(earlier, index).iter().filter(|(namespace, _)| !config.exempts_namespace(namespace))
    {
        findings.append(&mut engine::docket(index, namespace, writes).judge(config, mode));
    }
    findings.retain(|finding| !index.is_unreadable(&finding.namespace, &finding.service));
    for finding in &mut findings {
        finding.place = set.place_of(finding).or_else(|| earlier.place_of(finding));
    }
    findings
}
