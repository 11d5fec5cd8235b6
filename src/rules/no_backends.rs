use std::collections::BTreeSet;

use super::ignored_backend::how_to_use;
use super::{Case, Judges, Rule, Scope};
use crate::model::text::{listed, shown};
use crate::model::{
    Action, Advice, Candidate, Fact, Facts, Fix, Kind, LabelSet, Object, Port, Purpose, Remedy, RuleId, Service,
    Severity, Violation, Write, keys, stem,
};
use crate::traffic::{Route, Skip, Traffic, Via};

pub const RULE: Rule = Rule {
    default: Action::Warn,
    severity: Severity::Critical,
    judges: Judges::Each { change, state },
    scope: Scope::Group,
    facts: Facts::of(&[Fact::Family, Fact::PortName, Fact::Name, Fact::Proxy]),
    summary: "A Service with no selector has nowhere to send traffic.",
    page: include_str!("../../docs/rules/no-backends.md"),
    ..Rule::USUAL
};

/// The Service, and its routes with no backend.
fn unserved<'a>(case: &Case<'a>) -> Option<(&'a Service, Vec<Route<'a>>)> {
    let service = case.service().filter(|it| it.needs_written_backends() && !it.meta.deleting)?;
    let routes = case.traffic.is_known().then(|| case.traffic.unserved())?;
    (!routes.is_empty() || service.headless).then_some((service, routes))
}

fn change(case: &Case<'_>) -> Vec<Violation> {
    let Some((_, unserved)) = unserved(case) else { return Vec::new() };
    let is_dead = !case.traffic.serves_any();
    match lost(case, &unserved, is_dead) {
        lost if lost.is_empty() && case.writes.iter().any(|write| gives_addresses(case, write)) => {
            violation(case, "has no usable backend", &whole_ways(&case.traffic, &unserved))
        }
        lost if is_dead => violation(case, "loses its last usable backend", &lost),
        lost => violation(case, "is left with no usable backend", &lost),
    }
}

fn state(case: &Case<'_>) -> Vec<Violation> {
    let is_meant_to_serve = |(service, _): &(&Service, _)| !service.only_holds_endpoints() || case.traffic.serves_any();
    let Some((_, unserved)) = unserved(case).filter(is_meant_to_serve) else { return Vec::new() };
    let ways = whole_ways(&case.traffic, &unserved);
    violation(case, "has no usable backend", &if ways.is_empty() { dead_ports(case, &unserved) } else { ways })
}

fn violation(case: &Case<'_>, verb: &str, routes: &[Route<'_>]) -> Vec<Violation> {
    if routes.is_empty() {
        return Vec::new();
    }
    let is_dead = !case.traffic.serves_any();
    let scope = if is_dead {
        ", so its requests fail".into()
    } else {
        format!(" for {}, so those requests fail", listed(routes))
    };
    let mut message = format!("Service {} {verb}{scope}", shown(case.name()));
    let advice = Remedy::AddBackend.worded(match (case.after.mirrorable(), routes[0].port) {
        (Some(_), _) if case.after.mirrored().is_none() => {
            "Endpoints are no longer mirrored, so list a ready address in an EndpointSlice".into()
        }
        _ if is_dead => "list a ready address in an EndpointSlice, under the Service's port names".into(),
        (_, Some(port)) => format!("list a ready {} address on port {port} in an EndpointSlice", routes[0].family),
        (_, None) => format!("list a ready {} address in an EndpointSlice", routes[0].family),
    });
    let skips = case.after.slices.iter().filter_map(|it| case.traffic.ignores_any(it.proxy_labels, &it.backends));
    let mut causes =
        skips.filter(|skip| matches!(skip, Skip::NoNode(_) | Skip::Label(_)) && !case.traffic.may_use_despite(*skip));
    let fix = if let Some(skip) = causes.next() {
        message = format!("{message}: {skip}");
        Fix::from(how_to_use(skip)).if_denied(advice)
    } else if let Some(forward) = forgotten_selector(case) {
        Fix::from(forward).if_denied(advice)
    } else {
        Fix::from(advice)
    };
    // A release writes the Service first, and then each of its slices in turn.
    let backends = case.hand_written_keys().filter(|_| case.written_service().is_some());
    let service = (!is_dead && case.written_slices().next().is_some()).then(|| case.service_key());
    let fix = fix.or_undo(case.undo_selector());
    let violation = case.violation(RuleId::NoBackends, Kind::Service, case.name(), message, fix);
    let ports =
        routes.iter().filter(|_| !is_dead).map(|route| route.port.map_or_else(|| route.to_string(), Port::to_string));
    vec![violation.on_ports(ports).between(backends.chain(service))]
}

/// For a Service that nobody has written a backend for, beside a running workload of its name. One that has Endpoints,
/// even empty ones, may be Patroni's, and a selector would send requests to its replicas.
fn forgotten_selector(case: &Case<'_>) -> Option<Advice> {
    let (stored, service) = (&case.after.stored, case.service()?);
    let is_bare = stored.endpoints.is_none() && stored.slices.is_empty() && !service.owned;
    let is_its_own = |it: &&Candidate| {
        it.object.kind.purpose() == Purpose::Workload
            && it.template.is_serving()
            && stem(&it.object.meta.name) == stem(case.name())
    };
    let workload = case.links.nearby.iter().find(is_its_own).filter(|_| is_bare && case.before.stored == *stored)?;
    let lasting = || workload.template.labels.pairs().filter(|(key, _)| keys::outlasts_a_rollout(key));
    let selector = Some(lasting().collect::<LabelSet>()).filter(|it| !it.is_empty())?;
    let words = format!("the selector may have been left out, so select the pods of {}", workload.object);
    Some(Advice::set_selector(words, service, selector))
}

/// The unserved routes that had a backend before the write.
fn lost<'a>(case: &Case<'a>, unserved: &[Route<'a>], is_dead: bool) -> Vec<Route<'a>> {
    let before = Traffic::of(case.before);
    let served: BTreeSet<_> = before.routes().filter(|route| before.serves(route)).map(Route::identity).collect();
    // A port that is renamed is a new route.
    let mut lost = unserved.to_vec();
    lost.retain(|route| served.contains(&route.identity()) || (is_dead && !served.is_empty()));
    if lost.is_empty() {
        // DNS answers for each family by itself, whichever the Service has.
        let names = case.traffic.routes().filter(|route| route.via == Via::Dns && !case.traffic.serves(route));
        lost.extend(names.filter(|route| served.contains(&route.identity())));
    }
    if lost.is_empty() && !served.is_empty() {
        // An entry point or a family that the Service gains, with no backend for it.
        let existed: BTreeSet<_> = before.routes().map(|route| (route.via, route.family)).collect();
        lost = whole_ways(&case.traffic, unserved);
        lost.retain(|route| !existed.contains(&(route.via, route.family)));
    }
    lost
}

/// The entry points and families on which no port is served. Backends may be split by port and written one by one.
fn whole_ways<'a>(traffic: &Traffic<'_>, unserved: &[Route<'a>]) -> Vec<Route<'a>> {
    let ports = |via: Via, family| traffic.routes().filter(|route| (route.via, route.family) == (via, family)).count();
    let ways = unserved.chunk_by(|a, b| (a.via, a.family) == (b.via, b.family));
    ways.filter(|way| way.len() == ports(way[0].via, way[0].family)).map(|way| Route { port: None, ..way[0] }).collect()
}

/// The unserved ports that some slice has. One that none has is a `port-mismatch`.
fn dead_ports<'a>(case: &Case<'_>, unserved: &[Route<'a>]) -> Vec<Route<'a>> {
    let is_listed = |port: &Port| {
        case.after.slices.iter().any(|slice| port.partner_in(&slice.ports).is_some_and(|it| it.number.is_some()))
    };
    unserved.iter().copied().filter(|route| route.port.is_some_and(is_listed)).collect()
}

fn gives_addresses(case: &Case<'_>, write: &Write) -> bool {
    let is_here = |object: &Object| object.service_name() == Some(case.name());
    let has_addresses = match write.new_object().filter(|new| is_here(new)) {
        Some(Object::Endpoints(endpoints)) => !endpoints.is_empty(),
        Some(Object::Slice(slice)) => !slice.is_empty(),
        _ => false,
    };
    has_addresses && (!write.old_object().is_some_and(is_here) || write.changes_backends())
}

#[cfg(test)]
mod tests {
    use super::super::table::*;
    use crate::model::RuleId;

    #[test]
    fn fires_and_stays_quiet() {
        let (one, dual) = (slice("web-1", &[A]), service().with("spec: {ipFamilies: [IPv6, IPv4]}"));
        let with = |conditions: &str| {
            one.clone().with(&format!("endpoints: [{{addresses: [{A}], conditions: {{{conditions}}}}}]"))
        };
        let two_ports = service().with("spec: {ports: [{name: http, port: 80}, {name: admin, port: 81}]}");
        let admin = slice("web-2", &[A]).with("ports: [{name: admin, port: 81}]");
        let six = slice("web-6", &["2001:db8::1"]).with("addressType: IPv6");
        let external = service().with("spec: {type: NodePort, externalTrafficPolicy: Local}");
        let unnamed = |ip: &str| slice("web-1", &[ip]).with("ports: [{port: 9999}]");
        let namesake = deployment("web", "app: web, version: v2", "");
        table(
            RuleId::NoBackends,
            &[
                (
                    Critical,
                    "no usable",
                    state(&[service(), slice("web-1", &["2001:db8::1"]).with("addressType: IPv6")]).config(OTHER_PROXY),
                ),
                (
                    Critical,
                    "Deployment web: kubectl -n shop set selector service web app=web",
                    state(&[service(), namesake.clone()]),
                ),
                (Critical, "list a ready address", state(&[service(), endpoints(&[]), namesake.clone()])),
                (Critical, "list a ready address", state(&[service(), namesake.with("spec: {replicas: 0}")])),
                (Critical, "loses its last", on(&[service()], delete(&one))),
                (Critical, "loses its last", on(&[service()], update(&one, &with("ready: false")))),
                (Critical, "the IPv6 cluster IP", on(std::slice::from_ref(&dual), create(&one))),
                (
                    Critical,
                    "external address, so those requests fail: externalTrafficPolicy is Local",
                    on(std::slice::from_ref(&one), update(&service(), &external)),
                ),
                (Critical, "port admin/TCP", on(&[two_ports.clone(), one.clone()], delete(&admin))),
                (
                    Critical,
                    "port admin/TCP",
                    state(&[two_ports.clone(), one.clone(), admin.clone().with("endpoints: []")]),
                ),
                (Critical, "the IPv6 DNS name", on(&[service().with(HEADLESS), one.clone()], delete(&six))),
                (
                    Critical,
                    "no longer mirrored",
                    files(&[service(), endpoints(&[A])]).config("controllers: {mirroring: false}"),
                ),
            ],
            &[
                ("it drains", on(&[service()], update(&one, &with("ready: false, terminating: true")))),
                ("ports are written one by one", on(&[two_ports], create(&one))),
                ("a release writes each family in turn", on(&[dual.with(HELM)], create(&one.clone().with(HELM)))),
                (
                    "a manifest leaves the families open",
                    files(&[service().with("spec: {ipFamilies: null}"), one.clone()]),
                ),
                ("DNS needs no port", state(&[service().with(HEADLESS), unnamed(A)])),
                ("Patroni's -config", state(&[service().with(HEADLESS).with("spec: {ports: null}")])),
                ("Cilium's placeholder", state(&[service(), unnamed("192.192.192.192")])),
                (
                    "the proxy may take any port name",
                    state(&[service().with("spec: {ports: [{port: 80}]}"), slice("web-1", &[A])]).config(OTHER_PROXY),
                ),
                (
                    "the proxy may need no node",
                    state(&[service().with(LOCAL), slice("web-1", &[A])]).config(OTHER_PROXY),
                ),
                ("another proxy", state(&[service().labelled(keys::PROXY_NAME, "other")])),
            ],
        );
    }
}
