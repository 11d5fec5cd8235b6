//! Filling an index from a cluster, once. Every command reads a cluster this way.

use std::collections::BTreeSet;

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use serde_json::value::RawValue;

use super::{Cluster, Error, Query, Resource, decode, if_allowed};
use crate::index::{Index, Lookup, Source, kind_gap};
use crate::model::{Gap, Kind, Purpose, Reach, Text, Unread, keys};

pub const FORBIDDEN: &str = "may not be listed";

/// Why the objects of a kind are not to be had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ListStatus {
    NotInstalled,
    Forbidden,
}

/// An index that several lists fill side by side.
pub(super) struct Filling<'a> {
    pub index: Mutex<&'a mut Index>,
    /// It is called for each object.
    progress: &'a (dyn Fn() + Sync),
}

impl<'a> Filling<'a> {
    pub fn new(index: &'a mut Index, progress: &'a (dyn Fn() + Sync)) -> Self {
        Self { index: Mutex::new(index), progress }
    }

    pub fn store(&self, kind: Kind) -> impl Fn(&RawValue) + Send {
        move |raw| {
            let item = decode::item(Source::Objects(kind), raw);
            self.index.lock().store(item);
            (self.progress)();
        }
    }
}

impl Cluster {
    /// The groups of these namespaces, or with `None` of the cluster, and their workloads and referrers of the kinds
    /// that `is_wanted` picks. Those that the user may not list are gaps in the index.
    pub async fn load(
        &self,
        namespaces: Option<&[&str]>,
        is_wanted: impl Fn(Kind) -> bool,
        progress: &(dyn Fn() + Sync),
    ) -> Result<Index, Error> {
        let (mut index, each) = (Index::unlisted(), namespaces.unwrap_or(&[""]));
        let filling = Filling::new(&mut index, progress);
        let kinds =
            Kind::all().filter(|kind| !matches!(kind.purpose(), Purpose::Member | Purpose::Pods) && is_wanted(*kind));
        let groups = async {
            for namespace in each {
                self.load_members(namespace, &Kind::MEMBERS, &filling).await?;
            }
            Ok(())
        };
        tokio::try_join!(groups, try_join_all(kinds.map(|kind| self.load_neighbours(kind, namespaces, &filling))))?;
        if namespaces.is_some() || !is_wanted(Kind::DaemonSet) {
            self.load_cilium(&filling).await?;
        }
        if namespaces.is_some() {
            for namespace in where_other_services_matter(&index, each) {
                self.load_also(&namespace, &[Kind::Service], &mut index).await?;
            }
        }
        Ok(index)
    }

    /// Adds members of another namespace, or with the empty name of all, if the user may list them.
    pub async fn load_also(&self, namespace: &str, kinds: &[Kind], index: &mut Index) -> Result<(), Error> {
        if if_allowed(self.load_members(namespace, kinds, &Filling::new(index, &|| ())).await)?.is_none() {
            index.add_gap(Gap::new(Unread::Kind(Kind::Service), format!("{FORBIDDEN} in other namespaces")));
        }
        Ok(())
    }

    /// Listed side by side, a missing permission shows at once, and the lists are close in time.
    async fn load_members(&self, namespace: &str, kinds: &[Kind], filling: &Filling<'_>) -> Result<(), Error> {
        let within = Some(namespace).filter(|name| !name.is_empty());
        try_join_all(
            kinds.iter().map(async |kind| self.list(&Resource::from(*kind).within(within), filling.store(*kind)).await),
        )
        .await?;
        filling.index.lock().note_listed(namespace);
        Ok(())
    }

    /// A user who may not look in every namespace gets the referrers in these.
    async fn load_neighbours(
        &self,
        kind: Kind,
        namespaces: Option<&[&str]>,
        filling: &Filling<'_>,
    ) -> Result<(), Error> {
        let (reach, may_list) = (kind.api().reach, async |namespace| {
            self.list_if_allowed(kind, &Query::versions(kind, namespace), filling).await
        });
        let mut reason = None;
        if namespaces.is_none() || reach != Reach::OwnNamespace {
            if may_list(None).await? {
                return Ok(());
            }
            reason = Some(format!("{FORBIDDEN} in other namespaces"));
        }
        let own = namespaces.filter(|_| reach != Reach::Cluster && kind != Kind::KubeDns);
        for namespace in own.unwrap_or_default() {
            if !may_list(Some(namespace)).await? {
                reason = Some(FORBIDDEN.into());
            }
        }
        if let Some(reason) = reason {
            filling.index.lock().add_gap(kind_gap(kind, if own.is_some() { &reason } else { FORBIDDEN }));
        }
        Ok(())
    }

    async fn load_cilium(&self, filling: &Filling<'_>) -> Result<(), Error> {
        let look = async |name: &str, namespace: Option<&str>| {
            self.list_if_allowed(
                Kind::DaemonSet,
                &[Resource::from(Kind::DaemonSet).within(namespace).named(name)],
                filling,
            )
            .await
        };
        for name in keys::CILIUM_DAEMON_SETS {
            if !look(name, None).await? {
                // A user who may not look in every namespace may still look in the usual one.
                look(name, Some("kube-system")).await?;
                filling.index.lock().add_gap(Gap::new(Unread::Kind(Kind::DaemonSet), FORBIDDEN).ordinary());
            }
        }
        Ok(())
    }

    /// Returns whether the user may. A kind that is not installed has no objects.
    pub(super) async fn list_if_allowed(
        &self,
        kind: Kind,
        versions: &[Query],
        filling: &Filling<'_>,
    ) -> Result<bool, Error> {
        Ok(self.list_served(versions, filling.store(kind)).await?.err() != Some(ListStatus::Forbidden))
    }

    /// Lists the first of these versions that the cluster serves. Returns it, with the list's resource version, or else
    /// why there is none.
    pub async fn list_served<'q>(
        &self,
        versions: &'q [Query],
        mut each: impl FnMut(&RawValue),
    ) -> Result<Result<(&'q Query, String), ListStatus>, Error> {
        for query in versions {
            match self.list(query, &mut each).await {
                Ok(resource_version) => return Ok(Ok((query, resource_version))),
                // The API server checks permissions first, so it refuses even a kind that it does not have.
                Err(error) if error.is_forbidden() && self.may_serve(query.resource).await => {
                    return Ok(Err(ListStatus::Forbidden));
                }
                Err(error) if error.is_out_of_reach() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(Err(ListStatus::NotInstalled))
    }

    /// Anybody may ask which kinds there are.
    async fn may_serve(&self, Resource { group, version, plural, .. }: Resource) -> bool {
        if !group.contains('.') {
            return true;
        }
        let api_version = format!("{group}/{version}");
        match self.send("list the kinds", self.client.list_api_group_resources(&api_version)).await {
            Ok(served) => served.resources.iter().any(|resource| resource.name == plural),
            Err(error) => error.code() != Some(404),
        }
    }
}

/// The other namespaces, or the empty name for all, in which a monitor looks that does not find its port in these, or
/// whose cluster IPs may be listed as backends in these.
fn where_other_services_matter(index: &Index, namespaces: &[&str]) -> BTreeSet<Text> {
    let mut found = BTreeSet::new();
    let mut listing =
        namespaces.iter().flat_map(|it| index.services_listing(it, |it| index.may_have_unknown_cluster_ip(it)));
    found.extend(listing.next().map(|_| Text::default()));
    for (namespace, name) in
        namespaces.iter().flat_map(|it| index.group_names(it).into_iter().map(move |name| (it, name)))
    {
        let referrals = index.view().referrers(Lookup::of(namespace, &name, index.service(namespace, &name))).referrals;
        let unserved = referrals.iter().filter(|it| !it.finds_port() && it.reference().selector().is_some());
        found.extend(
            unserved.flat_map(|it| it.reference().target.namespaces()).filter(|it| !index.has_listed(it)).cloned(),
        );
    }
    if found.contains("") { [Text::default()].into() } else { found }
}
