use super::{Case, Judges, Rule, Scope};
use crate::forecast::{MIRROR_CAP, MirrorLoss};
use crate::model::text::shown;
use crate::model::{Action, Basis, Finding, Kind, Lock, RuleId, SkipMirror};

pub const RULE: Rule = Rule {
    default: Action::Warn,
    judges: Judges::Both,
    scope: Scope::Object,
    summary: "Mirroring will drop addresses.",
    page: include_str!("../../docs/rules/mirror-incomplete.md"),
    check,
};

fn check(case: &Case<'_>) -> Vec<Finding> {
    let starts_mirroring =
        case.before.service().is_none_or(|service| service.has_selector) && case.written_service().is_some();
    let heard_of =
        case.after.stored.endpoints.as_deref().filter(|_| starts_mirroring || case.written_endpoints().is_some());
    let (Some(new), Some(service)) = (heard_of, case.service()) else { return Vec::new() };
    let meant_to_serve = !service.has_selector && !new.is_empty() && new.skip_mirror != SkipMirror::True;
    let (message, fix) = match &case.after.mirror_loss {
        Some(MirrorLoss::OverCap(count)) => (
            format!("the mirror stops at {MIRROR_CAP} addresses, so {count} get no traffic"),
            "write slices, which have no such cap, with sliceguard convert or migrate",
        ),
        Some(MirrorLoss::RepeatedPortName(name)) => (
            format!(
                "subsets with the same addresses merge, and two ports named '{}' make the mirror invalid",
                shown(name)
            ),
            "give each port a name of its own, and list it once",
        ),
        None if meant_to_serve && new.lock == Some(Lock::ClientGo) => (
            "Endpoints with a leader annotation are not mirrored, so these addresses get no traffic".into(),
            "move the lock to a Lease, or list them in an EndpointSlice",
        ),
        None => return Vec::new(),
    };
    vec![
        case.finding(RuleId::MirrorIncomplete, Kind::Endpoints, &new.meta.name, message, fix)
            .resting_on(Basis::Presence),
    ]
}
