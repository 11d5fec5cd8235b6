//! The slices that Endpoints stand for.

pub mod metadata;

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;

use k8s_openapi::api::core::v1::{EndpointAddress, EndpointPort, Endpoints};
use k8s_openapi::api::discovery::v1::{self as discovery, Endpoint, EndpointConditions, EndpointSlice};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::forecast::{Packed, repack};
use crate::model::text::shown;
use crate::model::wire::parse_ip;
use crate::model::{Family, keys};

/// The `managed-by` value of the slices that `convert` and `migrate` write.
pub const MANAGER: &str = "sliceguard.io";
/// As many as the slice controller puts in one, so that a change to an address is cheap to send to every node.
const SLICE_SIZE: usize = 100;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Invalid {
    #[error("'{0}' is not an IP address")]
    Address(String),
    #[error("a port has no number")]
    Port,
    #[error("their name is longer than 63 characters, so no Service can have it")]
    Name,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Port<'a> {
    name: &'a str,
    protocol: &'a str,
    number: i32,
    app_protocol: Option<&'a str>,
}

/// Two pods may share an address, so the name of a target that has a UID is part of it.
type Address<'a> = (IpAddr, &'a str);

/// The backends that the mirror would have, but with no cap. The slices are named `SERVICE-FAMILY-NUMBER`, so that
/// applying the conversion of a later version replaces them in place.
pub fn slices(endpoints: &Endpoints) -> Result<Vec<EndpointSlice>, Invalid> {
    let service = endpoints.metadata.name.as_deref().filter(|name| name.len() <= 63).ok_or(Invalid::Name)?;
    let mut details: HashMap<Address<'_>, &EndpointAddress> = HashMap::new();
    let mut subsets = Vec::new();
    for subset in endpoints.subsets.iter().flatten() {
        let ready = subset.addresses.iter().flatten().map(|address| (address, true));
        let mut addresses = Vec::new();
        for (address, ready) in ready.chain(subset.not_ready_addresses.iter().flatten().map(|address| (address, false)))
        {
            let ip = parse_ip(&address.ip).ok_or_else(|| Invalid::Address(shown(&address.ip).into()))?;
            let target =
                address.target_ref.as_ref().filter(|target| target.uid.as_ref().is_some_and(|uid| !uid.is_empty()));
            let key = (ip, target.and_then(|target| target.name.as_deref()).unwrap_or_default());
            details.entry(key).or_insert(address);
            addresses.push((key, ready));
        }
        subsets.push(Packed { ports: subset.ports.iter().flatten().map(port).collect::<Result<_, _>>()?, addresses });
    }
    let mut parts: Vec<_> = repack(subsets).into_iter().flat_map(with_distinct_names).collect();
    parts.sort_by(|a, b| a.ports.cmp(&b.ports));

    let mut slices = Vec::new();
    for family in Family::BOTH {
        let chunks = parts.iter().flat_map(|part| {
            let addresses = part.addresses.iter().filter(|((ip, _), _)| Family::of(*ip) == family);
            let endpoints: Vec<_> = addresses.map(|(key, ready)| endpoint(key.0, details[key], *ready)).collect();
            endpoints.chunks(SLICE_SIZE).map(|chunk| (&part.ports, chunk.to_vec())).collect::<Vec<_>>()
        });
        slices.extend(chunks.zip(1_usize..).map(|((ports, chunk), number)| EndpointSlice {
            metadata: slice_metadata(
                &endpoints.metadata,
                service,
                format!("{service}-{}-{number}", family.to_string().to_lowercase()),
            ),
            address_type: family.to_string(),
            ports: (!ports.is_empty()).then(|| ports.iter().map(slice_port).collect()),
            endpoints: chunk,
        }));
    }
    Ok(slices)
}

/// Whether one address has two port numbers under one name. Such Endpoints cannot be mirrored.
pub fn repeats_a_port_name(slices: &[EndpointSlice]) -> bool {
    let mut numbers = HashMap::new();
    slices.iter().any(|slice| {
        let first = slice.endpoints.first().map(|endpoint| &endpoint.addresses);
        slice.ports.iter().flatten().any(|port| *numbers.entry((first, &port.name)).or_insert(port.port) != port.port)
    })
}

fn port(port: &EndpointPort) -> Result<Port<'_>, Invalid> {
    let protocol = port.protocol.as_deref().filter(|protocol| !protocol.is_empty()).unwrap_or("TCP");
    if port.port == 0 {
        return Err(Invalid::Port);
    }
    Ok(Port {
        name: port.name.as_deref().unwrap_or_default(),
        protocol,
        number: port.port,
        app_protocol: port.app_protocol.as_deref(),
    })
}

/// A slice cannot have two ports of one name. The mirror gives up there, while we use more slices.
fn with_distinct_names<'a>(
    Packed { ports, addresses }: Packed<Port<'a>, Address<'a>>,
) -> Vec<Packed<Port<'a>, Address<'a>>> {
    let mut layers = vec![Vec::new()];
    for same_name in ports.chunk_by(|a, b| a.name == b.name) {
        layers.resize(layers.len().max(same_name.len()), Vec::new());
        layers.iter_mut().zip(same_name).for_each(|(layer, port)| layer.push(port.clone()));
    }
    layers.into_iter().map(|ports| Packed { ports, addresses: addresses.clone() }).collect()
}

fn slice_port(port: &Port<'_>) -> discovery::EndpointPort {
    discovery::EndpointPort {
        name: Some(port.name.into()),
        port: Some(port.number),
        protocol: Some(port.protocol.into()),
        app_protocol: port.app_protocol.map(String::from),
    }
}

fn endpoint(ip: IpAddr, address: &EndpointAddress, ready: bool) -> Endpoint {
    Endpoint {
        addresses: vec![ip.to_string()],
        // Readers disagree on what an unset condition means: Traefik takes an unset `serving` as true.
        conditions: Some(EndpointConditions { ready: Some(ready), serving: Some(ready), terminating: Some(false) }),
        hostname: address.hostname.clone().filter(|hostname| !hostname.is_empty()),
        node_name: address.node_name.clone(),
        target_ref: address.target_ref.clone(),
        ..Endpoint::default()
    }
}

fn slice_metadata(source: &ObjectMeta, service: &str, name: String) -> ObjectMeta {
    // A slice that bore the marks of the tool which deployed the stored Endpoints would be pruned by that tool.
    let is_stored = source.uid.is_some() || source.resource_version.is_some();
    let inherited = |map: &Option<BTreeMap<String, String>>| -> BTreeMap<String, String> {
        let is_kept = |key: &str| !(metadata::is_about_endpoints(key) || is_stored && metadata::is_tracking(key));
        map.iter().flatten().filter(|(key, _)| is_kept(key)).map(|(key, value)| (key.clone(), value.clone())).collect()
    };
    let mut labels = inherited(&source.labels);
    labels.insert(keys::SERVICE_NAME.into(), service.into());
    labels.insert(keys::MANAGED_BY.into(), MANAGER.into());
    ObjectMeta {
        name: Some(name),
        namespace: source.namespace.clone(),
        labels: Some(labels),
        annotations: Some(inherited(&source.annotations)).filter(|annotations| !annotations.is_empty()),
        ..ObjectMeta::default()
    }
}
