//! What `check` reads of a cluster besides the groups.

use std::collections::{BTreeMap, BTreeSet};

use crate::cluster::{Cluster, Error};
use crate::index::{Index, Overlay};
use crate::manifest::Set;
use crate::model::{Kind, KindSet, Text};

#[derive(Debug)]
pub struct Live {
    /// The groups of the manifests' namespaces, and what refers to them.
    pub index: Index,
    /// By namespace.
    pub workloads: BTreeMap<Text, Overlay>,
    /// What the user may not list, and so was not looked at.
    pub hidden: KindSet,
    pub proxy: crate::model::Proxy,
}

impl Live {
    /// `index` has the groups.
    pub async fn read(cluster: &Cluster, mut index: Index, sets: [&Set; 2]) -> Result<Self, Error> {
        let own: BTreeSet<_> = sets.into_iter().flat_map(Set::namespaces).collect();
        let referred: BTreeSet<_> = sets.into_iter().flat_map(Set::referred_namespaces).collect();
        for namespace in referred.difference(&own) {
            cluster.load_services(namespace, &mut index).await?;
        }
        let namespaces: Vec<_> = own.iter().map(|namespace| namespace.as_str()).collect();
        cluster.load_referrers(Some(&namespaces), Kind::is_judged, &mut index).await?;
        let (mut hidden, mut workloads) = (index.forbidden(), BTreeMap::new());
        for namespace in sets.into_iter().flat_map(Set::namespaces_with_pods).collect::<BTreeSet<_>>() {
            let read = cluster.read_workloads(namespace).await?;
            hidden = hidden.union(index.view().with(&read).unseen(namespace));
            workloads.insert(namespace.clone(), read);
        }
        let proxy = cluster.environment(&crate::config::Config::default()).await?.proxy;
        Ok(Self { index, workloads, hidden, proxy })
    }
}
