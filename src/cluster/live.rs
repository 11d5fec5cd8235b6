//! Reading groups from the API server, past the cache, at a bounded rate.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use serde_json::value::RawValue;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep_until, timeout};

use super::{Cluster, Error, Resource, decode};
use crate::index::{Index, Source};
use crate::metrics::LiveRead;
use crate::model::{Kind, keys};

const DEADLINE: Duration = Duration::from_secs(1);
/// Each slot reads one group, in three requests, and then rests. That makes at most 240 requests a second.
const SLOTS: usize = 8;
const REST: Duration = Duration::from_millis(100);
/// A review that would wait behind more than this could not be answered in time anyway.
const MOST_WAITING: usize = 80;

/// The objects of one group, unparsed.
pub type RawGroup = Vec<(Kind, Box<RawValue>)>;

impl Cluster {
    pub async fn read_group(&self, namespace: &str, name: &str) -> Result<RawGroup, Error> {
        let is_label_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        // Endpoints may have a longer name than a label can hold, and an owner reference any name at all.
        let can_have_slices = name.len() <= 63 && name.bytes().all(is_label_byte);
        let one = |kind: Kind| async move {
            let found = self.get(&Resource::from(kind).within(Some(namespace)).named(name)).await?;
            Ok(found.map(|raw| (kind, raw)))
        };
        let slices = async {
            let mut slices = RawGroup::new();
            if can_have_slices {
                let query = Resource::SLICES.within(Some(namespace)).labelled(keys::SERVICE_NAME, name);
                self.list(&query, |raw| slices.push((Kind::EndpointSlice, raw.to_owned()))).await?;
            }
            Ok::<_, Error>(slices)
        };
        let (service, endpoints, slices) = tokio::try_join!(one(Kind::Service), one(Kind::Endpoints), slices)?;
        Ok(service.into_iter().chain(endpoints).chain(slices).collect())
    }
}

pub struct LiveReader {
    cluster: Cluster,
    slots: Arc<Semaphore>,
    queue: Semaphore,
}

impl LiveReader {
    pub fn new(cluster: Cluster) -> Self {
        Self { cluster, slots: Arc::new(Semaphore::new(SLOTS)), queue: Semaphore::new(MOST_WAITING) }
    }

    /// An index of just these groups.
    pub async fn read(&self, namespace: &str, names: &[&str]) -> Result<Index, LiveRead> {
        let Some(_place) = self.queue.try_acquire().ok().filter(|_| names.len() <= SLOTS) else {
            return Err(LiveRead::Timeout);
        };
        let reads = try_join_all(names.iter().map(|name| self.read_one(namespace, name)));
        let groups = timeout(DEADLINE, reads).await.map_err(|_| LiveRead::Timeout)?.map_err(|error| {
            tracing::warn!("{error}");
            LiveRead::Failed
        })?;
        let mut index = Index::default();
        for (kind, raw) in groups.into_iter().flatten() {
            index.store(decode::item(Source::Objects(kind), &raw));
        }
        Ok(index)
    }

    async fn read_one(&self, namespace: &str, name: &str) -> Result<RawGroup, Error> {
        let slot = Arc::new(Arc::clone(&self.slots).acquire_owned().await);
        // The slot is free once both the read and the rest are over, even if the review is given up.
        let (resting, until) = (Arc::clone(&slot), Instant::now() + REST);
        tokio::spawn(async move {
            sleep_until(until).await;
            drop(resting);
        });
        self.cluster.read_group(namespace, name).await
    }
}
