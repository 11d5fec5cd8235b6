//! The slices that the slice controller makes of pods.

use std::collections::BTreeMap;

use crate::model::{
    Backend, Family, Health, KubernetesVersion, Manager, Pod, Port, Protocol, ProxyLabels, Service, ServiceLinks,
    ServicePort, Slice, TargetPort, Template,
};

const FIRST_WITH_SIDECAR_PORTS: KubernetesVersion = KubernetesVersion { minor: 33 };

impl Template {
    /// The ports among which the controller looks for a name.
    pub fn searched_ports(&self, version: Option<KubernetesVersion>) -> &[Port] {
        let skips_sidecars = version.is_some_and(|version| version < FIRST_WITH_SIDECAR_PORTS);
        &self.ports[..self.ports.len() - if skips_sidecars { self.sidecar_ports } else { 0 }]
    }

    /// The number that a Service port leads to in these pods. A name must be declared, with the port's protocol.
    pub fn resolve(&self, port: &ServicePort, version: Option<KubernetesVersion>) -> Option<u16> {
        match port.target.as_ref()? {
            TargetPort::Number(number) => Some(*number),
            TargetPort::Name(name) => {
                self.searched_ports(version).iter().find(|own| own.key() == (name, port.port.protocol))?.number
            }
        }
    }

    /// Whether it declares or probes the port that this one leads to.
    pub fn listens_on(&self, port: &ServicePort) -> bool {
        let is_probed = |number: u16| port.port.protocol == Protocol::Tcp && self.probed.contains(&number);
        self.declares(port) || self.resolve(port, None).is_some_and(is_probed)
    }

    pub fn declares(&self, port: &ServicePort) -> bool {
        let number = self.resolve(port, None);
        number.is_some() && self.ports.iter().any(|own| (own.number, own.protocol) == (number, port.port.protocol))
    }
}

impl Pod {
    pub fn is_ready_in(&self, service: &Service) -> bool {
        self.health_in(service) == Some(Health::Ready)
    }

    /// How the controller lists it once it is selected, or `None` if it does not.
    pub fn health_in(&self, service: &Service) -> Option<Health> {
        // The controller skips a pod whose Node it cannot find, unless it is to publish every address.
        let is_placed = self.node.is_some() || service.publishes_not_ready;
        let is_listed = !self.ips.is_empty() && is_placed;
        let ready = service.publishes_not_ready || (self.ready && !self.terminating);
        is_listed.then(|| Health::of(Some(ready), Some(self.ready), Some(self.terminating)))
    }
}

/// One slice for each family and set of ports. The real controller also splits them at 100 endpoints.
pub fn slices(service: &Service, links: &ServiceLinks, version: Option<KubernetesVersion>) -> Vec<Slice> {
    let mut by_shape: BTreeMap<(Family, Vec<Port>), Vec<Backend>> = BTreeMap::new();
    for (selected, pod) in links.pods() {
        let Some(health) = pod.health_in(service) else { continue };
        let resolved = |port: &ServicePort| {
            Some(Port { number: Some(selected.template.resolve(port, version)?), ..port.port.clone() })
        };
        for ip in pod.ips.iter().copied().filter(|ip| service.has_family(Family::of(*ip))) {
            let shape = (Family::of(ip), service.ports.iter().filter_map(resolved).collect());
            by_shape.entry(shape).or_default().push(Backend { ip, target: None, health, node: pod.node });
        }
    }
    if by_shape.is_empty() {
        by_shape.insert((super::placeholder_family(service), Vec::new()), Vec::new());
    }
    let slice = |((family, ports), mut backends): ((Family, Vec<Port>), Vec<Backend>)| {
        backends.sort();
        Slice {
            ports: ports.into(),
            backends: backends.into(),
            proxy_labels: ProxyLabels { headless: service.headless, other_proxy: service.other_proxy },
            ..Slice::foreseen(&service.meta.name, Manager::Controller, family)
        }
    };
    by_shape.into_iter().map(slice).collect()
}
