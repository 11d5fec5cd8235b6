//! From mirrored Endpoints to slices, in an order that leaves no moment without backends.

use std::collections::BTreeSet;

use k8s_openapi::api::discovery::v1::EndpointSlice;
use serde::Deserialize as _;
use serde_json::json;

use super::{Awaited, FullObject, Plan, Snapshot, Step};
use crate::forecast::Forecast;
use crate::model::text::{listed, shown};
use crate::model::{Endpoints, Kind, Manager, Service, SkipMirror, Slice, keys};
use crate::traffic::AddressPort;

const LEFTOVER: &str = "the Endpoints list the pods of a selector that was removed (leftover-endpoints): write a slice for today's backends, then run `sliceguard repair`";

#[derive(Clone, Copy, Debug, Default)]
pub struct Migration {
    pub force: bool,
    pub delete_endpoints: bool,
}

/// Whether a run over many Services should look at this one.
pub fn is_migratable(forecast: &Forecast, rollback: bool) -> bool {
    let group = &forecast.stored;
    let has_ours = group.slices.iter().any(|slice| is_ours(slice));
    let is_selectorless = forecast.service().is_some_and(|service| !service.has_selector());
    // A rollback that is killed after it has deleted the last slice leaves only its lock.
    let is_locked = group.endpoints.as_ref().is_some_and(|endpoints| endpoints.has_run_lock);
    is_stranded(forecast)
        || if rollback {
            has_ours || is_locked
        } else {
            forecast.mirrorable().is_some() || (has_ours && is_selectorless)
        }
}

/// Whether the label has switched the mirror off, and no slice has taken its place.
pub(super) fn is_stranded(forecast: &Forecast) -> bool {
    let group = &forecast.stored;
    forecast.service().is_some_and(Service::needs_written_backends)
        && group.endpoints.as_ref().is_some_and(|it| it.skip_mirror == SkipMirror::True && !it.is_empty())
        && !forecast.slices.iter().any(|slice| slice.is_hand_written())
        && !group.is_api_server()
}

/// From `migrate` or from `convert`.
fn is_ours(slice: &Slice) -> bool {
    matches!(&slice.manager, Manager::Other(name) if name == crate::migration::slices::MANAGER)
}

/// How our slices stand to the Endpoints.
enum Drift {
    /// These steps bring them in line.
    Behind(Vec<Step>),
    /// This one differs, and is not ours to overwrite.
    Edited(String),
}

impl Migration {
    pub fn forward(self, snapshot: &Snapshot) -> Plan {
        self.unless_losing(snapshot, self.forward_steps(snapshot))
    }

    pub(super) fn unless_losing(self, snapshot: &Snapshot, plan: Plan) -> Plan {
        if self.force { plan } else { snapshot.unless_losing(plan, " (--force overrides this)") }
    }

    fn forward_steps(self, snapshot: &Snapshot) -> Plan {
        if let Some(reason) = snapshot.being_deleted() {
            return Plan::skip(reason);
        }
        let forecast = &snapshot.forecast;
        let (whole, endpoints) =
            match (forecast.service(), snapshot.endpoints().zip(forecast.stored.endpoints.as_deref())) {
                (None, _) => return Plan::skip("there is no such Service"),
                (Some(service), _) if service.has_selector() => {
                    return Plan::skip("it has a selector, so its slices come from its pods");
                }
                (_, Some(found)) if !forecast.stored.is_api_server() => found,
                _ => return Plan::default(),
            };
        let has_our_slices = snapshot.slices().any(|(_, slice)| is_ours(slice));
        match (endpoints.skip_mirror == SkipMirror::True, drift(snapshot, whole)) {
            (_, Err(error)) => Plan::skip(format!("cannot convert the Endpoints: {error}")),
            (false, Ok(Drift::Behind(steps))) => match self.obstacle(forecast, whole, endpoints) {
                Some(obstacle) if has_our_slices => halt(endpoints, steps, &obstacle),
                Some(obstacle) => Plan::skip(obstacle),
                None => self.hand_over(snapshot, whole, steps),
            },
            (false, Ok(Drift::Edited(name))) => Plan::skip(format!(
                "slice {name} differs from the Endpoints and is not ours to overwrite: make them agree, or delete it"
            )),
            (true, Ok(Drift::Behind(_))) if is_stranded(forecast) && endpoints.by_controller && !self.force => {
                Plan::skip(format!("{LEFTOVER} (--force overrides this)"))
            }
            (true, Ok(Drift::Behind(steps))) if is_stranded(forecast) => {
                match self.obstacle(forecast, whole, endpoints) {
                    Some(obstacle) => Plan::skip(format!(
                        "the Endpoints have skip-mirror and no slice serves them, so use --rollback; {obstacle}"
                    )),
                    None => self.finish(snapshot, whole, steps),
                }
            }
            (true, Ok(Drift::Behind(steps))) if has_our_slices => self.catch_up(snapshot, whole, endpoints, steps),
            (true, Ok(_)) => self.after_handover(snapshot, whole, endpoints),
        }
    }

    /// The mirror still serves. `steps` write the slices.
    fn hand_over(self, snapshot: &Snapshot, whole: &FullObject, mut steps: Vec<Step>) -> Plan {
        let label = Step::SetSkipMirror { stored: whole.clone(), value: true };
        let labelled = label.result().unwrap_or_else(|| whole.clone());
        steps.push(label);
        steps.extend(end_of_mirror(snapshot));
        let file = whole.was_applied_from_a_file().then(|| "these Endpoints were applied from a file, which moves no traffic once they are migrated: run `sliceguard convert` on it".into());
        let orphan = snapshot
            .forecast
            .orphans()
            .next()
            .map(|_| "an orphaned slice serves here too: run `sliceguard repair`".into());
        let need = snapshot.endpoints_need.as_ref().filter(|_| !self.delete_endpoints);
        let reader = need.map(|need| format!("keep the Endpoints in step with the slices: {need}"));
        let notes = [file, orphan, reader].into_iter().flatten().collect();
        self.with_deletion(snapshot, &labelled, Plan { steps, unfinished: None, notes })
    }

    /// The label is set, and the slices are as we left them. `steps` follow whatever has changed in the Endpoints since.
    fn catch_up(self, snapshot: &Snapshot, whole: &FullObject, endpoints: &Endpoints, steps: Vec<Step>) -> Plan {
        if endpoints.is_empty() {
            return Plan::skip(
                "the Endpoints have been emptied, but the slices still serve: delete whichever is wrong",
            );
        }
        if endpoints.by_controller && !steps.is_empty() && !self.force {
            return Plan::skip(
                "a selector has since put the addresses of its pods in the Endpoints: correct or delete them",
            );
        }
        if reshapes(&steps) && !self.force && !snapshot.is_being_refilled {
            return Plan::skip(
                "a slice has been deleted, or the Endpoints need other slices than they did: if they are right, use --rollback and migrate again",
            );
        }
        let has_work = !steps.is_empty() || self.delete_endpoints;
        if let Some(obstacle) = self.obstacle(&snapshot.forecast, whole, endpoints).filter(|_| has_work) {
            return halt(endpoints, steps, &obstacle);
        }
        self.finish(snapshot, whole, steps)
    }

    /// The label is set, and `steps` write the slices.
    fn finish(self, snapshot: &Snapshot, whole: &FullObject, mut steps: Vec<Step>) -> Plan {
        if snapshot.stored_mirror().next().is_some() || snapshot.terminating.iter().any(FullObject::is_mirror) {
            steps.extend(end_of_mirror(snapshot));
        }
        self.with_deletion(snapshot, whole, Plan { steps, ..Plan::default() })
    }

    /// The mirror is off, and the slices are somebody's own. All that can be left is to delete the Endpoints.
    fn after_handover(self, snapshot: &Snapshot, whole: &FullObject, endpoints: &Endpoints) -> Plan {
        let traffic = snapshot.traffic(snapshot.lasting().filter(|slice| slice.is_hand_written()));
        let is_unlisted =
            |entry: &AddressPort<'_>| entry.backend.is_ready() && traffic.would_use(*entry) && !traffic.covers(*entry);
        let unlisted: BTreeSet<_> =
            AddressPort::of_endpoints(endpoints).filter(is_unlisted).map(|it| it.backend.ip).collect();
        let obstacle = if unlisted.is_empty() || self.force {
            self.obstacle(&snapshot.forecast, whole, endpoints).filter(|_| self.delete_endpoints)
        } else {
            Some(format!(
                "the Endpoints have skip-mirror, and no slice lists {}: put it in one, or if it is out of date use --delete-endpoints --force",
                listed(unlisted)
            ))
        };
        obstacle.map_or_else(|| self.with_deletion(snapshot, whole, Plan::default()), Plan::skip)
    }

    fn with_deletion(self, snapshot: &Snapshot, endpoints: &FullObject, mut plan: Plan) -> Plan {
        if self.delete_endpoints {
            match snapshot.delete_endpoints(endpoints) {
                Ok(step) => plan.steps.push(step),
                Err(reason) => plan.unfinished = Some(reason),
            }
        }
        plan
    }

    fn obstacle(self, forecast: &Forecast, whole: &FullObject, endpoints: &Endpoints) -> Option<String> {
        if endpoints.is_empty() {
            let writer = whole.live_writer().unwrap_or_else(|| "something may fill them at run time".into());
            return Some(format!("the Endpoints are empty, and {writer}: have what fills them write slices"));
        }
        let reason = if forecast.leftover_endpoints().is_some() {
            LEFTOVER.into()
        } else if let Some(writer) = whole.live_writer() {
            format!("slices would not follow the Endpoints: {writer}")
        } else {
            format!(
                "{} tracks the Endpoints, so change its manifest or template; `sliceguard convert` writes the slices",
                whole.tracker()?
            )
        };
        (!self.force).then(|| format!("{reason} (--force overrides this)"))
    }
}

/// What follows the label. With the controller off, nobody else deletes the mirror.
fn end_of_mirror(snapshot: &Snapshot) -> Vec<Step> {
    if snapshot.forecast.environment.controllers.mirroring {
        return vec![Step::Await(Awaited::MirrorGone)];
    }
    let mirror = snapshot.slices().filter(|(_, slice)| slice.is_mirror()).map(|(whole, _)| Step::Delete(whole.clone()));
    mirror.chain(snapshot.await_finalizers(FullObject::is_mirror)).collect()
}

/// Stops halfway. The slices that are there already still follow the Endpoints, so as to keep no old address in rotation.
fn halt(endpoints: &Endpoints, steps: Vec<Step>, obstacle: &str) -> Plan {
    // These tell nothing of today's backends, and the slices may be all that serves.
    if endpoints.is_empty() || endpoints.by_controller {
        return Plan::skip(obstacle);
    }
    Plan { steps, ..Plan::skip(format!("{obstacle}; to go back to the mirror alone, use --rollback")) }
}

/// Whether the steps could revive a slice that somebody deleted, or leave a port unserved while it moves between slices.
fn reshapes(steps: &[Step]) -> bool {
    let moves_ports =
        |step: &&Step| matches!(step, Step::UpdateSlice { stored, patch } if stored.value["ports"] != patch["ports"]);
    steps.iter().any(|step| matches!(step, Step::CreateSlice(_))) || steps.iter().filter(moves_ports).count() > 1
}

/// Additions come first and deletions last.
fn drift(snapshot: &Snapshot, endpoints: &FullObject) -> anyhow::Result<Drift> {
    let wanted = crate::migration::slices::slices(&serde::Deserialize::deserialize(&endpoints.value)?)?;
    let is_wanted =
        |whole: &FullObject| wanted.iter().any(|slice| slice.metadata.name.as_deref() == Some(whole.name()));
    let (mut creates, mut changes) = (Vec::new(), Vec::new());
    for slice in &wanted {
        let Some((stored, record)) =
            snapshot.slices().find(|(whole, _)| slice.metadata.name.as_deref() == Some(whole.name()))
        else {
            creates.extend(snapshot.await_finalizers(|held| slice.metadata.name.as_deref() == Some(held.name())));
            let mut value = serde_json::to_value(slice)?;
            value["metadata"]["annotations"][keys::MIGRATED] = "true".into();
            creates.push(Step::CreateSlice(FullObject::new(Kind::EndpointSlice, value)?));
            continue;
        };
        let mut has = EndpointSlice::deserialize(&stored.value)?;
        // Version 0.1 wrote only `ready`.
        for conditions in has.endpoints.iter_mut().filter_map(|endpoint| endpoint.conditions.as_mut()) {
            conditions.serving = conditions.serving.or(conditions.ready);
            conditions.terminating.get_or_insert(false);
        }
        if is_ours(record)
            && has.endpoints == slice.endpoints
            && has.ports.iter().flatten().eq(slice.ports.iter().flatten())
        {
            continue;
        }
        if !stored.is_as_we_left_it() {
            return Ok(Drift::Edited(shown(stored.name()).into()));
        }
        changes.push(Step::UpdateSlice {
            stored: stored.clone(),
            patch: json!({"endpoints": slice.endpoints, "ports": slice.ports}),
        });
    }
    for (surplus, _) in snapshot.slices().filter(|(whole, slice)| is_ours(slice) && !is_wanted(whole)) {
        if !surplus.is_as_we_left_it() {
            return Ok(Drift::Edited(shown(surplus.name()).into()));
        }
        changes.push(Step::Delete(surplus.clone()));
    }
    creates.append(&mut changes);
    Ok(Drift::Behind(creates))
}
