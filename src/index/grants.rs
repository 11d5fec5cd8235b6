//! A route reaches a Service in another namespace only with a ReferenceGrant there. Without one it is nothing to that
//! Service, and is judged in its own namespace's group with no name.

use std::collections::BTreeSet;

use super::View;
use super::links::Links;
use crate::model::{Neighbour, Permission, Reference, Referral, ServiceKey, Text};

impl View<'_> {
    /// `None` for a reference that needs no grant.
    pub(super) fn permission(self, route: &Neighbour, reference: &Reference) -> Option<Permission> {
        let (there, service) = reference.named().filter(|_| route.needs_grant(reference))?;
        let mut grants =
            self.neighbours(there, |links| links.grants(&route.namespace, service)).filter_map(|it| it.grant());
        Some(if grants.any(|grant| grant.allows(route.kind, &route.namespace, service)) {
            Permission::Granted
        } else if self.has_listed(there) || self.has_listed(&route.namespace) {
            Permission::Missing
        } else {
            Permission::Assumed
        })
    }

    pub(super) fn is_followed(self, referrer: &Neighbour, reference: &Reference) -> bool {
        self.permission(referrer, reference) != Some(Permission::Missing)
    }

    /// Those of a namespace's routes.
    pub(super) fn references_needing_grants(self, namespace: &str) -> impl Iterator<Item = Referral> {
        self.neighbours(namespace, Links::needing_grants).flat_map(move |route| {
            route.references.iter().enumerate().filter_map(move |(position, reference)| {
                Some(Referral {
                    permission: Some(self.permission(route, reference)?),
                    ..Referral::new(route, position)
                })
            })
        })
    }

    /// For a grant: both ends of each reference that it allows.
    pub(super) fn allowed_by(self, neighbour: &Neighbour) -> BTreeSet<ServiceKey> {
        let (Some(grant), mut found) = (neighbour.grant(), BTreeSet::new()) else { return BTreeSet::new() };
        let namespaces: BTreeSet<_> = grant.from.iter().map(|(_, namespace)| namespace).collect();
        for route in namespaces.into_iter().flat_map(|it| self.neighbours(it, Links::needing_grants)) {
            for (there, service) in route.references.iter().filter_map(Reference::named) {
                if *there == neighbour.namespace && grant.allows(route.kind, &route.namespace, service) {
                    found.extend([(route.namespace.clone(), Text::default()), (there.clone(), service.clone())]);
                }
            }
        }
        found
    }
}
