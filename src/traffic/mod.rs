//! From slices to traffic: where a request to a Service ends up.
//!
//! This is the only place that knows how kube-proxy, cluster DNS and the readers of Endpoints behave, and it is tested
//! against the real ones. Rules, patches, plans and reports ask it, and read no condition or label for themselves.

mod entries;
mod proxy;
mod readers;
mod references;
mod route;
mod skip;

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr};

use smallvec::SmallVec;

pub use self::entries::AddressPort;
pub use self::readers::{ApiServerReads, Reader, missing_from_endpoints, readers};
pub use self::references::Miss;
pub use self::route::{Route, Via};
pub use self::skip::Skip;
use crate::forecast::Forecast;
use crate::model::wire::parse_ip;
use crate::model::{
    AddressType, Backend, ClusterIpOwner, Digest, Environment, Family, Health, Port, Proxy, Service, Slice, keys,
};

/// Cilium gives its ingress and gateway Services this backend, and has Envoy take their traffic.
const CILIUM_PLACEHOLDER: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 192, 192, 192));

static NO_CLUSTER_IPS: BTreeMap<IpAddr, ClusterIpOwner> = BTreeMap::new();

/// A Service and its slices. Answers are worked out when they are asked for.
#[derive(Clone, Debug)]
pub struct Traffic<'a> {
    service: Option<&'a Service>,
    summaries: SmallVec<[SliceSummary<'a>; 4]>,
    known: bool,
    /// Those among the backends.
    cluster_ips: &'a BTreeMap<IpAddr, ClusterIpOwner>,
    environment: Environment,
}

/// A slice, with what one pass over its backends shows. A Service can have thousands of ports to ask about.
#[derive(Clone, Copy, Debug)]
struct SliceSummary<'a> {
    slice: &'a Slice,
    has_ready: bool,
    has_serving: bool,
    has_serving_on_node: bool,
}

/// A backend that requests reach.
#[derive(Clone, Copy, Debug)]
pub struct Destination<'a> {
    pub backend: Backend,
    /// `None` over DNS, where the client chooses the port, and where another proxy has several to choose from.
    pub port: Option<u16>,
    pub slice: &'a Slice,
}

impl<'a> Traffic<'a> {
    /// The traffic once the controllers are done.
    pub fn of(forecast: &'a Forecast) -> Self {
        Self::among(forecast, forecast.slices.iter().map(AsRef::as_ref))
    }

    /// The traffic at this moment, whatever the controllers are about to do.
    pub fn now(forecast: &'a Forecast) -> Self {
        Self::among(forecast, forecast.stored.slices.iter().map(AsRef::as_ref))
    }

    /// The traffic if the forecast's Service had these slices alone.
    pub fn among(forecast: &'a Forecast, slices: impl IntoIterator<Item = &'a Slice>) -> Self {
        Self {
            environment: forecast.environment,
            cluster_ips: &forecast.stored.cluster_ips,
            ..Self::over(forecast.service(), slices)
        }
    }

    /// The traffic that can be counted on: not that of orphans, nor of slices that are being deleted.
    pub fn maintained(forecast: &'a Forecast) -> Self {
        Self::of(forecast).without(|slice| forecast.is_orphan(slice) || slice.meta.deleting)
    }

    /// Under kube-proxy, of an unknown version.
    pub fn over(service: Option<&'a Service>, slices: impl IntoIterator<Item = &'a Slice>) -> Self {
        let summary = |slice: &'a Slice| {
            let mut serving = slice.backends.iter().filter(|backend| backend.health != Health::NotReady);
            SliceSummary {
                slice,
                has_ready: slice.backends.iter().any(Backend::is_ready),
                has_serving: serving.clone().next().is_some(),
                has_serving_on_node: serving.any(|backend| backend.node.is_some()),
            }
        };
        let summaries: SmallVec<_> = slices.into_iter().map(summary).collect();
        let is_opaque = |service: &Service| {
            let mut slices = summaries.iter().map(|summary: &SliceSummary<'_>| summary.slice);
            if service.headless {
                // CoreDNS answers with a CNAME for a host name, which may lead anywhere.
                slices.any(|slice| slice.address_type == AddressType::Names && !slice.is_empty())
            } else {
                // kube-proxy 1.34 drops a Service with the headless label, and later versions do not.
                let is_labelled = service.other_proxy || service.labels.get(keys::HEADLESS).is_some();
                is_labelled || slices.any(|slice| slice.entries(CILIUM_PLACEHOLDER).next().is_some())
            }
        };
        Self {
            service,
            known: !service.is_some_and(is_opaque),
            cluster_ips: &NO_CLUSTER_IPS,
            summaries,
            environment: Environment::default(),
        }
    }

    /// The traffic if these slices were deleted.
    pub fn without(mut self, goes: impl Fn(&Slice) -> bool) -> Self {
        self.summaries.retain(|summary| !goes(summary.slice));
        self
    }

    /// Whether kube-proxy or cluster DNS decides the traffic. If not, the answers here are those for a proxy that takes
    /// every slice: good enough to keep a plan careful, but no ground for a finding.
    pub fn is_known(&self) -> bool {
        self.known
    }

    /// Every entry point, family and port. An ExternalName Service has none.
    pub fn routes(&self) -> impl Iterator<Item = Route<'a>> + use<'a> {
        self.service.into_iter().flat_map(route::routes)
    }

    /// Whether a request on this route is sent to a backend, from some node at least. Like a host that is down, a
    /// cluster IP counts here, and is no [destination](Self::destinations).
    pub fn serves(&self, route: &Route<'_>) -> bool {
        self.summaries.iter().any(|summary| self.slice_serves(summary, route))
    }

    /// Whether any slice lists a ready backend for this port, whatever the proxy makes of it.
    pub fn lists_ready_for(&self, port: &Port) -> bool {
        self.summaries.iter().any(|it| it.has_ready && self.partner(port, it.slice).is_some())
    }

    pub fn serves_any(&self) -> bool {
        self.routes().any(|route| self.serves(&route))
    }

    /// The routes with no backend. Where the families are not settled, one that is served is enough: a manifest may
    /// leave them to the cluster, and a headless Service with no selector is given both whatever it needs.
    pub fn unserved(&self) -> Vec<Route<'a>> {
        let any_family_does = self.service.is_some_and(|service| service.headless || service.families == [false; 2]);
        let is_served = |route: &Route<'_>| {
            self.serves(route) || (any_family_does && self.serves(&Route { family: route.family.other(), ..*route }))
        };
        self.routes().filter(|route| !is_served(route)).collect()
    }

    fn slice_serves(&self, summary: &SliceSummary<'_>, route: &Route<'_>) -> bool {
        let has_backend = || match route.via {
            Via::Dns => summary.has_ready || further_addresses(summary.slice).any(|backend| backend.is_ready()),
            _ if self.needs_node(route) => summary.has_serving_on_node,
            _ => summary.has_serving,
        };
        summary.slice.assumed || (self.carries(summary.slice, route) && has_backend())
    }

    fn needs_node(&self, route: &Route<'_>) -> bool {
        route.local && self.known && !self.has_lenient_proxy()
    }

    /// Whether the route's consumer reads this slice for it, whatever its backends are.
    fn carries(&self, slice: &Slice, route: &Route<'_>) -> bool {
        let is_watched = route.via == Via::Dns || !self.known || self.skip_by_label(slice.proxy_labels).is_none();
        let has_port = route.port.is_none_or(|port| self.partner(port, slice).is_some_and(|it| it.number.is_some()));
        slice.address_type == AddressType::Ip(route.family)
            && (is_watched || self.has_lenient_proxy())
            && (has_port || self.has_unknown_proxy())
    }

    /// The backends that requests on this route reach, from any node, sorted by address and port. Under a `Local`
    /// policy each is reached from its own node only.
    pub fn destinations(&self, route: &Route<'_>) -> Vec<Destination<'a>> {
        let mut found = self.sent_to(route);
        found.retain(|it| self.dead_end(&it.backend).is_none() || self.has_lenient_proxy());
        found
    }

    /// With the cluster IPs, which a router can use.
    fn sent_to(&self, route: &Route<'_>) -> Vec<Destination<'a>> {
        let mut found = Vec::new();
        for slice in self.summaries.iter().map(|summary| summary.slice).filter(|slice| self.carries(slice, route)) {
            let only_port = slice.ports.first().filter(|_| slice.ports.len() == 1);
            let port = route.port.and_then(|port| self.partner(port, slice).or(only_port)?.number);
            let further = further_addresses(slice).filter(|_| route.via == Via::Dns || self.has_lenient_proxy());
            found.extend(slice.backends.iter().copied().chain(further).map(|backend| Destination {
                backend,
                port,
                slice,
            }));
        }
        // kube-proxy falls back to draining backends when none is ready: on each node by itself, under `Local`.
        let local = self.needs_node(route);
        let pool = |backend: &Backend| backend.node.filter(|_| local);
        let mut best: BTreeMap<Option<Digest>, Health> = BTreeMap::new();
        for Destination { backend, .. } in &found {
            let health = best.entry(pool(backend)).or_insert(backend.health);
            *health = backend.health.max(*health);
        }
        let least = if route.via == Via::Dns { Health::Ready } else { Health::Draining };
        found.retain(|Destination { backend, .. }| {
            backend.health >= least && backend.health == best[&pool(backend)] && (!local || backend.node.is_some())
        });
        found.sort_by_key(|it| (it.backend.ip, it.port));
        found
    }

    /// The routes on which some request reaches a backend now, and would reach none in `after`.
    ///
    /// This is the one answer to "would this lose traffic?". It counts a port that is removed or renumbered, a node that
    /// loses its last local backend, and a route that is left with draining backends only. It counts what
    /// kube-proxy would lose, whatever the proxy is, and also what Cilium would where that may run.
    pub fn lost_in(&self, after: &Traffic<'_>) -> Vec<Route<'a>> {
        let under = |proxy: Proxy| self.under(proxy).lost_under_own_proxy(&after.under(proxy));
        let lost = under(Proxy::KubeProxy);
        let may_be_cilium = matches!(self.environment.proxy, Proxy::Cilium | Proxy::AssumedKubeProxy);
        if lost.is_empty() && may_be_cilium { under(Proxy::Cilium) } else { lost }
    }

    fn lost_under_own_proxy(&self, after: &Traffic<'_>) -> Vec<Route<'a>> {
        let sources = |traffic: &Traffic<'_>, route: &Route<'_>| -> BTreeSet<(Option<Digest>, Health)> {
            let reached = traffic.sent_to(route).into_iter().map(|it| it.backend);
            reached.map(|backend| (backend.node.filter(|_| route.local), backend.health)).collect()
        };
        // A client knows a port by its number, so it keeps one that is renamed and loses one that is renumbered.
        let address =
            |route: &Route<'_>| (route.via, route.family, route.port.map(|port| (port.number, port.protocol)));
        let remaining: BTreeMap<_, _> = after.routes().map(|route| (address(&route), route)).collect();
        let is_lost = |route: &Route<'_>, successor: Option<&Route<'_>>| {
            let Some(successor) = successor else { return self.serves(route) };
            if after.summaries.iter().any(|summary| summary.slice.assumed) || !self.serves(route) {
                return false;
            }
            let left = sources(after, successor);
            let is_kept = |(node, health): (Option<Digest>, Health)| {
                left.contains(&(node, health)) || left.contains(&(node, Health::Ready))
            };
            left.is_empty() || !sources(self, route).into_iter().all(is_kept)
        };
        let routes = self.routes().filter(|route| is_lost(route, remaining.get(&address(route))));
        // Another proxy may pair ports in its own way, so the last backend of a family counts too.
        let portless = self.routes().filter(|_| !self.known).map(|route| Route { port: None, ..route });
        let portless = portless.collect::<BTreeSet<_>>().into_iter().filter(|route| is_lost(route, Some(route)));
        let lost: Vec<_> = routes.chain(portless).collect();
        if lost.is_empty() { self.left_unlisted(after) } else { lost }
    }
}

/// The addresses after the first of an endpoint, which DNS serves and kube-proxy does not.
fn further_addresses(slice: &Slice) -> impl Iterator<Item = Backend> {
    let backend = |ip: IpAddr, health: Health| {
        (slice.address_type == AddressType::Ip(Family::of(ip))).then_some(Backend {
            ip,
            target: None,
            health,
            node: None,
        })
    };
    slice.unread.iter().filter_map(move |(address, health)| backend(parse_ip(address)?, *health))
}
