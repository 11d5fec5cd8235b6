//! A certificate that the replicas keep for themselves, in a Secret.
//!
//! There is no leader. Every replica takes the same steps, and the Secret's resource version decides whose write counts.

use std::time::{Duration, Instant};

use anyhow::Context as _;
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use futures_util::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::Identity;
use super::authority::{Authority, Material};
use crate::cluster::{self, Cluster, Event, Query};

const WATCH_PERIOD: Duration = Duration::from_secs(60);
/// The least time between two rounds, in case something else keeps undoing our writes.
const PAUSE: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_secs(3);

pub struct Managed {
    secret: Query,
    configurations: Vec<Query>,
    authority: Authority,
}

#[derive(Default)]
struct Memory {
    /// What refills the Secret when it is wiped, as `helm upgrade --force` does.
    material: Option<Material>,
    /// Since when every webhook configuration has been seen to hold that material's bundle.
    injected: Option<Instant>,
}

impl Managed {
    pub fn new(secret: Query, configurations: Vec<Query>, name: String, lifetime: Duration) -> Self {
        Self { secret, configurations, authority: Authority { name, lifetime } }
    }

    /// How long every API server is given to pick up a new bundle.
    fn settling_time(&self) -> Duration {
        (self.authority.lifetime / 10).min(Duration::from_secs(60))
    }

    /// Never returns.
    pub async fn run(&self, cluster: &Cluster, identity: &Identity) {
        let changed = Notify::new();
        let wake = |event: Event<'_>| {
            if matches!(event, Event::Stored(_)) {
                changed.notify_one();
            }
        };
        let watches = [&self.secret]
            .into_iter()
            .chain(&self.configurations)
            .map(|query| cluster.follow(query, WATCH_PERIOD, wake));
        let rounds = async {
            let mut memory = Memory::default();
            loop {
                let wait = match self.round(cluster, identity, &mut memory).await {
                    Ok(()) => self.settling_time() / 2,
                    Err(error) if error.downcast_ref().is_some_and(cluster::Error::is_conflict) => Duration::ZERO,
                    Err(error) => {
                        tracing::warn!("{error:#}");
                        RETRY
                    }
                };
                tokio::time::sleep(PAUSE).await;
                let _ = tokio::time::timeout(wait, changed.notified()).await;
            }
        };
        tokio::join!(join_all(watches), rounds);
    }

    async fn round(&self, cluster: &Cluster, identity: &Identity, memory: &mut Memory) -> anyhow::Result<()> {
        let secret: Option<Secret> = cluster.get(&self.secret).await?;
        let stored = secret.as_ref().and_then(|secret| Material::read(secret.data.as_ref()?));
        let settled = memory.injected.is_some_and(|since| since.elapsed() >= self.settling_time());
        let trusted = memory.material.as_ref().filter(|_| settled).map(|material| material.bundle.as_slice());
        let candidates = stored.iter().chain(&memory.material).cloned();
        let wanted =
            self.authority.advance(candidates, trusted, Timestamp::now()).context("cannot make a certificate")?;

        if stored.as_ref() != Some(&wanted) {
            let Some(mut secret) = secret else {
                // With no Secret to agree through, keep to the certificate in use, and keep it trusted.
                if let Some(material) = &memory.material {
                    self.inject(cluster, &material.bundle).await?;
                }
                anyhow::bail!("{} does not exist; create it empty, as the chart does", self.secret);
            };
            wanted.write(secret.data.get_or_insert_default());
            cluster.replace(&self.secret, &secret).await?;
            tracing::info!(rotating = wanted.next.is_some(), "wrote {}", self.secret);
        }
        let same_bundle = memory.material.replace(wanted.clone()).is_some_and(|last| last.bundle == wanted.bundle);
        let since = memory.injected.take().filter(|_| same_bundle);
        // The bundle comes first, but a replica that cannot inject it still serves: another may have.
        let patched = self.inject(cluster, &wanted.bundle).await;
        identity.load(&wanted.serving)?;
        memory.injected = Some(if patched? { None } else { since }.unwrap_or_else(Instant::now));
        Ok(())
    }

    /// Says whether any configuration lacked the bundle.
    async fn inject(&self, cluster: &Cluster, bundle: &[u8]) -> Result<bool, cluster::Error> {
        let bundle = BASE64_STANDARD.encode(bundle);
        let outcomes = join_all(self.configurations.iter().map(|query| inject_into(cluster, query, &bundle))).await;
        outcomes.into_iter().try_fold(false, |any, patched| Ok(patched? || any))
    }
}

/// A configuration that does not exist yet will wake us when it does.
async fn inject_into(cluster: &Cluster, query: &Query, bundle: &str) -> Result<bool, cluster::Error> {
    let configuration = cluster.get::<Value>(query).await?.unwrap_or_default();
    let webhooks = configuration["webhooks"].as_array().map(Vec::as_slice).unwrap_or_default();
    if webhooks.iter().all(|webhook| webhook["clientConfig"]["caBundle"] == bundle) {
        return Ok(false);
    }
    let webhooks: Vec<_> =
        webhooks.iter().map(|webhook| json!({"name": webhook["name"], "clientConfig": {"caBundle": bundle}})).collect();
    let version = &configuration["metadata"]["resourceVersion"];
    cluster.patch(query, &json!({"metadata": {"resourceVersion": version}, "webhooks": webhooks})).await?;
    tracing::info!("put the CA bundle in {query}");
    Ok(true)
}
