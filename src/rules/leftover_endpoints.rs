use super::{Case, Judges, Rule, Scope};
use crate::model::text::shown;
use crate::model::{Action, Advice, Command, Evidence, Kind, RuleId, Severity, Violation};

pub const RULE: Rule = Rule {
    default: Action::Warn,
    severity: Severity::Critical,
    judges: Judges::State(check),
    scope: Scope::Group,
    evidence: Evidence::Presence,
    summary: "The mirror serves the pods that a selector matched before it was removed.",
    page: include_str!("../../docs/rules/leftover-endpoints.md"),
    ..Rule::USUAL
};

fn check(case: &Case<'_>) -> Vec<Violation> {
    let Some(endpoints) = case.after.leftover_endpoints().filter(|_| case.after.has_mirror()) else {
        return Vec::new();
    };
    let message = format!(
        "Endpoints {} still list the pods selected before the selector was removed ({}), and those addresses get traffic",
        shown(case.name()),
        endpoints.addresses()
    );
    let fix = Advice::run(
        "first write an EndpointSlice for the current backends yourself, and then have these Endpoints deleted",
        Command::Repair,
    );
    vec![case.violation(RuleId::LeftoverEndpoints, Kind::Endpoints, case.name(), message, fix)]
}

#[cfg(test)]
mod tests {
    use super::super::table::*;
    use crate::model::RuleId;

    #[test]
    fn fires_and_stays_quiet() {
        table(
            RuleId::LeftoverEndpoints,
            &[(Critical, "sliceguard repair", state(&[service(), controller_endpoints(&[A]), mirror(&[A])]))],
            &[
                ("edited since", state(&[service(), endpoints(&[A]), mirror(&[A])])),
                ("the selector is there", state(&[selector_service(), controller_endpoints(&[A])])),
            ],
        );
    }
}
