use std::collections::BTreeSet;
use std::net::IpAddr;

use super::{Case, Judges, Rule, Scope};
use crate::model::text::{listed, shown};
use crate::model::{Action, Fact, Facts, Kind, RuleId, Severity, Slice, Violation};
use crate::traffic::{AddressPort, Traffic};

pub const RULE: Rule = Rule {
    default: Action::Warn,
    severity: Severity::Critical,
    judges: Judges::State(check),
    scope: Scope::Group,
    facts: Facts::of(&[Fact::ControllerDone]),
    summary: "A mirror differs from its Endpoints, or they are gone.",
    page: include_str!("../../docs/rules/stale-mirror.md"),
    ..Rule::USUAL
};

fn check(case: &Case<'_>) -> Vec<Violation> {
    let (forecast, stored) = (case.after, &case.after.stored);
    let mirror: Vec<&Slice> = stored.slices.iter().map(AsRef::as_ref).filter(|slice| slice.is_mirror()).collect();
    let Some(first) = mirror.first().filter(|_| case.sees_everything()) else { return Vec::new() };
    let Some(ideal) = forecast.ideal_mirror() else { return Vec::new() };
    let ideal: Vec<&Slice> = ideal.iter().map(AsRef::as_ref).collect();
    let (extra, missing) = (lacking(&mirror, &ideal), lacking(&ideal, &mirror));
    let (slice, service) = (shown(&first.meta.name), shown(case.name()));
    let (message, fix) = if forecast.mirrorable().is_none() {
        let message = format!(
            "EndpointSlice {slice} ({}) was copied from Endpoints that are gone, so it keeps its traffic and nothing updates it",
            first.addresses()
        );
        (message, "list the current backends in an EndpointSlice of your own, then delete this one")
    } else if extra.is_empty() && missing.is_empty() {
        return Vec::new();
    } else {
        let differing = listed(extra.union(&missing));
        let message = format!(
            "traffic no longer follows Endpoints {service}: the mirroring controller is off or stalled, so their copy, EndpointSlice {slice}, differs in {differing}"
        );
        (
            message,
            if forecast.environment.controllers.mirroring {
                "restart kube-controller-manager, and check that it runs the mirroring controller"
            } else {
                "list the current backends in an EndpointSlice of your own, then delete the copy"
            },
        )
    };
    let others = Traffic::now(forecast).without(Slice::is_mirror);
    let misleads = |entry: AddressPort<'_>| {
        entry.backend.is_ready()
            && extra.contains(&entry.backend.ip)
            && others.would_use(entry)
            && !others.covers(entry)
    };
    let severity = Severity::critical_if(mirror.iter().flat_map(|slice| AddressPort::of_slice(slice)).any(misleads));
    vec![case.violation(RuleId::StaleMirror, Kind::EndpointSlice, &first.meta.name, message, fix).rated(severity)]
}

/// The addresses of `slices` that `others` do not list alike.
fn lacking(slices: &[&Slice], others: &[&Slice]) -> BTreeSet<IpAddr> {
    let others = Traffic::over(None, others.iter().copied());
    let entries = slices.iter().flat_map(|slice| AddressPort::of_slice(slice));
    entries.filter(|entry| !others.covers(*entry)).map(|entry| entry.backend.ip).collect()
}

#[cfg(test)]
mod tests {
    use super::super::table::*;
    use crate::model::RuleId;

    #[test]
    fn fires_and_stays_quiet() {
        table(
            RuleId::StaleMirror,
            &[
                (Critical, B, state(&[service(), endpoints(&[B]), mirror(&[A])])),
                (Warning, B, state(&[service(), endpoints(&[A, B]), mirror(&[A])])),
                (
                    Critical,
                    "nothing updates it",
                    state(&[service(), mirror(&[A])]).config("controllers: {mirroring: false}"),
                ),
            ],
            &[
                (
                    "they agree",
                    state(&[service(), endpoints(&[A]), mirror(&[A])]).config("controllers: {mirroring: false}"),
                ),
                ("a write", on(&[service(), mirror(&[A])], update(&endpoints(&[A]), &endpoints(&[B])))),
            ],
        );
    }
}
