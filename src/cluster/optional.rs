//! Listing the kinds that a cluster may not have, or that the user may not list.

use crate::config::Config;
use crate::model::{Environment, keys};
use futures_util::future::try_join_all;
use parking_lot::Mutex;
use serde_json::value::RawValue;

use super::{Cluster, Error, Query, Resource, decode};
use crate::index::{Index, Sight, Source};
use crate::model::{Kind, Purpose, Reach};

impl Cluster {
    /// Lists the first of these versions that the cluster serves. Returns it, with the list's resource version, or else
    /// why there is none: a kind that is not installed counts as seen.
    pub(super) async fn list_served<'q>(
        &self,
        versions: &'q [Query],
        mut each: impl FnMut(&RawValue),
    ) -> Result<Result<(&'q Query, String), Sight>, Error> {
        for query in versions {
            match self.list(query, &mut each).await {
                Ok(resource_version) => return Ok(Ok((query, resource_version))),
                // The API server checks permissions first, so it refuses even a kind that it does not have.
                Err(error) if error.is_forbidden() && self.may_serve(query.resource).await => {
                    return Ok(Err(Sight::Forbidden));
                }
                Err(error) if error.is_out_of_reach() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(Err(Sight::Seen))
    }

    /// Anybody may ask which kinds there are.
    async fn may_serve(&self, Resource { group, version, plural, .. }: Resource) -> bool {
        if !group.contains('.') {
            return true;
        }
        let api_version = format!("{group}/{version}");
        match self.send("list the kinds", self.client.list_api_group_resources(&api_version)).await {
            Ok(served) => served.resources.iter().any(|resource| resource.name == plural),
            Err(error) => error.code != Some(404),
        }
    }

    /// Lists objects of one kind into the index, and notes there if the user may not.
    pub(super) async fn load(&self, kind: Kind, versions: &[Query], index: &Mutex<&mut Index>) -> Result<Sight, Error> {
        let store = |raw: &RawValue| {
            let item = decode::item(Source::Objects(kind), raw);
            index.lock().store(item);
        };
        let sight = self.list_served(versions, store).await?.err().unwrap_or(Sight::Seen);
        if sight != Sight::Seen {
            index.lock().set_sight(kind, sight);
        }
        Ok(sight)
    }

    /// The version and the proxy, as far as the configuration leaves that to the cluster.
    pub async fn environment(&self, config: &Config) -> Result<Environment, Error> {
        let (version, mut index) = (self.version().await?.number(), Index::default());
        let shared = Mutex::new(&mut index);
        for name in keys::CILIUM_DAEMON_SETS {
            // A user who may not look in every namespace may still look in the usual one.
            for namespace in [None, Some("kube-system")] {
                let query = Resource::from(Kind::DaemonSet).within(namespace).named(name);
                if self.load(Kind::DaemonSet, &[query], &shared).await? == Sight::Seen {
                    break;
                }
            }
        }
        Ok(config.environment(Some(version), index.proxy()))
    }

    /// Lists the Services of a namespace, if the user may.
    pub async fn load_services(&self, namespace: &str, index: &mut Index) -> Result<(), Error> {
        index.limit_to_some_namespaces();
        self.load(Kind::Service, &Query::versions(Kind::Service, Some(namespace)), &Mutex::new(index)).await.map(drop)
    }

    /// Lists what refers to the Services of these namespaces, or with `None` of the cluster. A user who may not look
    /// in every namespace gets the referrers in these.
    pub async fn load_referrers(
        &self,
        namespaces: Option<&[&str]>,
        is_wanted: impl Fn(Kind) -> bool,
        index: &mut Index,
    ) -> Result<(), Error> {
        let index = Mutex::new(index);
        let load = async |kind: Kind| {
            let reach = kind.api().reach;
            if namespaces.is_none() || reach != Reach::OwnNamespace {
                let sight = self.load(kind, &Query::versions(kind, None), &index).await?;
                if sight == Sight::Seen || reach == Reach::Cluster || kind == Kind::KubeDns {
                    return Ok(());
                }
            }
            for namespace in namespaces.unwrap_or_default() {
                self.load(kind, &Query::versions(kind, Some(namespace)), &index).await?;
            }
            Ok(())
        };
        let refers = |kind: &Kind| !matches!(kind.purpose(), Purpose::Member | Purpose::Workload | Purpose::Pods);
        try_join_all(Kind::all().filter(refers).filter(|kind| is_wanted(*kind)).map(load)).await.map(drop)
    }
}
