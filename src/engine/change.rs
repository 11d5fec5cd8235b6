//! One Service before and after some writes, and finding the Services that writes concern.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use smallvec::SmallVec;

use crate::index::{Lookup, Overlay, View};
use crate::model::{Gap, Group, Kind, Link, Neighbour, Object, Service, ServiceKey, ServiceLinks, Slice, Text, Write};

/// The writes that concern one Service.
pub type OwnWrites<'w> = SmallVec<[&'w Write; 4]>;

/// All that it takes to judge one Service. With no writes, it is the Service as it stands.
#[derive(Debug)]
pub struct ServiceChange<'w> {
    /// Before the writes.
    pub(super) group: Group,
    pub(super) links_before: ServiceLinks,
    /// `None` if the writes cannot change them.
    pub(super) links_after: Option<ServiceLinks>,
    pub(super) writes: OwnWrites<'w>,
    /// The slices with no label that seem meant for the Service, before the writes.
    pub(super) unlinked: Vec<Object>,
    /// The groups that a written slice leaves.
    pub(super) former_groups: Vec<Group>,
}

impl ServiceChange<'_> {
    pub fn none(view: View<'_>, namespace: &str, name: &str) -> Self {
        let mut group = view.group(namespace, name);
        let unlinked: Vec<_> = view.unlinked(namespace).filter(|it| service_of(view, namespace, it) == name).collect();
        let members: Vec<_> = group.objects().chain(unlinked.iter().cloned()).collect();
        note_absent_owners(&mut group, view, members.iter().filter_map(Object::as_slice));
        group.cluster_ips = view.cluster_ips_in(namespace, members.into_iter());
        let links_before = view.links(Lookup::of(namespace, name, view.service(namespace, name)));
        Self { group, links_before, links_after: None, writes: OwnWrites::new(), unlinked, former_groups: Vec::new() }
    }

    /// Before the writes.
    pub fn into_parts(self) -> (Group, ServiceLinks) {
        (self.group, self.links_before)
    }

    #[cfg(feature = "test-hooks")]
    pub fn links_after(&self) -> &ServiceLinks {
        self.links_after.as_ref().unwrap_or(&self.links_before)
    }

    /// Adds what only the source of the objects knows: its own gaps, and [`ServiceLinks::unfed_services`] before and after.
    pub fn add(&mut self, gaps: Vec<Arc<Gap>>, [unfed_before, unfed_after]: [Vec<Arc<Service>>; 2]) {
        let after = self.links_after.get_or_insert_with(|| self.links_before.clone());
        after.gaps.extend(gaps);
        (after.unfed_services, self.links_before.unfed_services) = (unfed_after, unfed_before);
    }

    /// How many addresses, ports and neighbours there are to compare.
    pub fn size(&self) -> usize {
        let written: usize = self.writes.iter().map(|write| write.object().size()).sum();
        self.group.size() + self.links_before.size() + self.links_after.as_ref().map_or(0, ServiceLinks::size) + written
    }
}

/// Writes that are made at once.
#[derive(Debug)]
pub struct Writes<'w> {
    /// That of the Services, Endpoints and slices among them.
    namespace: &'w str,
    all: &'w [Write],
    /// The writes know better than an index what their objects were and will be.
    olds: Overlay,
    news: Overlay,
}

impl<'w> Writes<'w> {
    pub fn new(namespace: &'w str, all: &'w [Write]) -> Self {
        let [olds, news] = [Write::old_object, Write::new_object].map(|side| {
            let mut overlay = Overlay::default();
            for write in all.iter().filter(|write| matches!(write.object(), Object::Service(_) | Object::Neighbour(_)))
            {
                overlay.replace(write.object().key(namespace), side(write));
            }
            overlay
        });
        Self { namespace, all, olds, news }
    }

    /// The Services that the writes concern. With `changed_links_only`, a workload or a referrer concerns only those
    /// whose links it changes, and otherwise all that it is linked to.
    pub fn services(&self, view: View<'_>, changed_links_only: bool) -> BTreeMap<ServiceKey, OwnWrites<'w>> {
        let (before, after) = (view.with(&self.olds), view.with(&self.news));
        let has_service = self.all.iter().any(|write| write.object().kind() == Kind::Service);
        let concerned = |neighbour: Option<&Neighbour>| -> BTreeSet<_> {
            let views = [Some(after), has_service.then_some(before)].into_iter().flatten();
            views.filter_map(|view| neighbour.map(|it| view.concerned(it))).flatten().collect()
        };
        let mut by_service = BTreeMap::<_, OwnWrites<'w>>::new();
        for write in self.all {
            let services = match write.neighbour() {
                Some(_) if changed_links_only && !write.changes_links() => continue,
                Some([Some(old), Some(new)])
                    if changed_links_only && !has_service && old.differs_only_in_labels(new) =>
                {
                    &after.selectors_of(old) ^ &after.selectors_of(new)
                }
                Some([old, new]) => &concerned(old) | &concerned(new),
                None => {
                    groups_of(after, self.namespace, write).map(|name| (self.namespace.into(), name.into())).collect()
                }
            };
            for service in services {
                by_service.entry(service).or_default().push(write);
            }
        }
        by_service
    }

    /// `views` are what the writes are laid over, before and after. They differ only in what is written elsewhere.
    pub fn change(
        &self,
        views: [View<'_>; 2],
        (namespace, name): &ServiceKey,
        writes: OwnWrites<'w>,
    ) -> ServiceChange<'w> {
        let (before, after) = (views[0].with(&self.olds), views[1].with(&self.news));
        let mut group = group_before(views[0], namespace, name, &writes);
        note_absent_owners(&mut group, views[0], writes.iter().filter_map(|write| write.slice()).map(|(_, new)| new));
        group.cluster_ips = after
            .cluster_ips_in(namespace, group.objects().chain(writes.iter().filter_map(|it| it.new_object().cloned())));
        let old_slices = || writes.iter().filter_map(|write| write.old_object()).filter(|old| old.as_slice().is_some());
        let unlinked = old_slices().filter(|old| old.service_name().is_none()).cloned().collect();
        let former_names = old_slices().filter_map(Object::service_name).filter(|former| *former != name);
        let former_groups = former_names.map(|former| group_before(views[0], namespace, former, &writes)).collect();

        let is_changed = writes
            .iter()
            .any(|it| it.old_object().is_some_and(|old| old.kind() == Kind::Service) && it.changes_links());
        let lookup = Lookup { is_changed, ..Lookup::of(namespace, name, group.service.as_deref()) };
        if writes.iter().all(|write| matches!(write.object(), Object::Endpoints(_) | Object::Slice(_))) {
            // What to do about Endpoints under a selector depends on whether it has a workload.
            let is_under_selector = group.selects_pods() && writes.iter().any(|write| write.endpoints().is_some());
            let links_before = if is_under_selector { before.links(lookup) } else { before.referrers(lookup) };
            return ServiceChange { group, links_before, links_after: None, writes, unlinked, former_groups };
        }
        let links_before = before.links(lookup);
        let service = after.service(namespace, name);
        let mut links = after.links(Lookup { service, earlier: &links_before.referrals, ..lookup });
        note_replacements(&mut links, before, namespace, &writes);
        // What is not known of a written object may be just what would keep it linked to the Service.
        links.gaps.extend(
            writes
                .iter()
                .filter_map(|write| write.new_object()?.as_neighbour()?.gap.clone())
                .filter(|it| it.only_about.is_some()),
        );
        ServiceChange { group, links_before, links_after: Some(links), writes, unlinked, former_groups }
    }
}

/// Marks the references that a written referrer brings in place of one that found its Service.
fn note_replacements(links: &mut ServiceLinks, before: View<'_>, namespace: &str, writes: &[&Write]) {
    fn counts(referrer: &Neighbour) -> BTreeMap<(&Text, &Text), u32> {
        let mut counts = BTreeMap::new();
        for (service, count) in referrer.references.iter().filter_map(|it| Some((it.named()?, it.count))) {
            *counts.entry(service).or_default() += count;
        }
        counts
    }

    let replacements = writes.iter().filter(|_| !links.referrals.is_empty()).filter_map(|write| {
        let [Some(old), Some(new)] = write.neighbour()? else { return None };
        let (formerly, now) = (counts(old), counts(new));
        let (&(_, dropped), _) = formerly.iter().find(|((there, name), count)| {
            *there == namespace && now.get(&(*there, *name)) < Some(*count) && before.service(there, name).is_some()
        })?;
        let added: BTreeSet<_> =
            now.iter().filter(|(key, count)| formerly.get(*key) < Some(*count)).map(|(key, _)| *key).collect();
        Some((new.key(), (dropped, added)))
    });
    let replacements: BTreeMap<_, _> = replacements.collect();
    for referral in links.referrals.iter_mut().filter(|_| !replacements.is_empty()) {
        let replacement = replacements.get(&referral.referrer.key());
        let is_added = |added: &BTreeSet<_>| referral.reference().named().is_some_and(|it| added.contains(&it));
        referral.replaces = replacement.filter(|(_, added)| is_added(added)).map(|(dropped, _)| Text::clone(dropped));
    }
}

/// The groups that a write to a member concerns: two when a slice moves.
pub(super) fn groups_of<'w>(
    view: View<'_>,
    namespace: &str,
    write: &'w Write,
) -> impl Iterator<Item = &'w str> + use<'w> {
    let own = service_of(view, namespace, write.object());
    let former = write.old_object().and_then(Object::service_name).map(Text::as_str).filter(|former| *former != own);
    [own].into_iter().chain(former)
}

/// A slice with no label is judged with the Service that it seems meant for, or else in a group with no name.
fn service_of<'o>(view: View<'_>, namespace: &str, member: &'o Object) -> &'o str {
    let is_selectorless = |name: &&Text| view.service(namespace, name).is_some_and(|service| !service.has_selector());
    let name = match member.as_slice().map(|slice| &slice.link) {
        Some(Link::Unlinked(candidates)) => candidates.iter().find(is_selectorless),
        _ => member.service_name(),
    };
    name.map_or("", Text::as_str)
}

fn group_before(view: View<'_>, namespace: &str, name: &str, writes: &[&Write]) -> Group {
    let mut group = view.group(namespace, name);
    for write in writes {
        match write.old_object() {
            Some(old) => group.insert(old),
            None => group.remove(write.object()),
        }
    }
    group
}

fn note_absent_owners<'s>(group: &mut Group, view: View<'_>, slices: impl Iterator<Item = &'s Slice>) {
    for owner in slices.flat_map(|slice| &slice.owners).filter(|owner| !group.is_unlisted && owner.name != group.name) {
        let may_exist = |kind: Kind| {
            view.group(&group.namespace, &owner.name).owner(kind).is_some_and(|found| found.uid == Some(owner.uid))
                || view.is_unreadable(&group.namespace, &owner.name)
        };
        if !owner.kind.is_none_or(may_exist) {
            group.absent_owners.push(owner.uid);
        }
    }
}
