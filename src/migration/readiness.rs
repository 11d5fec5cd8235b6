//! Gathering what `readiness` and `cleanup` need to know, in a fixed number of lists.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context as _, ensure};
use futures_util::FutureExt as _;
use jiff::Timestamp;
use serde_json::Value;

use crate::cluster::{Cluster, Error, Resource, if_allowed};
use crate::forecast::Forecast;
use crate::migration::auditlog::{Summary, Tally};
use crate::migration::plan::readiness::{self, Blocker, Facts, Readiness};
use crate::migration::plan::{Dependents, FullObject, Rbac};
use crate::model::text::printable;
use crate::model::{Environment, Kind, Reach};
use crate::report::counted;

#[derive(Debug)]
pub struct AuditLogs<'a> {
    /// `-` is standard input.
    pub paths: &'a [PathBuf],
    pub since: Option<Timestamp>,
    pub ignored_users: &'a [String],
    pub ignores_unknown_readers: bool,
}

/// `progress` is called for each object that is listed.
pub async fn assess(cluster: &Cluster, logs: &AuditLogs<'_>, progress: impl Fn() + Sync) -> anyhow::Result<Readiness> {
    let version = cluster.version().await?;
    let (index, rbac, leases) = tokio::try_join!(
        cluster.load(None, Dependents::may_include, &progress),
        rbac(cluster).map(if_allowed),
        cluster.api_server_leases().map(if_allowed),
    )?;
    if let Some(gap) = index.unreadable().next() {
        anyhow::bail!("cannot answer, because of {gap}");
    }
    if let Some(kind) = index.hidden_kinds().find(|kind| kind.api().reach == Reach::Cluster) {
        anyhow::bail!("cannot answer, because listing {} is forbidden", kind.api().plural);
    }
    let dependents = Dependents::new(index, version.number());
    let mirror_blockers = mirror_blockers(cluster, &dependents, &progress).await?;
    let mut notes = Vec::new();
    Ok(readiness::assess(Facts {
        server_version: &version.text,
        version: version.number(),
        api_server_leases: leases.unwrap_or(0),
        index: &dependents.index,
        mirror_blockers,
        dependents: &dependents,
        rbac: rbac.as_ref(),
        logs: logs.read(&mut notes)?,
        notes,
        ignores_unknown_readers: logs.ignores_unknown_readers,
    }))
}

async fn rbac(cluster: &Cluster) -> Result<Rbac, Error> {
    let (cluster_roles, cluster_bindings, roles, bindings) =
        tokio::try_join!(cluster.list_all(), cluster.list_all(), cluster.list_all(), cluster.list_all())?;
    Ok(Rbac { cluster_roles, cluster_bindings, roles, bindings })
}

/// The index does not hold who writes an object, so the Endpoints are listed once more. None is kept.
async fn mirror_blockers(
    cluster: &Cluster,
    dependents: &Dependents,
    progress: impl Fn(),
) -> anyhow::Result<Vec<Blocker>> {
    let mut blockers = Vec::new();
    let judge = |endpoints: Value| {
        progress();
        let [namespace, name] =
            ["namespace", "name"].map(|key| endpoints["metadata"][key].as_str().unwrap_or_default());
        // What would be mirrored is in the way even once the controller is off.
        let forecast = Forecast::of(dependents.index.group(namespace, name), Environment::default());
        if forecast.mirrored().is_some() {
            let endpoints = FullObject::new(Kind::Endpoints, endpoints);
            blockers.extend(
                endpoints.map(|endpoints| readiness::needs_mirror(&forecast, &endpoints, dependents)).transpose(),
            );
        }
    };
    cluster.list_as(&Resource::from(Kind::Endpoints).within(None), judge).await?;
    let mut blockers = blockers.into_iter().collect::<Result<Vec<_>, _>>().context("cannot read Endpoints")?;
    blockers.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
    Ok(blockers)
}

impl AuditLogs<'_> {
    /// `None` if there are none.
    fn read(&self, notes: &mut Vec<String>) -> anyhow::Result<Option<Summary>> {
        if self.paths.is_empty() {
            return Ok(None);
        }
        let mut tally = Tally::new(self.since);
        for path in self.paths {
            let read = if path.as_os_str() == "-" {
                tally.read(std::io::stdin())
            } else {
                File::open(path).and_then(|file| tally.read(file))
            };
            let contents = read.with_context(|| format!("cannot read the audit log {}", path.display()))?;
            let path = printable(&path.to_string_lossy()).into_owned();
            if contents.others > 0 {
                notes.push(format!(
                    "Skipped {} of {path} that could not be read as audit events. A reader may be among them.",
                    counted(contents.others, "record")
                ));
            }
            if contents.is_cut_short {
                notes.push(format!(
                    "{path} is only a part of its query's answer. Give every page, or export less at a time."
                ));
            } else if contents.may_be_cut_short {
                notes.push(format!(
                    "{path} has no TotalRows column, so it may have been cut at the size limit of Log Analytics. Add `| extend TotalRows = toscalar(QUERY | count)` to the query."
                ));
            } else if contents.events == 0 {
                notes.push(format!("{path} holds no events."));
            }
        }
        ensure!(!tally.ends_too_early(), "the audit log has no event after --since; add the newest log");
        let mut summary = tally.finish();
        if let Some(readers) = &mut summary.readers {
            readers.retain(|reader| !self.ignored_users.contains(&reader.user));
        }
        Ok(Some(summary))
    }
}
