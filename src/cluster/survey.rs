//! Reading a cluster once, for the commands that judge or change what it holds.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::{StreamExt as _, TryStreamExt as _, stream};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Cluster, Error, Query, Resource, decode};
use crate::engine::ApiBackends;
use crate::index::{Index, Source};
use crate::model::{Kind, Text};
use crate::plan::Rbac;
use crate::rules::{ApiBackend, Reads};

const FIRST_ANSWER: Duration = Duration::from_secs(8);
const READS_AT_ONCE: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServerVersion {
    pub text: String,
    pub minor: u32,
}

impl ServerVersion {
    /// It changed with kubernetes/kubernetes#129837.
    pub fn reads(&self) -> Reads {
        if self.minor >= 34 { Reads::Slices } else { Reads::Endpoints }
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
        let minor = minor.map_err(|_| Error::new(action, format!("its minor version is '{}'", info.minor), None))?;
        Ok(ServerVersion { text: info.git_version, minor })
    }

    /// Lists the three kinds into `index`, and calls `progress` for each object.
    pub async fn survey(&self, namespace: Option<&str>, index: &mut Index, progress: impl Fn()) -> Result<(), Error> {
        let index = parking_lot::Mutex::new(index);
        // Listed side by side, a missing permission shows at once, and the three lists are close in time.
        let lists = Kind::ALL.map(|kind| {
            let (index, progress) = (&index, &progress);
            async move {
                let store = |raw: &_| {
                    index.lock().store(decode::item(Source::Objects(kind), raw));
                    progress();
                };
                self.list(&Resource::from(kind).within(namespace), store).await
            }
        });
        futures_util::future::try_join_all(lists).await.map(drop)
    }

    /// Reads these groups again, by namespace and name.
    pub async fn refresh(&self, groups: &[(Text, Text)], index: &mut Index) -> Result<(), Error> {
        let reads =
            stream::iter(groups).map(|(namespace, name)| self.read_group(namespace, name)).buffered(READS_AT_ONCE);
        for ((namespace, name), objects) in groups.iter().zip(reads.try_collect::<Vec<_>>().await?) {
            for object in index.group(namespace, name).objects() {
                index.remove(Source::Objects(object.kind()), namespace, &object.meta().name);
            }
            for (kind, raw) in objects {
                index.store(decode::item(Source::Objects(kind), &raw));
            }
        }
        Ok(())
    }

    /// Every object of a small collection.
    async fn list_all<T: DeserializeOwned>(&self, query: &Query) -> Result<Vec<T>, Error> {
        let mut items = Vec::new();
        self.list(query, |raw| items.push(serde_json::from_str(raw.get()))).await?;
        items.into_iter().collect::<Result<_, _>>().map_err(|error| Error::new(&format!("read {query}"), error, None))
    }

    /// The Services behind APIServices, admission webhooks and conversion webhooks.
    pub async fn api_backends(&self, version: &ServerVersion) -> Result<ApiBackends, Error> {
        let mut backends = ApiBackends::new();
        for (resource, kind) in [
            (Resource::VALIDATING_WEBHOOKS, "webhook"),
            (Resource::MUTATING_WEBHOOKS, "webhook"),
            (Resource::API_SERVICES, "APIService"),
            (Resource::DEFINITIONS, "the conversion webhook of"),
        ] {
            let note_services = |raw: &RawValue| {
                let object: Value = serde_json::from_str(raw.get()).unwrap_or_default();
                let (name, spec) = (&object["metadata"]["name"], &object["spec"]);
                let webhooks = object["webhooks"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .map(|webhook| (&webhook["name"], &webhook["clientConfig"]));
                for (name, holder) in
                    webhooks.chain([(name, spec), (name, &spec["conversion"]["webhook"]["clientConfig"])])
                {
                    let service = &holder["service"];
                    if let (Some(name), Some(namespace), Some(service)) =
                        (name.as_str(), service["namespace"].as_str(), service["name"].as_str())
                    {
                        backends.insert(
                            (namespace.into(), service.into()),
                            ApiBackend { caller: format!("{kind} {name}"), reads: version.reads() },
                        );
                    }
                }
            };
            self.list(&resource.within(None), note_services).await?;
        }
        Ok(backends)
    }

    /// The namespace and name of Endpoints, to the name of a volume that they serve.
    pub async fn gluster_volumes(&self) -> Result<HashMap<(Text, Text), String>, Error> {
        let mut volumes = HashMap::new();
        let note_volume = |raw: &RawValue| {
            let volume: Value = serde_json::from_str(raw.get()).unwrap_or_default();
            let (gluster, claim) = (&volume["spec"]["glusterfs"], &volume["spec"]["claimRef"]);
            let namespace = gluster["endpointsNamespace"].as_str().or(claim["namespace"].as_str());
            if let (Some(namespace), Some(endpoints), Some(name)) =
                (namespace, gluster["endpoints"].as_str(), volume["metadata"]["name"].as_str())
            {
                volumes.insert((namespace.into(), endpoints.into()), name.into());
            }
        };
        self.list(&Resource::VOLUMES.within(None), note_volume).await?;
        Ok(volumes)
    }

    pub async fn rbac(&self) -> Result<Rbac, Error> {
        Ok(Rbac {
            cluster_roles: self.list_all(&Resource::CLUSTER_ROLES.within(None)).await?,
            cluster_bindings: self.list_all(&Resource::CLUSTER_ROLE_BINDINGS.within(None)).await?,
            roles: self.list_all(&Resource::ROLES.within(None)).await?,
            bindings: self.list_all(&Resource::ROLE_BINDINGS.within(None)).await?,
        })
    }
}
