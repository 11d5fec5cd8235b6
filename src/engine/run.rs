//! Running the rules over one case.

use std::collections::BTreeMap;

use compact_str::ToCompactString as _;
use strum::VariantArray;

use crate::config::Config;
use crate::model::text::listed;
use crate::model::{
    Action, Fact, Finding, Key, Kind, Meta, Object, Purpose, Reads, Referral, RuleId, ServicePort, Severity, Violation,
    Write,
};
use crate::rules::{Case, Check, Rule, Scope};

/// Runs the check that `pick` gives of each rule that is on. Each violation comes with its rule's configured action.
pub fn rules(config: &Config, case: &Case<'_>, pick: impl Fn(&Rule) -> Option<Check>) -> Vec<(Violation, Action)> {
    let mut found = Vec::new();
    if case.after.stored.is_api_server() {
        return found;
    }
    let is_reported = |violation: &Violation| !(config.overrides.annotation && is_allowed(case, violation));
    for id in RuleId::VARIANTS {
        let rule = id.rule();
        // Templates alone do not show the pods of an operator, nor an injected sidecar.
        let is_blind = rule.scope == Scope::Workloads && case.path.unseen.contains(Kind::Pod);
        let Some(check) = pick(rule).filter(|_| !is_blind) else { continue };
        let Some(action) = config.action(*id, rule.default) else { continue };
        found.extend(check(case).into_iter().filter(is_reported).map(|it| (with_affected(case, it), action)));
    }
    found
}

/// Whether these writes are to anything that the rule looks at.
pub fn concerns(rule: &Rule, writes: &[&Write], is_review: bool) -> bool {
    writes.iter().any(|write| match (write.neighbour(), rule.scope) {
        (Some(versions), Scope::Workloads) => versions.into_iter().flatten().any(|it| it.template.is_some()),
        (Some(versions), _) => {
            rule.facts.has(Fact::References) && versions.into_iter().flatten().any(|it| !it.references.is_empty())
        }
        (None, Scope::Workloads) => write.service().is_some() && (!is_review || write.changes_selection()),
        (None, Scope::Referrers) => write.object().kind() == Kind::Service && (!is_review || write.changes_links()),
        (None, Scope::Object | Scope::Group) => true,
    })
}

/// An object of the case, as the writes leave it, or else as it was.
pub fn meta_of<'c>(case: &Case<'c>, key: &Key) -> Option<&'c Meta> {
    let (group, mut written) = (&case.after.stored, case.writes.iter().map(|write| write.object()));
    let stored = || match key.kind {
        Kind::EndpointSlice => group.slices.iter().map(|slice| &slice.meta).find(|meta| meta.name == key.name),
        kind if kind.is_member() => group.owner(kind),
        _ => {
            let neighbours = [case.path, case.path_before].into_iter().flat_map(|path| {
                let workloads = path.selected.iter().chain(&path.nearby).map(|it| &it.object);
                workloads.chain(path.referrals.iter().map(|it| &it.referrer))
            });
            neighbours.into_iter().find(|it| it.meta.name == key.name && it.key() == *key).map(|it| &it.meta)
        }
    };
    written.find(|object| object.key(&group.namespace) == *key).map(Object::meta).or_else(stored)
}

/// Whether a `sliceguard.io/allow` annotation covers the violation: on its object, on its Service or, for a rule about
/// more than one object, on any of those.
fn is_allowed(case: &Case<'_>, violation: &Violation) -> bool {
    let allows = |meta: &Meta| meta.allow.contains(violation.rule);
    let any_allows = || {
        let mut written = case.writes.iter().map(|write| write.object()).filter(|it| it.kind().is_member());
        written.any(|object| allows(object.meta()))
            || case.after.stored.objects().any(|object| allows(object.meta()))
            || violation.sides.iter().filter_map(|key| meta_of(case, key)).any(allows)
    };
    meta_of(case, violation.object()).is_some_and(allows)
        || case.written_service().is_some_and(|(_, service)| allows(&service.meta))
        || (violation.rule.rule().scope != Scope::Object && any_allows())
}

/// Where requests fail, says whose.
fn with_affected(case: &Case<'_>, mut violation: Violation) -> Violation {
    if violation.facts.has(Fact::Proxy) && case.traffic.rests_on_assumed_proxy() {
        violation.message += " (this assumes kube-proxy, as the DaemonSets cannot be read to look for Cilium)";
    }
    if violation.severity == Severity::Critical && !violation.facts.has(Fact::References) {
        let is_failing = |port: &&ServicePort| violation.subject.ports.contains(&port.port.to_compact_string());
        let failing: Vec<_> =
            case.service().into_iter().flat_map(|service| &service.ports).filter(is_failing).collect();
        let needs_traffic = |it: &&Referral| {
            it.referrer.kind.purpose() != Purpose::Reader
                && it.reference().reads != Reads::Dns
                && (failing.is_empty() || failing.iter().any(|port| it.reference().uses(port)))
        };
        let mut affected: Vec<_> = case.path.references().filter(needs_traffic).map(|it| &it.referrer).collect();
        affected.dedup();
        if !affected.is_empty() {
            let names = listed(affected.iter().map(|it| it.seen_from(&violation.namespace)));
            violation.message = format!("{}; this affects {names}", violation.message);
        }
    }
    violation
}

/// Orders the findings and says each thing once. Of a rule and one that it [repeats](Rule::repeats), the one with the
/// stronger decision speaks. In a tie that is the first for a change, and the second for a state.
pub fn deduplicate(mut findings: Vec<Finding>, is_change: bool) -> Vec<Finding> {
    let repeating = findings.iter().filter_map(|it| Some(((it.service.clone(), it.rule.rule().repeats?), it)));
    let repeating: BTreeMap<_, _> = repeating.map(|(key, it)| (key, (it.rule, it.decision))).collect();
    let mut losers = Vec::new();
    for finding in findings.iter().filter(|_| !repeating.is_empty()) {
        if let Some((rule, decision)) = repeating.get(&(finding.service.clone(), finding.rule)) {
            let loser = if (*decision, is_change) > (finding.decision, false) { finding.rule } else { *rule };
            losers.push((finding.service.clone(), loser));
        }
    }
    findings.retain(|it| !losers.iter().any(|(service, rule)| (service, *rule) == (&it.service, it.rule)));
    findings.sort_by(|a, b| a.identity().cmp(&b.identity()).then(b.decision.cmp(&a.decision)));
    findings.dedup_by(|a, b| a.identity() == b.identity());
    findings
}
