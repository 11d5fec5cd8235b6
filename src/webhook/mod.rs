//! The webhook and admin servers, from start to drain.

mod admin;
pub mod admission;
mod body;
mod cache;
mod callers;
mod changes;
mod heavy_work;
mod listener;
mod live;
mod metrics;
pub mod mutate;
mod review;
mod review_log;
mod routes;
mod standing;
pub mod tls;
mod version;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context as _, bail};

use self::cache::Cache;
pub use self::listener::ListenAddress;
use self::listener::Listener;
use crate::cluster::Cluster;
use crate::config::Config;
use crate::webhook::metrics::Metrics;
use crate::webhook::tls::{Clients, Files, Identity, Managed};

const DRAIN_LIMIT: Duration = Duration::from_secs(10);

pub enum Certificate {
    Files(Files),
    Managed(Managed),
}

pub struct Settings {
    pub listen: ListenAddress,
    pub admin_listen: ListenAddress,
    pub certificate: Certificate,
    pub clients: Clients,
    /// Whether a tenant's pod is answered without the names and addresses of stored objects.
    pub checks_callers: bool,
    pub stale_after: Duration,
    /// How long a finding has to stand to be shown, or `None` to show none.
    pub standing_after: Option<Duration>,
}

/// What the handlers share.
struct App {
    config: Config,
    cache: Cache,
    version: version::Version,
    live: live::Live,
    callers: Option<callers::Callers>,
    identity: Arc<Identity>,
    metrics: Metrics,
    bodies: body::Budget,
    heavy: heavy_work::HeavyWork,
    log: review_log::ReviewLog,
    has_standing: bool,
    stopping: AtomicBool,
}

/// `stop_signal` gives how long to go on serving.
pub async fn run(
    settings: Settings,
    config: Config,
    cluster: Cluster,
    stop_signal: impl Future<Output = Duration> + Send + 'static,
) -> anyhow::Result<()> {
    let identity = Arc::new(Identity::new(settings.clients));
    let mut listener = Listener::bind(&settings.listen, Some(Arc::clone(&identity)))?;
    let mut admin_listener = Listener::bind(&settings.admin_listen, None)?;
    match &settings.certificate {
        Certificate::Files(files) => files.load(&identity)?,
        Certificate::Managed(_) => identity.check_clients()?,
    }
    tracing::info!(version = env!("CARGO_PKG_VERSION"), webhook = %listener.address(), admin = %admin_listener.address(), "listening");

    let app = Arc::new(App {
        config,
        cache: Cache::new(settings.stale_after, settings.standing_after.is_some()),
        version: version::Version::default(),
        live: live::Live::new(&cluster),
        callers: settings.checks_callers.then(|| callers::Callers::new(&cluster)),
        identity,
        metrics: Metrics::default(),
        bodies: body::Budget::default(),
        heavy: heavy_work::HeavyWork::default(),
        log: review_log::ReviewLog::default(),
        has_standing: settings.standing_after.is_some(),
        stopping: AtomicBool::new(false),
    });
    let stop = {
        let app = Arc::clone(&app);
        async move {
            let delay = stop_signal.await;
            // Calls keep coming until every kube-proxy and API server has seen that this replica is going.
            tracing::info!(?delay, "stopping");
            app.stopping.store(true, Ordering::Relaxed);
            tokio::time::sleep(delay).await;
        }
    };
    let routes = routes::routes(Arc::clone(&app));
    let reviews = tokio::spawn(async move {
        tokio::select! {
            () = listener.serve(routes) => {}
            () = stop => {}
        }
        let _ = tokio::time::timeout(DRAIN_LIMIT, listener.drain()).await;
    });
    let routes = admin::routes(Arc::clone(&app));
    let admin = tokio::spawn(async move { admin_listener.serve(routes).await });
    let certificate = async {
        match &settings.certificate {
            Certificate::Files(files) => files.run(&app.identity).await,
            Certificate::Managed(managed) => managed.run(&cluster, &app.identity).await,
        }
    };
    let standing = async {
        match settings.standing_after {
            Some(delay) => standing::run(&app, &cluster, delay).await,
            None => std::future::pending().await,
        }
    };
    // These run on this thread, where a relist holds up no review and a panic ends the process.
    let background = async {
        tokio::select! {
            () = app.cache.run(&cluster) => "the cache",
            _ = app.version.follow(&cluster) => "the reader of the version",
            () = certificate => "the certificate loader",
            () = standing => "the search for standing findings",
            _ = admin => "the admin server",
        }
    };
    Box::pin(supervise(reviews, background)).await
}

/// A replica with a dead task would give wrong answers while it looked healthy, so it exits and is restarted.
async fn supervise(
    reviews: tokio::task::JoinHandle<()>,
    background: impl Future<Output = &'static str>,
) -> anyhow::Result<()> {
    tokio::select! {
        drained = reviews => drained.context("the webhook server has stopped"),
        task = background => bail!("{task} has stopped"),
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use super::*;

    #[tokio::test]
    async fn a_task_that_dies_ends_the_server_with_an_error() {
        let error = supervise(tokio::spawn(pending()), async { "the cache" }).await.unwrap_err();
        assert_eq!(error.to_string(), "the cache has stopped");
        let error = supervise(tokio::spawn(async { panic!("on purpose") }), pending()).await.unwrap_err();
        assert_eq!(error.to_string(), "the webhook server has stopped");
    }
}
