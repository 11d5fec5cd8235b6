use std::collections::BTreeSet;

use super::{Case, Judges, Rule, Scope};
use crate::model::text::{listed, shown};
use crate::model::{
    Action, Candidate, Fact, Facts, Field, Kind, Port, Protocol, RuleId, Service, ServicePort, Severity, TargetPort,
    Violation,
};

pub const RULE: Rule = Rule {
    default: Action::Warn,
    severity: Severity::Critical,
    judges: Judges::Each { change, state },
    scope: Scope::Workloads,
    field: Field::Ports,
    facts: Facts::of(&[Fact::Selection, Fact::ContainerPorts, Fact::PortNumber, Fact::PortName, Fact::TargetPort]),
    summary: "A numeric targetPort is probably not the port that the pods listen on.",
    page: include_str!("../../docs/rules/undeclared-target-port.md"),
    ..Rule::USUAL
};

/// The port led to one that the workload declared, and now the workload declares only others.
fn change(case: &Case<'_>) -> Vec<Violation> {
    let was_declared = |_: &Service, port: &ServicePort| {
        let former = case.former_port(port);
        former.is_some_and(|former| case.links_before.serving().any(|it| it.template.declares(former)))
    };
    check(case, was_declared).map(|it| it.breaking_if(true)).or_else(|| suspected(case)).into_iter().collect()
}

/// A Service may well have one port that its pods do not declare.
fn state(case: &Case<'_>) -> Vec<Violation> {
    suspected(case).or_else(|| check(case, |_, _| true).map(|it| it.weak(None))).into_iter().collect()
}

/// With no change to go by, a probe shows where the pods listen. Most Services whose pods have none do work.
fn suspected(case: &Case<'_>) -> Option<Violation> {
    let unprobed = || check(case, |service, port| listens_elsewhere(case, service, port, false));
    check(case, |service, port| listens_elsewhere(case, service, port, true))
        .map(|it| it.rated(Severity::critical_if(case.sees_everything())))
        .or_else(|| unprobed().map(|it| it.weak(Some(Severity::Info))))
}

/// Declaring a port is optional, so that alone is no evidence. `is_suspect` looks for more.
fn check(case: &Case<'_>, is_suspect: impl Fn(&Service, &ServicePort) -> bool) -> Option<Violation> {
    let service = case.selecting_service().filter(|_| case.traffic.is_proxied())?;
    let first = case.links.serving().next()?;
    let is_undeclared = |port: &&ServicePort| {
        matches!(port.target, Some(TargetPort::Number(_)))
            && case.links.serving().all(|it| !it.template.ports.is_empty())
            && case.links.running().all(|it| !it.template.listens_on(port))
            && is_suspect(service, port)
    };
    let undeclared: Vec<_> = service.ports.iter().filter(is_undeclared).collect();
    if undeclared.is_empty() {
        return None;
    }
    let number = |number: &dyn std::fmt::Display, protocol: Protocol| {
        if protocol == Protocol::Tcp { number.to_string() } else { format!("{number}/{protocol}") }
    };
    let declared = first.template.ports.iter().filter_map(|port| Some(number(&port.number?, port.protocol)));
    let message = format!(
        "requests to Service {} probably fail: they go to port {} on the pods, and {} declares only {}",
        shown(case.name()),
        listed(undeclared.iter().filter_map(|port| Some(number(port.target.as_ref()?, port.port.protocol)))),
        first.object,
        listed(declared.collect::<BTreeSet<_>>())
    );
    let message = case.links.hold().map_or(message.clone(), |hold| format!("{message}; {hold}"));
    let fix = match (&undeclared[..], &first.template.ports[..]) {
        ([own], [Port { number: Some(number), protocol, .. }]) if own.port.protocol == *protocol => {
            format!("set the Service's targetPort to {number}, if that is where the container listens")
        }
        _ => "set the Service's targetPort to the port that the container listens on".into(),
    };
    let sides = case.links.templates().map(|it| it.object.key()).chain([case.service_key()]);
    let violation = case.violation(RuleId::UndeclaredTargetPort, Kind::Service, case.name(), message, fix);
    Some(violation.on_ports(undeclared.iter().map(|it| &it.port)).between(sides))
}

/// The Service reaches no port of the workload, which declares one that no Service reaches. That one is probed, or else
/// the workload has no probe at all.
fn listens_elsewhere(case: &Case<'_>, service: &Service, port: &ServicePort, is_probed: bool) -> bool {
    let is_missed = |Candidate { template, other_services, .. }: &Candidate| {
        let others = || other_services.iter().flat_map(|other| &*other.ports);
        let is_unreached = |number: u16| others().all(|other| template.resolve(other, None) != Some(number));
        let counts =
            |number: &u16| if is_probed { template.probed.contains(number) } else { template.probed.is_empty() };
        !service.ports.iter().any(|port| template.listens_on(port))
            && template.ports.iter().filter_map(|own| own.number).filter(counts).any(is_unreached)
    };
    // Only a TCP port can be probed.
    port.port.protocol == Protocol::Tcp && case.links.serving().all(is_missed)
}

#[cfg(test)]
mod tests {
    use super::super::table::*;
    use crate::model::RuleId;

    #[test]
    fn fires_and_stays_quiet() {
        let to = |ports: &str| selector_service().with(&format!("spec: {{ports: [{ports}]}}"));
        let on_port = |number: u16| deployment("web", "app: web", &format!("{{name: http, containerPort: {number}}}"));
        let probing = |mut workload: Value, port: Value| {
            workload["spec"]["template"]["spec"]["containers"][0]["readinessProbe"] =
                json!({"httpGet": {"port": port}});
            workload
        };
        let (right, left_out) = (to("{port: 80, targetPort: 8080}"), to("{port: 80}"));
        let (workload, probed) = (on_port(8080), probing(on_port(8080), "http".into()));
        let moves = |new: &Value| on(&[right.clone(), workload.clone()], update(&workload, new));
        let metrics = to("{port: 9100}").with("metadata: {name: web-metrics}");
        let stored = std::slice::from_ref(&workload);
        table(
            RuleId::UndeclaredTargetPort,
            &[
                (Critical, "port 8080 on the pods, and Deployment web declares only 3000", moves(&on_port(3000))),
                (Critical, "port 80 on", on(stored, update(&right, &left_out))),
                (Critical, "8080/UDP", on(stored, update(&right, &to("{port: 80, targetPort: 8080, protocol: UDP}")))),
                (Critical, "port 80 on", state(&[left_out.clone(), probed.clone()])),
                (Info, "port 80 on", state(&[left_out.clone(), workload.clone()])),
                (Critical, "port 80 on", state(&[left_out.clone(), probed.clone()]).with_pods_unread()),
                (Warning, "port 80 on", files(&[left_out.clone(), probed.clone()])),
                (Critical, "only 3000", watched(&[right.clone(), workload.clone()], update(&workload, &on_port(3000)))),
            ],
            &[
                ("it declares no ports any more", moves(&deployment("web", "app: web", ""))),
                ("it probes the port", moves(&probing(on_port(3000), 8080.into()))),
                (
                    "one port among several",
                    state(&[to("{port: 80, targetPort: 8080}, {name: b, port: 81}"), workload.clone()]),
                ),
                ("another Service has the probed port", state(&[right.clone(), metrics, probed.clone()])),
                (
                    "a port is added",
                    on(stored, update(&right, &to("{port: 80, targetPort: 8080}, {name: b, port: 81}"))),
                ),
                ("headless", state(&[left_out.with(HEADLESS), probed.clone()])),
                ("UDP cannot be probed", state(&[to("{port: 8125, protocol: UDP}"), probed])),
            ],
        );
    }
}
