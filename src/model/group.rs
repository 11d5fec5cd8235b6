//! A Service with its Endpoints and its slices: the unit that is forecast and judged.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use super::text::shown;
use super::{Endpoints, Kind, Meta, Object, Service, Slice, Text, Uid};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Group {
    pub namespace: Text,
    pub name: Text,
    pub service: Option<Arc<Service>>,
    pub endpoints: Option<Arc<Endpoints>>,
    /// Sorted by name.
    pub slices: Vec<Arc<Slice>>,
    /// Its namespace has not been listed, as with files, so an object that is not here may exist all the same.
    pub is_unlisted: bool,
    /// Owners of its slices that belong to other groups and are known not to exist.
    pub absent_owners: Vec<Uid>,
    /// Those of its hand-written addresses that are cluster IPs.
    pub cluster_ips: BTreeMap<IpAddr, ClusterIpOwner>,
}

/// The Service that has a cluster IP. That of another namespace is not named, as it may be another tenant's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ClusterIpOwner {
    Here(Text),
    OtherNamespace,
}

impl fmt::Display for ClusterIpOwner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Here(name) => write!(f, "Service {}", shown(name)),
            Self::OtherNamespace => f.write_str("a Service in another namespace"),
        }
    }
}

impl Group {
    /// Stores the object, if it belongs here, in place of any of the same kind and name.
    pub fn insert(&mut self, object: &Object) {
        self.remove(object);
        if object.service_name() != Some(&self.name) {
            return;
        }
        match object {
            Object::Service(service) => self.service = Some(Arc::clone(service)),
            Object::Endpoints(endpoints) => self.endpoints = Some(Arc::clone(endpoints)),
            Object::Slice(slice) => {
                let place = self.slices.partition_point(|other| other.meta.name < slice.meta.name);
                self.slices.insert(place, Arc::clone(slice));
            }
            Object::Neighbour(_) => {}
        }
    }

    /// Drops whatever has this object's kind and name.
    pub fn remove(&mut self, object: &Object) {
        let name = &object.meta().name;
        match object.kind() {
            Kind::Service if *name == self.name => self.service = None,
            Kind::Endpoints if *name == self.name => self.endpoints = None,
            Kind::EndpointSlice => self.slices.retain(|slice| slice.meta.name != name),
            _ => {}
        }
    }

    pub fn objects(&self) -> impl Iterator<Item = Object> {
        let service = self.service.clone().map(Object::Service);
        let endpoints = self.endpoints.clone().map(Object::Endpoints);
        service.into_iter().chain(endpoints).chain(self.slices.iter().cloned().map(Object::Slice))
    }

    /// The Service or the Endpoints, as an owner reference would name them.
    pub fn owner(&self, kind: Kind) -> Option<&Meta> {
        match kind {
            Kind::Service => self.service.as_ref().map(|service| &service.meta),
            Kind::Endpoints => self.endpoints.as_ref().map(|endpoints| &endpoints.meta),
            _ => None,
        }
    }

    pub fn selects_pods(&self) -> bool {
        self.service.as_ref().is_some_and(|service| service.selects_pods())
    }

    /// A measure of the work that judging it takes.
    pub fn size(&self) -> usize {
        self.objects().map(|object| object.size()).sum()
    }

    /// The API server writes the backends of `default/kubernetes` itself, in a shape that no one else should.
    pub fn is_api_server(&self) -> bool {
        Self::is_of_api_server(&self.namespace, &self.name)
    }

    pub fn is_of_api_server(namespace: &str, name: &str) -> bool {
        namespace == "default" && name == "kubernetes"
    }
}
