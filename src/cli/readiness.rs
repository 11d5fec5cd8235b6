//! `sliceguard readiness`.

use std::path::PathBuf;

use jiff::Timestamp;

use super::options::{ConfigSource, Connection, Output};
use super::{Exit, output};
use crate::cluster::Cluster;
use crate::migration::plan::readiness::Readiness;
use crate::migration::readiness;

/// Say whether the Endpoints and mirroring controllers can be switched off, and if not, why
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    logs: AuditLogs,
    #[command(flatten)]
    output: Output,
    /// Accepted for likeness with the other commands: the answer is always for the whole cluster
    #[arg(short = 'A', long, hide = true)]
    all_namespaces: bool,
    #[command(flatten)]
    config: ConfigSource,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Debug, clap::Args)]
pub struct AuditLogs {
    /// The audit logs of every API server, or exports from GKE, AKS or EKS: JSON, gzipped or not, or - for standard input
    #[arg(long, value_name = "FILE", num_args = 1..)]
    audit_log: Vec<PathBuf>,
    /// Count only reads after this time (2026-01-31T12:00:00Z), or within this long (24h)
    #[arg(long, value_name = "TIME", requires = "audit_log", value_parser = since)]
    since: Option<Timestamp>,
    /// Leave out this user's reads; may be repeated
    #[arg(long, value_name = "USER", requires = "audit_log")]
    ignore_reader: Vec<String>,
    /// Answer yes even with no audit log, an incomplete one, or kinds of reader that you may not list
    #[arg(long)]
    ignore_unknown_readers: bool,
}

fn since(text: &str) -> Result<Timestamp, &'static str> {
    let ago = || Timestamp::now().checked_sub(humantime::parse_duration(text).ok()?).ok();
    text.parse().ok().or_else(ago).ok_or("expected a time such as 2026-01-31T12:00:00Z, or a length such as 24h")
}

impl AuditLogs {
    pub async fn assess(&self, cluster: &Cluster) -> anyhow::Result<Readiness> {
        let logs = readiness::AuditLogs {
            paths: &self.audit_log,
            since: self.since,
            ignored_users: &self.ignore_reader,
            ignores_unknown_readers: self.ignore_unknown_readers,
        };
        let progress = output::progress();
        Box::pin(readiness::assess(cluster, &logs, || progress.inc(1))).await
    }
}

pub async fn run(args: Args) -> anyhow::Result<Exit> {
    args.config.load(&args.connection).await?;
    let readiness = args.logs.assess(&args.connection.open().await?).await?;
    args.output.print(&readiness, || crate::migration::report::readiness(&readiness))?;
    Ok(Exit::fine_unless(!readiness.ready))
}
