use super::{Case, Judges, Rule, Scope};
use crate::model::{Action, Finding, Kind, Manager, RuleId, Slice, keys};

pub const RULE: Rule = Rule {
    default: Action::Deny,
    judges: Judges::Change,
    scope: Scope::Object,
    summary: "A hand-written slice claims to be a built-in controller's.",
    page: include_str!("../../docs/rules/reserved-manager.md"),
    check,
};

fn check(case: &Case<'_>) -> Vec<Finding> {
    let claims = case
        .written_slices()
        .filter(|(old, new)| new.manager.is_built_in() && old.is_none_or(|old| old.manager != new.manager));
    let finding = |(old, new): (Option<&Slice>, &Slice)| {
        let effect = if new.manager == Manager::Mirror {
            "deletes or overwrites it"
        } else {
            "deletes it once the Service has a selector"
        };
        let message = format!("this slice claims to be managed by {}, which {effect}", new.manager);
        let value = if old.is_some_and(|old| old.manager.is_built_in()) { "what it was" } else { "a name of your own" };
        let fix = format!("set {} to {value}", keys::MANAGED_BY);
        case.finding(RuleId::ReservedManager, Kind::EndpointSlice, &new.meta.name, message, fix)
    };
    claims.map(finding).collect()
}
