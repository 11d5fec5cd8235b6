//! The lock by which runs on one Service exclude each other.
//!
//! It is an annotation on the Endpoints, so it takes no further permission, and every write to the Endpoints that
//! carries their resource version also proves that nobody has taken it meanwhile. Only a run that is going to delete
//! our slices takes it, and all others wait. The mirror copies annotations, so a mirror with this lock is a current one.

use std::fmt;

use jiff::{SignedDuration, Timestamp};

use super::FullObject;
use crate::model::keys;

/// How long a killed run keeps others waiting. Safety does not rest on it, nor on clocks: see `migration::run::writes`.
const LIFETIME: SignedDuration = SignedDuration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lock {
    pub holder: String,
    until: Timestamp,
}

impl Lock {
    pub fn new(holder: &str, now: Timestamp) -> Self {
        Self { holder: holder.into(), until: now + LIFETIME }
    }

    /// A value that cannot be read is a lock that has expired.
    pub fn on(object: &FullObject) -> Option<Self> {
        let text = object.metadata("annotations")[keys::LOCK].as_str()?;
        let (holder, until) = text.split_once(" until ").unwrap_or((text, ""));
        Some(Self { holder: holder.into(), until: until.parse().unwrap_or_default() })
    }

    /// One from a clock that is far ahead is not, or it would block for long.
    pub fn is_held(&self, now: Timestamp) -> bool {
        now < self.until && self.until < now + LIFETIME * 2
    }

    pub fn needs_renewal(&self, now: Timestamp) -> bool {
        self.until < now + LIFETIME / 2
    }
}

impl fmt::Display for Lock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} until {}", self.holder, self.until)
    }
}
