//! The index, kept current by watches, and how far it can be trusted.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use tokio::sync::Notify;

use super::changes::Changes;
use crate::cluster::{Cluster, Event, ListStatus, Query, Resource, decode};
use crate::index::{Content, Index, Source, kind_gap};
use crate::model::{Kind, Text};

const FORBIDDEN: &str = "may not be listed and watched";
const OUT_OF_DATE: &str = "cannot be read at the moment";
/// How long readiness waits for the first answers about the kinds that it can do without.
const OPTIONAL_GRACE: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
struct Contact {
    /// For an optional kind, any answer counts.
    listed: AtomicBool,
    failing: AtomicBool,
    /// It is not installed or is forbidden, so there is no watch to hear from.
    unavailable: AtomicBool,
    /// Seconds, as the bits of an `f64`, from the cache's start to when this source was last known to be current.
    heard: AtomicU64,
}

#[derive(Debug)]
pub struct Cache {
    index: RwLock<Index>,
    contacts: [Contact; Source::COUNT],
    required: Vec<Source>,
    /// `None` if nobody takes them.
    changes: Option<Mutex<Changes>>,
    /// A CRD has changed, so a kind that was missing may be there now.
    kinds_changed: Notify,
    started: Instant,
    stale_after: Duration,
}

impl Cache {
    pub fn new(stale_after: Duration, notes_changes: bool) -> Self {
        let mut index = Index::default();
        Kind::all()
            .filter(|kind| kind.is_judged() && !kind.is_member())
            .for_each(|kind| index.add_gap(kind_gap(kind, OUT_OF_DATE)));
        Self {
            index: RwLock::new(index),
            contacts: std::array::from_fn(|_| Contact::default()),
            required: Source::watched().filter(|source| source.is_required()).collect(),
            changes: notes_changes.then(|| Mutex::new(Changes { everything: true, ..Changes::default() })),
            kinds_changed: Notify::new(),
            started: Instant::now(),
            stale_after,
        }
    }

    pub fn index(&self) -> RwLockReadGuard<'_, Index> {
        self.index.read()
    }

    fn contact(&self, source: Source) -> &Contact {
        &self.contacts[source.position()]
    }

    fn has_required(&self) -> bool {
        self.required.iter().all(|source| self.contact(*source).listed.load(Relaxed))
    }

    /// Whether every kind has been listed. It stays so when contact is lost: all replicas lose it together, and must go
    /// on answering.
    pub fn is_ready(&self) -> bool {
        let has_all = || Source::watched().all(|source| self.contact(source).listed.load(Relaxed));
        self.has_required() && (self.started.elapsed() > OPTIONAL_GRACE || has_all())
    }

    pub fn in_contact(&self) -> bool {
        self.has_required() && self.required.iter().all(|source| self.is_current(*source))
    }

    fn is_current(&self, source: Source) -> bool {
        !self.contact(source).failing.load(Relaxed) && self.contact_age(source) <= self.stale_after
    }

    pub fn contact_age(&self, source: Source) -> Duration {
        self.started.elapsed().saturating_sub(self.contact(source).heard())
    }

    pub fn take_changes(&self) -> Changes {
        self.changes.as_ref().map(|changes| std::mem::take(&mut *changes.lock())).unwrap_or_default()
    }

    /// Never returns.
    pub async fn run(&self, cluster: &Cluster) {
        let follow = async |source: Source| match source {
            Source::Objects(kind) if !source.is_required() => {
                let versions = Query::versions(kind, None);
                cluster
                    .follow_optional(&versions, self.stale_after, &self.kinds_changed, |it| self.apply(source, it))
                    .await
            }
            _ => {
                cluster
                    .follow(&Resource::from(source).within(None), self.stale_after, |it| self.apply(source, it))
                    .await
            }
        };
        tokio::join!(join_all(Source::watched().map(follow)), self.notice_silence());
    }

    async fn notice_silence(&self) {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let is_silent =
                |source: &Source| !self.contact(*source).unavailable.load(Relaxed) && !self.is_current(*source);
            Source::watched().filter(is_silent).for_each(|source| self.set_gap(source, Some(OUT_OF_DATE)));
        }
    }

    fn apply(&self, source: Source, event: Event<'_>) {
        let contact = self.contact(source);
        match event {
            Event::Listing => self.index.write().begin_listing(source),
            Event::Stored(raw) => {
                let item = decode::item(source, raw);
                self.note(source, &item.namespace, &item.name, Some(&item.content));
                self.index.write().store(item);
                if source == Source::Objects(Kind::CustomResourceDefinition) && contact.listed.load(Relaxed) {
                    self.kinds_changed.notify_waiters();
                }
            }
            Event::Deleted(raw) => {
                let item = decode::item(source, raw);
                self.note(source, &item.namespace, &item.name, None);
                self.index.write().remove(source, &item.namespace, &item.name);
            }
            Event::Listed => {
                self.sweep(source, true);
                self.apply(source, Event::Alive);
                if !contact.listed.swap(true, Relaxed) || source.is_required() {
                    tracing::info!(kind = source.name(), objects = self.index().count(source), "cache is current");
                }
            }
            Event::Alive => {
                contact.heard.store(self.started.elapsed().as_secs_f64().to_bits(), Relaxed);
                contact.failing.store(false, Relaxed);
                contact.unavailable.store(false, Relaxed);
                self.set_gap(source, None);
            }
            Event::Lost => {
                contact.failing.store(true, Relaxed);
                self.set_gap(source, Some(OUT_OF_DATE));
            }
            Event::Unavailable(status) => {
                // What may no longer be listed has not been deleted.
                let is_forbidden = status == ListStatus::Forbidden;
                self.index.write().begin_listing(source);
                self.sweep(source, !is_forbidden);
                for changes in self.changes.iter().filter(|_| is_forbidden) {
                    changes.lock().former.retain(|key, _| Source::Objects(key.kind) != source);
                }
                self.set_gap(source, is_forbidden.then_some(FORBIDDEN));
                contact.unavailable.store(true, Relaxed);
                contact.listed.store(true, Relaxed);
            }
        }
    }

    fn sweep(&self, source: Source, is_deleted: bool) {
        let unlisted = self.index().not_relisted(source);
        for (namespace, name) in unlisted {
            if is_deleted {
                self.note(source, &namespace, &name, None);
            }
            self.index.write().remove(source, &namespace, &name);
        }
    }

    /// Nothing can be judged without the other sources, so those leave no gap but [`Self::in_contact`].
    fn set_gap(&self, source: Source, reason: Option<&str>) {
        let (Source::Objects(kind), false) = (source, source.is_required()) else { return };
        if self.index().kind_gaps().iter().find(|gap| gap.kind() == Some(kind)).map(|gap| &*gap.reason) == reason {
            return;
        }
        if reason == Some(FORBIDDEN) {
            tracing::info!(
                kind = kind.unique_name(),
                "sliceguard may not list and watch this kind, so it cannot check what depends on it"
            );
        }
        let mut index = self.index.write();
        index.remove_gaps(kind);
        if let Some(reason) = reason {
            index.add_gap(kind_gap(kind, reason));
        }
        drop(index);
        self.changes.iter().for_each(|changes| changes.lock().everything = true);
    }

    /// A kind's first list brings nothing new: everything is judged once it has ended.
    fn note(&self, source: Source, namespace: &Text, name: &Text, new: Option<&Content>) {
        if let Some(changes) = self.changes.as_ref().filter(|_| self.contact(source).listed.load(Relaxed)) {
            changes.lock().note(&self.index(), source, namespace, name, new);
        }
    }
}

impl Contact {
    fn heard(&self) -> Duration {
        Duration::from_secs_f64(f64::from_bits(self.heard.load(Relaxed)))
    }
}
