//! The loops that write, renew and resolve the Events of standing findings.

use std::cell::Cell;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use k8s_openapi::jiff::Timestamp;
use tokio::time::sleep;

use super::outbox::Task;
use super::queue::Lane;
use super::tracked::RENEWAL;
use super::{Loops, TICK, note};
use crate::cluster::Error;
use crate::model::EventId;

const LANES: [Lane; 3] = [Lane::Fresh, Lane::Fresh, Lane::Any];
const REST: Duration = Duration::from_millis(20);
/// Events may be forbidden for good.
const REST_AFTER_FAILURE: Duration = Duration::from_secs(2);
/// How often a failure that goes on is logged.
const LOG_INTERVAL: Duration = Duration::from_secs(3600);

impl Loops<'_> {
    pub(super) async fn keep_writing(&self) {
        let instance =
            std::env::var("POD_NAME").ok().filter(|name| !name.is_empty()).unwrap_or_else(|| "sliceguard".into());
        // The HTTP status and the time of the last failure that was logged, unless a write has succeeded since.
        let logged = Cell::new(None::<(Option<u16>, Instant)>);
        let keep_writing = async |lane: Lane| {
            loop {
                let due = self.is_current().then(|| self.board.lock().outbox.take(lane)).flatten();
                let Some((id, priority, task)) = due else {
                    sleep(TICK).await;
                    continue;
                };
                let failure =
                    self.write(&id, &task, priority.since, &instance).await.err().filter(|it| !it.is_namespace_gone());
                self.board.lock().outbox.finish(id, &task, failure.is_none());
                match &failure {
                    None => logged.set(None),
                    Some(error)
                        if logged
                            .get()
                            .is_some_and(|(code, at)| code == error.code() && at.elapsed() < LOG_INTERVAL) => {}
                    Some(error) => {
                        tracing::warn!("{error}");
                        logged.set(Some((error.code(), Instant::now())));
                    }
                }
                sleep(if failure.is_none() { REST } else { REST_AFTER_FAILURE }).await;
            }
        };
        join_all(LANES.map(keep_writing)).await;
    }

    async fn write(&self, id: &EventId, task: &Task, since: Instant, instance: &str) -> Result<(), Error> {
        let (speaks, now) = (|namespace: &str| self.mode(namespace).speaks(), Timestamp::now());
        match task {
            _ if !speaks(&id.regarding.namespace) => Ok(()),
            Task::Warn { finding, .. } if !speaks(&finding.namespace) => Ok(()),
            Task::Warn { finding, breaks } => {
                let event = note::warning(id, finding, breaks, &self.app.config.help, instance);
                self.cluster.record_event(&event, now - since.elapsed().min(RENEWAL)).await
            }
            Task::Resolve => self.cluster.resolve_event(note::resolved(id, instance)).await,
        }
    }
}
