//! What the forecast and the rules need to know of a Service, of Endpoints and of a slice, and no more.

use std::fmt;
use std::sync::Arc;

use super::text::{listed, shown};
use super::{
    AddressType, Backend, Family, Health, Key, Kind, Meta, Neighbour, Port, ProxyLabels, Service, Text, Tool, Uid, keys,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SkipMirror {
    Unset,
    True,
    False,
    Invalid(Box<Text>),
}

/// A leader election that keeps its lock in the annotations of Endpoints.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeaderLock {
    /// client-go's annotation, which also stops mirroring.
    ClientGo,
    /// Patroni's annotation. These Endpoints are mirrored, and their addresses are the database's primary.
    Patroni,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subset {
    /// Sorted.
    pub ports: Arc<[Port]>,
    /// Sorted.
    pub backends: Arc<[Backend]>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts about an API object")]
pub struct Endpoints {
    pub meta: Meta,
    /// Sorted, and each has an address.
    pub subsets: Box<[Subset]>,
    pub skip_mirror: SkipMirror,
    pub skip_mirror_annotation: bool,
    /// Marked as labelled by the mutating webhook.
    pub auto_skip_mirror: bool,
    pub proxy_labels: ProxyLabels,
    pub lock: Option<LeaderLock>,
    /// A run of `migrate` has locked them, and may have been killed since.
    pub has_run_lock: bool,
    /// The Endpoints controller was the last to write the addresses.
    pub by_controller: bool,
    /// The tool that deploys them from a source.
    pub tool: Option<Tool>,
    /// When the addresses were last written, in seconds since 1970, or 0 if that is not known.
    pub written_at: u32,
}

impl Endpoints {
    pub fn backends(&self) -> impl Iterator<Item = &Backend> {
        self.subsets.iter().flat_map(|subset| subset.backends.iter())
    }

    pub fn hand_written_backends(&self) -> impl Iterator<Item = &[Backend]> {
        self.subsets.iter().filter(|_| !self.by_controller).map(|subset| &*subset.backends)
    }

    pub fn is_empty(&self) -> bool {
        self.subsets.is_empty()
    }

    pub fn addresses(&self) -> String {
        listed(self.backends())
    }
}

/// The value of a slice's `managed-by` label.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Manager {
    Controller,
    Mirror,
    Other(Text),
    Nobody,
}

impl Manager {
    pub fn new(label: Option<&str>) -> Self {
        match label {
            None | Some("") => Self::Nobody,
            Some(keys::SLICE_CONTROLLER) => Self::Controller,
            Some(keys::MIRROR_CONTROLLER) => Self::Mirror,
            Some(other) => Self::Other(other.into()),
        }
    }

    pub fn is_built_in(&self) -> bool {
        matches!(self, Self::Controller | Self::Mirror)
    }
}

impl fmt::Display for Manager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Controller => f.write_str("the EndpointSlice controller"),
            Self::Mirror => f.write_str("the mirroring controller"),
            Self::Other(name) => f.write_str(&shown(name)),
            Self::Nobody => f.write_str("nobody"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Owner {
    /// `None` for a kind that we do not watch.
    pub kind: Option<Kind>,
    pub name: Text,
    pub uid: Uid,
}

/// How a slice names its Service.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Link {
    Service(Text),
    Multicluster,
    /// It has no label. These are the Services that it may be meant for, the likeliest first.
    Unlinked(Box<[Text]>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slice {
    pub meta: Meta,
    pub link: Link,
    pub manager: Manager,
    /// Sorted.
    pub owners: Box<[Owner]>,
    pub address_type: AddressType,
    /// Sorted.
    pub ports: Arc<[Port]>,
    /// The first address of each endpoint, sorted.
    pub backends: Arc<[Backend]>,
    /// The addresses that kube-proxy does not read: host names, and all but the first of an endpoint.
    pub unread: Box<[(Text, Health)]>,
    /// A digest of every field of the endpoints, to tell whether a write changes any.
    pub detail: u32,
    pub proxy_labels: ProxyLabels,
    /// A built-in controller has written it, whatever its labels say now.
    pub made_by_controller: bool,
    /// A selector Service is taken to have a slice even when none is known. Its name and addresses are unknown.
    pub assumed: bool,
    /// How often it has been changed, up to two.
    pub edits: u8,
    /// As [`Endpoints::written_at`].
    pub written_at: u32,
}

impl Slice {
    /// A slice that a built-in controller will make, under a name that it has yet to choose.
    pub fn foreseen(service: &str, manager: Manager, family: Family) -> Self {
        Self {
            meta: Meta::default(),
            link: Link::Service(service.into()),
            manager,
            owners: Box::default(),
            address_type: AddressType::Ip(family),
            ports: Arc::default(),
            backends: Arc::default(),
            unread: Box::default(),
            detail: 0,
            proxy_labels: ProxyLabels::default(),
            made_by_controller: true,
            assumed: false,
            edits: 0,
            written_at: 0,
        }
    }

    pub fn service(&self) -> Option<&Text> {
        match &self.link {
            Link::Service(name) => Some(name),
            Link::Multicluster | Link::Unlinked(_) => None,
        }
    }

    /// Whether it lacks the label, and seems meant for this Service.
    pub fn may_be_for(&self, service: &Text) -> bool {
        matches!(&self.link, Link::Unlinked(names) if names.contains(service))
    }

    pub fn is_empty(&self) -> bool {
        self.backends.is_empty() && self.unread.is_empty() && !self.assumed
    }

    /// The controller's slice has been rewritten twice once pods have come and gone.
    pub fn has_had_backends(&self) -> bool {
        self.edits == 2
    }

    /// Whether its addresses are newer than those of the Endpoints. Within one second, they are if it was edited.
    pub fn is_newer_than(&self, endpoints: &Endpoints) -> bool {
        endpoints.written_at > 0 && (self.written_at, self.edits) > (endpoints.written_at, 0)
    }

    pub fn is_mirror(&self) -> bool {
        self.manager == Manager::Mirror
    }

    pub fn is_hand_written(&self) -> bool {
        !self.manager.is_built_in()
    }

    pub fn hand_written_backends(&self) -> Option<&[Backend]> {
        self.is_hand_written().then_some(&self.backends)
    }

    /// Its entries for one address.
    pub fn entries(&self, ip: std::net::IpAddr) -> impl Iterator<Item = &Backend> {
        let first = self.backends.partition_point(|backend| backend.ip < ip);
        self.backends[first..].iter().take_while(move |backend| backend.ip == ip)
    }

    pub fn addresses(&self) -> String {
        match self.address_type {
            _ if self.is_empty() => "no addresses".into(),
            _ if self.assumed => "the pods selected until now".into(),
            AddressType::Ip(_) => listed(self.backends.iter()),
            AddressType::Names => listed(self.unread.iter().map(|(name, _)| shown(name))),
        }
    }
}

impl fmt::Display for Slice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.meta.name {
            "" => f.write_str("the controller's slice"),
            name => write!(f, "EndpointSlice {}", shown(name)),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Object {
    Service(Arc<Service>),
    Endpoints(Arc<Endpoints>),
    Slice(Arc<Slice>),
    Neighbour(Arc<Neighbour>),
}

impl Object {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Service(_) => Kind::Service,
            Self::Endpoints(_) => Kind::Endpoints,
            Self::Slice(_) => Kind::EndpointSlice,
            Self::Neighbour(neighbour) => neighbour.kind,
        }
    }

    pub fn meta(&self) -> &Meta {
        match self {
            Self::Service(service) => &service.meta,
            Self::Endpoints(endpoints) => &endpoints.meta,
            Self::Slice(slice) => &slice.meta,
            Self::Neighbour(neighbour) => &neighbour.meta,
        }
    }

    /// `namespace` is for a member of a group, whose record has none.
    pub fn key(&self, namespace: &str) -> Key {
        self.as_neighbour().map_or_else(|| Key::new(self.kind(), namespace, &self.meta().name), Neighbour::key)
    }

    /// The name of the Service whose group it belongs to.
    pub fn service_name(&self) -> Option<&Text> {
        match self {
            Self::Slice(slice) => slice.service(),
            Self::Service(_) | Self::Endpoints(_) => Some(&self.meta().name),
            Self::Neighbour(_) => None,
        }
    }

    /// Each sorted list of addresses that no built-in controller wrote.
    pub fn hand_written_backends(&self) -> impl Iterator<Item = &[Backend]> {
        let subsets = self.as_endpoints().into_iter().flat_map(Endpoints::hand_written_backends);
        subsets.chain(self.as_slice().and_then(Slice::hand_written_backends))
    }

    /// A measure of the work that judging it takes.
    pub fn size(&self) -> usize {
        match self {
            Self::Service(service) => service.ports.len(),
            Self::Endpoints(endpoints) => {
                endpoints.subsets.iter().map(|subset| subset.ports.len().max(1) * subset.backends.len()).sum()
            }
            Self::Slice(slice) => 1 + slice.ports.len() + slice.backends.len(),
            Self::Neighbour(neighbour) => neighbour.references.len(),
        }
    }

    pub fn as_service(&self) -> Option<&Service> {
        if let Self::Service(service) = self { Some(service) } else { None }
    }

    pub fn as_endpoints(&self) -> Option<&Endpoints> {
        if let Self::Endpoints(endpoints) = self { Some(endpoints) } else { None }
    }

    pub fn as_neighbour(&self) -> Option<&Neighbour> {
        if let Self::Neighbour(neighbour) = self { Some(neighbour) } else { None }
    }

    pub fn as_slice(&self) -> Option<&Slice> {
        if let Self::Slice(slice) = self { Some(slice) } else { None }
    }
}
