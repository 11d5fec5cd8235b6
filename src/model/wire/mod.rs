//! API objects as they are sent, read straight into compact records.
//!
//! One shape serves the three kinds of a group, so that a review of one is read in a single pass, before its kind is known. Unknown
//! fields and enum values are skipped, and `null` stands for an empty list or map, as it does in Go.

mod fields;
mod gateway;
mod hosts;
mod ingress;
mod monitors;
mod neighbours;
mod parts;
mod pods;
mod records;
mod referrers;
mod rollouts;
mod routers;
mod salvage;
mod workloads;

use serde::Deserialize;
use serde::de::IgnoredAny;
use smallvec::SmallVec;

pub use self::fields::parse_ip;
use self::fields::{Address, Ip, or_default};
pub use self::hosts::for_host;
use super::{LabelSet, Labels, Protocol, TargetPort, Text};
use crate::model::{Digest, ShortDigest};

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Object {
    #[serde(deserialize_with = "or_default")]
    pub metadata: Metadata,
    #[serde(deserialize_with = "or_default")]
    spec: ServiceSpec,
    #[serde(deserialize_with = "or_default")]
    subsets: Vec<Subset>,
    address_type: Option<Text>,
    #[serde(deserialize_with = "or_default")]
    endpoints: Vec<Endpoint>,
    #[serde(deserialize_with = "or_default")]
    ports: Vec<Port>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "metadata")]
pub struct Metadata {
    #[serde(deserialize_with = "or_default")]
    pub name: Text,
    #[serde(deserialize_with = "or_default")]
    pub generate_name: Text,
    #[serde(deserialize_with = "or_default")]
    pub namespace: Text,
    #[serde(deserialize_with = "or_default")]
    pub resource_version: Text,
    uid: Option<Text>,
    generation: Option<i64>,
    creation_timestamp: Option<Text>,
    deletion_timestamp: Option<IgnoredAny>,
    #[serde(deserialize_with = "or_default")]
    pub finalizers: Vec<Text>,
    /// A JSON patch has to know whether the map is there.
    pub labels: Option<Labels>,
    pub annotations: Option<Labels>,
    #[serde(deserialize_with = "or_default")]
    owner_references: Vec<OwnerReference>,
    #[serde(deserialize_with = "or_default")]
    managed_fields: Vec<ManagedFields>,
    /// The field manager of the request that brings it. A write that only removes a field leaves no other trace.
    #[serde(skip)]
    pub requester: Option<Text>,
}

impl Metadata {
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.as_ref()?.get(key)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.as_ref()?.get(key)
    }

    /// A label or an annotation.
    fn mark(&self, key: &str) -> Option<&str> {
        self.annotation(key).or_else(|| self.label(key))
    }

    fn writer_of_addresses(&self) -> Option<&ManagedFields> {
        self.managed_fields.iter().find(|entry| entry.fields.subsets.or(entry.fields.endpoints).is_some())
    }

    /// Nobody owns a selector that is not there. Then it is the requester, or else the last to have written the spec.
    fn writer_of_selector(&self) -> Option<&str> {
        let specs = self.managed_fields.iter().filter_map(|entry| Some((entry, entry.fields.spec.as_ref()?)));
        let (entry, spec) = specs.max_by_key(|(entry, spec)| (spec.selector.is_some(), &entry.time))?;
        Some(self.requester.as_ref().filter(|_| spec.selector.is_none()).unwrap_or(&entry.manager))
    }

    fn label_set(&self) -> LabelSet {
        self.labels.as_ref().map(LabelSet::from).unwrap_or_default()
    }

    fn namespace_or(&self, default: &str) -> Text {
        if self.namespace.is_empty() { default.into() } else { self.namespace.clone() }
    }

    /// The field manager with the newest entry. Times are UTC in RFC 3339, so they sort as text.
    pub fn latest_writer(&self) -> Option<&str> {
        self.managed_fields.iter().max_by_key(|entry| &entry.time).map(|entry| entry.manager.as_str())
    }

    /// The field managers that have written the object.
    pub fn writers(&self) -> impl Iterator<Item = &str> {
        self.managed_fields.iter().map(|entry| entry.manager.as_str())
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an owner reference")]
struct OwnerReference {
    api_version: Text,
    kind: Text,
    name: Text,
    uid: Text,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ManagedFields {
    manager: Text,
    time: Option<Text>,
    #[serde(rename = "fieldsV1", deserialize_with = "or_default")]
    fields: OwnedFields,
}

/// These fields are atomic, so the owner of each is the last to have changed it.
#[derive(Debug, Default, Deserialize)]
struct OwnedFields {
    #[serde(rename = "f:subsets")]
    subsets: Option<IgnoredAny>,
    #[serde(rename = "f:endpoints")]
    endpoints: Option<IgnoredAny>,
    #[serde(rename = "f:spec")]
    spec: Option<OwnedSpec>,
}

#[derive(Debug, Deserialize)]
struct OwnedSpec {
    #[serde(rename = "f:selector")]
    selector: Option<IgnoredAny>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a Service's spec")]
struct ServiceSpec {
    external_name: Option<Text>,
    #[serde(deserialize_with = "or_default")]
    selector: Labels,
    r#type: Option<Text>,
    #[serde(rename = "clusterIP")]
    cluster_ip: Option<Text>,
    #[serde(rename = "clusterIPs", deserialize_with = "or_default")]
    cluster_ips: SmallVec<[Text; 2]>,
    #[serde(deserialize_with = "or_default")]
    ip_families: SmallVec<[Text; 2]>,
    #[serde(rename = "externalIPs", deserialize_with = "or_default")]
    external_ips: Vec<Text>,
    internal_traffic_policy: Option<Text>,
    external_traffic_policy: Option<Text>,
    publish_not_ready_addresses: Option<bool>,
    #[serde(deserialize_with = "or_default")]
    ports: Vec<Port>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a port")]
struct Port {
    #[serde(deserialize_with = "or_default")]
    name: Text,
    #[serde(rename = "port", deserialize_with = "fields::port_number")]
    number: Option<u16>,
    #[serde(deserialize_with = "or_default")]
    protocol: Protocol,
    app_protocol: Option<Text>,
    #[serde(rename = "targetPort", deserialize_with = "fields::target_port")]
    target: Option<TargetPort>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a subset")]
struct Subset {
    #[serde(deserialize_with = "or_default")]
    addresses: Vec<SubsetAddress>,
    #[serde(deserialize_with = "or_default")]
    not_ready_addresses: Vec<SubsetAddress>,
    #[serde(deserialize_with = "or_default")]
    ports: Vec<Port>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an address such as `ip: 192.0.2.1`")]
struct SubsetAddress {
    ip: Ip,
    #[serde(default, deserialize_with = "fields::name_digest")]
    node_name: Option<Digest>,
    target_ref: Option<Target>,
}

#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default, expecting = "an object reference")]
struct Target {
    #[serde(deserialize_with = "fields::name_digest")]
    uid: Option<Digest>,
    #[serde(deserialize_with = "fields::name_digest")]
    name: Option<Digest>,
}

impl Target {
    /// The mirror tells two entries for one address apart first by their targets' UIDs, and then by their names.
    fn identity(&self) -> Option<ShortDigest> {
        self.uid.and(self.name).map(ShortDigest::from)
    }
}

#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an endpoint")]
struct Endpoint {
    #[serde(deserialize_with = "or_default")]
    addresses: SmallVec<[Address; 1]>,
    #[serde(deserialize_with = "or_default")]
    conditions: Conditions,
    target_ref: Option<Target>,
    #[serde(deserialize_with = "fields::name_digest")]
    hostname: Option<Digest>,
    #[serde(deserialize_with = "fields::name_digest")]
    node_name: Option<Digest>,
    #[serde(deserialize_with = "fields::name_digest")]
    zone: Option<Digest>,
    #[serde(deserialize_with = "fields::hints")]
    hints: u64,
}

#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default, expecting = "conditions")]
struct Conditions {
    ready: Option<bool>,
    serving: Option<bool>,
    terminating: Option<bool>,
}
