use super::{Case, Judges, Rule, Scope};
use crate::model::text::shown;
use crate::model::{Action, Basis, Finding, Kind, RuleId};

pub const RULE: Rule = Rule {
    default: Action::Warn,
    judges: Judges::Both,
    scope: Scope::Object,
    summary: "Backends are written for a Service that does not exist.",
    page: include_str!("../../docs/rules/missing-service.md"),
    check,
};

fn check(case: &Case<'_>) -> Vec<Finding> {
    if !case.lacks_service() {
        return Vec::new();
    }
    let endpoints = case.written_endpoints().filter(|(_, new)| !new.is_empty()).map(|(_, new)| {
        (Kind::Endpoints, &new.meta.name, "these Endpoints get no traffic", "create the Service, or correct their name")
    });
    // A controller's slice that stands with no Service is reported as an orphan.
    let slices =
        case.written_slices().filter(|(_, new)| new.service().is_some() && (new.is_hand_written() || !case.standing));
    let slices = slices.map(|(_, new)| {
        (
            Kind::EndpointSlice,
            &new.meta.name,
            "this slice gets no traffic",
            "create the Service, or correct the service-name label",
        )
    });
    let finding = |(kind, name, effect, fix): (Kind, _, &str, &str)| {
        let message = format!("there is no Service {}, so {effect}", shown(case.name()));
        case.finding(RuleId::MissingService, kind, name, message, fix).resting_on(Basis::Absence)
    };
    endpoints.into_iter().chain(slices).map(finding).collect()
}
