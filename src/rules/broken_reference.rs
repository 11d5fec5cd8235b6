use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Case, Judges, Rule, Scope};
use crate::model::text::{listed, shown};
use crate::model::{
    Action, Fact, Facts, Field, Kind, Purpose, Reads, Referral, RuleId, ServicePort, Severity, Violation,
};
use crate::traffic::Miss;

pub const RULE: Rule = Rule {
    default: Action::Warn,
    severity: Severity::Critical,
    judges: Judges::Each { change, state },
    scope: Scope::Referrers,
    field: Field::Ports,
    facts: Facts::of(&[Fact::References, Fact::Name, Fact::PortNumber, Fact::PortName, Fact::TargetPort]),
    summary: "An Ingress, route, monitor or webhook needs a Service or a port that is not there.",
    page: include_str!("../../docs/rules/broken-reference.md"),
    ..Rule::USUAL
};

fn change(case: &Case<'_>) -> Vec<Violation> {
    let is_service_written = case.written_service().is_some() || case.deleted(Kind::Service).is_some();
    by_referrer(case, |referrals, mut broken| {
        let (referrer, is_written) = (&referrals[0].referrer, case.is_written(&referrals[0].referrer));
        let formerly = case.links_before.referrals_of(&referrer.key()).iter();
        let held: BTreeSet<_> = formerly.filter(|it| it.finds_port).map(|it| &it.reference().port).collect();
        let wanted: BTreeSet<_> = referrals.iter().map(|it| &it.reference().port).collect();
        // A referrer that is written may have given up a port that worked for one that does not.
        let has_dropped_port = !held.is_subset(&wanted);
        let worked = |it: &Referral| has_dropped_port || held.contains(&it.reference().port) || it.replaces.is_some();
        let is_dead = broken.len() == referrals.len();
        broken.retain(|(referral, how)| match how {
            _ if !is_written && !is_service_written => false,
            // A monitor may select several Services, and the one with its port may be created next.
            Miss::NoPort if referral.reference().selector().is_some() => {
                worked(referral) || (is_dead && (is_written || case.before.service().is_some()))
            }
            Miss::NoPort => true,
            // An Ingress is often applied before its Service.
            Miss::NoService | Miss::NotSelected => worked(referral),
        });
        let breaks = broken.iter().any(|(referral, _)| worked(referral));
        Some(violation(case, &broken)?.breaking_if(breaks))
    })
}

/// A StatefulSet with one replica works without its Service, an operator may have yet to make a monitor's, and charts
/// give a monitor the ports of features that are switched off.
fn state(case: &Case<'_>) -> Vec<Violation> {
    by_referrer(case, |referrals, broken| {
        let is_strong = match broken.first()? {
            (referral, Miss::NoPort) => referral.reference().selector().is_none() || broken.len() == referrals.len(),
            (_, Miss::NoService) if !case.lacks_service() => return None,
            (referral, _) => referral.sends_requests(),
        };
        violation(case, &broken).map(|violation| if is_strong { violation } else { violation.weak(None) })
    })
}

/// Hands over the references of each referrer that has a broken one, and those that are.
fn by_referrer(
    case: &Case<'_>,
    judge: impl Fn(&[Referral], Vec<(&Referral, Miss)>) -> Option<Violation>,
) -> Vec<Violation> {
    let of_referrer = |referrals: &[Referral]| {
        let broken: Vec<_> = referrals.iter().filter_map(|it| Some((it, it.broken_by(case.service())?))).collect();
        if broken.is_empty() { None } else { judge(referrals, broken) }
    };
    case.links.referrals.chunk_by(|a, b| Arc::ptr_eq(&a.referrer, &b.referrer)).filter_map(of_referrer).collect()
}

fn violation(case: &Case<'_>, broken: &[(&Referral, Miss)]) -> Option<Violation> {
    let (referral, how) = *broken.first()?;
    let wanted = &broken.iter().map(|(it, _)| it.reference().port.to_string()).collect::<Vec<_>>();
    let (referrer, service) = (&referral.referrer, shown(case.name()));
    let (name, kind) = (referrer.seen_from(&case.after.stored.namespace), referrer.kind);
    let effect = match kind {
        _ if referral.reference().reads == Reads::Dns => "its pods have no DNS names",
        Kind::Prometheus => "its alerts go nowhere",
        _ if kind.purpose() == Purpose::Monitor && how == Miss::NoPort => "nothing is scraped on that port",
        _ if kind.purpose() == Purpose::Monitor => "nothing is scraped",
        _ if kind.purpose() == Purpose::ApiCaller => "the API server's calls fail",
        _ => "its requests fail",
    };
    let (problem, fix) = match (how, &referral.replaces) {
        (Miss::NoPort, _) => {
            let ports = listed(case.service().into_iter().flat_map(|it| &it.ports).map(described));
            let problem = format!("{name} needs port {} of Service {service}, which has only {ports}", listed(wanted));
            (problem, format!("add that port to the Service, or change the {kind} to a port that it has"))
        }
        (Miss::NotSelected, _) => (
            format!("{name} no longer selects Service {service}"),
            format!("make the Service's labels and the {kind}'s selector agree"),
        ),
        (Miss::NoService, _) if service.is_empty() => {
            (format!("{name} selects no Service"), format!("make the Service's labels and the {kind}'s selector agree"))
        }
        (Miss::NoService, Some(former)) => (
            format!("{name} now names Service {service}, which does not exist, in place of {}", shown(former)),
            "correct the name, or create that Service".into(),
        ),
        (Miss::NoService, None) => {
            let state = if case.deleted(Kind::Service).is_some() { "is deleted" } else { "does not exist" };
            (
                format!("{name} needs Service {service}, which {state}"),
                format!("create the Service, or change or delete the {kind}"),
            )
        }
    };
    let mut violation =
        case.violation(RuleId::BrokenReference, kind, case.name(), format!("{problem}, so {effect}"), fix);
    violation.subject.object = referrer.key();
    if how != Miss::NoPort {
        violation.subject.field = Field::Name;
        violation = violation.also_resting_on(Fact::NoOtherSource);
    }
    // A monitor that selects three Services is still broken once.
    let target = if referral.reference().selector().is_some() { "" } else { case.name() };
    Some(
        violation
            .rated(Severity::critical_if(kind.purpose() != Purpose::Monitor))
            .on_ports(wanted.iter().map(|port| format!("{target}:{port}")))
            .between([referrer.key(), case.service_key()]),
    )
}

fn described(ServicePort { port, .. }: &ServicePort) -> String {
    let number = port.number.unwrap_or_default();
    if port.name.is_empty() { number.to_string() } else { format!("{number} ({})", shown(&port.name)) }
}

#[cfg(test)]
mod tests {
    use super::super::table::*;
    use crate::model::RuleId;

    fn with_port(port: &str) -> Value {
        selector_service().labelled("app", "web").with(&format!("spec: {{ports: [{port}]}}"))
    }

    fn healthy() -> Value {
        with_port("{name: http, port: 80, targetPort: 8080}")
    }

    fn renamed() -> Value {
        with_port("{name: www, port: 80, targetPort: 8080}")
    }

    fn route(backend: &str) -> Value {
        object(
            "gateway.networking.k8s.io/v1",
            "HTTPRoute",
            "front",
            &format!("rules: [{{backendRefs: [{{{backend}}}]}}]"),
        )
    }

    #[test]
    fn ingresses_and_routes() {
        let (front, service) = (ingress("web", "name: http"), [healthy()]);
        let both = [healthy(), front.clone()];
        let elsewhere = route("name: web, namespace: shop, port: 81").with("metadata: {namespace: edge}");
        let release = [healthy().with(HELM), front.clone().with(HELM)];
        table(
            RuleId::BrokenReference,
            &[
                (
                    Critical,
                    "port http of Service web, which has only 80 (www)",
                    on(&both, update(&healthy(), &renamed())),
                ),
                (Critical, "which is deleted", on(&both, delete(&healthy()))),
                (Critical, "does not exist", watched(&both, delete(&healthy()))),
                (Critical, "does not exist", state(std::slice::from_ref(&front))),
                (Critical, "only 80 (www)", on(&release, update(&release[0], &renamed().with(HELM)))),
                (Critical, "in place of web", on(&both, update(&front, &ingress("wbe", "name: http")))),
                (Critical, "port 81", on(&service, create(&route("name: web, port: 81")))),
                (Critical, "HTTPRoute edge/front", state(&[healthy(), elsewhere])),
                (Critical, "port 81", files(&[healthy(), ingress("web", "number: 81")])),
            ],
            &[
                ("its Service is yet to come", on(&[], create(&front))),
                ("or is in another file", files(std::slice::from_ref(&front))),
                ("the target port", on(&service, create(&ingress("web", "number: 8080")))),
                ("an action", state(&[ingress("web", "name: use-annotation")])),
                ("ExternalName", state(&[renamed().with("spec: {type: ExternalName}"), front.clone()])),
                ("no weight", state(&[route("name: web, port: 81, weight: 0")])),
                (
                    "another kind",
                    state(&[route("name: web, port: 81, group: multicluster.x-k8s.io, kind: ServiceImport")]),
                ),
                ("helm uninstall", on(&release, delete(&release[0]))),
                ("an annotation", on(&[renamed(), front], update(&renamed(), &renamed().with(HELM)))),
            ],
        );
    }

    #[test]
    fn monitors_webhooks_and_stateful_sets() {
        let monitor = |ports: &str| {
            let spec = format!("selector: {{matchLabels: {{app: web}}}}, endpoints: [{ports}]");
            object("monitoring.coreos.com/v1", "ServiceMonitor", "web", &spec)
        };
        let (scraped, rename) = ([healthy(), monitor("{port: http}")], || update(&healthy(), &renamed()));
        let twin = healthy().with("metadata: {name: web-metrics}");
        let set = deployment("web", "app: web", "").with("{kind: StatefulSet, spec: {serviceName: web}}");
        let api =
            object("apiregistration.k8s.io/v1", "APIService", "v1.example", "service: {namespace: shop, name: web}");
        table(
            RuleId::BrokenReference,
            &[
                (Warning, "nothing is scraped", on(&scraped, rename())),
                (Warning, "port http", watched(&[healthy(), monitor("{port: http}, {port: www}")], rename())),
                (Warning, "selects no Service", watched(&scraped, delete(&healthy()))),
                (Critical, "no DNS names", watched(&[healthy(), set.clone()], delete(&healthy()))),
                (Warning, "no longer selects", on(&scraped, update(&healthy(), &healthy().labelled("app", "www")))),
                (Warning, "is deleted", on(&scraped, delete(&healthy()))),
                (Critical, "no DNS names", on(&[healthy(), set.clone()], delete(&healthy()))),
                (Critical, "port 443", state(&[healthy(), api])),
            ],
            &[
                ("one of its ports is there", state(&[healthy(), monitor("{port: http}, {port: www}")])),
                ("another Service has the port", on(&[healthy(), twin, monitor("{port: http}")], rename())),
                ("a container's port", state(&[healthy(), monitor("{targetPort: 9090}")])),
                ("a pattern", state(&[healthy(), monitor("{port: 'metrics.*'}")])),
                ("it selects nothing yet", state(&[monitor("{port: http}")])),
                ("it never had a Service", state(&[set])),
            ],
        );
    }
}
