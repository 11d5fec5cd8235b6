use super::{Case, Judges, Rule, Scope};
use crate::model::text::{listed, shown};
use crate::model::{Action, Advice, Fact, Facts, Field, Kind, Manager, RuleId, Severity, SkipMirror, Violation, keys};
use crate::traffic::Traffic;

pub const RULE: Rule = Rule {
    default: Action::Deny,
    severity: Severity::Critical,
    judges: Judges::Change(check),
    scope: Scope::Object,
    field: Field::Label(keys::SKIP_MIRROR),
    facts: Facts::of(&[Fact::SameBackends, Fact::Name]),
    summary: "The skip-mirror label would delete a mirror that nothing replaces.",
    page: include_str!("../../docs/rules/skip-mirror-premature.md"),
    ..Rule::USUAL
};

fn check(case: &Case<'_>) -> Vec<Violation> {
    let Some((_, new)) = case.written_endpoints().filter(|(_, new)| new.skip_mirror == SkipMirror::True) else {
        return Vec::new();
    };
    let mirror = Traffic::among(case.after, case.before.managed_by(&Manager::Mirror).map(AsRef::as_ref));
    let lost = mirror.lost_in(&Traffic::maintained(case.after));
    if lost.is_empty() {
        return Vec::new();
    }
    let message = format!(
        "the skip-mirror label deletes the slice that Kubernetes copies from Endpoints {}, and no other slice serves {}, so its requests fail",
        shown(case.name()),
        listed(lost)
    );
    let advice = case.how_to_write_slices();
    let fix = Advice { words: format!("before you set the label, {}", advice.words).into(), ..advice };
    vec![case.violation(RuleId::SkipMirrorPremature, Kind::Endpoints, &new.meta.name, message, fix)]
}

#[cfg(test)]
mod tests {
    use super::super::table::*;
    use crate::model::RuleId;

    #[test]
    fn fires_and_stays_quiet() {
        let label = |endpoints: Value| update(&endpoints, &skipped(endpoints.clone()));
        let unready = format!("subsets: [{{notReadyAddresses: [{{ip: {A}}}], ports: [{{name: http, port: 8080}}]}}]");
        let on_node = || {
            endpoints(&[])
                .with("subsets: [{addresses: [{ip: 192.0.2.1, nodeName: a}], ports: [{name: http, port: 8080}]}]")
        };
        let local = |node: &str| {
            [
                service().with(LOCAL),
                slice("web-1", &[]).with(&format!("endpoints: [{{addresses: [{A}], nodeName: {node}}}]")),
            ]
        };
        table(
            RuleId::SkipMirrorPremature,
            &[
                (Critical, "sliceguard convert -", on(&[service()], label(endpoints(&[A])))),
                (Critical, "chart or manifest", on(&[service()], label(endpoints(&[A]).with(HELM)))),
                (Critical, "no other slice", on(&[service(), controller_slice(&[A])], label(endpoints(&[A])))),
                (
                    Critical,
                    "IPv4 cluster IP",
                    on(&[service().with("spec: {ports: [{port: 80}]}")], label(endpoints(&[A]))),
                ),
                (Critical, "IPv4 cluster IP", on(&[service().with(LOCAL)], label(endpoints(&[A])))),
                (Critical, "no other slice", on(&local("b"), label(on_node())).config(OTHER_PROXY)),
                (Critical, "no other slice", on(&local("b"), label(on_node()))),
                (
                    Critical,
                    "no other slice",
                    on(
                        &[service(), slice("web-1", &[A]).with("metadata: {deletionTimestamp: now}")],
                        label(endpoints(&[A])),
                    ),
                ),
            ],
            &[
                (
                    "a router dials the cluster IP that both list",
                    on(
                        &[
                            service(),
                            service().with(&format!("{{metadata: {{name: inner}}, spec: {{clusterIP: {A}}}}}")),
                            slice("web-1", &[A]),
                        ],
                        update(&endpoints(&[A]), &skipped(endpoints(&[A]))),
                    ),
                ),
                ("a slice serves", on(&[service(), slice("web-1", &[B])], label(endpoints(&[A])))),
                ("on the same node", on(&local("a"), label(on_node()))),
                ("a slice adds the node that the mirror lacks", on(&local("a"), label(endpoints(&[A])))),
                ("no address is ready", on(&[service()], label(endpoints(&[]).with(&unready)))),
            ],
        );
    }
}
