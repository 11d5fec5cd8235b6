//! From a violation to a decision. The promises about what is never denied are kept here, and nowhere else.

use crate::config::Config;
use crate::model::{Action, Basis, Decision, Finding, Kind, Mode, Object, Violation, Write};
use crate::rules::Case;

/// What stands is reported with its rule's configured action.
pub fn on_state(violation: Violation, action: Action) -> Finding {
    Finding {
        violation,
        decision: if action == Action::Deny { Decision::Deny } else { Decision::Warn },
        place: None,
        predates_change: false,
    }
}

/// The configured action, unless a promise or the mode rules a denial out.
pub fn on_write(
    config: &Config,
    case: &Case<'_>,
    mode: Mode,
    already_there: &[Violation],
    mut violation: Violation,
    action: Action,
) -> Finding {
    if action == Action::Warn {
        return on_state(violation, action);
    }
    let is_old = already_there.iter().any(|old| old.covers(&violation));
    let causes = causes(case, &violation);
    let is_protected = |write: &&Write| never_denied(case, write) || config.never_denies(write);
    let decision =
        if violation.advisory || is_old || violation.namespace == "kube-system" || causes.iter().all(is_protected) {
            Decision::Warn
        } else if mode == Mode::Enforce {
            Decision::Deny
        } else {
            Decision::WouldDeny
        };
    if decision == Decision::Deny
        && causes.iter().any(|write| write.object().kind() == Kind::Endpoints && write.changes_backends())
    {
        // Only the Service's selector tells this write from a failover.
        violation.basis = violation.basis.max(Basis::Presence);
    }
    Finding { violation, decision, place: None, predates_change: false }
}

/// A denial that rests on other objects becomes `weaker`.
pub fn demote(finding: &mut Finding, weaker: Decision) {
    if finding.decision == Decision::Deny && finding.basis > Basis::Write {
        finding.decision = weaker;
    }
}

/// The write to the violation's own object, or else all that change the group.
fn causes<'a>(case: &Case<'a>, violation: &Violation) -> Vec<&'a Write> {
    let changes = case.writes.iter().copied().filter(|write| write.old_version() != write.new_version());
    let is_subject = |write: &&Write| write.object().key(&violation.namespace) == *violation.object();
    changes.clone().find(is_subject).map_or_else(|| changes.collect(), |write| vec![write])
}

/// A delete, a write to a workload or a referrer, or a change to hand-managed backends, which is somebody's failover.
fn never_denied(case: &Case<'_>, write: &Write) -> bool {
    let was_hand_managed = match write.old_object() {
        Some(Object::Endpoints(_)) => !case.before.stored.selects_pods(),
        Some(Object::Slice(slice)) => slice.is_hand_written(),
        _ => false,
    };
    matches!(write, Write::Delete { .. })
        || write.neighbour().is_some()
        || (was_hand_managed && write.changes_backends())
}
