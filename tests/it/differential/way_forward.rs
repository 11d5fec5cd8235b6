//! Promise 6: doing what a denial says is allowed, and drops no traffic.

use std::collections::BTreeSet;

use lab::objects::{MANAGED_BY, Object, SERVICE_NAME, SKIP_MIRROR, endpoints, pod, service, slice};
use serde_json::Value;
use sliceguard::test_hooks::{Remedy, denials};

use super::advice::{Denied, is_same};
use super::traffic::forecast_traffic;

/// A denial gives one line to a rule, which may have more to say once that is fixed.
const ROUNDS: usize = 4;
/// These deny a write for the traffic that it drops. The writer may mean to drop what any other write does.
const ABOUT_LOSS: [&str; 2] = ["no-backends", "skip-mirror-premature"];

/// Follows the advice of each rule that denies, with that rule set to `deny` and the others at their defaults.
pub fn check<'a>(denied: &Denied<'_>, rules: impl IntoIterator<Item = &'a str>) -> Result<(), String> {
    rules.into_iter().try_for_each(|rule| {
        let remedy = denied_by(rule, denied).into_iter().find(|(by, _)| *by == rule).and_then(|(_, remedy)| remedy);
        check_remedy(denied, rule, remedy.ok_or_else(|| format!("{rule} names no remedy"))?)
    })
}

fn check_remedy(denied: &Denied<'_>, rule: &str, remedy: Remedy) -> Result<(), String> {
    let after =
        follow(denied, rule, remedy, ROUNDS).map_err(|problem| format!("{rule} advises {remedy:?}, {problem}"))?;
    let meant = if ABOUT_LOSS.contains(&rule) {
        BTreeSet::new()
    } else {
        lost(denied.stored, &with(denied.stored, denied.new))
    };
    match lost(denied.stored, &after).difference(&meant).next() {
        Some(way) => Err(format!("{rule} advises {remedy:?}, which leaves {way} with no backend")),
        None => Ok(()),
    }
}

fn denied_by(rule: &str, write: &Denied<'_>) -> Vec<(&'static str, Option<Remedy>)> {
    denials(&format!("rules: {{{rule}: deny}}"), write.stored, write.old, write.new)
}

/// Gives the objects once the advice has been followed.
fn follow(denied: &Denied<'_>, rule: &str, remedy: Remedy, rounds: usize) -> Result<Vec<Value>, String> {
    let (faults, mut stored) = (denied_by(rule, denied), denied.stored.to_vec());
    for new in denied.follow(remedy).ok_or("which cannot be followed here")? {
        let write = Denied { stored: &stored, old: stored.iter().find(|object| is_same(object, &new)), new: &new };
        let denying = if new["kind"] == "Pod" { Vec::new() } else { denied_by(rule, &write) };
        // The write's other faults have advice of their own.
        let is_known = |other: &str| is_same(&new, denied.new) && faults.iter().any(|(by, _)| *by == other);
        if let Some((other, _)) = denying.iter().find(|(other, _)| !is_known(other)) {
            return Err(format!("which is denied by {other}: {new}"));
        }
        stored = match denying.iter().find(|(by, _)| *by == rule) {
            Some((_, Some(again))) if rounds > 0 => follow(&write, rule, *again, rounds - 1)?,
            Some(again) => return Err(format!("which leads in a circle or nowhere: {again:?}\n{new}")),
            None if denying.is_empty() => with(&stored, &new),
            None => stored,
        };
    }
    Ok(stored)
}

fn with(stored: &[Value], new: &Value) -> Vec<Value> {
    stored.iter().filter(|object| !is_same(object, new)).chain([new]).cloned().collect()
}

/// The ways into the Service that had a backend, still exist, and have none.
fn lost(before: &[Value], after: &[Value]) -> BTreeSet<String> {
    let ways = |objects: &[Value], served: bool| -> BTreeSet<String> {
        let is_ours = |object: &&Value| object.label(SERVICE_NAME).unwrap_or(object.name()) == "web";
        let group: Vec<_> = objects.iter().filter(is_ours).cloned().collect();
        let has_service = group.iter().any(|object| object["kind"] == "Service");
        let traffic = if has_service { forecast_traffic(&group, None) } else { Value::Null };
        let chosen = traffic.items().iter().filter(|way| way["backends"].items().is_empty() != served);
        chosen.map(|way| way.clone().with("backends: null").to_string()).collect()
    };
    &ways(before, true) & &ways(after, false)
}

#[test]
fn advice_that_is_vague_misplaced_denied_or_harmful_is_caught() {
    let stored = [service().with("spec: {ipFamilies: [IPv4]}"), endpoints(&["192.0.2.1"])];
    let new = stored[1].clone().labelled(SKIP_MIRROR, "true");
    let denied = Denied { stored: &stored, old: Some(&stored[1]), new: &new };
    assert_eq!(check(&denied, ["skip-mirror-premature"]), Ok(()));
    assert!(check(&denied, ["stale-owner"]).unwrap_err().contains("no remedy"));
    assert!(
        check_remedy(&denied, "skip-mirror-premature", Remedy::SeparateService)
            .unwrap_err()
            .contains("cannot be followed")
    );

    let emptied = Denied { new: &stored[1].clone().with("subsets: null"), ..denied };
    assert!(check_remedy(&emptied, "no-backends", Remedy::KeepMirror).unwrap_err().contains("with no backend"));

    let stored = [stored[0].clone(), stored[1].clone().labelled(SKIP_MIRROR, "false")];
    let new = stored[1].clone().with("metadata: {labels: null}");
    let denied = Denied { stored: &stored, old: Some(&stored[1]), new: &new };
    assert!(check_remedy(&denied, "duplicate-slices", Remedy::StopMirror).unwrap_err().contains("is denied"));
}

#[test]
fn whoever_fills_an_orphan_is_not_told_to_relabel_it() {
    let filled = slice(&["192.0.2.2"]).labelled(MANAGED_BY, "endpointslice-controller.k8s.io");
    let stored = [
        service().with("spec: {ipFamilies: [IPv4]}"),
        endpoints(&["192.0.2.1"]),
        filled.clone().with("endpoints: null"),
    ];
    assert_eq!(check(&Denied { stored: &stored, old: Some(&stored[2]), new: &filled }, ["duplicate-slices"]), Ok(()));
}

#[test]
fn pods_may_take_over_the_addresses_of_a_hand_written_slice() {
    let stored = [service().with("spec: {ipFamilies: [IPv4]}"), slice(&["192.0.2.1"]), pod()];
    let new = stored[0].clone().with("spec: {selector: {app: web}}");
    assert_eq!(denied_by("duplicate-slices", &Denied { stored: &stored, old: Some(&stored[0]), new: &new }), []);
}
