use std::collections::BTreeSet;

use super::{Case, Judges, Rule, Scope};
use crate::model::text::{listed, shown};
use crate::model::{
    Action, Candidate, Fact, Facts, Field, Kind, Port, RuleId, Service, ServicePort, Severity, TargetPort, Violation,
};

pub const RULE: Rule = Rule {
    default: Action::Warn,
    severity: Severity::Critical,
    judges: Judges::Each { change, state },
    scope: Scope::Workloads,
    field: Field::Ports,
    facts: Facts::of(&[Fact::Selection, Fact::ContainerPorts, Fact::PortName, Fact::TargetPort]),
    yields_to: &[RuleId::SelectorWithoutPods],
    summary: "A named targetPort is declared by none of the selected pods.",
    page: include_str!("../../docs/rules/unknown-target-port.md"),
    ..Rule::USUAL
};

fn change(case: &Case<'_>) -> Vec<Violation> {
    if case.links.serving().next().is_none() { Vec::new() } else { check(case, false, |_| true) }
}

/// The slices show whether a pod has the port, and so also one that no template has, such as an injected sidecar's.
fn state(case: &Case<'_>) -> Vec<Violation> {
    if case.links.serving().next().is_none() && (case.links.knows_pods() || case.slices_of_pods().next().is_none()) {
        return Vec::new();
    }
    check(case, case.slices_of_pods().next().is_some(), |port| {
        case.slices_of_pods().all(|slice| port.port.partner_in(&slice.ports).is_none())
    })
}

/// With `has_pods`, a template that is not being rolled out does not count, even if the pods have not been read.
fn check(case: &Case<'_>, has_pods: bool, may_lack: impl Fn(&ServicePort) -> bool) -> Vec<Violation> {
    let Some(service) = case.selecting_service().filter(|_| case.traffic.is_known()) else { return Vec::new() };
    // The clients of a headless Service choose the port themselves, but an Ingress takes it from the slices.
    let in_use = case.links.ports_in_use(service);
    let is_used = |port: &ServicePort| !service.headless || in_use.contains(port);
    let counts = |it: &&Candidate| !has_pods || it.template.hold.is_none();
    let version = case.after.environment.version;
    let is_unknown = |port: &&ServicePort| {
        let Some(TargetPort::Name(name)) = &port.target else { return false };
        let mut declared = case.links.running().filter(counts).flat_map(|it| it.template.searched_ports(version));
        declared.all(|own| own.key() != (name, port.port.protocol)) && is_used(port) && may_lack(port)
    };
    let unknown: Vec<_> = service.ports.iter().filter(is_unknown).collect();
    if unknown.is_empty() {
        return Vec::new();
    }
    let targets =
        listed(unknown.iter().filter_map(|port| Some(format!("{}/{}", port.target.as_ref()?, port.port.protocol))));
    let declared = case.links.serving().filter(counts).flat_map(|it| it.template.searched_ports(version));
    let ports: BTreeSet<_> = declared.collect();
    let names: BTreeSet<_> = ports.iter().filter(|port| !port.name.is_empty()).map(ToString::to_string).collect();
    let declared = if names.is_empty() { "no named port".into() } else { format!("only {}", listed(names)) };
    let owner = case.links.serving().next().map_or_else(|| "its workload".into(), |it| it.object.to_string());
    let is_in_template =
        |port: &&ServicePort| case.links.templates().any(|it| it.template.resolve(port, version).is_some());
    let hold = case.links.hold().filter(|_| unknown.iter().any(is_in_template));
    let reason = hold.clone().unwrap_or_else(|| format!("{owner} declares {declared}"));
    let message = format!(
        "requests to Service {} fail for targetPort {targets}, a port name that its pods lack: {reason}",
        shown(case.name())
    );
    let is_in_sidecar = |port: &&ServicePort| case.links.running().any(|it| it.template.resolve(port, None).is_some());
    let fix = if hold.is_some() {
        "finish the rollout, or go back to the port name that the running pods have".into()
    } else if unknown.iter().all(is_in_sidecar) {
        "use the port's number, as names in sidecars are found only from Kubernetes 1.33".into()
    } else {
        how_to_match(service, unknown[0], &ports)
    };
    let sides = case.links.templates().map(|it| it.object.key()).chain([case.service_key()]);
    let violation = case.violation(RuleId::UnknownTargetPort, Kind::Service, case.name(), message, fix);
    let mut former = unknown.iter().filter_map(|port| case.former_port(port));
    let worked = former
        .any(|port| case.links_before.serving().filter(counts).any(|it| it.template.resolve(port, version).is_some()));
    let hurts = worked || unknown.len() == service.ports.len() || unknown.iter().any(|it| in_use.contains(it));
    let mut own_senders = case.links.references().filter(|it| it.sends_requests() && !it.is_foreign());
    // Another namespace's router never causes a denial.
    let advisory = service.headless && !own_senders.any(|it| unknown.iter().any(|port| it.reference().uses(port)));
    let violation = Violation { advisory, ..violation };
    let violation = if hurts { violation } else { violation.weak(Some(Severity::Warning)) };
    vec![violation.breaking_if(worked).on_ports(unknown.iter().map(|it| &it.port)).between(sides)]
}

/// The one edit, if the containers have only one port that could be meant.
fn how_to_match(service: &Service, own: &ServicePort, declared: &BTreeSet<&Port>) -> String {
    let aliases = |port: &Port| [Some(TargetPort::Name(port.name.clone())), port.number.map(TargetPort::Number)];
    let targets: BTreeSet<_> = service.ports.iter().map(|it| &it.target).collect();
    if let Some(port) = declared.iter().find(|port| aliases(port)[0] == own.target) {
        return format!(
            "set the protocol of the Service's port {} to {}",
            own.port.number.unwrap_or_default(),
            port.protocol
        );
    }
    let is_spare =
        |port: &&&Port| port.protocol == own.port.protocol && !aliases(port).iter().any(|it| targets.contains(it));
    match declared.iter().filter(is_spare).collect::<Vec<_>>()[..] {
        [Port { name, .. }] if !name.is_empty() => format!("change the Service's targetPort to {}", shown(name)),
        [Port { number: Some(number), .. }] => format!("change the Service's targetPort to {number}"),
        _ => "give the container's port the name in the Service's targetPort".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::super::table::*;
    use crate::model::RuleId;

    #[test]
    fn fires_and_stays_quiet() {
        let to = |port: &str| selector_service().with(&format!("spec: {{ports: [{port}]}}"));
        let (www, http) =
            (to("{port: 80, targetPort: www}"), pod("web-0", "app: web", "{name: http, containerPort: 8080}"));
        let declaring = pod("web-1", "app: web", "{name: www, containerPort: 8080}");
        let init = |policy: &str| {
            [http.clone().with(&format!(
                "spec: {{initContainers: [{{restartPolicy: {policy}, ports: [{{name: www, containerPort: 1}}]}}]}}"
            ))]
        };
        let pods = std::slice::from_ref(&http);
        let (workload, by_name) =
            (deployment("web", "app: web", "{name: http, containerPort: 8080}"), to("{port: 80, targetPort: http}"));
        let renamed = deployment("web", "app: web", "{name: www, containerPort: 8080}");
        let moved = deployment("web", "app: web", "{name: http, containerPort: 3000}");
        let admin = to("{port: 80, targetPort: admin}");
        let injected = pod_of("web", "app: web", "{name: http, containerPort: 8080}, {name: admin, containerPort: 1}");
        let running = pod_of("web", "app: web", "{name: http, containerPort: 8080}");
        let two_ports = to("{name: a, port: 80, targetPort: http}, {name: b, port: 81, targetPort: www}");
        let idle = deployment("old", "app: web", "{name: http, containerPort: 8080}").with("spec: {replicas: 0}");
        let paused = renamed.clone().with("spec: {paused: true}");
        let headless = by_name.clone().with(HEADLESS);
        table(
            RuleId::UnknownTargetPort,
            &[
                (
                    Critical,
                    "declares only www/TCP",
                    on(
                        &[by_name.clone().with(HELM)],
                        update(&workload.clone().with(HELM), &renamed.clone().with(HELM)),
                    ),
                ),
                (Critical, "declares only http/TCP", on(pods, create(&www))),
                (Critical, "http/UDP", on(pods, create(&to("{port: 80, targetPort: http, protocol: UDP}")))),
                (
                    Critical,
                    "www",
                    state(&[
                        www.clone(),
                        http.clone(),
                        old_revision(deployment("web", "app: web", "{name: www, containerPort: 1}")),
                    ]),
                ),
                (
                    Critical,
                    "Deployment web declares only www",
                    on(&[by_name.clone(), workload.clone(), running], update(&workload, &renamed)),
                ),
                (
                    Critical,
                    "affects Ingress front",
                    state(&[two_ports.clone(), workload.clone(), ingress("web", "number: 81")]),
                ),
                (
                    Warning,
                    "declares only http/TCP; give",
                    state(&[two_ports.clone(), workload.clone(), ingress("web", "number: 80")]),
                ),
                (Critical, "www", state(&[two_ports.with("spec: {type: NodePort}"), workload.clone()])),
                (
                    Critical,
                    "Deployment web is paused",
                    state(&[www.clone(), paused.clone(), pod_of("web", "app: web", "")]),
                ),
                (Critical, "is paused", state(&[www.clone(), paused, controller_slice(&[A])]).with_pods_unread()),
                (Critical, "www", on(&[by_name.clone(), workload.clone(), idle], update(&workload, &renamed))),
                (Critical, "www", state(&[headless.clone(), renamed.clone(), ingress("web", "number: 80")])),
                (Critical, "www", on(&init("null"), create(&www))),
                (
                    Warning,
                    "www",
                    files(&[
                        deployment("web", "app: web", ""),
                        to("{name: a, port: 80}, {name: b, port: 81, targetPort: www}"),
                    ]),
                ),
            ],
            &[
                ("a rolling update", on(&[http.clone(), declaring], create(&www))),
                ("a sidecar", on(&init("Always"), create(&www))),
                ("a headless Service", state(&[headless, renamed.clone()])),
                ("no pods yet", on(&[], create(&www))),
                (
                    "an injected sidecar has it",
                    on(&[admin.clone(), workload.clone(), injected], update(&workload, &moved)),
                ),
                ("a number", on(pods, create(&to("{port: 80, targetPort: 9090}")))),
            ],
        );
    }
}
