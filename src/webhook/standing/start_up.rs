//! A new Service gets longer than other findings to have its first ready pod, as a pipeline may run a migration first.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

use crate::model::{Service, ServiceKey};

/// With the usual delay on top, that is fifteen times the delay.
const DELAYS: u32 = 14;

/// The Services that are still young enough.
#[derive(Debug)]
pub struct StartUps {
    allowance: Duration,
    /// Each with the end of its time, and whether it is known to have started.
    services: BTreeMap<ServiceKey, (Timestamp, bool)>,
    ends: BTreeSet<(Timestamp, ServiceKey)>,
}

impl StartUps {
    pub fn new(delay: Duration) -> Self {
        Self { allowance: delay.saturating_mul(DELAYS), services: BTreeMap::new(), ends: BTreeSet::new() }
    }

    /// Whether the Service may still be waiting for its first ready pod.
    pub fn is_starting(
        &mut self,
        key: &ServiceKey,
        service: &Service,
        has_started: impl FnOnce() -> bool,
        now: Timestamp,
    ) -> bool {
        let end =
            Timestamp::from_second(service.created.into()).and_then(|created| created.checked_add(self.allowance));
        let Some(end) = end.ok().filter(|end| *end > now) else { return false };
        let has_started = self.services.get(key) == Some(&(end, true)) || has_started();
        self.services.insert(key.clone(), (end, has_started));
        self.ends.insert((end, key.clone()));
        !has_started
    }

    /// Returns the Services whose time has run out.
    pub fn sweep(&mut self, now: Timestamp) -> Vec<ServiceKey> {
        let mut late = Vec::new();
        while let Some((end, key)) = self.ends.first().filter(|(end, _)| *end <= now).cloned() {
            self.ends.pop_first();
            if self.services.get(&key).is_some_and(|(own, _)| *own == end) {
                late.extend(
                    self.services.remove_entry(&key).filter(|(_, (_, has_started))| !has_started).map(|(key, _)| key),
                );
            }
        }
        late
    }
}
