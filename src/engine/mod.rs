//! Forecast, then judge: runs the rules over groups and weighs what they find.
//!
//! Everything here is synchronous, with no I/O and no clock. Callers differ only in where the [`Index`] comes from.

mod promises;
mod verdict;

use std::collections::{BTreeMap, HashMap};

use smallvec::SmallVec;
use strum::VariantArray;

pub use self::verdict::{Request, Unchecked, Verdict};
use crate::config::Config;
use crate::forecast::Forecast;
use crate::index::Index;
use crate::model::{Finding, Group, Link, Meta, Mode, Object, RuleId, Text, Write};
use crate::rules::{ApiBackend, Case, Scope};

/// The Services that the API server calls, by namespace and name.
pub type ApiBackends = HashMap<(Text, Text), ApiBackend>;

#[derive(Clone, Copy, Debug)]
pub struct Engine<'a> {
    pub config: &'a Config,
    pub index: &'a Index,
}

impl Engine<'_> {
    /// Judges writes to one namespace as if they were made at once, over what the index holds.
    pub fn judge(&self, namespace: &str, writes: &[Write], mode: Mode) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (name, writes) in self.by_group(namespace, writes) {
            let mut group = self.group(namespace, name, &writes);
            // The request knows better than the cache what the written object was.
            for write in &writes {
                match write.old_object() {
                    Some(old) => group.insert(old),
                    None => group.remove(write.object()),
                }
            }
            let before = Forecast::of(group);
            let after = before.after(&writes);
            let case = Case { before: &before, after: &after, writes: &writes, standing: false, api_backend: None };
            let mut found = self.run(&case);
            promises::keep(self, &case, mode, &mut found);
            findings.append(&mut found);
        }
        tidy(findings, RuleId::SkipMirrorRequired)
    }

    /// Judges what a namespace holds, with each rule's configured action.
    pub fn audit(&self, namespace: &str, api_backends: &ApiBackends) -> Vec<Finding> {
        let writes: Vec<_> = self.index.objects(namespace).map(|object| Write::unchanged(object.into())).collect();
        let mut findings = Vec::new();
        for (name, writes) in self.by_group(namespace, &writes) {
            let forecast = Forecast::of(self.group(namespace, name, &writes));
            let api_backend = api_backends.get(&(namespace.into(), name.into()));
            findings.append(&mut self.run(&Case {
                before: &forecast,
                after: &forecast,
                writes: &writes,
                standing: true,
                api_backend,
            }));
        }
        tidy(findings, RuleId::DuplicateSlices)
    }

    /// The names of the groups that judging this write looks at.
    pub fn related<'w>(&self, namespace: &str, write: &'w Write) -> Vec<&'w str> {
        let owners = write.slice().into_iter().flat_map(|(_, new)| &new.owners).filter(|owner| owner.kind.is_some());
        let mut names: Vec<_> =
            self.homes(namespace, write, &[]).into_iter().chain(owners.map(|owner| owner.name.as_str())).collect();
        names.sort_unstable();
        names.dedup();
        names.retain(|name| !name.is_empty());
        names
    }

    fn by_group<'w>(&self, namespace: &str, writes: &'w [Write]) -> BTreeMap<&'w str, SmallVec<[&'w Write; 4]>> {
        let mut groups: BTreeMap<_, SmallVec<_>> = BTreeMap::new();
        for write in writes {
            for name in self.homes(namespace, write, writes) {
                groups.entry(name).or_default().push(write);
            }
        }
        groups
    }

    /// The groups that a write concerns: two when a slice moves. A slice with no label is judged with the Service that
    /// it seems meant for, or else in a group with no name.
    fn homes<'w>(&self, namespace: &str, write: &'w Write, alongside: &[Write]) -> SmallVec<[&'w str; 2]> {
        let is_selectorless = |name: &&Text| {
            let written =
                || alongside.iter().filter_map(Write::service).map(|(_, new)| new).find(|new| new.meta.name == *name);
            self.index.service(namespace, name).or_else(written).is_some_and(|service| !service.has_selector)
        };
        let home = match write.object().as_slice().map(|slice| &slice.link) {
            Some(Link::Unlinked(candidates)) => candidates.iter().find(is_selectorless),
            _ => write.object().service_name(),
        };
        let former = write.old_object().and_then(Object::service_name).filter(|former| Some(*former) != home);
        [home.map_or("", Text::as_str)].into_iter().chain(former.map(Text::as_str)).collect()
    }

    fn group(&self, namespace: &str, name: &str, writes: &[&Write]) -> Group {
        let mut group = self.index.group(namespace, name);
        let owners = writes.iter().filter_map(|write| write.slice()).flat_map(|(_, new)| &new.owners);
        for owner in owners.filter(|owner| !self.index.is_partial() && owner.name != name) {
            let exists = |kind| {
                self.index.get(namespace, kind, &owner.name).is_some_and(|found| found.meta().uid == Some(owner.uid))
            };
            if !owner.kind.is_none_or(exists) {
                group.absent_owners.push(owner.uid);
            }
        }
        group
    }

    /// Runs every rule that is on, and gives each finding its configured action.
    fn run(&self, case: &Case<'_>) -> Vec<Finding> {
        let mut findings = Vec::new();
        if case.after.stored.is_api_server() {
            return findings;
        }
        for id in RuleId::VARIANTS.iter().filter(|id| id.rule().applies_to(case)) {
            let Some(action) = self.config.action(*id, id.rule().default) else { continue };
            let found = (id.rule().check)(case).into_iter().filter(|finding| !self.is_allowed(case, finding));
            findings.extend(found.map(|finding| Finding { action, ..finding }));
        }
        findings
    }

    /// Whether a `sliceguard.io/allow` annotation covers the finding.
    fn is_allowed(&self, case: &Case<'_>, finding: &Finding) -> bool {
        let allows = |meta: &Meta| meta.allow.contains(finding.rule);
        let covers = |object: &Object| {
            let is_subject = || object.kind() == finding.kind && object.meta().name == finding.name;
            allows(object.meta()) && (finding.rule.rule().scope == Scope::Group || is_subject())
        };
        self.config.overrides.annotation
            && (case.writes.iter().any(|write| covers(write.object()))
                || case.after.stored.objects().any(|object| covers(&object))
                || case.written_service().is_some_and(|(_, service)| allows(&service.meta)))
    }
}

/// Orders the findings and says each thing once. `skip-mirror-required` and `duplicate-slices` describe the same split
/// of traffic, so only the one with the stronger action speaks, and `preferred` in a tie.
fn tidy(mut findings: Vec<Finding>, preferred: RuleId) -> Vec<Finding> {
    let is_split = |finding: &Finding| matches!(finding.rule, RuleId::SkipMirrorRequired | RuleId::DuplicateSlices);
    let weight = |finding: &Finding| (finding.action, finding.would_deny, finding.rule == preferred);
    let mut strongest = BTreeMap::new();
    for finding in findings.iter().filter(|finding| is_split(finding)) {
        let best = strongest.entry(finding.service.clone()).or_insert(weight(finding));
        *best = weight(finding).max(*best);
    }
    findings.retain(|finding| !is_split(finding) || strongest[&finding.service] == weight(finding));
    findings.sort_by(|a, b| a.identity().cmp(&b.identity()).then(b.action.cmp(&a.action)));
    findings.dedup_by(|a, b| a.identity() == b.identity());
    findings
}

#[cfg(test)]
mod tests;
