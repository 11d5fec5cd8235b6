//! `sliceguard convert`.

use std::path::PathBuf;

use super::options::ConfigFile;
use super::{Exit, output};
use crate::manifest::{self, sources};
use crate::model::keys;

/// Print manifests with EndpointSlices in place of v1 Endpoints
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Files or folders of YAML or JSON, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Keep the Endpoints too, labelled skip-mirror, for consumers that read nothing else
    #[arg(long)]
    keep_endpoints: bool,
    #[command(flatten)]
    config: ConfigFile,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    args.config.load()?;
    let mut errors = Vec::new();
    let sources: Vec<_> =
        sources(&args.paths).filter_map(|source| source.map_err(|error| errors.push(error)).ok()).collect();
    let conversion = manifest::convert(&sources, args.keep_endpoints).map_err(|more| errors.extend(more));
    let Some(conversion) = conversion.ok().filter(|_| errors.is_empty()) else {
        errors.iter().for_each(output::note);
        return Ok(Exit::CouldNotRun);
    };
    output::verbatim(&conversion.output)?;
    conversion.notes.iter().for_each(output::note);
    if conversion.converted == 0 {
        output::note("No Endpoints were converted.");
        return Ok(Exit::Fine);
    }
    let second = if args.keep_endpoints {
        "the Endpoints".into()
    } else {
        format!("delete the Endpoints or label them {}=true", keys::SKIP_MIRROR)
    };
    output::note(format_args!(
        "Converted {} Endpoints. The safe order is to apply the slices first, and then {second}.",
        conversion.converted
    ));
    output::note(
        "Argo CD 3 ignores EndpointSlices by default: take them out of its resource.exclusions, or they are never applied.",
    );
    Ok(Exit::Fine)
}
