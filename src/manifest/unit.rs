//! What is applied together, and the writes that applying it would make.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::area::Area;
use super::releases::Release;
use super::{Member, Set};
use crate::index::{Index, View};
use crate::model::text::has_variable;
use crate::model::{Fact, Finding, Key, Kind, Object, Purpose, Service, Text, Version, Write};

/// The objects of one namespace in one application or environment, before a change and after it.
#[derive(Debug)]
pub struct Unit<'a> {
    pub namespace: &'a Text,
    pub(super) area: Area<'a>,
    /// Both are sorted by group.
    pub earlier: Vec<&'a Member>,
    pub later: Vec<&'a Member>,
    /// The workloads and referrers that are applied with them, as they were and as they will be.
    pub(super) neighbours: BTreeMap<Key, [Option<&'a Member>; 2]>,
    /// Those of them that may be meant for another environment.
    pub(super) uncertain: BTreeSet<Key>,
    /// Those that the change adds or edits.
    pub(super) releases: Vec<&'a Release>,
    /// The set that `later` is from.
    pub(super) set: &'a Set,
}

impl<'a> Unit<'a> {
    /// The state that the manifests give: the earlier ones, and what controllers have made in a dump.
    pub fn state(&self) -> Index {
        let mut index = Index::unlisted();
        for member in self.earlier.iter().chain(self.later.iter().filter(|member| member.is_controllers)) {
            index.insert(self.namespace, member.version.object.clone());
        }
        index
    }

    /// The writes that turn `state` into the later manifests. What only the earlier ones have is deleted.
    pub fn writes(&self, state: View<'_>, has_cluster: bool) -> Vec<Write> {
        let mut earlier: BTreeMap<_, _> = self.earlier.iter().map(|member| (member.key(), *member)).collect();
        let stored = |(kind, name): (Kind, &Text), earlier: Option<&Member>| {
            let labels = earlier.map(|member| member.version.labels.clone()).unwrap_or_default();
            Some(Version { object: state.get(&Key::new(kind, self.namespace, name))?, labels })
        };
        let mut writes = Vec::new();
        for member in &self.later {
            let (old, new) = (stored(member.key(), earlier.remove(&member.key())), member.version.clone());
            match old {
                _ if member.is_controllers => {}
                Some(old) => writes.push(Write::Update { new: over(&old.object, new), old }),
                None => writes.push(Write::Create(new)),
            }
        }
        let deleted = earlier.into_values().filter(|it| !it.is_controllers).filter_map(|it| stored(it.key(), Some(it)));
        writes.extend(deleted.map(|old| Write::Delete { old, orphan_dependents: false }));
        for (key, [earlier, later]) in &self.neighbours {
            let object = |member: &Member| {
                let gap = if self.uncertain.contains(key) {
                    Some(member.may_be_elsewhere())
                } else {
                    self.patch_of(member).cloned()
                };
                let is_copied = |it: &&Release| {
                    it.copies.as_ref() == Some(&key.name) && it.may_reach(self.set.stated(self.namespace))
                };
                match (
                    gap,
                    self.set.releases.iter().filter(|_| key.kind.purpose() == Purpose::Workload).find(is_copied),
                ) {
                    (Some(gap), _) => member.in_doubt(&gap, Fact::OtherObjects),
                    (None, Some(canary)) => member.in_doubt(&canary.gap, Fact::NoOtherSource),
                    (None, None) => member.version.object.clone(),
                }
            };
            writes.extend(Write::between(
                if has_cluster { state.get(key) } else { earlier.map(object) },
                later.map(object),
            ));
        }
        writes
    }

    /// Whether it is outside any kustomization.
    pub fn is_plain(&self) -> bool {
        self.area.application.is_none()
    }

    /// The newest manifest of a workload or a referrer.
    pub fn neighbour(&self, key: &Key) -> Option<&'a Member> {
        self.neighbours.get(key).and_then(|[earlier, later]| later.or(*earlier))
    }

    pub(super) fn earlier_member(&self, object: &Object) -> Option<&'a Member> {
        let mut group = object.service_name().into_iter().flat_map(|name| of_group(&self.earlier, name)).copied();
        group
            .find(|it| it.key() == (object.kind(), &object.meta().name))
            .or_else(|| self.neighbours.get(&object.key(""))?[0])
    }

    /// The manifests of one Service's group, before the change and after it.
    pub fn group(&self, name: &Text) -> impl Iterator<Item = &'a Member> {
        of_group(&self.later, name).iter().chain(of_group(&self.earlier, name)).copied()
    }

    /// If these backends have no Service: the selectorless Services that nothing feeds, and that are written in one file
    /// or one kustomize application with them. They are given as they were and as they will be.
    pub fn unfed_services(&self, name: &Text) -> [Vec<Arc<Service>>; 2] {
        [&self.earlier, &self.later].map(|members| {
            let backends = of_group(members, name);
            let Some(first) = backends.first().filter(|it| it.key().0 != Kind::Service && !has_variable(name)) else {
                return Vec::new();
            };
            let unfed = |group: &[&Member]| {
                let Object::Service(service) = &group[0].version.object else { return None };
                let is_unfed = group.len() == 1 && service.needs_written_backends() && !service.ports.is_empty();
                let is_beside = !self.is_plain() || group[0].path() == first.path();
                (is_beside && is_unfed && !has_variable(&service.meta.name)).then(|| Arc::clone(service))
            };
            members.chunk_by(|a, b| a.group == b.group).filter_map(unfed).collect()
        })
    }

    /// The manifest to show for a finding. Of two sides that do not fit, that is one which the change touches.
    pub fn subject_of(&self, finding: &Finding) -> Option<&'a Member> {
        let is_subject = |member: &&Member| member.key() == (finding.object().kind, &finding.object().name);
        let best = |members: &[&'a Member]| {
            let group = of_group(members, &finding.service).iter().copied();
            group.min_by_key(|member| (!is_subject(member), member.key().0))
        };
        let (was, is) = (best(&self.earlier), best(&self.later));
        let group = (is.or(was), was.map(|it| &it.version) != is.map(|it| &it.version));
        let of_side = |key: &Key| {
            let [was, is] = self.neighbours.get(key)?.map(|side| side.map(|it| &it.version));
            Some((self.neighbour(key), was != is))
        };
        let candidates =
            of_side(finding.object()).into_iter().chain([group]).chain(finding.sides.iter().filter_map(of_side));
        let found = candidates.filter_map(|(member, is_changed)| Some((member?, is_changed))).min_by_key(|it| !it.1);
        // A slice with no label, or one that leaves a Service, is judged outside the group that it is kept in.
        found.map(|(member, _)| member).or_else(|| self.later.iter().chain(&self.earlier).copied().find(is_subject))
    }
}

fn of_group<'s, 'a>(members: &'s [&'a Member], name: &Text) -> &'s [&'a Member] {
    let rest = &members[members.partition_point(|member| member.group < *name)..];
    &rest[..rest.partition_point(|member| member.group == *name)]
}

/// What an object keeps when a manifest is applied over it: its UID, and so its dependents, and what the server has set.
fn over(old: &Object, mut new: Version) -> Version {
    match (old, &mut new.object) {
        (Object::Service(old), Object::Service(new)) => {
            let new = Arc::make_mut(new);
            new.meta.uid = old.meta.uid;
            if new.cluster_ips().next().is_none() && !new.is_external_name() {
                (new.ipv4, new.ipv6) = (old.ipv4, old.ipv6.clone());
            }
        }
        (Object::Endpoints(old), Object::Endpoints(new)) => {
            let new = Arc::make_mut(new);
            new.meta.uid = old.meta.uid;
            if new.subsets == old.subsets {
                new.written_at = old.written_at;
            }
        }
        (Object::Slice(old), Object::Slice(new)) => Arc::make_mut(new).meta.uid = old.meta.uid,
        _ => {}
    }
    new
}
