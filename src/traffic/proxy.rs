//! How the traffic depends on the proxy and on its version.
//!
//! Cilium, by its source, uses backends that kube-proxy skips. Findings follow the cluster's proxy. Plans and fixes do
//! not rely on it, because it may be mistaken: they also keep what kube-proxy uses, and a ready address for any other.

use std::collections::BTreeSet;

use super::{Route, Skip, SliceSummary, Traffic};
use crate::model::{AddressType, Environment, Family, Health, Port, Proxy, ProxyLabels, Slice, keys};

/// From this version, kube-proxy looks for `service-proxy-name` on Services only (kubernetes#134623).
const FIRST_MINOR_READING_SLICES_OF_OTHER_PROXIES: u32 = 36;

impl<'a> Traffic<'a> {
    /// Whether requests pass through a proxy that uses backends which kube-proxy skips.
    pub fn has_lenient_proxy(&self) -> bool {
        matches!(self.environment.proxy, Proxy::Cilium | Proxy::Other) && self.service.is_none_or(|it| !it.headless)
    }

    /// Whether requests pass through a proxy whose way of pairing ports is not known.
    pub fn has_unknown_proxy(&self) -> bool {
        self.has_lenient_proxy() && self.environment.proxy == Proxy::Other
    }

    /// The port of a slice that gets the requests to this port of the Service.
    pub(super) fn partner<'s>(&self, port: &Port, slice: &'s Slice) -> Option<&'s Port> {
        port.partner_in(&slice.ports).or_else(|| slice.ports.iter().find(|other| self.pairs_loosely(port, other)))
    }

    /// Cilium pairs a port that has no name, on either side, with a port of any name.
    pub(super) fn pairs_loosely(&self, a: &Port, b: &Port) -> bool {
        self.has_lenient_proxy() && a.protocol == b.protocol && (a.name.is_empty() || b.name.is_empty())
    }

    /// Whether kube-proxy is only assumed, and Cilium would send the traffic elsewhere.
    pub fn rests_on_assumed_proxy(&self) -> bool {
        self.environment.proxy == Proxy::AssumedKubeProxy && {
            let cilium = self.under(Proxy::Cilium);
            self.routes().any(|route| self.destinations(&route).len() != cilium.destinations(&route).len())
        }
    }

    /// Whether the cluster's proxy may use a backend that kube-proxy skips for this reason.
    pub fn may_use_despite(&self, skip: Skip) -> bool {
        self.has_lenient_proxy()
            && matches!(skip, Skip::FurtherAddress | Skip::Label(_) | Skip::NoNode(_) | Skip::ClusterIp)
    }

    /// Why kube-proxy leaves a slice out of its watch. An unknown version is taken for an old one.
    pub(super) fn skip_by_label(&self, labels: ProxyLabels) -> Option<Skip> {
        let is_old = self.environment.version.is_none_or(|it| it.minor < FIRST_MINOR_READING_SLICES_OF_OTHER_PROXIES);
        let key = labels.headless.then_some(keys::HEADLESS);
        key.or((labels.other_proxy && is_old).then_some(keys::PROXY_NAME)).map(Skip::Label)
    }

    pub(super) fn under(&self, proxy: Proxy) -> Self {
        Self { environment: Environment { proxy, ..self.environment }, ..self.clone() }
    }

    /// The entry points whose family has a ready address listed now and none in `after`, whether or not the model uses it.
    /// If `after` lists no ready address at all, that is all of them.
    pub(super) fn left_unlisted(&self, after: &Traffic<'_>) -> Vec<Route<'a>> {
        if after.summaries.iter().any(|summary| summary.slice.assumed) {
            return Vec::new();
        }
        let loses = |family: Option<Family>| self.lists_ready(family) && !after.lists_ready(family);
        let remaining: BTreeSet<_> = after.routes().map(|route| (route.via, route.family)).collect();
        let ways: BTreeSet<_> = self.routes().map(|route| Route { port: None, ..route }).collect();
        let is_lost =
            |way: &Route<'_>| remaining.contains(&(way.via, way.family)) && (loses(Some(way.family)) || loses(None));
        ways.into_iter().filter(is_lost).collect()
    }

    /// With `None`, of any family or a host name.
    fn lists_ready(&self, family: Option<Family>) -> bool {
        let lists = |SliceSummary { slice, has_ready, .. }: &SliceSummary<'_>| {
            let is_ready = *has_ready || slice.unread.iter().any(|(_, health)| *health == Health::Ready);
            is_ready && family.is_none_or(|family| slice.address_type == AddressType::Ip(family))
        };
        self.summaries.iter().any(lists)
    }
}
