//! Reading pods and pod templates. Only labels, ports and what decides a pod's place in a slice are kept.

use crate::model::keys;
use serde::Deserialize;

use super::Metadata;
use super::fields::{or_default, parse_ip, port_number, target_port};
use super::parts::{Object, Parts};
use super::referrers::named;
use crate::model::{
    self, Activity, Detail, Digest, Kind, LabelSet, Labels, Port, Protocol, Reads, Reference, Selected, Target,
    TargetPort, Template, Text, WantedPort,
};

const BUILT_IN_OWNERS: [&str; 6] = ["ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job", "Node"];

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Pod {
    #[serde(deserialize_with = "or_default")]
    pub metadata: Metadata,
    #[serde(deserialize_with = "or_default")]
    spec: PodSpec,
    #[serde(deserialize_with = "or_default")]
    status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    #[serde(deserialize_with = "or_default")]
    node_name: Text,
    #[serde(deserialize_with = "or_default")]
    containers: Vec<Container>,
    #[serde(deserialize_with = "or_default")]
    init_containers: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: Text,
    image: Option<serde::de::IgnoredAny>,
    restart_policy: Option<Text>,
    #[serde(deserialize_with = "or_default")]
    ports: Vec<ContainerPort>,
    readiness_probe: Option<Probe>,
    liveness_probe: Option<Probe>,
    startup_probe: Option<Probe>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Probe {
    http_get: Option<ProbedPort>,
    tcp_socket: Option<ProbedPort>,
    grpc: Option<ProbedPort>,
}

#[derive(Deserialize)]
struct ProbedPort {
    #[serde(default, deserialize_with = "target_port")]
    port: Option<TargetPort>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerPort {
    #[serde(deserialize_with = "or_default")]
    name: Text,
    #[serde(rename = "containerPort", deserialize_with = "port_number")]
    number: Option<u16>,
    #[serde(deserialize_with = "or_default")]
    protocol: Protocol,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodStatus {
    phase: Text,
    #[serde(rename = "podIPs", deserialize_with = "or_default")]
    ips: Vec<PodIp>,
    #[serde(deserialize_with = "or_default")]
    conditions: Vec<Condition>,
}

#[derive(Deserialize)]
struct PodIp {
    ip: Text,
}

#[derive(Deserialize)]
struct Condition {
    r#type: Text,
    status: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct WorkloadSpec {
    replicas: Option<serde_json::Value>,
    template: Option<Pod>,
    job_template: Option<Box<Object<WorkloadSpec>>>,
    service_name: Option<Text>,
    #[serde(deserialize_with = "or_default")]
    strategy: Strategy,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Strategy {
    blue_green: Option<RolloutStrategy>,
    canary: Option<RolloutStrategy>,
}

#[derive(Deserialize)]
struct RolloutStrategy {
    #[serde(rename = "activeMetadata", alias = "stableMetadata")]
    current: Option<AddedMetadata>,
    #[serde(rename = "previewMetadata", alias = "canaryMetadata")]
    next: Option<AddedMetadata>,
}

#[derive(Deserialize)]
struct AddedMetadata {
    labels: Option<Labels>,
}

impl Container {
    /// The kubelet looks for a name among the ports of the probe's own container.
    fn probed(&self) -> impl Iterator<Item = u16> {
        let probes = [&self.readiness_probe, &self.liveness_probe, &self.startup_probe].into_iter().flatten();
        probes.flat_map(|probe| [&probe.http_get, &probe.tcp_socket, &probe.grpc]).flatten().filter_map(|probed| {
            match probed.port.as_ref()? {
                TargetPort::Number(number) => Some(*number),
                TargetPort::Name(name) => self.ports.iter().find(|port| port.name == name)?.number,
            }
        })
    }
}

impl Pod {
    fn template(&self, activity: Activity) -> Template {
        let sidecars = self.spec.init_containers.iter().filter(|it| it.restart_policy.as_deref() == Some("Always"));
        let containers = self.spec.containers.iter().chain(sidecars.clone());
        let port = |port: &ContainerPort| Port {
            name: port.name.clone(),
            protocol: port.protocol,
            number: port.number,
            app_protocol: None,
        };
        Template {
            labels: self.metadata.label_set(),
            added_labels: LabelSet::default(),
            ports: containers.clone().flat_map(|container| &container.ports).map(port).collect(),
            sidecar_ports: sidecars.map(|container| container.ports.len()).sum(),
            probed: containers.flat_map(Container::probed).collect(),
            activity,
        }
    }

    fn owner(&self) -> Option<(&str, &str)> {
        let owner = self.metadata.owner_references.first().filter(|owner| owner.kind != "Node")?;
        let revised = |(kind, key): (&'static str, &str)| {
            Some((kind, owner.name.strip_suffix(self.metadata.label(key)?)?.strip_suffix('-')?))
        };
        let hashes = [("Deployment", "pod-template-hash"), ("Rollout", "rollouts-pod-template-hash")];
        hashes.into_iter().find_map(revised).or(Some((&owner.kind, &owner.name)))
    }
}

pub(super) fn pod(pod: &Pod) -> Parts {
    let (Pod { metadata, status, spec }, owner) = (pod, pod.owner());
    let hook = metadata.annotation("helm.sh/hook");
    // Helm's tests have the labels of the release's own pods, and stay when they have run.
    if matches!(status.phase.as_str(), "Succeeded" | "Failed") || hook.is_some_and(|hook| hook.contains("test")) {
        return Parts::default();
    }
    let runs_once = owner.is_some_and(|(kind, _)| kind == "Job") || hook.is_some();
    let template = Some(pod.template(if runs_once { Activity::NeverBlamed } else { Activity::Serving }));
    let is_manifest = status.phase.is_empty() && metadata.uid.is_none();
    let state = model::Pod {
        owner: owner.map(|(kind, name)| (kind.into(), name.into())),
        ips: status.ips.iter().filter_map(|it| parse_ip(&it.ip)).collect(),
        node: Digest::of(&spec.node_name),
        ready: status.conditions.iter().any(|it| it.r#type == "Ready" && it.status == "True"),
        terminating: metadata.deletion_timestamp.is_some(),
        operated: metadata.owner_references.iter().any(|owner| !BUILT_IN_OWNERS.contains(&owner.kind.as_str())),
    };
    Parts { template, detail: (!is_manifest).then_some(Detail::Pod(state)), ..Parts::default() }
}

pub(super) fn workload(kind: Kind, metadata: &Metadata, spec: &WorkloadSpec, namespace: &Text) -> Parts {
    let is_scaled_down = spec.replicas.as_ref().is_some_and(|count| count == 0);
    let is_revision = kind == Kind::ReplicaSet && !metadata.owner_references.is_empty();
    // A Deployment's own template says what its pods will be.
    let is_superfluous = metadata.owner_references.iter().any(|owner| is_revision && owner.kind == "Deployment");
    let template = |pod: &Pod| {
        // A kustomize patch has the shape of a workload, with only some of its fields.
        let containers = &pod.spec.containers;
        let is_whole = !containers.is_empty() && containers.iter().all(|container| container.image.is_some());
        let activity = match kind {
            Kind::Job | Kind::CronJob | Kind::PodTemplate => Activity::NeverBlamed,
            _ if is_revision || !is_whole => Activity::NeverBlamed,
            _ if is_scaled_down => Activity::ScaledToZero,
            _ => Activity::Serving,
        };
        let strategies = [&spec.strategy.blue_green, &spec.strategy.canary].into_iter().flatten();
        let added = strategies.flat_map(|it| [&it.current, &it.next]).flatten().flat_map(|it| &it.labels);
        let added_labels = added.flat_map(|labels| &labels.0).map(|(key, value)| (&**key, &**value)).collect();
        Template { added_labels, ..pod.template(activity) }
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
    Vec::from_iter(is_running.then_some(Reference { target, port: WantedPort::Any, reads: Reads::Endpoints }))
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
