//! From the shape that is sent to the compact records.

use std::net::IpAddr;
use std::sync::Arc;

use compact_str::ToCompactString;

use super::fields::{Address, parse_ip};
use super::{Metadata, Object, ServiceSpec, SubsetAddress, Target};
use crate::model::text::digest;
use crate::model::{
    self, AddressType, Backend, Deployer, Digest, Endpoints, Family, Health, Kind, LabelSet, LeaderLock, Link, Manager,
    Meta, Owner, Policy, Port, ProxyLabels, RuleSet, Service, ServicePort, SkipMirror, Slice, Subset, TargetPort, Text,
    Tool, Tracker, Uid, Version, Writer, keys, release_of,
};

/// Repacking takes time and memory for each pair of an address and a port. 1,000 addresses on 100 ports make a tenth.
const MAX_PAIRS: usize = 1_000_000;

#[derive(Debug, thiserror::Error)]
#[error("these Endpoints have more than {MAX_PAIRS} pairs of an address and a port")]
pub struct TooLarge;

impl Object {
    /// `kind` is one of [`Kind::MEMBERS`].
    pub fn record(&self, kind: Kind) -> Result<model::Object, TooLarge> {
        let pairs =
            |subset: &super::Subset| subset.ports.len() * (subset.addresses.len() + subset.not_ready_addresses.len());
        if self.subsets.iter().map(pairs).sum::<usize>() > MAX_PAIRS {
            return Err(TooLarge);
        }
        Ok(match kind {
            Kind::Service => model::Object::Service(Arc::new(service(&self.metadata, &self.spec))),
            Kind::Endpoints => model::Object::Endpoints(Arc::new(endpoints(self))),
            _ => model::Object::Slice(Arc::new(slice(self))),
        })
    }

    /// Moves the labels out, and leaves an empty map where there was one.
    pub fn take_version(&mut self, kind: Kind) -> Result<Version, TooLarge> {
        Ok(Version {
            object: self.record(kind)?,
            labels: self.metadata.labels.as_mut().map(std::mem::take).unwrap_or_default(),
        })
    }
}

pub(super) fn meta(metadata: &Metadata) -> Meta {
    Meta {
        // With `generateName`, the name is chosen after mutating admission.
        name: if metadata.name.is_empty() { &metadata.generate_name } else { &metadata.name }.clone(),
        uid: metadata.uid.as_deref().filter(|uid| !uid.is_empty()).map(Uid::new),
        allow: metadata.annotation(keys::ALLOW).map(RuleSet::parse).unwrap_or_default(),
        release: release_of(|key| metadata.mark(key)),
        deleting: metadata.deletion_timestamp.is_some(),
    }
}

fn proxy_labels(metadata: &Metadata) -> ProxyLabels {
    ProxyLabels {
        headless: metadata.label(keys::HEADLESS).is_some(),
        other_proxy: metadata.label(keys::PROXY_NAME).is_some(),
    }
}

fn sorted<T: Ord, C: From<Vec<T>>>(items: impl Iterator<Item = T>) -> C {
    let mut items: Vec<T> = items.collect();
    items.sort();
    items.into()
}

/// Since 1970, or 0 for no time.
fn seconds(time: Option<&Text>) -> u32 {
    time.and_then(|time| time.parse::<jiff::Timestamp>().ok()?.as_second().try_into().ok()).unwrap_or_default()
}

fn written_at(metadata: &Metadata) -> u32 {
    seconds(metadata.writer_of_addresses().and_then(|entry| entry.time.as_ref()))
}

fn port(port: &super::Port) -> Port {
    Port {
        name: port.name.clone(),
        protocol: port.protocol,
        number: port.number,
        app_protocol: port.app_protocol.as_deref().and_then(Digest::of),
    }
}

fn service(metadata: &Metadata, spec: &ServiceSpec) -> Service {
    let policy = |name: &Option<Text>| if name.as_deref() == Some("Local") { Policy::Local } else { Policy::Cluster };
    let is_exposed = |family: Family| {
        matches!(spec.r#type.as_deref(), Some("NodePort" | "LoadBalancer"))
            || spec.external_ips.iter().any(|ip| parse_ip(ip).map(Family::of) == Some(family))
    };
    let service_port = |wire: &super::Port| ServicePort {
        port: port(wire),
        target: wire.target.clone().or(wire.number.map(TargetPort::Number)),
    };
    let deployer = metadata.writer_of_selector().and_then(|it| Deployer::of(it, |key| metadata.mark(key)));
    let cluster_ips = || spec.cluster_ips.iter().chain(&spec.cluster_ip).filter_map(|ip| parse_ip(ip));
    Service {
        meta: meta(metadata),
        labels: metadata.label_set(),
        selector: LabelSet::from(&spec.selector),
        deployer: deployer.map(Box::new),
        created: seconds(metadata.creation_timestamp.as_ref()),
        external_name: (spec.r#type.as_deref() == Some("ExternalName"))
            .then(|| spec.external_name.clone().unwrap_or_default().into()),
        headless: spec.cluster_ip.iter().chain(&spec.cluster_ips).any(|ip| ip == "None"),
        ipv4: cluster_ips().find_map(|ip| if let IpAddr::V4(ip) = ip { Some(ip) } else { None }),
        ipv6: cluster_ips().find_map(|ip| if let IpAddr::V6(ip) = ip { Some(ip.into()) } else { None }),
        families: Family::BOTH.map(|family| spec.ip_families.iter().any(|name| name.parse() == Ok(family))),
        exposed: Family::BOTH.map(is_exposed),
        internal_policy: policy(&spec.internal_traffic_policy),
        external_policy: policy(&spec.external_traffic_policy),
        publishes_not_ready: spec.publish_not_ready_addresses.unwrap_or_default(),
        ports: sorted(spec.ports.iter().map(service_port)),
        owned: !metadata.owner_references.is_empty(),
        other_proxy: metadata.label(keys::PROXY_NAME).is_some(),
        skip_mirror_annotation: metadata.annotation(keys::SKIP_MIRROR).is_some(),
        scrape_annotation: metadata.annotation(keys::PROMETHEUS_SCRAPE) == Some("true"),
    }
}

fn endpoints(object: &Object) -> Endpoints {
    let metadata = &object.metadata;
    let backend = |address: &SubsetAddress, ready: bool| Backend {
        ip: address.ip.get(),
        target: address.target_ref.as_ref().and_then(Target::identity),
        health: Health::ready_if(ready),
        node: address.node_name,
    };
    let subsets = object.subsets.iter().map(|subset| {
        let ready = subset.addresses.iter().map(|address| backend(address, true));
        let not_ready = subset.not_ready_addresses.iter().map(|address| backend(address, false));
        Subset { ports: sorted(subset.ports.iter().map(port)), backends: sorted(ready.chain(not_ready)) }
    });
    let locks = [(keys::LEADER, LeaderLock::ClientGo), (keys::PATRONI_LEADER, LeaderLock::Patroni)];
    let lock = locks.into_iter().find_map(|(key, lock)| metadata.annotation(key).map(|_| lock));
    let meta = meta(metadata);
    let tracker = || Tracker::of(|key| metadata.mark(key)).map(|it| it.tool);
    let tool = metadata.writers().find_map(Tool::of).or_else(|| meta.release.and_then(|_| tracker()));
    Endpoints {
        // The holder of a lock writes it, whatever release it is labelled with.
        meta: Meta { release: meta.release.filter(|_| lock.is_none()), ..meta },
        subsets: sorted(subsets.filter(|subset| !subset.backends.is_empty())),
        skip_mirror: match metadata.label(keys::SKIP_MIRROR) {
            None => SkipMirror::Unset,
            Some("true") => SkipMirror::True,
            Some("false") => SkipMirror::False,
            Some(other) => SkipMirror::Invalid(Box::new(other.into())),
        },
        skip_mirror_annotation: metadata.annotation(keys::SKIP_MIRROR).is_some(),
        auto_skip_mirror: metadata.annotation(keys::AUTO_SKIP_MIRROR).is_some(),
        proxy_labels: proxy_labels(metadata),
        lock,
        has_run_lock: metadata.annotation(keys::LOCK).is_some(),
        by_controller: controller_wrote_last(object),
        tool,
        // A lock is renewed every few seconds, which is no change to judge.
        written_at: if lock.is_some() { u32::MAX } else { written_at(metadata) },
    }
}

fn controller_wrote_last(object: &Object) -> bool {
    let metadata = &object.metadata;
    let is_controller = |manager: &str| Writer::of(manager) == Writer::Controller;
    if let Some(last) = metadata.writer_of_addresses() {
        return is_controller(&last.manager);
    }
    // Empty Endpoints have no such entry, and `kubectl get` leaves out all of them. The controller names a pod with
    // every address, which people seldom do.
    let mut addresses =
        object.subsets.iter().flat_map(|subset| subset.addresses.iter().chain(&subset.not_ready_addresses));
    let made_by_controller = metadata.writers().any(is_controller)
        || metadata.annotation(keys::TRIGGER_TIME).is_some()
        || metadata.label(keys::ENDPOINTS_MANAGED_BY) == Some(keys::ENDPOINTS_CONTROLLER);
    made_by_controller && addresses.all(|address| address.target_ref.is_some())
}

fn slice(object: &Object) -> Slice {
    let metadata = &object.metadata;
    let meta = meta(metadata);
    let owners: Box<[Owner]> = sorted(metadata.owner_references.iter().map(|owner| {
        Owner {
            kind: Kind::of_api_version(&owner.api_version, &owner.kind)
                .filter(|kind| matches!(kind, Kind::Service | Kind::Endpoints)),
            name: owner.name.clone(),
            uid: Uid::new(&owner.uid),
        }
    }));
    let address_type =
        object.address_type.as_deref().unwrap_or("IPv4").parse().map_or(AddressType::Names, AddressType::Ip);

    let (mut backends, mut unread) = (Vec::with_capacity(object.endpoints.len()), Vec::new());
    for endpoint in &object.endpoints {
        let conditions = &endpoint.conditions;
        let health = Health::of(conditions.ready, conditions.serving, conditions.terminating);
        for (position, address) in endpoint.addresses.iter().enumerate() {
            match address {
                Address::Ip(ip) if position == 0 && address_type != AddressType::Names => backends.push(Backend {
                    ip: ip.get(),
                    target: endpoint.target_ref.as_ref().and_then(Target::identity),
                    health,
                    node: endpoint.node_name,
                }),
                Address::Ip(ip) => unread.push((ip.get().to_compact_string(), health)),
                Address::Name(name) => unread.push((name.clone(), health)),
            }
        }
    }
    Slice {
        link: link(metadata, &meta.name, &owners),
        meta,
        manager: Manager::new(metadata.label(keys::MANAGED_BY)),
        owners,
        address_type,
        ports: sorted(object.ports.iter().map(port)),
        backends: sorted(backends.into_iter()),
        unread: sorted(unread.into_iter()),
        #[expect(clippy::cast_possible_truncation, reason = "a digest")]
        detail: digest(&object.endpoints) as u32,
        proxy_labels: proxy_labels(metadata),
        made_by_controller: metadata.writers().any(|manager| Writer::of(manager) == Writer::Controller),
        edits: [2, 3].map(|generation| u8::from(metadata.generation >= Some(generation))).iter().sum(),
        written_at: written_at(metadata),
        assumed: false,
    }
}

fn link(metadata: &Metadata, name: &str, owners: &[Owner]) -> Link {
    if let Some(service) = metadata.label(keys::SERVICE_NAME).filter(|service| !service.is_empty()) {
        return Link::Service(service.into());
    }
    if metadata.label(keys::MULTICLUSTER_SERVICE_NAME).is_some() {
        return Link::Multicluster;
    }
    let annotations = metadata.annotations.iter().flat_map(|pairs| &pairs.0);
    let annotated = annotations.filter(|(key, _)| key.ends_with("service-name")).map(|(_, value)| value.as_str());
    let owned = owners.iter().filter(|owner| owner.kind.is_some()).map(|owner| owner.name.as_str());
    let prefixes = name.rmatch_indices('-').map(|(end, _)| &name[..end]);
    // The name of a Service is a DNS label.
    let names = annotated.chain(owned).chain([name]).chain(prefixes).filter(|name| name.len() <= 63);
    Link::Unlinked(names.map(Text::from).collect())
}
