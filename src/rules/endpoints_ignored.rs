use std::collections::BTreeSet;
use std::net::SocketAddr;

use super::{Case, Judges, Rule, Scope};
use crate::model::text::{listed, shown};
use crate::model::{
    Action, AddressType, Advice, Backend, Endpoints, Evidence, Fact, Facts, Family, Field, Fix, Kind, LabelSet, Remedy,
    RuleId, Service, Severity, SkipMirror, Slice, Violation,
};
use crate::traffic::AddressPort;

pub const RULE: Rule = Rule {
    default: Action::Warn,
    severity: Severity::Warning,
    judges: Judges::Both(check),
    scope: Scope::Object,
    field: Field::Addresses,
    facts: Facts::of(&[Fact::SameBackends]),
    summary: "No traffic will follow the addresses written to Endpoints.",
    page: include_str!("../../docs/rules/endpoints-ignored.md"),
    ..Rule::USUAL
};

fn check(case: &Case<'_>) -> Vec<Violation> {
    let (Some((old, new)), Some(service)) = (case.written_endpoints(), case.service()) else { return Vec::new() };
    // Whoever writes both may have put the addresses in a slice that the cache has yet to see.
    let (said, evidence) = if service.has_selector() {
        (under_selector(case, service, old, new), Evidence::Presence)
    } else {
        (not_mirrored(case, old, new), Evidence::Absence)
    };
    let Some((message, fix)) = said else { return Vec::new() };
    let violation = case.violation(RuleId::EndpointsIgnored, Kind::Endpoints, &new.meta.name, message, fix);
    let severity = Severity::critical_if(is_failover(case, old, new));
    vec![violation.rated(severity).resting_on(evidence).between(case.hand_written_keys())]
}

/// Whether the Endpoints have moved away from every address that gets traffic. If the slices moved, they are only stale.
fn is_failover(case: &Case<'_>, old: Option<&Endpoints>, new: &Endpoints) -> bool {
    let slices = || case.after.slices.iter().filter(|slice| slice.backends.iter().any(Backend::is_ready));
    let ready = || new.backends().filter(|backend| backend.is_ready());
    let has_moved = match old {
        Some(old) if old.subsets != new.subsets => true,
        Some(_) => new.written_at > 0 && !case.after.hand_written().any(|slice| slice.is_newer_than(new)),
        None => case.sees_everything(),
    };
    has_moved
        && slices().next().is_some()
        && ready().next().is_some()
        && slices().all(|slice| ready().all(|backend| !slice.entries(backend.ip).any(Backend::is_ready)))
}

fn under_selector(
    case: &Case<'_>,
    service: &Service,
    old: Option<&Endpoints>,
    new: &Endpoints,
) -> Option<(String, Fix)> {
    let changed = old.map_or(&[][..], |old| &old.subsets) != &*new.subsets;
    if !changed && (new.by_controller || new.is_empty()) {
        return None;
    }
    let message = format!(
        "Service {0} has a selector, so the addresses written to Endpoints {0} get no traffic",
        shown(case.name())
    );
    let has_pods = !case.links.selected.is_empty() || case.slices_of_pods().next().is_some() || case.has_had_pods();
    let beside_pods = match case.known_readers().next() {
        Some(reader) => Remedy::SeparateService
            .worded(format!("give these addresses a Service of their own with no selector, as {}", reader.need())),
        None => {
            Remedy::OwnSlice.worded("list the addresses in an EndpointSlice instead, and then delete these Endpoints")
        }
    };
    let is_only_obstacle = !has_pods && !new.is_empty() && new.skip_mirror != SkipMirror::True && new.lock.is_none();
    if is_only_obstacle && service.selects_pods() && case.after.environment.controllers.mirroring {
        let words = if case.sees_everything() {
            "remove the selector, which matches no pod, and then apply the Endpoints again"
        } else {
            "unless the Service is meant to have pods too, remove the selector"
        };
        return Some((
            message,
            Fix::from(Advice::set_selector(words, service, LabelSet::default())).if_denied(beside_pods),
        ));
    }
    Some((message, beside_pods.into()))
}

fn not_mirrored(case: &Case<'_>, old: Option<&Endpoints>, new: &Endpoints) -> Option<(String, Fix)> {
    let reason = match new.skip_mirror {
        // With no slices at all, `no-backends` speaks.
        _ if case.after.slices.iter().all(|slice| slice.is_empty()) => return None,
        SkipMirror::True => "have the skip-mirror label",
        _ if case.after.mirrorable().is_some() && case.after.mirrored().is_none() => "are no longer mirrored",
        _ => return None,
    };
    let matters = |entry: &AddressPort<'_>| entry.backend.is_ready() && case.traffic.would_use(*entry);
    let mut missing =
        AddressPort::of_endpoints(new).filter(|entry| matters(entry) && !case.traffic.covers(*entry)).peekable();
    let first = *missing.peek()?;
    let missing: BTreeSet<_> = missing.map(|entry| (entry.backend.ip, entry.port.and_then(|it| it.number))).collect();
    let missing = listed(
        missing.into_iter().map(|(ip, port)| port.map_or(ip.to_string(), |port| SocketAddr::new(ip, port).to_string())),
    );
    let has_port = |slice: &Slice| first.port.is_none_or(|port| port.partner_in(&slice.ports).is_some());
    let is_alike =
        |slice: &Slice| slice.address_type == AddressType::Ip(Family::of(first.backend.ip)) && has_port(slice);
    let slices = case.after.slices.iter().rev().filter(|slice| !slice.is_empty());
    let slice = slices.max_by_key(|slice| (is_alike(slice), slice.is_newer_than(new)))?;
    let message = format!(
        "Endpoints {} {reason}, so their address {missing} gets no traffic, which still goes to {slice} ({})",
        shown(case.name()),
        slice.addresses()
    );
    // Only a write shows for certain which of the two is out of date.
    let is_written = old.is_none_or(|old| old.subsets != new.subsets);
    let fix = match slice {
        _ if !slice.is_hand_written() || !is_alike(slice) => format!("list {missing} in an EndpointSlice of your own"),
        _ if is_written => format!("make the same change in {slice}"),
        _ if slice.is_newer_than(new) => {
            format!("if {slice} is right, as it was written last, give the Endpoints its addresses")
        }
        _ => format!("if {missing} is the current backend, list it in {slice}"),
    };
    Some((message, Remedy::UpdateSlices.worded(fix).into()))
}

#[cfg(test)]
mod tests {
    use super::super::table::*;
    use crate::model::RuleId;

    const EARLY: &str = "2026-01-01T00:00:00Z";
    const LATE: &str = "2026-01-01T00:00:01Z";

    #[test]
    fn fires_and_stays_quiet() {
        let (old, fed) = (skipped(endpoints(&[A])), [service(), slice("web-1", &[A])]);
        let on_new_port =
            old.clone().with("subsets: [{addresses: [{ip: 192.0.2.1}], ports: [{name: http, port: 9090}]}]");
        let mut both = skipped(endpoints(&[A, B]));
        both["subsets"][0]["notReadyAddresses"] = serde_json::json!([{"ip": B}]);
        let moved = |slice_at, endpoints_at| {
            [
                service(),
                written_at(slice_at, "me", slice("web-1", &[A])),
                written_at(endpoints_at, "me", skipped(endpoints(&[B]))),
            ]
        };
        let six = slice("web-6", &["2001:db8::1"]).with("addressType: IPv6");
        let dual = [service().with("spec: {ipFamilies: [IPv4, IPv6]}"), slice("web-1", &[A]), six];
        let scraped = [selector_service().labelled("app", "web"), controller_slice(&[A]), monitor("http")];
        table(
            RuleId::EndpointsIgnored,
            &[
                (
                    Warning,
                    "has a selector",
                    on(&[selector_service()], update(&controller_endpoints(&[A]), &endpoints(&[B]))),
                ),
                (Critical, "same change in EndpointSlice web-1", on(&fed, update(&old, &skipped(endpoints(&[B]))))),
                (Warning, B, on(&fed, update(&old, &skipped(endpoints(&[A, B]))))),
                (Critical, B, state(&moved(EARLY, LATE))),
                (Critical, B, state(&moved(EARLY, EARLY))),
                (Warning, "give the Endpoints its addresses", state(&moved(LATE, EARLY))),
                (
                    Critical,
                    "change in EndpointSlice web-6",
                    on(&dual, update(&old, &skipped(endpoints(&["2001:db8::2"])))),
                ),
                (Warning, B, files(&moved(EARLY, LATE))),
                (
                    Warning,
                    "remove the selector, which matches no pod",
                    on(&[selector_service()], create(&endpoints(&[B]))),
                ),
                (
                    Warning,
                    "in the source that Helm deploys",
                    on(&[written_by("helm", selector_service())], create(&endpoints(&[B]))),
                ),
                (Warning, "remove the selector", files(&[selector_service(), endpoints(&[B])])),
                (
                    Warning,
                    "in an EndpointSlice",
                    on(&[selector_service(), deployment("web", "app: web", "")], create(&endpoints(&[B]))),
                ),
                (Critical, "Service of their own", on(&scraped, update(&controller_endpoints(&[A]), &endpoints(&[B])))),
                (Warning, A, on(&fed, update(&old, &on_new_port))),
                (
                    Critical,
                    "no longer mirrored",
                    on(&[service(), mirror(&[A])], update(&endpoints(&[A]), &endpoints(&[B])))
                        .config("controllers: {mirroring: false}"),
                ),
            ],
            &[
                ("slices list them", on(&fed, create(&old))),
                ("not ready wins", on(&fed, create(&both))),
                ("they are mirrored", on(&fed, create(&endpoints(&[B])))),
            ],
        );
    }
}
