//! Reading groups whole, for plans.
//!
//! The API server answers a list by label by going through the whole namespace, so no Service gets a list of its own.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use serde_json::value::RawValue;

use crate::cluster::{Cluster, Error, Limits, Resource, SharedReads, can_name, slices_of};
use crate::index::ReadSet;
use crate::migration::plan::{FullObject, Snapshot};
use crate::model::{Environment, Kind, Text, keys, wire};

/// Objects, unparsed.
pub type RawGroup = Vec<(Kind, Box<RawValue>)>;

/// Groups by namespace and name. They are left unparsed, which takes a fraction of the memory.
#[derive(Default)]
pub struct Groups(HashMap<(Text, Text), RawGroup>);

impl FromIterator<((Text, Text), RawGroup)> for Groups {
    fn from_iter<I: IntoIterator<Item = ((Text, Text), RawGroup)>>(groups: I) -> Self {
        Self(groups.into_iter().collect())
    }
}

impl Groups {
    pub fn snapshot(
        &self,
        key @ (namespace, name): &(Text, Text),
        environment: Environment,
    ) -> anyhow::Result<Snapshot> {
        snapshot(namespace, name, self.0.get(key).into_iter().flatten(), environment)
    }

    fn insert(&mut self, kind: Kind, raw: &RawValue, is_wanted: impl Fn(&(Text, Text)) -> bool) {
        #[derive(serde::Deserialize)]
        struct Head {
            metadata: wire::Metadata,
        }
        let Ok(Head { metadata }) = serde_json::from_str(raw.get()) else { return };
        let name = if kind == Kind::EndpointSlice { metadata.label(keys::SERVICE_NAME) } else { Some(&*metadata.name) };
        if let Some(key) = name.map(|name| (metadata.namespace.clone(), name.into())).filter(is_wanted) {
            self.0.entry(key).or_default().push((kind, raw.to_owned()));
        }
    }
}

fn snapshot<'a>(
    namespace: &str,
    name: &str,
    objects: impl Iterator<Item = &'a (Kind, Box<RawValue>)>,
    environment: Environment,
) -> anyhow::Result<Snapshot> {
    let objects = objects.map(|(kind, raw)| FullObject::new(*kind, serde_json::from_str(raw.get())?));
    let objects =
        objects.collect::<Result<_, _>>().with_context(|| format!("cannot read an object of {namespace}/{name}"))?;
    Ok(Snapshot::new(namespace, name, objects, environment))
}

impl Cluster {
    /// Lists a namespace or the cluster, and keeps the groups that are wanted.
    pub async fn list_groups(
        &self,
        namespace: Option<&str>,
        is_wanted: impl Fn(&(Text, Text)) -> bool,
    ) -> Result<Groups, Error> {
        let mut groups = Groups::default();
        for kind in Kind::MEMBERS {
            self.list(&Resource::from(kind).within(namespace), |raw| groups.insert(kind, raw, &is_wanted)).await?;
        }
        Ok(groups)
    }
}

/// Reads single groups live. Those of a namespace that are asked for during one list of slices share the next.
pub struct GroupReader<'a> {
    cluster: &'a Cluster,
    slices: SharedReads<Result<Arc<Groups>, Error>>,
}

impl<'a> GroupReader<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, slices: SharedReads::new(Limits { turns: 64, turns_per_namespace: 1, rest: Duration::ZERO }) }
    }

    pub async fn read(&self, namespace: &str, name: &str, environment: Environment) -> anyhow::Result<Snapshot> {
        snapshot(namespace, name, self.read_raw(namespace, name).await?.iter(), environment)
    }

    pub async fn read_raw(&self, namespace: &str, name: &str) -> Result<RawGroup, Error> {
        let one = async |kind: Kind| {
            let found = self.cluster.get(&Resource::from(kind).within(Some(namespace)).named(name)).await?;
            Ok::<_, Error>(found.map(|raw| (kind, raw)))
        };
        let (service, endpoints, slices) =
            tokio::join!(one(Kind::Service), one(Kind::Endpoints), self.slices(namespace, name));
        Ok(service?.into_iter().chain(endpoints?).chain(slices?).collect())
    }

    async fn slices(&self, namespace: &str, name: &str) -> Result<RawGroup, Error> {
        // No Service has another name, and one that is no label value would fail the list for all.
        if !can_name(Kind::EndpointSlice, name) {
            return Ok(RawGroup::new());
        }
        let mut scope = ReadSet::default();
        scope.add(namespace, name, &[Kind::EndpointSlice]);
        let list = async |scope: ReadSet| {
            let (query, mut slices) =
                (slices_of(namespace, scope.objects.iter().map(|key| &key.name)), Groups::default());
            self.cluster.list(&query, |raw| slices.insert(Kind::EndpointSlice, raw, |_| true)).await?;
            Ok(Arc::new(slices))
        };
        let slices = self.slices.join(namespace, scope, list).await?;
        Ok(slices.0.get(&(namespace.into(), name.into())).cloned().unwrap_or_default())
    }
}
