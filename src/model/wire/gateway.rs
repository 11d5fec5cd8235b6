//! Reading the Gateway API's routes and grants.

use serde::Deserialize;

use super::fields::{or_default, port_number};
use super::parts::{Object, Parts, named};
use crate::model::text::has_variable;
use crate::model::{Detail, Grant, Kind, Protocol, Reads, Text, WantedPort};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct RouteSpec {
    #[serde(deserialize_with = "or_default")]
    parent_refs: Vec<ObjectRef>,
    #[serde(deserialize_with = "or_default")]
    rules: Vec<Rule>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rule {
    #[serde(deserialize_with = "or_default")]
    backend_refs: Vec<ObjectRef>,
    #[serde(deserialize_with = "or_default")]
    filters: Vec<Filter>,
}

/// A parent, a backend, or either side of a grant.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ObjectRef {
    #[serde(deserialize_with = "or_default")]
    group: Text,
    kind: Option<Text>,
    namespace: Option<Text>,
    #[serde(deserialize_with = "or_default")]
    name: Text,
    #[serde(deserialize_with = "port_number")]
    port: Option<u16>,
    weight: Option<i64>,
    #[serde(deserialize_with = "or_default")]
    filters: Vec<Filter>,
}

#[derive(Deserialize)]
struct Filter {
    #[serde(rename = "requestMirror", alias = "externalAuth")]
    call: Option<Call>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Call {
    backend_ref: Option<ObjectRef>,
}

impl ObjectRef {
    fn is_service(&self) -> bool {
        self.group.is_empty() && self.kind.as_ref().is_none_or(|kind| kind == "Service")
    }
}

pub(super) fn route(kind: Kind, Object { spec, .. }: &Object<RouteSpec>, namespace: &Text) -> Parts {
    let protocol = if kind == Kind::UDPRoute { Protocol::Udp } else { Protocol::Tcp };
    let backends = || spec.rules.iter().flat_map(|rule| &rule.backend_refs).filter(|it| it.weight != Some(0));
    let filters = spec.rules.iter().flat_map(|rule| &rule.filters).chain(backends().flat_map(|it| &it.filters));
    let called = filters.filter_map(|filter| filter.call.as_ref()?.backend_ref.as_ref());
    let reference = |backend: &ObjectRef| {
        let port = backend.port.map_or(WantedPort::Any, |number| WantedPort::Typed(number, protocol));
        named(backend.namespace.as_ref().unwrap_or(namespace), &backend.name, port, Reads::Traffic)
    };
    let references: Vec<_> =
        backends().chain(called).filter(|it| it.is_service() && !it.name.is_empty()).map(reference).collect();
    let is_in_mesh =
        !spec.parent_refs.is_empty() && spec.parent_refs.iter().all(|parent| parent.kind.as_deref() == Some("Service"));
    Parts { detail: is_in_mesh.then_some(Detail::MeshRoute), ..references.into() }
}

/// The CRD allows 16 entries in each list.
const MAX_IN_GRANT: usize = 64;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct GrantSpec {
    #[serde(deserialize_with = "or_default")]
    from: Vec<ObjectRef>,
    #[serde(deserialize_with = "or_default")]
    to: Vec<ObjectRef>,
}

pub(super) fn grant(Object { spec, .. }: &Object<GrantSpec>) -> Parts {
    // A variable in a manifest may come to be any name.
    let or_any = |name: &Text| if has_variable(name) { Text::default() } else { name.clone() };
    let from = spec.from.iter().take(MAX_IN_GRANT).filter_map(|it| {
        Some((Kind::of(&it.group, it.kind.as_ref()?)?, or_any(it.namespace.as_ref().filter(|name| !name.is_empty())?)))
    });
    let services = spec.to.iter().take(MAX_IN_GRANT).filter(|it| it.is_service()).map(|it| or_any(&it.name));
    let grant = Grant { from: from.collect(), services: services.collect() };
    Parts { detail: (!grant.services.is_empty()).then_some(Detail::Grant(grant)), ..Parts::default() }
}
