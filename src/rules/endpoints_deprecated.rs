use super::{Case, Judges, Rule, Scope};
use crate::model::{Action, Finding, Kind, Lock, RuleId, SkipMirror};

pub const RULE: Rule = Rule {
    default: Action::Warn,
    judges: Judges::Both,
    scope: Scope::Object,
    summary: "Endpoints are written by hand.",
    page: include_str!("../../docs/rules/endpoints-deprecated.md"),
    check,
};

fn check(case: &Case<'_>) -> Vec<Finding> {
    let Some((old, new)) = case.written_endpoints() else { return Vec::new() };
    if case.standing && (new.by_controller || case.after.stored.selects_pods()) {
        return Vec::new();
    }
    let fix = match new.lock {
        Some(Lock::ClientGo) => "keep this leader lock in a Lease instead",
        Some(Lock::Patroni) => {
            "move this leader lock to a Lease or a ConfigMap, in the settings of the program that holds it"
        }
        None if case.service().is_some_and(|service| service.has_selector) => {
            "stop writing them, as this Service's slices come from its pods"
        }
        None if new.is_empty() => "have whatever fills these Endpoints write an EndpointSlice instead",
        None if new.skip_mirror == SkipMirror::True => "delete these once slices serve and nothing reads them",
        None => "write slices, with sliceguard convert or migrate",
    };
    let message = if case.after.has_mirror() {
        "these get no traffic once the cluster stops mirroring Endpoints"
    } else {
        "v1 Endpoints are being retired"
    }
    .into();
    // Refusing an update would strand whoever has Endpoints already.
    vec![
        case.finding(RuleId::EndpointsDeprecated, Kind::Endpoints, &new.meta.name, message, fix)
            .advisory_if(old.is_some()),
    ]
}
