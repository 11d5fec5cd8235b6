//! The objects on either side of a Service: what runs its pods, and what refers to it.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use smallvec::SmallVec;

use super::text::{has_variable, shown};
use super::{
    Digest, Gap, Grant, IngressController, Key, Kind, LabelSelector, LabelSet, Meta, Port, Reference, ServiceKey,
    Shape, Text, keys,
};

/// A workload, a pod or a referrer. A StatefulSet is both the first and the last.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Neighbour {
    pub kind: Kind,
    /// Empty for a kind that has none.
    pub namespace: Text,
    pub meta: Meta,
    pub template: Option<Arc<Template>>,
    /// Sorted.
    pub references: Box<[Reference]>,
    pub detail: Option<Box<Detail>>,
    /// What is not known of it: a field that cannot be read, or one that holds a variable.
    pub gap: Option<Arc<Gap>>,
}

impl fmt::Display for Neighbour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.pod() {
            Some(Pod { owner: Some((kind, name)), .. }) => write!(f, "{} {}", shown(kind), shown(name)),
            _ if self.kind == Kind::KubeDns => self.kind.fmt(f),
            _ => write!(f, "{} {}", self.kind, shown(&self.meta.name)),
        }
    }
}

impl Neighbour {
    pub fn key(&self) -> Key {
        Key::new(self.kind, &self.namespace, &self.meta.name)
    }

    /// The Services that it refers to by name, whether or not it may.
    pub fn named_services(&self) -> impl Iterator<Item = ServiceKey> {
        self.references.iter().filter_map(Reference::named).map(|(namespace, name)| (namespace.clone(), name.clone()))
    }

    pub fn pod(&self) -> Option<&Pod> {
        if let Detail::Pod(pod) = self.detail.as_deref()? { Some(pod) } else { None }
    }

    pub fn prometheus(&self) -> Option<&Prometheus> {
        if let Detail::Prometheus(settings) = self.detail.as_deref()? { Some(settings) } else { None }
    }

    /// Whether it bears on the Services of every namespace, without referring to them.
    pub fn is_cluster_wide(&self) -> bool {
        matches!(self.detail.as_deref(), Some(Detail::Prometheus(_) | Detail::Cilium | Detail::IngressClass { .. }))
    }

    pub fn grant(&self) -> Option<&Grant> {
        if let Detail::Grant(grant) = self.detail.as_deref()? { Some(grant) } else { None }
    }

    /// Whether this reference of its own is followed only if a ReferenceGrant allows it.
    pub fn needs_grant(&self, reference: &Reference) -> bool {
        self.kind.shape() == Shape::GatewayRoute
            && reference.named().is_some_and(|(namespace, _)| *namespace != self.namespace)
            && self.detail.as_deref() != Some(&Detail::MeshRoute)
    }

    /// `classes` may have objects of other kinds too.
    pub fn ingress_controller<'a>(&self, classes: impl Iterator<Item = &'a Self>) -> IngressController {
        let class = if let Some(Detail::Class(name)) = self.detail.as_deref() { Some(name) } else { None };
        let mut controllers = classes.filter_map(|it| match it.detail.as_deref()? {
            Detail::IngressClass { controller, is_default }
                if class.map_or(*is_default, |name| it.meta.name == name) =>
            {
                Some(*controller)
            }
            _ => None,
        });
        match controllers.next() {
            Some(first) if controllers.all(|other| other == first) => first,
            _ => class.map_or(IngressController::Unknown, |name| IngressController::by_class_name(name)),
        }
    }

    /// The kind and name of the workload that it is, or that it is a pod of.
    pub fn workload(&self) -> (&str, &str) {
        let owner = self.pod().and_then(|pod| pod.owner.as_ref());
        owner.map_or((self.kind.name(), &self.meta.name), |(kind, name)| (kind, name))
    }

    /// False if the selector asks by name for a pod of another StatefulSet.
    pub fn may_make_pod_of(&self, selector: &LabelSet) -> bool {
        selector.get(keys::POD_NAME).is_none_or(|pod| match self.kind {
            Kind::StatefulSet => pod.rsplit_once('-').is_some_and(|(set, _)| set == self.meta.name),
            // A custom resource may label its pods as a StatefulSet does.
            kind => kind == Kind::PodTemplate,
        })
    }

    /// Whether a Service that selects both would find the same ports and referrers.
    pub fn differs_only_in_labels(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|it| it.template.as_ref().map(|template| &template.ports));
        own == others && (&self.references, &self.detail, &self.gap) == (&other.references, &other.detail, &other.gap)
    }

    /// Whether every Service would have the same pods, ports and referrers with either.
    pub fn links_as(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|it| it.template.as_ref().map(|it| (&it.labels, &it.added_labels)));
        own == others && self.differs_only_in_labels(other)
    }

    /// Its name as a finding about a Service of `namespace` gives it.
    pub fn seen_from(&self, namespace: &str) -> String {
        if self.namespace == namespace || self.namespace.is_empty() || self.kind == Kind::KubeDns {
            return self.to_string();
        }
        format!("{} {}/{}", self.kind, shown(&self.namespace), shown(&self.meta.name))
    }
}

/// A name without what people add to it to tell a Service from its workload.
pub fn stem(name: &str) -> &str {
    let suffixes = ["-svc", "-service", "-http", "-headless", "-deployment", "-deploy"];
    suffixes.into_iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name)
}

/// What a pod or a pod template shows to a Service. Pods can hold secrets, so nothing else is kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Template {
    pub labels: LabelSet,
    /// Those that a Rollout puts on some of its pods, as for a canary. A key may be here more than once.
    pub added_labels: LabelSet,
    /// The container ports, those of sidecars included, in the order in which a name is looked up.
    pub ports: Arc<[Port]>,
    /// How many of `ports`, at its end, are those of sidecars.
    pub sidecar_ports: usize,
    /// The TCP ports that a probe connects to, so something listens there.
    pub probed: SmallVec<[u16; 8]>,
    pub activity: Activity,
    /// What keeps it from being rolled out, so that the pods may be of an older template.
    pub hold: Option<Hold>,
}

/// It prints as what follows the workload's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Hold {
    #[strum(to_string = "is paused")]
    Paused,
    #[strum(to_string = "has the update strategy OnDelete")]
    OnDelete,
    #[strum(to_string = "has a partition")]
    Partition,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// It is meant to serve now.
    Serving,
    ScaledToZero,
    /// A Job or a hook. It gets requests while it runs, and is not meant to serve them.
    RunsOnce,
    /// One revision of a workload, a Job that may have finished, or a manifest that may be applied elsewhere. It can
    /// explain a selector, and is never blamed.
    NeverBlamed,
}

impl Template {
    /// Whether the selector takes its pods, or may once their controller has labelled them.
    pub fn may_match(&self, selector: &LabelSet) -> bool {
        let has = |pair: (&str, &str)| self.all_labels().any(|own| own == pair);
        selector.pairs().any(has) && selector.pairs().all(|pair| has(pair) || keys::RUN_TIME_LABELS.contains(&pair.0))
    }

    /// Whether it could, once the labels that are not known are filled in.
    pub fn could_match(&self, selector: &LabelSet) -> bool {
        let could_have = |(key, value): (&str, &str)| {
            self.all_labels()
                .any(|own| has_variable(own.0) || (own.0 == key && (own.1 == value || has_variable(own.1))))
        };
        selector.pairs().filter(|(key, _)| !keys::RUN_TIME_LABELS.contains(key)).all(could_have)
    }

    pub fn all_labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.labels.pairs().chain(self.added_labels.pairs())
    }

    pub fn is_serving(&self) -> bool {
        self.activity == Activity::Serving
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Detail {
    Pod(Pod),
    /// The labels of a ServiceMonitor, by which a Prometheus takes it.
    Labels(LabelSet),
    Prometheus(Prometheus),
    /// The DaemonSet of Cilium, with a ready pod.
    Cilium,
    /// The name of an Ingress's class.
    Class(Text),
    IngressClass {
        controller: IngressController,
        is_default: bool,
    },
    Grant(Grant),
    /// A Gateway API route whose parents are Services. It needs no grant.
    MeshRoute,
    /// The name of the Deployment whose template a Rollout runs.
    Runs(Text),
}

/// One that has not finished.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pod {
    /// The kind and name of its workload, which are the same for every revision of a Deployment or a Rollout.
    pub owner: Option<(Text, Text)>,
    pub ips: SmallVec<[IpAddr; 1]>,
    pub node: Option<Digest>,
    pub ready: bool,
    /// Its owner is a custom resource, whose operator may relabel it at any time.
    pub operated: bool,
    pub terminating: bool,
    /// `None` if it is ready.
    pub trouble: Option<Trouble>,
}

/// Why a pod is not ready. A container's own message can hold anything, so it is not kept.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trouble {
    /// A reason code of the kubelet's or the scheduler's, such as `ImagePullBackOff`.
    Reason(Text),
    /// The container of this name keeps exiting, the last time with this reason code.
    Crashes { container: Text, last: Text },
    /// It runs, and the probe, such as `readiness`, has not passed.
    Probe { kind: &'static str, port: Option<u16> },
}

impl fmt::Display for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reason(code) => f.write_str(&shown(code)),
            Self::Crashes { last, .. } if last.is_empty() || last == "Error" => f.write_str("CrashLoopBackOff"),
            Self::Crashes { last, .. } => write!(f, "CrashLoopBackOff after {}", shown(last)),
            Self::Probe { kind, port: Some(port) } => write!(f, "its {kind} probe on port {port} fails"),
            Self::Probe { kind, port: None } => write!(f, "its {kind} probe fails"),
        }
    }
}

/// How a Prometheus or a PrometheusAgent treats ServiceMonitors.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prometheus {
    /// With none, it takes no ServiceMonitor.
    pub monitor_selector: Option<LabelSelector>,
    pub own_namespace_only: bool,
    pub ignores_namespace_selectors: bool,
    pub uses_slices: bool,
}
