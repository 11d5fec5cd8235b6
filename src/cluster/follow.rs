//! List, then watch, for ever.
//!
//! kube's watcher would do, but that it hides the bookmarks which show that a quiet watch is alive, fails a whole list
//! for one object that it cannot decode, and resets its backoff before each list.
//!
//! A quiet watch and a dead one look the same: the API server sends a bookmark only once a minute, and none at all with
//! its watch cache off. So a watch that has been quiet for too long gets a *probe*: a second watch from the same
//! resource version, which the server ends after a second. If that ends with no event, nothing has been missed.

use std::fmt::Display;
use std::pin::pin;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures_util::{AsyncBufRead, AsyncBufReadExt as _, StreamExt as _};
use kube::api::WatchParams;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::api::Cause;
use super::load::ListStatus;
use super::{Cluster, Error, Query};

const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(200))
    .with_max_delay(Duration::from_secs(8))
    .with_jitter()
    .without_max_times();

/// client-go's are of 5 to 10 minutes.
const WATCH_LENGTH: Duration = Duration::from_secs(450);
const PROBE_LENGTH: Duration = Duration::from_secs(1);
/// Load balancers close idle connections, so after this long the end of a watch is routine. A server that is shutting
/// down ends each watch at once, and must not be asked again at that pace.
const MIN_WATCH_LENGTH: Duration = Duration::from_secs(10);
/// How late the server may be in starting or ending a watch.
const MAX_DELAY: Duration = Duration::from_secs(30);
/// How often a kind that is missing or forbidden is tried again, unless twice `stale_after` is less.
const RETRY_INTERVAL: Duration = Duration::from_secs(180);
/// An operator installs its CRDs one after another, and each takes a moment to be served.
const CRD_DELAY: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// Every object is about to be stored again. The listing may fail, and then it starts over.
    Listing,
    Stored(&'a RawValue),
    Deleted(&'a RawValue),
    /// Whatever has not been stored since `Listing` is gone.
    Listed,
    /// The API server has shown that no change has been missed.
    Alive,
    /// Requests are failing. This holds until the next `Listed` or `Alive`.
    Lost,
    /// The kind is not installed, or may not be listed and watched. Nothing is known of its objects.
    Unavailable(ListStatus),
}

#[derive(Deserialize)]
struct WatchEvent<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

/// As much of an object as the watch itself needs.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Summary {
    metadata: SummaryMetadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SummaryMetadata {
    resource_version: String,
}

impl Error {
    /// The server is slow or throttles us, so a list would add to its load. Running out of time counts, since the time
    /// may have gone on waiting as `Retry-After` asked.
    fn is_overload(&self) -> bool {
        matches!(self.code(), Some(429 | 503)) || matches!(self.cause, Cause::NoAnswer { .. })
    }
}

/// How far the sink has been brought.
struct Progress {
    resource_version: String,
    /// When that was last known to be current. `None` after a failure.
    confirmed_at: Option<Instant>,
}

impl Cluster {
    /// While the API server answers, `sink` gets `Listed` or `Alive` at least once in every `stale_after`.
    pub async fn follow(&self, query: &Query, stale_after: Duration, sink: impl FnMut(Event<'_>)) -> ! {
        self.follow_any(std::slice::from_ref(query), stale_after, None, sink).await
    }

    /// Follows a kind that may be missing or forbidden, in whichever of these versions the cluster serves.
    pub async fn follow_optional(
        &self,
        versions: &[Query],
        stale_after: Duration,
        kinds_changed: &Notify,
        sink: impl FnMut(Event<'_>),
    ) -> ! {
        self.follow_any(versions, stale_after, Some(kinds_changed), sink).await
    }

    async fn follow_any(
        &self,
        versions: &[Query],
        stale_after: Duration,
        optional: Option<&Notify>,
        mut sink: impl FnMut(Event<'_>),
    ) -> ! {
        let mut watcher =
            Watcher { cluster: self, query: &versions[0], stale_after, action: format!("watch {}", versions[0]) };
        let (mut progress, mut failures, mut delays) = (None, 0_u32, BACKOFF.build());
        loop {
            let outcome = match &mut progress {
                None => watcher.list(versions, optional, &mut sink).await.map(|listed| progress = listed),
                Some(progress) => {
                    let (before, opened_at) = (progress.confirmed_at, Instant::now());
                    let outcome = watcher.watch(progress, &mut sink).await;
                    // A watch that expires after a quiet while has worked, even if no bookmark has shown that yet.
                    let has_expired = outcome.as_ref().is_err_and(|error| error.code() == Some(410));
                    let has_lasted = has_expired && opened_at.elapsed() >= MIN_WATCH_LENGTH;
                    if outcome.is_ok() || has_lasted || progress.confirmed_at > before {
                        (failures, delays) = (0, BACKOFF.build());
                    }
                    outcome
                }
            };
            let Err(error) = outcome else { continue };
            if let Some(last) = progress.take_if(|_| optional.is_some() && error.is_forbidden()) {
                sink(Event::Unavailable(ListStatus::Forbidden));
                watcher.wait_for_permission(&last.resource_version).await;
                (failures, delays) = (0, BACKOFF.build());
                continue;
            }
            failures = failures.saturating_add(1);
            // One dropped connection is routine. After more, the server may have been restored to another history.
            let resumes = error.is_overload() || (error.code().is_none() && failures == 1);
            progress = progress.filter(|_| resumes).map(|progress| Progress { confirmed_at: None, ..progress });
            let delay = delays.next().unwrap_or(MAX_DELAY);
            if failures > 1 {
                sink(Event::Lost);
                tracing::warn!(retry_in_ms = delay.as_millis(), "{error}");
            } else {
                tracing::info!(retry_in_ms = delay.as_millis(), "{error}");
            }
            sleep(delay).await;
        }
    }
}

struct Watcher<'a> {
    cluster: &'a Cluster,
    query: &'a Query,
    stale_after: Duration,
    action: String,
}

impl<'a> Watcher<'a> {
    /// `None`, after a wait, for an optional kind that is not to be had.
    async fn list(
        &mut self,
        versions: &'a [Query],
        optional: Option<&Notify>,
        sink: &mut impl FnMut(Event<'_>),
    ) -> Result<Option<Progress>, Error> {
        sink(Event::Listing);
        let resource_version = match optional.map(Notify::notified) {
            None => self.cluster.list(self.query, |item| sink(Event::Stored(item))).await?,
            Some(kinds_changed) => match self.cluster.list_served(versions, |item| sink(Event::Stored(item))).await? {
                Ok((served, resource_version)) => {
                    self.query = served;
                    resource_version
                }
                Err(status) => {
                    sink(Event::Unavailable(status));
                    let _ = timeout(self.retry_interval(), kinds_changed).await;
                    sleep(CRD_DELAY).await;
                    return Ok(None);
                }
            },
        };
        tracing::debug!("listed {}", self.query);
        sink(Event::Listed);
        Ok(Some(Progress { resource_version, confirmed_at: Some(Instant::now()) }))
    }

    async fn watch(&self, progress: &mut Progress, sink: &mut impl FnMut(Event<'_>)) -> Result<(), Error> {
        let stream = self.within(MAX_DELAY, self.open(&progress.resource_version, WATCH_LENGTH)).await?;
        let (mut lines, opened_at) = (pin!(stream.lines()), Instant::now());
        let mut overdue = pin!(sleep(WATCH_LENGTH + MAX_DELAY));
        loop {
            let probe = async {
                if let Some(confirmed_at) = progress.confirmed_at {
                    sleep_until(confirmed_at + quiet_time_before_probe(self.stale_after)).await;
                }
                self.within(
                    PROBE_LENGTH * 2 + MAX_DELAY.min(self.stale_after / 4),
                    self.probe(&progress.resource_version),
                )
                .await
            };
            tokio::select! {
                biased;
                line = lines.next() => match line {
                    Some(Ok(line)) => {
                        let (event, resource_version) = self.parse(&line)?;
                        event.into_iter().for_each(&mut *sink);
                        progress.resource_version = resource_version;
                    }
                    _ if opened_at.elapsed() >= MIN_WATCH_LENGTH => return Ok(()),
                    Some(Err(error)) => return Err(self.error(error)),
                    None => return Err(self.error("the API server ended it early")),
                },
                () = &mut overdue => return Ok(()),
                outcome = probe => outcome?,
            }
            progress.confirmed_at = Some(Instant::now());
            sink(Event::Alive);
        }
    }

    fn retry_interval(&self) -> Duration {
        RETRY_INTERVAL.min(self.stale_after * 2)
    }

    /// A kind that may be listed and not watched is not listed again: its objects would be out of date at once.
    async fn wait_for_permission(&self, resource_version: &str) {
        loop {
            sleep(self.retry_interval()).await;
            let opened = self.within(MAX_DELAY, self.open(resource_version, PROBE_LENGTH)).await;
            if !opened.is_err_and(|error| error.is_forbidden()) {
                return;
            }
        }
    }

    /// Succeeds if nothing has changed since `resource_version`.
    async fn probe(&self, resource_version: &str) -> Result<(), Error> {
        let asked_at = Instant::now();
        let mut lines = pin!(self.open(resource_version, PROBE_LENGTH).await?.lines());
        while let Some(line) = lines.next().await {
            if self.parse(&line.map_err(|error| self.error(error))?)?.0.is_some() {
                // The change may be brand new. If so, the real watch now delivers it, and that cancels the probe.
                sleep(PROBE_LENGTH).await;
                return Err(self.error("it has gone silent, and missed a change"));
            }
        }
        if asked_at.elapsed() < PROBE_LENGTH / 2 { Err(self.error("the API server ended it early")) } else { Ok(()) }
    }

    async fn open(&self, resource_version: &str, length: Duration) -> Result<impl AsyncBufRead + use<>, Error> {
        let params = WatchParams {
            label_selector: self.query.labels.clone(),
            field_selector: self.query.fields(),
            timeout: length.as_secs().try_into().ok(),
            ..WatchParams::default()
        };
        let request = if self.query.metadata_only {
            self.query.request().watch_metadata(&params, resource_version)
        } else {
            self.query.request().watch(&params, resource_version)
        };
        let stream = self.cluster.client.request_stream(request.map_err(|error| self.error(error))?).await;
        stream.map_err(|error| self.cluster.explain(&self.action, error))
    }

    /// The change in a line, which a bookmark lacks, and its resource version.
    fn parse<'l>(&self, line: &'l str) -> Result<(Option<Event<'l>>, String), Error> {
        let WatchEvent { r#type, object } = serde_json::from_str(line).map_err(|error| self.error(error))?;
        let summary: Summary = serde_json::from_str(object.get()).map_err(|error| self.error(error))?;
        let event = match r#type {
            "ADDED" | "MODIFIED" => Some(Event::Stored(object)),
            "DELETED" => Some(Event::Deleted(object)),
            "ERROR" => {
                let status = serde_json::from_str(object.get()).map_err(|error| self.error(error))?;
                return Err(Error::new(&self.action, Cause::Status(status)));
            }
            _ => None,
        };
        Ok((event, summary.metadata.resource_version))
    }

    async fn within<T>(&self, limit: Duration, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        timeout(limit, work).await.map_err(|_| self.cluster.no_answer(&self.action, limit))?
    }

    fn error(&self, cause: impl Display) -> Error {
        Error::connection(&self.action, cause)
    }
}

/// A probe then ends with a quarter of the time to spare. From a `stale_after` of 90 s, bookmarks come sooner.
fn quiet_time_before_probe(stale_after: Duration) -> Duration {
    (stale_after * 3 / 4).saturating_sub(PROBE_LENGTH)
}
