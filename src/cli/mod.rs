//! The command line.

mod options;
mod serve;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::model::text::printable;

/// Finds the writes that would orphan or duplicate a Service's EndpointSlices, and says how to mend them
#[derive(Debug, Parser)]
#[command(name = "sliceguard", version, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    Serve(Box<serve::Args>),
}

/// How a command that could run has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Exit {
    Fine = 0,
}

/// Runs the command that the process's arguments name.
#[must_use]
pub fn run() -> ExitCode {
    let mut command = Cli::command();
    if std::env::args_os().next().is_some_and(|path| std::path::Path::new(&path).ends_with("kubectl-sliceguard")) {
        command = command.bin_name("kubectl sliceguard");
    }
    let cli = Cli::from_arg_matches(&command.get_matches()).unwrap_or_else(|error| error.exit());
    let outcome = match cli.command {
        Command::Serve(args) => serve::run(*args),
    };
    ExitCode::from(match outcome {
        Ok(exit) => exit as u8,
        Err(error) => {
            eprintln!("sliceguard: {}", one_line(&error));
            2
        }
    })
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
