//! Whether slices stand in for Endpoints, address by address.

use std::collections::HashSet;

use super::Traffic;
use crate::model::{Backend, Endpoints, Family, Port, Service, Slice};

/// An address, on one port or on none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AddressPort<'a> {
    pub port: Option<&'a Port>,
    pub backend: &'a Backend,
}

impl<'a> AddressPort<'a> {
    /// An address that is listed as both ready and not on one port is not ready, as in the mirror.
    pub fn of_endpoints(endpoints: &'a Endpoints) -> impl Iterator<Item = Self> {
        let key = |entry: &Self| (entry.port, entry.backend.ip, entry.backend.target);
        let all = || endpoints.subsets.iter().flat_map(|subset| Self::pairs(&subset.ports, &subset.backends));
        let unready: HashSet<_> = all().filter(|entry| !entry.backend.is_ready()).map(|entry| key(&entry)).collect();
        all().filter(move |entry| !entry.backend.is_ready() || !unready.contains(&key(entry)))
    }

    pub fn of_slice(slice: &'a Slice) -> impl Iterator<Item = Self> {
        Self::pairs(&slice.ports, &slice.backends)
    }

    fn pairs(ports: &'a [Port], backends: &'a [Backend]) -> impl Iterator<Item = Self> {
        each_port(ports).flat_map(move |port| backends.iter().map(move |backend| Self { port, backend }))
    }
}

impl Traffic<'_> {
    /// Whether a slice with this entry would have a family and a port that the Service routes.
    pub fn would_use(&self, AddressPort { port, backend }: AddressPort<'_>) -> bool {
        let fits = |service: &Service| {
            let pairs = |port: &Port| {
                service.port_for(port).is_some() || service.ports.iter().any(|own| self.pairs_loosely(&own.port, port))
            };
            let has_port = service.ports.is_empty() || port.is_some_and(pairs);
            service.headless || (has_port && service.has_family(Family::of(backend.ip)))
        };
        self.service.is_some_and(fits)
    }

    /// Whether some slice lists this address so that it gets the traffic that a mirror of the entry would give it: on
    /// the same port, as ready or as unready, and on the same node where that matters.
    ///
    /// This is the one answer to "does a slice cover that address?".
    pub fn covers(&self, AddressPort { port, backend }: AddressPort<'_>) -> bool {
        self.listing(port).any(|slice| slice.entries(backend.ip).any(|listed| self.is_equivalent(listed, backend)))
    }

    /// [`Self::covers`] for every entry of these Endpoints, in one pass over the sorted backends.
    pub fn covers_all(&self, endpoints: &Endpoints) -> bool {
        if !endpoints.backends().all(Backend::is_ready) {
            // An entry that is not ready overrules one that is.
            return AddressPort::of_endpoints(endpoints).all(|entry| self.covers(entry));
        }
        let covers_on = |port: Option<&Port>, backends: &[Backend]| {
            let mut unread: Vec<&[Backend]> = self.listing(port).map(|slice| &*slice.backends).collect();
            backends.iter().all(|backend| {
                unread.iter_mut().any(|rest| {
                    *rest = &rest[rest.iter().take_while(|listed| listed.rank() < backend.rank()).count()..];
                    rest.iter()
                        .take_while(|listed| listed.rank() == backend.rank())
                        .any(|listed| self.is_equivalent(listed, backend))
                })
            })
        };
        endpoints.subsets.iter().all(|subset| each_port(&subset.ports).all(|port| covers_on(port, &subset.backends)))
    }

    /// The slices that are read, and that have this port with the same number.
    fn listing(&self, port: Option<&Port>) -> impl Iterator<Item = &Slice> {
        let has_port = move |slice: &Slice| {
            port.is_none_or(|port| port.partner_in(&slice.ports).is_some_and(|own| own.number == port.number))
        };
        let is_watched = |slice: &Slice| {
            self.service.is_none() || !self.is_proxied() || self.skip_by_label(slice.proxy_labels).is_none()
        };
        self.summaries.iter().map(|summary| summary.slice).filter(move |slice| is_watched(slice) && has_port(slice))
    }

    fn is_equivalent(&self, listed: &Backend, backend: &Backend) -> bool {
        let needs_node = backend.node.is_some() && self.service.is_some_and(Service::has_local_policy);
        listed.is_ready() == backend.is_ready() && (!needs_node || listed.node == backend.node)
    }
}

/// `None` stands for a list with no ports.
fn each_port(ports: &[Port]) -> impl Iterator<Item = Option<&Port>> {
    ports.iter().map(Some).chain(ports.is_empty().then_some(None))
}
