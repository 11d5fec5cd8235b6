use super::{Case, Judges, Rule, Scope};
use crate::model::text::shown;
use crate::model::{Action, Evidence, Field, Fix, Kind, Remedy, RuleId, Severity, SkipMirror, Slice, Violation, keys};
use crate::traffic::Traffic;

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
        "Kubernetes will copy Endpoints {} into a second slice beside EndpointSlice {}, so both sets of addresses get traffic",
        shown(case.name()),
        shown(&slice.meta.name)
    );
    let keep_both =
        |why: &str| Remedy::KeepMirror.worded(format!("label the Endpoints {}=false, {why}", keys::SKIP_MIRROR));
    let is_replaced =
        Traffic::maintained(case.after).without(Slice::is_mirror).covers_all(new) && case.can_spare(Slice::is_mirror);
    let fix = if new.lock.is_some() {
        let words = format!(
            "delete {slice} once the copy exists, as a leader election moves these Endpoints at each failover and the \
             slice would keep the old leader"
        );
        Fix::from(words).if_denied(keep_both("so that traffic follows them to each new leader"))
    } else if is_replaced {
        Remedy::StopMirror
            .worded(format!("the slices have every address, so label the Endpoints {}=true", keys::SKIP_MIRROR))
            .into()
    } else {
        let words = format!(
            "list their addresses and ports in the slice, and then label the Endpoints {}=true",
            keys::SKIP_MIRROR
        );
        Fix::from(words)
            .if_denied(keep_both("if both sets are meant to get traffic; otherwise change the slice instead"))
    };
    let violation = case.violation(RuleId::SkipMirrorRequired, Kind::Endpoints, &new.meta.name, message, fix);
    vec![violation.between(case.hand_written_keys())]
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
                (
                    Warning,
                    "label the Endpoints endpointslice.kubernetes.io/skip-mirror=true",
                    on(&fed, create(&endpoints(&[A]))),
                ),
                (
                    Warning,
                    "would keep the old leader",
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
