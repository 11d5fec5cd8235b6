//! A certificate that the replicas keep for themselves, in a Secret.
//!
//! There is no leader. Every replica takes the same steps, and the Secret's resource version decides whose write counts.

use std::time::{Duration, Instant};

use anyhow::Context as _;
use jiff::Timestamp;
use tokio::sync::Notify;

use super::identity::Identity;
use super::issuer::{Certificates, Issuer};
use crate::cluster::{self, CertificateObjects, Cluster};

/// The least time between two reconciles, in case something else keeps undoing our writes.
const MIN_INTERVAL: Duration = Duration::from_millis(200);
const RETRY_DELAY: Duration = Duration::from_secs(3);

pub struct Managed {
    objects: CertificateObjects,
    issuer: Issuer,
}

/// What one reconcile leaves for the next.
#[derive(Default)]
struct State {
    /// What refills the Secret when it is wiped, as `helm upgrade --force` does.
    certificates: Option<Certificates>,
    /// Since when every webhook configuration has been seen to hold their CA bundle.
    injected_at: Option<Instant>,
}

impl Managed {
    pub fn new(objects: CertificateObjects, dns_name: String, lifetime: Duration) -> Self {
        Self { objects, issuer: Issuer { dns_name, lifetime } }
    }

    /// How long every API server is given to pick up a new bundle.
    fn propagation_time(&self) -> Duration {
        (self.issuer.lifetime / 10).min(Duration::from_secs(60))
    }

    /// Never returns.
    pub async fn run(&self, cluster: &Cluster, identity: &Identity) {
        let changed = Notify::new();
        let reconciles = async {
            let mut state = State::default();
            loop {
                let wait = match Box::pin(self.reconcile(cluster, identity, &mut state)).await {
                    Ok(()) => self.propagation_time() / 2,
                    Err(error) if error.downcast_ref().is_some_and(cluster::Error::is_conflict) => Duration::ZERO,
                    Err(error) => {
                        tracing::warn!("{error:#}");
                        RETRY_DELAY
                    }
                };
                tokio::time::sleep(MIN_INTERVAL).await;
                let _ = tokio::time::timeout(wait, changed.notified()).await;
            }
        };
        tokio::join!(self.objects.watch(cluster, || changed.notify_one()), reconciles);
    }

    async fn reconcile(&self, cluster: &Cluster, identity: &Identity, state: &mut State) -> anyhow::Result<()> {
        let secret = self.objects.get_secret(cluster).await?;
        let stored = secret.as_ref().and_then(|secret| Certificates::read(secret.data.as_ref()?));
        let has_propagated = state.injected_at.is_some_and(|since| since.elapsed() >= self.propagation_time());
        let trusted = state.certificates.as_ref().filter(|_| has_propagated).map(|last| last.bundle.as_slice());
        let (candidates, now) = (stored.iter().chain(&state.certificates).cloned(), Timestamp::now());
        let wanted = self.issuer.advance(candidates, trusted, now).context("cannot make a certificate")?;

        if stored.as_ref() != Some(&wanted) {
            let name = self.objects.secret_query();
            let Some(mut secret) = secret else {
                // With no Secret to agree through, keep to the certificate in use, and keep it trusted.
                if let Some(last) = &state.certificates {
                    self.objects.inject_ca_bundle(cluster, &last.bundle).await?;
                }
                anyhow::bail!("{name} does not exist; create it empty, as the chart does");
            };
            if let Some(Err(error)) = stored.map(|stored| self.issuer.verify(&stored.serving, &stored.bundle, now)) {
                tracing::warn!("replacing the certificate in {name}: {error:#}");
            }
            wanted.write(secret.data.get_or_insert_default());
            self.objects.update_secret(cluster, &secret).await?;
            tracing::info!(rotating = wanted.next.is_some(), "wrote {name}");
        }
        let same_bundle = state.certificates.replace(wanted.clone()).is_some_and(|last| last.bundle == wanted.bundle);
        let since = state.injected_at.take().filter(|_| same_bundle);
        // The bundle comes first, but a replica that cannot inject it still serves: another may have.
        let patched = self.objects.inject_ca_bundle(cluster, &wanted.bundle).await;
        identity.load(&wanted.serving)?;
        state.injected_at = Some(if patched? { None } else { since }.unwrap_or_else(Instant::now));
        Ok(())
    }
}
