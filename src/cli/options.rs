//! Flags that several subcommands share.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, anyhow};
use serde::Serialize;
use tokio::sync::OnceCell;

pub use super::scope::{Namespace, ServiceArgs};
use super::{Exit, output};
use crate::cluster::{Access, Cluster};
use crate::commands::installed;
use crate::config::Config;
use crate::model::{Action, Finding};
use crate::report;

#[derive(Debug, clap::Args)]
pub struct ConfigFile {
    /// The configuration file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl ConfigFile {
    pub fn load(&self) -> anyhow::Result<Config> {
        let Some(path) = &self.config else { return Ok(Config::default()) };
        let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        Config::parse(&text).map_err(|error| anyhow!("{}: {error}", path.display()))
    }
}

/// The configuration of a command that can reach a cluster.
#[derive(Debug, clap::Args)]
pub struct ConfigSource {
    #[command(flatten)]
    file: ConfigFile,
    /// Use the configuration of the webhook that is installed in the cluster
    #[arg(long, conflicts_with = "config")]
    installed_config: bool,
}

impl ConfigSource {
    pub fn is_installed(&self) -> bool {
        self.installed_config
    }

    pub async fn load(&self, connection: &Connection) -> anyhow::Result<Config> {
        if !self.installed_config {
            return self.file.load();
        }
        installed::config(&connection.open().await?).await.context("cannot use --installed-config")
    }
}

#[derive(Debug, clap::Args)]
pub struct Connection {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The user or service account to impersonate
    #[arg(long = "as", value_name = "USER")]
    impersonate: Option<String>,
    /// A group to impersonate; may be repeated
    #[arg(long = "as-group", value_name = "GROUP")]
    impersonate_groups: Vec<String>,
    /// How long to wait for each request, such as 20s or 2m; 0 is no limit [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = request_timeout)]
    request_timeout: Option<Duration>,
    /// Connecting may run a credential plugin, so it is done once.
    #[arg(skip)]
    opened: OnceCell<Cluster>,
}

/// As in kubectl, a bare number is seconds.
fn request_timeout(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().map(Duration::from_secs);
    seconds.or_else(|_| humantime::parse_duration(text)).map_err(|_| "expected seconds, or a length such as 20s or 2m")
}

impl Connection {
    pub fn is_given(&self) -> bool {
        self.kubeconfig.is_some() || self.context.is_some() || self.impersonate.is_some()
    }

    pub async fn open(&self) -> anyhow::Result<Cluster> {
        let access = Access {
            kubeconfig: self.kubeconfig.clone(),
            context: self.context.clone(),
            impersonate: self.impersonate.clone(),
            impersonate_groups: self.impersonate_groups.clone(),
            request_timeout: self.request_timeout,
        };
        self.opened.get_or_try_init(async || access.connect()).await.cloned()
    }
}

#[derive(Debug, clap::Args)]
pub struct Output {
    /// The output format
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value_t = Format::Text)]
    output: Format,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    #[value(alias = "wide")]
    Text,
    Json,
    Yaml,
}

impl Output {
    pub fn is_text(&self) -> bool {
        self.output == Format::Text
    }

    pub fn print(&self, value: &impl Serialize, text: impl FnOnce() -> String) -> anyhow::Result<()> {
        output::data(&match self.output {
            Format::Text => text(),
            Format::Json => report::pretty(value),
            Format::Yaml => report::yaml(value),
        })
    }
}

#[derive(Debug, clap::Args)]
pub struct FailOn {
    /// Which findings make the exit code 1: critical (and those that would be denied; with an earlier state, only what
    /// the change introduces), warn (all), deny (those that would be denied) or never
    #[arg(long, value_enum, value_name = "LEVEL", default_value_t = Threshold::Critical, hide_possible_values = true)]
    fail_on: Threshold,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Threshold {
    Critical,
    Warn,
    Deny,
    Never,
}

impl FailOn {
    pub fn exit(&self, findings: &[Finding]) -> Exit {
        Exit::fine_unless(findings.iter().any(|finding| match self.fail_on {
            // A write is denied only for what it introduces.
            Threshold::Critical => finding.is_new_outage() || finding.action() == Action::Deny,
            Threshold::Warn => true,
            Threshold::Deny => finding.action() == Action::Deny,
            Threshold::Never => false,
        }))
    }
}
