//! The command line.

mod act;
mod audit;
mod check;
mod cleanup;
mod convert;
mod doctor;
mod explain;
mod filter;
mod logging;
mod migrate;
mod options;
mod output;
mod readiness;
#[cfg(test)]
mod reference;
mod repair;
mod scope;
mod serve;
mod signals;
mod version;

use std::process::ExitCode;

use clap::{Args as _, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::model::text::printable;

/// Finds the writes that would orphan or duplicate a Service's EndpointSlices, and says how to fix them
#[derive(Debug, Parser)]
#[command(name = "sliceguard", version, max_term_width = 110, args_override_self = true)]
#[command(args = global_flags(), after_help = "\
As with kubectl, -n, --kubeconfig, --context, --as, --as-group and --request-timeout may also come before the command.

Exit codes: 0 for fine, 1 for findings that meet --fail-on or for unfinished work, 2 for could not run.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

/// Every subcommand accepts these, so that an alias can hold them. One that uses them declares them again, which shows
/// them in its help, and clap hands it the values from either side of its name.
fn global_flags() -> Vec<clap::Arg> {
    let flags = options::Namespace::augment_args(options::Connection::augment_args(clap::Command::default()));
    flags.get_arguments().map(|flag| flag.clone().global(true).hide(true)).collect()
}

#[derive(Debug, Subcommand)]
enum Command {
    Serve(Box<serve::Args>),
    Check(check::Args),
    Audit(audit::Args),
    Explain(explain::Args),
    Convert(convert::Args),
    Repair(repair::Args),
    Migrate(migrate::Args),
    Readiness(readiness::Args),
    Cleanup(cleanup::Args),
    Doctor(doctor::Args),
    Version(version::Args),
    /// Print a shell's completion script
    Completions {
        shell: clap_complete::Shell,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Exit {
    Fine = 0,
    /// There are findings that meet `--fail-on`, or work is unfinished.
    Attention = 1,
    CouldNotRun = 2,
}

impl Exit {
    fn fine_unless(attention: bool) -> Self {
        if attention { Self::Attention } else { Self::Fine }
    }
}

/// Runs the command that the process's arguments name.
#[must_use]
pub fn run() -> ExitCode {
    if let Some(failed) = crate::manifest::become_renderer() {
        return failed;
    }
    let mut command = Cli::command();
    if std::env::args_os()
        .next()
        .is_some_and(|path| std::path::Path::new(&path).file_stem() == Some("kubectl-sliceguard".as_ref()))
    {
        command = command.bin_name("kubectl sliceguard");
    }
    let cli = Cli::from_arg_matches(&command.get_matches()).unwrap_or_else(|error| error.exit());
    let outcome = match cli.command {
        Command::Serve(args) => serve::run(*args),
        Command::Check(args) => block_on(check::run(args)),
        Command::Audit(args) => block_on(audit::run(args)),
        Command::Explain(args) => block_on(explain::run(args)),
        Command::Convert(args) => convert::run(&args),
        Command::Repair(args) => block_on(repair::run(args)),
        Command::Migrate(args) => block_on(migrate::run(args)),
        Command::Readiness(args) => block_on(readiness::run(args)),
        Command::Cleanup(args) => block_on(cleanup::run(args)),
        Command::Doctor(args) => block_on(doctor::run(args)),
        Command::Version(args) => version::run(&args),
        Command::Completions { shell } => completions(shell),
    };
    let exit = outcome.unwrap_or_else(|error| {
        output::note(format_args!("sliceguard: {}", one_line(&error)));
        Exit::CouldNotRun
    });
    ExitCode::from(exit as u8)
}

fn block_on(command: impl Future<Output = anyhow::Result<Exit>>) -> anyhow::Result<Exit> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(command);
    // A name lookup that hangs must not keep us from exiting.
    runtime.shutdown_background();
    outcome
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "sliceguard", &mut script);
    output::verbatim(&String::from_utf8(script)?).map(|()| Exit::Fine)
}

/// An error and its causes. Libraries often repeat a cause in their own message, and some draw it over several lines.
fn one_line(error: &anyhow::Error) -> String {
    let mut line = String::new();
    for cause in error.chain().map(ToString::to_string) {
        let cause = printable(cause.lines().next().unwrap_or_default());
        if !line.contains(&*cause) {
            line = if line.is_empty() { cause.into_owned() } else { format!("{line}: {cause}") };
        }
    }
    line
}
