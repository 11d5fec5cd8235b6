//! What stands for each Service, since when, and what is to be done about it next. It has no I/O, and is told the time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::memory::Memory;
use super::outbox::{Outbox, Task};
use super::queue::{Lane, Priority, WorkQueue};
use super::tracked::{RENEWAL, ReadState, Sighting, Tracked, Trigger};
use crate::engine::Evaluation;
use crate::model::text::digest;
use crate::model::{BrokenLink, EventId, Finding, Key, Kind, RuleId, ServiceKey, Severity, Strength, Text, Unread};
use crate::rules::Scope;

/// After a read that failed.
const RETRY: Duration = Duration::from_secs(5);
/// After a read that left a gap. No watch shows when pods may be listed again.
const GAP_RETRY: Duration = Duration::from_secs(180);
/// A Service can have any number of broken referrers. The gauges count all of them.
const MAX_EVENTS_PER_SERVICE: usize = 10;

/// Boxed, as the map takes room for eleven even if it has one.
type Items = BTreeMap<(RuleId, Key), Box<Tracked>>;

/// The findings that are shown.
#[derive(Debug, Default)]
pub struct Counts {
    pub by_namespace: BTreeMap<(Text, RuleId, Severity), u64>,
    /// The critical ones, by namespace, Service and rule.
    pub broken: BTreeMap<(Text, Text, RuleId), u64>,
}

#[derive(Debug)]
pub struct Board {
    services: BTreeMap<ServiceKey, Items>,
    /// The Services that have a finding about an object.
    by_object: BTreeSet<(Key, ServiceKey)>,
    /// How long a finding has to stand.
    delay: Duration,
    timers: BTreeSet<(Instant, ServiceKey)>,
    /// The Services that wait for a live read. Those of one namespace that are as fresh share it.
    waiting: BTreeMap<(bool, Text), BTreeSet<Text>>,
    to_confirm: WorkQueue<Text>,
    counts_changed: bool,
    pub memory: Memory,
    pub outbox: Outbox,
}

fn sightings(evaluation: &Evaluation) -> BTreeMap<(RuleId, Key), Sighting<'_>> {
    let mut found = BTreeMap::new();
    let lists = [
        (&evaluation.findings, true, false),
        (&evaluation.weak, false, false),
        (&evaluation.withheld, false, false),
        (&evaluation.held_back, false, true),
    ];
    for (findings, is_shown, is_held_back) in lists {
        for finding in findings {
            let seen = Sighting { finding, severities: [].into_iter().collect(), is_held_back };
            let seen = found.entry((finding.rule, finding.object().clone())).or_insert(seen);
            seen.severities.extend(is_shown.then_some(finding.severity));
        }
    }
    found
}

/// Whether a finding that is not in the evaluation may be there all the same.
fn is_hidden(evaluation: &Evaluation, kinds: &[Kind]) -> bool {
    evaluation.gaps.iter().any(|gap| matches!(gap.unread, Unread::Kind(kind) if kinds.contains(&kind)))
}

impl Board {
    pub fn new(delay: Duration) -> Self {
        let (services, by_object, timers, waiting, to_confirm, memory, outbox) = Default::default();
        Self { services, by_object, delay, timers, waiting, to_confirm, counts_changed: false, memory, outbox }
    }

    pub fn keys(&self) -> impl Iterator<Item = &ServiceKey> {
        self.services.keys()
    }

    pub fn with_findings_about_pods(&self, namespace: &Text) -> Vec<ServiceKey> {
        let here =
            self.services.range((namespace.clone(), Text::default())..).take_while(|(key, _)| key.0 == namespace);
        let is_about_pods = |items: &Items| items.keys().any(|(rule, _)| rule.rule().scope == Scope::Workloads);
        here.filter(|(_, items)| is_about_pods(items)).map(|(key, _)| key.clone()).collect()
    }

    pub fn with_findings_about(&self, object: &Key) -> Vec<ServiceKey> {
        let from_here = self.by_object.range((object.clone(), ServiceKey::default())..);
        from_here.take_while(|(other, _)| other == object).map(|(_, service)| service.clone()).collect()
    }

    /// Takes what the cache now shows of a Service. What is fixed goes at once.
    pub fn update(&mut self, key: &ServiceKey, evaluation: &Evaluation, trigger: Trigger, now: Instant) {
        let mut seen = sightings(evaluation);
        if seen.is_empty() && !self.services.contains_key(key) {
            return;
        }
        let mut items = self.take_items(key);
        items.retain(|id, item| {
            let (was_shown, seen) = (!item.shown.is_empty(), seen.remove(id));
            let stands = seen.is_some() || is_hidden(evaluation, &item.kinds);
            match seen.filter(|seen| !seen.is_held_back) {
                Some(seen) => item.seen_again(&seen, trigger, now, self.delay),
                None if stands => self.suspend(item),
                None => self.set_event(item, None, now),
            }
            self.counts_changed |= was_shown && (!stands || item.shown.is_empty());
            stands
        });
        items.extend(seen.into_iter().map(|(id, seen)| (id, Tracked::new(&seen, trigger, now, self.delay).into())));
        self.put_items(key, items);
    }

    /// Another replica, or this one before it was restarted, may have written this Event. It is resolved if the finding
    /// ends, even before it is confirmed.
    pub fn adopt(&mut self, key: &ServiceKey, event: EventId) {
        let item = self.services.get_mut(key).and_then(|items| items.get_mut(&(event.rule, event.object.clone())));
        if let Some(item) = item.filter(|item| item.is_unconfirmed) {
            item.event = Some(event);
        }
    }

    /// For when Events may be written that could not be before.
    pub fn write_events_again(&mut self, is_wanted: impl Fn(&ServiceKey) -> bool, now: Instant) {
        for key in self.services.keys().filter(|key| is_wanted(key)).cloned().collect::<Vec<_>>() {
            let mut items = self.take_items(&key);
            for item in items.values_mut().filter(|item| !item.shown.is_empty()) {
                item.written = None;
                item.check_by(now, self.delay);
            }
            self.put_items(&key, items);
        }
    }

    /// Queues what has come due. Returns the Services whose breaks have lapsed, which have to be judged again.
    pub fn advance(&mut self, now: Instant, time: Timestamp) -> Vec<ServiceKey> {
        while let Some((_, key)) = self.timers.first().filter(|(at, _)| *at <= now).cloned() {
            let mut items = self.take_items(&key);
            for priority in items.values_mut().filter_map(|item| item.advance(now).then(|| item.priority())) {
                self.waiting.entry((priority.is_fresh, key.0.clone())).or_default().insert(key.1.clone());
                self.to_confirm.push(priority, key.0.clone());
            }
            self.counts_changed = true;
            self.put_items(&key, items);
        }
        let mut memory = std::mem::take(&mut self.memory);
        let lapsed = memory.sweep(time, |link| self.stands(link));
        self.memory = memory;
        lapsed.iter().flat_map(|link| self.with_findings_about(&link.object)).collect()
    }

    fn stands(&self, BrokenLink { rule, object, port }: &BrokenLink) -> bool {
        self.with_findings_about(object).iter().filter_map(|key| self.services[key].get(&(*rule, object.clone()))).any(
            |item| item.subject.ports.binary_search(port).is_ok() || (port.is_empty() && item.subject.ports.is_empty()),
        )
    }

    /// The most urgent Service that waits for a live read, and all others of its namespace that are as fresh.
    pub fn take_to_confirm(&mut self, lane: Lane) -> Vec<ServiceKey> {
        let mut namespaces = std::iter::from_fn(|| self.to_confirm.pop(lane));
        let found =
            namespaces.find_map(|(priority, namespace)| self.waiting.remove_entry(&(priority.is_fresh, namespace)));
        let keys = found
            .into_iter()
            .flat_map(|((_, namespace), names)| names.into_iter().map(move |name| (namespace.clone(), name)));
        let keys: Vec<_> = keys.collect();
        for key in &keys {
            let items = self.services.get_mut(key).into_iter().flat_map(Items::values_mut);
            items.filter(|item| item.read == ReadState::Due).for_each(|item| item.read = ReadState::UnderWay);
        }
        keys
    }

    pub fn awaits(&self, key: &ServiceKey, finding: &Finding) -> bool {
        let item = self.services.get(key).and_then(|items| items.get(&(finding.rule, finding.object().clone())));
        item.is_some_and(|item| item.read == ReadState::UnderWay)
    }

    pub fn retry(&mut self, key: &ServiceKey, now: Instant) {
        let mut items = self.take_items(key);
        items
            .values_mut()
            .filter(|item| item.read == ReadState::UnderWay)
            .for_each(|item| item.check_by(now + RETRY, self.delay));
        self.put_items(key, items);
    }

    /// Takes what a live read has shown. Returns the findings that have something new to say.
    pub fn confirm<'e>(
        &mut self,
        key: &ServiceKey,
        live: &'e Evaluation,
        event_of: impl Fn(&Finding) -> Option<EventId>,
        now: Instant,
    ) -> Vec<&'e Finding> {
        let (seen, mut items, mut news) = (sightings(live), self.take_items(key), Vec::new());
        let mut room =
            MAX_EVENTS_PER_SERVICE.saturating_sub(items.values().filter(|item| item.written.is_some()).count());
        let mut awaiting: Vec<_> = items.iter_mut().filter(|(_, item)| item.read == ReadState::UnderWay).collect();
        awaiting.sort_by_key(|(_, item)| std::cmp::Reverse(item.priority().severity));
        for (id, item) in awaiting {
            let (seen, priority) = (seen.get(id), item.priority());
            match seen.map(|seen| (seen.finding, seen.severities.iter().any(|it| *it > Severity::Info))) {
                _ if seen.map_or_else(|| is_hidden(live, &item.kinds), |seen| seen.is_held_back) => {
                    self.suspend_event(item);
                    item.check_by(now + GAP_RETRY, self.delay);
                }
                Some((finding, true)) if item.written.is_some() || room > 0 => {
                    let (breaks, event) = (self.memory.of(finding), event_of(finding));
                    let text = digest(&(
                        &finding.message,
                        finding.fix_text(),
                        breaks.len(),
                        event.as_ref().map(EventId::name),
                    ));
                    room -= usize::from(item.written.is_none());
                    news.extend(item.written.is_none_or(|(written, _)| written != text).then_some(finding));
                    if item.written.is_none_or(|(written, at)| written != text || now >= at + RENEWAL) {
                        self.set_event(item, event.clone(), now);
                        item.written = Some((text, now));
                        if let Some(event) = event {
                            self.outbox.put(event, priority, Task::Warn { finding: finding.clone().into(), breaks });
                        }
                    }
                }
                Some((_, true)) => {}
                // With no break on record, a weak violation has had no Event.
                Some((finding, _)) if item.is_unconfirmed && finding.strength != Strength::Strong => item.event = None,
                _ => self.set_event(item, None, now),
            }
            item.confirm(seen, now, self.delay);
        }
        self.counts_changed = true;
        self.put_items(key, items);
        news
    }

    /// Resolves the Event that the item has had, if that is another.
    fn set_event(&mut self, item: &mut Tracked, event: Option<EventId>, now: Instant) {
        if let Some(former) =
            std::mem::replace(&mut item.event, event).filter(|former| Some(former) != item.event.as_ref())
        {
            self.outbox.put(
                former,
                Priority { is_fresh: false, severity: Some(Severity::Warning), since: now },
                Task::Resolve,
            );
        }
        item.written = None;
    }

    fn suspend(&mut self, item: &mut Tracked) {
        self.suspend_event(item);
        item.suspend();
    }

    fn suspend_event(&mut self, item: &mut Tracked) {
        item.event.iter().for_each(|event| self.outbox.withdraw(event));
        item.written = None;
    }

    /// The counts, if they may have changed since they were last taken.
    pub fn take_counts(&mut self) -> Option<Counts> {
        std::mem::take(&mut self.counts_changed).then(|| {
            let mut counts = Counts::default();
            for ((namespace, name), items) in &self.services {
                for (rule, severity) in
                    items.iter().flat_map(|((rule, _), item)| item.shown.iter().map(|it| (*rule, *it)))
                {
                    *counts.by_namespace.entry((namespace.clone(), rule, severity)).or_default() += 1;
                    if severity == Severity::Critical {
                        // Prometheus would put its target's own label in the place of an empty one.
                        let name = if name.is_empty() { "(none)".into() } else { name.clone() };
                        *counts.broken.entry((namespace.clone(), name, rule)).or_default() += 1;
                    }
                }
            }
            counts
        })
    }

    fn take_items(&mut self, key: &ServiceKey) -> Items {
        let items = self.services.remove(key).unwrap_or_default();
        for (_, object) in items.keys() {
            self.by_object.remove(&(object.clone(), key.clone()));
        }
        if let Some(at) = next_check(&items) {
            self.timers.remove(&(at, key.clone()));
        }
        items
    }

    fn put_items(&mut self, key: &ServiceKey, items: Items) {
        self.by_object.extend(items.keys().map(|(_, object)| (object.clone(), key.clone())));
        self.timers.extend(next_check(&items).map(|at| (at, key.clone())));
        self.services.extend((!items.is_empty()).then(|| (key.clone(), items)));
    }
}

fn next_check(items: &Items) -> Option<Instant> {
    items.values().filter_map(|item| item.check_at).min()
}
