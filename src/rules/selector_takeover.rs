use super::{Case, Judges, Rule, Scope};
use crate::model::text::shown;
use crate::model::{
    Action, Advice, Backend, Evidence, Field, Fix, Kind, Manager, Meta, Remedy, RuleId, Severity, Text, Violation,
};

pub const RULE: Rule = Rule {
    default: Action::Warn,
    severity: Severity::Warning,
    judges: Judges::Change(check),
    scope: Scope::Group,
    field: Field::Link,
    evidence: Evidence::Presence,
    summary: "A Service with hand-written backends is given a selector.",
    page: include_str!("../../docs/rules/selector-takeover.md"),
    ..Rule::USUAL
};

fn check(case: &Case<'_>) -> Vec<Violation> {
    let (before, after) = (&case.before.stored, &case.after.stored);
    if before.selects_pods() || !after.selects_pods() {
        return Vec::new();
    }
    let service = shown(case.name());
    let violation = |kind: Kind, meta: &Meta, message: String, step: Advice| {
        let fix = Fix::from(step).or_undo(case.undo_selector());
        let fix = fix.if_denied(
            Remedy::SeparateService.worded("leave this Service as it is, and give the pods a Service of their own"),
        );
        case.violation(RuleId::SelectorTakeover, kind, &meta.name, message, fix)
    };
    let endpoints = after
        .endpoints
        .as_deref()
        .filter(|endpoints| before.endpoints.is_some() && !endpoints.by_controller && !endpoints.is_empty());
    // The selected pods may be those that the Endpoints list, as when Patroni's Service gets a selector.
    let is_a_pod = |backend: &Backend| {
        case.after.managed_by(&Manager::Controller).any(|slice| slice.entries(backend.ip).any(Backend::is_ready))
    };
    let overwritten = endpoints.filter(|endpoints| !endpoints.backends().all(is_a_pod)).map(|endpoints| {
        let message = format!(
            "the selector of Service {service} overwrites its hand-written Endpoints, and traffic to {} stops",
            endpoints.addresses()
        );
        violation(
            Kind::Endpoints,
            &endpoints.meta,
            message,
            "list those addresses in an EndpointSlice to keep them".into(),
        )
    });
    let was_there = |name: &Text| before.slices.iter().any(|slice| slice.meta.name == name);
    let beside = case.after.hand_written().filter(|slice| was_there(&slice.meta.name)).map(|slice| {
        let message = format!(
            "EndpointSlice {} ({}) goes on serving beside the pods that Service {service} now selects",
            shown(&slice.meta.name),
            slice.addresses()
        );
        violation(Kind::EndpointSlice, &slice.meta, message, "delete the slice once the pods are ready".into())
    });
    overwritten.into_iter().chain(beside).collect()
}

#[cfg(test)]
mod tests {
    use super::super::table::*;
    use crate::model::RuleId;

    #[test]
    fn fires_and_stays_quiet() {
        let add = || update(&service(), &selector_service());
        table(
            RuleId::SelectorTakeover,
            &[
                (Warning, "remove the selector", on(&[endpoints(&[A])], add())),
                (Warning, "beside the pods", on(&[slice("web-1", &[A])], add())),
            ],
            &[
                ("they list the pods", on(&[endpoints(&["192.0.2.9"]), pod("web-0", "app: web", "")], add())),
                ("nothing was there", on(&[], add())),
                ("the selector comes back", on(&[controller_endpoints(&[A])], add())),
            ],
        );
    }
}
