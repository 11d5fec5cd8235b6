mod text;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Case, Judges, Rule, Scope};
use crate::model::{
    Action, Fact, Facts, Field, Fit, Key, Kind, Neighbour, Permission, Purpose, Reference, Referral, RuleId, Severity,
    Text, Violation,
};
use crate::traffic::Miss;

pub const RULE: Rule = Rule {
    default: Action::Warn,
    severity: Severity::Critical,
    judges: Judges::Each { change, state },
    scope: Scope::Referrers,
    field: Field::Ports,
    facts: Facts::of(&[Fact::References, Fact::Name, Fact::PortNumber, Fact::PortName, Fact::TargetPort]),
    summary: "An Ingress, route, monitor or webhook needs a Service or a port that is not there.",
    page: include_str!("../../../docs/rules/broken-reference.md"),
    ..Rule::USUAL
};

fn change(case: &Case<'_>) -> Vec<Violation> {
    let is_service_written = case.written_service().is_some() || case.deleted(Kind::Service).is_some();
    by_referrer(case, |referrals, mut broken| {
        let (referrer, is_written) = (&referrals[0].referrer, case.is_written(&referrals[0].referrer));
        let formerly = case.links_before.referrals_of(&referrer.key());
        let [probably, surely] =
            [Referral::finds_port, |it: &Referral| it.fit == Fit::Found].map(|held| worked(formerly, referrals, held));
        let was_granted: BTreeSet<_> = formerly
            .iter()
            .filter(|it| it.permission == Some(Permission::Granted))
            .map(|it| &it.reference().target)
            .collect();
        let [named, named_before] =
            [referrals, formerly].map(|all| all.iter().map(|it| &it.reference().target).collect::<BTreeSet<_>>());
        let has_dropped_granted = !was_granted.is_subset(&named);
        let replaces = |it: &Referral| {
            it.replaces.is_some() || (has_dropped_granted && !named_before.contains(&it.reference().target))
        };
        let has_worked = |it: &Referral, how: Miss| match how {
            Miss::OnlyAsTarget => surely(it),
            Miss::NoGrant => {
                was_granted.contains(&it.reference().target)
                    || (it.permission == Some(Permission::Missing) && replaces(it))
            }
            _ => probably(it) || it.replaces.is_some(),
        };
        let is_dead = broken.len() == referrals.len();
        broken.retain(|&(referral, how)| match how {
            _ if !is_written && !is_service_written && how != Miss::NoGrant => false,
            // A monitor may select several Services, and the one with its port may be created next.
            Miss::NoPort if referral.reference().selector().is_some() => {
                has_worked(referral, how) || (is_dead && (is_written || case.before.service().is_some()))
            }
            Miss::NoPort => true,
            // A Service is written before its Endpoints.
            Miss::NoTargets => is_written,
            // A router is often applied before its Service or its grant.
            _ => has_worked(referral, how),
        });
        let breaks = broken.iter().any(|&(referral, how)| has_worked(referral, how));
        Some(violation(case, &broken)?.breaking_if(breaks))
    })
}

/// Tells whether one of a referrer's references `held` before, or may stand in the place of one that did.
fn worked<'a>(
    formerly: &'a [Referral],
    now: &[Referral],
    held: fn(&Referral) -> bool,
) -> impl Fn(&Referral) -> bool + use<'a> {
    let held: BTreeMap<_, _> =
        formerly.iter().filter(|it| held(it)).map(|it| (&it.reference().port, it.reference().count)).collect();
    let wanted: BTreeMap<_, _> = now.iter().map(|it| (&it.reference().port, it.reference().count)).collect();
    let has_dropped_one = held.iter().any(|(port, count)| wanted.get(port) < Some(count));
    let had: BTreeMap<_, _> = formerly.iter().map(|it| (&it.reference().port, it.reference().count)).collect();
    move |it| {
        let Reference { port, count, .. } = it.reference();
        held.contains_key(port) || (has_dropped_one && had.get(port) < Some(count))
    }
}

/// A StatefulSet with one replica works without its Service, an operator may have yet to make a monitor's, and charts
/// give a monitor the ports of features that are switched off.
fn state(case: &Case<'_>) -> Vec<Violation> {
    by_referrer(case, |referrals, broken| {
        let is_strong = match broken.first()? {
            (referral, Miss::NoPort) => referral.reference().selector().is_none() || broken.len() == referrals.len(),
            (_, Miss::NoService) if !case.lacks_service() => return None,
            (referral, Miss::NoGrant) => referral.permission == Some(Permission::Missing),
            (_, Miss::OnlyAsTarget) => false,
            (_, Miss::NoTargets) => true,
            (referral, _) => referral.sends_requests(),
        };
        violation(case, &broken).map(|violation| if is_strong { violation } else { violation.weak(None) })
    })
}

/// Hands over the references of each referrer that has a broken one, and those that are, the surest first.
fn by_referrer(
    case: &Case<'_>,
    judge: impl Fn(&[Referral], Vec<(&Referral, Miss)>) -> Option<Violation>,
) -> Vec<Violation> {
    let of_referrer = |referrals: &[Referral]| {
        let mut broken: Vec<_> = referrals.iter().filter_map(|it| Some((it, it.broken_by(case.after)?))).collect();
        broken.sort_by_key(|(_, how)| *how);
        if broken.is_empty() { None } else { judge(referrals, broken) }
    };
    case.links.referrals.chunk_by(|a, b| Arc::ptr_eq(&a.referrer, &b.referrer)).filter_map(of_referrer).collect()
}

fn violation(case: &Case<'_>, broken: &[(&Referral, Miss)]) -> Option<Violation> {
    let (referral, how) = *broken.first()?;
    let alike = broken.iter().filter(|(_, other)| *other == how).map(|(it, _)| it.reference());
    if how == Miss::NoGrant {
        return without_grant(case, &referral.referrer, &alike.filter_map(Reference::named).collect());
    }
    let (referrer, wanted) = (&referral.referrer, alike.map(|it| it.port.to_string()).collect::<Vec<_>>());
    let (message, fix) = text::describe(case, referral, how, &wanted);
    let mut violation = case.violation(RuleId::BrokenReference, referrer.kind, case.name(), message, fix);
    violation.subject.object = referrer.key();
    if matches!(how, Miss::NoService | Miss::NotSelected) {
        violation.subject.field = Field::Name;
        violation = violation.also_resting_on(Fact::NoOtherSource);
    }
    if how == Miss::NoTargets {
        violation = violation.also_resting_on(Fact::NoBackends).also_resting_on(Fact::NoOtherSource);
    }
    // A monitor that misses its port in three Services is still broken once.
    let target = if referral.reference().selector().is_some() && how != Miss::NoTargets { "" } else { case.name() };
    Some(
        violation
            .rated(Severity::critical_if(referrer.kind.purpose() != Purpose::Monitor))
            .on_ports(wanted.iter().map(|port| format!("{target}:{port}")))
            .between([referrer.key(), case.service_key()]),
    )
}

/// It says nothing of the Services, not even whether they exist.
fn without_grant(case: &Case<'_>, route: &Neighbour, services: &BTreeSet<(&Text, &Text)>) -> Option<Violation> {
    let (there, name) = *services.first()?;
    let (message, fix) = text::without_grant(route, there, name);
    let mut violation = case.violation(RuleId::BrokenReference, route.kind, &route.meta.name, message, fix);
    violation.subject.field = Field::Link;
    let written =
        case.written_neighbours().filter_map(|[old, _]| old).filter(|it| it.grant().is_some()).map(Neighbour::key);
    // With no name it stands for every grant there.
    let sides = [route.key(), Key::new(Kind::ReferenceGrant, there, "")].into_iter().chain(written);
    let violation = violation.also_resting_on(Fact::Grants).also_resting_on(Fact::NoOtherSource);
    Some(violation.on_ports(services.iter().map(|(there, name)| format!("{there}/{name}"))).between(sides))
}

#[cfg(test)]
mod tests;
