//! The record that some object needs a Service.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fmt;

use super::text::{has_variable, shown};
use super::{IngressController, LabelSelector, Protocol, Service, ServicePort, TargetPort, Text};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reference {
    pub target: Target,
    pub port: WantedPort,
    pub reads: Reads,
    /// How many times the referrer has it, as for several paths.
    pub count: u32,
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
    /// A Service port's own number, with this protocol.
    Typed(u16, Protocol),
    /// The number on the pods.
    OnPods(u16),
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
    /// Nowhere: it needs only the Service itself.
    Nothing,
    Endpoints,
    /// Endpoints, by a configuration that may well leave this Service out.
    PossiblyEndpoints,
    /// Whatever the Prometheus that takes this ServiceMonitor reads.
    AsItsPrometheus,
    /// Slices or Endpoints, by the make and the version of its ingress controller.
    AsItsController,
    /// Whatever this version of the API server reads.
    AsTheApiServer,
}

impl Reads {
    /// Whether slices alone are likely to do for it.
    pub fn may_be_traffic(self) -> bool {
        matches!(self, Self::Traffic | Self::AsItsController)
    }
}

/// Whether a Service has the port that a reference wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    Found,
    /// Only as a `targetPort`, and it is not known whether the Ingress's controller takes that.
    OnlyAsTarget,
    Missing,
}

impl From<TargetPort> for WantedPort {
    fn from(port: TargetPort) -> Self {
        match port {
            TargetPort::Number(number) => Self::Number(number),
            TargetPort::Name(name) => Self::Named(name),
        }
    }
}

impl Reference {
    pub fn new(target: Target, port: WantedPort, reads: Reads) -> Self {
        Self { target, port, reads, count: 1 }
    }

    /// The namespace and the name of its Service, unless it selects by labels.
    pub fn named(&self) -> Option<(&Text, &Text)> {
        if let Target::Named { namespace, name } = &self.target { Some((namespace, name)) } else { None }
    }

    /// Whether a manifest leaves its Service's name or namespace to a variable.
    pub fn names_variable(&self) -> bool {
        self.named().is_some_and(|(namespace, name)| has_variable(namespace) || has_variable(name))
    }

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
        self.names(own) || matches!(&self.port, WantedPort::OrTarget(wanted) if own.target.as_ref() == Some(wanted))
    }

    /// Whether every controller would take it to mean this port.
    pub fn names(&self, own: &ServicePort) -> bool {
        match &self.port {
            WantedPort::Any => true,
            WantedPort::Number(number) | WantedPort::OrTarget(TargetPort::Number(number)) => {
                own.port.number == Some(*number)
            }
            WantedPort::Named(name) | WantedPort::OrTarget(TargetPort::Name(name)) => own.port.name == *name,
            WantedPort::Typed(number, protocol) => (own.port.number, own.port.protocol) == (Some(*number), *protocol),
            // A named target port may stand for any number.
            WantedPort::OnPods(number) => !matches!(own.target, Some(TargetPort::Number(other)) if other != *number),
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

    /// `controller` is `Unknown` for any referrer but an Ingress.
    pub fn fit(&self, reference: &Reference, controller: IngressController) -> Fit {
        if !self.must_have(reference, controller) || self.used_by(reference).any(|own| reference.names(own)) {
            return Fit::Found;
        }
        match (self.used_by(reference).next(), controller) {
            (Some(_), IngressController::Nginx) => Fit::Found,
            (Some(_), IngressController::Unknown) => Fit::OnlyAsTarget,
            _ => Fit::Missing,
        }
    }

    /// A Service with no ports leaves the choice to its clients. So does an ExternalName, though a router has to look a
    /// name up, and Traefik looks up an Ingress's number too.
    fn must_have(&self, reference: &Reference, controller: IngressController) -> bool {
        match &reference.port {
            WantedPort::Any => false,
            WantedPort::OnPods(_) => self.service.selects_pods() && !self.service.ports.is_empty(),
            _ if !self.service.is_external_name() => !self.service.ports.is_empty(),
            WantedPort::Named(_) | WantedPort::OrTarget(TargetPort::Name(_)) => {
                reference.reads.may_be_traffic() && reference.selector().is_none()
            }
            _ => controller == IngressController::Traefik,
        }
    }

    pub fn used_by(&self, reference: &Reference) -> impl Iterator<Item = &'a ServicePort> {
        let alias = match &reference.port {
            _ if self.service.ports.len() <= Self::FEW => None,
            WantedPort::Any | WantedPort::OnPods(_) => None,
            WantedPort::Number(number) | WantedPort::Typed(number, _) => Some(TargetPort::Number(*number)),
            WantedPort::Named(name) => Some(TargetPort::Name(name.clone())),
            WantedPort::OrTarget(port) => Some(port.clone()),
        };
        let all = if alias.is_none() { &*self.service.ports } else { &[] };
        let aliased = alias.and_then(|alias| self.by_alias.get_or_init(|| self.aliases()).get(&alias));
        aliased.into_iter().flatten().copied().chain(all).filter(|it| reference.uses(it))
    }

    fn aliases(&self) -> BTreeMap<TargetPort, Vec<&'a ServicePort>> {
        let mut ports = BTreeMap::<_, Vec<_>>::new();
        for own in &*self.service.ports {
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
            Self::Number(number) | Self::OnPods(number) | Self::Typed(number, Protocol::Tcp) => number.fmt(f),
            Self::Typed(number, protocol) => write!(f, "{number}/{protocol}"),
            Self::Named(name) => f.write_str(&shown(name)),
            Self::OrTarget(port) => port.fmt(f),
        }
    }
}
