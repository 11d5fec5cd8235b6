//! Work that waits for a request to the API server, the most urgent first.

use std::collections::BTreeSet;
use std::time::Instant;

use crate::model::Severity;

/// The greatest goes first: so a new outage goes before any number of older findings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Priority {
    /// A change has brought it, and this is the first try.
    pub is_fresh: bool,
    pub severity: Option<Severity>,
    pub since: Instant,
}

/// Some loops are kept free for what has just broken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Fresh,
    Any,
}

#[derive(Debug)]
pub struct WorkQueue<T>(BTreeSet<(Priority, T)>);

impl<T> Default for WorkQueue<T> {
    fn default() -> Self {
        Self(BTreeSet::new())
    }
}

impl<T: Ord> WorkQueue<T> {
    pub fn push(&mut self, priority: Priority, work: T) {
        self.0.insert((priority, work));
    }

    pub fn pop(&mut self, lane: Lane) -> Option<(Priority, T)> {
        self.0.last().filter(|(first, _)| first.is_fresh || lane == Lane::Any)?;
        self.0.pop_last()
    }
}
