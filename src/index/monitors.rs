//! Following the references that select Services by labels, as those of monitors do.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::View;
use crate::model::{
    Fact, Facts, Gap, LabelSelector, Neighbour, Purpose, Reference, Service, ServiceKey, Target, Text, Unread,
    WantedPort,
};

/// What a monitor finds in other Services than the one in question, or what another of those answers for.
pub(super) enum Served {
    Nothing,
    Ports(BTreeSet<Text>),
    Everything,
}

impl Served {
    pub fn has(&self, port: &WantedPort) -> bool {
        match (self, port) {
            (Self::Nothing, _) => false,
            (Self::Ports(names), WantedPort::Named(name)) => names.contains(name),
            _ => true,
        }
    }
}

pub(super) fn too_wide_gap(monitor: &Neighbour) -> Arc<Gap> {
    let gap =
        Gap::new(Unread::Object(monitor.key()), "too many Services are monitored to look for its ports in all of them");
    Gap { only_about: Some(monitor.key()), ..gap.doubting(Facts::of(&[Fact::References])).ordinary() }.into()
}

impl<'a> View<'a> {
    /// The Service that answers for a monitor: the first that it selects, or else the one with no name.
    pub fn answering_for(self, monitor: &Neighbour) -> ServiceKey {
        let selected = monitor.references.first().into_iter().flat_map(|reference| self.selected(reference));
        let first = selected.map(|(namespace, it)| (namespace, &it.meta.name)).min();
        first.map_or_else(
            || (monitor.namespace.clone(), Text::default()),
            |(namespace, name)| (namespace.clone(), name.clone()),
        )
    }

    /// The monitors, of any namespace, that select this Service.
    pub fn monitors_of(self, namespace: &'a str, service: &'a Service) -> impl Iterator<Item = &'a Arc<Neighbour>> {
        let found =
            [namespace, ""].map(|there| self.neighbours(there, move |links| links.referrers("", Some(service))));
        found.into_iter().flatten().filter(move |it| {
            it.kind.purpose() == Purpose::Monitor
                && it.references[0].may_be_for(namespace, &service.meta.name, Some(service))
        })
    }

    /// The ports that the Services of a monitor have between them. It uses up `room`, a Service at a time.
    /// Any Service that comes before the namespace and name in `place` answers for the monitor.
    pub(super) fn served_elsewhere(
        self,
        reference: &Reference,
        place: Option<(&str, &str)>,
        room: &mut usize,
    ) -> Served {
        let mut names = None::<BTreeSet<_>>;
        for (namespace, other) in self.selected(reference).take(*room) {
            *room -= 1;
            let comes_first = place.is_some_and(|place| (namespace.as_str(), other.meta.name.as_str()) < place);
            if comes_first || other.ports.is_empty() || other.is_external_name() {
                return Served::Everything;
            }
            names.get_or_insert_default().extend(other.ports.iter().map(|it| it.port.name.clone()));
        }
        names.map_or(Served::Nothing, Served::Ports)
    }

    /// The ports of those of its Services that are not ExternalNames. It uses up `room` too.
    pub(super) fn served_beside_aliases(self, reference: &Reference, room: &mut usize) -> Served {
        let others =
            self.selected(reference).take(*room).inspect(|_| *room -= 1).filter(|(_, it)| !it.is_external_name());
        let names: BTreeSet<_> = others.flat_map(|(_, it)| &*it.ports).map(|it| it.port.name.clone()).collect();
        if names.is_empty() { Served::Nothing } else { Served::Ports(names) }
    }

    /// Whether it is likely to select Services that have not been listed: those of another namespace, or all that there are.
    pub(super) fn looks_further(self, reference: &Reference, namespace: &str) -> bool {
        let takes_all = reference.selector() == Some(&LabelSelector::default());
        reference.target.namespaces().iter().any(|there| (takes_all || there != namespace) && !self.has_listed(there))
    }

    /// The Services that a reference selects by labels, each with its namespace.
    pub(super) fn selected<'b>(self, reference: &'b Reference) -> impl Iterator<Item = (&'b Text, &'b Arc<Service>)>
    where
        'a: 'b,
    {
        let view: View<'b> = self;
        let selected = if let Target::Selected(selected) = &reference.target { Some(selected) } else { None };
        selected.into_iter().flat_map(move |selected| {
            let all =
                view.indexes().filter(|_| selected.namespaces.is_none()).flat_map(|index| index.namespaces.keys());
            selected.namespaces.iter().flatten().chain(all).flat_map(move |namespace| {
                let found = view.services(namespace, move |found| {
                    let labelled = found.links.labelled(&selected.selector);
                    let every = labelled.is_none().then(|| found.groups.values()).into_iter().flatten();
                    labelled.into_iter().flatten().flatten().chain(every.flat_map(|it| &it.service).map(|it| &it.value))
                });
                let is_taken = move |it: &&Arc<Service>| reference.may_be_for(namespace, &it.meta.name, Some(it));
                found.filter(is_taken).map(move |service| (namespace, service))
            })
        })
    }
}
