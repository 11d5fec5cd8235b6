//! The loops that confirm lasting findings by a live read, and ask our Events about the weak ones.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::time::sleep;

use super::queue::Lane;
use super::tracked::Trigger;
use super::{Loops, TICK, pace};
use crate::engine::Evaluation;
use crate::index::ReadSet;
use crate::model::{Finding, ServiceKey};

/// After each request of a live read. Four loops make 200 a second at most.
const REST: Duration = Duration::from_millis(20);
const LANES: [Lane; 4] = [Lane::Fresh, Lane::Fresh, Lane::Any, Lane::Any];

impl Loops<'_> {
    pub(super) async fn keep_confirming(&self) {
        let keep_confirming = async |lane: Lane| {
            loop {
                let due = if self.is_current() { self.board.lock().take_to_confirm(lane) } else { Vec::new() };
                sleep(if due.is_empty() { TICK } else { self.confirm(&due).await }).await;
            }
        };
        join_all(LANES.map(keep_confirming)).await;
    }

    /// Returns how long to rest.
    async fn confirm(&self, services: &[ServiceKey]) -> Duration {
        let mut due = Evaluation::default();
        for (done, key) in services.iter().enumerate() {
            let Evaluation { findings, weak, withheld, .. } = self.audit(key, None);
            due.findings.extend(findings.into_iter().filter(|it| self.board.lock().awaits(key, it)));
            due.weak.extend(weak.into_iter().filter(|it| self.board.lock().awaits(key, it)));
            due.withheld.extend(withheld.into_iter().filter(|it| self.board.lock().awaits(key, it)));
            pace(done).await;
        }
        let read = self.app.with_view(None, |view| due.to_confirm_state(view, |_| true));
        let rest = REST * u32::try_from(read.requests()).unwrap_or_default();
        drop(due);
        let live = self
            .cluster
            .read(ReadSet { has_all_pages: true, ..read })
            .await
            .inspect_err(|error| tracing::warn!("{error}"))
            .ok();
        if let Some(live) = &live {
            self.board.lock().memory.recall(&live.breaks);
        }
        for (done, key) in services.iter().enumerate() {
            let Some(live) = &live else {
                self.board.lock().retry(key, Instant::now());
                continue;
            };
            let evaluation = self.audit(key, Some(live));
            let event_of = |finding: &Finding| self.app.with_view(Some(live), |view| view.event_of(finding));
            let news = self.board.lock().confirm(key, &evaluation, event_of, Instant::now());
            news.into_iter().for_each(log);
            if !live.breaks.is_empty() {
                // What a break makes certain may silence a finding that was not read.
                self.judge(key, Trigger::Survey, Instant::now());
            }
            pace(done).await;
        }
        rest
    }
}

fn log(finding: &Finding) {
    let (rule, severity, object) = (finding.rule.name(), <&str>::from(finding.severity), finding.object());
    let (kind, namespace, name) = (object.kind.name(), object.namespace.as_str(), object.name.as_str());
    let (text, fix) = (finding.message.as_str(), finding.fix_text());
    tracing::info!(rule, severity, kind, namespace, name, finding = text, fix, "standing finding");
}
