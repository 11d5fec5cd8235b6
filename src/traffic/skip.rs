//! Why a backend gets no traffic.

use std::fmt;

use super::Traffic;
use crate::model::{AddressType, Backend, ClusterIpOwner, Family, Health, Policy, ProxyLabels, Service, Slice};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Skip {
    NoService,
    ExternalName,
    HostName,
    /// It is not the first address of its endpoint.
    FurtherAddress,
    Label(&'static str),
    Family(Family),
    /// The named field is `Local`.
    NoNode(&'static str),
    /// It is a cluster IP.
    ClusterIp,
    NoPort,
    NotReady,
    Draining,
}

impl fmt::Display for Skip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoService => f.write_str("the Service does not exist"),
            Self::ExternalName => f.write_str("the Service is an ExternalName"),
            Self::HostName => f.write_str("kube-proxy does not resolve host names"),
            Self::FurtherAddress => f.write_str("kube-proxy reads only the first address of an endpoint"),
            Self::Label(key) => write!(f, "kube-proxy skips slices with the label {key}"),
            Self::Family(family) => write!(f, "the Service has no {family} address"),
            Self::NoNode(field) => write!(f, "{field} is Local, and the backends have no nodeName"),
            Self::ClusterIp => {
                f.write_str("it is a cluster IP, which kube-proxy does not forward again, so connections hang")
            }
            Self::NoPort => {
                f.write_str("its slice has no numbered port that matches the Service's by name and protocol")
            }
            Self::NotReady => f.write_str("it is not ready"),
            Self::Draining => f.write_str("it is terminating, and other backends are ready"),
        }
    }
}

impl Traffic<'_> {
    /// Whether requests pass through the cluster's proxy. A Service that is not known is taken to have a cluster IP.
    pub fn is_proxied(&self) -> bool {
        self.known && self.service.is_none_or(|service| !service.headless && !service.is_external_name())
    }

    /// The Service whose cluster IP this backend is. kube-proxy translates a packet's address only once, so it sends the
    /// backend its share of the connections, and nothing answers them.
    pub fn dead_end(&self, backend: &Backend) -> Option<&ClusterIpOwner> {
        self.cluster_ips.get(&backend.ip).filter(|_| self.is_proxied() && backend.health != Health::NotReady)
    }

    /// Why kube-proxy skips this backend on some entry point, however healthy it is and whatever its ports are.
    pub fn ignores(&self, labels: ProxyLabels, backend: &Backend) -> Option<Skip> {
        let service: &Service = self.service.filter(|_| self.is_proxied())?;
        let family = Family::of(backend.ip);
        let local = if service.internal_policy == Policy::Local {
            Some("internalTrafficPolicy")
        } else {
            (service.external_policy == Policy::Local && service.exposed[family as usize])
                .then_some("externalTrafficPolicy")
        };
        (!service.has_family(family))
            .then_some(Skip::Family(family))
            .or(self.skip_by_label(labels))
            .or(local.filter(|_| backend.node.is_none()).map(Skip::NoNode))
            .or(self.dead_end(backend).map(|_| Skip::ClusterIp))
    }

    /// The reason for some of these sorted backends. But for cluster IPs, they differ only in family and in having a node.
    pub fn ignores_any(&self, labels: ProxyLabels, backends: &[Backend]) -> Option<Skip> {
        let nodeless = || backends.iter().filter(|backend| backend.node.is_none());
        let samples = [backends.first(), backends.last(), nodeless().next(), nodeless().next_back()];
        let mut dead_ends =
            backends.iter().take_while(|_| !self.cluster_ips.is_empty()).filter(|it| self.dead_end(it).is_some());
        [dead_ends.next()].into_iter().chain(samples).flatten().find_map(|backend| self.ignores(labels, backend))
    }

    /// Why the addresses in [`Slice::unread`] get no traffic, if they get none.
    pub fn ignores_unread(&self, slice: &Slice) -> Option<Skip> {
        let skip = if slice.address_type == AddressType::Names { Skip::HostName } else { Skip::FurtherAddress };
        (self.is_proxied() && !slice.unread.is_empty()).then_some(skip)
    }

    /// The reason for a backend that is no destination of any route.
    pub fn why_unreached(&self, slice: &Slice, backend: &Backend) -> Skip {
        let Some(service) = self.service else { return Skip::NoService };
        let is_carried = self.routes().any(|route| self.carries(slice, &route));
        match (self.ignores(slice.proxy_labels, backend).filter(|skip| !self.may_use_despite(*skip)), backend.health) {
            _ if service.is_external_name() => Skip::ExternalName,
            (Some(skip @ (Skip::Label(_) | Skip::Family(_))), _) => skip,
            _ if !is_carried => Skip::NoPort,
            (Some(skip), Health::Ready | Health::Draining) => skip,
            (None, Health::Draining) if !service.headless => Skip::Draining,
            _ => Skip::NotReady,
        }
    }
}
