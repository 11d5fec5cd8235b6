//! Telling a tenant's pod that sends a review of its own from the API server.
//!
//! The API server shows no credential by default, so only the address can tell. Whatever is in doubt is taken for the
//! API server: a mistake must not take the details out of real warnings.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt as _;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::cluster::Cluster;
use crate::config::Config;

/// Addresses pass from one pod to the next.
const REMEMBERED_FOR: Duration = Duration::from_secs(60);
/// With a live read before it, the review is still answered within the shortest timeout that the chart allows.
const DEADLINE: Duration = Duration::from_millis(700);

/// The namespaces of the pods that have an address.
type CallerLookup = Shared<BoxFuture<'static, Vec<String>>>;

pub struct Callers {
    cluster: Cluster,
    lookups: Mutex<HashMap<IpAddr, (Instant, CallerLookup)>>,
    one_at_a_time: Arc<Semaphore>,
}

impl Callers {
    pub fn new(cluster: &Cluster) -> Self {
        Self { cluster: cluster.clone(), lookups: Mutex::default(), one_at_a_time: Arc::new(Semaphore::new(1)) }
    }

    /// Whether the address is a pod's, outside kube-system, the exempt namespaces and the host network.
    pub async fn is_foreign(&self, address: IpAddr, config: &Config) -> bool {
        let namespaces = tokio::time::timeout(DEADLINE, self.lookup(address.to_canonical())).await.unwrap_or_default();
        !namespaces.is_empty() && namespaces.iter().all(|it| it != "kube-system" && !config.exempts_namespace(it))
    }

    /// A lookup goes on after its review has been answered, so that a slow one still serves the next.
    fn lookup(&self, address: IpAddr) -> CallerLookup {
        let mut lookups = self.lookups.lock();
        if let Some((_, lookup)) = lookups.get(&address).filter(|(started, _)| started.elapsed() < REMEMBERED_FOR) {
            return lookup.clone();
        }
        lookups.retain(|_, (started, _)| started.elapsed() < REMEMBERED_FOR);
        let (cluster, turns) = (self.cluster.clone(), Arc::clone(&self.one_at_a_time));
        let task = tokio::spawn(tokio::time::timeout(REMEMBERED_FOR, async move {
            let _turn = turns.acquire().await;
            cluster.namespaces_of_pods_at(address).await.inspect_err(|error| tracing::debug!("{error}")).ok()
        }));
        let lookup = async { task.await.ok()?.ok()? }.map(Option::unwrap_or_default).boxed().shared();
        lookups.insert(address, (Instant::now(), lookup.clone()));
        lookup
    }
}
