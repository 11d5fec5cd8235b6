//! The references of webhooks, APIServices and volumes.

use serde::Deserialize;

use super::Metadata;
use super::fields::{or_default, port_number};
use super::parts::{Object, named};
use crate::model::{Reads, Reference, Text, WantedPort};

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
