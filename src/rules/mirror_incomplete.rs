use super::{Case, Judges, Rule, Scope};
use crate::forecast::{MIRROR_CAP, MirrorLoss};
use crate::model::text::shown;
use crate::model::{
    Action, Evidence, Field, Kind, LeaderLock, Remedy, RuleId, Service, Severity, SkipMirror, Violation,
};

pub const RULE: Rule = Rule {
    default: Action::Warn,
    severity: Severity::Warning,
    judges: Judges::Both(check),
    scope: Scope::Object,
    field: Field::Addresses,
    evidence: Evidence::Presence,
    summary: "Mirroring will drop addresses.",
    page: include_str!("../../docs/rules/mirror-incomplete.md"),
    ..Rule::USUAL
};

fn check(case: &Case<'_>) -> Vec<Violation> {
    let starts_mirroring = case.before.service().is_none_or(Service::has_selector) && case.written_service().is_some();
    let heard_of =
        case.after.stored.endpoints.as_deref().filter(|_| starts_mirroring || case.written_endpoints().is_some());
    let (Some(new), Some(service)) = (heard_of, case.service()) else { return Vec::new() };
    let meant_to_serve = !service.has_selector() && !new.is_empty() && new.skip_mirror != SkipMirror::True;
    let name = shown(&new.meta.name);
    let (message, fix) = match &case.after.mirror_loss {
        Some(MirrorLoss::OverCap(count)) => (
            format!(
                "Kubernetes mirrors only {MIRROR_CAP} addresses of Endpoints {name} into a slice, so the other {count} get no traffic"
            ),
            Remedy::ReplaceWithSlices
                .worded("replace the Endpoints with the EndpointSlices that 'sliceguard convert FILE' prints for their manifest"),
        ),
        Some(MirrorLoss::RepeatedPortName(port)) => (
            format!(
                "Endpoints {name} cannot be mirrored: subsets with the same addresses merge, and two ports are then named '{}'",
                shown(port)
            ),
            Remedy::NamePortsApart.worded("give each port a name of its own, and list it once"),
        ),
        None if meant_to_serve && new.lock == Some(LeaderLock::ClientGo) => (
            format!(
                "Endpoints {name} get no traffic: Kubernetes does not mirror Endpoints with the annotation control-plane.alpha.kubernetes.io/leader"
            ),
            Remedy::MoveLock
                .worded("remove that annotation; if a leader election puts it back, have that election use a Lease"),
        ),
        None => return Vec::new(),
    };
    if case.traffic.covers_all(new) {
        return Vec::new();
    }
    vec![
        case.violation(RuleId::MirrorIncomplete, Kind::Endpoints, &new.meta.name, message, fix)
            .rated(Severity::critical_if(!service.is_external_name() && !case.traffic.serves_any())),
    ]
}

#[cfg(test)]
mod tests {
    use super::super::table::*;
    use crate::model::RuleId;

    #[test]
    fn fires_and_stays_quiet() {
        let many = |count: usize| {
            let ips: Vec<_> = (0..count).map(|n| format!("198.18.{}.{}", n / 250, n % 250 + 1)).collect();
            create(&endpoints(&ips.iter().map(String::as_str).collect::<Vec<_>>()))
        };
        let locked = endpoints(&[A]).with("metadata: {annotations: {control-plane.alpha.kubernetes.io/leader: x}}");
        table(
            RuleId::MirrorIncomplete,
            &[
                (Warning, "the other 1 get", on(&[service()], many(1001))),
                (Critical, "kubernetes.io/leader", on(&[service()], create(&locked))),
            ],
            &[
                ("at the cap", on(&[service()], many(1000))),
                ("no Service", on(&[], create(&locked))),
                ("a slice lists them", on(&[service(), slice("web-1", &[A])], create(&locked))),
            ],
        );
    }
}
