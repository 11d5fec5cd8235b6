//! `sliceguard explain`.

use crate::report::Unchecked;
use std::fmt::Write as _;

use anyhow::{anyhow, bail};
use serde::Serialize;
use strum::VariantArray;

use super::options::{ConfigSource, Connection, Namespace, Output};
use super::scope::service_names;
use super::{Exit, output};
use crate::commands;
use crate::config::Config;
use crate::model::text::shown;
use crate::model::{Finding, RuleId};
use crate::report::{self, BOLD};
use crate::traffic::Traffic;

/// Print a rule's page, or show where a Service's traffic goes
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A rule's name, or a Service as service/NAME or svc NAME; without it, the rules are listed
    #[arg(value_name = "RULE|service/NAME")]
    subject: Vec<String>,
    #[command(flatten)]
    namespace: Namespace,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    config: ConfigSource,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> anyhow::Result<Exit> {
    let config = args.config.load(&args.connection).await?;
    match &args.subject[..] {
        [] => output::data(&list(&config))?,
        [rule] if !rule.contains('/') => output::data(page(rule)?)?,
        words => match &service_names(words)?[..] {
            [name] => service(&args, &config, name).await?,
            _ => bail!("give one rule, or one Service as service/NAME"),
        },
    }
    Ok(Exit::Fine)
}

fn list(config: &Config) -> String {
    RuleId::VARIANTS.iter().fold(String::new(), |mut text, id| {
        let action = config.action(*id, id.rule().default).map_or_else(|| "off".into(), |action| action.to_string());
        let _ = writeln!(text, "{BOLD}{id:<24}{BOLD:#} {action:<4}  {}", id.rule().summary);
        text
    })
}

/// The name may be in brackets, as it is in a warning.
fn page(name: &str) -> anyhow::Result<&'static str> {
    let id = name.rsplit('[').next().unwrap_or(name).trim_end_matches([']', ':']).parse::<RuleId>();
    Ok(id
        .map_err(|_| {
            anyhow!(
                "there is no rule '{}'; `sliceguard explain` lists them, and a Service is given as service/NAME",
                shown(name)
            )
        })?
        .rule()
        .page)
}

async fn service(args: &Args, config: &Config, name: &str) -> anyhow::Result<()> {
    #[derive(Serialize)]
    struct Printed<'a, T> {
        findings: &'a [Finding],
        unchecked: &'a Unchecked,
        traffic: T,
    }

    let cluster = args.connection.open().await?;
    let explained = commands::explain(&cluster, config, args.namespace.or_default(&cluster), name).await?;
    let (findings, traffic) = (&explained.evaluation.findings, Traffic::now(&explained.forecast));
    let unchecked = &Unchecked::from_iter(&explained.evaluation.gaps);
    output::unchecked(unchecked);
    args.output.print(&Printed { findings, unchecked, traffic: report::routes(&traffic, |_, _| true) }, || {
        let tree = report::tree(&explained.forecast, &explained.links);
        tree + if findings.is_empty() { "" } else { "\n" } + &report::compiler_style(findings)
    })
}
