use super::{Case, Judges, Rule, Scope};
use crate::model::text::shown;
use crate::model::{Action, Evidence, Fact, Facts, Field, Kind, Remedy, RuleId, Severity, SkipMirror, Violation, keys};

pub const RULE: Rule = Rule {
    default: Action::Deny,
    severity: Severity::Warning,
    judges: Judges::Both(check),
    scope: Scope::Object,
    field: Field::Label(keys::SKIP_MIRROR),
    facts: Facts::of(&[Fact::SkipMirror]),
    evidence: Evidence::Write,
    summary: "The skip-mirror label has a value that the controller does not understand.",
    page: include_str!("../../docs/rules/skip-mirror-invalid.md"),
    ..Rule::USUAL
};

fn check(case: &Case<'_>) -> Vec<Violation> {
    let Some((_, new)) = case.written_endpoints() else { return Vec::new() };
    let SkipMirror::Invalid(value) = &new.skip_mirror else { return Vec::new() };
    let message = format!(
        "Endpoints {} have the label endpointslice.kubernetes.io/skip-mirror set to '{}', but only the exact text 'true' stops mirroring",
        shown(&new.meta.name),
        shown(value)
    );
    let fix = Remedy::KeepMirror.worded("use 'false' to keep the mirror, or 'true' once slices list these addresses");
    vec![case.violation(RuleId::SkipMirrorInvalid, Kind::Endpoints, &new.meta.name, message, fix)]
}

#[cfg(test)]
mod tests {
    use super::super::table::*;
    use crate::model::RuleId;

    #[test]
    fn fires_and_stays_quiet() {
        let labelled = |value: &str| on(&[], create(&endpoints(&[A]).labelled(keys::SKIP_MIRROR, value)));
        table(
            RuleId::SkipMirrorInvalid,
            &[(Warning, "'True'", labelled("True")), (Warning, "''", labelled(""))],
            &[("true", labelled("true")), ("false", labelled("false"))],
        );
    }
}
