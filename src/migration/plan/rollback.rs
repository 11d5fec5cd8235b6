//! From the slices that `migrate` wrote back to the mirror.

use super::migrate::is_stranded;
use super::snapshot::lost;
use super::{Awaited, FullObject, Lock, Migration, Plan, Snapshot, Step};
use crate::model::text::shown;
use crate::model::{Endpoints, Manager, Object, Service, SkipMirror, Slice, Write};
use crate::traffic::{AddressPort, Traffic};

impl Migration {
    pub fn rollback(self, snapshot: &Snapshot) -> Plan {
        if let Some(reason) = snapshot.being_deleted() {
            return Plan::skip(reason);
        }
        if snapshot.forecast.service().is_none() {
            return Plan::skip("there is no such Service");
        }
        let migrated: Vec<_> = snapshot.slices().filter(|(whole, _)| whole.is_migrated()).collect();
        let finalizers = snapshot.await_finalizers(FullObject::is_migrated);
        let is_under_way = snapshot.lock().is_some() && snapshot.forecast.mirrored().is_some();
        if migrated.is_empty() && !is_stranded(&snapshot.forecast) && !is_under_way {
            return Plan { steps: Vec::from_iter(finalizers), ..Plan::default() };
        }
        let (Some(whole), Some(endpoints)) = (snapshot.endpoints(), &snapshot.forecast.stored.endpoints) else {
            return Plan::skip("the Endpoints are gone: apply the backup first");
        };
        if !snapshot.forecast.environment.controllers.mirroring {
            return Plan::skip("a rollback needs the mirroring controller, which the configuration says is off");
        }
        if snapshot.forecast.service().is_some_and(Service::has_selector) {
            return Plan::skip(
                "it has a selector now, so there can be no mirror: delete the migrated slices once its pods serve",
            );
        }
        let unlabelled = Endpoints { skip_mirror: SkipMirror::False, ..Endpoints::clone(endpoints) };
        let relabelled = snapshot.forecast.after(&[&Write::Create(Object::Endpoints(unlabelled.into()).into())]);
        let mirror = || relabelled.managed_by(&Manager::Mirror).map(AsRef::as_ref);
        let edited = migrated.iter().find(|(whole, _)| !whole.is_as_we_left_it());
        let obstacle = if let Some((whole, _)) = edited {
            Some(format!(
                "slice {} has been edited or applied since, so the Endpoints may be out of date",
                shown(whole.name())
            ))
        } else if let Some(writer) = whole.live_writer().filter(|_| migrated.is_empty() && !is_under_way) {
            Some(format!("no slice is from a migration, and skip-mirror may be meant: {writer}"))
        } else if relabelled.leftover_endpoints().is_some() {
            Some("the Endpoints list the pods of a selector that was removed (leftover-endpoints), and their mirror would serve those".into())
        } else {
            let loses_routes =
                lost(&snapshot.traffic(migrated.iter().map(|(_, slice)| *slice)), &snapshot.traffic(mirror()))
                    .is_some();
            (relabelled.mirror_loss.is_some() && !migrated.is_empty() || loses_routes)
                .then(|| "a mirror of the Endpoints would not carry all that the slices do".into())
        };
        if let Some(obstacle) = obstacle.filter(|_| !self.force) {
            return Plan::skip(format!("{obstacle} (--force overrides this)"));
        }

        let mut steps = Vec::new();
        if endpoints.skip_mirror != SkipMirror::False {
            steps.push(Step::SetSkipMirror { stored: whole.clone(), value: false });
        }
        let (stored, wanted): (Vec<_>, Vec<_>) = (snapshot.stored_mirror().collect(), mirror().collect());
        let is_current = covers_all(&stored, &wanted) && covers_all(&wanted, &stored);
        if !is_current || !mirror_will_stay(snapshot) {
            steps.push(Step::Await(Awaited::Mirror));
        }
        steps.extend(migrated.into_iter().map(|(whole, _)| Step::Delete(whole.clone())));
        steps.extend(finalizers);
        self.unless_losing(snapshot, Plan { steps, ..Plan::default() })
    }
}

/// Whether the controller has written the mirror since the lock was taken. An older one may be about to go: the
/// controller may be off, or its delete may be on its way. And it can keep a terminating slice in place of a new one.
fn mirror_will_stay(snapshot: &Snapshot) -> bool {
    let holder = |lock: Option<Lock>| lock.map(|lock| lock.holder);
    let wanted = holder(snapshot.lock());
    let mut mirror = snapshot.slices().map(|(whole, _)| whole).filter(|whole| whole.is_mirror());
    mirror.all(|slice| wanted.is_some() && holder(Lock::on(slice)) == wanted)
        && !snapshot.terminating.iter().any(FullObject::is_mirror)
}

/// Whether `slices` list every address of `others`, whatever the packing.
fn covers_all(slices: &[&Slice], others: &[&Slice]) -> bool {
    let traffic = Traffic::over(None, slices.iter().copied());
    others.iter().flat_map(|slice| AddressPort::of_slice(slice)).all(|entry| traffic.covers(entry))
}
