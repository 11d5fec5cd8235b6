//! What the forecast and the rules need to know of a Service.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use super::text::shown;
use super::{Deployer, Family, LabelSet, Meta, Port, Text};

#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts about an API object")]
pub struct Service {
    pub meta: Meta,
    pub labels: LabelSet,
    pub selector: LabelSet,
    pub deployer: Option<Box<Deployer>>,
    /// In seconds since 1970, or 0 for a manifest.
    pub created: u32,
    /// The host that it is an alias for, if it is of type ExternalName.
    pub external_name: Option<Box<Text>>,
    pub headless: bool,
    /// Its cluster IPs, which a manifest seldom has.
    pub ipv4: Option<Ipv4Addr>,
    pub ipv6: Option<Box<Ipv6Addr>>,
    /// Whether `ipFamilies` has IPv4 and IPv6, in that order. A manifest often has neither.
    pub families: [bool; 2],
    /// For each family, whether it has a node port, a load balancer or an external IP.
    pub exposed: [bool; 2],
    pub internal_policy: Policy,
    pub external_policy: Policy,
    pub publishes_not_ready: bool,
    /// Sorted.
    pub ports: Arc<[ServicePort]>,
    /// It has an owner, so an operator made it.
    pub owned: bool,
    /// It has the `service-proxy-name` label, so kube-proxy leaves it alone.
    pub other_proxy: bool,
    pub skip_mirror_annotation: bool,
    /// It is annotated `prometheus.io/scrape: "true"`.
    pub scrape_annotation: bool,
}

/// A value of `internalTrafficPolicy` or `externalTrafficPolicy`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    Cluster,
    Local,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ServicePort {
    pub port: Port,
    /// The port's own number where `targetPort` is not set.
    pub target: Option<TargetPort>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TargetPort {
    Number(u16),
    Name(Text),
}

impl fmt::Display for TargetPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Name(name) => f.write_str(&shown(name)),
        }
    }
}

impl Service {
    /// Patroni makes such a Service only so that its Endpoints of the same name are not deleted.
    pub fn only_holds_endpoints(&self) -> bool {
        self.headless && self.ports.is_empty()
    }

    pub fn cluster_ips(&self) -> impl Iterator<Item = IpAddr> + use<> {
        self.ipv4.map(IpAddr::V4).into_iter().chain(self.ipv6.as_deref().copied().map(IpAddr::V6))
    }

    pub fn is_external_name(&self) -> bool {
        self.external_name.is_some()
    }

    pub fn has_selector(&self) -> bool {
        !self.selector.is_empty()
    }

    /// Whether the Endpoints and slice controllers work for it. They skip ExternalName, selector or not.
    pub fn selects_pods(&self) -> bool {
        self.has_selector() && !self.is_external_name()
    }

    /// Whether the two take the same pods on the same target ports.
    pub fn selects_as(&self, other: &Self) -> bool {
        let same_target = |(a, b): (&ServicePort, &ServicePort)| (a.port.key(), &a.target) == (b.port.key(), &b.target);
        (&self.selector, self.is_external_name(), self.ports.len())
            == (&other.selector, other.is_external_name(), other.ports.len())
            && self.ports.iter().zip(&*other.ports).all(same_target)
    }

    /// Whether it has only the backends that somebody writes for it.
    pub fn needs_written_backends(&self) -> bool {
        !self.has_selector() && !self.is_external_name()
    }

    /// With no `ipFamilies`, it may have either.
    pub fn has_family(&self, family: Family) -> bool {
        self.families[family as usize] || self.families == [false; 2]
    }

    pub fn has_local_policy(&self) -> bool {
        self.internal_policy == Policy::Local || self.external_policy == Policy::Local
    }

    /// The Service port that a backend's port serves.
    pub fn port_for(&self, port: &Port) -> Option<&ServicePort> {
        self.ports.binary_search_by(|own| own.port.key().cmp(&port.key())).ok().map(|place| &self.ports[place])
    }
}
