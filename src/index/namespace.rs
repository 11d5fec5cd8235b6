//! The records of one namespace.

use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::Source;
use super::links::Links;
use crate::model::{Backend, Endpoints, Gap, Kind, Mode, Neighbour, Object, Service, Slice, Text};

#[derive(Debug)]
pub(super) struct Stamped<T> {
    pub round: u32,
    pub value: T,
}

/// The name of its Service, and the reason.
type Unreadable = (Text, Arc<Gap>);

#[derive(Debug, Default)]
pub(super) struct Members {
    pub service: Option<Stamped<Arc<Service>>>,
    pub endpoints: Option<Stamped<Arc<Endpoints>>>,
    /// Sorted by name.
    pub slices: SmallVec<[Stamped<Arc<Slice>>; 1]>,
}

impl Members {
    fn is_empty(&self) -> bool {
        self.service.is_none() && self.endpoints.is_none() && self.slices.is_empty()
    }

    /// See [`Object::hand_written_backends`].
    pub fn hand_written_backends(&self) -> impl Iterator<Item = &[Backend]> {
        let endpoints = self.endpoints.iter().flat_map(|it| it.value.hand_written_backends());
        endpoints.chain(self.slices.iter().filter_map(|it| it.value.hand_written_backends()))
    }

    /// The controllers write the same backends to the Endpoints and to a slice. One copy takes a sixth less memory.
    fn share_backends(&mut self) {
        let (Some(endpoints), [slice]) = (&mut self.endpoints, &self.slices[..]) else { return };
        if let Some(Endpoints { subsets, .. }) = Arc::get_mut(&mut endpoints.value)
            && let [subset] = &mut subsets[..]
            && subset.backends == slice.value.backends
        {
            subset.backends = Arc::clone(&slice.value.backends);
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Namespace {
    pub mode: Option<Stamped<Option<Mode>>>,
    pub groups: HashMap<Text, Members>,
    /// The slices of the groups by their own names, to follow one that moves.
    linked: HashMap<Text, Arc<Slice>>,
    pub unlinked: HashMap<Text, Stamped<Arc<Slice>>>,
    pub neighbours: HashMap<(Kind, Text), Stamped<Arc<Neighbour>>>,
    /// Members that could not be read, by kind and name. Empty unless the API has changed under us.
    pub unreadable: HashMap<(Kind, Text), Stamped<Unreadable>>,
    pub links: Links,
}

impl Namespace {
    pub fn is_empty(&self) -> bool {
        self.mode.is_none()
            && self.groups.is_empty()
            && self.unlinked.is_empty()
            && self.neighbours.is_empty()
            && self.unreadable.is_empty()
            && self.links.is_empty()
    }

    pub fn insert(&mut self, object: Object, round: u32) {
        let name = object.meta().name.clone();
        let Some(service) = object.service_name().cloned() else {
            match object {
                Object::Slice(value) => drop(self.unlinked.insert(name, Stamped { round, value })),
                Object::Neighbour(value) => {
                    self.links.add_neighbour(&value);
                    self.neighbours.insert((value.kind, name), Stamped { round, value });
                }
                Object::Service(_) | Object::Endpoints(_) => {}
            }
            return;
        };
        let members = self.groups.entry(service).or_default();
        match object {
            Object::Service(value) => {
                self.links.add_service(&value);
                members.service = Some(Stamped { round, value });
            }
            Object::Endpoints(value) => members.endpoints = Some(Stamped { round, value }),
            Object::Slice(value) => {
                let place = members.slices.partition_point(|other| other.value.meta.name < name);
                self.linked.insert(name, Arc::clone(&value));
                members.slices.insert(place, Stamped { round, value });
            }
            Object::Neighbour(_) => {}
        }
        members.share_backends();
    }

    /// Stamps the stored record anew if it equals this one, as it does after a change of status. Says whether it did.
    pub fn renew(&mut self, object: &Object, round: u32) -> bool {
        fn renew<T: PartialEq>(stored: Option<&mut Stamped<T>>, new: &T, round: u32) -> bool {
            stored.filter(|it| it.value == *new).map(|it| it.round = round).is_some()
        }

        let name = &object.meta().name;
        let members = object.service_name().and_then(|service| self.groups.get_mut(service));
        match object {
            Object::Service(new) => renew(members.and_then(|it| it.service.as_mut()), new, round),
            Object::Endpoints(new) => renew(members.and_then(|it| it.endpoints.as_mut()), new, round),
            Object::Slice(new) => {
                renew(members.and_then(|it| it.slices.iter_mut().find(|it| it.value.meta.name == name)), new, round)
            }
            Object::Neighbour(new) => renew(self.neighbours.get_mut(&(new.kind, name.clone())), new, round),
        }
    }

    pub fn get(&self, kind: Kind, name: &str) -> Option<Object> {
        Some(match kind {
            Kind::Service => Object::Service(Arc::clone(&self.groups.get(name)?.service.as_ref()?.value)),
            Kind::Endpoints => Object::Endpoints(Arc::clone(&self.groups.get(name)?.endpoints.as_ref()?.value)),
            Kind::EndpointSlice => {
                Object::Slice(Arc::clone(self.linked.get(name).or_else(|| Some(&self.unlinked.get(name)?.value))?))
            }
            _ => Object::Neighbour(Arc::clone(&self.neighbours.get(&(kind, name.into()))?.value)),
        })
    }

    /// Says whether it was there.
    pub fn remove(&mut self, source: Source, name: &Text) -> bool {
        let Source::Objects(kind) = source else { return self.mode.take().is_some() };
        if self.unreadable.remove(&(kind, name.clone())).is_some() {
            return true;
        }
        if !kind.is_member() {
            let removed = self.neighbours.remove(&(kind, name.clone()));
            return removed.inspect(|it| self.links.remove_neighbour(&it.value)).is_some();
        }
        let service = match kind {
            Kind::EndpointSlice => self.linked.remove(name).and_then(|slice| slice.service().cloned()),
            _ => Some(name.clone()),
        };
        let Some(service) = service else { return self.unlinked.remove(name).is_some() };
        let Some(members) = self.groups.get_mut(&service) else { return false };
        let found = match kind {
            Kind::Service => members.service.take().inspect(|it| self.links.remove_service(&it.value)).is_some(),
            Kind::Endpoints => members.endpoints.take().is_some(),
            _ => {
                members.slices.retain(|slice| slice.value.meta.name != name);
                true
            }
        };
        if members.is_empty() {
            self.groups.remove(&service);
        }
        found
    }

    /// The names of what `source` last showed before `round`.
    pub fn not_relisted(&self, source: Source, round: u32) -> Vec<Text> {
        let Source::Objects(kind) = source else {
            return self.mode.iter().filter(|mode| mode.round != round).map(|_| Text::default()).collect();
        };
        let groups = self.groups.values();
        let stamps: Box<dyn Iterator<Item = (u32, &Text)>> = match kind {
            Kind::Service => Box::new(groups.flat_map(|it| &it.service).map(|it| (it.round, &it.value.meta.name))),
            Kind::Endpoints => Box::new(groups.flat_map(|it| &it.endpoints).map(|it| (it.round, &it.value.meta.name))),
            Kind::EndpointSlice => {
                let slices = groups.flat_map(|it| &it.slices).chain(self.unlinked.values());
                Box::new(slices.map(|it| (it.round, &it.value.meta.name)))
            }
            _ => Box::new(self.neighbours.iter().filter(|(key, _)| key.0 == kind).map(|(key, it)| (it.round, &key.1))),
        };
        let unreadable = self.unreadable.iter().filter(|(key, _)| key.0 == kind).map(|(key, it)| (it.round, &key.1));
        stamps.chain(unreadable).filter(|(stamp, _)| *stamp != round).map(|(_, name)| name.clone()).collect()
    }
}
