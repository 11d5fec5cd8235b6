//! Running the rules over groups.

use std::collections::BTreeMap;

use smallvec::SmallVec;
use strum::VariantArray;

use super::{ApiBackends, promises};
use crate::config::Config;
use crate::forecast::Forecast;
use crate::model::{Action, Finding, Group, Meta, Mode, Object, RuleId, Write};
use crate::rules::{Case, Scope};

/// Groups, sorted by name, each with the writes that concern it.
#[derive(Debug)]
pub struct Docket<'w>(pub(super) Vec<(Group, SmallVec<[&'w Write; 4]>)>);

impl Docket<'_> {
    /// How many addresses and ports there are to compare.
    pub fn size(&self) -> usize {
        let of_group = |(group, writes): &(Group, SmallVec<[&Write; 4]>)| {
            group.size() + writes.iter().map(|write| write.object().size()).sum::<usize>()
        };
        self.0.iter().map(of_group).sum()
    }

    /// Judges the writes as if they were made at once.
    pub fn judge(self, config: &Config, mode: Mode) -> Vec<Finding> {
        let befores: Vec<_> = self.0.into_iter().map(|(group, writes)| (Forecast::of(group), writes)).collect();
        let before_of = |name: &str| {
            befores
                .binary_search_by(|(before, _)| before.stored.name.as_str().cmp(name))
                .ok()
                .map(|place| &befores[place].0)
        };
        let mut findings = Vec::new();
        for (before, writes) in &befores {
            let after = before.after(writes);
            let case = Case { before, after: &after, writes, standing: false, api_backend: None };
            let mut found = run(config, &case);
            if found.iter().any(|finding| finding.action == Action::Deny) {
                // A slice that moves brings along what it drew in its former group.
                let former = writes
                    .iter()
                    .filter_map(|write| write.old_object()?.service_name())
                    .filter(|name| *name != case.name());
                let groups = [before].into_iter().chain(former.filter_map(|name| before_of(name)));
                let already_there: Vec<_> = groups.flat_map(|before| drawn_before(config, before, writes)).collect();
                promises::keep(config, &case, mode, &already_there, &mut found);
            }
            findings.append(&mut found);
        }
        tidy(findings, RuleId::SkipMirrorRequired)
    }

    pub(super) fn judge_as_they_stand(self, config: &Config, api_backends: &ApiBackends) -> Vec<Finding> {
        let judge = |(group, writes): (Group, SmallVec<[&Write; 4]>)| {
            let api_backend = api_backends.get(&(group.namespace.clone(), group.name.clone()));
            let forecast = Forecast::of(group);
            run(config, &Case { before: &forecast, after: &forecast, writes: &writes, standing: true, api_backend })
        };
        tidy(self.0.into_iter().flat_map(judge).collect(), RuleId::DuplicateSlices)
    }
}

/// The findings about a group, and about the written slices that belonged to none, before the writes.
fn drawn_before(config: &Config, before: &Forecast, writes: &[&Write]) -> Vec<Finding> {
    let unlinked = writes.iter().filter_map(|write| write.old_object()).filter(|old| old.service_name().is_none());
    let standing: Vec<_> =
        before.stored.objects().chain(unlinked.cloned()).map(|object| Write::unchanged(object.into())).collect();
    run(config, &Case { before, after: before, writes: &Vec::from_iter(&standing), standing: true, api_backend: None })
}

/// Runs every rule that is on, and gives each finding its configured action.
fn run(config: &Config, case: &Case<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    if case.after.stored.is_api_server() {
        return findings;
    }
    for id in RuleId::VARIANTS.iter().filter(|id| id.rule().applies_to(case)) {
        let Some(action) = config.action(*id, id.rule().default) else { continue };
        let found = (id.rule().check)(case)
            .into_iter()
            .filter(|finding| !(config.overrides.annotation && is_allowed(case, finding)));
        findings.extend(found.map(|finding| Finding { action, ..finding }));
    }
    findings
}

/// Whether a `sliceguard.io/allow` annotation covers the finding.
fn is_allowed(case: &Case<'_>, finding: &Finding) -> bool {
    let allows = |meta: &Meta| meta.allow.contains(finding.rule);
    let covers = |object: &Object| {
        let is_subject = || object.kind() == finding.kind && object.meta().name == finding.name;
        allows(object.meta()) && (finding.rule.rule().scope == Scope::Group || is_subject())
    };
    case.writes.iter().any(|write| covers(write.object()))
        || case.after.stored.objects().any(|object| covers(&object))
        || case.written_service().is_some_and(|(_, service)| allows(&service.meta))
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
