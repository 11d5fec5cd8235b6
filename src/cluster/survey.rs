//! Reading a cluster once, for the commands that judge or change what it holds.

use std::collections::HashSet;
use std::net::IpAddr;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Namespace, Pod, Service};
use kube::ResourceExt as _;
use kube::api::PartialObjectMeta;
use serde::de::IgnoredAny;

use super::{Cluster, Error, Resource};
use crate::model::{KubernetesVersion, Text};

const FIRST_ANSWER: Duration = Duration::from_secs(8);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServerVersion {
    pub text: String,
    pub minor: u32,
}

impl ServerVersion {
    pub fn number(&self) -> KubernetesVersion {
        KubernetesVersion { minor: self.minor }
    }
}

impl Cluster {
    /// Anybody may ask this, so it also tells an unreachable cluster from a slow one.
    pub async fn version(&self) -> Result<ServerVersion, Error> {
        let action = "reach the cluster";
        let ask = async { self.client.apiserver_version().await.map_err(|error| self.explain(action, error)) };
        let info = self.within(FIRST_ANSWER, action, ask).await?;
        // Managed clusters give such as `34+`.
        let minor = info.minor.trim_end_matches(|character: char| !character.is_ascii_digit()).parse();
        let minor = minor.map_err(|_| Error::unreadable(action, format!("its minor version is '{}'", info.minor)))?;
        Ok(ServerVersion { text: info.git_version, minor })
    }

    /// Whether the namespace is known not to exist. A user who may not get it cannot tell.
    pub async fn lacks_namespace(&self, name: &str) -> Result<bool, Error> {
        if !name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-')) {
            return Ok(true);
        }
        match self.get::<IgnoredAny>(&Resource::of::<Namespace>().within(None).named(name)).await {
            Err(error) if error.is_forbidden() => Ok(false),
            found => Ok(found?.is_none()),
        }
    }

    /// Their namespaces and names. The API server reads the label selector, so it means what it does to kubectl.
    pub async fn services_selected_by(
        &self,
        namespace: Option<&str>,
        selector: &str,
    ) -> Result<HashSet<(Text, Text)>, Error> {
        let mut services = HashSet::new();
        let add = |service: PartialObjectMeta<Service>| {
            services.insert((service.namespace().unwrap_or_default().into(), service.name_any().into()));
        };
        self.list_as(&Resource::of::<Service>().within(namespace).selected_by(selector), add).await?;
        Ok(services)
    }

    /// Of the pods that have this address now. A finished pod keeps its address, and one on the host network has its node's.
    pub async fn namespaces_of_pods_at(&self, address: IpAddr) -> Result<Vec<String>, Error> {
        let fields =
            format!("status.podIP={address},spec.hostNetwork=false,status.phase!=Succeeded,status.phase!=Failed");
        let (query, mut found) = (Resource::of::<Pod>().within(None).with_fields(fields).without_content(), Vec::new());
        self.list_as(&query, |pod: PartialObjectMeta<Pod>| found.extend(pod.namespace())).await?;
        Ok(found)
    }

    /// Each API server holds one, and they are deleted an hour after it stops.
    pub async fn api_server_leases(&self) -> Result<usize, Error> {
        let (leases, mut count) = (Resource::of::<Lease>().within(Some("kube-system")), 0);
        self.list(&leases.labelled("apiserver.kubernetes.io/identity", "kube-apiserver"), |_| count += 1).await?;
        Ok(count)
    }
}
