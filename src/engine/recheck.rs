//! Which findings a stale index could have led to, and what has to be read live to confirm them.
//!
//! Reviews, standing findings and commands all confirm alike: they read this, lay it over their index, and evaluate once more.

use super::change::groups_of;
use super::{Engine, Evaluation, decide, run};
use crate::index::{ReadSet, View};
use crate::model::{Decision, Evidence, Fact, Finding, Gap, Kind, Object, Purpose, Service, Severity, Strength, Write};
use crate::rules::Scope;

/// A review takes any further workloads and referrers from the index.
const MAX_NEIGHBOURS: usize = 8;

impl Finding {
    /// A wrong denial, a warning about an object that is not missing, or one that pods may refute.
    pub fn is_doubtful(&self) -> bool {
        let least = if self.decision == Decision::Deny { Evidence::Presence } else { Evidence::Absence };
        self.evidence >= least || self.facts.has(Fact::Selection)
    }
}

impl Evaluation {
    /// What has to be read before this answer to a review can be given. Most reviews need nothing.
    pub fn to_confirm_write(&self, engine: &Engine<'_>, view: View<'_>, namespace: &str, write: &Write) -> ReadSet {
        let (mut read, mut neighbours) = (ReadSet::default(), 0);
        for finding in self.findings.iter().filter(|finding| finding.is_doubtful()) {
            add_group(&mut read, view, finding, write.service().map(|(_, new)| new));
            for side in
                finding.sides.iter().filter(|side| is_listed_neighbour(side.kind)).take(MAX_NEIGHBOURS - neighbours)
            {
                neighbours += usize::from(read.add_side(side));
            }
            if matches!(finding.rule.rule().scope, Scope::Object | Scope::Group) {
                read.append(&mut members_to_read(view, namespace, write));
            }
        }
        // Pods that no workload makes are in no index.
        let looks_at_pods = || run::is_any_on(engine.config, |rule| rule.scope == Scope::Workloads);
        if let Some((old, new)) = write.service().filter(|_| write.changes_selection() && looks_at_pods()) {
            read.pods.insert((namespace.into(), new.selector.clone()));
            read.add(namespace, &new.meta.name, old.map(|_| Kind::EndpointSlice).as_slice());
        }
        if !matches!(write.object(), Object::Slice(_)) {
            // The request has it.
            read.objects.remove(&write.object().key(namespace));
        }
        read
    }

    /// What has to be read before these findings about a state can be shown: the objects of those that `is_doubted`
    /// picks, and the Event of each that is weak or may turn out to be.
    pub fn to_confirm_state(&self, view: View<'_>, is_doubted: impl Fn(&Finding) -> bool) -> ReadSet {
        let (mut read, all) = (ReadSet::default(), || self.findings.iter().chain(&self.withheld));
        for finding in all().filter(|it| (it.severity > Severity::Info || it.is_doubtful()) && is_doubted(it)) {
            if finding.facts.has(Fact::PodStatus) {
                let service = view.service(&finding.namespace, &finding.service);
                read.pods.extend(service.map(|it| (finding.namespace.clone(), it.selector.clone())));
                continue;
            }
            add_group(&mut read, view, finding, None);
            finding.sides.iter().filter(|side| is_listed_neighbour(side.kind)).for_each(|side| _ = read.add_side(side));
            if finding.facts.has(Fact::OtherPods) {
                read.add_all_pods(&finding.namespace);
                read.add_workloads(&finding.namespace);
            }
        }
        let may_be_weak = |it: &&Finding| it.strength != Strength::Strong || it.facts.has(Fact::OtherPods);
        let with_events = self
            .findings
            .iter()
            .filter(may_be_weak)
            .chain(&self.weak)
            .chain(self.withheld.iter().filter(|it| is_doubted(it)));
        read.events.extend(with_events.filter_map(|it| view.event_of(it)));
        read.with_lists()
    }

    /// What may be said of a write when the live read has failed for the findings that `is_unconfirmed` picks.
    pub fn unconfirmed(mut self, why: Gap, is_unconfirmed: impl Fn(&Finding) -> bool) -> Self {
        let is_doubtful = |finding: &Finding| finding.is_doubtful() && is_unconfirmed(finding);
        let count = self.findings.len();
        self.findings.retain(|finding| finding.decision == Decision::Deny || !is_doubtful(finding));
        for finding in self.findings.iter_mut().filter(|finding| is_doubtful(finding)) {
            decide::demote(finding, Decision::UnconfirmedDeny);
        }
        // An unconfirmed denial says so itself. Pods can show what no template does.
        if self.findings.len() < count || why.kind() == Some(Kind::Pod) {
            self.gaps.insert(why.into());
        }
        self
    }
}

/// The groups that a write to a member is judged in, and the owners that it names.
pub fn members_to_read(view: View<'_>, namespace: &str, write: &Write) -> ReadSet {
    let mut read = ReadSet::default();
    if write.neighbour().is_none() {
        groups_of(view, namespace, write).for_each(|name| read.add(namespace, name, &Kind::MEMBERS));
    }
    for owner in write.slice().into_iter().flat_map(|(_, new)| &new.owners) {
        read.add(namespace, &owner.name, owner.kind.as_slice());
    }
    read
}

fn is_listed_neighbour(kind: Kind) -> bool {
    !matches!(kind.purpose(), Purpose::Member | Purpose::Pods)
}

/// `written` is the Service of a review, which no index has yet.
fn add_group(read: &mut ReadSet, view: View<'_>, finding: &Finding, written: Option<&Service>) {
    let (namespace, name) = (&finding.namespace, &finding.service);
    match finding.rule.rule().scope {
        Scope::Workloads => {
            read.add(namespace, name, &[Kind::Service, Kind::EndpointSlice]);
            read.pods
                .extend(written.or(view.service(namespace, name)).map(|it| (namespace.clone(), it.selector.clone())));
        }
        Scope::Referrers if !finding.facts.has(Fact::NoBackends) => read.add(namespace, name, &[Kind::Service]),
        Scope::Object | Scope::Group | Scope::Referrers => {
            read.add(namespace, name, &Kind::MEMBERS);
            read.objects.extend(finding.sides.iter().filter(|side| side.kind == Kind::Service).cloned());
            for owner in view.group(namespace, name).slices.iter().flat_map(|slice| &slice.owners) {
                read.add(namespace, &owner.name, owner.kind.as_slice());
            }
        }
    }
}
