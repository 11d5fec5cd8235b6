//! What the referrers of a Service need of it: a port, or its Endpoints.

use std::fmt;
use std::sync::Arc;

use crate::model::{
    Backend, Detail, Endpoints, Fit, Kind, KubernetesVersion, Neighbour, Permission, Prometheus, Purpose, Reads,
    Referral, Service, ServiceLinks, Slice, keys,
};

/// Why a reference does not reach a backend, whatever the backends are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Miss {
    NoService,
    NoPort,
    /// Its selector has stopped taking the Service.
    NotSelected,
    /// See [`Fit::OnlyAsTarget`].
    OnlyAsTarget,
    /// No ReferenceGrant that allows it is at hand.
    NoGrant,
}

impl Referral {
    /// This is the one answer to "does that reference find its Service and port?".
    pub fn broken_by(&self, service: Option<&Service>) -> Option<Miss> {
        match service {
            _ if self.permission.is_some() => (self.permission != Some(Permission::Granted)).then_some(Miss::NoGrant),
            // Such a reader needs no Service and no port.
            _ if self.referrer.kind.purpose() == Purpose::Reader || self.is_served_elsewhere => None,
            None => Some(Miss::NoService),
            Some(_) if self.has_left => Some(Miss::NotSelected),
            Some(_) if self.fit == Fit::OnlyAsTarget => Some(Miss::OnlyAsTarget),
            Some(_) => (self.fit == Fit::Missing).then_some(Miss::NoPort),
        }
    }
}

/// A program that finds a Service's backends through Endpoints only, and so sees nothing in a slice.
#[derive(Clone, Copy, Debug)]
pub struct Reader<'a> {
    /// `None` for the `prometheus.io/scrape` annotation, which does not say who heeds it.
    pub referrer: Option<&'a Neighbour>,
    /// Otherwise it only may read them. That is no ground for a finding, and enough to keep the Endpoints.
    pub is_certain: bool,
}

impl fmt::Display for Reader<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(referrer) = self.referrer else {
            return write!(f, "a Prometheus that follows the Service's {} annotation", keys::PROMETHEUS_SCRAPE);
        };
        f.write_str(&referrer.seen_from(""))
    }
}

impl Reader<'_> {
    pub fn kind(self) -> Option<Kind> {
        self.referrer.map(|referrer| referrer.kind)
    }

    pub fn is_api_server(self) -> bool {
        self.kind().is_some_and(|kind| kind.purpose() == Purpose::ApiCaller)
    }

    /// A sentence that says what it needs.
    pub fn need(self) -> String {
        match self.kind() {
            _ if self.is_api_server() => format!("the API server needs the Endpoints to call {self}"),
            Some(Kind::PersistentVolume) => format!("Gluster {self} needs the Endpoints"),
            Some(Kind::Prometheus) => format!("{self} finds its Alertmanager only through Endpoints"),
            _ if self.is_certain => format!("{self} reads only Endpoints"),
            _ => format!("{self} may read only Endpoints"),
        }
    }

    pub fn how_to_move(self) -> &'static str {
        match self.kind() {
            _ if self.is_api_server() => "upgrade the cluster to 1.34, which reads slices",
            Some(Kind::ServiceMonitor) => {
                "set spec.serviceDiscoveryRole: EndpointSlice on the ServiceMonitor or its Prometheus \
                 (Alloy and OpenTelemetry have their own setting)"
            }
            Some(Kind::Prometheus) => "set spec.serviceDiscoveryRole: EndpointSlice on that Prometheus",
            Some(Kind::VMServiceScrape) => {
                "set spec.discoveryRole: endpointslice on the VMServiceScrape (endpointslices before operator 0.68)"
            }
            Some(Kind::AzureServiceMonitor) => "make sure that Azure's metrics add-on is one that reads slices",
            Some(Kind::KubeDns) => "move the cluster from kube-dns to a DNS server that reads slices",
            Some(Kind::PersistentVolume) => "move the data to another kind of volume",
            _ => "change its discovery role to endpointslice",
        }
    }
}

/// This is the one answer to "who needs these Endpoints?". With no version, the API server may be one that does.
pub fn readers<'a>(
    links: &'a ServiceLinks,
    namespace: &'a str,
    service: Option<&'a Service>,
    version: Option<KubernetesVersion>,
) -> impl Iterator<Item = Reader<'a>> {
    let reader = move |referral: &'a Referral| {
        let (referrer, reference) = (&*referral.referrer, referral.reference());
        let is_certain = match reference.reads {
            Reads::Traffic | Reads::Dns | Reads::Nothing => return None,
            Reads::Endpoints => true,
            Reads::PossiblyEndpoints => false,
            Reads::AsTheApiServer => version.map_or(Some(false), |version| {
                (ApiServerReads::of(version) == ApiServerReads::Endpoints).then_some(true)
            })?,
            Reads::AsItsPrometheus if links.may_lack(Kind::Prometheus) => false,
            Reads::AsItsPrometheus => scrapes_endpoints(referrer, links, namespace).then_some(true)?,
        };
        let is_selected = reference.selector().zip(service).is_none_or(|(it, service)| it.selects(&service.labels));
        Some(Reader {
            referrer: Some(referrer),
            is_certain: is_certain && is_selected && !referral.is_served_elsewhere,
        })
    };
    let annotated = service.filter(|it| it.scrape_annotation).map(|_| Reader { referrer: None, is_certain: false });
    links.references().filter_map(reader).chain(annotated)
}

/// For a ServiceMonitor with no role of its own, prometheus-operator takes that of its Prometheus, or else Endpoints.
fn scrapes_endpoints(monitor: &Neighbour, links: &ServiceLinks, namespace: &str) -> bool {
    let Some(Detail::Labels(labels)) = monitor.detail.as_deref() else { return true };
    let scrapes = |(home, prometheus): (&str, &Prometheus)| {
        // The labels of namespaces are not read, so any namespace selector is taken to match.
        let takes_monitor = (!prometheus.own_namespace_only || home == monitor.namespace)
            && prometheus.monitor_selector.as_ref().is_some_and(|selector| selector.may_select(labels));
        takes_monitor
            && (!prometheus.ignores_namespace_selectors || monitor.namespace == namespace)
            && !prometheus.uses_slices
    };
    let mut settings = links.prometheuses.iter().filter_map(|it| Some((it.namespace.as_str(), it.prometheus()?)));
    links.prometheuses.is_empty() || settings.any(scrapes)
}

/// Where an API server looks for the backends of webhooks and aggregated APIs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum ApiServerReads {
    Endpoints,
    EndpointSlices,
}

impl ApiServerReads {
    pub fn of(version: KubernetesVersion) -> Self {
        if version.minor < 34 { Self::Endpoints } else { Self::EndpointSlices }
    }

    pub fn other(self) -> Self {
        if self == Self::Endpoints { Self::EndpointSlices } else { Self::Endpoints }
    }

    pub fn finds_backend(self, endpoints: Option<&Endpoints>, slices: &[Arc<Slice>]) -> bool {
        match self {
            Self::Endpoints => endpoints.iter().flat_map(|it| it.backends()).any(Backend::is_ready),
            Self::EndpointSlices => slices.iter().flat_map(|it| it.backends.iter()).any(Backend::is_ready),
        }
    }
}
