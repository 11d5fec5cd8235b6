//! The ways into a Service.

use std::fmt;

use serde::Serialize;

use crate::model::{Family, Policy, Port, Protocol, Service, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Via {
    ClusterIp,
    /// Node ports, load balancers and external IPs, from outside the cluster.
    External,
    /// The A and AAAA records of a headless Service.
    Dns,
}

impl fmt::Display for Via {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ClusterIp => "cluster IP",
            Self::External => "external address",
            Self::Dns => "DNS name",
        })
    }
}

/// One entry point, family and Service port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Route<'a> {
    pub via: Via,
    pub family: Family,
    /// `None` over DNS, which answers whatever the ports are, and for a Service with no ports.
    pub port: Option<&'a Port>,
    /// Its traffic policy is `Local`.
    pub local: bool,
}

impl<'a> Route<'a> {
    /// What makes it the same route in another version of the Service.
    pub fn identity(self) -> (Via, Family, Option<(&'a Text, Protocol)>) {
        (self.via, self.family, self.port.map(Port::key))
    }
}

impl fmt::Display for Route<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(port) = self.port {
            write!(f, "port {port} of ")?;
        }
        write!(f, "the {} {}", self.family, self.via)
    }
}

pub fn routes(service: &Service) -> impl Iterator<Item = Route<'_>> {
    let exists = move |&(via, family): &(Via, Family)| match via {
        _ if service.is_external_name() => false,
        // CoreDNS does not look at `ipFamilies`.
        Via::Dns => service.headless,
        _ if service.headless || !service.has_family(family) => false,
        Via::ClusterIp => true,
        Via::External => service.exposed[family as usize],
    };
    let ways =
        [Via::ClusterIp, Via::External, Via::Dns].into_iter().flat_map(|via| Family::BOTH.map(|family| (via, family)));
    ways.filter(exists).flat_map(move |(via, family)| {
        let (ports, policy) = match via {
            Via::ClusterIp => (&*service.ports, service.internal_policy),
            Via::External => (&*service.ports, service.external_policy),
            Via::Dns => (&[][..], Policy::Cluster),
        };
        let ports = ports.iter().map(|port| Some(&port.port)).chain(ports.is_empty().then_some(None));
        ports.map(move |port| Route { via, family, port, local: policy == Policy::Local })
    })
}
