//! Judging what a cluster holds now.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::{StreamExt as _, TryStreamExt as _, stream};
use tokio::time::{Instant, sleep_until};

use crate::cluster::{Cluster, Error, Selection, if_allowed};
use crate::config::Config;
use crate::engine::{Engine, Evaluation};
use crate::index::{Index, Overlay, ReadSet};
use crate::model::{Breaks, Evidence, Fact, Finding, Kind, KubernetesVersion, Purpose, Text};

/// How long a controller is given to catch up before it is called stalled.
const CONTROLLER_LAG: Duration = Duration::from_secs(2);
const NAMESPACES_AT_ONCE: usize = 4;

/// The selection's namespaces as they were listed. A Service is judged with its neighbours, so those are all here.
pub struct Audit<'a> {
    cluster: &'a Cluster,
    selection: &'a Selection,
    pub engine: Engine<'a>,
    pub index: Index,
    listed_at: Instant,
}

impl<'a> Audit<'a> {
    /// `progress` is called for each object.
    pub async fn load(
        cluster: &'a Cluster,
        config: &'a Config,
        version: KubernetesVersion,
        selection: &'a Selection,
        progress: &(dyn Fn() + Sync),
    ) -> anyhow::Result<Self> {
        let index = selection.load(cluster, Kind::is_judged, progress).await?;
        let engine = Engine { config, environment: config.environment(Some(version), index.proxy()) };
        Ok(Self { cluster, selection, engine, index, listed_at: Instant::now() })
    }

    /// The findings are ordered by namespace and Service. A namespace's pods are dropped once it is judged, and so is
    /// whatever will not be shown.
    pub async fn run(&self) -> Result<Evaluation, Error> {
        let is_selected = |namespace: &&Text| {
            self.selection.namespace.as_ref().is_none_or(|it| it == *namespace)
                && !self.engine.config.exempts_namespace(namespace)
        };
        let judge = async |namespace: &Text| {
            let Evaluation { findings, gaps, .. } = self.namespace(namespace, &self.pods(namespace).await?).await?;
            Ok::<_, Error>(Evaluation { findings, gaps, ..Evaluation::default() })
        };
        let namespaces = stream::iter(self.index.namespaces().into_iter().filter(is_selected));
        let parts: Vec<_> = namespaces.map(judge).buffered(NAMESPACES_AT_ONCE).try_collect().await?;
        let mut all: Evaluation = parts.into_iter().collect();
        all.gaps.extend(self.index.kind_gaps().iter().filter(|gap| !gap.is_ordinary).cloned());
        all.findings
            .sort_by(|a, b| (&a.namespace, &a.service, a.identity()).cmp(&(&b.namespace, &b.service, b.identity())));
        Ok(all)
    }

    /// Those of a namespace in which a selected Service has a selector.
    pub async fn pods(&self, namespace: &str) -> Result<Overlay, Error> {
        let mut read = ReadSet::default();
        if self.index.groups(namespace).any(|it| it.selects_pods() && self.selection.contains(namespace, &it.name)) {
            read.add_all_pods(namespace);
        }
        self.cluster.read(read).await
    }

    pub async fn namespace(&self, namespace: &str, pods: &Overlay) -> Result<Evaluation, Error> {
        let (listed, is_selected) = (self.index.view(), |name: &str| self.selection.contains(namespace, name));
        let view = listed.with(pods);
        let first = self.engine.audit(view, namespace, &Breaks::new(), is_selected);
        // An object that was made between two of the lists can seem to be missing.
        let is_doubted = |finding: &Finding| finding.evidence == Evidence::Absence;
        let ReadSet { objects, mut lists, events, .. } = first.to_confirm_state(view, is_doubted);
        // The pods and workloads have just been read.
        lists.retain(|(kind, _)| !matches!(kind.purpose(), Purpose::Pods | Purpose::Workload));
        if objects.is_empty() && lists.is_empty() && events.is_empty() {
            return Ok(first);
        }
        if first.findings.iter().any(|finding| is_doubted(finding) && finding.facts.has(Fact::ControllerDone)) {
            sleep_until(self.listed_at + CONTROLLER_LAG).await;
        }
        // Permission to list is enough for an audit.
        let live =
            if_allowed(self.cluster.read(ReadSet { objects, lists, ..ReadSet::default() }).await)?.unwrap_or_default();
        let recorded = self.cluster.read(ReadSet { events, ..ReadSet::default() }).await?;
        let mut second = self.engine.audit(view.with(&live), namespace, &recorded.breaks, is_selected);
        let seen_before: BTreeSet<_> =
            first.findings.iter().chain(&first.weak).chain(&first.withheld).map(|it| it.identity()).collect();
        second.findings.retain(|finding| !is_doubted(finding) || seen_before.contains(&finding.identity()));
        second.gaps.extend(recorded.index.kind_gaps().iter().cloned());
        Ok(second)
    }
}
