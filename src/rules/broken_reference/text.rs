//! The message and the fix for each way in which a reference can be broken.

use std::sync::Arc;

use crate::model::text::{listed, shown};
use crate::model::{Kind, Neighbour, Protocol, Purpose, Reads, Referral, Service, ServicePort, TargetPort, WantedPort};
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
            how_to_find_port(case, referral),
        ),
        (Miss::NoTargets, _) => (
            format!("{name} needs the backends of Service {service}, which is an ExternalName and has none"),
            format!(
                "write {} for Service {service}, with the IP addresses of its host on port {wanted}",
                if case.readers().any(|it| it.referrer() == Some(referrer)) { "Endpoints" } else { "an EndpointSlice" }
            ),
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
            let (state, fix) = if case.deleted(Kind::Service).is_some() {
                ("is deleted", format!("create the Service again, or delete the {kind} if it is no longer needed"))
            } else {
                ("does not exist", format!("create the Service, or correct its name in the {kind}"))
            };
            (format!("{name} needs Service {service}, which {state}"), fix)
        }
    };
    (format!("{problem}, so {}", effect(referral, how)), fix)
}

/// The one edit that the facts at hand point to.
fn how_to_find_port(case: &Case<'_>, referral: &Referral) -> String {
    let (kind, reference, service) = (referral.referrer.kind, referral.reference(), shown(case.name()));
    let ports = case.service().filter(|_| !is_stranger(case, referral)).map_or(&[][..], |it| &it.ports);
    let is_by_name = matches!(reference.port, WantedPort::Named(_) | WantedPort::OrTarget(TargetPort::Name(_)));
    let former = case.before.service().and_then(|old| old.ports.iter().find(|it| reference.uses(it)));
    let is_successor = |own: &&ServicePort| {
        former.is_some_and(|it| it.port.key() == own.port.key() || it.port.number == own.port.number)
    };
    // People write a port's number as its name, or its `targetPort` for either.
    let wanted = reference.port.to_string();
    let wanted = Some(wanted.parse().map_or_else(|_| TargetPort::Name(wanted.into()), TargetPort::Number));
    let is_alias = |own: &&ServicePort| own.target == wanted || own.port.number.map(TargetPort::Number) == wanted;
    let only = ports.first().filter(|_| ports.len() == 1);
    let meant = ports.iter().find(is_successor).or(former.and(only)).or_else(|| ports.iter().find(is_alias));
    if let (None, Some(sibling)) = (meant, sibling_with_port(case, referral)) {
        return format!("point the {kind} at Service {}, which has that port", shown(&sibling.meta.name));
    }
    match meant.or(only).map(|own| (&own.port, own.port.number.unwrap_or_default())) {
        Some((port, _)) if matches!(reference.port, WantedPort::Typed(_, protocol) if protocol != port.protocol) => {
            format!("add the port {} to Service {service}", reference.port)
        }
        Some((port, number)) if port.name.is_empty() && kind.purpose() == Purpose::Monitor => {
            // Ports are paired by name.
            let backends = case.hand_written_keys().map(|key| format!("{} {}", key.kind, shown(&key.name)));
            let too = Some(listed(backends))
                .filter(|it| !it.is_empty())
                .map(|it| format!(", and in the same change that of {it}"));
            format!("give port {number} of Service {service} the name {}{}", reference.port, too.unwrap_or_default())
        }
        Some((port, _)) if is_by_name && !port.name.is_empty() => {
            format!("change the {kind}'s port to {}", shown(&port.name))
        }
        Some((_, number)) => {
            format!("change the {kind}'s port to {}{number}", if is_by_name { "the number " } else { "" })
        }
        None if ports.is_empty() => format!("add that port to Service {service}"),
        None => format!("change the {kind} to one of the Service's ports"),
    }
}

/// The only Service named like this one that has the port, if the router does not send to it already.
fn sibling_with_port<'a>(case: &Case<'a>, referral: &Referral) -> Option<&'a Service> {
    let is_named = |sibling: &Service| referral.referrer.named_services().any(|(_, name)| name == sibling.meta.name);
    let has_port = |sibling: &&Arc<Service>| sibling.ports.iter().any(|own| referral.reference().names(own));
    let mut found =
        case.links.siblings.iter().filter(has_port).filter(|_| referral.sends_requests() && !referral.is_foreign());
    found.next().filter(|only| found.next().is_none() && !is_named(only)).map(Arc::as_ref)
}

pub fn without_grant(route: &Neighbour, namespace: &str, service: &str) -> (String, String) {
    let (name, there, service) = (route.seen_from(namespace), shown(namespace), shown(service));
    (
        format!("{name} needs Service {there}/{service}, which no ReferenceGrant allows, so its requests fail"),
        format!(
            "create a ReferenceGrant in namespace {there}, from {} in namespace {} to Service {service}",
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
        _ if how == Miss::NoTargets => "its host is not scraped",
        (_, Purpose::Monitor) => "nothing is scraped",
        (_, Purpose::ApiCaller) => "the API server's calls fail",
        _ => "its requests fail",
    }
}

/// Whoever writes a router in another namespace, with no grant, is not told which ports there are.
fn is_stranger(case: &Case<'_>, referral: &Referral) -> bool {
    let referrer = &referral.referrer;
    referrer.kind.purpose() == Purpose::Router
        && referral.is_uninvited()
        && case.sees_everything()
        && case.is_written(referrer)
}

fn ports(case: &Case<'_>, referral: &Referral) -> String {
    let reference = referral.reference();
    let described = |ServicePort { port, target, .. }: &ServicePort| {
        let mut text = match (&reference.port, target) {
            (WantedPort::OnPods(_), Some(target)) => format!("targetPort {target}"),
            _ => port.number.unwrap_or_default().to_string(),
        };
        text.extend((port.protocol != Protocol::Tcp).then(|| format!("/{}", port.protocol)));
        match &reference.port {
            _ if !port.name.is_empty() => format!("{text} (named {})", shown(&port.name)),
            WantedPort::Named(_) | WantedPort::OrTarget(TargetPort::Name(_)) => format!("{text} (with no name)"),
            _ => text,
        }
    };
    match listed(case.service().into_iter().flat_map(|it| &*it.ports).map(described)) {
        _ if is_stranger(case, referral) => "lacks it".into(),
        none if none.is_empty() => "has no ports".into(),
        some => {
            format!("has only {}{some}", if matches!(reference.port, WantedPort::OnPods(_)) { "" } else { "port " })
        }
    }
}
