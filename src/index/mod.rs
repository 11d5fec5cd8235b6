//! Every object that bears on a Service, keyed by namespace. Watches, lists and files all fill the same index.
//!
//! ```text
//! namespace ─┬─ mode
//!            ├─ groups:     Service name → Service, Endpoints, slices
//!            ├─ unlinked:   slice name   → slice that names no Service
//!            ├─ neighbours: kind, name   → workload or referrer
//!            └─ links:      label, name or port → Services, workloads, and referrers from any namespace
//! ```
//!
//! The namespace with no name has the objects that have no namespace, and the links of those that look in all.
//!
//! Each record is stamped with the round of its kind's listing. A relist updates records in place and then sweeps
//! those of earlier rounds, so the index never holds two copies of a cluster and is never half empty.

mod links;
mod namespace;
mod path;
mod source;
mod view;

use crate::model::{Detail, Proxy};
use std::collections::HashMap;
use std::sync::Arc;

use self::namespace::{Namespace, Stamped};
pub use self::path::MAX_CONCERNED;
pub use self::source::{Content, Item, Sight, Source};
pub use self::view::{Overlay, Scope, View};
use crate::model::{Group, Kind, KindSet, Mode, Object, Service, Slice, Target, Text};

#[derive(Debug, Default)]
pub struct Index {
    namespaces: HashMap<Text, Namespace>,
    rounds: [u32; Source::COUNT],
    counts: [usize; Source::COUNT],
    forbidden: KindSet,
    failing: KindSet,
    partial: bool,
    /// It has the Services of only some namespaces.
    is_limited: bool,
}

/// The namespaces in whose links a reference is filed. The empty name stands for all.
pub fn homes(target: &Target) -> &[Text] {
    const ALL: &[Text] = &[Text::const_new("")];
    match target {
        Target::Named { namespace, .. } => std::slice::from_ref(namespace),
        Target::Selected(selected) => selected.namespaces.as_deref().unwrap_or(ALL),
    }
}

impl Index {
    /// An index of files, in which an object that is missing may exist all the same.
    pub fn partial() -> Self {
        Self { partial: true, is_limited: true, ..Self::default() }
    }

    pub fn limit_to_some_namespaces(&mut self) {
        self.is_limited = true;
    }

    pub fn store(&mut self, Item { namespace, name, content }: Item) {
        let source = content.source();
        let round = self.rounds[source.position()];
        if let (Content::Object(object), Some(found)) = (&content, self.namespaces.get_mut(&namespace))
            && found.renew(object, round)
        {
            return;
        }
        self.remove(source, &namespace, &name);
        if let Content::Object(Object::Neighbour(neighbour)) = &content {
            if neighbour.is_empty() {
                return;
            }
            for target in neighbour.references.iter().map(|reference| &reference.target) {
                for home in homes(target) {
                    self.namespaces.entry(home.clone()).or_default().links.add_reference(target, neighbour);
                }
            }
            if neighbour.is_cluster_wide() {
                self.namespaces.entry(Text::default()).or_default().links.add_cluster_wide(neighbour);
            }
        }
        self.counts[source.position()] += 1;
        let namespace = self.namespaces.entry(namespace).or_default();
        match content {
            Content::Object(object) => namespace.insert(object, round),
            Content::Namespace(value) => namespace.mode = Some(Stamped { round, value }),
            Content::Unreadable(kind, value) => {
                namespace.unreadable.insert((kind, name), Stamped { round, value });
            }
        }
    }

    /// `namespace` is for a member of a group, whose record has none.
    pub fn insert(&mut self, namespace: &str, object: Object) {
        let key = object.key(namespace);
        self.store(Item { namespace: key.namespace, name: key.name, content: Content::Object(object) });
    }

    pub fn remove(&mut self, source: Source, namespace: &str, name: &Text) {
        if let Source::Objects(kind) = source
            && !kind.is_member()
            && let Some(Object::Neighbour(neighbour)) = self.get(namespace, kind, name)
        {
            for target in neighbour.references.iter().map(|reference| &reference.target) {
                for home in homes(target) {
                    self.edit(home, |found| found.links.remove_reference(target, &neighbour));
                }
            }
            self.edit("", |found| found.links.remove_cluster_wide(&neighbour));
        }
        if self.edit(namespace, |found| found.remove(source, name)) == Some(true) {
            self.counts[source.position()] -= 1;
        }
    }

    /// A namespace that is left empty takes no memory.
    fn edit<T>(&mut self, namespace: &str, edit: impl FnOnce(&mut Namespace) -> T) -> Option<T> {
        let found = self.namespaces.get_mut(namespace)?;
        let outcome = edit(found);
        if found.is_empty() {
            self.namespaces.remove(namespace);
        }
        Some(outcome)
    }

    /// Starts a listing. Whatever is not stored again before [`Self::unlisted`] is asked has been deleted.
    pub fn begin_listing(&mut self, source: Source) {
        let round = &mut self.rounds[source.position()];
        *round = round.wrapping_add(1);
    }

    /// The namespace and name of each object that the current listing has not shown. Finding them is apart from
    /// removing them, so that the long scan needs no write lock.
    pub fn unlisted(&self, source: Source) -> Vec<(Text, Text)> {
        let round = self.rounds[source.position()];
        let each = self.namespaces.iter().filter(|_| self.count(source) > 0);
        each.flat_map(|(namespace, it)| it.unlisted(source, round).into_iter().map(|name| (namespace.clone(), name)))
            .collect()
    }

    pub fn count(&self, source: Source) -> usize {
        self.counts[source.position()]
    }

    pub fn set_sight(&mut self, kind: Kind, sight: Sight) {
        self.forbidden.set(kind, sight == Sight::Forbidden);
        self.failing.set(kind, sight == Sight::Failing);
    }

    pub fn sight(&self, kind: Kind) -> Sight {
        match (self.forbidden.contains(kind), self.failing.contains(kind)) {
            (true, _) => Sight::Forbidden,
            (_, true) => Sight::Failing,
            _ => Sight::Seen,
        }
    }

    /// The kinds that may not be listed.
    pub fn forbidden(&self) -> KindSet {
        self.forbidden
    }

    /// The kinds that may not be listed, or whose lists are failing.
    pub fn unseen(&self) -> KindSet {
        self.forbidden.union(self.failing)
    }

    /// The kinds of neighbour that should be here, and of which this namespace may lack some.
    pub fn incomplete(&self, namespace: &str) -> KindSet {
        let unreadable = self.namespaces.get(namespace).into_iter().flat_map(|found| found.unreadable.keys());
        self.failing.union(unreadable.map(|(kind, _)| *kind).filter(|kind| !kind.is_member()).collect())
    }

    /// The proxy that the DaemonSets show.
    pub fn proxy(&self) -> Proxy {
        let cluster_wide = self.namespaces.get("").map_or(&[][..], |found| found.links.cluster_wide());
        match self.sight(Kind::DaemonSet) {
            _ if cluster_wide.iter().any(|it| it.detail.as_deref() == Some(&Detail::Cilium)) => Proxy::Cilium,
            Sight::Seen => Proxy::KubeProxy,
            Sight::Forbidden | Sight::Failing => Proxy::AssumedKubeProxy,
        }
    }

    /// The mode that a Namespace's label asks for.
    pub fn mode(&self, namespace: &str) -> Option<Mode> {
        self.namespaces.get(namespace)?.mode.as_ref()?.value
    }

    pub fn service(&self, namespace: &str, name: &str) -> Option<&Service> {
        Some(&self.namespaces.get(namespace)?.groups.get(name)?.service.as_ref()?.value)
    }

    pub fn group(&self, namespace: &str, name: &str) -> Group {
        self.view().group(namespace, name)
    }

    pub fn get(&self, namespace: &str, kind: Kind, name: &str) -> Option<Object> {
        self.namespaces.get(namespace)?.get(kind, name)
    }

    /// Whether a member of this Service's group could not be read.
    pub fn is_unreadable(&self, namespace: &str, service: &str) -> bool {
        let mut all = self.namespaces.get(namespace).into_iter().flat_map(|found| &found.unreadable);
        all.any(|((kind, _), it)| kind.is_member() && it.value == service)
    }

    /// The namespace, kind and name of each object that could not be read.
    pub fn unreadable(&self) -> impl Iterator<Item = (&Text, Kind, &Text)> {
        self.namespaces
            .iter()
            .flat_map(|(namespace, found)| found.unreadable.keys().map(move |(kind, name)| (namespace, *kind, name)))
    }

    /// The namespaces that hold anything or that something refers to, sorted.
    pub fn namespaces(&self) -> Vec<&Text> {
        sorted(self.namespaces.keys().filter(|name| !name.is_empty()))
    }

    /// Every group of a namespace that can be read, sorted by name.
    pub fn groups(&self, namespace: &str) -> impl Iterator<Item = Group> {
        let names = sorted(self.namespaces.get(namespace).into_iter().flat_map(|found| found.groups.keys()));
        names.into_iter().filter(|name| !self.is_unreadable(namespace, name)).map(|name| self.group(namespace, name))
    }

    /// The names of all that there is to judge, sorted: groups, Services that are only referred to, and the empty name
    /// for slices that belong to no Service.
    pub fn group_names(&self, namespace: &str) -> Vec<Text> {
        let Some(found) = self.namespaces.get(namespace) else { return Vec::new() };
        let names = found.groups.keys().chain(found.links.referred_names()).cloned();
        let mut names: Vec<_> = names.chain((!found.unlinked.is_empty()).then(Text::default)).collect();
        names.sort();
        names.dedup();
        names
    }

    /// The slices that name no Service.
    pub fn unlinked(&self, namespace: &str) -> impl Iterator<Item = &Arc<Slice>> {
        self.namespaces.get(namespace).into_iter().flat_map(|found| found.unlinked.values()).map(|it| &it.value)
    }
}

fn sorted<'a>(names: impl Iterator<Item = &'a Text>) -> Vec<&'a Text> {
    let mut names: Vec<_> = names.collect();
    names.sort();
    names
}

#[cfg(test)]
mod tests;
