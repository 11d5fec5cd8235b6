use std::collections::HashSet;
use std::sync::Arc;

use super::orphaned_slice::KEEP_THE_SELECTOR;
use super::{Case, Judges, Rule, Scope};
use crate::model::text::shown;
use crate::model::{Action, Basis, Finding, Kind, Manager, RuleId, SkipMirror, Slice};

pub const RULE: Rule = Rule {
    default: Action::Warn,
    judges: Judges::Both,
    scope: Scope::Group,
    summary: "Two managers feed one Service with what are, or were meant to be, the same backends.",
    page: include_str!("../../docs/rules/duplicate-slices.md"),
    check,
};

fn check(case: &Case<'_>) -> Vec<Finding> {
    if case.lacks_service() {
        return Vec::new();
    }
    beside_mirror(case).or_else(|| listed_twice(case)).into_iter().collect()
}

fn finding(case: &Case<'_>, message: String, fix: impl Into<String>) -> Finding {
    case.finding(RuleId::DuplicateSlices, Kind::Service, case.name(), message, fix).resting_on(Basis::Presence)
}

fn beside_mirror(case: &Case<'_>) -> Option<Finding> {
    let mirror = case.after.managed_by(&Manager::Mirror).next()?;
    let split = |other: &str| format!("the mirror of the Endpoints ({}) serves beside {other}", mirror.addresses());
    if let Some(slice) = case.after.hand_written().next() {
        let message = split(&format!("slice {} ({})", shown(&slice.meta.name), slice.addresses()));
        let fix = format!("once slices list every backend, end the mirror: {}", case.skip_mirror_command());
        let is_meant = case.after.mirrored().is_some_and(|endpoints| endpoints.skip_mirror == SkipMirror::False);
        let instead = "create the Endpoints with the label endpointslice.kubernetes.io/skip-mirror=true, or label the stored ones first";
        return Some(
            finding(case, message, fix).advisory_if(is_meant || case.is_replacing_mirror()).if_refused(instead),
        );
    }
    case.after.orphans().find(|slice| !slice.is_empty())?;
    let found = if case.after.leftover_endpoints().is_some() {
        let message =
            format!("the leftover Endpoints are mirrored too, which keeps {} in rotation", mirror.addresses());
        finding(case, message, format!("write a slice for the new backends, then: {}", case.delete_endpoints_command()))
    } else {
        finding(case, split("an orphaned slice"), "delete the orphan")
    };
    Some(found.if_refused(KEEP_THE_SELECTOR))
}

fn listed_twice<'a>(case: &Case<'a>) -> Option<Finding> {
    let slices = &case.after.slices;
    // With one manager, which is the common case, there is nothing to compare.
    slices.iter().find(|slice| slice.manager != slices[0].manager)?;
    let mut entries: Vec<_> =
        slices.iter().flat_map(|slice| slice.backends.iter().map(move |backend| (backend.ip, slice))).collect();
    entries.sort_by_key(|(ip, _)| *ip);
    entries.dedup_by(|a, b| a.0 == b.0 && Arc::ptr_eq(a.1, b.1));
    let mut compared = HashSet::new();
    let mut clash = |a: &'a Slice, b: &'a Slice| {
        a.manager != b.manager && compared.insert((&a.meta.name, &b.meta.name)) && share_a_port(a, b)
    };
    entries.chunk_by(|a, b| a.0 == b.0).find_map(|same_address| {
        let pairs = same_address
            .iter()
            .enumerate()
            .flat_map(|(place, a)| same_address[..place].iter().map(move |b| (b.1, a.1)));
        let (first, second) = pairs.into_iter().find(|(a, b)| clash(a, b))?;
        let (first_name, second_name) = (shown(&first.meta.name), shown(&second.meta.name));
        let message = format!(
            "slices {first_name} and {second_name} have different managers and both list {}",
            same_address[0].0
        );
        let has_orphan = case.after.is_orphan(first) || case.after.is_orphan(second);
        let fix = if has_orphan {
            "delete the one that is an orphan"
        } else {
            "list it in only one, or it keeps its traffic when one manager withdraws it"
        };
        // An orphan is replaced before it is deleted.
        Some(finding(case, message, fix).advisory_if(has_orphan))
    })
}

fn share_a_port(a: &Slice, b: &Slice) -> bool {
    let numbers = |slice: &Slice| slice.ports.iter().map(|port| (port.number, port.protocol)).collect::<HashSet<_>>();
    (a.ports.is_empty() && b.ports.is_empty()) || !numbers(a).is_disjoint(&numbers(b))
}
