//! Which backends get traffic, as kube-proxy and DNS read slices.

use std::collections::BTreeSet;
use std::fmt;

use super::Forecast;
use crate::model::{AddressType, Family, Port, Service, Slice};

/// A port and family of a Service, over which traffic arrives. A Service with no ports has a route for each family.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Route<'a> {
    pub port: Option<&'a Port>,
    pub family: Family,
}

impl fmt::Display for Route<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.port {
            Some(port) => write!(f, "{port} over {}", self.family),
            None => self.family.fmt(f),
        }
    }
}

impl<'a> Route<'a> {
    /// The slice's family, if it has a ready address that the Service's consumers read.
    fn family_read(service: &Service, slice: &Slice) -> Option<Family> {
        let has_ready = slice.is_assumed() || slice.backends.iter().any(|backend| backend.ready);
        let is_read = has_ready && !service.external_name && !service.hides(slice.headless_label);
        match slice.address_type {
            AddressType::Ip(family) if is_read && service.has_family(family) => Some(family),
            _ => None,
        }
    }

    /// The routes on which a slice has a usable backend.
    pub fn served(service: &'a Service, slice: &Slice) -> impl Iterator<Item = Self> {
        let family = Self::family_read(service, slice);
        let has_port = |wanted: &&Port| {
            slice.is_assumed() || wanted.partner_in(&slice.ports).is_some_and(|port| port.number.is_some())
        };
        let ports = service.ports.iter().filter(has_port).map(Some).chain(service.ports.is_empty().then_some(None));
        ports.filter_map(move |port| Some(Self { port, family: family? }))
    }

    /// The routes that `leaving` serve and `staying` do not.
    pub fn lost<'s>(
        service: &'a Service,
        leaving: impl IntoIterator<Item = &'s Slice>,
        staying: impl IntoIterator<Item = &'s Slice>,
    ) -> BTreeSet<Self> {
        // DNS answers for a headless Service with its ready addresses, whatever their ports.
        let by_dns = |slice: &Slice| {
            Self::family_read(service, slice).filter(|_| service.headless).map(|family| Self { port: None, family })
        };
        let routes = |slice: &'s Slice| Self::served(service, slice).chain(by_dns(slice));
        let mut lost: BTreeSet<Self> = leaving.into_iter().flat_map(routes).collect();
        for route in staying.into_iter().flat_map(routes) {
            lost.remove(&route);
        }
        lost
    }
}

impl Forecast {
    pub fn has_usable_backend(&self) -> bool {
        self.service()
            .is_some_and(|service| self.slices.iter().any(|slice| Route::served(service, slice).next().is_some()))
    }

    pub fn orphans(&self) -> impl Iterator<Item = &Slice> {
        self.slices.iter().map(AsRef::as_ref).filter(|slice| self.is_orphan(slice))
    }

    /// The slices that somebody keeps up to date.
    pub fn tended(&self) -> impl Iterator<Item = &Slice> {
        self.slices.iter().map(AsRef::as_ref).filter(|slice| !self.is_orphan(slice))
    }

    /// The routes that would have no backend if the orphans were deleted.
    pub fn served_only_by_orphans(&self) -> BTreeSet<Route<'_>> {
        self.service().map(|service| Route::lost(service, self.orphans(), self.tended())).unwrap_or_default()
    }
}
