use super::{Case, Judges, Rule, Scope};
use crate::model::text::shown;
use crate::model::{Action, Evidence, Field, Kind, Remedy, RuleId, Service, Severity, Slice, Violation, keys};

pub const RULE: Rule = Rule {
    default: Action::Warn,
    severity: Severity::Warning,
    judges: Judges::Both(check),
    scope: Scope::Object,
    field: Field::Link,
    evidence: Evidence::Presence,
    summary: "A slice seems meant for a Service, but lacks the label that links them.",
    page: include_str!("../../docs/rules/unlinked-slice.md"),
    ..Rule::USUAL
};

fn check(case: &Case<'_>) -> Vec<Violation> {
    if case.service().is_none_or(Service::has_selector) {
        return Vec::new();
    }
    let violation = |(_, new): (_, &Slice)| {
        let service = shown(case.name());
        let message = format!(
            "EndpointSlice {} has no service-name label, so Service {service} sends it no traffic",
            shown(&new.meta.name)
        );
        let fix = Remedy::LinkSlice.worded(format!("label it {}={service}", keys::SERVICE_NAME));
        case.violation(RuleId::UnlinkedSlice, Kind::EndpointSlice, &new.meta.name, message, fix)
            .rated(Severity::critical_if(!case.traffic.serves_any()))
    };
    case.written_slices().filter(|(_, new)| new.may_be_for(case.name())).map(violation).collect()
}

#[cfg(test)]
mod tests {
    use super::super::table::*;
    use crate::model::RuleId;

    #[test]
    fn fires_and_stays_quiet() {
        let bare = |name: &str| create(&slice(name, &[A]).with("metadata: {labels: null}"));
        table(
            RuleId::UnlinkedSlice,
            &[(Critical, "service-name=web", on(&[service()], bare("web-1")))],
            &[
                ("another name", on(&[service()], bare("website"))),
                ("the Service has a selector", on(&[selector_service()], bare("web-1"))),
            ],
        );
    }
}
