//! Reading the objects that make pods.

use serde::Deserialize;

use super::Metadata;
use super::fields::or_default;
use super::parts::{Object, Parts, named};
use super::pods::Pod;
use crate::model::{
    Activity, Detail, Hold, Kind, Reads, Reference, Selected, Target, Template, Text, WantedPort, keys,
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct WorkloadSpec {
    pub replicas: Option<serde_json::Value>,
    pub template: Option<Pod>,
    job_template: Option<Box<Object<WorkloadSpec>>>,
    service_name: Option<Text>,
    pub paused: Option<bool>,
    suspend: Option<bool>,
    #[serde(deserialize_with = "or_default")]
    update_strategy: UpdateStrategy,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct UpdateStrategy {
    r#type: Option<Text>,
    rolling_update: Option<RollingUpdate>,
}

#[derive(Deserialize)]
struct RollingUpdate {
    partition: Option<serde_json::Value>,
}

impl WorkloadSpec {
    fn hold(&self) -> Option<Hold> {
        let UpdateStrategy { r#type, rolling_update } = &self.update_strategy;
        let partition = rolling_update.as_ref().and_then(|it| it.partition.as_ref()?.as_u64());
        match r#type.as_deref() {
            _ if self.paused == Some(true) => Some(Hold::Paused),
            Some("OnDelete") => Some(Hold::OnDelete),
            _ => partition.filter(|ordinal| *ordinal > 0).map(|_| Hold::Partition),
        }
    }
}

pub(super) fn workload(kind: Kind, metadata: &Metadata, spec: &WorkloadSpec, namespace: &Text) -> Parts {
    let is_scaled_down = spec.replicas.as_ref().is_some_and(|count| count == 0);
    let is_revision = kind == Kind::ReplicaSet && !metadata.owner_references.is_empty();
    // A Deployment's own template says what its pods will be.
    let is_superfluous = metadata.owner_references.iter().any(|owner| is_revision && owner.kind == "Deployment");
    let is_test = metadata.annotation("helm.sh/hook").is_some_and(|hook| hook.contains("test"));
    let template = |pod: &Pod| {
        // A kustomize patch has the shape of a workload, with only some of its fields.
        let containers = &pod.spec.containers;
        let is_whole = !containers.is_empty() && containers.iter().all(|container| container.image.is_some());
        let activity = match kind {
            _ if is_revision || is_test || !is_whole || spec.suspend == Some(true) => Activity::NeverBlamed,
            // In a cluster, only its pods show whether a Job still runs.
            Kind::Job if metadata.uid.is_some() => Activity::NeverBlamed,
            Kind::Job | Kind::CronJob => Activity::RunsOnce,
            Kind::PodTemplate => Activity::NeverBlamed,
            _ if is_scaled_down => Activity::ScaledToZero,
            _ => Activity::Serving,
        };
        Template { hold: spec.hold(), ..pod.template(activity) }
    };
    let pod = spec.job_template.as_ref().map_or(spec, |job| &job.spec).template.as_ref();
    let governing = spec.service_name.iter().filter(|name| kind == Kind::StatefulSet && !name.is_empty());
    Parts {
        template: pod.filter(|_| !is_superfluous).map(template),
        references: governing.map(|name| named(namespace, name, WantedPort::Any, Reads::Dns)).collect(),
        detail: None,
    }
}

/// kube-dns answers for a headless Service from its Endpoints. CoreDNS often runs under the same name.
pub(super) fn kube_dns(Object { metadata, spec }: &Object<WorkloadSpec>) -> Vec<Reference> {
    let mut containers = spec.template.iter().flat_map(|pod| &pod.spec.containers);
    let is_running = metadata.name == "kube-dns"
        && containers.any(|container| container.name == "kubedns")
        && spec.replicas.as_ref().is_none_or(|count| count != 0);
    let target = Target::Selected(Box::new(Selected { headless_only: true, ..Selected::default() }));
    Vec::from_iter(is_running.then_some(Reference::new(target, WantedPort::Any, Reads::Endpoints)))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct DaemonSet {
    #[serde(deserialize_with = "or_default")]
    pub metadata: Metadata,
    #[serde(deserialize_with = "or_default")]
    spec: WorkloadSpec,
    #[serde(deserialize_with = "or_default")]
    status: DaemonSetStatus,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct DaemonSetStatus {
    number_ready: Option<u64>,
}

/// Cilium balances the traffic of pods even where kube-proxy runs beside it. A tenant's namespace does not count.
pub(super) fn daemon_set(DaemonSet { metadata, spec, status }: &DaemonSet, namespace: &Text) -> Parts {
    let is_cilium = keys::CILIUM_DAEMON_SETS.contains(&metadata.name.as_str())
        && (namespace == "kube-system" || namespace.starts_with("cilium"))
        && status.number_ready.is_some_and(|count| count > 0);
    Parts { detail: is_cilium.then_some(Detail::Cilium), ..workload(Kind::DaemonSet, metadata, spec, namespace) }
}
