//! One rule's findings about one object, from the cache's first sign of them to the end of their Event.

use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::queue::Priority;
use crate::model::text::digest;
use crate::model::{EventId, Fact, Finding, Kind, Severity, Strength, Subject};

/// Events expire after an hour.
pub const RENEWAL: Duration = Duration::from_secs(20 * 60);
/// A finding is read again after a change, and less often each time: a Service's pods may come and go for ever.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// Why a Service is judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// It has changed, or a workload or referrer of it has.
    Change,
    /// Another link that may bear on it has.
    Nearby,
    /// Everything is, as at the start.
    Survey,
}

/// How far the live read for a finding has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadState {
    Idle,
    Due,
    UnderWay,
}

/// What an evaluation has of one rule and object.
#[derive(Debug)]
pub struct Sighting<'a> {
    pub finding: &'a Finding,
    /// Of those that are shown. Empty if it is too weak to show, or held back.
    pub severities: SmallVec<[Severity; 1]>,
    pub is_held_back: bool,
}

#[derive(Debug)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub struct Tracked {
    /// As the cache shows it, and so are the next three.
    pub subject: Subject,
    severities: SmallVec<[Severity; 1]>,
    text: u64,
    /// While one of these cannot be listed, the finding may seem to be gone.
    pub kinds: SmallVec<[Kind; 2]>,
    /// Nothing could be read that would change it, and it gets no Event.
    is_sure: bool,
    /// The slices show it, so it is counted with no live read. Only its Event waits for one.
    is_shown_by_slices: bool,
    since: Instant,
    is_fresh: bool,
    pub check_at: Option<Instant>,
    pause: Duration,
    pub read: ReadState,
    /// No live read has been made for it yet.
    pub is_unconfirmed: bool,
    /// As it is counted.
    pub shown: SmallVec<[Severity; 1]>,
    /// The Event that may stand for it: ours, or one from before this replica started.
    pub event: Option<EventId>,
    /// A digest of what we last wrote in that Event, and when.
    pub written: Option<(u64, Instant)>,
}

impl Tracked {
    pub fn new(seen: &Sighting<'_>, trigger: Trigger, now: Instant, delay: Duration) -> Self {
        let mut item = Self {
            subject: seen.finding.subject.clone(),
            severities: SmallVec::new(),
            text: 0,
            kinds: SmallVec::new(),
            is_sure: false,
            is_shown_by_slices: false,
            since: now,
            is_fresh: trigger != Trigger::Survey,
            check_at: Some(now + delay),
            pause: FIRST_PAUSE,
            read: ReadState::Idle,
            is_unconfirmed: true,
            shown: SmallVec::new(),
            event: None,
            written: None,
        };
        item.copy(seen);
        item
    }

    /// Returns whether it says anything else than before.
    fn copy(&mut self, Sighting { finding, severities, .. }: &Sighting<'_>) -> bool {
        self.subject.clone_from(&finding.subject);
        self.severities.clone_from(severities);
        self.kinds = finding.sides.iter().chain([finding.object()]).map(|key| key.kind).collect();
        self.kinds.dedup();
        self.is_sure =
            finding.strength == Strength::Strong && self.severity() == Some(Severity::Info) && !finding.is_doubtful();
        self.is_shown_by_slices = finding.facts.has(Fact::PodStatus) && !severities.is_empty();
        let text = digest(&(&finding.message, &finding.subject, &**severities));
        std::mem::replace(&mut self.text, text) != text
    }

    fn severity(&self) -> Option<Severity> {
        self.severities.iter().max().copied()
    }

    /// The cache still has it.
    pub fn seen_again(&mut self, seen: &Sighting<'_>, trigger: Trigger, now: Instant, delay: Duration) {
        let (was, has_new_port) = (self.severity(), !self.subject.covers(&seen.finding.subject));
        let differs = self.copy(seen);
        let is_refuted = self.shown.is_empty() && was.is_some();
        if self.severity() > was || (has_new_port && was.is_some()) {
            // It stays in the gauges as it was, until what is new has lasted as long and is confirmed.
            (self.since, self.is_fresh, self.pause) = (now, trigger != Trigger::Survey, FIRST_PAUSE);
            (self.check_at, self.read) = (Some(now + delay), ReadState::Idle);
        } else if differs {
            self.pause = FIRST_PAUSE;
            self.check_by(now, delay);
        } else if trigger == Trigger::Change || (trigger == Trigger::Nearby && is_refuted) {
            self.check_again(now, delay);
        }
    }

    /// A gap hides it, so it is neither shown nor over.
    pub fn suspend(&mut self) {
        (self.severities, self.shown, self.text) = Default::default();
        (self.check_at, self.read, self.written) = (None, ReadState::Idle, None);
    }

    /// No later than this, and not before it has stood for long enough.
    pub fn check_by(&mut self, at: Instant, delay: Duration) {
        self.check_at = Some(self.check_at.map_or(at, |planned| planned.min(at)).max(self.since + delay));
    }

    fn check_again(&mut self, now: Instant, delay: Duration) {
        if self.check_at.is_none_or(|planned| planned > now + self.pause && planned > self.since + delay) {
            self.check_by(now + self.pause, delay);
            self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        }
    }

    /// Returns whether it has come due and needs a live read.
    pub fn advance(&mut self, now: Instant) -> bool {
        let is_due = self.check_at.take_if(|at| *at <= now).is_some();
        if is_due && (self.is_sure || self.is_shown_by_slices) {
            self.shown.clone_from(&self.severities);
        }
        if is_due && self.is_sure && self.event.is_none() {
            return false;
        }
        if is_due {
            self.read = ReadState::Due;
        }
        is_due
    }

    pub fn priority(&self) -> Priority {
        Priority { is_fresh: self.is_fresh, severity: self.severity(), since: self.since }
    }

    /// Takes what a live read has shown.
    pub fn confirm(&mut self, live: Option<&Sighting<'_>>, now: Instant, delay: Duration) {
        (self.shown, self.read, self.is_fresh) =
            (live.map(|it| it.severities.clone()).unwrap_or_default(), ReadState::Idle, false);
        self.is_unconfirmed = false;
        let has_stood = now.duration_since(self.since);
        match live {
            Some(_) if self.shown.iter().any(|it| *it > Severity::Info) => {
                self.check_by(
                    self.written.map_or(now, |(_, at)| at).max(now.checked_sub(RENEWAL).unwrap_or(now)) + RENEWAL,
                    delay,
                );
            }
            // Another replica may have seen the change, and be about to write the Event.
            Some(seen)
                if (seen.finding.strength != Strength::Strong || self.shown.is_empty()) && has_stood < RENEWAL =>
            {
                self.check_by(now + has_stood, delay);
            }
            // The cache and the read disagree. Either one is behind, or there are pods that no workload makes.
            None if has_stood < RENEWAL => self.check_by(now + has_stood, delay),
            _ => {}
        }
    }
}
