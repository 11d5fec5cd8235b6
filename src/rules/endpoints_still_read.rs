use std::collections::BTreeSet;

use super::{Case, Judges, Rule, Scope};
use crate::model::text::{listed, shown};
use crate::model::{Action, Fact, Facts, Kind, Neighbour, Purpose, RuleId, Severity, Violation};
use crate::traffic::missing_from_endpoints;

pub const RULE: Rule = Rule {
    default: Action::Warn,
    severity: Severity::Critical,
    judges: Judges::Both(check),
    scope: Scope::Group,
    facts: Facts::of(&[Fact::Readers]),
    summary: "A program reads only a Service's Endpoints, and some backends are only in its slices.",
    page: include_str!("../../docs/rules/endpoints-still-read.md"),
    ..Rule::USUAL
};

fn check(case: &Case<'_>) -> Vec<Violation> {
    let Some(service) = case.service() else { return Vec::new() };
    let mut ports = BTreeSet::new();
    let mut readers = case.known_readers().filter(|reader| ports.insert(reader.port()));
    let found = readers.find_map(|reader| Some((reader, missing_from_endpoints(case.after, reader.port())?)));
    let Some((reader, (slice, addresses))) = found else { return Vec::new() };
    let has_endpoints = case.after.stored.endpoints.as_ref().is_some_and(|endpoints| !endpoints.is_empty());
    let has_pods = service.selects_pods() && case.after.environment.controllers.endpoints;
    let (name, need, addresses) = (shown(case.name()), reader.need(), listed(addresses));
    let message = if has_endpoints || has_pods {
        format!("{need}, so it misses {addresses}, which Service {name} has only in {slice}")
    } else {
        format!("{need}, and Service {name} has only EndpointSlices, so it finds no backend")
    };
    let fix = match (has_endpoints, has_pods) {
        (true, false) if case.after.mirrored().is_none() => format!("list {addresses} in Endpoints {name} too"),
        _ => reader.how_to_move().into(),
    };
    let violation = case.violation(RuleId::EndpointsStillRead, Kind::Service, case.name(), message, fix);
    let is_monitor = reader.kind().is_some_and(|kind| kind.purpose() == Purpose::Monitor);
    // A release writes the slices and the Endpoints in turn.
    let sides =
        reader.referrer().map(Neighbour::key).into_iter().chain(case.hand_written_keys().filter(|_| has_endpoints));
    vec![violation.rated(Severity::critical_if(!is_monitor && !has_endpoints && !has_pods)).between(sides)]
}

#[cfg(test)]
mod tests {
    use super::super::table::*;
    use crate::model::RuleId;

    #[test]
    fn fires_and_stays_quiet() {
        let custom = |kind: &str, spec: &str| {
            json!({"apiVersion": "monitoring.coreos.com/v1", "kind": kind, "metadata": {"name": "db"}})
                .with(&format!("spec: {{{spec}}}"))
        };
        let monitor = |more: &str| {
            custom(
                "ServiceMonitor",
                &format!("selector: {{matchExpressions: [{{key: app, operator: In, values: [db]}}]}}, {more}"),
            )
        };
        let prometheus = || custom("Prometheus", "serviceMonitorSelector: {}, serviceDiscoveryRole: EndpointSlice");
        let with =
            |others: &[Value]| state(&[&[service().labelled("app", "db"), slice("web-1", &[A])], others].concat());
        let kube_dns = deployment("kube-dns", "", "").with("spec: {template: {spec: {containers: [{name: kubedns}]}}}");
        let beside_pods = |more: &str, port: &str| {
            let own = slice("web-1", &[A]).with(&format!("ports: [{{name: {port}, port: 1}}]"));
            state(&[
                selector_service().labelled("app", "db"),
                controller_slice(&[B]),
                controller_endpoints(&[B]),
                own,
                monitor(more),
            ])
        };
        table(
            RuleId::EndpointsStillRead,
            &[
                (Warning, "serviceDiscoveryRole", with(&[monitor("")])),
                (Warning, "shop/db", with(&[monitor("serviceDiscoveryRole: Endpoints"), prometheus()])),
                (
                    Warning,
                    "ops/db",
                    with(&[monitor("namespaceSelector: {any: true}").with("metadata: {namespace: ops}")]),
                ),
                (
                    Warning,
                    "discoveryRole",
                    with(&[
                        monitor("").with("{apiVersion: operator.victoriametrics.com/v1beta1, kind: VMServiceScrape}")
                    ]),
                ),
                (
                    Warning,
                    "Alertmanager",
                    with(&[custom("Prometheus", "alerting: {alertmanagers: [{name: web, port: http}]}")]),
                ),
                (Warning, "list 192.0.2.1 in Endpoints web too", with(&[monitor(""), skipped(endpoints(&[B]))])),
                (Warning, "misses 192.0.2.1", with(&[monitor(""), endpoints(&[B])])),
                (Warning, "only in EndpointSlice web-1", beside_pods("endpoints: [{port: http}]", "http")),
                (Critical, "kube-dns", state(&[service().with(HEADLESS), slice("web-1", &[A]), kube_dns.clone()])),
            ],
            &[
                ("it uses slices", with(&[monitor("serviceDiscoveryRole: EndpointSlice")])),
                ("its Prometheus does", with(&[monitor(""), prometheus()])),
                ("no Prometheus takes it", with(&[monitor(""), custom("Prometheus", "")])),
                ("another namespace", with(&[monitor("").with("metadata: {namespace: ops}")])),
                (
                    "it scrapes another Service's port",
                    with(&[
                        monitor("endpoints: [{port: metrics}]"),
                        service()
                            .labelled("app", "db")
                            .with("{metadata: {name: other}, spec: {ports: [{name: metrics, port: 1}]}}"),
                    ]),
                ),
                ("the slice lacks the port that it scrapes", beside_pods("endpoints: [{port: http}]", "admin")),
                ("the Endpoints are kept", with(&[monitor(""), skipped(endpoints(&[A]))])),
                (
                    "kube-dns is off",
                    state(&[
                        service().with(HEADLESS),
                        slice("web-1", &[A]),
                        kube_dns.clone().with("spec: {replicas: 0}"),
                    ]),
                ),
                (
                    "it only may read them",
                    with(&[custom("ScrapeConfig", "kubernetesSDConfigs: [{role: Endpoints}]")
                        .with("apiVersion: monitoring.coreos.com/v1alpha1")]),
                ),
                ("kube-proxy serves it", with(&[kube_dns])),
            ],
        );
    }
}
