use std::collections::HashSet;

use super::{Case, Judges, Rule, Scope};
use crate::model::text::{listed, shown};
use crate::model::{
    Action, Candidate, Evidence, Fact, Facts, Field, Fix, Kind, LabelSet, RuleId, Severity, TargetPort, Violation, keys,
};

pub const RULE: Rule = Rule {
    default: Action::Warn,
    severity: Severity::Critical,
    judges: Judges::Both(check),
    scope: Scope::Workloads,
    field: Field::Link,
    facts: Facts::of(&[Fact::Selection, Fact::ContainerPorts, Fact::PortNumber, Fact::PortName, Fact::TargetPort]),
    evidence: Evidence::Presence,
    summary: "A selector also matches a second workload, which does not listen on the Service's ports.",
    page: include_str!("../../docs/rules/selector-too-wide.md"),
    ..Rule::USUAL
};

fn check(case: &Case<'_>) -> Vec<Violation> {
    let Some(service) = case.selecting_service() else { return Vec::new() };
    // A pod that lacks a named port gets no traffic on it, and a headless Service leaves the choice to its clients.
    let has_number = service.ports.iter().any(|port| matches!(port.target, Some(TargetPort::Number(_))));
    if !has_number || !case.traffic.is_proxied() {
        return Vec::new();
    }
    let (meant, others): (Vec<&Candidate>, Vec<_>) =
        case.links.serving().partition(|it| service.ports.iter().any(|port| it.template.declares(port)));
    // Declaring ports is optional. Some pods of a workload may be of another revision, or have an injected sidecar.
    let may_listen = meant.iter().chain(others.iter().filter(|it| it.template.ports.is_empty()));
    let may_listen: HashSet<_> = may_listen.map(|it| it.object.workload()).collect();
    let is_stray = |it: &&Candidate| !may_listen.contains(&it.object.workload());
    let (Some(first), Some(stray)) = (meant.first(), others.iter().copied().find(is_stray)) else { return Vec::new() };
    let message = format!(
        "Service {} also sends requests to {}, which declares port {} but not {}",
        shown(case.name()),
        stray.object,
        listed(stray.template.ports.iter().filter_map(|port| port.number)),
        listed(service.ports.iter().filter_map(|port| port.target.as_ref()))
    );
    // A workload that declares no ports may be serving too.
    let kept = || meant.iter().copied().chain(others.iter().copied().filter(|other| !is_stray(other)));
    let is_common = |(key, value): &(&str, &str)| {
        outlasts_a_rollout(key) && kept().all(|it| it.template.labels.get(key) == Some(value))
    };
    let telling: LabelSet =
        first.template.labels.missing_from(&stray.template.labels).filter(is_common).take(1).collect();
    let advice = if telling.is_empty() {
        format!(
            "give the pod template of {} a label of its own, and after the rollout add it to the Service's selector",
            first.object
        )
    } else {
        format!("add {telling} to the Service's selector")
    };
    let fix = Fix::from(advice).or_undo(case.undo_selector().filter(|_| case.before.stored.selects_pods()));
    let violation = case.violation(RuleId::SelectorTooWide, Kind::Service, case.name(), message, fix);
    let breaks = case.links_before.serving().next().is_some();
    vec![violation.breaking_if(breaks).between([case.service_key(), stray.object.key()])]
}

fn outlasts_a_rollout(label: &str) -> bool {
    let words = ["version", "chart", "hash", "revision", "generation", "commit", "sha", "build", "checksum", "tag"];
    !keys::RUN_TIME_LABELS.contains(&label) && !label.split(['/', '-', '_', '.']).any(|word| words.contains(&word))
}

#[cfg(test)]
mod tests {
    use super::super::table::*;
    use crate::model::RuleId;

    #[test]
    fn fires_and_stays_quiet() {
        let server = pod("web-0", "app: web, part: server", "{name: http, containerPort: 80}");
        let beside = |other: Value| on(&[server.clone(), other], create(&selector_service()));
        let cache = pod("cache-0", "app: web", "{containerPort: 6379}");
        let revision = |pod: &Value, hash: &str| {
            pod.clone()
                .labelled("pod-template-hash", hash)
                .with(&format!("metadata: {{ownerReferences: [{{kind: ReplicaSet, name: web-{hash}}}]}}"))
        };
        let versioned =
            server.clone().labelled("app.kubernetes.io/version", "1").labelled("apps.kubernetes.io/pod-index", "0");
        let named = selector_service().with("spec: {ports: [{port: 80, targetPort: http}]}");
        table(
            RuleId::SelectorTooWide,
            &[
                (Critical, "add part=server", beside(cache.clone())),
                (Critical, "add part=server", on(&[versioned, cache.clone()], create(&selector_service()))),
                (
                    Critical,
                    "a label of its own",
                    on(&[server.clone(), pod("web-1", "app: web", ""), cache.clone()], create(&selector_service())),
                ),
            ],
            &[
                ("it declares no ports", beside(pod("cache-0", "app: web", ""))),
                (
                    "nor does its template, and a sidecar is injected",
                    state(&[
                        selector_service(),
                        server.clone(),
                        deployment("canary", "app: web", ""),
                        pod_of("canary", "app: web", "{containerPort: 15090}"),
                    ]),
                ),
                ("it has finished", beside(cache.clone().with("status: {phase: Succeeded}"))),
                ("a Job", beside(cache.clone().with("metadata: {ownerReferences: [{kind: Job, name: backup}]}"))),
                ("a rolling update", on(&[revision(&server, "a"), revision(&cache, "b")], create(&selector_service()))),
                ("a named port leaves it out", on(&[server.clone(), cache.clone()], create(&named))),
                ("neither has the port", on(std::slice::from_ref(&cache), create(&selector_service()))),
            ],
        );
    }
}
