//! `sliceguard serve`.

use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context as _;
use tracing::Level;

use super::logging::{self, Log};
use super::options::{ConfigFile, Connection};
use super::{Exit, signals};
use crate::cluster::CertificateObjects;
use crate::webhook::tls::{Clients, Files, Managed};
use crate::webhook::{self, Certificate, ListenAddress, Settings};

/// A pod with no CPU limit sees every core of its node, and has no use for more than a few.
const MAX_THREADS: usize = 4;

/// Run the admission webhook
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Where to serve /validate and /mutate, over HTTPS
    #[arg(long, value_name = "ADDR", default_value = ":9443")]
    listen: ListenAddress,
    /// Where to serve /healthz, /readyz and /metrics, over HTTP
    #[arg(long, value_name = "ADDR", default_value = ":8080")]
    admin_listen: ListenAddress,

    /// The serving certificate, in PEM; reloaded when it changes
    #[arg(long, value_name = "FILE", requires = "tls_key", required_unless_present = "tls_secret")]
    tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Make and rotate the certificate, and share it through this existing Secret
    #[arg(long, value_name = "NAMESPACE/NAME", conflicts_with = "tls_cert", requires = "tls_name", value_parser = namespaced)]
    tls_secret: Option<(String, String)>,
    /// The DNS name to make it for
    #[arg(long, value_name = "NAME", requires = "tls_secret")]
    tls_name: Option<String>,
    /// How long each lasts; it is rotated when a third of that is left
    #[arg(long, value_name = "TIME", default_value = "365d", value_parser = |text: &str| duration(text, "10s", "3650d"))]
    tls_lifetime: Duration,
    /// Keep the CA bundle in this ValidatingWebhookConfiguration
    #[arg(long, value_name = "NAME", requires = "tls_secret")]
    validating_configuration: Option<String>,
    /// Keep the CA bundle in this MutatingWebhookConfiguration
    #[arg(long, value_name = "NAME", requires = "tls_secret")]
    mutating_configuration: Option<String>,
    /// Require a client certificate that this CA signed
    #[arg(long, value_name = "FILE")]
    client_ca: Option<PathBuf>,
    /// Require that it has this common name; may be repeated
    #[arg(long, value_name = "NAME", requires = "client_ca")]
    client_name: Vec<String>,

    /// Answer every caller in full, even a tenant's pod that sends a review of its own
    #[arg(long)]
    no_caller_check: bool,
    /// Admit writes unchecked when a watch has not been shown to be current for this long
    #[arg(long, value_name = "TIME", default_value = "90s", value_parser = |text: &str| duration(text, "3s", "1h"))]
    stale_after: Duration,
    /// Show a finding in an Event and the gauge once it has lasted this long
    #[arg(long, value_name = "TIME", default_value = "20s", value_parser = |text: &str| duration(text, "1s", "1h"))]
    standing_after: Duration,
    /// Only answer reviews: write no Events, and leave the gauge of standing findings empty
    #[arg(long)]
    no_standing_findings: bool,
    /// After SIGTERM, fail readiness and go on serving for this long before draining
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = |text: &str| duration(text, "0s", "1h"))]
    shutdown_delay: Duration,
    /// How to write the log, which goes to standard error
    #[arg(long, value_enum, value_name = "FORMAT", default_value_t = logging::Format::Text)]
    log_format: logging::Format,
    /// error, warn, info (each review with a finding), debug (every review) or trace
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: Level,

    #[command(flatten)]
    config: ConfigFile,
    #[command(flatten)]
    connection: Connection,
}

fn namespaced(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('/').filter(|(namespace, name)| !namespace.is_empty() && !name.is_empty());
    parts.map(|(namespace, name)| (namespace.into(), name.into())).ok_or("expected NAMESPACE/NAME")
}

fn duration(text: &str, least: &str, most: &str) -> Result<Duration, String> {
    let [value, low, high] =
        [text, least, most].map(|text| humantime::parse_duration(text).map_err(|error| error.to_string()));
    let value = value?;
    (low?..=high?).contains(&value).then_some(value).ok_or_else(|| format!("expected {least} to {most}"))
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let config = args.config.load()?;
    let _log = Log::start(args.log_format, args.log_level);
    let certificate = match (args.tls_cert, args.tls_key, args.tls_secret, args.tls_name) {
        (Some(certificate), Some(key), ..) => Certificate::Files(Files { certificate, key }),
        (.., Some((namespace, secret)), Some(name)) => {
            let objects = CertificateObjects {
                namespace,
                secret,
                validating_configuration: args.validating_configuration,
                mutating_configuration: args.mutating_configuration,
            };
            Certificate::Managed(Managed::new(objects, name, args.tls_lifetime))
        }
        _ => anyhow::bail!("give --tls-cert and --tls-key, or --tls-secret and --tls-name"),
    };
    let settings = Settings {
        listen: args.listen,
        admin_listen: args.admin_listen,
        certificate,
        clients: Clients { ca: args.client_ca, names: args.client_name },
        checks_callers: !args.no_caller_check,
        stale_after: args.stale_after,
        standing_after: (!args.no_standing_findings).then_some(args.standing_after),
    };
    let threads = std::thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS);
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    runtime.block_on(async {
        let stop = signals::listen(args.shutdown_delay).context("cannot handle signals")?;
        Box::pin(webhook::run(settings, config, args.connection.open().await?, stop)).await
    })?;
    Ok(Exit::Fine)
}
