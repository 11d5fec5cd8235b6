use super::{Case, Judges, Rule, Scope};
use crate::model::text::{shown, word};
use crate::model::{Action, Basis, Finding, Kind, Manager, RuleId, Slice, Write, keys};

pub const RULE: Rule = Rule {
    default: Action::Warn,
    judges: Judges::Both,
    scope: Scope::Group,
    summary: "A slice is left with nothing to update or delete it.",
    page: include_str!("../../docs/rules/orphaned-slice.md"),
    check,
};

pub const KEEP_THE_SELECTOR: &str = "leave this Service as it is, and give the other backends a Service of their own";

fn check(case: &Case<'_>) -> Vec<Finding> {
    let deletes_service =
        case.writes.iter().any(|write| matches!(write, Write::Delete { .. }) && write.object().kind() == Kind::Service);
    let (orphans, basis): (Vec<&Slice>, Basis) = match case.service() {
        _ if deletes_service => (case.after.slices.iter().map(AsRef::as_ref).collect(), Basis::Presence),
        Some(_) => (case.after.orphans().collect(), Basis::Presence),
        None if case.lacks_service() => (case.after.orphans().collect(), Basis::Absence),
        None => return Vec::new(),
    };
    if orphans.is_empty() {
        return Vec::new();
    }
    let fate = match case.service() {
        None => "is left behind with no Service",
        Some(service) if service.external_name => "is left behind: nothing updates it under an ExternalName Service",
        Some(_) => "keeps its traffic, but with no selector nothing updates it",
    };
    let command = delete_command(case, &orphans);
    let deletion = if leaves_unseen_endpoints(case) {
        format!("delete it and the leftover Endpoints: {command} && {}", case.delete_endpoints_command())
    } else {
        format!("delete it: {command}")
    };
    let first =
        if case.after.served_only_by_orphans().is_empty() { "" } else { "write a slice for the new backends, then " };
    let fix = format!("{first}{deletion}");
    let finding = |slice: &&Slice| {
        let (name, subject) = if slice.is_assumed() {
            (case.name(), format!("the controller's slice of {}", shown(case.name())))
        } else {
            (&slice.meta.name, format!("slice {}", shown(&slice.meta.name)))
        };
        let message = format!("{subject} ({}) {fate}", slice.addresses());
        let finding = case.finding(RuleId::OrphanedSlice, Kind::EndpointSlice, name, message, &fix).resting_on(basis);
        let claims_controller = case.written_slices().any(|(_, new)| new.meta.name == name);
        finding.if_refused(if claims_controller {
            "give the slice a managed-by value of your own"
        } else {
            KEEP_THE_SELECTOR
        })
    };
    orphans.iter().map(finding).collect()
}

/// Manifests do not show the controller's Endpoints, whose mirror would go on serving the same pods.
fn leaves_unseen_endpoints(case: &Case<'_>) -> bool {
    let (before, after) = (&case.before.stored, &case.after.stored);
    let loses_selector = before.selects_pods() && case.service().is_some_and(|service| !service.has_selector);
    after.partial && loses_selector && before.endpoints.is_none() && after.endpoints.is_none()
}

fn delete_command(case: &Case<'_>, orphans: &[&Slice]) -> String {
    let target = match orphans {
        [only] if !only.is_assumed() => word(&only.meta.name).into_owned(),
        _ => {
            let mut selector = format!("{}={}", keys::SERVICE_NAME, case.name());
            if orphans.iter().all(|slice| slice.manager == Manager::Controller) {
                selector = format!("{selector},{}={}", keys::MANAGED_BY, keys::SLICE_CONTROLLER);
            }
            format!("-l {}", word(&selector))
        }
    };
    format!("{} delete endpointslice {target}", case.kubectl())
}
