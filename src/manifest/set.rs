//! Manifests as one set of objects, and the writes that applying it would make.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Source, Unreadable};
use crate::index::Index;
use crate::model::{Finding, Kind, Object, Place, Text, Version, Write};

/// Namespace, kind and name.
type Key = (Text, Kind, Text);

#[derive(Debug)]
struct Member {
    version: Version,
    place: Place,
    is_controllers: bool,
}

#[derive(Debug, Default)]
pub struct Set {
    members: BTreeMap<Key, Member>,
    pub errors: Vec<Unreadable>,
}

impl Set {
    /// Of two manifests for one object, the later counts, as it would if they were applied.
    pub fn read(sources: impl Iterator<Item = Result<Source, Unreadable>>, default_namespace: &str) -> Self {
        let mut set = Self::default();
        for source in sources {
            match source {
                Ok(source) => set.add(&source, default_namespace),
                Err(error) => set.errors.push(error),
            }
        }
        set
    }

    fn add(&mut self, source: &Source, default_namespace: &str) {
        let file: Arc<str> = source.name.as_str().into();
        for document in source.documents() {
            let Ok(document) = document.map_err(|error| self.errors.push(error)) else { continue };
            for entry in document.entries() {
                let Ok(Some(read)) = entry.read().map_err(|error| self.errors.push(error)) else { continue };
                let namespace = if read.namespace.is_empty() { default_namespace.into() } else { read.namespace };
                let key = (namespace, read.version.object.kind(), read.version.object.meta().name.clone());
                let place = Place { file: Arc::clone(&file), line: entry.line() };
                self.members.insert(key, Member { version: read.version, place, is_controllers: read.is_controllers });
            }
        }
    }

    pub fn len(&self) -> usize {
        self.members.len()
    }

    pub fn namespaces(&self) -> impl Iterator<Item = &Text> {
        self.members.keys().map(|key| &key.0)
    }

    /// Stores every object, or only those that a controller made.
    pub fn store(&self, index: &mut Index, only_controllers: bool) {
        for (key, member) in self.members.iter().filter(|(_, member)| member.is_controllers || !only_controllers) {
            index.insert(&key.0, member.version.object.clone());
        }
    }

    /// The writes that turn `state` into this set, by namespace. What only `earlier` has is deleted, unless a part of this
    /// set could not be read, since that may be where it went.
    pub fn writes(&self, earlier: &Self, state: &Index) -> BTreeMap<Text, Vec<Write>> {
        let stored = |key: &Key| {
            let object = state.get(&key.0, key.1, &key.2)?;
            Some(Version {
                object,
                labels: earlier.members.get(key).map(|member| member.version.labels.clone()).unwrap_or_default(),
            })
        };
        let applied = self.members.iter().filter(|(_, member)| !member.is_controllers).map(|(key, member)| {
            let new = member.version.clone();
            (
                key,
                stored(key).map_or_else(
                    || Write::Create(new.clone()),
                    |old| Write::Update { new: over(&old.object, new.clone()), old },
                ),
            )
        });
        let dropped = earlier.members.iter().filter(|(key, member)| {
            self.errors.is_empty() && !member.is_controllers && !self.members.contains_key(key)
        });
        let deleted =
            dropped.filter_map(|(key, _)| Some((key, Write::Delete { old: stored(key)?, orphan_dependents: false })));
        let mut writes: BTreeMap<Text, Vec<Write>> = BTreeMap::new();
        for (key, write) in applied.chain(deleted) {
            writes.entry(key.0.clone()).or_default().push(write);
        }
        writes
    }

    /// Where the object of a finding is written, or else its Service or Endpoints.
    pub fn place_of(&self, finding: &Finding) -> Option<Place> {
        let candidates =
            [(finding.kind, &finding.name), (Kind::Service, &finding.service), (Kind::Endpoints, &finding.service)];
        let find = |(kind, name): (Kind, &Text)| self.members.get(&(finding.namespace.clone(), kind, name.clone()));
        let any_slice = || {
            let slices = self.members.range((finding.namespace.clone(), Kind::EndpointSlice, Text::default())..);
            let mut slices = slices.take_while(|(key, _)| key.0 == finding.namespace).map(|(_, member)| member);
            slices.find(|member| member.version.object.service_name() == Some(&finding.service))
        };
        candidates.into_iter().find_map(find).or_else(any_slice).map(|member| member.place.clone())
    }
}

/// An object keeps its UID, and so its dependents, when a manifest is applied over it.
fn over(old: &Object, mut new: Version) -> Version {
    match (old, &mut new.object) {
        (Object::Service(old), Object::Service(new)) => {
            Arc::make_mut(new).meta.uid = old.meta.uid;
        }
        (Object::Endpoints(old), Object::Endpoints(new)) => Arc::make_mut(new).meta.uid = old.meta.uid,
        (Object::Slice(old), Object::Slice(new)) => Arc::make_mut(new).meta.uid = old.meta.uid,
        _ => {}
    }
    new
}
