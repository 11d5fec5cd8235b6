//! Whether steps would take traffic away. Every plan passes through here.

use serde_json::json;

use super::snapshot::{lasting, lost};
use super::{Awaited, FullObject, Plan, Snapshot, Step};
use crate::model::{Slice, Write, keys};
use crate::traffic::Traffic;

impl Snapshot {
    /// The traffic of these slices alone.
    pub fn traffic<'a>(&'a self, slices: impl IntoIterator<Item = &'a Slice>) -> Traffic<'a> {
        Traffic::among(&self.forecast, slices)
    }

    /// What would have no backend after any one of the steps, at once or when the controllers have answered.
    pub fn loss(&self, steps: &[Step]) -> Option<String> {
        let (now, settled) = (self.traffic(self.lasting()), Traffic::of(&self.forecast));
        let (mut after, mut has_awaited_mirror) = (self.forecast.clone(), false);
        steps.iter().find_map(|step| {
            has_awaited_mirror |= *step == Step::Await(Awaited::Mirror);
            after = after.after(&[&step.write()?]);
            if matches!(step, Step::CreateSlice(_)) {
                return None;
            }
            let at_once =
                || lost(&now, &if has_awaited_mirror { Traffic::of(&after) } else { self.traffic(lasting(&after)) });
            lost(&settled, &Traffic::of(&after)).or_else(at_once)
        })
    }

    /// The plan, or none if it would lose traffic.
    pub(super) fn unless_losing(&self, plan: Plan, advice: &str) -> Plan {
        match self.loss(&plan.steps) {
            Some(routes) => Plan::skip(format!("the steps would leave {routes} without a backend{advice}")),
            None => plan,
        }
    }
}

impl Step {
    /// The object as the step leaves it, or `None` if it leaves none.
    pub fn result(&self) -> Option<FullObject> {
        let (stored, patch) = match self {
            Self::CreateSlice(slice) => return Some(slice.clone()),
            Self::UpdateSlice { stored, patch } => (stored, patch.clone()),
            Self::SetSkipMirror { stored, value } => {
                (stored, json!({"metadata": {"labels": {keys::SKIP_MIRROR: value.to_string()}}}))
            }
            Self::Delete(_) | Self::Await(_) => return None,
        };
        let mut value = stored.value.clone();
        json_patch::merge(&mut value, &patch);
        FullObject::new(stored.record.kind(), value).ok()
    }

    fn write(&self) -> Option<Write> {
        match self {
            Self::Delete(stored) => Some(Write::Delete { old: stored.record.clone().into(), orphan_dependents: false }),
            _ => self.result().map(|written| Write::Create(written.record.into())),
        }
    }
}
