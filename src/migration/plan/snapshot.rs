//! One group, read whole just before acting on it.

use super::{Awaited, Lock, Step};
use crate::forecast::Forecast;
use crate::model::text::{listed, shown};
use crate::model::{Environment, FullObject, Group, Kind, SkipMirror, Slice, Write};
use crate::traffic::Traffic;

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub forecast: Forecast,
    objects: Vec<FullObject>,
    /// What finalizers hold. It may go at any moment, so the forecast is made without it.
    pub terminating: Vec<FullObject>,
    /// Says what reads these Endpoints by name and knows nothing of slices.
    pub endpoints_need: Option<String>,
    /// This run has created slices, so one that is missing is one that it has yet to create.
    pub is_being_refilled: bool,
}

impl Snapshot {
    pub fn new(namespace: &str, name: &str, objects: Vec<FullObject>, environment: Environment) -> Self {
        let mut group = Group { namespace: namespace.into(), name: name.into(), ..Group::default() };
        let (terminating, objects): (Vec<_>, Vec<_>) = objects.into_iter().partition(FullObject::is_terminating);
        for object in &objects {
            group.insert(&object.record);
        }
        Self {
            forecast: Forecast::of(group, environment),
            objects,
            terminating,
            endpoints_need: None,
            is_being_refilled: false,
        }
    }

    /// The group once the API server has stored this object.
    pub fn with(&self, written: FullObject) -> Self {
        let others = self.objects.iter().chain(&self.terminating).filter(|other| !other.is_same_object(&written));
        let mut objects: Vec<_> = others.cloned().collect();
        objects.push(written);
        let Group { namespace, name, .. } = &self.forecast.stored;
        Self::new(namespace, name, objects, self.forecast.environment)
    }

    /// Whether the group is as this step leaves it.
    pub fn shows(&self, step: &Step) -> bool {
        let find = |wanted: &FullObject| self.objects.iter().find(|object| object.is_same_object(wanted));
        match step {
            Step::CreateSlice(slice) => find(slice).is_some(),
            Step::UpdateSlice { stored, .. } | Step::SetSkipMirror { stored, .. } => {
                find(stored).zip(step.result()).is_some_and(|(found, result)| found.record == result.record)
            }
            Step::Delete(stored) => find(stored).is_none_or(|found| found.metadata("uid") != stored.metadata("uid")),
            Step::Await(_) => false,
        }
    }

    pub fn lock(&self) -> Option<Lock> {
        self.endpoints().and_then(Lock::on)
    }

    /// Says which of the Service and its Endpoints is being deleted, if either is.
    pub fn being_deleted(&self) -> Option<String> {
        let object = self.terminating.iter().find(|object| object.record.kind() != Kind::EndpointSlice)?;
        Some(format!("{object} is being deleted, and {}", object.holders()))
    }

    /// The wait for the objects of a kind that are being deleted, if there are any.
    pub fn await_finalizers(&self, is_awaited: impl Fn(&FullObject) -> bool) -> Option<Step> {
        self.terminating.iter().any(is_awaited).then_some(Step::Await(Awaited::Finalizers))
    }

    /// The slices that consumers read at this moment.
    fn live(&self) -> impl Iterator<Item = (&FullObject, &Slice)> {
        self.objects.iter().chain(&self.terminating).filter_map(|object| Some((object, object.record.as_slice()?)))
    }

    /// What had a backend in `earlier` and has none at this moment.
    pub fn lost_since(&self, earlier: &Self) -> Option<String> {
        lost(&self.traffic(earlier.lasting()), &self.traffic(self.live().map(|(_, slice)| slice)))
    }

    /// What serves at this moment, and whether an edit to the Endpoints would reach it.
    pub fn describe(&self) -> String {
        let slices = self.live().map(|(whole, slice)| {
            let origin = if whole.is_mirror() { "mirror" } else { "slice" };
            let end = if whole.is_terminating() { ", being deleted" } else { "" };
            format!("{origin} {} ({}{end})", shown(whole.name()), slice.addresses())
        });
        let slices = Some(listed(slices)).filter(|text| !text.is_empty()).unwrap_or_else(|| "no slice".into());
        let endpoints = match self.endpoints().and_then(FullObject::skip_mirror) {
            None => "there are no Endpoints",
            Some(SkipMirror::True) => "the Endpoints have skip-mirror=true, so an edit to them moves no traffic",
            Some(_) if self.slices().any(|(whole, _)| whole.is_migrated()) => {
                "the Endpoints have no skip-mirror=true, so after an edit to them both old and new addresses can serve"
            }
            Some(_) => "the Endpoints have no skip-mirror=true",
        };
        format!("the Service has {slices}; {endpoints}")
    }

    pub fn endpoints(&self) -> Option<&FullObject> {
        self.objects.iter().find(|object| object.record.kind() == Kind::Endpoints)
    }

    pub fn slices(&self) -> impl Iterator<Item = (&FullObject, &Slice)> {
        self.objects.iter().filter_map(|object| Some((object, object.record.as_slice()?)))
    }

    pub fn lasting(&self) -> impl Iterator<Item = &Slice> {
        lasting(&self.forecast)
    }

    /// The hand-written slices that would last if the Endpoints were deleted, which they do not if those own them.
    pub fn outlasting_endpoints(&self) -> Vec<&Slice> {
        let delete =
            self.endpoints().map(|whole| Write::Delete { old: whole.record.clone().into(), orphan_dependents: false });
        let after = self.forecast.after(&Vec::from_iter(&delete));
        self.lasting().filter(|slice| after.hand_written().any(|kept| kept.meta.name == slice.meta.name)).collect()
    }

    /// The step that deletes the Endpoints, or why they have to stay.
    pub fn delete_endpoints(&self, endpoints: &FullObject) -> Result<Step, String> {
        let outlasting = self.outlasting_endpoints();
        let owned =
            self.lasting().find(|slice| slice.is_hand_written() && !slice.is_empty() && !outlasting.contains(slice));
        match (&self.endpoints_need, owned) {
            (Some(need), _) => Err(format!("the Endpoints stay: {need}")),
            (None, Some(slice)) => {
                Err(format!("the Endpoints own slice {}, which would go with them", shown(&slice.meta.name)))
            }
            (None, None) => Ok(Step::Delete(endpoints.clone())),
        }
    }

    pub fn stored_mirror(&self) -> impl Iterator<Item = &Slice> {
        self.slices().map(|(_, slice)| slice).filter(|slice| slice.is_mirror())
    }
}

/// The slices that are there now and are not about to go. What is only forecast carries no traffic yet.
pub(super) fn lasting(forecast: &Forecast) -> impl Iterator<Item = &Slice> {
    let lasts = |slice: &&Slice| (!slice.is_mirror() || forecast.has_mirror()) && !forecast.collects(slice);
    forecast.stored.slices.iter().map(AsRef::as_ref).filter(lasts)
}

/// What `before` serves and `after` does not, in words.
pub(super) fn lost(before: &Traffic<'_>, after: &Traffic<'_>) -> Option<String> {
    Some(before.lost_in(after)).filter(|lost| !lost.is_empty()).map(listed)
}
