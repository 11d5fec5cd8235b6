use std::collections::HashSet;
use std::sync::Arc;

use super::orphaned_slice::keep_the_selector;
use super::{Case, Judges, Rule, Scope};
use crate::model::text::shown;
use crate::model::{
    Action, Advice, Command, Evidence, Field, Fix, Kind, Manager, Remedy, RuleId, Severity, SkipMirror, Slice,
    Violation,
};
use crate::traffic::Traffic;

pub const RULE: Rule = Rule {
    default: Action::Warn,
    severity: Severity::Warning,
    judges: Judges::Both(check),
    scope: Scope::Group,
    field: Field::Addresses,
    evidence: Evidence::Presence,
    summary: "A Service's backends are listed in two places, and both get traffic.",
    page: include_str!("../../docs/rules/duplicate-slices.md"),
    ..Rule::USUAL
};

fn check(case: &Case<'_>) -> Vec<Violation> {
    if case.lacks_service() {
        return Vec::new();
    }
    beside_mirror(case).or_else(|| listed_twice(case)).into_iter().collect()
}

fn violation(case: &Case<'_>, message: String, fix: impl Into<Fix>) -> Violation {
    case.violation(RuleId::DuplicateSlices, Kind::Service, case.name(), message, fix)
}

fn beside_mirror(case: &Case<'_>) -> Option<Violation> {
    let mirror = case.after.managed_by(&Manager::Mirror).next()?;
    let endpoints = case.after.mirrored()?;
    let split = |other: &Slice| {
        let has_traffic = |picks: &dyn Fn(&Slice) -> bool| case.traffic.clone().without(|it| !picks(it)).serves_any();
        let is_split = has_traffic(&Slice::is_mirror) && has_traffic(&|it| std::ptr::eq(it, other));
        let (name, own, others) = (shown(case.name()), mirror.addresses(), other.addresses());
        if is_split {
            format!("Service {name} sends traffic both to its Endpoints ({own}) and to {other} ({others})")
        } else {
            format!("Service {name} has backends both in its Endpoints ({own}) and in {other} ({others})")
        }
    };
    if let Some(slice) = case.after.hand_written().next() {
        let others = Traffic::maintained(case.after).without(Slice::is_mirror);
        let is_replaced = others.covers_all(endpoints);
        let step = if endpoints.lock.is_some() {
            "take those addresses out of the slice: a leader election keeps the Endpoints up to date, and the slice would keep an old leader"
                .into()
        } else if is_replaced && case.can_spare(Slice::is_mirror) {
            Advice::run("the slice has every address, so stop mirroring the Endpoints", Command::SetSkipMirror)
        } else if case.after.leftover_endpoints().is_some() {
            Advice::run("when a slice lists the current backends, delete the stale Endpoints", Command::Repair)
        } else {
            "list every backend in slices, and then label the Endpoints endpointslice.kubernetes.io/skip-mirror=true"
                .into()
        };
        let if_denied = if endpoints.lock.is_some() {
            Remedy::KeepMirror.worded("first label the Endpoints endpointslice.kubernetes.io/skip-mirror=false, as a failover moves only them")
        } else {
            Remedy::StopMirror.worded("create the Endpoints with the label endpointslice.kubernetes.io/skip-mirror=true, or label the stored ones first")
        };
        return Some(
            violation(case, split(slice), Fix::from(step).if_denied(if_denied))
                .advisory_if(endpoints.skip_mirror == SkipMirror::False || case.is_replacing_mirror())
                .between(case.hand_written_keys()),
        );
    }
    let orphan = case.after.orphans().find(|slice| !slice.is_empty())?;
    let (message, step) = if case.after.leftover_endpoints().is_some() {
        let message = format!(
            "Endpoints {} still list the old pods ({}), and with no selector those addresses keep getting traffic",
            shown(case.name()),
            mirror.addresses()
        );
        (
            message,
            Advice::run(
                "first write a slice for the new backends yourself, and then have the outdated slices and Endpoints deleted",
                Command::Repair,
            ),
        )
    } else {
        (split(orphan), Advice::run("delete the orphaned slice", Command::Repair))
    };
    let if_denied = if case.written_service().is_some() {
        keep_the_selector()
    } else if case.written_endpoints().is_some() {
        Remedy::OwnSlice.worded("write an EndpointSlice instead, and then delete the orphaned slice")
    } else {
        case.how_to_own_the_slice()
    };
    Some(violation(case, message, Fix::from(step).if_denied(if_denied)).rated(Severity::Critical))
}

fn listed_twice<'a>(case: &Case<'a>) -> Option<Violation> {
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
        let name = |slice: &'a Slice| {
            if slice.meta.name.is_empty() { "of the controller".into() } else { shown(&slice.meta.name) }
        };
        let (first_name, second_name) = (name(first), name(second));
        let message = format!(
            "EndpointSlices {first_name} and {second_name} have different managers and both list {}",
            same_address[0].0
        );
        let has_orphan = case.after.is_orphan(first) || case.after.is_orphan(second);
        let fix = if has_orphan {
            Advice::run("delete the orphaned one", Command::Repair)
        } else {
            Remedy::RemoveDuplicates
                .worded("list it in only one of them, or it keeps getting traffic after one manager removes it")
        };
        let pods_take_over =
            case.written_service().is_some() && [first, second].iter().any(|it| it.manager == Manager::Controller);
        // An address has to be listed in its new place before it leaves the old one.
        Some(violation(case, message, fix).advisory_if(has_orphan || pods_take_over))
    })
}

fn share_a_port(a: &Slice, b: &Slice) -> bool {
    let numbers = |slice: &Slice| slice.ports.iter().map(|port| (port.number, port.protocol)).collect::<HashSet<_>>();
    (a.ports.is_empty() && b.ports.is_empty()) || !numbers(a).is_disjoint(&numbers(b))
}

#[cfg(test)]
mod tests {
    use super::super::table::*;
    use crate::model::RuleId;

    #[test]
    fn fires_and_stays_quiet() {
        let mirrored = [service(), endpoints(&[A]), mirror(&[A])];
        let patroni = endpoints(&[A]).with("metadata: {annotations: {leader: db-0}}");
        let pods = [selector_service(), controller_slice(&[A])];
        table(
            RuleId::DuplicateSlices,
            &[
                (Warning, "skip-mirror=true", on(&mirrored, create(&slice("web-1", &[A])))),
                (Warning, "list every backend", on(&mirrored, create(&slice("web-1", &[B])))),
                (Warning, "out of the slice", on(&[service(), patroni], create(&slice("web-1", &[A])))),
                (
                    Warning,
                    "sliceguard repair",
                    on(&[service(), controller_endpoints(&[A])], create(&slice("web-1", &[B]))),
                ),
                (Warning, "both list", on(&pods, create(&slice("web-1", &[A])))),
            ],
            &[
                ("other addresses beside pods", on(&pods, create(&slice("web-1", &[B])))),
                ("one manager", on(&[service(), slice("web-1", &[A])], create(&slice("web-2", &[A])))),
                (
                    "a release swaps one for the other",
                    on(&[service(), endpoints(&[A]).with(HELM)], create(&slice("web-1", &[A]).with(HELM))),
                ),
            ],
        );
    }
}
