use super::{Case, Judges, Rule, Scope};
use crate::model::{Action, Basis, Finding, Kind, RuleId};

pub const RULE: Rule = Rule {
    default: Action::Warn,
    judges: Judges::State,
    scope: Scope::Group,
    summary: "The mirror serves the pods that a selector matched before it was removed.",
    page: include_str!("../../docs/rules/leftover-endpoints.md"),
    check,
};

fn check(case: &Case<'_>) -> Vec<Finding> {
    let Some(endpoints) = case.after.leftover_endpoints() else { return Vec::new() };
    let message = format!(
        "these Endpoints outlived the selector, and their mirror serves pods of the past ({})",
        endpoints.addresses()
    );
    let fix = format!("write a slice for today's backends, then: {}", case.delete_endpoints_command());
    vec![
        case.finding(RuleId::LeftoverEndpoints, Kind::Endpoints, case.name(), message, fix).resting_on(Basis::Presence),
    ]
}
