//! The message and the fix for each way in which a reference can be broken.

use crate::model::text::{listed, shown};
use crate::model::{Kind, Neighbour, Protocol, Purpose, Reads, Referral, ServicePort, WantedPort};
use crate::rules::Case;
use crate::traffic::Miss;

pub fn describe(case: &Case<'_>, referral: &Referral, how: Miss, wanted: &[String]) -> (String, String) {
    let (referrer, service, wanted) = (&referral.referrer, shown(case.name()), listed(wanted));
    let (name, kind) = (referrer.seen_from(&case.after.stored.namespace), referrer.kind);
    let (problem, fix) = match (how, &referral.replaces) {
        (Miss::OnlyAsTarget, _) => (
            format!("{name} needs port {wanted} of Service {service}, which is now only a targetPort"),
            "give the Ingress the name or the number of the Service's own port".into(),
        ),
        (Miss::NoPort, _) if matches!(referral.reference().port, WantedPort::OnPods(_)) => (
            format!("{name} needs port {wanted} on the pods of Service {service}, which {}", ports(case, referral)),
            format!("give the {kind} the name of the Service's port, or its targetPort"),
        ),
        (Miss::NoPort, _) => (
            format!("{name} needs port {wanted} of Service {service}, which {}", ports(case, referral)),
            format!("add that port to the Service, or change the {kind} to a port that it has"),
        ),
        (Miss::NotSelected, _) => (
            format!("{name} no longer selects Service {service}"),
            format!("make the Service's labels and the {kind}'s selector agree"),
        ),
        _ if service.is_empty() => {
            (format!("{name} selects no Service"), format!("make the Service's labels and the {kind}'s selector agree"))
        }
        (_, Some(former)) => (
            format!("{name} now names Service {service}, which does not exist, in place of {}", shown(former)),
            "correct the name, or create that Service".into(),
        ),
        (_, None) => {
            let state = if case.deleted(Kind::Service).is_some() { "is deleted" } else { "does not exist" };
            (
                format!("{name} needs Service {service}, which {state}"),
                format!("create the Service, or change or delete the {kind}"),
            )
        }
    };
    (format!("{problem}, so {}", effect(referral, how)), fix)
}

pub fn without_grant(route: &Neighbour, namespace: &str, service: &str) -> (String, String) {
    let (name, there, service) = (route.seen_from(namespace), shown(namespace), shown(service));
    (
        format!("{name} needs Service {there}/{service}, which no ReferenceGrant allows, so its requests fail"),
        format!(
            "keep a ReferenceGrant in namespace {there}, from {} in {} to Service {service}",
            route.kind,
            shown(&route.namespace)
        ),
    )
}

fn effect(referral: &Referral, how: Miss) -> &'static str {
    let kind = referral.referrer.kind;
    match (referral.reference().reads, kind.purpose()) {
        (Reads::Dns, _) => "its pods have no DNS names",
        (Reads::Nothing, _) => "it is invalid and rolls out nothing",
        _ if how == Miss::OnlyAsTarget => "its requests fail unless ingress-nginx serves it",
        _ if kind == Kind::Prometheus => "its alerts go nowhere",
        (_, Purpose::Monitor) if how == Miss::NoPort => "nothing is scraped on that port",
        (_, Purpose::Monitor) => "nothing is scraped",
        (_, Purpose::ApiCaller) => "the API server's calls fail",
        _ => "its requests fail",
    }
}

/// Whoever writes a router in another namespace, with no grant, is not told which ports there are.
fn ports(case: &Case<'_>, referral: &Referral) -> String {
    let (referrer, reference) = (&referral.referrer, referral.reference());
    let is_stranger = referrer.kind.purpose() == Purpose::Router
        && referral.is_uninvited()
        && case.sees_everything()
        && case.is_written(referrer);
    let described = |ServicePort { port, target, .. }: &ServicePort| {
        let mut text = match (&reference.port, target) {
            (WantedPort::OnPods(_), Some(target)) => format!("targetPort {target}"),
            _ => port.number.unwrap_or_default().to_string(),
        };
        text.extend((port.protocol != Protocol::Tcp).then(|| format!("/{}", port.protocol)));
        if port.name.is_empty() { text } else { format!("{text} ({})", shown(&port.name)) }
    };
    match listed(case.service().into_iter().flat_map(|it| &it.ports).map(described)) {
        _ if is_stranger => "lacks it".into(),
        none if none.is_empty() => "has no ports".into(),
        some => format!("has only {some}"),
    }
}
