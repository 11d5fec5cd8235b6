//! The reads by which a review looks past the cache, and what is counted and logged when one fails.

use std::sync::Arc;
use std::time::Duration;

use super::App;
use crate::cluster::{Cluster, Limits, SharedReads};
use crate::index::{Overlay, ReadSet};
use crate::webhook::metrics::LiveRead;

const DEADLINE: Duration = Duration::from_secs(1);
/// A review that needs more objects than this could not get them in time anyway.
pub const MAX_READ: usize = 32;

/// At most 400 requests a second.
const DENIALS: Limits = Limits { turns: 8, turns_per_namespace: 6, rest: Duration::from_millis(20) };
/// At most 200.
const OTHERS: Limits = Limits { turns: 6, turns_per_namespace: 4, rest: Duration::from_millis(30) };
/// At most 600. An answer can take 16 MiB.
const PODS: Limits = Limits { turns: 6, turns_per_namespace: 3, rest: Duration::from_millis(10) };

type Reads = SharedReads<Option<Arc<Overlay>>>;

/// Denials have turns of their own, and so have pods, which can be slow to read.
pub struct Live {
    cluster: Cluster,
    deadline: Duration,
    denials: Reads,
    others: Reads,
    pods: Reads,
}

impl Live {
    pub fn new(cluster: &Cluster) -> Self {
        let deadline = DEADLINE;
        #[cfg(feature = "test-hooks")]
        let deadline = crate::test_hooks::patience().unwrap_or(deadline);
        let [denials, others, pods] = [DENIALS, OTHERS, PODS].map(SharedReads::new);
        Self { cluster: cluster.clone(), deadline, denials, others, pods }
    }

    async fn read(&self, namespace: &str, objects: ReadSet, is_denial: bool) -> Result<Arc<Overlay>, LiveRead> {
        let reads = match objects {
            _ if !objects.pods.is_empty() => &self.pods,
            _ if is_denial => &self.denials,
            _ => &self.others,
        };
        let read = |objects: ReadSet| async move {
            self.cluster.read(objects).await.inspect_err(|error| tracing::warn!("{error}")).ok().map(Arc::new)
        };
        let answer = tokio::time::timeout(self.deadline, reads.join(namespace, objects, read)).await;
        answer.map_err(|_| LiveRead::Timeout)?.ok_or(LiveRead::Failed)
    }
}

impl App {
    /// At least these objects as they are now, or `None` if they cannot be read in time.
    pub(super) async fn read_live(&self, namespace: &str, objects: ReadSet, is_denial: bool) -> Option<Arc<Overlay>> {
        let read = Box::pin(self.live.read(namespace, objects, is_denial)).await;
        self.metrics.live_read(read.as_ref().err().copied().unwrap_or(LiveRead::Confirmed));
        read.ok()
    }
}
