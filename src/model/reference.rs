//! The record that some object needs a Service.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fmt;

use super::text::shown;
use super::{LabelSelector, Service, ServicePort, TargetPort, Text};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reference {
    pub target: Target,
    pub port: WantedPort,
    pub reads: Reads,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Named { namespace: Text, name: Text },
    Selected(Box<Selected>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Selected {
    /// `None` for all.
    pub namespaces: Option<Vec<Text>>,
    pub selector: LabelSelector,
    pub headless_only: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WantedPort {
    Any,
    /// A Service port's own number.
    Number(u16),
    /// A Service port's name.
    Named(Text),
    /// An Ingress's. ingress-nginx also takes the Service's `targetPort` for the port.
    OrTarget(TargetPort),
}

/// Where the referrer looks for the Service's backends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reads {
    /// The cluster IP or the slices.
    Traffic,
    /// The DNS names of its own pods.
    Dns,
    Endpoints,
    /// Endpoints, by a configuration that may well leave this Service out.
    PossiblyEndpoints,
    /// Whatever the Prometheus that takes this ServiceMonitor reads.
    AsItsPrometheus,
    /// Whatever this version of the API server reads.
    AsTheApiServer,
}

impl Reference {
    /// Whether it is for this Service, or may be once the variables in a manifest are filled in.
    pub fn may_be_for(&self, namespace: &str, name: &str, service: Option<&Service>) -> bool {
        match &self.target {
            Target::Named { namespace: there, name: named } => there == namespace && named == name,
            Target::Selected(selected) => service.is_some_and(|service| {
                selected.namespaces.as_ref().is_none_or(|names| names.iter().any(|it| it == namespace))
                    && (service.headless || !selected.headless_only)
                    && selected.selector.may_select(&service.labels)
            }),
        }
    }

    pub fn selector(&self) -> Option<&LabelSelector> {
        if let Target::Selected(selected) = &self.target { Some(&selected.selector) } else { None }
    }

    pub fn uses(&self, own: &ServicePort) -> bool {
        match &self.port {
            WantedPort::Any => true,
            WantedPort::OrTarget(wanted) if own.target.as_ref() == Some(wanted) => true,
            WantedPort::Number(number) | WantedPort::OrTarget(TargetPort::Number(number)) => {
                own.port.number == Some(*number)
            }
            WantedPort::Named(name) | WantedPort::OrTarget(TargetPort::Name(name)) => own.port.name == *name,
        }
    }
}

impl Target {
    /// The namespaces in which it looks. The empty name stands for all.
    pub fn namespaces(&self) -> &[Text] {
        const ALL: &[Text] = &[Text::const_new("")];
        match self {
            Self::Named { namespace, .. } => std::slice::from_ref(namespace),
            Self::Selected(selected) => selected.namespaces.as_deref().unwrap_or(ALL),
        }
    }
}

/// The ports of a Service, by all that a referrer may call them. Both sides can have thousands.
pub struct PortSet<'a> {
    service: &'a Service,
    by_alias: OnceCell<BTreeMap<TargetPort, Vec<&'a ServicePort>>>,
}

impl<'a> PortSet<'a> {
    const FEW: usize = 8;

    pub fn of(service: &'a Service) -> Self {
        Self { service, by_alias: OnceCell::new() }
    }

    /// A Service with no ports, or an ExternalName, leaves the choice to its clients.
    pub fn has(&self, reference: &Reference) -> bool {
        self.service.ports.is_empty() || self.service.is_external_name() || self.used_by(reference).next().is_some()
    }

    pub fn used_by(&self, reference: &Reference) -> impl Iterator<Item = &'a ServicePort> {
        let alias = match &reference.port {
            _ if self.service.ports.len() <= Self::FEW => None,
            WantedPort::Any => None,
            WantedPort::Number(number) => Some(TargetPort::Number(*number)),
            WantedPort::Named(name) => Some(TargetPort::Name(name.clone())),
            WantedPort::OrTarget(port) => Some(port.clone()),
        };
        let all = if alias.is_none() { &*self.service.ports } else { &[] };
        let aliased = alias.and_then(|alias| self.by_alias.get_or_init(|| self.aliases()).get(&alias));
        aliased.into_iter().flatten().copied().chain(all).filter(|it| reference.uses(it))
    }

    fn aliases(&self) -> BTreeMap<TargetPort, Vec<&'a ServicePort>> {
        let mut ports = BTreeMap::<_, Vec<_>>::new();
        for own in &self.service.ports {
            let aliases = [
                Some(TargetPort::Name(own.port.name.clone())),
                own.port.number.map(TargetPort::Number),
                own.target.clone(),
            ];
            aliases.into_iter().flatten().for_each(|alias| ports.entry(alias).or_default().push(own));
        }
        ports
    }
}

impl fmt::Display for WantedPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Any => f.write_str("any"),
            Self::Number(number) => number.fmt(f),
            Self::Named(name) => f.write_str(&shown(name)),
            Self::OrTarget(port) => port.fmt(f),
        }
    }
}
