//! The references of Traefik's, Istio's and OpenShift's own routes.

use serde::Deserialize;

use super::fields::{or_default, port_number, target_port, with_digits_as_number};
use super::parts::{Object, named};
use crate::model::{Reads, Reference, TargetPort, Text, WantedPort};

/// As Traefik and OpenShift give one.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Backend {
    kind: Option<Text>,
    namespace: Option<Text>,
    #[serde(deserialize_with = "or_default")]
    name: Text,
    #[serde(deserialize_with = "target_port")]
    port: Option<TargetPort>,
    weight: Option<i64>,
}

impl Backend {
    /// A name such as `api@internal` is another provider's.
    fn gets_requests(&self) -> bool {
        matches!(self.kind.as_deref(), None | Some("" | "Service"))
            && !self.name.is_empty()
            && !self.name.contains('@')
            && self.weight != Some(0)
    }
}

#[derive(Default, Deserialize)]
pub(super) struct TraefikSpec {
    routes: Option<Vec<TraefikRoute>>,
}

#[derive(Deserialize)]
struct TraefikRoute {
    services: Option<Vec<Backend>>,
}

pub(super) fn traefik(Object { spec, .. }: &Object<TraefikSpec>, namespace: &Text) -> Vec<Reference> {
    let reference = |Backend { namespace: there, name, port, .. }: &Backend| {
        let there = there.as_ref().filter(|it| !it.is_empty()).unwrap_or(namespace);
        named(there, name, port.clone().map_or(WantedPort::Any, WantedPort::from), Reads::AsItsController)
    };
    let backends = spec.routes.iter().flatten().flat_map(|route| route.services.iter().flatten());
    backends.filter(|it| it.gets_requests()).map(reference).collect()
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct OpenShiftSpec {
    to: Option<Backend>,
    alternate_backends: Option<Vec<Backend>>,
    port: Option<OpenShiftPort>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OpenShiftPort {
    #[serde(default, deserialize_with = "target_port")]
    target_port: Option<TargetPort>,
}

/// Its router looks for the port in the slices, which have the Service's names and the pods' numbers.
pub(super) fn openshift(Object { spec, .. }: &Object<OpenShiftSpec>, namespace: &Text) -> Vec<Reference> {
    let port = match spec.port.as_ref().and_then(|it| it.target_port.clone()).map(with_digits_as_number) {
        Some(TargetPort::Number(number)) => WantedPort::OnPods(number),
        Some(TargetPort::Name(name)) => WantedPort::Named(name),
        None => WantedPort::Any,
    };
    let backends = spec.to.iter().chain(spec.alternate_backends.iter().flatten()).filter(|it| it.gets_requests());
    backends.map(|it| named(namespace, &it.name, port.clone(), Reads::Traffic)).collect()
}

#[derive(Default, Deserialize)]
pub(super) struct IstioSpec {
    http: Option<Vec<IstioRule>>,
    tls: Option<Vec<IstioRule>>,
    tcp: Option<Vec<IstioRule>>,
}

#[derive(Deserialize)]
struct IstioRule {
    route: Option<Vec<Share>>,
}

#[derive(Deserialize)]
struct Share {
    destination: Option<Destination>,
    weight: Option<i64>,
}

#[derive(Deserialize)]
struct Destination {
    host: Text,
    port: Option<IstioPort>,
}

#[derive(Deserialize)]
struct IstioPort {
    #[serde(default, deserialize_with = "port_number")]
    number: Option<u16>,
}

pub(super) fn istio(Object { spec, .. }: &Object<IstioSpec>, namespace: &Text) -> Vec<Reference> {
    let reference = |Destination { host, port }: &Destination| {
        // Any other host may be a ServiceEntry's.
        let (name, there) = match host.split('.').collect::<Vec<_>>()[..] {
            _ if host.is_empty() || host.contains('*') => return None,
            [name] => (name, namespace.as_str()),
            [name, there, "svc", _, ..] if !host.ends_with(".clusterset.local") => (name, there),
            _ => return None,
        };
        let port = port.as_ref().and_then(|port| port.number).map_or(WantedPort::Any, WantedPort::Number);
        Some(named(there, name, port, Reads::Traffic))
    };
    let rules =
        [&spec.http, &spec.tls, &spec.tcp].into_iter().flatten().flatten().filter_map(|rule| rule.route.as_ref());
    // A lone destination gets everything, whatever its weight.
    let shares = rules.flat_map(|all| all.iter().filter(|it| all.len() == 1 || it.weight > Some(0)));
    shares.filter_map(|share| reference(share.destination.as_ref()?)).collect()
}
