use super::{Case, Judges, Rule, Scope};
use crate::model::text::shown;
use crate::model::{Action, Fact, Facts, Kind, Manager, RuleId, Severity, Violation};
use crate::traffic::Traffic;

pub const RULE: Rule = Rule {
    default: Action::Warn,
    severity: Severity::Critical,
    judges: Judges::State(check),
    scope: Scope::Group,
    facts: Facts::of(&[Fact::ControllerDone]),
    summary: "Endpoints should have a mirror and have none.",
    page: include_str!("../../docs/rules/missing-mirror.md"),
    ..Rule::USUAL
};

fn check(case: &Case<'_>) -> Vec<Violation> {
    let (forecast, stored) = (case.after, &case.after.stored);
    // A relabelled mirror is for `stalled-controller` to report.
    let is_explained = stored.slices.iter().any(|slice| slice.manager == Manager::Mirror || forecast.may_stall(slice));
    let Some(endpoints) = forecast.mirrorable().filter(|_| !is_explained) else { return Vec::new() };
    let now = Traffic::now(forecast);
    let is_expected = forecast.has_mirror() || forecast.ideal_mirror().is_some_and(|slices| !slices.is_empty());
    if !is_expected || now.covers_all(endpoints) {
        return Vec::new();
    }
    let message = format!(
        "Endpoints {} ({}) get no traffic, as the controller that mirrors Endpoints into EndpointSlices is off or stalled",
        shown(case.name()),
        endpoints.addresses()
    );
    let violation =
        case.violation(RuleId::MissingMirror, Kind::Endpoints, case.name(), message, case.how_to_write_slices());
    vec![violation.rated(Severity::critical_if(!now.serves_any()))]
}

#[cfg(test)]
mod tests {
    use super::super::table::*;
    use crate::model::RuleId;

    #[test]
    fn fires_and_stays_quiet() {
        table(
            RuleId::MissingMirror,
            &[(Critical, "off or stalled", state(&[service(), endpoints(&[A])]))],
            &[
                ("it is there", state(&[service(), endpoints(&[A]), mirror(&[A])])),
                ("a slice lists them", state(&[service(), endpoints(&[A]), slice("web-1", &[A])])),
                ("skip-mirror", state(&[service(), skipped(endpoints(&[A]))])),
            ],
        );
    }
}
