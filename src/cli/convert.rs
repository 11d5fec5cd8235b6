//! `sliceguard convert`.

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;

use super::check::Reading;
use super::options::ConfigFile;
use super::{Exit, output};
use crate::manifest::{self, OmissionKind, Problem, Set};
use crate::migration::convert::{Conversion, Options, convert};
use crate::model::text::printable;
use crate::model::{KubernetesVersion, Manager, keys};
use crate::report;

/// Print manifests with EndpointSlices in place of v1 Endpoints
#[derive(Debug, clap::Args)]
#[expect(clippy::struct_excessive_bools, reason = "independent flags")]
pub struct Args {
    /// Files or folders of YAML or JSON, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Rewrite the files: all of them, or none
    #[arg(short, long)]
    in_place: bool,
    /// Print what changes in each file, as a unified diff
    #[arg(long)]
    diff: bool,
    /// Keep the Endpoints too, labelled skip-mirror, for consumers that read nothing else
    #[arg(long)]
    keep_endpoints: bool,
    /// Drop Endpoints even if something may read them, such as a ScrapeConfig or the prometheus.io/scrape annotation
    #[arg(long, conflicts_with = "keep_endpoints")]
    ignore_possible_readers: bool,
    /// The value of the slices' managed-by label
    #[arg(long, value_name = "NAME", value_parser = manager, default_value = crate::migration::slices::MANAGER)]
    managed_by: String,
    /// The version that the manifests are for, such as 1.34
    #[arg(long, value_name = "VERSION")]
    kubernetes_version: Option<KubernetesVersion>,
    #[command(flatten)]
    reading: Reading,
    /// The namespace of manifests that name none, for finding their readers [default: default]
    #[arg(short, long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    namespace: Option<String>,
    #[command(flatten)]
    config: ConfigFile,
}

fn manager(text: &str) -> Result<String, &'static str> {
    let is_plain = |character: char| character.is_ascii_alphanumeric();
    let has_plain_ends = text.starts_with(is_plain) && text.ends_with(is_plain);
    if !has_plain_ends
        || text.len() > 63
        || !text.chars().all(|character| is_plain(character) || "-_.".contains(character))
    {
        return Err(
            "a label's value has at most 63 letters, digits, '-', '_' and '.', and a letter or digit at each end",
        );
    }
    if Manager::new(Some(text)).is_built_in() {
        return Err("that is a built-in controller, which would overwrite or delete the slices");
    }
    Ok(text.into())
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    args.config.load()?;
    let has_stdin = args.paths.iter().any(|path| manifest::is_stdin(path));
    anyhow::ensure!(!(args.in_place && has_stdin), "--in-place cannot rewrite standard input");
    let set = Set::read(&args.paths, &args.reading.options(args.namespace.as_deref().unwrap_or("default"))?);
    let options = Options {
        keep_endpoints: args.keep_endpoints,
        ignores_possible_readers: args.ignore_possible_readers,
        manager: &args.managed_by,
        in_place: args.in_place || args.diff,
        version: args.kubernetes_version,
    };
    let conversion = match convert(&set, &options) {
        Ok(conversion) => conversion,
        Err(errors) => return Ok(refuse(&errors)),
    };
    let diffed = conversion.files.iter().filter(|file| args.diff && file.is_changed());
    let mut errors: Vec<_> = diffed.filter_map(|file| file.file.source.require_patchable().err()).collect();
    errors.extend(set.rendered.iter().filter_map(|application| application.trial_error.get().cloned()));
    if args.in_place && errors.is_empty() {
        errors = manifest::save_all(&conversion.files)?;
    }
    if !errors.is_empty() {
        return Ok(refuse(&errors));
    }
    for file in &conversion.files {
        if !options.in_place {
            file.stream().try_for_each(|part| output::verbatim(&part))?;
        } else if args.diff && file.is_changed() {
            output::verbatim(&report::diff(&file.file.source, &file.text()))?;
        }
        if args.in_place && file.is_changed() {
            output::note(format_args!("Rewrote {}", printable(&file.file.source.name)));
        }
    }
    set.empty_pipe.iter().chain(&set.notes).for_each(|note| output::note(format_args!("note: {note}")));
    // What is not printed is lost to whoever saves the output, whatever its kind.
    let omitted = set.omissions.iter().filter(|it| it.kind != OmissionKind::OtherKind || !options.in_place);
    for clause in omitted.map(|it| &it.gap).collect::<report::Unchecked>().clauses() {
        output::note(format_args!("not read: {clause}"));
    }
    conclude(&conversion, &set);
    Ok(Exit::Fine)
}

fn refuse(errors: &[Problem]) -> Exit {
    output::errors(errors);
    Exit::CouldNotRun
}

fn conclude(Conversion { replaced, kept, notes, .. }: &Conversion<'_>, set: &Set) {
    notes.iter().for_each(output::note);
    if replaced + kept == 0 {
        return output::note("No Endpoints were converted.");
    }
    let second = match (replaced, kept) {
        (0, _) => "the Endpoints".into(),
        (_, 0) => format!("delete the Endpoints or label them {}=true", keys::SKIP_MIRROR),
        _ => "apply the Endpoints that were kept and delete the others".into(),
    };
    let count = replaced + kept;
    output::note(format_args!(
        "Converted {count} Endpoints. The safe order is to apply the slices first, and then {second}."
    ));
    if *replaced > 0 {
        output::note("If anything outside this input reads the Endpoints, such as Prometheus, use --keep-endpoints.");
    }
    let shows_argo_cd =
        |text: &str| text.contains("argocd") || text.contains("argoproj.io/") && text.contains("Application");
    if set.files.iter().any(|file| shows_argo_cd(&file.source.text)) {
        output::note(
            "Argo CD 3 ignores EndpointSlices by default: take them out of its resource.exclusions, or they are never applied.",
        );
    }
}
