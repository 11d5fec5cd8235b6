//! What the commands that write would do, as values.
//!
//! A planner looks at one group and lists every step that is left. Whoever acts takes only the first step, and asks
//! again with the group as it is then. So a run that was killed, and an object that changed under us, need no code of their own.

mod cleanup;
mod dependents;
mod lock;
mod loss;
mod migrate;
mod outcome;
mod rbac;
pub mod readiness;
mod repair;
mod rollback;
mod snapshot;
mod undo;
mod writers;

use std::fmt;

use serde_json::Value;

pub use self::cleanup::{cleanup, needs_cleanup};
pub use self::dependents::Dependents;
pub use self::lock::Lock;
pub use self::migrate::{Migration, is_migratable};
pub use self::outcome::{Outcome, Outcomes, StepSummary};
pub use self::rbac::Rbac;
pub use self::repair::{needs_repair, repair};
pub use self::snapshot::Snapshot;
pub use crate::model::FullObject;
use crate::model::text::shown;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    CreateSlice(FullObject),
    UpdateSlice { stored: FullObject, patch: Value },
    SetSkipMirror { stored: FullObject, value: bool },
    Delete(FullObject),
    Await(Awaited),
}

/// Something that a controller or another run will do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Awaited {
    #[strum(to_string = "the mirror")]
    Mirror,
    #[strum(to_string = "the mirror to go")]
    MirrorGone,
    #[strum(to_string = "finalizers")]
    Finalizers,
    #[strum(to_string = "another run")]
    Lock,
}

impl Awaited {
    /// Whether it is up to the mirroring controller.
    pub fn is_mirroring(self) -> bool {
        matches!(self, Self::Mirror | Self::MirrorGone)
    }
}

impl Step {
    /// The stored object that the step changes or deletes.
    pub fn overwrites(&self) -> Option<&FullObject> {
        match self {
            Self::UpdateSlice { stored, .. } | Self::SetSkipMirror { stored, .. } | Self::Delete(stored) => {
                Some(stored)
            }
            Self::CreateSlice(_) | Self::Await(_) => None,
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CreateSlice(slice) => write!(f, "create {slice}"),
            Self::UpdateSlice { stored, .. } => {
                write!(f, "update EndpointSlice {} to follow the Endpoints", shown(stored.name()))
            }
            Self::SetSkipMirror { stored, value } => {
                write!(f, "label Endpoints {} skip-mirror={value}", shown(stored.name()))
            }
            Self::Delete(stored) => write!(f, "delete {stored}"),
            Self::Await(what) => write!(f, "wait for {what}"),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    pub steps: Vec<Step>,
    /// Why the job is not finished even after these steps, and what to do about that.
    pub unfinished: Option<String>,
    /// What the user still has to know once it is.
    pub notes: Vec<String>,
}

impl Plan {
    /// Whether the steps restart the mirror or delete our slices, which is done only under the [`Lock`].
    pub fn needs_lock(&self) -> bool {
        self.steps.iter().any(|step| match step {
            Step::SetSkipMirror { value, .. } => !value,
            Step::Delete(stored) => stored.is_migrated(),
            Step::Await(awaited) => *awaited == Awaited::Mirror,
            Step::CreateSlice(_) | Step::UpdateSlice { .. } => false,
        })
    }

    fn skip(reason: impl Into<String>) -> Self {
        Self { unfinished: Some(reason.into()), ..Self::default() }
    }
}

#[cfg(test)]
mod promise;
#[cfg(test)]
mod tests;
