//! Every object that bears on a Service, keyed by namespace. Watches, lists and files all fill the same index.
//!
//! ```text
//! namespace ─┬─ mode
//!            ├─ groups:     Service name → Service, Endpoints, slices
//!            ├─ unlinked:   slice name   → slice that names no Service
//!            ├─ neighbours: kind, name   → workload or referrer
//!            └─ links:      label, name or port → Services, workloads, and referrers from any namespace
//! cluster IP ─── Service
//! ```
//!
//! The namespace with no name has the objects that have no namespace, and the links of those that look in all.
//!
//! Each record is stamped with the round of its kind's listing. A relist updates records in place and then sweeps
//! those of earlier rounds, so the index never holds two copies of a cluster and is never half empty.

mod cluster_ips;
mod grants;
mod links;
mod lists;
mod lookup;
mod monitors;
mod namespace;
mod port_lists;
mod read_set;
mod source;
mod view;

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use self::cluster_ips::ClusterIps;
pub use self::lookup::Lookup;
use self::namespace::{Namespace, Stamped};
use self::port_lists::PortLists;
pub use self::read_set::ReadSet;
pub use self::source::{Content, Item, Source};
pub use self::view::{Overlay, View};
use crate::model::{Detail, Fact, Facts, Gap, Group, Kind, Mode, Object, Proxy, Purpose, Service, Slice, Text, Unread};

#[derive(Debug)]
pub struct Index {
    namespaces: HashMap<Text, Namespace>,
    cluster_ips: ClusterIps,
    port_lists: PortLists,
    rounds: [u32; Source::COUNT],
    counts: [usize; Source::COUNT],
    /// The kinds of which it may lack objects.
    kind_gaps: Vec<Arc<Gap>>,
    /// The namespaces whose Services are all here, or `None` for every namespace.
    listed: Option<BTreeSet<Text>>,
}

impl Default for Index {
    fn default() -> Self {
        let (rounds, counts) = ([0; Source::COUNT], [0; Source::COUNT]);
        Self {
            namespaces: HashMap::default(),
            cluster_ips: ClusterIps::default(),
            port_lists: PortLists::default(),
            rounds,
            counts,
            kind_gaps: Vec::new(),
            listed: None,
        }
    }
}

/// The gap that a kind leaves when it cannot be listed. `reason` is such as "may not be listed".
pub fn kind_gap(kind: Kind, reason: &str) -> Gap {
    let doubts: &[_] = match kind.purpose() {
        // Templates alone do not show the pods of an operator, nor an injected sidecar.
        _ if kind == Kind::Pod => &[Fact::Selection],
        // Its templates are also in its ReplicaSets, which are read together with the pods.
        _ if kind == Kind::Rollout => &[],
        _ if kind == Kind::ReferenceGrant => &[Fact::Grants],
        Purpose::Workload | Purpose::Pods => &[Fact::OtherPods],
        _ => &[],
    };
    Gap::new(Unread::Kind(kind), reason).doubting(Facts::of(doubts))
}

impl Index {
    /// An index in which a Service that is missing may exist all the same, except in the namespaces that are then listed.
    pub fn unlisted() -> Self {
        Self { listed: Some(BTreeSet::new()), ..Self::default() }
    }

    /// Notes that all the Services of a namespace are here, or with the empty name of the cluster.
    pub fn note_listed(&mut self, namespace: &str) {
        self.listed = self.listed.take().filter(|_| !namespace.is_empty());
        self.listed.iter_mut().for_each(|listed| _ = listed.insert(namespace.into()));
    }

    /// The empty name asks for every namespace.
    pub fn has_listed(&self, namespace: &str) -> bool {
        self.listed.as_ref().is_none_or(|listed| listed.contains(namespace))
    }

    pub fn store(&mut self, Item { namespace, name, mut content }: Item) {
        let source = content.source();
        let round = self.rounds[source.position()];
        if let (Content::Object(object), Some(found)) = (&content, self.namespaces.get_mut(&namespace))
            && found.renew(object, round)
        {
            return;
        }
        self.remove(source, &namespace, &name);
        if let Content::Object(object) = &mut content {
            self.port_lists.share(object);
        }
        if let Content::Object(Object::Neighbour(neighbour)) = &content {
            if neighbour.is_empty() {
                return;
            }
            for target in neighbour.references.iter().map(|reference| &reference.target) {
                for there in target.namespaces() {
                    self.namespaces.entry(there.clone()).or_default().links.add_reference(target, neighbour);
                }
            }
            if neighbour.is_cluster_wide() {
                self.namespaces.entry(Text::default()).or_default().links.add_cluster_wide(neighbour);
            }
        }
        if let Content::Object(Object::Service(service)) = &content {
            self.cluster_ips.add(service);
        }
        self.counts[source.position()] += 1;
        let namespace = self.namespaces.entry(namespace).or_default();
        match content {
            Content::Object(object) => namespace.insert(object, round),
            Content::Namespace(value) => namespace.mode = Some(Stamped { round, value }),
            Content::Unreadable { kind, service, gap } => {
                namespace.unreadable.insert((kind, name), Stamped { round, value: (service, gap) });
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
                for there in target.namespaces() {
                    self.edit(there, |found| found.links.remove_reference(target, &neighbour));
                }
            }
            self.edit("", |found| found.links.remove_cluster_wide(&neighbour));
        }
        if source == Source::Objects(Kind::Service)
            && let Some(Object::Service(service)) = self.get(namespace, Kind::Service, name)
        {
            self.cluster_ips.remove(&service);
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

    /// Starts a listing. Whatever is not stored again before [`Self::not_relisted`] is asked has been deleted.
    pub fn begin_listing(&mut self, source: Source) {
        let round = &mut self.rounds[source.position()];
        *round = round.wrapping_add(1);
    }

    /// The namespace and name of each object that the current listing has not shown. Finding them is apart from
    /// removing them, so that the long scan needs no write lock.
    pub fn not_relisted(&self, source: Source) -> Vec<(Text, Text)> {
        let round = self.rounds[source.position()];
        let each = self.namespaces.iter().filter(|_| self.count(source) > 0);
        each.flat_map(|(namespace, it)| {
            it.not_relisted(source, round).into_iter().map(|name| (namespace.clone(), name))
        })
        .collect()
    }

    pub fn count(&self, source: Source) -> usize {
        self.counts[source.position()]
    }

    pub fn add_gap(&mut self, gap: Gap) {
        if self.kind_gaps.iter().all(|known| **known != gap) {
            self.kind_gaps.push(gap.into());
        }
    }

    pub fn remove_gaps(&mut self, kind: Kind) {
        self.kind_gaps.retain(|gap| gap.kind() != Some(kind));
    }

    pub fn kind_gaps(&self) -> &[Arc<Gap>] {
        &self.kind_gaps
    }

    /// The kinds of which it may lack objects.
    pub fn hidden_kinds(&self) -> impl Iterator<Item = Kind> {
        self.kind_gaps.iter().filter_map(|gap| gap.kind())
    }

    /// The proxy that the DaemonSets show.
    pub fn proxy(&self) -> Proxy {
        let cluster_wide = self.namespaces.get("").map_or(&[][..], |found| found.links.cluster_wide());
        if cluster_wide.iter().any(|it| it.detail.as_deref() == Some(&Detail::Cilium)) {
            return Proxy::Cilium;
        }
        if self.hidden_kinds().any(|kind| kind == Kind::DaemonSet) { Proxy::AssumedKubeProxy } else { Proxy::KubeProxy }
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

    /// The gaps of the members of this Service's group that could not be read.
    pub fn unreadable_members<'a>(
        &'a self,
        namespace: &str,
        service: &'a str,
    ) -> impl Iterator<Item = &'a Arc<Gap>> + use<'a> {
        let all = self.namespaces.get(namespace).into_iter().flat_map(|found| found.unreadable.values());
        all.filter(move |it| it.value.0 == service).map(|it| &it.value.1)
    }

    /// Those of every group.
    pub fn unreadable(&self) -> impl Iterator<Item = &Arc<Gap>> {
        self.namespaces.values().flat_map(|found| found.unreadable.values()).map(|it| &it.value.1)
    }

    /// The namespaces that hold anything or that something refers to, sorted.
    pub fn namespaces(&self) -> Vec<&Text> {
        sorted(self.namespaces.keys().filter(|name| !name.is_empty()))
    }

    /// Every group of a namespace that can be read, sorted by name.
    pub fn groups(&self, namespace: &str) -> impl Iterator<Item = Group> {
        let names = sorted(self.namespaces.get(namespace).into_iter().flat_map(|found| found.groups.keys()));
        names
            .into_iter()
            .filter(|name| self.unreadable_members(namespace, name).next().is_none())
            .map(|name| self.group(namespace, name))
    }

    /// The names of all that there is to judge, sorted: groups, Services that are only referred to, and the empty name
    /// for what belongs to no Service here: slices, monitors, and routes that need a grant.
    pub fn group_names(&self, namespace: &str) -> Vec<Text> {
        let Some(found) = self.namespaces.get(namespace) else { return Vec::new() };
        let names = found.groups.keys().chain(found.links.referred_names()).cloned();
        let unreadable = found.unreadable.values().map(|it| it.value.0.clone());
        let has_strays = !found.unlinked.is_empty()
            || !found.links.monitors().is_empty()
            || !found.links.needing_grants().is_empty();
        let mut names: Vec<_> = names.chain(unreadable).chain(has_strays.then(Text::default)).collect();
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
