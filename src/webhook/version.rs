//! The API server's version, which decides what its controllers do with pods.

use std::time::Duration;

use parking_lot::RwLock;

use crate::cluster::Cluster;
use crate::model::KubernetesVersion;

/// A control plane is upgraded under a running webhook.
const INTERVAL: Duration = Duration::from_secs(600);
const RETRY: Duration = Duration::from_secs(30);

#[derive(Debug, Default)]
pub struct Version(RwLock<Option<KubernetesVersion>>);

impl Version {
    pub fn get(&self) -> Option<KubernetesVersion> {
        *self.0.read()
    }

    pub async fn follow(&self, cluster: &Cluster) -> ! {
        loop {
            let read = cluster.version().await;
            match &read {
                Ok(version) => *self.0.write() = Some(version.number()),
                // The cache reports a cluster that cannot be reached.
                Err(error) => tracing::debug!("{error}"),
            }
            tokio::time::sleep(if read.is_ok() { INTERVAL } else { RETRY }).await;
        }
    }
}
