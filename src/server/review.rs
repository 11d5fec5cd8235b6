//! Deciding a review: ask the engine, and ask it once more over a live read if the answer needs confirming.

use super::App;
use crate::admission::{Operation, Response, Review, Subject};
use crate::config::is_control_plane;
use crate::engine::{Judge, Request, Unchecked, Verdict};
use crate::index::{Overlay, View};
use crate::metrics::{Outcome, Webhook};
use crate::model::{Fact, Finding, Group, Kind, Mode};
use crate::mutate::{self, Change};

/// Judging more addresses and ports than this can take long enough to hold up other reviews.
const HEAVY_SIZE: usize = 5000;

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

    pub fn unchecked(review: &Review, mode: Mode, why: Unchecked) -> Self {
        Self {
            outcome: Outcome::Unchecked,
            response: Response::unchecked(&review.uid, mode, why),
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
            Subject::Write { request, .. } => match self.verdict(request, mode).await {
                Ok(verdict) => self.judged(review, mode, verdict),
                Err(why) => Answer::unchecked(review, mode, why),
            },
            Subject::Foreign | Subject::Unreadable => Answer::unchecked(review, mode, Unchecked::UnreadableObject),
        };
        let is_stored = !review.dry_run && answer.outcome != Outcome::Denied;
        if is_stored && review.kind == Some(Kind::Endpoints) && review.operation != Operation::Delete {
            self.metrics.endpoints_write(&review.user);
        }
        answer
    }

    fn judged(&self, review: &Review, mode: Mode, verdict: Verdict) -> Answer {
        verdict.findings.iter().for_each(|finding| self.metrics.finding(finding));
        let outcome = match &verdict.findings[..] {
            _ if verdict.denies() => Outcome::Denied,
            _ if verdict.unchecked.is_some() => Outcome::Unchecked,
            [] => Outcome::Allowed,
            _ => Outcome::Warned,
        };
        Answer {
            outcome,
            response: Response::judged(&review.uid, mode, &verdict, &self.config.help),
            findings: verdict.findings,
        }
    }

    pub(super) fn judge(&self) -> Judge<'_> {
        let proxy = self.cache.index().proxy();
        Judge { config: &self.config, environment: self.config.environment(self.version.get(), proxy) }
    }

    async fn verdict(&self, request: &Request, mode: Mode) -> Result<Verdict, Unchecked> {
        if !request.concerns_a_service() {
            return Ok(Verdict::default());
        }
        if !self.cache.in_contact() {
            return Err(Unchecked::NoContact);
        }
        let cached = self.verdict_over(None, request, mode).await?;
        let judge = self.judge();
        let scope = request.to_read(self.cache.index().view(), &cached, &judge);
        if scope.is_empty() {
            return Ok(cached);
        }
        let selectors = scope.pods.clone();
        let Some(live) = self.read_live(&request.namespace, scope, cached.denies()).await else {
            let why = if selectors.is_empty() { Unchecked::NotConfirmed } else { Unchecked::PodsNotRead };
            return Ok(cached.unconfirmed(why, |_| true));
        };
        let verdict = Box::pin(self.verdict_over(Some(&live), request, mode)).await?;
        // Some of a selector's pods can refute a finding, and only all of them can confirm it.
        let rests_on_pods = |finding: &Finding| finding.facts.has(Fact::Selection);
        let is_open = !selectors.is_subset(&live.scope.pods) && verdict.findings.iter().any(rests_on_pods);
        Ok(if is_open { verdict.unconfirmed(Unchecked::PodsNotRead, rests_on_pods) } else { verdict })
    }

    async fn verdict_over(&self, live: Option<&Overlay>, request: &Request, mode: Mode) -> Result<Verdict, Unchecked> {
        let (batch, unchecked) = {
            let index = self.cache.index();
            let cached = index.view();
            let view = live.map_or(cached, |live| cached.with(live));
            (request.batch(view)?, request.blind_spot(view))
        };
        let is_heavy = batch.size() > HEAVY_SIZE;
        let verdict = self.heavy.run(is_heavy, || request.verdict(batch, &self.judge(), mode, self.has_standing)).await;
        Ok(Verdict { unchecked, ..verdict.ok_or(Unchecked::Busy)? })
    }

    async fn mutate(&self, review: &Review, mode: Mode) -> Answer {
        let (Subject::Write { request, metadata, field_manager }, false) =
            (&review.subject, review.namespace == "kube-system" || !review.kind.is_some_and(Kind::is_member))
        else {
            // The validating webhook is the one to say that an object cannot be read.
            return Answer::allow(review, Outcome::Exempt);
        };
        let name = request.write.object().service_name().map_or("", |name| name);
        let group_in = |view: View<'_>| {
            (!view.is_unreadable(&request.namespace, name)).then(|| view.group(&request.namespace, name))
        };
        let changes_over = async |group: Option<Group>| {
            let settings = mode.speaks().then_some(&self.config.mutation);
            let decide = |group: Option<Group>| {
                mutate::changes(
                    settings,
                    group.map(|group| self.judge().forecast(group)).as_ref(),
                    &request.write,
                    field_manager.as_deref(),
                )
            };
            let size = group.as_ref().map_or(0, Group::size) + request.write.object().size();
            self.heavy.run(size > HEAVY_SIZE, || decide(group)).await.unwrap_or_else(|| decide(None))
        };
        let in_contact = self.cache.in_contact();
        let cached = in_contact.then(|| group_in(self.cache.index().view())).flatten();
        let mut changes = changes_over(cached).await;
        if in_contact && changes.iter().any(Change::needs_confirming) {
            let scope = request.members(self.cache.index().view());
            let live = self.read_live(&request.namespace, scope, false).await;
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
