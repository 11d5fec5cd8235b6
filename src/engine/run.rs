//! Running the rules over one case.

use std::collections::BTreeMap;

use compact_str::ToCompactString as _;
use strum::VariantArray;

use super::Origin;
use crate::config::Config;
use crate::model::text::listed;
use crate::model::{
    Action, Fact, Finding, Gap, Key, Kind, Meta, Object, Purpose, Reads, Referral, RuleId, ServicePort, Severity,
    Violation, Write,
};
use crate::rules::{Case, Check, Rule, Scope};
use crate::traffic::missing_from_endpoints;

/// Runs the check that `pick` gives of each rule that is on. Each violation comes with its rule's configured action.
pub fn rules(config: &Config, case: &Case<'_>, pick: impl Fn(&Rule) -> Option<Check>) -> Vec<(Violation, Action)> {
    let mut found = Vec::new();
    if case.after.stored.is_api_server() {
        return found;
    }
    let is_reported = |violation: &Violation| !(config.overrides.annotation && is_allowed(case, violation));
    for id in RuleId::VARIANTS {
        let Some(check) = pick(id.rule()) else { continue };
        let Some(action) = config.action(*id, id.rule().default) else { continue };
        found.extend(check(case).into_iter().filter(is_reported).map(|it| (with_context(case, it), action)));
    }
    found
}

pub fn is_any_on(config: &Config, picks: impl Fn(&Rule) -> bool) -> bool {
    RuleId::VARIANTS.iter().any(|id| picks(id.rule()) && config.action(*id, id.rule().default).is_some())
}

/// Whether these writes are to anything that the rule looks at. Unless a Service is judged whole, a write to it hears
/// about a link only if it changes that link.
pub fn concerns(rule: &Rule, writes: &[&Write], is_whole: bool) -> bool {
    writes.iter().any(|write| match (write.neighbour(), rule.scope) {
        (Some(versions), Scope::Workloads) => versions.into_iter().flatten().any(|it| it.template.is_some()),
        (Some(versions), _) => versions.into_iter().flatten().any(|it| {
            (rule.facts.has(Fact::References) && (!it.references.is_empty() || it.grant().is_some()))
                || (rule.facts.has(Fact::Readers) && it.references.iter().any(|it| !it.reads.may_be_traffic()))
        }),
        (None, Scope::Workloads) => write.service().is_some() && (is_whole || write.changes_selection()),
        (None, Scope::Referrers) => write.object().kind() == Kind::Service && (is_whole || write.changes_links()),
        (None, Scope::Object | Scope::Group) => true,
    })
}

/// Whether a gap is worth printing although it holds nothing back. At a write, that is only if a rule which is on
/// could have found something in what is missing.
pub fn may_hide_a_finding(config: &Config, gap: &Gap, case: &Case<'_>, origin: Origin<'_>) -> bool {
    let Some(purpose) = gap.kind().map(Kind::purpose).filter(|_| matches!(origin, Origin::Review { .. })) else {
        return !gap.is_ordinary;
    };
    let runs = |fact: Fact| is_any_on(config, |rule| rule.facts.has(fact) && concerns(rule, case.writes, false));
    // A new Service breaks no reference, and only monitors go by its labels.
    let may_break_reference = || match (case.before.service(), case.service()) {
        (Some(old), Some(new)) => old.ports != new.ports || (purpose == Purpose::Monitor && old.labels != new.labels),
        (old, _) => old.is_some(),
    };
    let is_written = || case.writes.iter().any(|write| Some(write.object().key("")) == gap.only_about);
    let hides_backends = || {
        let is_cause = |write: &&Write| {
            matches!(
                (write, write.object()),
                (Write::Delete { .. }, Object::Endpoints(_)) | (Write::Create(_), Object::Slice(_))
            )
        };
        case.writes.iter().any(is_cause)
            && case.service().is_some()
            && missing_from_endpoints(case.after, None).is_some()
    };
    !gap.is_ordinary
        && match purpose {
            Purpose::Member => true,
            Purpose::Workload | Purpose::Pods => runs(Fact::Selection),
            Purpose::Reader => case.service().is_some_and(|it| it.headless) && hides_backends() && runs(Fact::Readers),
            Purpose::Monitor if hides_backends() => runs(Fact::Readers),
            Purpose::Monitor | Purpose::Router | Purpose::RouterSetting | Purpose::ApiCaller => {
                (may_break_reference() || is_written()) && runs(Fact::References)
            }
        }
}

/// An object of the case, as the writes leave it, or else as it was.
pub fn meta_of<'c>(case: &Case<'c>, key: &Key) -> Option<&'c Meta> {
    let group = &case.after.stored;
    let stored = match key.kind {
        Kind::EndpointSlice => group.slices.iter().map(|slice| &slice.meta).find(|meta| meta.name == key.name),
        kind if kind.is_member() => group.owner(kind),
        _ => [case.links, case.links_before].into_iter().find_map(|links| {
            let mut workloads = links.selected.iter().chain(&links.nearby).map(|it| &it.object);
            let workload = || workloads.find(|it| it.kind == key.kind && it.meta.name == key.name);
            Some(&links.referrals_of(key).first().map(|it| &it.referrer).or_else(workload)?.meta)
        }),
    };
    let mut written = case.writes.iter().map(|write| write.object());
    stored.or_else(|| written.find(|object| object.key(&group.namespace) == *key).map(Object::meta))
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

/// Says what the violation assumes and, where requests fail, whose they are.
fn with_context(case: &Case<'_>, mut violation: Violation) -> Violation {
    if violation.facts.has(Fact::Proxy) && case.traffic.rests_on_assumed_proxy() {
        violation.message += " (this assumes kube-proxy, as the DaemonSets cannot be read to look for Cilium)";
    }
    let names_referrer = violation.facts.has(Fact::References) || violation.facts.has(Fact::Readers);
    if violation.severity == Severity::Critical && !names_referrer {
        let is_failing =
            |port: &&ServicePort| violation.subject.ports.binary_search(&port.port.to_compact_string()).is_ok();
        let failing: Vec<_> =
            case.service().into_iter().flat_map(|service| &*service.ports).filter(is_failing).collect();
        let needs_traffic = |it: &&Referral| {
            it.referrer.kind.purpose() != Purpose::Reader
                && !matches!(it.reference().reads, Reads::Dns | Reads::Nothing | Reads::PossiblyEndpoints)
                && (failing.is_empty() || failing.iter().any(|port| it.reference().uses(port)))
        };
        let mut affected: Vec<_> = case.links.references().filter(needs_traffic).map(|it| &it.referrer).collect();
        affected.dedup_by(|a, b| std::sync::Arc::ptr_eq(a, b));
        if !affected.is_empty() {
            let names = listed(affected.iter().map(|it| it.seen_from(&violation.namespace)));
            violation.message = format!("{}; this affects {names}", violation.message);
        }
    }
    violation
}

/// Says each thing about one Service once. Of a rule and one that it [repeats](Rule::repeats), the one with the
/// stronger decision speaks. In a tie that is the first for a change, and the second for a state.
pub fn deduplicate(mut findings: Vec<Finding>, is_change: bool) -> Vec<Finding> {
    let repeating = findings.iter().filter_map(|it| Some((it.rule.rule().repeats?, (it.rule, it.decision))));
    let repeating: BTreeMap<_, _> = repeating.collect();
    let loser = |finding: &Finding| {
        let (rule, decision) = repeating.get(&finding.rule)?;
        Some(if (*decision, is_change) > (finding.decision, false) { finding.rule } else { *rule })
    };
    let losers: Vec<_> = findings.iter().filter_map(loser).collect();
    findings.retain(|it| !losers.contains(&it.rule));
    order(&mut findings);
    findings
}

/// Of two findings about one subject, the one with the stronger decision stays.
pub fn order(findings: &mut Vec<Finding>) {
    findings.sort_by(|a, b| a.identity().cmp(&b.identity()).then(b.decision.cmp(&a.decision)));
    findings.dedup_by(|a, b| a.identity() == b.identity());
}
