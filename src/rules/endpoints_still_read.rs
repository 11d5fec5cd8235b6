use super::{Case, Judges, Rule, Scope};
use crate::model::text::shown;
use crate::model::{Action, Fact, Facts, Kind, Neighbour, Purpose, RuleId, Severity, Violation, keys};

pub const RULE: Rule = Rule {
    default: Action::Warn,
    severity: Severity::Critical,
    judges: Judges::Both(check),
    scope: Scope::Group,
    facts: Facts::of(&[Fact::Readers]),
    summary: "A Service has slices and no Endpoints, and a program that reads only Endpoints depends on it.",
    page: include_str!("../../docs/rules/endpoints-still-read.md"),
    ..Rule::USUAL
};

fn check(case: &Case<'_>) -> Vec<Violation> {
    let (Some(reader), Some(service)) = (case.reader(), case.service()) else { return Vec::new() };
    let forecast = case.after;
    let controller_writes_them = service.selects_pods() && forecast.environment.controllers.endpoints;
    let has_endpoints = forecast.stored.endpoints.as_ref().is_some_and(|endpoints| !endpoints.is_empty());
    let has_slices = forecast.slices.iter().any(|slice| !slice.is_empty() && !forecast.is_orphan(slice));
    if service.is_external_name() || controller_writes_them || has_endpoints || !has_slices {
        return Vec::new();
    }
    let message = format!("{}, so it finds no backend of Service {}", reader.need(), shown(case.name()));
    let fix = format!("{}, or keep Endpoints with the label {}=true", reader.how_to_move(), keys::SKIP_MIRROR);
    let violation = case.violation(RuleId::EndpointsStillRead, Kind::Service, case.name(), message, fix);
    let is_monitor = reader.kind().is_some_and(|kind| kind.purpose() == Purpose::Monitor);
    vec![violation.rated(Severity::critical_if(!is_monitor)).between(reader.referrer.map(Neighbour::key))]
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
