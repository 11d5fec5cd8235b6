use super::{Case, Judges, Rule, Scope};
use crate::model::text::{listed, shown};
use crate::model::{Action, Basis, Endpoints, Finding, Kind, RuleId, SkipMirror};

pub const RULE: Rule = Rule {
    default: Action::Warn,
    judges: Judges::Both,
    scope: Scope::Object,
    summary: "No traffic will follow the addresses written to Endpoints.",
    page: include_str!("../../docs/rules/endpoints-ignored.md"),
    check,
};

fn check(case: &Case<'_>) -> Vec<Finding> {
    let (Some((old, new)), Some(service)) = (case.written_endpoints(), case.service()) else { return Vec::new() };
    let said = if service.has_selector { under_selector(case, old, new) } else { behind_skip_mirror(case, new) };
    let finding =
        |(message, fix)| case.finding(RuleId::EndpointsIgnored, Kind::Endpoints, &new.meta.name, message, fix);
    said.map(|said| finding(said).resting_on(Basis::Presence)).into_iter().collect()
}

fn under_selector(case: &Case<'_>, old: Option<&Endpoints>, new: &Endpoints) -> Option<(String, &'static str)> {
    let changed = old.map_or(&[][..], |old| &old.subsets) != &*new.subsets;
    (changed || !(new.by_controller || new.is_empty())).then(|| {
        let message = format!("Service {} has a selector, so no traffic follows its Endpoints", shown(case.name()));
        (message, "change the pods, or put other addresses in an EndpointSlice")
    })
}

fn behind_skip_mirror(case: &Case<'_>, new: &Endpoints) -> Option<(String, &'static str)> {
    let slices = &case.after.slices;
    if new.skip_mirror != SkipMirror::True || slices.iter().all(|slice| slice.is_empty()) {
        return None;
    }
    let mut missing: Vec<_> = new.backends().filter(|backend| backend.ready).map(|backend| backend.ip).collect();
    missing.retain(|ip| !slices.iter().any(|slice| slice.entries(*ip).any(|entry| entry.ready)));
    missing.sort();
    missing.dedup();
    (!missing.is_empty()).then(|| {
        let message = format!("these Endpoints have skip-mirror, so no traffic goes to {}", listed(missing));
        (message, "make the same change in the Service's slices")
    })
}
