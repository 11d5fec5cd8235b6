//! The references of prometheus-operator's and VictoriaMetrics' objects.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::fields::{or_default, target_port};
use super::parts::{Object, Parts, named};
use crate::model::{
    Detail, Kind, LabelSelector, Prometheus, Reads, Reference, Selected, Target, TargetPort, Text, WantedPort,
};

/// The two operators spell their roles in either case.
fn reads(role: &str) -> Reads {
    if role.eq_ignore_ascii_case("endpoints") { Reads::Endpoints } else { Reads::Traffic }
}

/// Both put a port's name into a regular expression, so it may be a pattern.
fn port_named(name: Option<&Text>) -> WantedPort {
    let is_name =
        |name: &&Text| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    name.filter(is_name).cloned().map_or(WantedPort::Any, WantedPort::Named)
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct MonitorSpec {
    #[serde(alias = "discoveryRole")]
    service_discovery_role: Option<Text>,
    selector: Option<LabelSelector>,
    #[serde(deserialize_with = "or_default")]
    namespace_selector: NamespaceSelector,
    #[serde(deserialize_with = "or_default")]
    endpoints: Vec<MonitorEndpoint>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NamespaceSelector {
    any: Option<bool>,
    #[serde(deserialize_with = "or_default")]
    match_names: Vec<Text>,
}

#[derive(Deserialize)]
struct MonitorEndpoint {
    port: Option<Text>,
}

/// A ServiceMonitor or a VMServiceScrape.
pub(super) fn monitor(kind: Kind, Object { metadata, spec }: &Object<MonitorSpec>, namespace: &Text) -> Parts {
    let is_victoria = kind == Kind::VMServiceScrape;
    // A ServiceMonitor has to have a selector, so one that lacks it is a patch.
    let Some(selector) = spec.selector.clone().or(is_victoria.then(LabelSelector::default)) else {
        return Parts::default();
    };
    let namespaces = match &spec.namespace_selector {
        NamespaceSelector { any: Some(true), .. } => None,
        NamespaceSelector { match_names, .. } if match_names.is_empty() => Some(vec![namespace.clone()]),
        NamespaceSelector { match_names, .. } => Some(match_names.clone()),
    };
    let by_default = match kind {
        Kind::VMServiceScrape => Reads::Endpoints,
        // Azure's collector has moved to slices, and nothing in a cluster says which version runs.
        Kind::AzureServiceMonitor => Reads::PossiblyEndpoints,
        _ => Reads::AsItsPrometheus,
    };
    let target = Target::Selected(Box::new(Selected { namespaces, selector, headless_only: false }));
    let reads = spec.service_discovery_role.as_deref().filter(|role| !role.is_empty()).map_or(by_default, reads);
    // Each of its endpoints is a job of its own.
    let ports = spec.endpoints.iter().map(|endpoint| port_named(endpoint.port.as_ref()));
    let ports = ports.chain(spec.endpoints.is_empty().then_some(WantedPort::Any));
    let references: Vec<_> = ports.map(|port| Reference::new(target.clone(), port, reads)).collect();
    Parts { detail: (kind == Kind::ServiceMonitor).then(|| Detail::Labels(metadata.label_set())), ..references.into() }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PrometheusSpec {
    service_discovery_role: Option<Text>,
    service_monitor_selector: Option<LabelSelector>,
    service_monitor_namespace_selector: Option<IgnoredAny>,
    ignore_namespace_selectors: Option<bool>,
    #[serde(deserialize_with = "or_default")]
    alerting: Alerting,
}

#[derive(Default, Deserialize)]
struct Alerting {
    alertmanagers: Option<Vec<Alertmanager>>,
}

#[derive(Deserialize)]
struct Alertmanager {
    namespace: Option<Text>,
    name: Text,
    #[serde(default, deserialize_with = "target_port")]
    port: Option<TargetPort>,
}

pub(super) fn prometheus(Object { spec, .. }: &Object<PrometheusSpec>, namespace: &Text) -> Parts {
    let reads = spec.service_discovery_role.as_deref().map_or(Reads::Endpoints, reads);
    let reference = |Alertmanager { namespace: there, name, port }: &Alertmanager| {
        // A number is that of a container's port.
        let port = port_named(if let Some(TargetPort::Name(name)) = port { Some(name) } else { None });
        named(there.as_ref().unwrap_or(namespace), name, port, reads)
    };
    let settings = Prometheus {
        monitor_selector: spec.service_monitor_selector.clone(),
        own_namespace_only: spec.service_monitor_namespace_selector.is_none(),
        ignores_namespace_selectors: spec.ignore_namespace_selectors.unwrap_or_default(),
        uses_slices: reads != Reads::Endpoints,
    };
    let references: Vec<_> = spec.alerting.alertmanagers.iter().flatten().map(reference).collect();
    Parts { detail: Some(Detail::Prometheus(settings)), ..references.into() }
}

#[derive(Default, Deserialize)]
pub(super) struct ScrapeSpec {
    #[serde(rename = "kubernetesSDConfigs")]
    discoveries: Option<Vec<Discovery>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Discovery {
    role: Text,
    #[serde(deserialize_with = "or_default")]
    namespaces: DiscoveredNamespaces,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct DiscoveredNamespaces {
    own_namespace: Option<bool>,
    names: Option<Vec<Text>>,
}

/// Its relabelling decides which Services it keeps, so it may read any in its namespaces.
pub(super) fn scrape_config(Object { spec, .. }: &Object<ScrapeSpec>, _namespace: &Text) -> Vec<Reference> {
    let reference = |Discovery { namespaces, .. }: &Discovery| {
        // `ownNamespace` is that of the Prometheus, which is not known here.
        let names =
            namespaces.names.clone().filter(|names| !names.is_empty() && namespaces.own_namespace != Some(true));
        let target = Target::Selected(Box::new(Selected { namespaces: names, ..Selected::default() }));
        Reference::new(target, WantedPort::Any, Reads::PossiblyEndpoints)
    };
    spec.discoveries.iter().flatten().filter(|it| reads(&it.role) == Reads::Endpoints).map(reference).collect()
}
