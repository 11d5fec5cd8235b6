use super::{Case, Judges, Rule, Scope};
use crate::model::text::shown;
use crate::model::{Action, Evidence, Field, Kind, Remedy, RuleId, Severity, SkipMirror, Violation, keys};

pub const RULE: Rule = Rule {
    default: Action::Warn,
    severity: Severity::Warning,
    judges: Judges::Each { change: starts, state: check },
    scope: Scope::Group,
    field: Field::Label(keys::SKIP_MIRROR),
    repeats: Some(RuleId::DuplicateSlices),
    evidence: Evidence::Presence,
    summary: "Endpoints start to be mirrored beside hand-written slices, and no label says that this is intended.",
    page: include_str!("../../docs/rules/skip-mirror-required.md"),
    ..Rule::USUAL
};

fn starts(case: &Case<'_>) -> Vec<Violation> {
    if case.before.has_mirror() { Vec::new() } else { check(case) }
}

fn check(case: &Case<'_>) -> Vec<Violation> {
    let (Some((_, new)), Some(slice)) = (case.written_endpoints(), case.after.hand_written().next()) else {
        return Vec::new();
    };
    if case.after.mirrored().is_none() || !case.after.has_mirror() || new.skip_mirror == SkipMirror::False {
        return Vec::new();
    }
    let message = format!(
        "Endpoints {} are mirrored beside EndpointSlice {}, so the Service has two sets of backends",
        shown(case.name()),
        shown(&slice.meta.name)
    );
    let fix = if new.lock.is_some() {
        format!("label them {}=false, as a failover moves only these Endpoints", keys::SKIP_MIRROR)
    } else {
        format!(
            "to use only the slices, give them every port and label the Endpoints {}=true; to keep both, use false",
            keys::SKIP_MIRROR
        )
    };
    vec![
        case.violation(
            RuleId::SkipMirrorRequired,
            Kind::Endpoints,
            &new.meta.name,
            message,
            Remedy::KeepMirror.worded(fix),
        )
        .between(case.hand_written_keys()),
    ]
}

#[cfg(test)]
mod tests {
    use super::super::table::*;
    use crate::model::RuleId;

    #[test]
    fn fires_and_stays_quiet() {
        let fed = [service(), slice("web-1", &[A])];
        table(
            RuleId::SkipMirrorRequired,
            &[
                (Warning, "two sets of backends", on(&fed, create(&endpoints(&[A])))),
                (
                    Warning,
                    "=false, as a failover",
                    on(&fed, create(&endpoints(&[A]).with("metadata: {annotations: {leader: db-0}}"))),
                ),
            ],
            &[
                ("it is meant", on(&fed, create(&endpoints(&[A]).labelled(keys::SKIP_MIRROR, "false")))),
                ("no slice", on(&[service()], create(&endpoints(&[A])))),
                (
                    "helm rollback",
                    on(&[service(), slice("web-1", &[A]).with(HELM)], create(&endpoints(&[A]).with(HELM))),
                ),
            ],
        );
    }
}
