//! Deciding a review: ask the engine, and ask it once more over a live read if the answer needs confirming.

use std::time::Instant;

use smallvec::SmallVec;

use super::App;
use super::live::MAX_READ;
use crate::config::is_control_plane;
use crate::engine::{Engine, Evaluation, Origin, Writes, members_to_read};
use crate::index::{Overlay, View};
use crate::model::{Fact, Finding, Gap, Group, Kind, Mode, Object, Unread, Write, Writer};
use crate::webhook::admission::{Operation, Response, Review, Subject};
use crate::webhook::metrics::{Outcome, Webhook};
use crate::webhook::mutate::{self, Change};

/// A write to one workload or referrer is followed to this many Services at most.
const MAX_SERVICES: usize = 500;
/// Once it has compared this many addresses, ports and neighbours, a review goes on to no further Service.
const MAX_SIZE: usize = 200_000;
/// Judging more addresses and ports than this can take long enough to hold up other reviews.
const HEAVY_SIZE: usize = 5000;

/// `why` stands after "because".
fn gap(why: &str) -> Gap {
    Gap::new(Unread::Everything, why)
}

fn unchecked(why: &str) -> Evaluation {
    gap(why).into()
}

#[derive(Debug)]
pub struct Answer {
    pub outcome: Outcome,
    pub response: Response,
    pub findings: Vec<Finding>,
}

impl Answer {
    /// Whether it may name stored objects or their addresses.
    pub fn has_details(&self) -> bool {
        !self.findings.is_empty() || self.outcome == Outcome::Unchecked
    }

    fn allow(review: &Review, outcome: Outcome) -> Self {
        Self { outcome, response: Response::allow(&review.uid), findings: Vec::new() }
    }

    pub fn unchecked(review: &Review, mode: Mode, why: &str) -> Self {
        Self {
            outcome: Outcome::Unchecked,
            response: Response::judged(&review.uid, mode, &unchecked(why), ""),
            findings: Vec::new(),
        }
    }
}

impl App {
    /// [`Mode::Off`] for a user or a namespace that is exempt.
    pub(super) fn mode(&self, review: &Review) -> Mode {
        if self.config.exempts_user(&review.user, &review.groups) {
            return Mode::Off;
        }
        self.config.mode_in(&review.namespace, self.cache.index().mode(&review.namespace))
    }

    pub(super) async fn answer(&self, webhook: Webhook, review: &Review, mode: Mode) -> Answer {
        #[cfg(feature = "test-hooks")]
        crate::test_hooks::trip("review", &review.name);
        if is_control_plane(&review.user) || matches!(review.subject, Subject::Foreign) {
            return Answer::allow(review, Outcome::Exempt);
        }
        match webhook {
            Webhook::Validate => self.validate(review, mode).await,
            Webhook::Mutate => Box::pin(self.mutate(review, mode)).await,
        }
    }

    async fn validate(&self, review: &Review, mode: Mode) -> Answer {
        let answer = match &review.subject {
            _ if mode == Mode::Off => Answer::allow(review, Outcome::Exempt),
            Subject::Write { write, field_manager, .. } => {
                let is_person = field_manager.as_deref().map(Writer::of) == Some(Writer::Person);
                let origin =
                    Origin::Review { mode, dry_run: review.dry_run, may_wait: self.has_standing && !is_person };
                self.judged(review, mode, self.confirmed(&review.namespace, write, origin).await)
            }
            Subject::Foreign | Subject::Unreadable => Answer::unchecked(review, mode, "it cannot read the object"),
        };
        let is_stored = !review.dry_run && answer.outcome != Outcome::Denied;
        if is_stored && review.kind == Some(Kind::Endpoints) && review.operation != Operation::Delete {
            self.metrics.endpoints_write(&review.user);
        }
        answer
    }

    fn judged(&self, review: &Review, mode: Mode, verdict: Evaluation) -> Answer {
        verdict.findings.iter().for_each(|finding| self.metrics.finding(finding));
        let outcome = match &verdict.findings[..] {
            _ if verdict.denies() => Outcome::Denied,
            _ if !verdict.gaps.is_empty() => Outcome::Unchecked,
            [] => Outcome::Allowed,
            _ => Outcome::Warned,
        };
        Answer {
            outcome,
            response: Response::judged(&review.uid, mode, &verdict, &self.config.help),
            findings: verdict.findings,
        }
    }

    pub(super) fn engine(&self) -> Engine<'_> {
        let proxy = self.cache.index().proxy();
        Engine { config: &self.config, environment: self.config.environment(self.version.get(), proxy) }
    }

    async fn confirmed(&self, namespace: &str, write: &Write, origin: Origin<'_>) -> Evaluation {
        // A new image or replica count concerns no Service.
        if write.neighbour().is_some() && !write.changes_links() {
            return Evaluation::default();
        }
        if !self.cache.in_contact() {
            return unchecked("its cache is out of contact with the API server");
        }
        let (engine, writes) = (self.engine(), Writes::new(namespace, std::slice::from_ref(write)));
        let mut cached = self.evaluate(&engine, &writes, None, origin).await;
        let read = cached.to_confirm_write(&engine, self.cache.index().view(), namespace, write);
        if read.is_empty() {
            let unread = write.new_object().and_then(Object::as_neighbour).and_then(|it| it.gap.clone());
            cached.gaps.extend(unread);
            return cached;
        }
        if read.len() > MAX_READ {
            return cached.unconfirmed(gap("its findings rest on too many objects to confirm in time"), |_| true);
        }
        let (selectors, pods_not_read) =
            (read.pods.clone(), Gap::new(Unread::Kind(Kind::Pod), "could not all be read in time"));
        let Some(live) = Box::pin(self.read_live(namespace, read, cached.denies())).await else {
            let not_confirmed = gap("it could not confirm a finding with the API server in time");
            return cached.unconfirmed(if selectors.is_empty() { not_confirmed } else { pods_not_read }, |_| true);
        };
        let confirmed = Box::pin(self.evaluate(&engine, &writes, Some(&live), origin)).await;
        // Some of a selector's pods can refute a finding, and only all of them can confirm it.
        let rests_on_pods = |finding: &Finding| finding.facts.has(Fact::Selection);
        let is_open = !selectors.is_subset(&live.read.pods) && confirmed.findings.iter().any(rests_on_pods);
        if is_open { confirmed.unconfirmed(pods_not_read, rests_on_pods) } else { confirmed }
    }

    /// The index is held for one Service at a time, and only one Service's objects are in memory.
    async fn evaluate(
        &self,
        engine: &Engine<'_>,
        writes: &Writes<'_>,
        live: Option<&Overlay>,
        origin: Origin<'_>,
    ) -> Evaluation {
        let mut services = self.with_view(live, |view| writes.services(view, true));
        services.retain(|(namespace, _), _| !self.config.exempts_namespace(namespace));
        if services.len() > MAX_SERVICES {
            return unchecked(&format!("the object concerns more than {MAX_SERVICES} Services"));
        }
        let (mut parts, mut size, started) = (SmallVec::<[_; 1]>::new(), 0, Instant::now());
        for (service, own) in services {
            let change = self.with_view(live, |view| writes.change([view; 2], &service, own));
            if size > MAX_SIZE {
                parts.push(unchecked("its Services have too many workloads and referrers"));
                break;
            }
            size += change.size();
            let Some(part) = self.heavy.run(size > HEAVY_SIZE, started, || engine.evaluate(change, origin)).await
            else {
                parts.push(unchecked("it is busy with other very large Services"));
                break;
            };
            parts.push(part);
        }
        parts.into_iter().collect()
    }

    pub(super) fn with_view<T>(&self, live: Option<&Overlay>, look: impl FnOnce(View<'_>) -> T) -> T {
        let index = self.cache.index();
        let cached = index.view();
        look(live.map_or(cached, |live| cached.with(live)))
    }

    async fn mutate(&self, review: &Review, mode: Mode) -> Answer {
        let (Subject::Write { write, metadata, field_manager }, false) =
            (&review.subject, review.namespace == "kube-system" || !review.kind.is_some_and(Kind::is_member))
        else {
            // The validating webhook is the one to say that an object cannot be read.
            return Answer::allow(review, Outcome::Exempt);
        };
        let name = write.object().service_name().map_or("", |name| name);
        let group_in = |view: View<'_>| {
            (!view.is_unreadable(&review.namespace, name)).then(|| view.group(&review.namespace, name))
        };
        let changes_over = async |group: Option<Group>| {
            let settings = mode.speaks().then_some(&self.config.mutation);
            let decide = |group: Option<Group>| {
                mutate::changes(
                    settings,
                    group.map(|group| self.engine().forecast(group)).as_ref(),
                    write,
                    field_manager.as_deref(),
                )
            };
            let size = group.as_ref().map_or(0, Group::size) + write.object().size();
            self.heavy.run(size > HEAVY_SIZE, Instant::now(), || decide(group)).await.unwrap_or_else(|| decide(None))
        };
        let in_contact = self.cache.in_contact();
        let cached = in_contact.then(|| group_in(self.cache.index().view())).flatten();
        let mut changes = changes_over(cached).await;
        if in_contact && changes.iter().any(Change::needs_confirming) {
            let members = members_to_read(self.cache.index().view(), &review.namespace, write);
            let live = self.read_live(&review.namespace, members, false).await;
            changes = changes_over(live.and_then(|live| group_in(live.index.view()))).await;
        }
        if changes.is_empty() {
            return Answer::allow(review, Outcome::Allowed);
        }
        Answer {
            outcome: Outcome::Patched,
            response: Response::patched(&review.uid, &changes, &mutate::patch(&changes, metadata)),
            findings: Vec::new(),
        }
    }
}
