//! The references of Ingresses, Gateway API routes, webhooks, APIServices and volumes.

use serde::Deserialize;

use super::Metadata;
use super::fields::{or_default, port_number};
use super::parts::Object;
use crate::model::{Reads, Reference, Target, TargetPort, Text, WantedPort};

pub(super) fn named(namespace: &str, name: &str, port: WantedPort, reads: Reads) -> Reference {
    Reference { target: Target::Named { namespace: namespace.into(), name: name.into() }, port, reads }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct IngressSpec {
    default_backend: Option<IngressBackend>,
    #[serde(deserialize_with = "or_default")]
    rules: Vec<IngressRule>,
}

#[derive(Deserialize)]
struct IngressRule {
    http: Option<IngressPaths>,
}

#[derive(Deserialize)]
struct IngressPaths {
    paths: Option<Vec<IngressPath>>,
}

#[derive(Deserialize)]
struct IngressPath {
    backend: Option<IngressBackend>,
}

#[derive(Deserialize)]
struct IngressBackend {
    service: Option<IngressService>,
}

#[derive(Deserialize)]
struct IngressService {
    name: Text,
    #[serde(default, deserialize_with = "or_default")]
    port: IngressPort,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct IngressPort {
    #[serde(deserialize_with = "or_default")]
    name: Text,
    #[serde(deserialize_with = "port_number")]
    number: Option<u16>,
}

pub(super) fn ingress(Object { spec, .. }: &Object<IngressSpec>, namespace: &Text) -> Vec<Reference> {
    let paths = spec.rules.iter().filter_map(|rule| rule.http.as_ref()?.paths.as_ref()).flatten();
    let backends = paths.filter_map(|path| path.backend.as_ref()).chain(&spec.default_backend);
    let reference = |IngressService { name, port }: &IngressService| {
        let port = match (port.number, port.name.as_str()) {
            (Some(number), _) => WantedPort::OrTarget(TargetPort::Number(number)),
            // For the AWS Load Balancer Controller, the name is then that of an action in an annotation.
            (None, "use-annotation") => return None,
            (None, "") => WantedPort::Any,
            (None, name) => WantedPort::OrTarget(TargetPort::Name(name.into())),
        };
        Some(named(namespace, name, port, Reads::Traffic))
    };
    backends.filter_map(|backend| reference(backend.service.as_ref()?)).collect()
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct RouteSpec {
    #[serde(deserialize_with = "or_default")]
    rules: Vec<RouteRule>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RouteRule {
    #[serde(deserialize_with = "or_default")]
    backend_refs: Vec<BackendRef>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct BackendRef {
    #[serde(deserialize_with = "or_default")]
    group: Text,
    kind: Option<Text>,
    namespace: Option<Text>,
    name: Text,
    #[serde(deserialize_with = "port_number")]
    port: Option<u16>,
    weight: Option<i64>,
}

pub(super) fn route(Object { spec, .. }: &Object<RouteSpec>, namespace: &Text) -> Vec<Reference> {
    let gets_requests = |backend: &&BackendRef| {
        backend.group.is_empty()
            && backend.kind.as_ref().is_none_or(|kind| kind == "Service")
            && backend.weight != Some(0)
    };
    let reference = |backend: &BackendRef| {
        let port = backend.port.map_or(WantedPort::Any, WantedPort::Number);
        named(backend.namespace.as_ref().unwrap_or(namespace), &backend.name, port, Reads::Traffic)
    };
    spec.rules.iter().flat_map(|rule| &rule.backend_refs).filter(gets_requests).map(reference).collect()
}

/// A webhook configuration, an APIService or a CRD.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ApiCaller {
    pub metadata: Metadata,
    #[serde(deserialize_with = "or_default")]
    spec: ClientConfig,
    #[serde(deserialize_with = "or_default")]
    webhooks: Vec<Webhook>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Webhook {
    #[serde(deserialize_with = "or_default")]
    client_config: ClientConfig,
}

/// The `spec` of an APIService has the shape of a webhook's `clientConfig`.
#[derive(Default, Deserialize)]
struct ClientConfig {
    service: Option<CalledService>,
    conversion: Option<Box<Conversion>>,
}

#[derive(Deserialize)]
struct Conversion {
    webhook: Option<Webhook>,
}

#[derive(Deserialize)]
struct CalledService {
    namespace: Option<Text>,
    name: Text,
    #[serde(default, deserialize_with = "port_number")]
    port: Option<u16>,
}

pub(super) fn api_caller(caller: &ApiCaller, default_namespace: &str) -> Vec<Reference> {
    let conversion = caller.spec.conversion.as_ref().and_then(|conversion| conversion.webhook.as_ref());
    let configs = caller.webhooks.iter().chain(conversion).map(|webhook| &webhook.client_config).chain([&caller.spec]);
    let reference = |CalledService { namespace, name, port }: &CalledService| {
        let namespace = namespace.as_deref().unwrap_or(default_namespace);
        named(namespace, name, WantedPort::Number(port.unwrap_or(443)), Reads::AsTheApiServer)
    };
    configs.filter_map(|config| config.service.as_ref()).map(reference).collect()
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct VolumeSpec {
    glusterfs: Option<Gluster>,
    claim_ref: Option<Claim>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Gluster {
    endpoints: Text,
    endpoints_namespace: Option<Text>,
}

#[derive(Deserialize)]
struct Claim {
    namespace: Option<Text>,
}

pub(super) fn gluster(Object { spec, .. }: &Object<VolumeSpec>) -> Vec<Reference> {
    let claimed_in = spec.claim_ref.as_ref().and_then(|claim| claim.namespace.as_ref());
    let reference = |gluster: &Gluster| {
        let namespace = gluster.endpoints_namespace.as_ref().or(claimed_in)?;
        Some(named(namespace, &gluster.endpoints, WantedPort::Any, Reads::Endpoints))
    };
    spec.glusterfs.iter().filter_map(reference).collect()
}
