//! A Service drawn as a tree: who feeds it, and where its traffic goes.

use std::collections::BTreeSet;
use std::fmt::Write as _;

use super::{BAD, BOLD, DIM, GOOD};
use crate::forecast::{Forecast, Route};
use crate::model::text::{listed, shown};
use crate::model::{Backend, Endpoints, Family, Lock, Manager, Port, Service, SkipMirror, Slice};

const MOST_ADDRESSES: usize = 20;

pub fn tree(forecast: &Forecast) -> String {
    let group = &forecast.stored;
    let described = forecast.service().map_or_else(|| format!("{BAD}does not exist{BAD:#}"), service);
    let mut text = format!("{BOLD}Service {}/{}{BOLD:#}: {described}\n", shown(&group.namespace), shown(&group.name));
    let endpoints = group.endpoints.iter().map(|found| (endpoints(forecast, found), Vec::new()));
    let branches: Vec<_> = endpoints.chain(group.slices.iter().map(|found| slice(forecast, found))).collect();
    for (place, (line, leaves)) in branches.iter().enumerate() {
        let (fork, trunk) = if place + 1 == branches.len() { ("└──", "   ") } else { ("├──", "│  ") };
        let _ = writeln!(text, "{fork} {line}");
        for (place, leaf) in leaves.iter().enumerate() {
            let _ = writeln!(text, "{trunk} {} {leaf}", if place + 1 == leaves.len() { "└──" } else { "├──" });
        }
    }
    let served = group.slices.iter().filter(|slice| is_read(forecast, slice)).flat_map(|slice| slice.backends.iter());
    let served: BTreeSet<_> = served.filter(|backend| backend.ready).map(|backend| backend.ip).collect();
    let destination = match forecast.service() {
        Some(service) if service.external_name => "its external name".into(),
        _ if served.is_empty() => format!("{BAD}no backend{BAD:#}"),
        _ => listed(served),
    };
    let _ = writeln!(text, "\nTraffic goes to {destination}.");
    text
}

fn is_read(forecast: &Forecast, slice: &Slice) -> bool {
    forecast.service().is_some_and(|service| Route::served(service, slice).next().is_some())
}

fn ports(ports: &[Port]) -> String {
    let port =
        |port: &Port| port.number.map_or_else(|| format!("{port} with no number"), |number| format!("{port} {number}"));
    if ports.is_empty() { "no ports".into() } else { listed(ports.iter().map(port)) }
}

fn service(service: &Service) -> String {
    let selector = if service.has_selector { "has a selector" } else { "no selector" };
    if service.external_name {
        return format!("ExternalName, {selector}");
    }
    let families = Family::BOTH.into_iter().filter(|family| service.has_family(*family));
    format!(
        "{selector}, {}{}, {}",
        if service.headless { "headless, " } else { "" },
        listed(families),
        ports(&service.ports)
    )
}

fn endpoints(forecast: &Forecast, endpoints: &Endpoints) -> String {
    let writer = if endpoints.by_controller { "written by the Endpoints controller" } else { "hand-written" };
    let fate = match endpoints {
        _ if forecast.mirrored().is_some() => "mirrored",
        Endpoints { skip_mirror: SkipMirror::True, .. } => "not mirrored (skip-mirror)",
        Endpoints { lock: Some(Lock::ClientGo), .. } => "not mirrored (leader lock)",
        _ => "not mirrored",
    };
    let addresses = if endpoints.is_empty() { "no addresses".into() } else { endpoints.addresses() };
    format!("Endpoints: {writer}, {fate}: {addresses}")
}

fn slice(forecast: &Forecast, slice: &Slice) -> (String, Vec<String>) {
    let state = if forecast.is_orphan(slice) {
        format!(", {BAD}frozen{BAD:#}")
    } else if forecast.collects(slice) || (slice.manager == Manager::Mirror && !forecast.runs(slice)) {
        ", about to be deleted".into()
    } else {
        String::new()
    };
    let line = format!(
        "EndpointSlice {}: managed by {}{state}, {}",
        shown(&slice.meta.name),
        slice.manager,
        ports(&slice.ports)
    );
    let is_read = is_read(forecast, slice);
    let backend = |backend: &Backend| match (backend.ready, is_read) {
        (true, true) => format!("{} {GOOD}gets traffic{GOOD:#}", backend.ip),
        (true, false) => format!("{} {DIM}gets no traffic{DIM:#}", backend.ip),
        (false, _) => format!("{} {DIM}is not ready{DIM:#}", backend.ip),
    };
    let unread = slice.unread.iter().map(|address| format!("{} {DIM}is skipped by kube-proxy{DIM:#}", shown(address)));
    let mut leaves = slice.backends.iter().map(backend).chain(unread);
    let mut shown: Vec<_> = leaves.by_ref().take(MOST_ADDRESSES).collect();
    shown.extend(Some(leaves.count()).filter(|more| *more > 0).map(|more| format!("and {more} more")));
    (line, shown)
}
