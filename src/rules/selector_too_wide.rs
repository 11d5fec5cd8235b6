use std::collections::HashSet;

use super::{Case, Judges, Rule, Scope};
use crate::model::text::{listed, shown};
use crate::model::{
    Action, Activity, Candidate, Evidence, Fact, Facts, Field, Fix, Kind, LabelSet, RuleId, Severity, TargetPort,
    Violation, keys,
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
    let numbered = || service.ports.iter().filter(|port| matches!(port.target, Some(TargetPort::Number(_))));
    if numbered().next().is_none() || !case.traffic.is_proxied() {
        return Vec::new();
    }
    let candidates = case.links.running().filter(|it| it.template.activity != Activity::NeverBlamed);
    let (meant, others): (Vec<&Candidate>, Vec<_>) =
        candidates.partition(|it| service.ports.iter().any(|port| it.template.listens_on(port)));
    // Some pods of a workload may be of another revision, or have an injected sidecar.
    let may_listen: HashSet<_> = meant.iter().map(|it| it.object.workload()).collect();
    // A pod that is not ready gets no requests, and one with no other beside it may be the server itself.
    let has_listener = meant.iter().any(|it| it.pod().is_some());
    let takes_requests = |it: &Candidate| it.pod().is_none_or(|pod| pod.trouble.is_none() && has_listener);
    let is_stray = |it: &&Candidate| !may_listen.contains(&it.object.workload()) && takes_requests(it);
    let declares_number =
        |it: &&&Candidate| it.template.is_serving() && numbered().any(|port| it.template.declares(port));
    // A CronJob has no pod for most of the time.
    let runs_now = |it: &Candidate| it.template.is_serving() || it.pod().is_some();
    let stray = others.iter().copied().filter(is_stray).min_by_key(|it| !runs_now(it));
    let (Some(first), Some(stray)) = (meant.iter().find(declares_number), stray) else { return Vec::new() };
    let declared = Some(listed(stray.template.ports.iter().filter_map(|port| port.number))).filter(|it| !it.is_empty());
    let targets = listed(numbered().filter_map(|port| port.target.as_ref()));
    let fault = declared.map_or_else(
        || format!("does not declare port {targets}"),
        |ports| format!("declares port {ports} but not {targets}"),
    );
    let when = if runs_now(stray) { "" } else { " while it runs" };
    let message = format!(
        "Service {} also selects {}, which {fault}, so some requests probably fail{when}",
        shown(case.name()),
        stray.object
    );
    let is_common = |(key, value): &(&str, &str)| {
        keys::outlasts_a_rollout(key) && meant.iter().all(|it| it.template.labels.get(key) == Some(value))
    };
    let telling: LabelSet =
        first.template.labels.missing_from(&stray.template.labels).filter(is_common).take(1).collect();
    let advice = if telling.is_empty() {
        format!(
            "give the pod template of {} a label of its own, and after the rollout add it to the Service's selector",
            first.object
        )
    } else {
        format!(
            "add to the Service's selector the label {telling}, which the pods of {} have and the others lack",
            first.object
        )
    };
    let fix = Fix::from(advice).or_undo(case.undo_selector().filter(|_| case.before.stored.selects_pods()));
    let violation = case.violation(RuleId::SelectorTooWide, Kind::Service, case.name(), message, fix);
    let breaks = case.links_before.serving().next().is_some();
    vec![
        violation
            .rated(Severity::critical_if(runs_now(stray)))
            .breaking_if(breaks)
            .between([case.service_key(), stray.object.key()]),
    ]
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
        let job = deployment("backup", "app: web", "").with("{apiVersion: batch/v1, kind: Job}");
        let named = selector_service().with("spec: {ports: [{port: 80, targetPort: http}]}");
        table(
            RuleId::SelectorTooWide,
            &[
                (Critical, "the label part=server", beside(cache.clone())),
                (Critical, "Pod debug, which does not declare port 80", beside(pod("debug", "app: web", ""))),
                (
                    Critical,
                    "Job backup",
                    beside(cache.clone().with("metadata: {ownerReferences: [{kind: Job, name: backup}]}")),
                ),
                (Warning, "fail while it runs", files(&[selector_service(), server.clone(), job.clone()])),
                (Critical, "the label part=server", on(&[versioned, cache.clone()], create(&selector_service()))),
                (
                    Critical,
                    "a label of its own",
                    on(
                        &[server.clone(), pod("web-1", "app: web", "{containerPort: 80}"), cache.clone()],
                        create(&selector_service()),
                    ),
                ),
            ],
            &[
                (
                    "it probes the port",
                    beside(cache.clone().with("spec: {containers: [{readinessProbe: {tcpSocket: {port: 80}}}]}")),
                ),
                (
                    "a Job that has no pod any more",
                    state(&[selector_service(), server.clone(), job.clone().with("metadata: {uid: a}")]),
                ),
                ("it is not ready", beside(cache.clone().with("status: {conditions: []}"))),
                (
                    "it is the only pod",
                    state(&[selector_service(), deployment("web", "app: web", "{containerPort: 80}"), cache.clone()]),
                ),
                ("it has finished", beside(cache.clone().with("status: {phase: Succeeded}"))),
                ("a rolling update", on(&[revision(&server, "a"), revision(&cache, "b")], create(&selector_service()))),
                ("a named port leaves it out", on(&[server.clone(), cache.clone()], create(&named))),
                ("neither has the port", on(std::slice::from_ref(&cache), create(&selector_service()))),
            ],
        );
    }
}
