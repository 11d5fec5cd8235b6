use super::{Case, Judges, Rule, Scope};
use crate::model::text::shown;
use crate::model::{Action, Evidence, Field, Kind, Remedy, RuleId, Severity, Violation, keys};

pub const RULE: Rule = Rule {
    default: Action::Warn,
    severity: Severity::Info,
    judges: Judges::Both(check),
    scope: Scope::Object,
    field: Field::Metadata,
    evidence: Evidence::Write,
    summary: "skip-mirror is written where the controller does not look.",
    page: include_str!("../../docs/rules/skip-mirror-misplaced.md"),
    ..Rule::USUAL
};

fn check(case: &Case<'_>) -> Vec<Violation> {
    let endpoints = case
        .written_endpoints()
        .filter(|(_, new)| new.skip_mirror_annotation)
        .map(|_| (Kind::Endpoints, "as an annotation"));
    let service = case.written_service().and_then(|(_, new)| {
        // A selector Service's labels are copied to its Endpoints, so there the label has an effect.
        let label = (new.labels.get(keys::SKIP_MIRROR).is_some() && !new.has_selector()).then_some("as a label");
        Some((Kind::Service, label.or(new.skip_mirror_annotation.then_some("as an annotation"))?))
    });
    let violation = |(kind, place): (Kind, &str)| {
        let message =
            format!("endpointslice.kubernetes.io/skip-mirror does nothing {place} on {kind} {}", shown(case.name()));
        case.violation(
            RuleId::SkipMirrorMisplaced,
            kind,
            case.name(),
            message,
            Remedy::RemoveSkipMirror
                .worded("remove it; it works only as a label on the Endpoints, once slices list their addresses"),
        )
    };
    endpoints.into_iter().chain(service).map(violation).collect()
}

#[cfg(test)]
mod tests {
    use super::super::table::*;
    use crate::model::RuleId;

    #[test]
    fn fires_and_stays_quiet() {
        let annotated = endpoints(&[A]).with(&format!("metadata: {{annotations: {{{}: 'true'}}}}", keys::SKIP_MIRROR));
        table(
            RuleId::SkipMirrorMisplaced,
            &[
                (Info, "as an annotation", on(&[], create(&annotated))),
                (Info, "as a label", on(&[], create(&skipped(service())))),
            ],
            &[("it is copied to the Endpoints", on(&[], create(&skipped(selector_service()))))],
        );
    }
}
