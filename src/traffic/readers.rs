//! The programs that find a Service's backends only through its Endpoints.

use std::collections::HashSet;
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use crate::forecast::Forecast;
use crate::model::{
    Backend, Detail, Endpoints, IngressController, Kind, KubernetesVersion, Manager, Neighbour, Port, Prometheus,
    Purpose, Reads, Referral, Service, ServiceLinks, Slice, Text, WantedPort, keys,
};

/// A slice that lists ready addresses which the Endpoints lack, with those addresses: on the port of this name, or on
/// any. Orphans are not counted.
pub fn missing_from_endpoints<'a>(forecast: &'a Forecast, port: Option<&Text>) -> Option<(&'a Slice, Vec<IpAddr>)> {
    let has_port = |ports: &[Port]| port.is_none_or(|name| ports.binary_search_by(|it| it.name.cmp(name)).is_ok());
    let endpoints = forecast.stored.endpoints.as_deref();
    // The controller overwrites whatever else is in them.
    let follow_pods = forecast.stored.selects_pods() && forecast.environment.controllers.endpoints;
    let lists: Vec<_> = if follow_pods {
        forecast.managed_by(&Manager::Controller).map(|it| (&it.ports, &it.backends)).collect()
    } else {
        endpoints.iter().flat_map(|it| &it.subsets).map(|it| (&it.ports, &it.backends)).collect()
    };
    let listed: HashSet<_> = lists
        .iter()
        .filter(|(ports, _)| has_port(ports))
        .flat_map(|(_, backends)| backends.iter().map(|it| it.ip))
        .collect();
    let slices =
        forecast.slices.iter().filter(|slice| !forecast.is_orphan(slice) && (slice.assumed || has_port(&slice.ports)));
    slices.map(AsRef::as_ref).find_map(|slice: &Slice| {
        let missing: Vec<_> =
            slice.backends.iter().filter(|it| it.is_ready() && !listed.contains(&it.ip)).map(|it| it.ip).collect();
        let are_pods_missing = slice.assumed && !follow_pods && endpoints.is_none_or(Endpoints::is_empty);
        (!missing.is_empty() || are_pods_missing).then_some((slice, missing))
    })
}

/// A program that finds a Service's backends through Endpoints only, and so sees nothing in a slice.
#[derive(Clone, Copy, Debug)]
pub struct Reader<'a> {
    /// `None` for the `prometheus.io/scrape` annotation, which does not say who heeds it.
    referral: Option<&'a Referral>,
    /// Otherwise it only may read them. That is no ground for a finding, and enough to keep the Endpoints.
    pub is_certain: bool,
}

impl fmt::Display for Reader<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(referrer) = self.referrer() else {
            return write!(f, "a Prometheus that follows the Service's {} annotation", keys::PROMETHEUS_SCRAPE);
        };
        f.write_str(&referrer.seen_from(""))
    }
}

impl<'a> Reader<'a> {
    pub fn referrer(self) -> Option<&'a Neighbour> {
        self.referral.map(|it| &*it.referrer)
    }

    pub fn kind(self) -> Option<Kind> {
        self.referrer().map(|referrer| referrer.kind)
    }

    /// The name of the only port that it wants.
    pub fn port(self) -> Option<&'a Text> {
        if let WantedPort::Named(name) = &self.referral?.reference().port { Some(name) } else { None }
    }

    /// The program behind a router, which reads for all of that program's routers.
    fn controller(self) -> Option<IngressController> {
        let referral = self.referral.filter(|it| it.reference().reads == Reads::AsItsController)?;
        Some(if referral.referrer.kind == Kind::Ingress { referral.controller } else { IngressController::Traefik })
    }

    /// The need of a router, with what to do, in the same words for all of its controller's. There can be thousands.
    pub fn of_all_routers(self) -> Option<String> {
        self.controller().map(|_| format!("an ingress controller may read only Endpoints; {}", self.how_to_move()))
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
            _ if self.controller().is_some() => format!("the controller of {self} may read only Endpoints"),
            _ => format!("{self} may read only Endpoints"),
        }
    }

    pub fn how_to_move(self) -> &'static str {
        match self.kind() {
            _ if let Some(controller) = self.controller() => match controller {
                IngressController::Traefik => "make sure that Traefik is 3.1 or later",
                IngressController::Aws => "make sure that the AWS Load Balancer Controller is 2.14 or later",
                _ => "make sure that the ingress controller reads EndpointSlices",
            },
            _ if self.is_api_server() => "upgrade the cluster to 1.34, which reads slices",
            Some(Kind::ServiceMonitor) => {
                "set spec.serviceDiscoveryRole: EndpointSlice on the ServiceMonitor or its Prometheus \
                 (Alloy and OpenTelemetry have their own setting)"
            }
            Some(Kind::Prometheus) => "set spec.serviceDiscoveryRole: EndpointSlice on that Prometheus",
            Some(Kind::VMServiceScrape) => {
                "set the VMServiceScrape's spec.discoveryRole to 'endpointslice' (before operator 0.68, the value is 'endpointslices')"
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
            // A router goes to an ExternalName's host, and ingress-nginx has read slices since 1.4.
            Reads::AsItsController => (referral.controller != IngressController::Nginx
                && !service.is_some_and(Service::is_external_name))
            .then_some(false)?,
            Reads::AsTheApiServer => version.map_or(Some(false), |version| {
                (ApiServerReads::of(version) == ApiServerReads::Endpoints).then_some(true)
            })?,
            Reads::AsItsPrometheus if links.may_lack(Kind::Prometheus) => false,
            Reads::AsItsPrometheus => scrapes_endpoints(referrer, links, namespace).then_some(true)?,
        };
        let is_selected = reference.selector().zip(service).is_none_or(|(it, service)| it.selects(&service.labels));
        Some(Reader {
            referral: Some(referral),
            is_certain: is_certain && is_selected && !referral.is_served_elsewhere,
        })
    };
    let annotated = service.filter(|it| it.scrape_annotation).map(|_| Reader { referral: None, is_certain: false });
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
