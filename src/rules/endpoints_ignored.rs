use std::collections::BTreeSet;

use super::{Case, Judges, Rule, Scope};
use crate::model::text::{listed, shown};
use crate::model::{
    Action, Advice, Endpoints, Evidence, Fact, Facts, Field, Kind, Remedy, RuleId, Severity, SkipMirror, Violation,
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
        (under_selector(case, old, new), Evidence::Presence)
    } else {
        (not_mirrored(case, new), Evidence::Absence)
    };
    let violation =
        |(message, fix)| case.violation(RuleId::EndpointsIgnored, Kind::Endpoints, &new.meta.name, message, fix);
    said.map(|said| violation(said).resting_on(evidence).between(case.hand_written_keys())).into_iter().collect()
}

fn under_selector(case: &Case<'_>, old: Option<&Endpoints>, new: &Endpoints) -> Option<(String, Advice)> {
    let changed = old.map_or(&[][..], |old| &old.subsets) != &*new.subsets;
    (changed || !(new.by_controller || new.is_empty())).then(|| {
        let message = format!(
            "Service {0} has a selector, so the addresses written to Endpoints {0} get no traffic",
            shown(case.name())
        );
        (
            message,
            Remedy::OwnSlice.worded("list the addresses in an EndpointSlice instead, and then delete these Endpoints"),
        )
    })
}

fn not_mirrored(case: &Case<'_>, new: &Endpoints) -> Option<(String, Advice)> {
    let reason = match new.skip_mirror {
        // With no slices at all, `no-backends` speaks.
        _ if case.after.slices.iter().all(|slice| slice.is_empty()) => return None,
        SkipMirror::True => "have skip-mirror",
        _ if case.after.mirrorable().is_some() && case.after.mirrored().is_none() => "are no longer mirrored",
        _ => return None,
    };
    let matters = |entry: &AddressPort<'_>| entry.backend.is_ready() && case.traffic.would_use(*entry);
    let missing = AddressPort::of_endpoints(new).filter(|entry| matters(entry) && !case.traffic.covers(*entry));
    let missing: BTreeSet<_> = missing.map(|entry| entry.backend.ip).collect();
    (!missing.is_empty()).then(|| {
        let message =
            format!("Endpoints {} {reason}, so no traffic follows them to {}", shown(case.name()), listed(missing));
        (message, Remedy::UpdateSlices.worded("make the same change in the Service's slices"))
    })
}

#[cfg(test)]
mod tests {
    use super::super::table::*;
    use crate::model::RuleId;

    #[test]
    fn fires_and_stays_quiet() {
        let (old, fed) = (skipped(endpoints(&[A])), [service(), slice("web-1", &[A])]);
        let on_new_port =
            old.clone().with("subsets: [{addresses: [{ip: 192.0.2.1}], ports: [{name: http, port: 9090}]}]");
        let mut both = skipped(endpoints(&[A, B]));
        both["subsets"][0]["notReadyAddresses"] = serde_json::json!([{"ip": B}]);
        table(
            RuleId::EndpointsIgnored,
            &[
                (
                    Warning,
                    "has a selector",
                    on(&[selector_service()], update(&controller_endpoints(&[A]), &endpoints(&[B]))),
                ),
                (Warning, B, on(&fed, update(&old, &skipped(endpoints(&[B]))))),
                (Warning, A, on(&fed, update(&old, &on_new_port))),
                (
                    Warning,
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
