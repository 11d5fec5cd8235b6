//! From mirrored Endpoints to slices and back, in an order that leaves no moment without backends.

use std::collections::BTreeSet;
use std::net::IpAddr;

use k8s_openapi::api::discovery::v1::EndpointSlice;
use serde::Deserialize as _;
use serde_json::json;

use super::{Plan, Snapshot, Step, Whole};
use crate::convert;
use crate::forecast::{Forecast, Route};
use crate::model::text::{listed, shown};
use crate::model::{Endpoints, Kind, Manager, Object, Port, SkipMirror, Slice, Write, keys};

#[derive(Clone, Copy, Debug, Default)]
pub struct Migration {
    pub force: bool,
    pub delete_endpoints: bool,
}

/// Whether a run over many Services should look at this one.
pub fn is_migratable(forecast: &Forecast, rollback: bool) -> bool {
    let group = &forecast.stored;
    let has_ours = group.slices.iter().any(|slice| is_ours(slice));
    let is_selectorless = forecast.service().is_some_and(|service| !service.has_selector);
    if rollback { has_ours } else { forecast.mirrored().is_some() || (has_ours && is_selectorless) }
}

/// From `migrate` or from `convert`.
fn is_ours(slice: &Slice) -> bool {
    matches!(&slice.manager, Manager::Other(name) if name == convert::MANAGER)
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
        let forecast = &snapshot.forecast;
        let has_begun = snapshot.slices().any(|(_, slice)| is_ours(slice));
        let (whole, endpoints) =
            match (forecast.service(), snapshot.endpoints().zip(forecast.stored.endpoints.as_deref())) {
                (None, _) => return Plan::skip("there is no such Service"),
                (Some(service), _) if service.has_selector => {
                    return Plan::skip("it has a selector, so its slices come from its pods");
                }
                (_, Some(found)) if !forecast.stored.is_api_server() => found,
                _ => return Plan::default(),
            };
        let is_labelled = endpoints.skip_mirror == SkipMirror::True;
        if is_labelled && !has_begun {
            return self.after_handover(snapshot, whole, endpoints);
        }
        let mut steps = match drift(snapshot, whole) {
            Err(error) => return Plan::skip(format!("cannot convert the Endpoints: {error}")),
            Ok(Drift::Edited(_)) if is_labelled => return self.after_handover(snapshot, whole, endpoints),
            Ok(Drift::Edited(name)) => {
                return Plan::skip(format!(
                    "slice {name} differs from the Endpoints and is not ours to overwrite: make them agree, or delete it"
                ));
            }
            Ok(Drift::Behind(_)) if is_labelled && endpoints.is_empty() => {
                return Plan::skip(
                    "the Endpoints have been emptied, but the slices still serve: delete whichever is wrong",
                );
            }
            Ok(Drift::Behind(steps)) if is_labelled && reshapes(&steps) && !self.force => {
                return Plan::skip(
                    "a slice has been deleted, or the Endpoints need other slices than they did: if they are right, use --rollback and migrate again",
                );
            }
            Ok(Drift::Behind(steps)) => steps,
        };
        let is_done = is_labelled && steps.is_empty() && !self.delete_endpoints;
        if let Some(obstacle) = self.obstacle(forecast, whole, endpoints).filter(|_| !is_done) {
            // Slices that are already there must not keep an old address in rotation.
            return if has_begun {
                Plan { steps, ..Plan::skip(format!("{obstacle}; to go back to the mirror alone, use --rollback")) }
            } else {
                Plan::skip(obstacle)
            };
        }

        if !is_labelled {
            steps.push(Step::SetSkipMirror { stored: whole.clone(), value: true });
        }
        if !is_labelled || snapshot.stored_mirror().next().is_some() {
            steps.push(Step::Await("the mirror to go"));
        }
        let is_news = whole.was_applied_from_a_file() && !is_labelled;
        let file = is_news.then_some("these Endpoints were applied from a file, which moves no traffic once they are migrated: run `sliceguard convert` on it");
        let orphan = forecast.orphans().next().map(|_| "an orphaned slice serves here too: run `sliceguard repair`");
        self.with_deletion(
            snapshot,
            whole,
            Plan { steps, undone: None, notes: file.into_iter().chain(orphan).collect() },
        )
    }

    /// The mirror is off, and the slices are somebody's own. All that can be left is to delete the Endpoints.
    fn after_handover(self, snapshot: &Snapshot, whole: &Whole, endpoints: &Endpoints) -> Plan {
        let is_listed = |ip: IpAddr| snapshot.lasting().any(|slice| slice.entries(ip).next().is_some());
        let unlisted: Vec<_> = endpoints
            .backends()
            .filter(|backend| backend.ready && !is_listed(backend.ip))
            .map(|backend| backend.ip)
            .collect();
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

    fn with_deletion(self, snapshot: &Snapshot, endpoints: &Whole, mut plan: Plan) -> Plan {
        let outlasting = snapshot.outlasting_endpoints();
        let owned = snapshot
            .lasting()
            .find(|slice| slice.is_hand_written() && !slice.is_empty() && !outlasting.contains(slice));
        match (&snapshot.endpoints_needed_by, owned) {
            _ if !self.delete_endpoints => {}
            (Some(reader), _) => plan.undone = Some(format!("{reader} needs the Endpoints, so they stay")),
            (_, Some(slice)) => {
                plan.undone =
                    Some(format!("the Endpoints own slice {}, which would go with them", shown(&slice.meta.name)));
            }
            (None, None) => plan.steps.push(Step::Delete(endpoints.clone())),
        }
        plan
    }

    fn obstacle(self, forecast: &Forecast, whole: &Whole, endpoints: &Endpoints) -> Option<String> {
        if endpoints.is_empty() {
            let writer = whole.live_writer().unwrap_or_else(|| "something may fill them at run time".into());
            return Some(format!("the Endpoints are empty: {writer}"));
        }
        let reason = if forecast.leftover_endpoints().is_some() {
            "leftover-endpoints: they list pods of the past, so see `sliceguard repair`".into()
        } else if let Some(writer) = whole.live_writer() {
            format!("slices would not follow the Endpoints: {writer}")
        } else {
            format!("{} tracks the Endpoints, so run `sliceguard convert` on its manifest", whole.tracker()?)
        };
        (!self.force).then(|| format!("{reason} (--force overrides this)"))
    }

    pub fn rollback(self, snapshot: &Snapshot) -> Plan {
        let migrated: Vec<_> = snapshot.slices().filter(|(whole, _)| whole.is_migrated()).collect();
        if migrated.is_empty() {
            return if snapshot.forecast.service().is_some() {
                Plan::default()
            } else {
                Plan::skip("there is no such Service")
            };
        }
        let (Some(whole), Some(endpoints), Some(service)) =
            (snapshot.endpoints(), &snapshot.forecast.stored.endpoints, snapshot.forecast.service())
        else {
            return Plan::skip("the Endpoints or the Service are gone: apply the backup first");
        };
        let unlabelled = Endpoints { skip_mirror: SkipMirror::False, ..Endpoints::clone(endpoints) };
        let relabelled = snapshot.forecast.after(&[&Write::Create(Object::Endpoints(unlabelled.into()).into())]);
        let mirror = || relabelled.managed_by(&Manager::Mirror).map(AsRef::as_ref);
        let edited = migrated.iter().find(|(whole, _)| !whole.is_as_we_left_it());
        let obstacle = if let Some((whole, _)) = edited {
            Some(format!("slice {} has been edited since, so the Endpoints may be out of date", shown(whole.name())))
        } else {
            let loses_routes = !Route::lost(service, migrated.iter().map(|(_, slice)| *slice), mirror()).is_empty();
            (relabelled.mirror_loss.is_some() || loses_routes)
                .then(|| "a mirror of the Endpoints would not carry all that the slices do".into())
        };
        if let Some(obstacle) = obstacle.filter(|_| !self.force) {
            return Plan::skip(format!("{obstacle} (--force overrides this)"));
        }

        let mut steps = Vec::new();
        if endpoints.skip_mirror != SkipMirror::False {
            steps.push(Step::SetSkipMirror { stored: whole.clone(), value: false });
        }
        if addresses(snapshot.stored_mirror()) != addresses(mirror()) {
            steps.push(Step::Await("the mirror"));
        }
        steps.extend(migrated.into_iter().map(|(whole, _)| Step::Delete(whole.clone())));
        Plan { steps, ..Plan::default() }
    }
}

/// Whether the steps could revive a slice that somebody deleted, or leave a port unserved while it moves between slices.
fn reshapes(steps: &[Step]) -> bool {
    let moves_ports =
        |step: &&Step| matches!(step, Step::UpdateSlice { stored, patch } if stored.value["ports"] != patch["ports"]);
    steps.iter().any(|step| matches!(step, Step::CreateSlice(_))) || steps.iter().filter(moves_ports).count() > 1
}

/// Each address with its port, whatever the packing.
fn addresses<'a>(slices: impl Iterator<Item = &'a Slice>) -> BTreeSet<(&'a [Port], IpAddr, bool)> {
    slices.flat_map(|slice| slice.backends.iter().map(|backend| (&*slice.ports, backend.ip, backend.ready))).collect()
}

/// Additions come first and deletions last.
fn drift(snapshot: &Snapshot, endpoints: &Whole) -> anyhow::Result<Drift> {
    let wanted = convert::slices(&serde::Deserialize::deserialize(&endpoints.value)?)?;
    let is_wanted = |whole: &Whole| wanted.iter().any(|slice| slice.metadata.name.as_deref() == Some(whole.name()));
    let (mut creates, mut changes) = (Vec::new(), Vec::new());
    for slice in &wanted {
        let Some((stored, record)) =
            snapshot.slices().find(|(whole, _)| slice.metadata.name.as_deref() == Some(whole.name()))
        else {
            let mut value = serde_json::to_value(slice)?;
            value["metadata"]["annotations"][keys::MIGRATED] = "true".into();
            creates.push(Step::CreateSlice(Whole::new(Kind::EndpointSlice, value)?));
            continue;
        };
        let has = EndpointSlice::deserialize(&stored.value)?;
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
