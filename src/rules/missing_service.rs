use super::{Case, Judges, Rule, Scope};
use crate::model::text::shown;
use crate::model::{Action, Fact, Facts, Field, Kind, Port, Remedy, RuleId, Service, Severity, Slice, Text, Violation};

pub const RULE: Rule = Rule {
    default: Action::Warn,
    severity: Severity::Warning,
    judges: Judges::Each { change: written, state: stored },
    scope: Scope::Object,
    field: Field::Link,
    facts: Facts::of(&[Fact::Name, Fact::NoOtherSource]),
    summary: "Backends are written for a Service that does not exist.",
    page: include_str!("../../docs/rules/missing-service.md"),
    ..Rule::USUAL
};

fn written(case: &Case<'_>) -> Vec<Violation> {
    check(case, |_| true)
}

/// A controller's slice that has no Service is reported as an orphan.
fn stored(case: &Case<'_>) -> Vec<Violation> {
    check(case, Slice::is_hand_written)
}

fn check(case: &Case<'_>, counts: fn(&Slice) -> bool) -> Vec<Violation> {
    if case.service().is_some() {
        return Vec::new();
    }
    let endpoints = case
        .written_endpoints()
        .and_then(|(_, new)| Some((Kind::Endpoints, &new.meta.name, &*new.subsets.first()?.ports)));
    let slices = case.written_slices().filter(|(_, new)| new.service().is_some() && counts(new));
    let slices = slices.map(|(_, new)| (Kind::EndpointSlice, &new.meta.name, &*new.ports));
    let violation = |(kind, name, ports): (Kind, &Text, &[Port])| {
        let (object, service) = (shown(name), shown(case.name()));
        let link = if kind == Kind::Endpoints {
            "the name of the Endpoints"
        } else {
            "the slice's kubernetes.io/service-name label"
        };
        let (message, fix, severity) = if case.lacks_service() {
            let message = format!("there is no Service {service}, so no traffic goes to {kind} {object}");
            (message, Remedy::CreateService.worded(format!("create the Service, or correct {link}")), Severity::Warning)
        } else {
            let meant = shown(&meant_service(case, ports)?.meta.name);
            let message = format!(
                "Service {meant} has no backends, while {kind} {object} is for Service {service}, which is not in these manifests"
            );
            (message, Remedy::LinkSlice.worded(format!("change {link} to {meant}")), Severity::Critical)
        };
        Some(case.violation(RuleId::MissingService, kind, name, message, fix).rated(severity))
    };
    endpoints.into_iter().chain(slices).filter_map(violation).collect()
}

/// The unfed Service whose name holds the one written, as after kustomize's `namePrefix`, or else whose ports fit.
fn meant_service<'a>(case: &Case<'a>, ports: &[Port]) -> Option<&'a Service> {
    let fit = |service: &Service| {
        let (own, written) = (service.meta.name.as_str(), case.name().as_str());
        let has_port = ports.iter().any(|port| {
            service.port_for(port).is_some_and(|own| !port.name.is_empty() || own.port.number == port.number)
        });
        (own.contains(written) || written.contains(own), has_port)
    };
    case.links
        .unfed_services
        .iter()
        .map(AsRef::as_ref)
        .filter(|service| fit(service) != (false, false))
        .max_by_key(|service| fit(service))
}

#[cfg(test)]
mod tests {
    use super::super::table::*;
    use crate::model::RuleId;

    #[test]
    fn fires_and_stays_quiet() {
        let (prefixed, one) = (service().with("metadata: {name: prod-web}"), slice("web-1", &[A]));
        let unlike = service().with("{metadata: {name: db}, spec: {ports: [{name: sql, port: 5432}]}}");
        table(
            RuleId::MissingService,
            &[
                (Warning, "there is no Service web", on(&[], create(&one))),
                (Critical, "label to prod-web", files(&[prefixed.clone(), one.clone()])),
            ],
            &[
                ("it may be in another file", files(std::slice::from_ref(&one))),
                (
                    "the other Service is fed",
                    files(&[prefixed, one.clone(), slice("x", &[A]).labelled(keys::SERVICE_NAME, "prod-web")]),
                ),
                ("nothing links the two", files(&[unlike, one])),
                ("a leader lock", on(&[], create(&endpoints(&[])))),
            ],
        );
    }
}
