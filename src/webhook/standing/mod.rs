//! Standing findings: the audit, kept up to date, and shown in Events and gauges.
//!
//! ```text
//! watches → writes → evaluate → breaks ┐
//!         → Services → evaluate ───────┴→ board ─ after the delay → live read ─┬─ gauges, log
//!                                                                              └─ outbox → Events
//! ```
//!
//! Judging, confirming and writing Events are separate loops, so a slow API server holds up only the one that waits for
//! it. All run beside the cache, on its thread, and hold the index for one Service at a time. So they delay no review.

mod board;
mod confirm;
mod events;
mod judge;
mod memory;
mod note;
mod outbox;
mod queue;
mod start_up;
#[cfg(test)]
mod tests;
mod tracked;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;

use self::board::Board;
use self::start_up::StartUps;
use super::App;
use crate::cluster::Cluster;
use crate::engine::{Evaluation, Origin, ServiceChange};
use crate::index::{Overlay, View};
use crate::model::{Backend, Fact, Mode, ServiceKey};
use crate::rules::Scope;

const TICK: Duration = Duration::from_millis(250);
/// Other work on this thread gets its turn after this many.
const SERVICES_PER_TURN: usize = 64;

struct Loops<'a> {
    app: &'a App,
    cluster: &'a Cluster,
    board: Mutex<Board>,
    start_ups: Mutex<StartUps>,
}

/// Never returns.
pub async fn run(app: &App, cluster: &Cluster, delay: Duration) {
    let loops =
        Loops { app, cluster, board: Mutex::new(Board::new(delay)), start_ups: Mutex::new(StartUps::new(delay)) };
    tokio::join!(loops.keep_judging(), loops.keep_confirming(), loops.keep_writing());
}

impl Loops<'_> {
    /// Out of contact, the gauges stay as they were, and no Event is written.
    fn is_current(&self) -> bool {
        self.app.cache.in_contact() && self.app.cache.is_ready()
    }

    fn mode(&self, namespace: &str) -> Mode {
        self.app.config.mode_in(namespace, self.app.cache.index().mode(namespace))
    }

    /// What `audit` would say of one Service, unless that is only that it has yet to start.
    fn audit(&self, key @ (namespace, name): &ServiceKey, live: Option<&Overlay>) -> Evaluation {
        if self.mode(namespace) == Mode::Off {
            return Evaluation::default();
        }
        let mut evaluation = self.guarded(|| {
            let change = self.app.with_view(live, |view| ServiceChange::none(view, namespace, name));
            self.app.engine().evaluate(change, Origin::State(self.board.lock().memory.breaks()))
        });
        if self.app.with_view(live, |view| self.is_starting(view, key, live)) {
            evaluation.withhold(|finding| finding.facts.has(Fact::PastStartUp));
        }
        evaluation
    }

    /// Our Event shows that another replica has seen it start.
    fn is_starting(&self, view: View<'_>, key @ (namespace, name): &ServiceKey, live: Option<&Overlay>) -> bool {
        let Some(service) = view.service(namespace, name).filter(|it| it.selects_pods()) else { return false };
        let has_started = || {
            let mut events = live.into_iter().flat_map(|live| &live.events);
            events.any(|id| id.uid == service.meta.uid && id.rule.rule().scope == Scope::Workloads)
                || view.group(namespace, name).slices.iter().any(|slice| slice.backends.iter().any(Backend::is_ready))
        };
        self.start_ups.lock().is_starting(key, service, has_started, Timestamp::now())
    }

    /// One object that trips a bug must not stop every replica in turn.
    fn guarded(&self, evaluate: impl FnOnce() -> Evaluation) -> Evaluation {
        catch_unwind(AssertUnwindSafe(evaluate)).inspect_err(|_| _ = self.app.metrics.panics.inc()).unwrap_or_default()
    }
}

/// Lets other work on this thread have its turn now and then.
async fn pace(done: usize) {
    if done % SERVICES_PER_TURN == SERVICES_PER_TURN - 1 {
        tokio::task::yield_now().await;
    }
}
