//! Every kind of object that sliceguard reads, in one table.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Serialize, Serializer};
use strum::VariantArray;

const V1: &[&str] = &["v1"];
const ALPHA: &[&str] = &["v1alpha1"];
const GATEWAY: &str = "gateway.networking.k8s.io";
const TRAEFIK: &str = "traefik.io";
const TRAEFIK_2: &str = "traefik.containo.us";
const PROMETHEUS: &str = "monitoring.coreos.com";
const VICTORIA: &str = "operator.victoriametrics.com";
const ADMISSION: &str = "admissionregistration.k8s.io";

macro_rules! kinds {
    ($($(#[$note:meta])* $kind:ident: $group:expr, $versions:expr, $plural:literal $(or $short:literal)?, $purpose:ident, $reach:ident, $shape:ident;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::IntoStaticStr, VariantArray)]
        pub enum Kind {
            $($(#[$note])* $kind,)*
        }

        impl Kind {
            pub fn api(self) -> Api {
                match self {
                    $(Self::$kind => Api {
                        group: $group,
                        versions: $versions,
                        plural: $plural,
                        short_names: &[$($short)?],
                        purpose: Purpose::$purpose,
                        reach: Reach::$reach,
                        shape: Shape::$shape,
                    },)*
                }
            }
        }
    };
}

// A row has the fields of `Api`, in their order. The second kind of one name is written out with its group.
kinds! {
    Service: "", V1, "services" or "svc", Member, OwnNamespace, Member;
    Endpoints: "", V1, "endpoints" or "ep", Member, OwnNamespace, Member;
    EndpointSlice: "discovery.k8s.io", V1, "endpointslices", Member, OwnNamespace, Member;

    Deployment: "apps", V1, "deployments" or "deploy", Workload, OwnNamespace, Workload;
    StatefulSet: "apps", V1, "statefulsets" or "sts", Workload, OwnNamespace, Workload;
    DaemonSet: "apps", V1, "daemonsets" or "ds", Workload, OwnNamespace, DaemonSet;
    Rollout: "argoproj.io", ALPHA, "rollouts" or "ro", Workload, OwnNamespace, Rollout;
    Pod: "", V1, "pods" or "po", Pods, OwnNamespace, Pod;
    ReplicaSet: "apps", V1, "replicasets" or "rs", Pods, OwnNamespace, Workload;
    ReplicationController: "", V1, "replicationcontrollers" or "rc", Pods, OwnNamespace, Workload;
    Job: "batch", V1, "jobs", Pods, OwnNamespace, Workload;
    CronJob: "batch", V1, "cronjobs" or "cj", Pods, OwnNamespace, Workload;
    /// Also stands for a custom resource with a pod template, in a manifest.
    PodTemplate: "", V1, "podtemplates", Pods, OwnNamespace, Workload;

    Ingress: "networking.k8s.io", V1, "ingresses" or "ing", Router, OwnNamespace, Ingress;
    IngressClass: "networking.k8s.io", V1, "ingressclasses", RouterSetting, Cluster, IngressClass;
    HTTPRoute: GATEWAY, &["v1", "v1beta1"], "httproutes", Router, AnyNamespace, GatewayRoute;
    GRPCRoute: GATEWAY, &["v1", "v1alpha2"], "grpcroutes", Router, AnyNamespace, GatewayRoute;
    TLSRoute: GATEWAY, &["v1", "v1alpha3", "v1alpha2"], "tlsroutes", Router, AnyNamespace, GatewayRoute;
    TCPRoute: GATEWAY, &["v1", "v1alpha2"], "tcproutes", Router, AnyNamespace, GatewayRoute;
    UDPRoute: GATEWAY, &["v1", "v1alpha2"], "udproutes", Router, AnyNamespace, GatewayRoute;
    ReferenceGrant: GATEWAY, &["v1beta1", "v1", "v1alpha2"], "referencegrants" or "refgrant", RouterSetting, AnyNamespace, Grant;
    IngressRoute: TRAEFIK, ALPHA, "ingressroutes", Router, AnyNamespace, TraefikRoute;
    IngressRouteTCP: TRAEFIK, ALPHA, "ingressroutetcps", Router, AnyNamespace, TraefikRoute;
    IngressRouteUDP: TRAEFIK, ALPHA, "ingressrouteudps", Router, AnyNamespace, TraefikRoute;
    #[strum(serialize = "IngressRoute.traefik.containo.us")]
    Traefik2IngressRoute: TRAEFIK_2, ALPHA, "ingressroutes", Router, AnyNamespace, TraefikRoute;
    #[strum(serialize = "IngressRouteTCP.traefik.containo.us")]
    Traefik2IngressRouteTCP: TRAEFIK_2, ALPHA, "ingressroutetcps", Router, AnyNamespace, TraefikRoute;
    #[strum(serialize = "IngressRouteUDP.traefik.containo.us")]
    Traefik2IngressRouteUDP: TRAEFIK_2, ALPHA, "ingressrouteudps", Router, AnyNamespace, TraefikRoute;
    VirtualService: "networking.istio.io", &["v1", "v1beta1", "v1alpha3"], "virtualservices" or "vs", Router, AnyNamespace, VirtualService;
    Route: "route.openshift.io", V1, "routes", Router, OwnNamespace, OpenShiftRoute;

    ServiceMonitor: PROMETHEUS, V1, "servicemonitors" or "smon", Monitor, AnyNamespace, Monitor;
    #[strum(serialize = "ServiceMonitor.azmonitoring.coreos.com")]
    AzureServiceMonitor: "azmonitoring.coreos.com", V1, "servicemonitors", Monitor, AnyNamespace, Monitor;
    VMServiceScrape: VICTORIA, &["v1beta1"], "vmservicescrapes", Monitor, AnyNamespace, Monitor;
    Prometheus: PROMETHEUS, V1, "prometheuses", Monitor, AnyNamespace, Prometheus;
    PrometheusAgent: PROMETHEUS, ALPHA, "prometheusagents", Monitor, AnyNamespace, Prometheus;
    ScrapeConfig: PROMETHEUS, ALPHA, "scrapeconfigs", Reader, AnyNamespace, ScrapeConfig;
    VMScrapeConfig: VICTORIA, &["v1beta1"], "vmscrapeconfigs", Reader, AnyNamespace, ScrapeConfig;
    /// The Deployment of that name. A role may allow a list of this one, and of no other.
    #[strum(serialize = "kube-dns")]
    KubeDns: "apps", V1, "deployments", Reader, AnyNamespace, KubeDns;

    ValidatingWebhookConfiguration: ADMISSION, V1, "validatingwebhookconfigurations", ApiCaller, Cluster, ApiCaller;
    MutatingWebhookConfiguration: ADMISSION, V1, "mutatingwebhookconfigurations", ApiCaller, Cluster, ApiCaller;
    APIService: "apiregistration.k8s.io", V1, "apiservices", ApiCaller, Cluster, ApiCaller;
    CustomResourceDefinition: "apiextensions.k8s.io", V1, "customresourcedefinitions" or "crd", ApiCaller, Cluster, ApiCaller;
    PersistentVolume: "", V1, "persistentvolumes" or "pv", Reader, Cluster, Volume;
}

/// Kinds of one shape have the same fields, and so one reader in `wire`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Member,
    Pod,
    Workload,
    DaemonSet,
    Rollout,
    Ingress,
    IngressClass,
    GatewayRoute,
    Grant,
    TraefikRoute,
    VirtualService,
    OpenShiftRoute,
    Monitor,
    Prometheus,
    ScrapeConfig,
    KubeDns,
    ApiCaller,
    Volume,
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
    /// Decides how a router's references are followed.
    RouterSetting,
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
    pub short_names: &'static [&'static str],
    pub purpose: Purpose,
    pub reach: Reach,
    pub shape: Shape,
}

impl Kind {
    /// The kinds that make up a group.
    pub const MEMBERS: [Self; 3] = [Self::Service, Self::Endpoints, Self::EndpointSlice];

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
        let word = word.to_lowercase();
        let (name, group) = word.split_once('.').unwrap_or((&word, ""));
        let is_named = |kind: &Self| {
            kind.name().eq_ignore_ascii_case(name)
                || kind.api().plural == name
                || kind.api().short_names.contains(&name)
        };
        Self::all().filter(|kind| group.is_empty() || kind.api().group == group).find(is_named)
    }

    /// One of [`Self::MEMBERS`], whatever its API group is said to be.
    pub fn member(name: &str) -> Option<Self> {
        Self::MEMBERS.into_iter().find(|kind| kind.name() == name)
    }

    /// As an object's `kind` field has it.
    pub fn name(self) -> &'static str {
        self.unique_name().split_once('.').map_or(self.unique_name(), |(name, _)| name)
    }

    /// With its API group, if another kind has the name too.
    pub fn unique_name(self) -> &'static str {
        self.into()
    }

    /// All objects of the kind, as they stand in a sentence.
    pub fn plural_name(self) -> String {
        let plural = if self == Self::KubeDns { self.name() } else { self.api().plural };
        self.unique_name().replacen(self.name(), plural, 1)
    }

    pub fn shape(self) -> Shape {
        self.api().shape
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

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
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
    Some(if others.is_empty() { last.clone() } else { format!("{} and {last}", others.join(", ")) })
}
