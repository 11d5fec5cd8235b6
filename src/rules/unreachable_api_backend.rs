use std::sync::Arc;

use super::{Case, Judges, Rule, Scope};
use crate::model::text::shown;
use crate::model::{Action, Fact, Facts, Kind, Reads, RuleId, Service, Severity, Slice, Violation};
use crate::traffic::ApiServerReads;

pub const RULE: Rule = Rule {
    default: Action::Warn,
    severity: Severity::Critical,
    judges: Judges::Each { change, state },
    scope: Scope::Group,
    facts: Facts::of(&[Fact::Readers, Fact::Name]),
    summary: "The API server calls a Service that has backends only in a kind of object that it does not read.",
    page: include_str!("../../docs/rules/unreachable-api-backend.md"),
    ..Rule::USUAL
};

/// Manifests have no mirror yet, nor the Endpoints of a selector.
fn change(case: &Case<'_>) -> Vec<Violation> {
    let endpoints_will_come =
        case.service().is_some_and(Service::has_selector) && case.after.environment.controllers.endpoints;
    if endpoints_will_come { Vec::new() } else { check(case, &case.after.slices) }
}

/// A cluster may have lost a mirror.
fn state(case: &Case<'_>) -> Vec<Violation> {
    check(case, &case.after.stored.slices)
}

fn check(case: &Case<'_>, slices: &[Arc<Slice>]) -> Vec<Violation> {
    let caller = case.links.references().find(|it| it.reference().reads == Reads::AsTheApiServer);
    let (Some(caller), Some(version), Some(service)) = (caller, case.after.environment.version, case.service()) else {
        return Vec::new();
    };
    let finds_backend = |reads: ApiServerReads| reads.finds_backend(case.after.stored.endpoints.as_deref(), slices);
    let reads = ApiServerReads::of(version);
    if service.is_external_name() || finds_backend(reads) || !finds_backend(reads.other()) {
        return Vec::new();
    }
    let fix = match reads {
        ApiServerReads::Endpoints => {
            "create Endpoints with the addresses of its slices, and keep them until the cluster runs 1.34".into()
        }
        ApiServerReads::EndpointSlices => case.how_to_write_slices(),
    };
    let message = format!(
        "Kubernetes {version} calls {} through {reads}, and Service {} has none, so the calls fail",
        caller.referrer,
        shown(case.name())
    );
    vec![
        case.violation(RuleId::UnreachableApiBackend, Kind::Service, case.name(), message, fix)
            .between([caller.referrer.key()]),
    ]
}

#[cfg(test)]
mod tests {
    use super::super::table::*;
    use crate::model::RuleId;

    #[test]
    fn fires_and_stays_quiet() {
        let api = || json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1.example.com"}, "spec": {"service": {"namespace": NAMESPACE, "name": "web"}}});
        let (slices, hidden) = ([api(), service(), slice("web-1", &[A])], [api(), service(), skipped(endpoints(&[A]))]);
        table(
            RuleId::UnreachableApiBackend,
            &[
                (Critical, "through Endpoints", files(&slices).on_minor(33)),
                (Critical, "through EndpointSlices", state(&hidden).on_minor(34)),
            ],
            &[
                ("1.34 reads slices", state(&slices).on_minor(34)),
                ("1.33 reads Endpoints", state(&hidden).on_minor(33)),
                ("no version", files(&slices)),
                ("a mirror will come", files(&[api(), service(), endpoints(&[A])]).on_minor(34)),
            ],
        );
    }
}
