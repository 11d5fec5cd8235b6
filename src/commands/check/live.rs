//! What `check` reads of a cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::cluster::{Cluster, Error};
use crate::index::{Index, Overlay, ReadSet};
use crate::manifest::Set;
use crate::model::{Gap, Kind, Text};

#[derive(Debug)]
pub struct Live {
    /// The manifests' namespaces, and the groups of those that they refer to.
    pub index: Index,
    /// By namespace.
    pub pods: BTreeMap<Text, Overlay>,
}

impl Live {
    pub async fn read(cluster: &Cluster, sets: [&Set; 2], progress: &(dyn Fn() + Sync)) -> Result<Self, Error> {
        let own: BTreeSet<_> = sets.into_iter().flat_map(Set::namespaces).map(Text::as_str).collect();
        let mut index = cluster.load(Some(&own.iter().copied().collect::<Vec<_>>()), Kind::is_judged, progress).await?;
        let referred: BTreeSet<_> = sets.into_iter().flat_map(Set::referred_namespaces).map(Text::as_str).collect();
        for namespace in referred.difference(&own) {
            cluster.load_also(namespace, &Kind::MEMBERS, &mut index).await?;
        }
        let mut backends = sets[1].hand_written_backends();
        if !index.has_listed("") && backends.any(|it| index.may_have_unknown_cluster_ip(it)) {
            cluster.load_also("", &[Kind::Service], &mut index).await?;
        }
        let mut pods = BTreeMap::new();
        for namespace in sets.into_iter().flat_map(Set::namespaces_with_pods).collect::<BTreeSet<_>>() {
            let mut read = ReadSet::default();
            read.add_all_pods(namespace);
            pods.insert(namespace.clone(), cluster.read(read).await?);
        }
        Ok(Self { index, pods })
    }

    /// What the user may not list.
    pub fn gaps(&self) -> impl Iterator<Item = &Arc<Gap>> {
        let indexes = self.pods.values().map(|it| &it.index).chain([&self.index]);
        indexes.flat_map(Index::kind_gaps).filter(|gap| !gap.is_ordinary)
    }
}
