//! Manifests as one set of objects, and the writes that applying it would make.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::entry::Read;
use super::{Source, Unreadable};
use crate::index::Index;
use crate::model::text::shown;
use crate::model::{Basis, Finding, Kind, Object, Place, Text, Version, Write, keys};

/// Namespace, kind and name.
type Key = (Text, Kind, Text);

/// More versions of one object than a repository has environments.
const MOST_VERSIONS: usize = 50;

#[derive(Debug)]
struct Member {
    version: Version,
    place: Place,
    is_controllers: bool,
}

#[derive(Debug, Default)]
pub struct Set {
    /// The differing manifests of each object, as a folder of several environments has them.
    members: BTreeMap<Key, Vec<Member>>,
    /// The namespace and Service of each object that could not be read.
    damaged: BTreeSet<(Text, Text)>,
    pub errors: Vec<Unreadable>,
    pub notes: Vec<String>,
    /// Says which pipe brought nothing.
    pub empty_pipe: Option<String>,
}

/// One version of each object of a set: the first of each, the second of each, and so on.
#[derive(Clone, Copy, Debug)]
pub struct Layer<'a> {
    set: &'a Set,
    number: usize,
}

impl Set {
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
        if source.is_piped && source.text.trim().is_empty() {
            self.empty_pipe = Some(format!("{} is empty; did the command that feeds it fail?", shown(&source.name)));
        }
        for document in source.documents() {
            let Ok(document) = document.map_err(|error| self.errors.push(error)) else { continue };
            for entry in document.entries() {
                let metadata = &entry.value["metadata"];
                let namespace =
                    metadata["namespace"].as_str().filter(|name| !name.is_empty()).unwrap_or(default_namespace);
                match entry.read() {
                    Ok(None) => {}
                    Ok(Some(Read { version, is_controllers, .. })) => {
                        // What an API server has stored has no misspelt field.
                        let unknown =
                            version.object.meta().uid.is_none().then(|| entry.unknown_field(version.object.kind()));
                        self.notes.extend(unknown.flatten().map(|field| field.describe("")));
                        self.insert(
                            namespace,
                            Member {
                                version,
                                place: Place { file: Arc::clone(&file), line: entry.line() },
                                is_controllers,
                            },
                        );
                    }
                    Err(error) => {
                        let service = metadata["labels"][keys::SERVICE_NAME].as_str().or(metadata["name"].as_str());
                        self.damaged.extend(service.map(|service| (namespace.into(), service.into())));
                        self.errors.push(error);
                    }
                }
            }
        }
    }

    fn insert(&mut self, namespace: &str, member: Member) {
        let (kind, name) = (member.version.object.kind(), &member.version.object.meta().name);
        let versions =
            self.members.entry((namespace.into(), kind, name.clone())).or_insert_with(|| Vec::with_capacity(1));
        if versions.iter().any(|known| known.version == member.version) {
            return;
        }
        if let [first] = &versions[..] {
            let advice = "each is judged by itself, so run `kustomize build` first if one is a patch";
            self.notes.push(format!(
                "{kind} {} differs between {} and {}; {advice}",
                shown(name),
                first.place,
                member.place
            ));
        }
        if versions.len() < MOST_VERSIONS {
            versions.push(member);
        } else {
            let cause = format!(
                "there are more than {MOST_VERSIONS} versions of this {kind}; check each environment by itself"
            );
            self.errors.push(Unreadable { file: member.place.file.to_string(), line: Some(member.place.line), cause });
        }
    }

    pub fn len(&self) -> usize {
        self.members.len()
    }

    pub fn namespaces(&self) -> impl Iterator<Item = &Text> {
        self.members.keys().map(|key| &key.0)
    }

    pub fn depth(&self) -> usize {
        self.members.values().map(Vec::len).max().unwrap_or(1)
    }

    pub fn layer(&self, number: usize) -> Layer<'_> {
        Layer { set: self, number }
    }

    /// Whether the finding may come only of an object's being unreadable.
    pub fn casts_doubt_on(&self, finding: &Finding) -> bool {
        finding.basis == Basis::Absence && self.damaged.contains(&(finding.namespace.clone(), finding.service.clone()))
    }

    /// A namespace that has lost an object which this set has in `default_namespace`. Most likely the two are the same.
    pub fn likely_namespace<'a>(&self, earlier: &'a Self, default_namespace: &str) -> Option<&'a Text> {
        let has = |set: &Self, key: &Key| set.members.contains_key(&(default_namespace.into(), key.1, key.2.clone()));
        earlier
            .members
            .keys()
            .find(|key| !self.members.contains_key(key) && has(self, key) && !has(earlier, key))
            .map(|key| &key.0)
    }
}

impl<'a> Layer<'a> {
    fn pick(self, versions: &'a [Member]) -> &'a Member {
        &versions[self.number.min(versions.len() - 1)]
    }

    fn get(self, key: &Key) -> Option<&'a Member> {
        self.set.members.get(key).map(|versions| self.pick(versions))
    }

    fn members(self) -> impl Iterator<Item = (&'a Key, &'a Member)> {
        self.set.members.iter().map(move |(key, versions)| (key, self.pick(versions)))
    }

    /// Stores every object, or only those that a controller made.
    pub fn store(self, index: &mut Index, only_controllers: bool) {
        for (key, member) in self.members().filter(|(_, member)| member.is_controllers || !only_controllers) {
            index.insert(&key.0, member.version.object.clone());
        }
    }

    /// The writes that turn `state` into this set, by namespace. What only `earlier` has is deleted, unless a part of this
    /// set could not be read, since that may be where it went.
    pub fn writes(self, earlier: Self, state: &Index) -> BTreeMap<Text, Vec<Write>> {
        let stored = |key: &Key| {
            let object = state.get(&key.0, key.1, &key.2)?;
            Some(Version {
                object,
                labels: earlier.get(key).map(|member| member.version.labels.clone()).unwrap_or_default(),
            })
        };
        let applied = self.members().filter(|(_, member)| !member.is_controllers).map(|(key, member)| {
            let new = member.version.clone();
            (
                key,
                stored(key).map_or_else(
                    || Write::Create(new.clone()),
                    |old| Write::Update { new: over(&old.object, new.clone()), old },
                ),
            )
        });
        let dropped = earlier
            .members()
            .filter(|(key, member)| self.set.errors.is_empty() && !member.is_controllers && self.get(key).is_none());
        let deleted =
            dropped.filter_map(|(key, _)| Some((key, Write::Delete { old: stored(key)?, orphan_dependents: false })));
        let mut writes: BTreeMap<Text, Vec<Write>> = BTreeMap::new();
        for (key, write) in applied.chain(deleted) {
            writes.entry(key.0.clone()).or_default().push(write);
        }
        writes
    }

    /// Where the object of a finding is written, or else its Service or Endpoints.
    pub fn place_of(self, finding: &Finding) -> Option<Place> {
        let candidates =
            [(finding.kind, &finding.name), (Kind::Service, &finding.service), (Kind::Endpoints, &finding.service)];
        let find = |(kind, name): (Kind, &Text)| self.get(&(finding.namespace.clone(), kind, name.clone()));
        let any_slice = || {
            let slices = self.set.members.range((finding.namespace.clone(), Kind::EndpointSlice, Text::default())..);
            let mut slices =
                slices.take_while(|(key, _)| key.0 == finding.namespace).map(|(_, versions)| self.pick(versions));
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
