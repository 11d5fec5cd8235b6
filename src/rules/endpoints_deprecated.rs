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
    let mut message = format!("Endpoints {} use the deprecated v1 Endpoints API", shown(&new.meta.name));
    let fix = match new.lock {
        Some(LeaderLock::ClientGo) => Remedy::StopWriting.worded("keep this leader lock in a Lease instead"),
        Some(LeaderLock::Patroni) => Remedy::StopWriting
            .worded("move this leader lock to a Lease or a ConfigMap, in the settings of the program that holds it"),
        None if case.service().is_some_and(Service::has_selector) => Remedy::StopWriting
            .worded("stop writing them while the Service has a selector, as Kubernetes then ignores them"),
        None if new.is_empty() => {
            Remedy::OwnSlice.worded("have whatever fills these Endpoints write an EndpointSlice instead")
        }
        None if let Some(reader) = case.readers().min_by_key(|it| !it.is_certain) => {
            message = format!("{message}, but {}", reader.need());
            Remedy::StopWriting.worded(format!("keep them for now, and first {}", reader.how_to_move()))
        }
        None if new.skip_mirror == SkipMirror::True => {
            Remedy::StopWriting.worded("once slices serve and nothing reads these Endpoints, stop writing them")
        }
        None if let Some(tool) = new.tool => Remedy::ReplaceWithSlices
            .worded(format!("in the source that {tool} deploys, replace them with an EndpointSlice")),
        None => Remedy::ReplaceWithSlices
            .worded("replace them with the EndpointSlice that 'sliceguard convert FILE' prints for their manifest"),
    };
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
        let behind = |class: &str| ingress("web", "name: http").with(&format!("spec: {{ingressClassName: {class}}}"));
        table(
            RuleId::EndpointsDeprecated,
            &[
                (Info, "sliceguard convert", on(&[service()], create(&endpoints(&[A])))),
                (Info, "serviceDiscoveryRole", files(&[service(), endpoints(&[A]), monitor])),
                (Info, "Traefik is 3.1", on(&[service(), behind("traefik")], create(&endpoints(&[A])))),
                (Info, "controller of Ingress shop/front", on(&[service(), behind("edge")], create(&endpoints(&[A])))),
                (Info, "sliceguard convert", on(&[service(), behind("nginx")], create(&endpoints(&[A])))),
                (Info, "source that Terraform deploys", state(&[service(), written_by("HashiCorp", endpoints(&[A]))])),
                (
                    Info,
                    "source that Pulumi deploys",
                    state(&[service(), written_by("pulumi-kubernetes-1f", endpoints(&[A]))]),
                ),
                (Info, "Lease", on(&[], create(&lock))),
            ],
            &[
                ("the controller wrote them", state(&[selector_service(), controller_endpoints(&[A])])),
                ("a delete", on(&[service()], delete(&endpoints(&[A])))),
            ],
        );
    }
}
