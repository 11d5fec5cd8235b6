//! Finding the cluster and the credentials, as kubectl does.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context as _;
use hyper::header::{self, HeaderValue};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

use super::Cluster;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub struct Access {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

impl Access {
    /// Makes no request, so it fails only for a bad kubeconfig.
    pub async fn connect(&self) -> anyhow::Result<Cluster> {
        let mut config = self.config().await?;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        // Our callers have deadlines and backoff of their own, and hidden retries would add to an overloaded server's load.
        config.default_retry = false;
        config
            .headers
            .push((header::USER_AGENT, HeaderValue::from_static(concat!("sliceguard/", env!("CARGO_PKG_VERSION")))));
        let server = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        let client = Client::try_from(config).context("cannot use the kubeconfig's credentials")?;
        Ok(Cluster::new(client, server))
    }

    async fn config(&self) -> anyhow::Result<Config> {
        let is_named = self.context.is_some() || std::env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty());
        let kubeconfig = match &self.kubeconfig {
            Some(path) => {
                Kubeconfig::read_from(path).with_context(|| format!("cannot read the kubeconfig {}", path.display()))?
            }
            None => match Kubeconfig::read() {
                Err(_) if !is_named && std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() => {
                    return Config::incluster().context("cannot read the pod's service account");
                }
                read => read.context("cannot read a kubeconfig; name one with --kubeconfig")?,
            },
        };
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        Config::from_custom_kubeconfig(kubeconfig, &options).await.context("cannot use the kubeconfig")
    }
}
