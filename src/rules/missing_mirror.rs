use super::{Case, Judges, Rule, Scope};
use crate::model::{Action, Basis, Finding, Kind, Manager, RuleId};

pub const RULE: Rule = Rule {
    default: Action::Warn,
    judges: Judges::State,
    scope: Scope::Group,
    summary: "Endpoints should have a mirror and have none.",
    page: include_str!("../../docs/rules/missing-mirror.md"),
    check,
};

fn check(case: &Case<'_>) -> Vec<Finding> {
    let is_stored = case.after.stored.slices.iter().any(|slice| slice.manager == Manager::Mirror);
    let Some(endpoints) = case.after.mirrored().filter(|_| case.after.has_mirror() && !is_stored) else {
        return Vec::new();
    };
    let message = format!("the mirroring controller is off or stalled, so no slice carries {}", endpoints.addresses());
    let fix = case.how_to_write_slices();
    vec![case.finding(RuleId::MissingMirror, Kind::Endpoints, case.name(), message, fix).resting_on(Basis::Absence)]
}
