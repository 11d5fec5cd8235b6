//! The loop that follows the cache: it notes what the writes broke, and judges each Service that may have changed.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Instant;

use jiff::Timestamp;

use super::tracked::Trigger;
use super::{Loops, TICK, pace};
use crate::engine::{Origin, Writes};
use crate::index::{Index, Overlay, View};
use crate::model::{Key, Neighbour, Object, Purpose, Service, ServiceKey, Severity, Text, Write, listed_in};
use crate::webhook::changes::Changes;

/// What is to be judged although it has not changed. A namespace's Services are looked up when its turn comes.
#[derive(Default)]
struct Backlog {
    services: BTreeSet<ServiceKey>,
    namespaces: BTreeSet<Text>,
    /// When the present namespace's turn came. Its findings come due together, and so share one live read.
    since: Option<Instant>,
}

impl Backlog {
    fn take(&mut self, index: &Index) -> Option<(ServiceKey, Instant)> {
        while self.services.is_empty() {
            self.since = None;
            let namespace = self.namespaces.pop_first()?;
            self.services.extend(index.group_names(&namespace).into_iter().map(|name| (namespace.clone(), name)));
        }
        Some((self.services.pop_first()?, *self.since.get_or_insert_with(Instant::now)))
    }
}

/// The Services to judge again after some writes.
#[derive(Default)]
struct Touched {
    changed: BTreeSet<ServiceKey>,
    /// Those whose findings may depend on what has changed.
    nearby: BTreeSet<ServiceKey>,
    monitors: BTreeMap<Key, Option<Object>>,
    /// Those that a Service has gained or lost.
    cluster_ips: BTreeSet<IpAddr>,
}

impl Loops<'_> {
    pub(super) async fn keep_judging(&self) {
        let (mut backlog, mut environment) = (Backlog::default(), None);
        loop {
            let next_tick = Instant::now() + TICK;
            if self.is_current() {
                let (mut changes, now) = (self.app.cache.take_changes(), self.app.engine().environment);
                changes.everything |= environment.replace(now) != Some(now);
                self.judge_changes(changes, &mut backlog).await;
                // What has just changed never waits for more than a tick behind what has not.
                for done in (0..).take_while(|_| Instant::now() < next_tick) {
                    let Some((key, since)) = backlog.take(&self.app.cache.index()) else { break };
                    self.judge(&key, Trigger::Survey, since);
                    pace(done).await;
                }
                let lapsed = self.board.lock().advance(Instant::now(), Timestamp::now());
                backlog.services.extend(lapsed.into_iter().chain(self.start_ups.lock().sweep(Timestamp::now())));
                if let Some(counts) = self.board.lock().take_counts() {
                    self.app.metrics.standing(counts.by_namespace);
                    self.app.metrics.broken_services(counts.broken);
                }
            }
            tokio::time::sleep_until(next_tick.into()).await;
        }
    }

    async fn judge_changes(&self, changes: Changes, backlog: &mut Backlog) {
        let Changes { mut everything, mut namespaces, services, former, former_slices } = changes;
        let (mut touched, now) = (Touched { changed: services, ..Touched::default() }, Instant::now());
        let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
        for (key, old) in former {
            let new = self.app.cache.index().view().get(&key);
            by_namespace
                .entry(key.namespace)
                .or_default()
                .extend((old != new).then(|| Write::between(old, new)).flatten());
        }
        for (namespace, writes) in &by_namespace {
            let neighbours =
                || writes.iter().filter(|write| write.changes_links()).filter_map(Write::neighbour).flatten().flatten();
            everything |= neighbours().any(Neighbour::is_cluster_wide);
            // An object that cannot be read may bear on any Service beside it.
            namespaces.extend(neighbours().any(|it| it.gap.is_some()).then(|| namespace.clone()));
            self.note_breaks(namespace, writes, &former_slices).await;
            for (done, write) in writes.iter().enumerate() {
                touched.add(self.app.cache.index().view(), namespace, write);
                pace(done).await;
            }
            if writes.iter().any(Write::changes_links) {
                touched.nearby.extend(self.board.lock().with_findings_about_pods(namespace));
            }
        }
        for (key, monitor) in touched.monitors {
            touched.nearby.extend(self.board.lock().with_findings_about(&key));
            touched.nearby.extend(
                monitor
                    .as_ref()
                    .and_then(Object::as_neighbour)
                    .map(|it| self.app.cache.index().view().answering_for(it)),
            );
        }
        if !everything {
            touched.nearby.extend(self.services_listing(&touched.cluster_ips).await);
        }
        let nearby = touched.nearby.difference(&touched.changed).map(|key| (key, Trigger::Nearby));
        for (done, (key, trigger)) in touched.changed.iter().map(|key| (key, Trigger::Change)).chain(nearby).enumerate()
        {
            self.judge(key, trigger, now);
            pace(done).await;
        }
        if everything || !namespaces.is_empty() {
            let mut board = self.board.lock();
            board.write_events_again(|(namespace, _)| namespaces.contains(namespace), now);
            // These may be gone from the index.
            backlog.services.extend(board.keys().filter(|key| everything || namespaces.contains(&key.0)).cloned());
        }
        if everything {
            namespaces.extend(self.app.cache.index().namespaces().into_iter().cloned());
        }
        backlog.namespaces.append(&mut namespaces);
    }

    /// The Services with one of these addresses as a hand-written backend. The index is held for a namespace at a time.
    async fn services_listing(&self, addresses: &BTreeSet<IpAddr>) -> Vec<ServiceKey> {
        if addresses.is_empty() {
            return Vec::new();
        }
        let (namespaces, mut found): (Vec<_>, _) =
            (self.app.cache.index().namespaces().into_iter().cloned().collect(), Vec::new());
        for namespace in namespaces {
            let names = self.app.cache.index().services_listing(&namespace, |it| {
                listed_in(it, |from| addresses.range(from..).next().copied()).next().is_some()
            });
            found.extend(names.into_iter().map(|name| (namespace.clone(), name)));
            tokio::task::yield_now().await;
        }
        found
    }

    /// The writes are evaluated exactly as a review's are.
    async fn note_breaks(&self, namespace: &str, writes: &[Write], former_slices: &Overlay) {
        let writes: Vec<_> = writes.iter().filter(|write| write.changes_links()).cloned().collect();
        // What is new breaks no link that held.
        if writes.iter().all(|write| write.old_object().is_none()) {
            return;
        }
        let (engine, writes) = (self.app.engine(), Writes::new(namespace, &writes));
        for (done, (service, own)) in
            self.app.with_view(None, |view| writes.services(view, true)).into_iter().enumerate()
        {
            let selectors = own
                .iter()
                .filter_map(|write| write.service())
                .find_map(|(old, new)| Some((&old?.selector, &new.selector)));
            let former_selector =
                selectors.filter(|(old, new)| old != new && !old.is_empty()).map(|(old, _)| old.clone());
            let is_workload = |write: &Write| write.object().kind().purpose() == Purpose::Workload;
            if own.iter().any(|write| write.changes_selection() || is_workload(write)) {
                self.board.lock().memory.forget_awaited(&service);
            }
            let evaluation = self.guarded(|| {
                engine.evaluate(
                    self.app.with_view(Some(former_slices), |view| writes.change([view; 2], &service, own)),
                    Origin::Watch,
                )
            });
            let broken = evaluation.findings.iter().filter(|finding| finding.breaks);
            self.board.lock().memory.note(&service, broken, former_selector.as_ref(), Timestamp::now());
            pace(done).await;
        }
    }

    pub(super) fn judge(&self, key: &ServiceKey, trigger: Trigger, now: Instant) {
        let evaluation = self.audit(key, None);
        self.board.lock().update(key, &evaluation, trigger, now);
        let may_have_event =
            evaluation.findings.iter().filter(|it| it.severity > Severity::Info).chain(&evaluation.weak);
        for finding in may_have_event.filter(|_| trigger == Trigger::Survey) {
            if let Some(event) = self.app.with_view(None, |view| view.event_of(finding)) {
                self.board.lock().adopt(key, event);
            }
        }
    }
}

impl Touched {
    fn add(&mut self, view: View<'_>, namespace: &Text, write: &Write) {
        let objects = [write.old_object(), write.new_object()];
        let [old, new] = objects.map(|it| {
            it.and_then(Object::as_service).into_iter().flat_map(Service::cluster_ips).collect::<BTreeSet<_>>()
        });
        self.cluster_ips.extend(&old ^ &new);
        for object in objects.into_iter().flatten() {
            let mut add_monitor =
                |monitor: &Neighbour| _ = self.monitors.entry(monitor.key()).or_insert_with_key(|key| view.get(key));
            match object {
                Object::Neighbour(neighbour) => {
                    if neighbour.kind.purpose() == Purpose::Monitor {
                        add_monitor(neighbour);
                    }
                    self.changed.extend(view.concerned(neighbour));
                    // Its grant may have gone together with it.
                    self.nearby.extend(neighbour.named_services());
                }
                Object::Service(service) if write.changes_links() => {
                    view.monitors_of(namespace, service).for_each(|monitor| add_monitor(monitor));
                    // A slice with no label may have been meant for it.
                    let names = view.siblings(namespace, service).into_iter().cloned().chain([Text::default()]);
                    self.nearby.extend(names.map(|name| (namespace.clone(), name)));
                }
                _ => {}
            }
            self.changed.extend(object.service_name().map(|name| (namespace.clone(), name.clone())));
        }
    }
}
