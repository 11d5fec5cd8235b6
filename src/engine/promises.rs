//! The writes that are never denied, whatever the configuration says.

use crate::config::Config;
use crate::model::{Action, Basis, Finding, Kind, Mode, Object, Write};
use crate::rules::Case;

/// Turns into a warning each denial that the promises or the mode rule out.
pub fn keep(config: &Config, case: &Case<'_>, mode: Mode, already_there: &[Finding], findings: &mut [Finding]) {
    for finding in findings.iter_mut().filter(|finding| finding.action == Action::Deny) {
        let is_old = already_there.iter().any(|old| old.identity() == finding.identity());
        let causes = causes(case, finding);
        let is_protected = |write: &&Write| never_denied(case, write) || config.never_denies(write);
        if finding.advisory || is_old || finding.namespace == "kube-system" || causes.iter().all(is_protected) {
            finding.action = Action::Warn;
        } else if mode != Mode::Enforce {
            (finding.action, finding.would_deny) = (Action::Warn, true);
        } else if causes.iter().any(|write| write.object().kind() == Kind::Endpoints && write.changes_backends()) {
            // Only the Service's selector tells this write from a failover.
            finding.basis = finding.basis.max(Basis::Presence);
        }
    }
}

/// The write to the finding's own object, or else all that change the group.
fn causes<'a>(case: &Case<'a>, finding: &Finding) -> Vec<&'a Write> {
    let changes = case.writes.iter().copied().filter(|write| write.old_version() != write.new_version());
    let is_subject =
        |write: &&Write| write.object().kind() == finding.kind && write.object().meta().name == finding.name;
    changes.clone().find(is_subject).map_or_else(|| changes.collect(), |write| vec![write])
}

/// A delete, or a change to hand-managed backends, which is somebody's failover.
fn never_denied(case: &Case<'_>, write: &Write) -> bool {
    let was_hand_managed = match write.old_object() {
        Some(Object::Endpoints(_)) => !case.before.stored.selects_pods(),
        Some(Object::Slice(slice)) => slice.is_hand_written(),
        Some(Object::Service(_)) | None => false,
    };
    matches!(write, Write::Delete { .. }) || (was_hand_managed && write.changes_backends())
}
