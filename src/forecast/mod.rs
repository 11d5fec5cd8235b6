//! What the Endpoints, EndpointSlice and mirroring controllers and the garbage collector will make of a group.
//!
//! This is the only place that knows how they behave, and it is tested against the real ones. Pods are not watched:
//! where the slice controller runs, its slices are taken as they stand, unless the selected pods have been read.

mod mirror;
pub mod pods;
mod repack;
mod rollout;

use std::sync::Arc;

pub use self::mirror::{MIRROR_CAP, MirrorLoss};
pub use self::repack::{Packed, repack};
pub use self::rollout::roll_out;
use crate::model::{
    AddressType, Endpoints, Environment, Family, Group, Kind, LeaderLock, Manager, Object, Owner, Service,
    ServiceLinks, SkipMirror, Slice, Write,
};

#[derive(Clone, Debug)]
pub struct Forecast {
    /// The objects as the API server holds them, before any controller acts.
    pub stored: Group,
    /// The slices once the controllers are done.
    pub slices: Vec<Arc<Slice>>,
    /// What the mirror will leave out.
    pub mirror_loss: Option<MirrorLoss>,
    /// The outcome depends on a controller's memory or on chance, so `slices` is only the likeliest.
    pub unknown: bool,
    pub environment: Environment,
}

impl Forecast {
    pub fn of(stored: Group, environment: Environment) -> Self {
        Self::settle(stored, environment, &[])
    }

    /// The forecast once `writes` are stored too.
    pub fn after(&self, writes: &[&Write]) -> Self {
        let mut stored = self.stored.clone();
        // By the time of the write the slice controller has done its work, whether or not we have seen it.
        if stored.selects_pods() {
            stored.slices.retain(|slice| slice.manager != Manager::Controller);
            stored.slices.extend(self.managed_by(&Manager::Controller).cloned());
            stored.slices.sort_by(|a, b| a.meta.name.cmp(&b.meta.name));
        }
        let mut wedged = Vec::new();
        for write in writes.iter().filter(|write| write.object().kind().is_member()) {
            match write {
                Write::Create(new) | Write::Update { new, .. } => stored.insert(&new.object),
                Write::Delete { old, orphan_dependents } => delete(&mut stored, &old.object, *orphan_dependents),
            }
            if let Some((Some(old), new)) = write.slice()
                && self.runs(old)
                && (old.manager != new.manager || old.link != new.link)
            {
                wedged.push(old.manager.clone());
            }
            // The controller replaces only a slice that it remembers writing, which an unowned placeholder is not.
            let deleted = write.old_object().and_then(Object::as_slice).filter(|_| write.new_object().is_none());
            if deleted.is_some_and(|old| old.manager == Manager::Controller && old.owners.is_empty() && self.runs(old))
            {
                wedged.push(Manager::Controller);
            }
        }
        if self.stored.selects_pods() && stored.selects_pods() {
            self.undo_edits(&mut stored);
        }
        let mut after = Self::settle(stored, self.environment, &wedged);
        // 1.34 undoes an edit to a mirror at once. 1.30 leaves it until the Endpoints change.
        let edits_mirror = |write: &&Write| {
            write.changes_backends()
                && write.old_object().and_then(Object::as_slice).is_some_and(|old| old.manager == Manager::Mirror)
        };
        after.unknown |= writes.iter().any(edits_mirror);
        after
    }

    /// The forecast once the slice controller has worked through the selected pods, all of which have been read.
    pub fn with_pods(mut self, links: &ServiceLinks) -> Self {
        if let Some(service) = self.stored.service.as_deref().filter(|service| service.selects_pods()) {
            self.slices.retain(|slice| slice.manager != Manager::Controller);
            self.slices.extend(pods::slices(service, links, self.environment.version).into_iter().map(Arc::new));
        }
        self
    }

    /// A running slice controller takes back an edit to its slices, and absorbs a slice that claims to be one.
    fn undo_edits(&self, stored: &mut Group) {
        stored.slices.retain_mut(|slice| {
            if slice.manager != Manager::Controller {
                return true;
            }
            let original = self.managed_by(&Manager::Controller).find(|original| original.meta.name == slice.meta.name);
            original.map(|original| *slice = Arc::clone(original)).is_some()
        });
    }

    /// `wedged` are the controllers that will not answer the write. One that has had a slice relabelled under it waits
    /// for ever for that slice to show up in its cache, and writes nothing more for this Service.
    fn settle(stored: Group, environment: Environment, wedged: &[Manager]) -> Self {
        let mut forecast = Self {
            slices: Vec::with_capacity(stored.slices.len() + 1),
            stored,
            mirror_loss: None,
            unknown: false,
            environment,
        };
        let group = &forecast.stored;
        let mut slices: Vec<_> = group.slices.iter().filter(|slice| !forecast.collects(slice)).cloned().collect();

        if let Some(service) = group.service.as_deref().filter(|service| service.selects_pods())
            && !wedged.contains(&Manager::Controller)
        {
            run_slice_controller(service, &mut slices);
        }
        let mut unknown = !wedged.is_empty();
        let mut mirror_loss = None;
        match forecast.mirrored() {
            _ if !environment.controllers.mirroring => {}
            Some(_) if wedged.contains(&Manager::Mirror) => {}
            Some(endpoints) => {
                let outcome = mirror::run(endpoints, &mut slices);
                unknown |= outcome.unknown;
                mirror_loss = outcome.loss;
            }
            None => slices.retain(|slice| slice.manager != Manager::Mirror),
        }
        // A slice that was relabelled earlier wedges its controller too, unless that has restarted since.
        unknown |= slices.iter().any(|slice| forecast.may_stall(slice));

        (forecast.slices, forecast.mirror_loss, forecast.unknown) = (slices, mirror_loss, unknown);
        forecast
    }

    pub fn service(&self) -> Option<&Service> {
        self.stored.service.as_deref()
    }

    /// The Endpoints, if the mirroring controller mirrors them.
    pub fn mirrored(&self) -> Option<&Endpoints> {
        self.mirrorable().filter(|_| self.environment.controllers.mirroring)
    }

    /// The Endpoints, if a running mirroring controller would mirror them. The Service's type and ports play no part.
    pub fn mirrorable(&self) -> Option<&Endpoints> {
        let endpoints = self.stored.endpoints.as_deref()?;
        let wanted = endpoints.skip_mirror != SkipMirror::True && endpoints.lock != Some(LeaderLock::ClientGo);
        (wanted && !self.service()?.has_selector()).then_some(endpoints)
    }

    /// The Endpoints, if they are mirrored and list the pods that matched when the selector went.
    pub fn leftover_endpoints(&self) -> Option<&Endpoints> {
        self.mirrorable().filter(|endpoints| endpoints.by_controller && !endpoints.is_empty())
    }

    pub fn managed_by<'a>(&'a self, manager: &'a Manager) -> impl Iterator<Item = &'a Arc<Slice>> {
        self.slices.iter().filter(move |slice| slice.manager == *manager)
    }

    pub fn has_mirror(&self) -> bool {
        self.managed_by(&Manager::Mirror).next().is_some()
    }

    /// The slices that list anything and that no built-in controller manages.
    pub fn hand_written(&self) -> impl Iterator<Item = &Arc<Slice>> {
        self.slices.iter().filter(|slice| slice.is_hand_written() && !slice.is_empty())
    }

    /// Whether a built-in controller keeps this slice up to date.
    pub fn runs(&self, slice: &Slice) -> bool {
        slice.service() == Some(&self.stored.name)
            && match slice.manager {
                Manager::Controller => self.stored.selects_pods(),
                Manager::Mirror => self.mirrored().is_some(),
                Manager::Other(_) | Manager::Nobody => false,
            }
    }

    /// Whether this is the slice controller's, which will neither update nor delete it.
    pub fn is_orphan(&self, slice: &Slice) -> bool {
        slice.manager == Manager::Controller && !self.stored.selects_pods()
    }

    pub fn orphans(&self) -> impl Iterator<Item = &Slice> {
        self.slices.iter().map(AsRef::as_ref).filter(|slice| self.is_orphan(slice))
    }

    /// Whether a controller that works for this Service made the slice, and it has been relabelled since.
    pub fn may_stall(&self, slice: &Slice) -> bool {
        slice.made_by_controller && slice.is_hand_written() && (self.stored.selects_pods() || self.mirrored().is_some())
    }

    /// The slices that a running mirroring controller would make, whether or not one runs.
    pub fn ideal_mirror(&self) -> Option<Vec<Arc<Slice>>> {
        let mut slices = Vec::new();
        let outcome = self.mirrorable().map(|endpoints| mirror::run(endpoints, &mut slices));
        outcome.is_none_or(|outcome| !outcome.unknown && outcome.loss.is_none()).then_some(slices)
    }

    /// Whether the garbage collector deletes this slice, which it does once every owner is gone.
    pub fn collects(&self, slice: &Slice) -> bool {
        !slice.owners.is_empty() && slice.owners.iter().all(|owner| self.is_gone(owner))
    }

    fn is_gone(&self, owner: &Owner) -> bool {
        let group = &self.stored;
        match owner.kind {
            Some(kind) if owner.name == group.name && !group.is_unlisted => {
                group.owner(kind).is_none_or(|found| found.uid.is_some_and(|uid| uid != owner.uid))
            }
            Some(_) => group.absent_owners.contains(&owner.uid),
            None => false,
        }
    }
}

/// The controller deletes the slices that the Service does not own, and keeps one for each family even with no pods.
fn run_slice_controller(service: &Service, slices: &mut Vec<Arc<Slice>>) {
    let keeps = |slice: &Slice| {
        let owns =
            |owner: &Owner| owner.kind == Some(Kind::Service) && service.meta.uid.is_none_or(|uid| uid == owner.uid);
        let in_family = matches!(slice.address_type, AddressType::Ip(family) if service.has_family(family));
        // It takes a slice with nothing in it for its own placeholder, without looking at the owner.
        let is_placeholder = slice.is_empty() && slice.ports.is_empty();
        slice.assumed || (in_family && (is_placeholder || slice.owners.iter().any(owns)))
    };
    slices.retain(|slice| slice.manager != Manager::Controller || keeps(slice));
    if !slices.iter().any(|slice| slice.manager == Manager::Controller) {
        let slice = Slice::foreseen(&service.meta.name, Manager::Controller, placeholder_family(service));
        slices.push(Arc::new(Slice { assumed: true, ..slice }));
    }
}

fn placeholder_family(service: &Service) -> Family {
    if service.has_family(Family::IPv4) { Family::IPv4 } else { Family::IPv6 }
}

fn delete(group: &mut Group, object: &Object, orphan_dependents: bool) {
    group.remove(object);
    if object.kind() == Kind::EndpointSlice || object.meta().name != group.name {
        return;
    }
    release_dependents(group, object.kind(), orphan_dependents);
    // The Endpoints go with their Service, whoever wrote them and whatever the propagation policy.
    if object.kind() == Kind::Service && group.endpoints.take().is_some() {
        release_dependents(group, Kind::Endpoints, false);
    }
}

/// Takes a deleted owner off its slices. Unless they are to be orphaned, those with no other owner go too.
fn release_dependents(group: &mut Group, kind: Kind, orphan: bool) {
    let name = &group.name;
    let is_deleted = |owner: &Owner| owner.kind == Some(kind) && owner.name == name;
    group.slices.retain_mut(|slice| {
        if slice.assumed {
            return orphan || kind != Kind::Service;
        }
        if !slice.owners.iter().any(is_deleted) {
            return true;
        }
        let owners: Box<[Owner]> = slice.owners.iter().filter(|owner| !is_deleted(owner)).cloned().collect();
        let stays = orphan || !owners.is_empty();
        Arc::make_mut(slice).owners = owners;
        stays
    });
}
