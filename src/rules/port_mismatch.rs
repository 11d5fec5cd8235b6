use super::case::Offer;
use super::{Case, Judges, Rule, Scope};
use crate::model::text::{listed, shown};
use crate::model::{Action, Basis, Finding, Kind, Port, RuleId, Service};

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
    let offers = case.offers();
    let mut findings: Vec<_> =
        offers.iter().filter_map(|offer| unnumbered(case, offer).or_else(|| unmatched(case, offer))).collect();
    // Backends may be split by port and written one by one, so a port that none has is the Service's to hear about.
    if let Some((_, service)) = case.written_service().filter(|_| findings.is_empty() && !offers.is_empty()) {
        let unserved = unserved(case, service);
        if !unserved.is_empty() {
            let message = format!("no backend has port {}, so requests to it fail", listed(unserved));
            let fix = "add a port with that name and protocol to the backends";
            findings.push(
                case.finding(RuleId::PortMismatch, Kind::Service, case.name(), message, fix)
                    .resting_on(Basis::Presence),
            );
        }
    }
    findings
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

fn unmatched(case: &Case<'_>, offer: &Offer<'_>) -> Option<Finding> {
    let service = case.service().filter(|service| !service.ports.is_empty())?;
    let (matched, strays): (Vec<&Port>, Vec<&Port>) =
        offer.ports.iter().partition(|port| port.partner_in(&service.ports).is_some());
    // A spare port is harmless, unless one of the Service's goes without: then it is likely misspelt.
    let wanted = match (matched.is_empty(), strays.is_empty()) {
        (true, _) => service.ports.iter().collect(),
        (false, false) => Some(unserved(case, service)).filter(|unserved| !unserved.is_empty())?,
        (false, true) => return None,
    };
    let has = if strays.is_empty() { "no port".into() } else { listed(strays) };
    let message = format!(
        "{} {} has {has} where the Service has {}, so traffic finds no match",
        offer.kind,
        shown(offer.name),
        listed(wanted)
    );
    let fix = "give the ports the same name and protocol";
    Some(case.finding(RuleId::PortMismatch, offer.kind, offer.name, message, fix).resting_on(Basis::Presence))
}

/// The ports of a selectorless Service that no backend has.
fn unserved<'a>(case: &Case<'_>, service: &'a Service) -> Vec<&'a Port> {
    let is_served = |wanted: &Port| {
        case.after.slices.iter().any(|slice| slice.is_assumed() || wanted.partner_in(&slice.ports).is_some())
    };
    // If the mirror is invalid, the ports are not what is wrong.
    let subsets = || case.after.mirrored().into_iter().flat_map(|endpoints| &endpoints.subsets);
    let is_offered = |wanted: &Port| subsets().any(|subset| wanted.partner_in(&subset.ports).is_some());
    service.ports.iter().filter(|wanted| !service.has_selector && !is_served(wanted) && !is_offered(wanted)).collect()
}
