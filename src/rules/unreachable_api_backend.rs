use super::Reads;
use super::{Case, Judges, Rule, Scope};
use crate::model::text::shown;
use crate::model::{Action, Basis, Finding, Kind, RuleId};

pub const RULE: Rule = Rule {
    default: Action::Warn,
    judges: Judges::State,
    scope: Scope::Group,
    summary: "The API server calls a Service that has backends only of the kind that it does not read.",
    page: include_str!("../../docs/rules/unreachable-api-backend.md"),
    check,
};

fn check(case: &Case<'_>) -> Vec<Finding> {
    let (Some(backend), Some(service)) = (case.api_backend, case.service()) else { return Vec::new() };
    let stored = &case.after.stored;
    let in_endpoints = stored.endpoints.iter().any(|endpoints| endpoints.backends().any(|backend| backend.ready));
    let in_slices = stored.slices.iter().any(|slice| slice.backends.iter().any(|backend| backend.ready));
    let (kind, fix) = match backend.reads {
        _ if service.external_name => return Vec::new(),
        Reads::Endpoints if in_slices && !in_endpoints => {
            ("Endpoints", "until the cluster runs 1.34, keep Endpoints with the same addresses".into())
        }
        Reads::Slices if in_endpoints && !in_slices => ("slices", case.how_to_write_slices()),
        Reads::Endpoints | Reads::Slices => return Vec::new(),
    };
    let message = format!(
        "this API server finds {} through {kind}, and Service {} has none",
        shown(&backend.caller),
        shown(case.name())
    );
    vec![
        case.finding(RuleId::UnreachableApiBackend, Kind::Service, case.name(), message, fix)
            .resting_on(Basis::Absence),
    ]
}
