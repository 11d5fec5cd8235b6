//! Which Service has a cluster IP, and which hand-written backends list one.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use super::{Index, View};
use crate::model::{Backend, ClusterIpOwner, Object, Service, Text, listed_in};

/// A range of cluster IPs is never wider than these prefixes.
const WIDEST_IPV4: u8 = 12;
const WIDEST_IPV6: u8 = 64;

#[derive(Debug, Default)]
pub(super) struct ClusterIps(BTreeMap<IpAddr, Arc<Service>>);

impl ClusterIps {
    pub fn add(&mut self, service: &Arc<Service>) {
        self.0.extend(service.cluster_ips().map(|ip| (ip, Arc::clone(service))));
    }

    /// A relist can show an address's new Service before it sweeps the old one.
    pub fn remove(&mut self, service: &Arc<Service>) {
        for ip in service.cluster_ips() {
            if self.0.get(&ip).is_some_and(|owner| Arc::ptr_eq(owner, service)) {
                self.0.remove(&ip);
            }
        }
    }
}

impl View<'_> {
    /// The cluster IPs among the hand-written addresses of these objects of a namespace.
    pub fn cluster_ips_in(
        self,
        namespace: &str,
        members: impl Iterator<Item = Object>,
    ) -> BTreeMap<IpAddr, ClusterIpOwner> {
        let mut found = BTreeMap::new();
        for (member, index) in members.flat_map(|it| self.indexes().map(move |index| (it.clone(), index))) {
            let owners = &index.cluster_ips.0;
            let next_from = |from: IpAddr| Some(*owners.range(from..).next()?.0);
            for ip in member.hand_written_backends().flat_map(|backends| listed_in(backends, next_from)) {
                let name = &owners[&ip].meta.name;
                let has_it =
                    |service: Option<&Service>| service.is_some_and(|it| it.cluster_ips().any(|own| own == ip));
                if has_it(self.service(namespace, name)) {
                    found.insert(ip, ClusterIpOwner::Here(name.clone()));
                } else if !has_it(index.service(namespace, name)) {
                    found.entry(ip).or_insert(ClusterIpOwner::OtherNamespace);
                }
            }
        }
        found
    }
}

impl Index {
    /// The Services of a namespace with a list of hand-written addresses that `picks` takes.
    pub fn services_listing(&self, namespace: &str, picks: impl Fn(&[Backend]) -> bool) -> Vec<Text> {
        let groups = self.namespaces.get(namespace).into_iter().flat_map(|found| &found.groups);
        let found = groups.filter(|(_, members)| members.hand_written_backends().any(&picks));
        found.map(|(name, _)| name.clone()).collect()
    }

    /// Whether one of these addresses is close enough to a known cluster IP to be an unknown one.
    pub fn may_have_unknown_cluster_ip(&self, backends: &[Backend]) -> bool {
        let known = &self.cluster_ips.0;
        backends.iter().any(|Backend { ip, .. }| {
            let range = ipnet::IpNet::new_assert(*ip, if ip.is_ipv4() { WIDEST_IPV4 } else { WIDEST_IPV6 });
            !known.contains_key(ip) && known.range(range.network()..=range.broadcast()).next().is_some()
        })
    }
}
