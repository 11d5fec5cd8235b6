//! Taking back a run that cannot finish, and what a step relies on.

use super::snapshot::lost;
use super::{FullObject, Snapshot, Step};
use crate::model::{Kind, Manager, SkipMirror, Slice};

impl Snapshot {
    /// The steps that lead back to `found`, or none if they would lose traffic or the run is past its turning point.
    /// `created` are the slices that the run made.
    pub fn undo(&self, found: &Self, taken: &[Step], created: &[FullObject]) -> Vec<Step> {
        let Some(endpoints) = self.endpoints().filter(|it| it.skip_mirror() != Some(&SkipMirror::True)) else {
            return Vec::new();
        };
        let writes: Vec<_> = taken.iter().filter(|step| !matches!(step, Step::Await(_))).collect();
        let is_created = |name: &str| created.iter().any(|own| own.name() == name);
        let only_created = writes.iter().all(|step| match step {
            Step::CreateSlice(slice) | Step::UpdateSlice { stored: slice, .. } => is_created(slice.name()),
            _ => false,
        });
        let was_skipped = found.endpoints().and_then(FullObject::skip_mirror) == Some(&SkipMirror::True);
        let maintained = || self.lasting().filter(|slice| !self.forecast.is_orphan(slice));
        if only_created {
            let (leaving, staying): (Vec<&Slice>, Vec<_>) =
                maintained().partition(|slice| is_created(&slice.meta.name));
            let stored = created.iter().filter(|own| self.slices().any(|(whole, _)| whole.is_same_object(own)));
            let is_safe = lost(&self.traffic(leaving), &self.traffic(staying)).is_none();
            return stored.filter(|_| is_safe).cloned().map(Step::Delete).collect();
        }
        let has_ours = self.slices().any(|(whole, _)| whole.is_migrated());
        let mirror = self.stored_mirror().chain(self.forecast.managed_by(&Manager::Mirror).map(AsRef::as_ref));
        let relabels = matches!(writes[..], [Step::SetSkipMirror { value: false, .. }])
            && was_skipped
            && has_ours
            && lost(&self.traffic(mirror), &self.traffic(maintained().filter(|slice| slice.is_hand_written())))
                .is_none();
        Vec::from_iter(relabels.then(|| Step::SetSkipMirror { stored: endpoints.clone(), value: true }))
    }

    /// Our slices, if the step ends the mirror while another run may be deleting them.
    pub fn relied_on(&self, step: &Step) -> impl Iterator<Item = &FullObject> {
        let ends_mirror = match step {
            Step::SetSkipMirror { value, .. } => *value,
            Step::Delete(stored) => stored.record.kind() == Kind::Endpoints,
            _ => false,
        };
        let is_settled =
            self.endpoints().and_then(FullObject::skip_mirror) == Some(&SkipMirror::True) && self.lock().is_none();
        self.slices().map(|(whole, _)| whole).filter(move |whole| ends_mirror && !is_settled && whole.is_migrated())
    }
}
