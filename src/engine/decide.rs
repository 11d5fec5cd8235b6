//! From a violation to a decision. The promises about what is never denied are kept here, and nowhere else.

use super::{Origin, run};
use crate::config::Config;
use crate::model::{
    Action, Advice, Break, Decision, Evidence, Fact, Finding, Key, Kind, Mode, Neighbour, Object, Service, Severity,
    Strength, Violation, Write,
};
use crate::rules::{Case, Scope};
use crate::traffic::Traffic;

pub struct Context<'a, 'c> {
    pub config: &'a Config,
    pub case: &'a Case<'c>,
    pub origin: Origin<'a>,
    /// How severe a violation was before the writes, or `None` if they introduce it. Finding out runs the rules again.
    pub former_severity: &'a dyn Fn(&Violation) -> Option<Severity>,
}

/// The configured action, unless a promise or the mode rules a denial out. `None` if the release that makes the write
/// is given time to finish.
pub fn finding(context: &Context<'_, '_>, mut violation: Violation, action: Action) -> Option<Finding> {
    let (case, mut awaits) = (context.case, None);
    let is_about_link = matches!(violation.rule.rule().scope, Scope::Workloads | Scope::Referrers);
    let mut decision = match context.origin {
        _ if action == Action::Warn => Decision::Warn,
        Origin::Review { mode, .. } | Origin::Files(mode) => on_write(context, mode, &mut violation),
        Origin::Watch | Origin::State(_) => Decision::Deny,
    };
    if let Origin::Review { may_wait, .. } = context.origin
        && let Some(side) = other_side_in_release(case, &violation)
    {
        // A denial would stop the release halfway, and it could never finish.
        decision = if is_about_link { Decision::Warn } else { decision };
        let breaks =
            violation.breaks || (!is_about_link && !Traffic::of(case.before).lost_in(&case.traffic).is_empty());
        let is_delete = case.writes.iter().all(|write| matches!(write, Write::Delete { .. }));
        if may_wait && decision == Decision::Warn && (is_delete || !breaks) {
            return None;
        }
        awaits = (breaks && !is_delete).then(|| side.clone().into());
    }
    if matches!(context.origin, Origin::Review { .. }) {
        keep_from_other_tenant(case, &mut violation);
    }
    let predates_change =
        matches!(context.origin, Origin::Files(_)) && (context.former_severity)(&violation) >= Some(violation.severity);
    let mut finding = Finding { predates_change, awaits, ..Finding::new(violation, decision) };
    if matches!(context.origin, Origin::Review { dry_run: true, .. }) {
        // A dry run has stored none of the objects that come before this one.
        demote(&mut finding, Decision::DryRunDeny);
    }
    Some(finding)
}

fn on_write(
    Context { config, case, former_severity, .. }: &Context<'_, '_>,
    mode: Mode,
    violation: &mut Violation,
) -> Decision {
    let causes = causes(case, violation);
    let is_protected = |write: &&Write| never_denied(case, write) || config.never_denies(write);
    let is_weak = violation.strength != Strength::Strong;
    let is_foreign =
        |side: &Key| side.kind != Kind::KubeDns && !["", &violation.namespace].contains(&side.namespace.as_str());
    if violation.advisory
        || violation.sides.iter().any(is_foreign)
        || is_weak
        || violation.namespace == "kube-system"
        || causes.iter().all(is_protected)
        || former_severity(violation).is_some()
    {
        return Decision::Warn;
    }
    if mode != Mode::Enforce {
        return Decision::WouldDeny;
    }
    if causes.iter().any(|write| write.object().kind() == Kind::Endpoints && write.changes_backends()) {
        // Only the Service's selector tells this write from a failover.
        violation.evidence = violation.evidence.max(Evidence::Presence);
    }
    Decision::Deny
}

/// The writer of a monitor learns nothing of a Service that it selects in another namespace.
fn keep_from_other_tenant(case: &Case<'_>, violation: &mut Violation) {
    let selects =
        |it: &&Neighbour| it.namespace != violation.namespace && it.references.iter().any(|it| it.selector().is_some());
    if let Some(monitor) = case.written_neighbours().flatten().flatten().find(selects) {
        violation.message =
            format!("{monitor} would miss the targets of a Service that it selects in another namespace");
        violation.fix =
            format!("check its ports and its discovery role; see: sliceguard explain {}", violation.rule).into();
    }
}

/// An object that does not fit the written one, and that the same Helm release, Argo CD application or Flux object applies.
fn other_side_in_release<'v>(case: &Case<'_>, violation: &'v Violation) -> Option<&'v Key> {
    let written = case.writes.first()?.object();
    let (key, meta) = (written.key(&violation.namespace), written.meta());
    let mut others = violation.sides.iter().filter(|side| meta.release.is_some() && **side != key);
    others.find(|side| run::meta_of(case, side).is_some_and(|other| other.shares_release_with(meta)))
}

/// Adds what is known of the change that caused a violation.
pub fn blame_change(violation: &mut Violation, known: &Break, service: Option<&Service>) {
    if let Strength::Weak(alone) = violation.strength {
        violation.severity = known.severity.max(alone.unwrap_or(Severity::Info));
    }
    violation.facts = violation.facts.without(Fact::PastStartUp);
    if let Some((former, service)) = known.former_selector.as_ref().zip(service) {
        violation.message = format!("{}; a recent change {}", violation.message, former.change_to(&service.selector));
        violation.fix.undo = Some(Advice::restore_earlier_selector(service, former).into());
    } else if violation.strength != Strength::Strong {
        violation.message += "; a recent change caused this";
    }
}

/// A denial that rests on other objects becomes `weaker`.
pub fn demote(finding: &mut Finding, weaker: Decision) {
    if finding.decision == Decision::Deny && finding.evidence > Evidence::Write {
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
