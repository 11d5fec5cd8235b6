use super::{Case, Judges, Rule, Scope};
use crate::model::text::shown;
use crate::model::{Action, Evidence, Field, Kind, Manager, Remedy, RuleId, Severity, Slice, Violation, keys};

pub const RULE: Rule = Rule {
    default: Action::Deny,
    severity: Severity::Warning,
    judges: Judges::Change(check),
    scope: Scope::Object,
    field: Field::Label(keys::MANAGED_BY),
    evidence: Evidence::Write,
    summary: "A hand-written slice claims to be a built-in controller's.",
    page: include_str!("../../docs/rules/reserved-manager.md"),
    ..Rule::USUAL
};

fn check(case: &Case<'_>) -> Vec<Violation> {
    let claims = case
        .written_slices()
        .filter(|(old, new)| new.manager.is_built_in() && old.is_none_or(|old| old.manager != new.manager));
    let violation = |(old, new): (Option<&Slice>, &Slice)| {
        let effect = if new.manager == Manager::Mirror {
            "deletes or overwrites it"
        } else {
            "deletes it once the Service has a selector"
        };
        let message =
            format!("EndpointSlice {} claims to be managed by {}, which {effect}", shown(&new.meta.name), new.manager);
        let fix = if old.is_some_and(|old| old.manager.is_built_in()) {
            Remedy::RestoreManager.worded(format!("set the label {} to what it was", keys::MANAGED_BY))
        } else {
            Remedy::SetManager.worded(format!("set the label {} to a name of your own", keys::MANAGED_BY))
        };
        case.violation(RuleId::ReservedManager, Kind::EndpointSlice, &new.meta.name, message, fix)
    };
    claims.map(violation).collect()
}

#[cfg(test)]
mod tests {
    use super::super::table::*;
    use crate::model::RuleId;

    #[test]
    fn fires_and_stays_quiet() {
        table(
            RuleId::ReservedManager,
            &[(Warning, "a name of your own", on(&[service()], create(&mirror(&[A]))))],
            &[
                ("it was the controller's", on(&[service()], update(&controller_slice(&[A]), &controller_slice(&[B])))),
                (
                    "a similar name",
                    on(&[], create(&slice("web-1", &[A]).labelled(keys::MANAGED_BY, "endpointslice-controller"))),
                ),
            ],
        );
    }
}
