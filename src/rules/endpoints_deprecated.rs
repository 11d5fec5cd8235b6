use super::{Case, Judges, Rule, Scope};
use crate::model::text::shown;
use crate::model::{
    Action, Evidence, Field, Kind, LeaderLock, Remedy, RuleId, Service, Severity, SkipMirror, Violation,
};

pub const RULE: Rule = Rule {
    default: Action::Warn,
    severity: Severity::Info,
    judges: Judges::Each { change: check, state: still_written },
    scope: Scope::Object,
    field: Field::Kind,
    evidence: Evidence::Write,
    summary: "Endpoints are written by hand.",
    page: include_str!("../../docs/rules/endpoints-deprecated.md"),
    ..Rule::USUAL
};

fn still_written(case: &Case<'_>) -> Vec<Violation> {
    let stored = &case.after.stored;
    let is_controllers = stored.selects_pods() || stored.endpoints.as_ref().is_some_and(|it| it.by_controller);
    if is_controllers { Vec::new() } else { check(case) }
}

fn check(case: &Case<'_>) -> Vec<Violation> {
    let Some((old, new)) = case.written_endpoints() else { return Vec::new() };
    let fix = match new.lock {
        Some(LeaderLock::ClientGo) => Remedy::StopWriting.worded("keep this leader lock in a Lease instead"),
        Some(LeaderLock::Patroni) => Remedy::StopWriting
            .worded("move this leader lock to a Lease or a ConfigMap, in the settings of the program that holds it"),
        None if case.service().is_some_and(Service::has_selector) => Remedy::StopWriting
            .worded("remove them from your manifests or program, as this Service's slices come from its pods"),
        None if new.is_empty() => {
            Remedy::OwnSlice.worded("have whatever fills these Endpoints write an EndpointSlice instead")
        }
        None => match case.reader() {
            Some(reader) => Remedy::StopWriting.worded(reader.how_to_move()),
            None if new.skip_mirror == SkipMirror::True => {
                Remedy::StopWriting.worded("once slices serve and nothing reads these Endpoints, stop writing them")
            }
            None => {
                Remedy::ReplaceWithSlices.worded("replace them with an EndpointSlice, which sliceguard convert writes")
            }
        },
    };
    let message = format!("Endpoints {} use the deprecated v1 Endpoints API", shown(&new.meta.name));
    // Refusing an update would strand whoever has Endpoints already.
    vec![
        case.violation(RuleId::EndpointsDeprecated, Kind::Endpoints, &new.meta.name, message, fix)
            .advisory_if(old.is_some()),
    ]
}

#[cfg(test)]
mod tests {
    use super::super::table::*;
    use crate::model::RuleId;

    #[test]
    fn fires_and_stays_quiet() {
        let lock = endpoints(&[]).with("metadata: {annotations: {control-plane.alpha.kubernetes.io/leader: x}}");
        let monitor =
            json!({"apiVersion": "monitoring.coreos.com/v1", "kind": "ServiceMonitor", "metadata": {"name": "all"}})
                .with("spec: {selector: {}, endpoints: [{port: http}]}");
        table(
            RuleId::EndpointsDeprecated,
            &[
                (Info, "sliceguard convert", on(&[service()], create(&endpoints(&[A])))),
                (Info, "serviceDiscoveryRole", files(&[service(), endpoints(&[A]), monitor])),
                (Info, "Lease", on(&[], create(&lock))),
            ],
            &[
                ("the controller wrote them", state(&[selector_service(), controller_endpoints(&[A])])),
                ("a delete", on(&[service()], delete(&endpoints(&[A])))),
            ],
        );
    }
}
