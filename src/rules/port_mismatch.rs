use std::cell::LazyCell;
use std::collections::HashSet;

use super::backend_list::BackendList;
use super::{Case, Judges, Rule, Scope};
use crate::model::text::{listed, shown};
use crate::model::{Action, Evidence, Fact, Facts, Field, Kind, Port, Remedy, RuleId, Service, Severity, Violation};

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
    for violation in &mut violations {
        violation.severity = match case.service() {
            // Only its SRV records depend on ports.
            Some(service) if service.headless => Severity::Info,
            _ if case.traffic.has_unknown_proxy() => Severity::Warning,
            _ if !case.traffic.unserved().is_empty() => Severity::Critical,
            _ if case.traffic.has_lenient_proxy() => Severity::Info,
            _ => Severity::Warning,
        };
        if case.written_service().is_some() {
            violation.fix.if_denied = Some(
                Remedy::AddPortToBackends.worded("first give the backends the new port, beside those that they have"),
            );
        } else {
            violation.advisory = case.is_replacing_mirror();
        }
    }
    violations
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
    let wanted = if strays.len() == list.ports.len() {
        listed(service.ports.iter().map(|own| &own.port))
    } else if !strays.is_empty() && !unserved.is_empty() {
        // A spare port is harmless, unless one of the Service's goes without: then it is likely misspelt.
        listed(unserved.iter())
    } else {
        return None;
    };
    let has = if strays.is_empty() { "none".into() } else { listed(&strays) };
    let message =
        format!("the ports of {list} ({has}) do not match those of Service {} ({wanted})", shown(case.name()));
    let fix = Remedy::MatchPorts.worded("give the ports the same name and protocol");
    Some(
        case.violation(RuleId::PortMismatch, list.kind, &list.meta.name, message, fix)
            .resting_on(Evidence::Presence)
            .on_ports(strays),
    )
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
        table(
            RuleId::PortMismatch,
            &[
                (
                    Critical,
                    "(www/TCP)",
                    on(&[slice("web-1", &[A]).with(HELM)], update(&service().with(HELM), &renamed)),
                ),
                (Critical, "www/TCP", on(&[service()], with("{name: www, port: 80}"))),
                (Critical, "http/UDP", on(&[service()], with("{name: http, port: 80, protocol: UDP}"))),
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
            ],
            &[("a spare port", on(&[service()], with("{name: http, port: 80}, {name: spare, port: 81}")))],
        );
    }
}
