//! From the slices that `migrate` wrote back to the mirror.

use std::collections::BTreeSet;
use std::net::IpAddr;

use super::{Awaited, Migration, Plan, Snapshot, Step};
use crate::forecast::Route;
use crate::model::text::shown;
use crate::model::{Endpoints, Manager, Object, Port, SkipMirror, Slice, Write};

impl Migration {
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
        } else if relabelled.leftover_endpoints().is_some() {
            Some("the Endpoints list pods of the past (leftover-endpoints), and their mirror would serve those".into())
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
            steps.push(Step::Await(Awaited::Mirror));
        }
        steps.extend(migrated.into_iter().map(|(whole, _)| Step::Delete(whole.clone())));
        Plan { steps, ..Plan::default() }
    }
}

/// Each address with its port, whatever the packing.
fn addresses<'a>(slices: impl Iterator<Item = &'a Slice>) -> BTreeSet<(&'a [Port], IpAddr, bool)> {
    slices.flat_map(|slice| slice.backends.iter().map(|backend| (&*slice.ports, backend.ip, backend.ready))).collect()
}
