use std::cell::LazyCell;
use std::collections::HashSet;
use std::fmt::Write as _;

use super::backend_list::BackendList;
use super::{Case, Judges, Rule, Scope};
use crate::model::text::{listed, shown};
use crate::model::{
    Action, Evidence, Fact, Facts, Field, Kind, Port, PortSet, Referral, Remedy, RuleId, Service, Severity, TargetPort,
    Violation,
};

pub const RULE: Rule = Rule {
    default: Action::Warn,
    severity: Severity::Critical,
    judges: Judges::Both(check),
    scope: Scope::Object,
    field: Field::Ports,
    facts: Facts::of(&[Fact::PortName, Fact::Proxy]),
    summary: "The ports of hand-written backends do not match the Service's.",
    page: include_str!("../../docs/rules/port-mismatch.md"),
    ..Rule::USUAL
};

fn check(case: &Case<'_>) -> Vec<Violation> {
    if !case.traffic.is_known() || case.service().is_some_and(Service::is_external_name) {
        return Vec::new();
    }
    let (lists, unserved) = (case.backend_lists(), LazyCell::new(|| unserved_ports(case)));
    let of_list = |list: &BackendList<'_>| {
        let violation = unnumbered(case, list).or_else(|| unmatched(case, list, &unserved))?;
        Some(violation.between([case.key_of(list)]))
    };
    let mut violations: Vec<_> = lists.iter().filter_map(of_list).collect();
    // Backends may be split by port and written one by one, so a port that none has is the Service's to hear about.
    if case.written_service().is_some() && violations.is_empty() && !lists.is_empty() && !unserved.is_empty() {
        let message = format!("no backend of Service {} has port {}", shown(case.name()), listed(unserved.iter()));
        let fix = "add a port with that name and protocol to the backends";
        let violation = case.violation(RuleId::PortMismatch, Kind::Service, case.name(), message, fix);
        violations.push(
            violation
                .resting_on(Evidence::Presence)
                .on_ports(unserved.iter())
                .between(lists.iter().map(|list| case.key_of(list))),
        );
    }
    let needed_by = LazyCell::new(|| referral_needing(case, &unserved));
    for violation in &mut violations {
        violation.severity = match case.service() {
            // Only its SRV records depend on ports, and the referrers that look a port up in its backends.
            Some(service) if service.headless => match *needed_by {
                Some(router) if router.sends_requests() => Severity::Critical,
                Some(monitor) => {
                    let _ = write!(
                        violation.message,
                        "; {} finds no target",
                        monitor.referrer.seen_from(&violation.namespace)
                    );
                    Severity::Warning
                }
                None => Severity::Info,
            },
            _ if case.traffic.has_unknown_proxy() => Severity::Warning,
            _ if !case.traffic.unserved().is_empty() => Severity::Critical,
            _ if case.traffic.has_lenient_proxy() => Severity::Info,
            _ => Severity::Warning,
        };
        if case.written_service().is_some() {
            violation.fix.if_denied = Some(
                Remedy::AddPortToBackends
                    .worded("first give the backends the new port, beside those that they have")
                    .into(),
            );
        } else {
            violation.advisory = case.is_replacing_mirror();
        }
    }
    violations
}

/// A router, or else a monitor, that needs one of these sorted ports.
fn referral_needing<'a>(case: &Case<'a>, unserved: &[&Port]) -> Option<&'a Referral> {
    let ports = PortSet::of(case.service()?);
    let offered =
        case.after.slices.iter().flat_map(|slice| slice.ports.iter().filter_map(|port| port.number)).collect();
    let needs_one = |referral: &&Referral| {
        let mut used = ports.used_by(referral.reference()).filter(|own| unserved.binary_search(&&own.port).is_ok());
        used.next().is_some_and(|own| referral.needs_name_of(own, &offered))
    };
    case.links.references().filter(needs_one).min_by_key(|it| !it.sends_requests())
}

fn unnumbered(case: &Case<'_>, list: &BackendList<'_>) -> Option<Violation> {
    let port = list.ports.iter().find(|port| port.number.is_none())?;
    let gets = if case.traffic.has_unknown_proxy() { "may get" } else { "gets" };
    let message = format!("port {port} of {list} has no number, so it {gets} no traffic");
    let fix = "give the number that the backends listen on";
    let violation = case.violation(RuleId::PortMismatch, list.kind, &list.meta.name, message, fix);
    Some(violation.on_ports([port]).resting_on(if case.written_service().is_some() {
        Evidence::Presence
    } else {
        Evidence::Write
    }))
}

fn unmatched<'a>(
    case: &Case<'a>,
    list: &BackendList<'_>,
    unserved: &LazyCell<Vec<&'a Port>, impl FnOnce() -> Vec<&'a Port>>,
) -> Option<Violation> {
    let service = case.service().filter(|service| !service.ports.is_empty())?;
    let strays: Vec<_> = list.ports.iter().filter(|port| service.port_for(port).is_none()).collect();
    let wanted: Vec<&Port> = if strays.len() == list.ports.len() {
        service.ports.iter().map(|own| &own.port).collect()
    } else if !strays.is_empty() && !unserved.is_empty() {
        // A spare port is harmless, unless one of the Service's goes without: then it is likely misspelt.
        unserved.to_vec()
    } else {
        return None;
    };
    let has = if strays.is_empty() { "no port".into() } else { format!("port {}", listed(&strays)) };
    let message = format!(
        "{list} has {has}, but Service {} has {}, and ports are paired by name and protocol",
        shown(case.name()),
        listed(&wanted)
    );
    let fix = Remedy::MatchPorts.worded(how_to_match(service, list, strays.first().copied(), &wanted));
    Some(
        case.violation(RuleId::PortMismatch, list.kind, &list.meta.name, message, fix)
            .resting_on(Evidence::Presence)
            .on_ports(strays),
    )
}

/// The one edit that pairs a stray port with the wanted one that is most like it.
fn how_to_match(service: &Service, list: &BackendList<'_>, stray: Option<&Port>, wanted: &[&Port]) -> String {
    let Some(stray) = stray else { return format!("add the port {} to {list}", listed(wanted)) };
    let has_number = |own: &Port| {
        own.number == stray.number
            || service.port_for(own).is_some_and(|it| it.target == stray.number.map(TargetPort::Number))
    };
    let likeness = |own: &&&Port| (own.name == stray.name, own.protocol == stray.protocol, has_number(own));
    let (own, number) = (wanted.iter().rev().max_by_key(likeness).unwrap_or(&stray), stray.number.unwrap_or_default());
    let name = if own.name.is_empty() { "no name".into() } else { format!("the name {}", shown(&own.name)) };
    match (own.name == stray.name, own.protocol == stray.protocol) {
        (true, _) => format!("set the protocol of port {number} in {list} to {}", own.protocol),
        (_, true) => format!("give port {number} in {list} {name}"),
        _ => format!("give port {number} in {list} {name} and the protocol {}", own.protocol),
    }
}

/// The ports of a selectorless Service that no backend has.
fn unserved_ports<'a>(case: &Case<'a>) -> Vec<&'a Port> {
    let slices = &case.after.slices;
    let Some(service) =
        case.service().filter(|service| !service.has_selector() && !slices.iter().any(|slice| slice.assumed))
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
    let offered: HashSet<_> = offered.map(Port::key).collect();
    service.ports.iter().map(|own| &own.port).filter(|wanted| !offered.contains(&wanted.key())).collect()
}

#[cfg(test)]
mod tests {
    use super::super::table::*;
    use crate::model::RuleId;

    #[test]
    fn fires_and_stays_quiet() {
        let with = |port: &str| create(&slice("web-1", &[A]).with(&format!("ports: [{port}]")));
        let renamed = service().with(HELM).with("spec: {ports: [{name: www, port: 80}]}");
        let headless = service().with(HEADLESS).labelled("app", "web");
        let nginx = ingress("web", "name: http").with("spec: {ingressClassName: nginx}");
        table(
            RuleId::PortMismatch,
            &[
                (
                    Critical,
                    "the name www",
                    on(&[slice("web-1", &[A]).with(HELM)], update(&service().with(HELM), &renamed)),
                ),
                (Critical, "www/TCP", on(&[service()], with("{name: www, port: 80}"))),
                (
                    Critical,
                    "set the protocol of port 80 in EndpointSlice web-1 to TCP",
                    on(&[service()], with("{name: http, port: 80, protocol: UDP}")),
                ),
                (Critical, "no number", on(&[service()], with("{name: http}"))),
                (
                    Warning,
                    "www/TCP",
                    on(
                        &[service().with("spec: {ipFamilies: null}"), slice("web-2", &[B])],
                        with("{name: www, port: 80}"),
                    ),
                ),
                (Warning, "www/TCP", on(&[service()], with("{name: www, port: 80}")).config(OTHER_PROXY)),
                (Critical, "www/TCP", on(&[service()], with("{name: www, port: 80}")).config("proxy: cilium")),
                (Info, "(unnamed)/TCP", on(&[service()], with("{port: 80}")).config("proxy: cilium")),
                (Critical, "assumes kube-proxy", on(&[service()], with("{port: 80}")).forbidden(Kind::DaemonSet)),
                (Info, "unnamed", on(&[service().with(HEADLESS)], with("{port: 80}"))),
                (
                    Critical,
                    "affects Ingress front",
                    on(&[headless.clone(), ingress("web", "name: http")], with("{port: 80}")),
                ),
                (Info, "unnamed", on(&[headless.clone(), nginx.clone()], with("{port: 80}"))),
                (Critical, "unnamed", on(&[headless.clone(), nginx], with("{port: 8080}"))),
                (
                    Warning,
                    "ServiceMonitor web finds no target",
                    on(&[headless.clone(), monitor("http")], with("{port: 80}")),
                ),
                (Info, "unnamed", on(&[headless, monitor("metrics")], with("{port: 80}"))),
            ],
            &[("a spare port", on(&[service()], with("{name: http, port: 80}, {name: spare, port: 81}")))],
        );
    }
}
