use super::{Case, Judges, Rule, Scope};
use crate::model::{Action, Finding, Kind, RuleId};

pub const RULE: Rule = Rule {
    default: Action::Warn,
    judges: Judges::Both,
    scope: Scope::Object,
    summary: "skip-mirror is written where the controller does not look.",
    page: include_str!("../../docs/rules/skip-mirror-misplaced.md"),
    check,
};

fn check(case: &Case<'_>) -> Vec<Finding> {
    let endpoints = case
        .written_endpoints()
        .filter(|(_, new)| new.skip_mirror_annotation)
        .map(|_| (Kind::Endpoints, "as an annotation"));
    let service = case.written_service().and_then(|(_, new)| {
        // A selector Service's labels are copied to its Endpoints, so there the label has an effect.
        let label = (new.skip_mirror_label && !new.has_selector).then_some("on a Service with no selector");
        Some((Kind::Service, label.or(new.skip_mirror_annotation.then_some("as an annotation on a Service"))?))
    });
    let finding = |(kind, place): (Kind, &str)| {
        let message = format!("skip-mirror does nothing {place}");
        case.finding(
            RuleId::SkipMirrorMisplaced,
            kind,
            case.name(),
            message,
            "remove it, or make it a label on the Endpoints",
        )
    };
    endpoints.into_iter().chain(service).map(finding).collect()
}
