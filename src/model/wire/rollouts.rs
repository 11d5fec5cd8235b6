//! Reading Argo Rollouts.

use serde::Deserialize;

use super::fields::or_default;
use super::parts::{Object, Parts, named};
use super::pods::Pod;
use super::workloads::{WorkloadSpec, workload};
use crate::model::{Activity, Detail, Kind, LabelSet, Labels, Reads, Template, Text, WantedPort};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct RolloutSpec {
    replicas: Option<serde_json::Value>,
    template: Option<Pod>,
    paused: Option<bool>,
    selector: Option<Selector>,
    workload_ref: Option<WorkloadRef>,
    #[serde(deserialize_with = "or_default")]
    strategy: Strategy,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Selector {
    match_labels: Option<Labels>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WorkloadRef {
    kind: Text,
    name: Text,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Strategy {
    blue_green: Option<RolloutStrategy>,
    canary: Option<RolloutStrategy>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RolloutStrategy {
    #[serde(rename = "activeService", alias = "stableService")]
    current_service: Option<Text>,
    #[serde(rename = "previewService", alias = "canaryService")]
    next_service: Option<Text>,
    ping_pong: Option<PingPong>,
    #[serde(rename = "activeMetadata", alias = "stableMetadata")]
    current: Option<AddedMetadata>,
    #[serde(rename = "previewMetadata", alias = "canaryMetadata")]
    next: Option<AddedMetadata>,
    #[serde(default, deserialize_with = "or_default")]
    steps: Vec<Step>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PingPong {
    ping_service: Option<Text>,
    pong_service: Option<Text>,
}

#[derive(Deserialize)]
struct Step {
    experiment: Option<Experiment>,
}

/// It runs copies of the Rollout's pods, each with labels of its own.
#[derive(Deserialize)]
struct Experiment {
    #[serde(default, deserialize_with = "or_default")]
    templates: Vec<ExperimentTemplate>,
}

#[derive(Deserialize)]
struct ExperimentTemplate {
    metadata: Option<AddedMetadata>,
}

#[derive(Deserialize)]
struct AddedMetadata {
    labels: Option<Labels>,
}

impl RolloutStrategy {
    fn services(&self) -> impl Iterator<Item = &Text> {
        let ping_pong = self.ping_pong.iter().flat_map(|it| [&it.ping_service, &it.pong_service]);
        [&self.current_service, &self.next_service]
            .into_iter()
            .chain(ping_pong)
            .flatten()
            .filter(|name| !name.is_empty())
    }

    fn added_labels(&self) -> impl Iterator<Item = (&str, &str)> {
        let experiments = self.steps.iter().flat_map(|it| &it.experiment).flat_map(|it| &it.templates);
        let added = [&self.current, &self.next].into_iter().chain(experiments.map(|it| &it.metadata)).flatten();
        added.flat_map(|it| &it.labels).flat_map(|labels| &labels.0).map(|(key, value)| (&**key, &**value))
    }
}

pub(super) fn rollout(Object { metadata, spec }: &mut Object<RolloutSpec>, namespace: &Text) -> Parts {
    let mut usual = WorkloadSpec::default();
    (usual.replicas, usual.template, usual.paused) = (spec.replicas.clone(), spec.template.take(), spec.paused);
    let mut parts = workload(Kind::Rollout, metadata, &usual, namespace);
    if let Some(WorkloadRef { kind, name }) = &spec.workload_ref {
        // The other object has the template. This one says which labels its pods are sure to have, or may be given.
        let labels =
            spec.selector.as_ref().and_then(|it| it.match_labels.as_ref()).map(LabelSet::from).unwrap_or_default();
        parts.template = Some(Template { labels, ..Pod::default().template(Activity::NeverBlamed) });
        let runs = kind == Kind::Deployment.name() && spec.replicas.as_ref().is_none_or(|count| count != 0);
        parts.detail = runs.then(|| Detail::Runs(name.clone()));
    }
    let strategies = || [&spec.strategy.blue_green, &spec.strategy.canary].into_iter().flatten();
    if let Some(template) = &mut parts.template {
        template.added_labels = strategies().flat_map(RolloutStrategy::added_labels).collect();
    }
    let services = strategies().flat_map(RolloutStrategy::services);
    parts.references.extend(services.map(|name| named(namespace, name, WantedPort::Any, Reads::Nothing)));
    parts
}
