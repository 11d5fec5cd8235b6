use super::{Case, Judges, Rule, Scope};
use crate::model::text::shown;
use crate::model::{
    Action, Advice, Command, Evidence, Fact, Facts, Field, Fix, Kind, Manager, Remedy, RuleId, Severity, Slice,
    Violation,
};

pub const RULE: Rule = Rule {
    default: Action::Warn,
    severity: Severity::Critical,
    judges: Judges::Both(check),
    scope: Scope::Group,
    field: Field::Link,
    facts: Facts::of(&[Fact::Name]),
    summary: "A slice is left with nothing to update or delete it.",
    page: include_str!("../../docs/rules/orphaned-slice.md"),
    ..Rule::USUAL
};

pub fn keep_the_selector() -> Advice {
    Remedy::SeparateService.worded("leave this Service as it is, and give the other backends a Service of their own")
}

fn check(case: &Case<'_>) -> Vec<Violation> {
    let deleted = case.deleted(Kind::Service);
    let (orphans, evidence): (Vec<&Slice>, Evidence) = match case.service() {
        _ if deleted.is_some() => (case.after.slices.iter().map(AsRef::as_ref).collect(), Evidence::Presence),
        Some(_) => (case.after.orphans().collect(), Evidence::Presence),
        None if case.lacks_service() => (case.after.orphans().collect(), Evidence::Absence),
        None => return Vec::new(),
    };
    if orphans.is_empty() {
        return Vec::new();
    }
    let service = shown(case.name());
    let fix = Fix::from(removal(case, &orphans)).or_undo(case.undo_selector());
    let violation = |slice: &&Slice| {
        let has_traffic = case.traffic.clone().without(|other| !std::ptr::eq(other, *slice)).serves_any();
        let (fate, severity) = match case.service() {
            None => (format!("is left behind without Service {service}"), Severity::Info),
            Some(found) if found.is_external_name() => {
                (format!("is left behind under ExternalName Service {service}"), Severity::Warning)
            }
            Some(_) if has_traffic => (
                format!("keeps its traffic but no longer follows the pods, as Service {service} has no selector"),
                Severity::Critical,
            ),
            Some(_) => (format!("is no longer updated, as Service {service} has no selector"), Severity::Info),
        };
        let name = if slice.assumed { case.name() } else { &slice.meta.name };
        let claims_controller = case.written_slices().any(|(_, new)| new.meta.name == name);
        let if_denied = if claims_controller { case.how_to_own_the_slice() } else { keep_the_selector() };
        let message = format!("{slice} ({}) {fate}", slice.addresses());
        case.violation(RuleId::OrphanedSlice, Kind::EndpointSlice, name, message, fix.clone().if_denied(if_denied))
            .rated(severity)
            .resting_on(evidence)
            .between(slice.is_hand_written().then(|| case.key(Kind::EndpointSlice, name)))
    };
    orphans.iter().map(violation).collect()
}

fn removal(case: &Case<'_>, orphans: &[&Slice]) -> Advice {
    // `repair` deletes nothing that traffic depends on, and takes the leftover Endpoints too.
    if !case.can_spare(|slice| case.after.is_orphan(slice)) || leaves_unseen_endpoints(case) {
        return Advice::run(
            "first write a slice for the new backends yourself, and then have the outdated slices and Endpoints deleted",
            Command::Repair,
        );
    }
    let command = match orphans {
        [only] if !only.assumed => Command::DeleteSlice(only.meta.name.clone()),
        _ if orphans.iter().all(|slice| slice.manager == Manager::Controller) => Command::DeleteControllerSlices,
        _ => Command::DeleteAllSlices,
    };
    Advice::run("delete the slice", command)
}

/// Manifests do not show the controller's Endpoints, whose mirror would go on serving the same pods.
fn leaves_unseen_endpoints(case: &Case<'_>) -> bool {
    let (before, after) = (&case.before.stored, &case.after.stored);
    let loses_selector = before.selects_pods() && case.service().is_some_and(|service| !service.has_selector());
    !case.sees_everything() && loses_selector && before.endpoints.is_none() && after.endpoints.is_none()
}

#[cfg(test)]
mod tests {
    use super::super::table::*;
    use crate::model::RuleId;

    #[test]
    fn fires_and_stays_quiet() {
        let (pods, remove) = (controller_slice(&[A]), update(&selector_service(), &service()));
        let release = [service().with(HELM), slice("web-1", &[A]).with(HELM)];
        table(
            RuleId::OrphanedSlice,
            &[
                (Critical, "put the selector back", on(std::slice::from_ref(&pods), remove)),
                (Critical, "deleted: sliceguard repair", state(&[service(), pods.clone()])),
                (Critical, "deleted: sliceguard repair", state(&[service(), pods.clone(), endpoints(&[B])])),
                (Critical, "delete endpointslice web-abcde", state(&[service(), pods.clone(), slice("web-1", &[B])])),
                (
                    Critical,
                    "deleted: sliceguard repair",
                    state(&[
                        service().with(LOCAL),
                        pods.clone().with("endpoints: [{addresses: [192.0.2.1], nodeName: a}]"),
                        slice("web-1", &[B]),
                    ]),
                ),
                (Info, "left behind", on(&[slice("web-1", &[A])], delete(&service()))),
            ],
            &[
                ("the Service owns it", on(&[pods], delete(&selector_service()))),
                ("one release deletes both", on(&release, delete(&release[0]))),
            ],
        );
    }
}
