//! List, then watch, for ever.
//!
//! kube's watcher would do, but that it hides the bookmarks which show that a quiet watch is alive, fails a whole list
//! for one object that it cannot decode, and resets its backoff before each list.

use std::pin::pin;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use futures_util::AsyncBufReadExt;
use kube::api::WatchParams;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Cluster, Error, Query};

const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(200))
    .with_max_delay(Duration::from_secs(8))
    .with_jitter()
    .without_max_times();

#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// Every object is about to be stored again. The listing may fail, and then it starts over.
    Listing,
    Stored(&'a RawValue),
    Deleted(&'a RawValue),
    /// Whatever has not been stored since `Listing` is gone.
    Listed,
    /// The API server has shown that the watch is alive.
    Alive,
    /// Requests are failing. This holds until the next `Listed` or `Alive`.
    Lost,
}

#[derive(Deserialize)]
struct Line<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

/// As much of an object, or of an error's Status, as the watch itself needs.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Position {
    metadata: PositionMetadata,
    code: u16,
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PositionMetadata {
    resource_version: String,
}

impl Cluster {
    /// Each watch asks to be ended after `period`. One that has gone silent is found out by not ending.
    pub async fn follow(&self, query: &Query, period: Duration, mut sink: impl FnMut(Event<'_>)) -> ! {
        let (mut version, mut failures, mut delays) = (None, 0_u32, BACKOFF.build());
        loop {
            let outcome = match &mut version {
                None => {
                    sink(Event::Listing);
                    self.list(query, |item| sink(Event::Stored(item))).await.map(|listed| {
                        tracing::debug!("listed {query}");
                        sink(Event::Listed);
                        version = Some(listed);
                    })
                }
                Some(version) => self
                    .watch(query, version, period, &mut sink)
                    .await
                    .map(|()| (failures, delays) = (0, BACKOFF.build())),
            };
            let Err(error) = outcome else { continue };
            failures = failures.saturating_add(1);
            let resumes = match error.code {
                // A server that is overloaded is not helped by a list.
                Some(code) => code == 429 || code == 503,
                // One dropped connection is routine. After more, the server may have been restored to another history.
                None => failures == 1,
            };
            version = version.filter(|_| resumes);
            if failures > 1 {
                sink(Event::Lost);
                tracing::warn!("{error}");
            } else {
                tracing::info!("{error}");
            }
            tokio::time::sleep(delays.next().unwrap_or(period)).await;
        }
    }

    async fn watch(
        &self,
        query: &Query,
        version: &mut String,
        period: Duration,
        sink: &mut impl FnMut(Event<'_>),
    ) -> Result<(), Error> {
        let action = &format!("watch {query}");
        let failed = |cause: &dyn std::fmt::Display| Error::new(action, cause, None);
        let seconds = u32::try_from(period.as_secs()).unwrap_or(u32::MAX).clamp(1, 240);
        let params = WatchParams {
            label_selector: query.labels.clone(),
            field_selector: query.fields(),
            ..WatchParams::default()
        }
        .timeout(seconds);
        let request = query.request();
        let request = if query.metadata_only() {
            request.watch_metadata(&params, version)
        } else {
            request.watch(&params, version)
        };
        let (started, period) = (Instant::now(), Duration::from_secs(seconds.into()));

        let read = async {
            let stream = self.client.request_stream(request.map_err(|error| failed(&error))?).await;
            let mut stream = pin!(stream.map_err(|error| self.explain(action, error))?);
            let mut text = String::new();
            while stream.read_line(&mut text).await.map_err(|error| failed(&error))? > 0 {
                let line: Line<'_> = serde_json::from_str(&text).map_err(|error| failed(&error))?;
                let position: Position = serde_json::from_str(line.object.get()).map_err(|error| failed(&error))?;
                match line.r#type {
                    "ADDED" | "MODIFIED" => sink(Event::Stored(line.object)),
                    "DELETED" => sink(Event::Deleted(line.object)),
                    "ERROR" => return Err(Error::new(action, position.message, Some(position.code))),
                    _ => {}
                }
                *version = position.metadata.resource_version;
                sink(Event::Alive);
                text.clear();
            }
            Ok(())
        };
        self.within(period + period / 2 + Duration::from_secs(1), action, read).await?;
        // A server that is shutting down ends each watch at once, and must not be asked again at that pace.
        if started.elapsed() < period / 2 {
            return Err(failed(&"the API server ended it early"));
        }
        sink(Event::Alive);
        Ok(())
    }
}
