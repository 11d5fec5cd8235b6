//! Every kind of object that sliceguard reads, in one table.

use std::collections::BTreeSet;

use serde::{Serialize, Serializer};
use strum::VariantArray;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::IntoStaticStr, VariantArray,
)]
pub enum Kind {
    Service,
    Endpoints,
    EndpointSlice,
    Deployment,
    StatefulSet,
    DaemonSet,
    Rollout,
    Pod,
    ReplicaSet,
    ReplicationController,
    Job,
    CronJob,
    /// Also stands for a custom resource with a pod template, in a manifest.
    PodTemplate,
    Ingress,
    HTTPRoute,
    GRPCRoute,
    TLSRoute,
    TCPRoute,
    UDPRoute,
    ServiceMonitor,
    VMServiceScrape,
    Prometheus,
    PrometheusAgent,
    ScrapeConfig,
    /// The Deployment of that name. A role may allow a list of this one, and of no other.
    #[strum(serialize = "kube-dns")]
    KubeDns,
    ValidatingWebhookConfiguration,
    MutatingWebhookConfiguration,
    APIService,
    CustomResourceDefinition,
    PersistentVolume,
}

/// What objects of a kind are to a Service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The Service itself, or a list of its backends.
    Member,
    /// Runs pods until it is deleted.
    Workload,
    /// A pod, or something else that makes pods. These are read only when a finding depends on them.
    Pods,
    /// Sends requests to it.
    Router,
    /// Finds its backends, to scrape them or to send them alerts.
    Monitor,
    /// Has the API server call it.
    ApiCaller,
    /// May need its Endpoints, and nothing else of it.
    Reader,
}

/// Where the Services of an object can be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    OwnNamespace,
    AnyNamespace,
    /// The object has no namespace.
    Cluster,
}

#[derive(Clone, Copy, Debug)]
pub struct Api {
    pub group: &'static str,
    /// A cluster serves some of these. The fields that we read are the same in each.
    pub versions: &'static [&'static str],
    pub plural: &'static str,
    pub purpose: Purpose,
    pub reach: Reach,
}

impl Kind {
    /// The kinds that make up a group.
    pub const MEMBERS: [Self; 3] = [Self::Service, Self::Endpoints, Self::EndpointSlice];

    pub fn api(self) -> Api {
        use Purpose::{ApiCaller, Member, Monitor, Pods, Reader, Router, Workload};
        use Reach::{AnyNamespace, Cluster, OwnNamespace};
        const V1: &[&str] = &["v1"];
        const GATEWAY: &str = "gateway.networking.k8s.io";
        const PROMETHEUS: &str = "monitoring.coreos.com";
        const ADMISSION: &str = "admissionregistration.k8s.io";

        let (group, versions, plural, purpose, reach): (_, &[_], _, _, _) = match self {
            Self::Service => ("", V1, "services", Member, OwnNamespace),
            Self::Endpoints => ("", V1, "endpoints", Member, OwnNamespace),
            Self::EndpointSlice => ("discovery.k8s.io", V1, "endpointslices", Member, OwnNamespace),
            Self::Deployment => ("apps", V1, "deployments", Workload, OwnNamespace),
            Self::StatefulSet => ("apps", V1, "statefulsets", Workload, OwnNamespace),
            Self::DaemonSet => ("apps", V1, "daemonsets", Workload, OwnNamespace),
            Self::Rollout => ("argoproj.io", &["v1alpha1"], "rollouts", Workload, OwnNamespace),
            Self::Pod => ("", V1, "pods", Pods, OwnNamespace),
            Self::ReplicaSet => ("apps", V1, "replicasets", Pods, OwnNamespace),
            Self::ReplicationController => ("", V1, "replicationcontrollers", Pods, OwnNamespace),
            Self::Job => ("batch", V1, "jobs", Pods, OwnNamespace),
            Self::CronJob => ("batch", V1, "cronjobs", Pods, OwnNamespace),
            Self::PodTemplate => ("", V1, "podtemplates", Pods, OwnNamespace),
            Self::Ingress => ("networking.k8s.io", V1, "ingresses", Router, OwnNamespace),
            Self::HTTPRoute => (GATEWAY, &["v1", "v1beta1"], "httproutes", Router, AnyNamespace),
            Self::GRPCRoute => (GATEWAY, &["v1", "v1alpha2"], "grpcroutes", Router, AnyNamespace),
            Self::TLSRoute => (GATEWAY, &["v1", "v1alpha3", "v1alpha2"], "tlsroutes", Router, AnyNamespace),
            Self::TCPRoute => (GATEWAY, &["v1", "v1alpha2"], "tcproutes", Router, AnyNamespace),
            Self::UDPRoute => (GATEWAY, &["v1", "v1alpha2"], "udproutes", Router, AnyNamespace),
            Self::ServiceMonitor => (PROMETHEUS, V1, "servicemonitors", Monitor, AnyNamespace),
            Self::VMServiceScrape => {
                ("operator.victoriametrics.com", &["v1beta1"], "vmservicescrapes", Monitor, AnyNamespace)
            }
            Self::Prometheus => (PROMETHEUS, V1, "prometheuses", Monitor, AnyNamespace),
            Self::PrometheusAgent => (PROMETHEUS, &["v1alpha1"], "prometheusagents", Monitor, AnyNamespace),
            Self::ScrapeConfig => (PROMETHEUS, &["v1alpha1"], "scrapeconfigs", Reader, AnyNamespace),
            Self::KubeDns => ("apps", V1, "deployments", Reader, AnyNamespace),
            Self::ValidatingWebhookConfiguration => {
                (ADMISSION, V1, "validatingwebhookconfigurations", ApiCaller, Cluster)
            }
            Self::MutatingWebhookConfiguration => (ADMISSION, V1, "mutatingwebhookconfigurations", ApiCaller, Cluster),
            Self::APIService => ("apiregistration.k8s.io", V1, "apiservices", ApiCaller, Cluster),
            Self::CustomResourceDefinition => {
                ("apiextensions.k8s.io", V1, "customresourcedefinitions", ApiCaller, Cluster)
            }
            Self::PersistentVolume => ("", V1, "persistentvolumes", Reader, Cluster),
        };
        Api { group, versions, plural, purpose, reach }
    }

    pub fn all() -> impl Iterator<Item = Self> + Clone {
        Self::VARIANTS.iter().copied()
    }

    /// Other API groups have kinds with the same names, such as Knative's Service.
    pub fn of(group: &str, name: &str) -> Option<Self> {
        Self::all().find(|kind| kind.name() == name && kind.api().group == group)
    }

    pub fn of_api_version(api_version: &str, name: &str) -> Option<Self> {
        Self::of(api_version.split_once('/').map_or("", |(group, _)| group), name)
    }

    /// As kubectl takes it: in any case, in the plural, by its short name, or with its API group after a dot.
    pub fn typed_as(word: &str) -> Option<Self> {
        const SHORT: [(&str, Kind); 9] = [
            ("svc", Kind::Service),
            ("ep", Kind::Endpoints),
            ("deploy", Kind::Deployment),
            ("sts", Kind::StatefulSet),
            ("ds", Kind::DaemonSet),
            ("ro", Kind::Rollout),
            ("po", Kind::Pod),
            ("ing", Kind::Ingress),
            ("smon", Kind::ServiceMonitor),
        ];
        let word = word.to_lowercase();
        let (name, group) = word.split_once('.').unwrap_or((&word, ""));
        let is_named = |kind: &Self| {
            kind.name().eq_ignore_ascii_case(name) || kind.api().plural == name || SHORT.contains(&(name, *kind))
        };
        Self::all().filter(|kind| group.is_empty() || kind.api().group == group).find(is_named)
    }

    /// One of [`Self::MEMBERS`], whatever its API group is said to be.
    pub fn member(name: &str) -> Option<Self> {
        Self::MEMBERS.into_iter().find(|kind| kind.name() == name)
    }

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// All objects of the kind, as they stand in a sentence.
    pub fn plural_name(self) -> &'static str {
        if self == Self::KubeDns { self.name() } else { self.api().plural }
    }

    pub fn purpose(self) -> Purpose {
        self.api().purpose
    }

    pub fn is_member(self) -> bool {
        self.purpose() == Purpose::Member
    }

    /// Whether a rule can report something because of it, so that the webhook watches it and an audit lists it. The
    /// other readers only keep a command from deleting Endpoints.
    pub fn is_judged(self) -> bool {
        self == Self::KubeDns || !matches!(self.purpose(), Purpose::Pods | Purpose::Reader)
    }

    pub fn api_version(self) -> String {
        let Api { group, versions, .. } = self.api();
        if group.is_empty() { versions[0].into() } else { format!("{group}/{}", versions[0]) }
    }
}

impl Serialize for Kind {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.serialize_str(self.name())
    }
}

/// As they stand in a sentence, or `None` if there are none.
pub fn kind_names(kinds: impl IntoIterator<Item = Kind>) -> Option<String> {
    let names: Vec<_> = BTreeSet::from_iter(kinds).into_iter().map(Kind::plural_name).collect();
    let (last, others) = names.split_last()?;
    Some(if others.is_empty() { (*last).into() } else { format!("{} and {last}", others.join(", ")) })
}
