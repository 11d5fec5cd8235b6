//! Reading pods and pod templates. Only labels, ports, and what decides or explains a pod's place in a slice are kept.

use serde::Deserialize;

use super::Metadata;
use super::fields::{or_default, parse_ip, port_number, target_port};
use super::parts::Parts;
use crate::model::{self, Activity, Detail, Digest, LabelSet, Port, Protocol, TargetPort, Template, Text, Trouble};

const BUILT_IN_OWNERS: [&str; 6] = ["ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job", "Node"];

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Pod {
    #[serde(deserialize_with = "or_default")]
    pub metadata: Metadata,
    #[serde(deserialize_with = "or_default")]
    pub spec: PodSpec,
    #[serde(deserialize_with = "or_default")]
    status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodSpec {
    #[serde(deserialize_with = "or_default")]
    node_name: Text,
    #[serde(deserialize_with = "or_default")]
    pub containers: Vec<Container>,
    #[serde(deserialize_with = "or_default")]
    init_containers: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Container {
    pub name: Text,
    pub image: Option<serde::de::IgnoredAny>,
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
#[serde(default, rename_all = "camelCase")]
struct PodStatus {
    phase: Text,
    #[serde(rename = "podIPs", deserialize_with = "or_default")]
    ips: Vec<PodIp>,
    #[serde(deserialize_with = "or_default")]
    conditions: Vec<Condition>,
    #[serde(deserialize_with = "or_default")]
    init_container_statuses: Vec<ContainerStatus>,
    #[serde(deserialize_with = "or_default")]
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: Text,
    ready: bool,
    started: Option<bool>,
    state: ContainerState,
    last_state: ContainerState,
}

#[derive(Default, Deserialize)]
struct ContainerState {
    waiting: Option<Coded>,
    terminated: Option<Coded>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Coded {
    reason: Text,
}

#[derive(Deserialize)]
struct PodIp {
    ip: Text,
}

#[derive(Deserialize)]
struct Condition {
    r#type: Text,
    status: Text,
    reason: Option<Text>,
}

impl Container {
    /// The kubelet looks for a name among the ports of the probe's own container.
    fn port_of(&self, probe: &Probe) -> Option<u16> {
        match [&probe.http_get, &probe.tcp_socket, &probe.grpc].into_iter().flatten().next()?.port.as_ref()? {
            TargetPort::Number(number) => Some(*number),
            TargetPort::Name(name) => self.ports.iter().find(|port| port.name == name)?.number,
        }
    }

    fn probed(&self) -> impl Iterator<Item = u16> {
        [&self.readiness_probe, &self.liveness_probe, &self.startup_probe]
            .into_iter()
            .flatten()
            .filter_map(|it| self.port_of(it))
    }

    fn trouble(&self, ContainerStatus { started, state, last_state, .. }: &ContainerStatus) -> Option<Trouble> {
        let last = last_state.terminated.as_ref().map(|it| it.reason.clone()).unwrap_or_default();
        match state.waiting.as_ref().or(state.terminated.as_ref()).map(|it| &it.reason) {
            Some(code) if code == "CrashLoopBackOff" => Some(Trouble::Crashes { container: self.name.clone(), last }),
            Some(code) => Some(Trouble::Reason(code.clone())).filter(|_| !code.is_empty()),
            None => {
                let startup = self.startup_probe.as_ref().filter(|_| *started == Some(false)).map(|it| ("startup", it));
                let (kind, probe) = startup.or(self.readiness_probe.as_ref().map(|it| ("readiness", it)))?;
                Some(Trouble::Probe { kind, port: self.port_of(probe) })
            }
        }
    }
}

impl Pod {
    pub fn template(&self, activity: Activity) -> Template {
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
            hold: None,
        }
    }

    /// For a pod that is not ready. Its init containers come first, since the others wait for them.
    fn trouble(&self) -> Trouble {
        let (Self { metadata, spec, status }, is_false) = (self, |it: &&Condition| it.status == "False");
        let of_container = |status: &ContainerStatus| {
            spec.init_containers.iter().chain(&spec.containers).find(|it| it.name == status.name)?.trouble(status)
        };
        let containers = status.init_container_statuses.iter().chain(&status.container_statuses).filter(|it| !it.ready);
        let unscheduled = status.conditions.iter().filter(is_false).find(|it| it.r#type == "PodScheduled");
        let of_pod = || {
            let condition =
                unscheduled.or_else(|| status.conditions.iter().filter(is_false).find(|it| it.r#type == "Ready"));
            let phase = if status.phase == "Pending" { "Pending" } else { "NotReady" };
            Trouble::Reason(condition.and_then(|it| it.reason.clone()).unwrap_or_else(|| phase.into()))
        };
        let terminating = metadata.deletion_timestamp.as_ref().map(|_| Trouble::Reason("Terminating".into()));
        terminating.or_else(|| containers.clone().find_map(of_container)).unwrap_or_else(of_pod)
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
    let template = Some(pod.template(if runs_once { Activity::RunsOnce } else { Activity::Serving }));
    let is_manifest = status.phase.is_empty() && metadata.uid.is_none();
    let ready = status.conditions.iter().any(|it| it.r#type == "Ready" && it.status == "True");
    let state = model::Pod {
        owner: owner.map(|(kind, name)| (kind.into(), name.into())),
        ips: status.ips.iter().filter_map(|it| parse_ip(&it.ip)).collect(),
        node: Digest::of(&spec.node_name),
        ready,
        trouble: (!ready || metadata.deletion_timestamp.is_some()).then(|| pod.trouble()),
        terminating: metadata.deletion_timestamp.is_some(),
        operated: metadata.owner_references.iter().any(|owner| !BUILT_IN_OWNERS.contains(&owner.kind.as_str())),
    };
    Parts { template, detail: (!is_manifest).then_some(Detail::Pod(state)), ..Parts::default() }
}
