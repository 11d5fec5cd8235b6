use std::cell::OnceCell;
use std::collections::HashSet;

use super::case::Offer;
use super::{Case, Judges, Rule, Scope};
use crate::model::text::{listed, shown};
use crate::model::{Action, Basis, Finding, Kind, Port, RuleId};

pub const RULE: Rule = Rule {
    default: Action::Warn,
    judges: Judges::Both,
    scope: Scope::Object,
    summary: "The ports of hand-written backends do not pair up with the Service's.",
    page: include_str!("../../docs/rules/port-mismatch.md"),
    check,
};

fn check(case: &Case<'_>) -> Vec<Finding> {
    if case.service().is_some_and(|service| service.external_name) {
        return Vec::new();
    }
    let (offers, unserved) = (case.offers(), OnceCell::new());
    let unserved = || unserved.get_or_init(|| unserved_ports(case)).as_slice();
    let mut findings: Vec<_> = offers
        .iter()
        .filter_map(|offer| unnumbered(case, offer).or_else(|| unmatched(case, offer, unserved)))
        .collect();
    // Backends may be split by port and written one by one, so a port that none has is the Service's to hear about.
    if case.written_service().is_some() && findings.is_empty() && !offers.is_empty() && !unserved().is_empty() {
        let message = format!("no backend has port {}, so requests to it fail", listed(unserved()));
        let fix = "add a port with that name and protocol to the backends";
        findings.push(
            case.finding(RuleId::PortMismatch, Kind::Service, case.name(), message, fix).resting_on(Basis::Presence),
        );
    }
    let for_service =
        |finding: Finding| finding.if_refused("first give the backends the new port, beside those that they have");
    let weighed = |finding: Finding| {
        if case.written_service().is_some() {
            for_service(finding)
        } else {
            finding.advisory_if(case.is_replacing_mirror())
        }
    };
    findings.into_iter().map(weighed).collect()
}

fn unnumbered(case: &Case<'_>, offer: &Offer<'_>) -> Option<Finding> {
    let port = offer.ports.iter().find(|port| port.number.is_none())?;
    let message = format!("port {port} of {} {} has no number, so kube-proxy skips it", offer.kind, shown(offer.name));
    let finding = case.finding(
        RuleId::PortMismatch,
        offer.kind,
        offer.name,
        message,
        "give the number that the backends listen on",
    );
    Some(finding.resting_on(if case.written_service().is_some() { Basis::Presence } else { Basis::Write }))
}

fn unmatched<'a>(case: &Case<'a>, offer: &Offer<'_>, unserved: impl Fn() -> &'a [&'a Port]) -> Option<Finding> {
    let service = case.service().filter(|service| !service.ports.is_empty())?;
    let strays: Vec<_> = offer.ports.iter().filter(|port| port.partner_in(&service.ports).is_none()).collect();
    let wanted = if strays.len() == offer.ports.len() {
        listed(&service.ports)
    } else if !strays.is_empty() && !unserved().is_empty() {
        // A spare port is harmless, unless one of the Service's goes without: then it is likely misspelt.
        listed(unserved())
    } else {
        return None;
    };
    let has = if strays.is_empty() { "no port".into() } else { listed(strays) };
    let message = format!(
        "{} {} has {has} where the Service has {wanted}, so traffic finds no match",
        offer.kind,
        shown(offer.name)
    );
    let fix = "give the ports the same name and protocol";
    Some(case.finding(RuleId::PortMismatch, offer.kind, offer.name, message, fix).resting_on(Basis::Presence))
}

/// The ports of a selectorless Service that no backend has.
fn unserved_ports<'a>(case: &Case<'a>) -> Vec<&'a Port> {
    let slices = &case.after.slices;
    let Some(service) =
        case.service().filter(|service| !service.has_selector && !slices.iter().any(|slice| slice.is_assumed()))
    else {
        return Vec::new();
    };
    // The Endpoints count even if their mirror is invalid, for then the ports are not what is wrong.
    let subsets = case.after.mirrored().into_iter().flat_map(|endpoints| &endpoints.subsets);
    let offered = slices
        .iter()
        .map(|slice| &slice.ports)
        .chain(subsets.map(|subset| &subset.ports))
        .flat_map(|ports| ports.iter());
    let offered: HashSet<_> = offered.map(|port| (&port.name, port.protocol)).collect();
    service.ports.iter().filter(|wanted| !offered.contains(&(&wanted.name, wanted.protocol))).collect()
}
