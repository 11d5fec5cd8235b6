use super::{Case, Judges, Rule, Scope};
use crate::model::text::shown;
use crate::model::{Action, Endpoints, Fact, Facts, Kind, Manager, RuleId, Severity, Violation};
use crate::traffic::{AddressPort, Traffic};

pub const RULE: Rule = Rule {
    default: Action::Warn,
    severity: Severity::Critical,
    judges: Judges::State(check),
    scope: Scope::Group,
    facts: Facts::of(&[Fact::ControllerDone]),
    summary: "A relabelled slice has stopped a controller for this Service.",
    page: include_str!("../../docs/rules/stalled-controller.md"),
    ..Rule::USUAL
};

/// A restart cures the controller and leaves the slice, so the slice alone proves nothing. What does is work left undone.
fn check(case: &Case<'_>) -> Vec<Violation> {
    let (forecast, stored) = (case.after, &case.after.stored);
    let (manager, endpoints) = if stored.selects_pods() {
        let is_current = forecast.environment.controllers.endpoints;
        (Manager::Controller, stored.endpoints.as_deref().filter(|endpoints| is_current && endpoints.by_controller))
    } else {
        (Manager::Mirror, forecast.mirrored())
    };
    let endpoints = endpoints.filter(|endpoints| !endpoints.is_empty());
    let relabelled = stored.slices.iter().find(|slice| forecast.may_stall(slice));
    let own = || stored.slices.iter().filter(|slice| slice.manager == manager);
    let is_behind = || {
        let mut backends = endpoints.into_iter().flat_map(Endpoints::backends);
        backends.any(|backend| own().all(|slice| slice.entries(backend.ip).next().is_none()))
    };
    let has_none = manager == Manager::Controller && own().next().is_none();
    let service = shown(case.name());
    let message = match relabelled {
        _ if !case.sees_everything() || forecast.mirror_loss.is_some() => return Vec::new(),
        Some(slice) if has_none || is_behind() => {
            format!(
                "the managed-by label of EndpointSlice {} was changed, which has left {manager} stuck for Service {service}, so new backends get no traffic",
                shown(&slice.meta.name)
            )
        }
        // The slice has been deleted since, or moved to another Service.
        None if has_none && endpoints.is_some() => {
            format!(
                "{manager} writes no slice for the pods of Service {service}, as it gets stuck when the labels of one of its slices are changed"
            )
        }
        _ => return Vec::new(),
    };
    let now = Traffic::now(case.after);
    let misses_backend = endpoints.into_iter().flat_map(AddressPort::of_endpoints).any(|entry| !now.covers(entry));
    let then = relabelled.map(|slice| format!("; once it has made a new slice, delete {slice}")).unwrap_or_default();
    let fix = format!("restart kube-controller-manager, or have your provider do it{then}");
    let violation = case.violation(RuleId::StalledController, Kind::Service, case.name(), message, fix);
    vec![violation.rated(Severity::critical_if(misses_backend))]
}

#[cfg(test)]
mod tests {
    use super::super::table::*;
    use crate::model::RuleId;

    #[test]
    fn fires_and_stays_quiet() {
        let taken = || slice("web-taken", &[A]).with("metadata: {managedFields: [{manager: kube-controller-manager}]}");
        table(
            RuleId::StalledController,
            &[
                (Warning, "web-taken", state(&[selector_service(), controller_endpoints(&[A]), taken()])),
                (Critical, "web-taken", state(&[selector_service(), controller_endpoints(&[A, B]), taken()])),
                (Critical, "writes no slice", state(&[selector_service(), controller_endpoints(&[A])])),
                (Warning, "mirroring controller", state(&[service(), endpoints(&[A]), taken()])),
            ],
            &[
                (
                    "it has restarted",
                    state(&[selector_service(), controller_endpoints(&[A]), controller_slice(&[A]), taken()]),
                ),
                ("no controller runs for it", state(&[service(), taken()])),
                ("the Service is new", state(&[selector_service()])),
            ],
        );
    }
}
