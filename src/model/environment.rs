//! What differs from one cluster to the next: the Kubernetes version, the proxy, and which controllers run.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Environment {
    pub version: Option<KubernetesVersion>,
    pub controllers: Controllers,
    pub proxy: Proxy,
}

/// What carries traffic to the cluster IPs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(clippy::enum_variant_names, reason = "the program's name")]
pub enum Proxy {
    #[default]
    KubeProxy,
    /// The DaemonSets could not be read, so Cilium may run all the same.
    AssumedKubeProxy,
    Cilium,
    /// It may use any ready backend of the right family.
    Other,
}

/// The controllers that can be switched off on the way from Endpoints to slices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Controllers {
    pub endpoints: bool,
    pub mirroring: bool,
}

impl Default for Controllers {
    fn default() -> Self {
        Self { endpoints: true, mirroring: true }
    }
}

/// Kubernetes 1.`minor`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KubernetesVersion {
    pub minor: u32,
}

impl FromStr for KubernetesVersion {
    type Err = &'static str;

    /// Reads `1.33`, and what API servers report, such as `v1.33.2-eks-1`.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let rest = text.strip_prefix('v').unwrap_or(text).strip_prefix("1.");
        let minor = rest.and_then(|rest| rest.split(['.', '+', '-']).next()?.parse().ok());
        minor.map(|minor| Self { minor }).ok_or("expected a Kubernetes version such as 1.33")
    }
}

impl fmt::Display for KubernetesVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.minor)
    }
}
