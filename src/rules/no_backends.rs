use super::{Case, Judges, Rule, Scope};
use crate::model::text::shown;
use crate::model::{Action, Basis, Finding, Kind, Object, RuleId, Service, Write};

pub const RULE: Rule = Rule {
    default: Action::Warn,
    judges: Judges::Both,
    scope: Scope::Group,
    summary: "A Service with no selector has nowhere to send traffic.",
    page: include_str!("../../docs/rules/no-backends.md"),
    check,
};

fn check(case: &Case<'_>) -> Vec<Finding> {
    if !case.service().is_some_and(Service::needs_written_backends) || case.after.has_usable_backend() {
        return Vec::new();
    }
    let name = shown(case.name());
    let message = if case.standing {
        format!("Service {name} has no selector and no usable backend, so requests to it fail")
    } else if case.before.has_usable_backend() {
        format!("Service {name} loses its last usable backend, so requests to it fail")
    } else if case.writes.iter().any(|write| gives_addresses(case, write)) {
        format!("Service {name} can use none of these addresses, so requests to it fail")
    } else {
        return Vec::new();
    };
    let fix = "list a ready address in an EndpointSlice, under the Service's port names";
    vec![case.finding(RuleId::NoBackends, Kind::Service, case.name(), message, fix).resting_on(Basis::Absence)]
}

fn gives_addresses(case: &Case<'_>, write: &Write) -> bool {
    let is_here = |object: &Object| object.service_name() == Some(case.name());
    let has_addresses = match write.new_object().filter(|new| is_here(new)) {
        Some(Object::Endpoints(endpoints)) => !endpoints.is_empty(),
        Some(Object::Slice(slice)) => !slice.is_empty(),
        Some(Object::Service(_)) | None => false,
    };
    has_addresses && (!write.old_object().is_some_and(is_here) || write.changes_backends())
}
