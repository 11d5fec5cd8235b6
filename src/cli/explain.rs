//! `sliceguard explain`.

use std::fmt::Write as _;

use anyhow::{anyhow, bail, ensure};
use serde::Serialize;
use strum::VariantArray;

use super::options::{ConfigSource, Connection, Namespace, Output};
use super::scope::object_name;
use super::{Exit, output};
use crate::commands;
use crate::commands::{Explanation, Topic};
use crate::config::Config;
use crate::model::text::shown;
use crate::model::{Finding, Kind, RuleId};
use crate::report::{self, BOLD, Unchecked};
use crate::traffic::Traffic;

/// Show where requests go and why they fail, or print a rule's page
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A host name or URL; a Service, workload, pod or referrer as KIND/NAME or KIND NAME; or a rule's name. Without it,
    /// the rules are listed
    #[arg(value_name = "HOST|KIND/NAME|RULE")]
    subject: Vec<String>,
    #[command(flatten)]
    namespace: Namespace,
    /// Look for the host or the object in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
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
        [rule] if !rule.contains(['/', '.']) => output::data(page(rule)?)?,
        words => services(&args, &config, &topic(words)?).await?,
    }
    Ok(Exit::Fine)
}

fn topic(words: &[String]) -> anyhow::Result<Topic> {
    let (kind, name) = match words {
        [kind, name] => (kind.as_str(), name.as_str()),
        [word] => word.split_once('/').unwrap_or((word, "")),
        _ => bail!("give one host name, one object as KIND/NAME, or one rule"),
    };
    if let Some(kind) = Kind::typed_as(kind) {
        return Ok(Topic::Object(kind, object_name(name)?.into()));
    }
    let address = words[0].split_once("://").map_or(&*words[0], |(_, rest)| rest);
    let host = address.split(['/', ':', '?']).next().unwrap_or_default().trim_end_matches('.').to_lowercase();
    ensure!(
        words.len() == 1 && host.contains('.'),
        "sliceguard reads no kind '{}'; give a Service, a workload or a referrer",
        shown(kind)
    );
    Ok(Topic::Host(host))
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
                "there is no rule '{}'; `sliceguard explain` lists them, and an object is given as KIND/NAME",
                shown(name)
            )
        })?
        .rule()
        .page)
}

async fn services(args: &Args, config: &Config, topic: &Topic) -> anyhow::Result<()> {
    #[derive(Serialize)]
    struct Printed<'a, T> {
        findings: &'a [Finding],
        unchecked: &'a Unchecked,
        /// If there is only one Service, its own.
        traffic: Option<&'a T>,
        services: &'a [PrintedService<'a, T>],
    }

    #[derive(Serialize)]
    struct PrintedService<'a, T> {
        namespace: &'a str,
        name: &'a str,
        exists: bool,
        traffic: T,
    }

    let cluster = args.connection.open().await?;
    let namespace = (!args.all_namespaces).then(|| args.namespace.or_default(&cluster));
    let Explanation { services, evaluation } = commands::explain(&cluster, config, topic, namespace).await?;
    let (findings, unchecked) = (&evaluation.findings, &Unchecked::from_iter(&evaluation.gaps));
    output::unchecked(unchecked);
    let printed = services.iter().map(|(it, _)| PrintedService {
        namespace: &it.stored.namespace,
        name: &it.stored.name,
        exists: it.service().is_some(),
        traffic: report::routes(&Traffic::now(it), |_, _| true),
    });
    let printed: Vec<_> = printed.collect();
    let traffic = printed.first().filter(|_| printed.len() == 1).map(|only| &only.traffic);
    args.output.print(&Printed { findings, unchecked, traffic, services: &printed }, || {
        report::explanation(findings, &services)
    })
}
