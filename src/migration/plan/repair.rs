//! Carrying out the fixes that delete what a removed selector left behind, once nothing depends on it.
//!
//! A slice is never relabelled: that would stall its controller for the Service.

use super::snapshot::lost;
use super::{FullObject, Plan, Snapshot, Step};
use crate::config::Config;
use crate::engine::Engine;
use crate::forecast::Forecast;
use crate::index::Index;
use crate::model::text::shown;
use crate::model::{Breaks, Command, Endpoints, Finding, Manager, Object, Slice};
use crate::traffic::{AddressPort, Traffic};

/// Whether a run over many Services should look at this one.
pub fn needs_repair(forecast: &Forecast) -> bool {
    forecast.orphans().next().is_some() || forecast.leftover_endpoints().is_some()
}

pub fn repair(snapshot: &Snapshot, config: &Config) -> Plan {
    let forecast = &snapshot.forecast;
    if let Some(reason) = snapshot.being_deleted().filter(|_| forecast.service().is_none()) {
        return Plan::skip(reason);
    }
    let findings = findings(forecast, config);
    let is_to_go = |object: &&FullObject| findings.iter().any(|finding| deletes(finding, object));
    let (mut steps, mut unfinished) = (Vec::new(), Vec::new());
    for object in snapshot.slices().map(|(whole, _)| whole).chain(snapshot.endpoints()).filter(is_to_go) {
        let step = match &object.record {
            Object::Slice(orphan) => delete_orphan(snapshot, object, orphan),
            Object::Endpoints(leftover) => delete_leftover(snapshot, object, leftover),
            _ => continue,
        };
        match step {
            Ok(step) => steps.push(step),
            Err(reason) => unfinished.push(reason),
        }
    }
    steps.extend(snapshot.await_finalizers(|held| match &held.record {
        Object::Slice(slice) => forecast.is_orphan(slice),
        Object::Endpoints(endpoints) => endpoints.by_controller,
        _ => false,
    }));
    let plan = Plan { steps, unfinished: (!unfinished.is_empty()).then(|| unfinished.join("; ")), ..Plan::default() };
    snapshot.unless_losing(plan, &format!(": {}", advice(snapshot)))
}

/// What `audit` says of the group.
fn findings(forecast: &Forecast, config: &Config) -> Vec<Finding> {
    let (group, mut index) = (&forecast.stored, Index::default());
    group.objects().for_each(|object| index.insert(&group.namespace, object));
    let engine = Engine { config, environment: forecast.environment };
    engine.audit(index.view(), &group.namespace, &Breaks::new(), |_| true).findings
}

/// Whether the finding is about this object, and its fix is to delete it.
fn deletes(finding: &Finding, object: &FullObject) -> bool {
    finding.fix.forward.command.as_deref().is_some_and(Command::is_repair)
        && *finding.object() == object.record.key(&finding.namespace)
}

/// What is missing before anything can be deleted: a slice, or something in the one that is there.
fn advice(snapshot: &Snapshot) -> String {
    let traffic = Traffic::of(&snapshot.forecast);
    let is_idle = |slice: &&Slice| !snapshot.traffic([*slice]).serves_any();
    let unused = snapshot.lasting().filter(|slice| slice.is_hand_written()).find_map(|slice| {
        let unreached = || Some(traffic.why_unreached(slice, slice.backends.first().filter(|_| is_idle(&slice))?));
        Some((slice, traffic.ignores_any(slice.proxy_labels, &slice.backends).or_else(unreached)?))
    });
    unused.map_or_else(
        || "write a slice for the current backends first".into(),
        |(slice, why)| format!("first fix {slice}, which does not take over because {why}"),
    )
}

fn delete_orphan(snapshot: &Snapshot, whole: &FullObject, orphan: &Slice) -> Result<Step, String> {
    let (forecast, mirror) = (&snapshot.forecast, snapshot.traffic(snapshot.stored_mirror()));
    // Leftover Endpoints may be older than the orphan, if the Endpoints controller was off.
    let is_mirrored = |entry: AddressPort<'_>| !entry.backend.is_ready() || mirror.covers(entry);
    let trusts_mirror = forecast.leftover_endpoints().is_none() || AddressPort::of_slice(orphan).all(is_mirrored);
    let replaces = |slice: &&Slice| slice.is_hand_written() || (trusts_mirror && forecast.runs(slice));
    match lost(&snapshot.traffic([orphan]), &snapshot.traffic(snapshot.lasting().filter(replaces))) {
        None => Ok(Step::Delete(whole.clone())),
        Some(routes) => Err(format!("only orphan {} serves {routes}: {}", shown(whole.name()), advice(snapshot))),
    }
}

fn delete_leftover(snapshot: &Snapshot, whole: &FullObject, leftover: &Endpoints) -> Result<Step, String> {
    let mirror = snapshot.stored_mirror().chain(snapshot.forecast.managed_by(&Manager::Mirror).map(AsRef::as_ref));
    let addresses = leftover.addresses();
    if let Some(routes) = lost(&snapshot.traffic(mirror), &snapshot.traffic(snapshot.outlasting_endpoints())) {
        return Err(format!("only the leftover Endpoints ({addresses}) serve {routes}: {}", advice(snapshot)));
    }
    snapshot
        .delete_endpoints(whole)
        .map_err(|reason| format!("{reason}; until then, replace {addresses} in them with the current addresses"))
}
