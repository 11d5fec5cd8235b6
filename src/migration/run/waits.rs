//! Waiting for controllers, finding out why they did not answer, and not waiting again for the same cause.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use serde_json::value::RawValue;
use tokio::sync::Notify;

use crate::cluster::{Cluster, Event, Resource};
use crate::migration::plan::{Awaited, FullObject, Plan, Snapshot, Step};
use crate::model::text::shown;
use crate::model::{Text, keys, wire};

/// A change to a mirror ends the pause. This is for changes to the rest of the group, and for renewing the lock.
const MIRROR_PAUSE: Duration = Duration::from_secs(2);
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
/// The pauses are short, so a watch that has gone silent does no harm for this long.
const WATCH_STALE_AFTER: Duration = Duration::from_secs(240);
const CONTROLLER_SILENT: &str = "the mirroring controller does not answer: it is off, or far behind";

pub struct Waits<'a> {
    cluster: &'a Cluster,
    timeout: Duration,
    alarms: RefCell<HashMap<(Text, Text), Weak<Notify>>>,
    controller_answered_at: Cell<Option<Instant>>,
    controller_is_off: Cell<bool>,
    /// By namespace.
    full_quotas: RefCell<HashMap<Text, String>>,
    stuck_finalizers: RefCell<HashSet<String>>,
}

impl<'a> Waits<'a> {
    pub fn new(cluster: &'a Cluster, timeout: Duration) -> Self {
        Self {
            cluster,
            timeout,
            alarms: RefCell::default(),
            controller_answered_at: Cell::default(),
            controller_is_off: Cell::default(),
            full_quotas: RefCell::default(),
            stuck_finalizers: RefCell::default(),
        }
    }

    /// Rings the alarm of each Service whose mirror changes. No decision rests on what the watch says.
    pub async fn watch_mirrors(&self, namespace: Option<&str>) -> ! {
        let query = Resource::SLICES.within(namespace).labelled(keys::MANAGED_BY, keys::MIRROR_CONTROLLER);
        let ring = |alarm: &Weak<Notify>| alarm.upgrade().inspect(|alarm| alarm.notify_one());
        let mut is_listing = true;
        let sink = |event: Event<'_>| match event {
            Event::Listing => is_listing = true,
            Event::Listed => {
                is_listing = false;
                self.alarms.borrow_mut().retain(|_, alarm| ring(alarm).is_some());
            }
            Event::Stored(slice) | Event::Deleted(slice) if !is_listing => {
                service_of(slice).and_then(|service| ring(self.alarms.borrow().get(&service)?));
            }
            _ => {}
        };
        self.cluster.follow(&query, WATCH_STALE_AFTER, sink).await
    }

    pub fn alarm(&self, snapshot: &Snapshot) -> Rc<Notify> {
        let (group, alarm) = (&snapshot.forecast.stored, Rc::default());
        self.alarms.borrow_mut().insert((group.namespace.clone(), group.name.clone()), Rc::downgrade(&alarm));
        alarm
    }

    pub async fn pause(&self, alarm: &Notify, awaited: Awaited, since: Instant) {
        let pause = if awaited.is_mirroring() { MIRROR_PAUSE } else { (since.elapsed() / 4).min(MIRROR_PAUSE) };
        let pause = pause.min(self.timeout.saturating_sub(since.elapsed())).max(SHORTEST_PAUSE);
        let _ = tokio::time::timeout(pause, alarm.notified()).await;
    }

    pub fn answered(&self, awaited: Awaited) {
        if awaited.is_mirroring() {
            self.controller_answered_at.set(Some(Instant::now()));
            self.controller_is_off.set(false);
        }
    }

    /// What another Service has waited for in vain, and this plan would wait for too.
    pub fn known_obstacle(&self, namespace: &str, plan: &Plan) -> Option<String> {
        plan.steps.iter().find_map(|step| match step {
            Step::Await(awaited) if awaited.is_mirroring() && self.controller_is_off.get() => {
                Some(CONTROLLER_SILENT.into())
            }
            Step::Await(Awaited::Mirror) => self.full_quotas.borrow().get(namespace).cloned(),
            _ => None,
        })
    }

    /// The reason, if it is time to. `found` is the group as the job found it.
    pub async fn give_up(
        &self,
        awaited: Awaited,
        since: Instant,
        found: &Snapshot,
        snapshot: &Snapshot,
    ) -> Option<String> {
        let is_in_the_way =
            |held: &&FullObject| awaited == Awaited::Finalizers || awaited.is_mirroring() && held.is_mirror();
        let held = snapshot.terminating.iter().find(is_in_the_way);
        let is_stuck = held.is_some_and(|held| self.stuck_finalizers.borrow().contains(&held.holders()));
        if since.elapsed() < self.timeout && !is_stuck {
            return None;
        }
        let cause = match (held, snapshot.lock()) {
            (Some(held), _) => {
                self.stuck_finalizers.borrow_mut().insert(held.holders());
                format!("{held} is being deleted, and {}", held.holders())
            }
            (None, Some(lock)) if awaited == Awaited::Lock => {
                format!("the lock is held by {}", shown(&lock.to_string()))
            }
            // It can go on expecting a terminating mirror that its own update has removed.
            (None, _) if found.terminating.iter().any(FullObject::is_mirror) => {
                "the mirroring controller has not replaced a mirror that a finalizer held, and may need a restart"
                    .into()
            }
            (None, _) => self.why_no_answer(awaited, since, snapshot).await,
        };
        Some(format!("gave up waiting for {awaited} after {} s: {cause}", since.elapsed().as_secs()))
    }

    async fn why_no_answer(&self, awaited: Awaited, since: Instant, snapshot: &Snapshot) -> String {
        let namespace = &snapshot.forecast.stored.namespace;
        if awaited == Awaited::Mirror
            && snapshot.stored_mirror().next().is_none()
            && let Some(refusal) = self.cluster.slice_quota_refusal(namespace).await
        {
            let cause = format!("a quota leaves no room for the mirror: {refusal}");
            self.full_quotas.borrow_mut().insert(namespace.clone(), cause.clone());
            return cause;
        }
        if self.controller_answered_at.get().is_some_and(|answered| answered > since) {
            return "the mirroring controller answers for other Services, so see its log for this one".into();
        }
        self.controller_is_off.set(true);
        let advice = if awaited == Awaited::Mirror {
            "a rollback needs it"
        } else {
            "if it is off, say so in --config with controllers.mirroring: false"
        };
        format!("{CONTROLLER_SILENT}; {advice}")
    }
}

fn service_of(slice: &RawValue) -> Option<(Text, Text)> {
    let metadata = serde_json::from_str::<wire::Object>(slice.get()).ok()?.metadata;
    Some((metadata.namespace.clone(), metadata.label(keys::SERVICE_NAME)?.into()))
}
