//! Finding the cluster and the credentials, as kubectl does.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, ensure};
use hyper::header::{self, HeaderValue};
use kube::Config;
use kube::client::ClientBuilder;
use kube::config::{AuthInfo, ExecAuthCluster, Kubeconfig, KubeconfigError};
use tower::buffer::BufferLayer;
use tower::filter::AsyncFilterLayer;
use tower::retry::RetryLayer;

use super::exec_plugin::PluginToken;
use super::retry::Retry;
use super::{Cluster, client_certificate, proxy_url};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// As many as kube's own buffer holds.
const MAX_QUEUED_REQUESTS: usize = 1024;

/// kubectl's connection flags.
#[derive(Debug, Default)]
pub struct Access {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub impersonate: Option<String>,
    pub impersonate_groups: Vec<String>,
    /// The limit for each request but a watch, its retries included. Zero is no limit, and `None` keeps the defaults.
    pub request_timeout: Option<Duration>,
}

impl Access {
    /// Makes no request, so it fails only for a bad kubeconfig or a credential plugin that fails.
    pub fn connect(&self) -> anyhow::Result<Cluster> {
        let mut config = self.config()?;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        self.apply_impersonation(&mut config.auth_info)?;
        let token = PluginToken::take_from(&mut config.auth_info)?;
        client_certificate::allow_version_1(&config.auth_info);
        // `Retry` takes its place.
        config.default_retry = false;
        config
            .headers
            .push((header::USER_AGENT, HeaderValue::from_static(concat!("sliceguard/", env!("CARGO_PKG_VERSION")))));
        let server = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        let client = ClientBuilder::try_from(config)
            .context("cannot use the kubeconfig's credentials")?
            // A retry needs a service that can be cloned.
            .with_layer(&BufferLayer::new(MAX_QUEUED_REQUESTS))
            .with_layer(&AsyncFilterLayer::new(token.clone()))
            .with_layer(&RetryLayer::new(Retry::new(token)))
            .build();
        let request_timeout = self.request_timeout.map(|limit| if limit.is_zero() { Duration::MAX } else { limit });
        Ok(Cluster::new(client, server, request_timeout))
    }

    /// Each flag overrides its own field of the kubeconfig. An empty `--as` counts as not given.
    fn apply_impersonation(&self, user: &mut AuthInfo) -> anyhow::Result<()> {
        if let Some(name) = self.impersonate.as_ref().filter(|name| !name.is_empty()) {
            user.impersonate = Some(name.clone());
        }
        if !self.impersonate_groups.is_empty() {
            ensure!(user.impersonate.is_some(), "--as-group needs --as: a group cannot be impersonated without a user");
            user.impersonate_groups = Some(self.impersonate_groups.clone());
        }
        Ok(())
    }

    fn config(&self) -> anyhow::Result<Config> {
        let is_named = self.context.is_some() || std::env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty());
        let kubeconfig = match &self.kubeconfig {
            Some(path) => {
                Kubeconfig::read_from(path).with_context(|| format!("cannot read the kubeconfig {}", path.display()))?
            }
            None => match read_kubeconfigs() {
                // One that is there but broken may be for another cluster than the pod's.
                Err(KubeconfigError::FindPath | KubeconfigError::ReadConfig(..))
                    if !is_named && std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() =>
                {
                    return Config::incluster().context("cannot read the pod's service account");
                }
                read => read.context("cannot read a kubeconfig; name one with --kubeconfig")?,
            },
        };
        config_of(kubeconfig, self.context.as_deref()).context("cannot use the kubeconfig")
    }
}

/// `Config::from_custom_kubeconfig` would do, but it fails for values of `NO_PROXY` that kubectl accepts.
fn config_of(kubeconfig: Kubeconfig, context: Option<&str>) -> anyhow::Result<Config> {
    let name = context.or(kubeconfig.current_context.as_deref()).filter(|name| !name.is_empty());
    let name = name.context("it has no current context; name one with --context")?;
    let context = kubeconfig.contexts.into_iter().find(|it| it.name == name).and_then(|it| it.context);
    let context = context.with_context(|| format!("it has no context {name}"))?;
    let cluster = kubeconfig.clusters.into_iter().find(|it| it.name == context.cluster).and_then(|it| it.cluster);
    let cluster = cluster.with_context(|| format!("it has no cluster {}", context.cluster))?;
    let user = kubeconfig.auth_infos.into_iter().find(|it| Some(&it.name) == context.user.as_ref());
    // This reads the CA, from its file if need be.
    let cluster = ExecAuthCluster::try_from(&cluster)?;

    let server = cluster.server.as_deref().context("its cluster has no server")?;
    let mut config = Config::new(server.parse().context("its server is not a URL")?);
    config.proxy_url =
        proxy_url::choose(&config.cluster_url, cluster.proxy_url.as_deref(), |it| std::env::var(it).ok())?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
    config.tls_server_name.clone_from(&cluster.tls_server_name);
    if let Some(bundle) = &cluster.certificate_authority_data {
        let blocks = pem::parse_many(bundle).context("its certificate authority is not PEM")?.into_iter();
        config.root_cert = Some(blocks.filter(|it| it.tag() == "CERTIFICATE").map(pem::Pem::into_contents).collect());
    }
    if let Some(namespace) = context.namespace.filter(|namespace| !namespace.is_empty()) {
        config.default_namespace = namespace;
    }
    config.auth_info = user.and_then(|it| it.auth_info).unwrap_or_default();
    if let Some(plugin) = config.auth_info.exec.as_mut().filter(|plugin| plugin.provide_cluster_info) {
        plugin.cluster = Some(cluster);
    }
    Ok(config)
}

/// kubectl skips the files in `KUBECONFIG` that do not exist, while kube fails for them.
fn read_kubeconfigs() -> Result<Kubeconfig, KubeconfigError> {
    let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let mut found = std::env::split_paths(&listed).filter(|path| path.exists()).map(Kubeconfig::read_from);
    let first = found.next().unwrap_or_else(Kubeconfig::read)?;
    found.try_fold(first, |merged, next| merged.merge(next?))
}
