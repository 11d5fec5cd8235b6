//! A Service drawn as a tree: who feeds it, and where its traffic goes.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt::Write as _;
use std::net::{IpAddr, SocketAddr};

use serde::Serialize;

use super::neighbours::{capped, ports, referrers, workloads};
use super::{BAD, BOLD, DIM, GOOD, compiler_style, counted};
use crate::forecast::Forecast;
use crate::model::text::{listed, shown};
use crate::model::{
    Backend, Endpoints, Family, Finding, LeaderLock, Manager, Neighbour, Protocol, Service, ServiceLinks, SkipMirror,
    Slice,
};
use crate::traffic::{Destination, Route, Traffic, Via};

/// One route of `explain -o json`.
#[derive(Debug, Serialize)]
pub struct PrintedRoute<'a> {
    via: Via,
    family: Family,
    port: Option<u16>,
    protocol: Option<Protocol>,
    backends: Vec<PrintedBackend<'a>>,
}

#[derive(Debug, Serialize)]
struct PrintedBackend<'a> {
    address: IpAddr,
    port: Option<u16>,
    slice: &'a str,
}

/// `None` where the traffic is unknown.
pub fn routes<'a>(
    traffic: &Traffic<'a>,
    is_shown: impl Fn(&Route<'_>, &Backend) -> bool,
) -> Option<Vec<PrintedRoute<'a>>> {
    let printed = |route: Route<'_>| {
        let backend =
            |it: Destination<'a>| PrintedBackend { address: it.backend.ip, port: it.port, slice: &it.slice.meta.name };
        let destinations = traffic.destinations(&route).into_iter().filter(|it| is_shown(&route, &it.backend));
        PrintedRoute {
            via: route.via,
            family: route.family,
            port: route.port.and_then(|port| port.number),
            protocol: route.port.map(|port| port.protocol),
            backends: destinations.map(backend).collect(),
        }
    };
    traffic.is_known().then(|| traffic.routes().map(printed).collect())
}

/// The findings come first, for somebody who has just been paged.
pub fn explanation(findings: &[Finding], services: &[(Forecast, ServiceLinks)]) -> String {
    const MAX_DRAWN: usize = 10;
    let (shown_findings, drawn) =
        (&findings[..findings.len().min(MAX_DRAWN)], &services[..services.len().min(MAX_DRAWN)]);
    let mut parts = Vec::from_iter((!findings.is_empty()).then(|| compiler_style(shown_findings)));
    parts.extend(drawn.iter().map(|(forecast, links)| tree(forecast, links)));
    for (more, noun) in
        [(findings.len() - shown_findings.len(), "more finding"), (services.len() - drawn.len(), "more Service")]
    {
        parts.extend((more > 0).then(|| format!("-o json has {}.\n", counted(more, noun))));
    }
    parts.join("\n")
}

fn tree(forecast: &Forecast, links: &ServiceLinks) -> String {
    let (group, traffic) = (&forecast.stored, Traffic::now(forecast));
    let described = forecast.service().map_or_else(|| format!("{BAD}does not exist{BAD:#}"), service);
    let mut text = referrers(forecast, links);
    let _ = writeln!(text, "{BOLD}Service {}/{}{BOLD:#}: {described}", shown(&group.namespace), shown(&group.name));
    let destinations = traffic.routes().flat_map(|route| traffic.destinations(&route));
    let reached: Reached<'_> = destinations.map(|it| (it.slice.meta.name.as_str(), it.backend)).collect();
    let by_address = links.pods().flat_map(|(it, pod)| pod.ips.iter().map(|ip| (*ip, &*it.object))).collect();
    let pods = forecast.service().and_then(|service| workloads(service, links));
    let endpoints = group.endpoints.iter().map(|found| (endpoints(forecast, found), Vec::new()));
    let slices =
        group.slices.iter().map(|found| (slice(forecast, found), backends(&traffic, &reached, &by_address, found)));
    let branches: Vec<_> = pods.into_iter().chain(endpoints).chain(slices).collect();
    for (place, (line, leaves)) in branches.iter().enumerate() {
        let (fork, trunk) = if place + 1 == branches.len() { ("└──", "   ") } else { ("├──", "│  ") };
        let _ = writeln!(text, "{fork} {line}");
        for (place, leaf) in leaves.iter().enumerate() {
            let _ = writeln!(text, "{trunk} {} {leaf}", if place + 1 == leaves.len() { "└──" } else { "├──" });
        }
    }
    text + "\n" + &where_traffic_goes(forecast.service(), &traffic)
}

/// Each backend that gets traffic, with the name of its slice.
type Reached<'a> = HashSet<(&'a str, Backend)>;

fn where_traffic_goes(service: Option<&Service>, traffic: &Traffic<'_>) -> String {
    let line = |route: Route<'_>| {
        let address = |it: &Destination<'_>| (it.backend.ip, it.port);
        let addresses: BTreeSet<_> = traffic.destinations(&route).iter().map(address).collect();
        let addresses = addresses
            .into_iter()
            .map(|(ip, port)| port.map_or(ip.to_string(), |port| SocketAddr::new(ip, port).to_string()));
        let goes_to = match listed(addresses) {
            none if none.is_empty() => format!("{BAD}no backend{BAD:#}"),
            some if route.local => format!("{some}, each from its own node only"),
            some => some,
        };
        format!("Traffic to {route} goes to {goes_to}.\n")
    };
    match service {
        None => format!("Traffic goes to {BAD}no backend{BAD:#}.\n"),
        Some(Service { external_name: Some(host), .. }) => {
            format!("Traffic goes to {}, for which its DNS name is an alias.\n", shown(host))
        }
        Some(_) if !traffic.is_known() => {
            "Neither kube-proxy nor cluster DNS alone decides its traffic, so that is unknown.\n".into()
        }
        // A headless Service has an A and an AAAA record in principle, and seldom both in practice.
        Some(service) => traffic
            .routes()
            .filter(|route| route.via != Via::Dns || traffic.serves(route) || is_expected(service, traffic, route))
            .map(line)
            .collect(),
    }
}

fn is_expected(service: &Service, traffic: &Traffic<'_>, route: &Route<'_>) -> bool {
    // The API server gives both families to a headless Service with no selector, whatever it is used for.
    let first = Family::BOTH.into_iter().find(|family| service.has_family(*family));
    !traffic.serves_any() && first == Some(route.family)
}

fn service(service: &Service) -> String {
    let selector = if service.has_selector() { format!("selects {}", service.selector) } else { "no selector".into() };
    if service.is_external_name() {
        return format!("ExternalName, {selector}");
    }
    let families = Family::BOTH.into_iter().filter(|family| service.has_family(*family));
    let headless = if service.headless { "headless, " } else { "" };
    format!("{selector}, {headless}{}, {}", listed(families), ports(service.ports.iter().map(|own| &own.port)))
}

fn endpoints(forecast: &Forecast, endpoints: &Endpoints) -> String {
    let writer = if endpoints.by_controller { "written by the Endpoints controller" } else { "hand-written" };
    let fate = match endpoints {
        _ if forecast.mirrored().is_some() => "mirrored",
        _ if forecast.mirrorable().is_some() => "not mirrored (the controller is off)",
        Endpoints { skip_mirror: SkipMirror::True, .. } => "not mirrored (skip-mirror)",
        Endpoints { lock: Some(LeaderLock::ClientGo), .. } => "not mirrored (leader lock)",
        _ => "not mirrored",
    };
    let addresses = if endpoints.is_empty() { "no addresses".into() } else { endpoints.addresses() };
    format!("Endpoints: {writer}, {fate}: {addresses}")
}

fn slice(forecast: &Forecast, slice: &Slice) -> String {
    let is_unwanted_mirror = slice.manager == Manager::Mirror && !forecast.runs(slice);
    let state = if forecast.is_orphan(slice) || (is_unwanted_mirror && !forecast.environment.controllers.mirroring) {
        format!(", {BAD}no longer updated{BAD:#}")
    } else if slice.meta.deleting || forecast.collects(slice) || is_unwanted_mirror {
        ", about to be deleted".into()
    } else {
        String::new()
    };
    format!(
        "EndpointSlice {}: managed by {}{state}, {}",
        shown(&slice.meta.name),
        slice.manager,
        ports(slice.ports.iter())
    )
}

fn backends(
    traffic: &Traffic<'_>,
    reached: &Reached<'_>,
    pods: &HashMap<IpAddr, &Neighbour>,
    slice: &Slice,
) -> Vec<String> {
    let backend = |backend: &Backend| {
        let pod = pods.get(&backend.ip).filter(|_| slice.manager == Manager::Controller);
        let name =
            pod.map_or_else(|| backend.ip.to_string(), |pod| format!("{} (pod {})", backend.ip, shown(&pod.meta.name)));
        let trouble = pod.and_then(|it| it.pod()?.trouble.as_ref()).filter(|_| !backend.is_ready());
        match traffic.ignores(slice.proxy_labels, backend) {
            _ if !traffic.is_known() => name,
            _ if !reached.contains(&(slice.meta.name.as_str(), *backend)) => {
                let why =
                    trouble.map_or_else(|| traffic.why_unreached(slice, backend).to_string(), ToString::to_string);
                format!("{name} {DIM}gets no traffic: {why}{DIM:#}")
            }
            Some(skip) if traffic.may_use_despite(skip) => format!("{name} may get traffic, although {skip}"),
            Some(skip) => format!("{name} {GOOD}gets traffic{GOOD:#}, but not all: {skip}"),
            None => format!("{name} {GOOD}gets traffic{GOOD:#}"),
        }
    };
    let reason = traffic.ignores_unread(slice).map_or_else(String::new, |skip| {
        if traffic.may_use_despite(skip) {
            format!(" may get traffic, although {skip}")
        } else {
            format!(" {DIM}gets no traffic: {skip}{DIM:#}")
        }
    });
    let unread = slice.unread.iter().map(|(address, _)| format!("{}{reason}", shown(address)));
    let (ready, others): (Vec<_>, Vec<_>) = slice.backends.iter().partition(|it| it.is_ready());
    capped(others.into_iter().chain(ready).map(backend).chain(unread))
}
