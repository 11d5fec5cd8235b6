//! An index with some objects laid over it: those of a write, or those of a live read.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::links::Links;
use super::{Index, ReadSet};
use crate::model::{Breaks, EventId, Group, Key, Kind, Neighbour, Object, Service, Text, Violation};

/// Whatever has been read and is not in its index does not exist.
#[derive(Debug, Default)]
pub struct Overlay {
    pub read: ReadSet,
    pub index: Index,
    /// What the Events that were read have on record.
    pub breaks: Breaks,
    /// Those of them that exist.
    pub events: BTreeSet<EventId>,
}

impl Overlay {
    /// Hides the object below, and puts this one in its place if there is one. It is not for slices.
    pub fn replace(&mut self, key: Key, object: Option<&Object>) {
        if let Some(object) = object {
            self.index.insert(&key.namespace, object.clone());
        }
        self.read.objects.insert(key);
    }
}

#[derive(Clone, Copy, Debug)]
pub struct View<'a> {
    index: &'a Index,
    over: Option<(&'a Overlay, &'a View<'a>)>,
}

impl Index {
    pub fn view(&self) -> View<'_> {
        View { index: self, over: None }
    }
}

impl<'a> View<'a> {
    pub fn with<'b>(&'b self, overlay: &'b Overlay) -> View<'b> {
        View { index: &overlay.index, over: Some((overlay, self)) }
    }

    /// From the top down.
    fn layers(self) -> impl Iterator<Item = Self> + Clone {
        std::iter::successors(Some(self), |view| view.over.map(|(_, below)| *below))
    }

    pub(super) fn indexes(self) -> impl Iterator<Item = &'a Index> + Clone {
        self.layers().map(|layer| layer.index)
    }

    pub(super) fn overlays(self) -> impl Iterator<Item = &'a Overlay> + Clone {
        self.layers().filter_map(|layer| Some(layer.over?.0))
    }

    /// The index that has the last word on this object.
    fn index_of(self, kind: Kind, namespace: &str, name: &str) -> &'a Index {
        let has_it = |layer: &Self| layer.over.is_none_or(|(overlay, _)| overlay.read.has(kind, namespace, name));
        self.layers().find(has_it).map_or(self.index, |layer| layer.index)
    }

    fn is_hidden(self, depth: usize, kind: Kind, namespace: &str, name: &str) -> bool {
        self.overlays().take(depth).any(|overlay| overlay.read.has(kind, namespace, name))
    }

    /// What `find` gives in the links of this namespace, in every layer, less what a layer above replaces.
    pub(super) fn neighbours<I: IntoIterator<Item = &'a Arc<Neighbour>>>(
        self,
        namespace: &str,
        find: impl Fn(&'a Links) -> I,
    ) -> impl Iterator<Item = &'a Arc<Neighbour>> {
        self.indexes().enumerate().flat_map(move |(depth, index)| {
            let found = index.namespaces.get(namespace).map(|found| find(&found.links)).into_iter().flatten();
            found.filter(move |it| !self.is_hidden(depth, it.kind, &it.namespace, &it.meta.name))
        })
    }

    /// The Services that `find` gives in this namespace, in every layer, less what a layer above replaces.
    pub(super) fn services<I: IntoIterator<Item = &'a Arc<Service>>>(
        self,
        namespace: &str,
        find: impl Fn(&'a super::Namespace) -> I,
    ) -> impl Iterator<Item = &'a Arc<Service>> {
        self.indexes().enumerate().flat_map(move |(depth, index)| {
            let found = index.namespaces.get(namespace).map(&find).into_iter().flatten();
            found.filter(move |it| !self.is_hidden(depth, Kind::Service, namespace, &it.meta.name))
        })
    }

    /// See [`Index::has_listed`].
    pub fn has_listed(self, namespace: &str) -> bool {
        self.indexes().all(|index| index.has_listed(namespace))
    }

    pub fn service(self, namespace: &str, name: &str) -> Option<&'a Service> {
        self.index_of(Kind::Service, namespace, name).service(namespace, name)
    }

    pub fn get(self, Key { kind, namespace, name }: &Key) -> Option<Object> {
        self.index_of(*kind, namespace, name).get(namespace, *kind, name)
    }

    pub fn group(self, namespace: &str, name: &str) -> Group {
        let [service, endpoints, slices] =
            Kind::MEMBERS.map(|kind| self.index_of(kind, namespace, name).namespaces.get(namespace)?.groups.get(name));
        Group {
            namespace: namespace.into(),
            name: name.into(),
            service: service.and_then(|it| it.service.as_ref()).map(|it| Arc::clone(&it.value)),
            endpoints: endpoints.and_then(|it| it.endpoints.as_ref()).map(|it| Arc::clone(&it.value)),
            slices: slices.iter().flat_map(|it| &it.slices).map(|it| Arc::clone(&it.value)).collect(),
            is_unlisted: !self.has_listed(namespace),
            ..Group::default()
        }
    }

    /// See [`Index::group_names`].
    pub fn group_names(self, namespace: &str) -> BTreeSet<Text> {
        self.indexes().flat_map(|index| index.group_names(namespace)).collect()
    }

    /// The slices that name no Service. They cannot be asked for by their Service, so a live read has none.
    pub fn unlinked(self, namespace: &str) -> impl Iterator<Item = Object> {
        self.indexes().flat_map(move |index| index.unlinked(namespace)).cloned().map(Object::Slice)
    }

    pub fn is_unreadable(self, namespace: &str, service: &str) -> bool {
        self.indexes().any(|index| index.unreadable_members(namespace, service).next().is_some())
    }

    /// `None` if there is nothing to put an Event on.
    pub fn event_of(self, violation: &Violation) -> Option<EventId> {
        let (rule, object, service) = (violation.rule, violation.object().clone(), violation.service.clone());
        let candidates = [Key::new(Kind::Service, &violation.namespace, &service), object.clone()];
        let (uid, regarding) = candidates.into_iter().find_map(|key| Some((self.get(&key)?.meta().uid, key)))?;
        Some(EventId { rule, object, service, regarding, uid })
    }
}
