//! Judging what a cluster holds now.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::{StreamExt as _, TryStreamExt as _, stream};
use tokio::time::{Instant, sleep_until};

use super::Selection;
use crate::cluster::{Cluster, Error, if_allowed};
use crate::config::Config;
use crate::engine::{Judge, Situation, recheck};
use crate::index::{Index, Overlay, Scope, View};
use crate::model::{Basis, Environment, Fact, Finding, Kind, KindSet, Text};

/// More groups than this in a namespace are no accident of timing, and reading them all again would take long.
const MAX_CONFIRMED: usize = 500;
/// How long a controller is given to catch up before it is called stalled.
const CONTROLLER_LAG: Duration = Duration::from_secs(2);
const NAMESPACES_AT_ONCE: usize = 4;

#[derive(Debug)]
pub struct Audit {
    /// Ordered by namespace and Service.
    pub findings: Vec<Finding>,
    /// What the user may not list, and so was not looked at.
    pub hidden: KindSet,
}

/// `index` has the groups of the selection's namespaces. Workloads and pods are read a namespace at a time, and dropped
/// once it is judged.
pub async fn audit(
    cluster: &Cluster,
    config: &Config,
    environment: Environment,
    selection: &Selection,
    index: &mut Index,
) -> Result<Audit, Error> {
    let (judge, listed_at, only) = (Judge { config, environment }, Instant::now(), selection.namespace.as_deref());
    cluster.load_referrers(only.as_ref().map(std::slice::from_ref), Kind::is_judged, index).await?;
    let (index, mut all) = (&*index, Audit { findings: Vec::new(), hidden: index.forbidden() });
    let is_selected =
        |namespace: &&Text| only.is_none_or(|it| it == *namespace) && !config.exempts_namespace(namespace);
    let read_workloads = async |namespace: &Text| {
        let is_needed = index.groups(namespace).any(|it| it.selects_pods() && selection.contains(namespace, &it.name));
        if is_needed { cluster.read_workloads(namespace).await } else { Ok(Overlay::new(namespace)) }
    };
    let namespaces = stream::iter(index.namespaces().into_iter().filter(is_selected));
    let mut reads = std::pin::pin!(namespaces.map(read_workloads).buffered(NAMESPACES_AT_ONCE));
    while let Some(workloads) = reads.try_next().await? {
        let (listed, namespace) = (index.view(), &workloads.namespace);
        let view = listed.with(&workloads);
        all.hidden = all.hidden.union(view.unseen(namespace));
        let mut findings = judge.namespace(view, namespace);
        findings.retain(|finding| selection.contains(namespace, &finding.service));
        all.findings.append(&mut confirmed(cluster, &judge, view, namespace, findings, listed_at).await?);
    }
    all.findings
        .sort_by(|a, b| (&a.namespace, &a.service, a.identity()).cmp(&(&b.namespace, &b.service, b.identity())));
    Ok(all)
}

/// An object that was made between two of the lists can seem to be missing.
async fn confirmed(
    cluster: &Cluster,
    judge: &Judge<'_>,
    view: View<'_>,
    namespace: &str,
    findings: Vec<Finding>,
    listed_at: Instant,
) -> Result<Vec<Finding>, Error> {
    let (doubtful, mut sure): (Vec<_>, Vec<_>) =
        findings.into_iter().partition(|it| it.basis == Basis::Absence && !it.service.is_empty());
    if doubtful.iter().any(|finding| finding.facts.has(Fact::ControllerDone)) {
        sleep_until(listed_at + CONTROLLER_LAG).await;
    }
    let services: BTreeSet<_> = doubtful.iter().map(|finding| &finding.service).collect();
    // The pods have just been read.
    let scope = Scope { objects: recheck::scope(view, &doubtful, None).objects, ..Scope::default() };
    // List permission is enough for an audit.
    let live = if services.len() <= MAX_CONFIRMED { if_allowed(cluster.read(namespace, scope).await)? } else { None };
    let Some(live) = live else { return Ok([sure, doubtful].concat()) };
    let mut doubted: BTreeSet<_> = doubtful.iter().map(|finding| (finding.rule, finding.subject.clone())).collect();
    for name in services {
        let findings = judge.standing(&Situation::of(view.with(&live), namespace, name, [])).findings;
        sure.extend(findings.into_iter().filter(|finding| doubted.remove(&(finding.rule, finding.subject.clone()))));
    }
    Ok(sure)
}
