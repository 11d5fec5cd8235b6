//! What the watches have changed since somebody last asked.

use std::collections::{BTreeMap, BTreeSet};

use crate::index::{Content, Index, Overlay, Source};
use crate::model::{Key, Kind, Link, Object, ServiceKey, Slice, Text};

#[derive(Debug, Default)]
pub struct Changes {
    /// Any Service may be judged differently now, though none has changed.
    pub everything: bool,
    /// Any Service of these namespaces may, as their mode has changed or an object of theirs cannot be read.
    pub namespaces: BTreeSet<Text>,
    /// Those whose Endpoints or slices have changed.
    pub services: BTreeSet<ServiceKey>,
    /// Each Service, workload and referrer that has changed, as it was before. `None` for one that is new.
    pub former: BTreeMap<Key, Option<Object>>,
    /// The slices, as they were, of each Service that has lost backends. The controller answers a write before that
    /// write is judged.
    pub former_slices: Overlay,
}

impl Changes {
    /// Notes an object that is about to be stored in `index`, or with `None` removed from it.
    pub(super) fn note(&mut self, index: &Index, source: Source, namespace: &Text, name: &Text, new: Option<&Content>) {
        let Source::Objects(kind) = source else {
            let mode = if let Some(Content::Namespace(mode)) = new { *mode } else { None };
            self.namespaces.extend((mode != index.mode(namespace)).then(|| namespace.clone()));
            return;
        };
        let old = index.get(namespace, kind, name);
        let new = match new {
            Some(Content::Object(object)) => {
                Some(object).filter(|it| it.as_neighbour().is_none_or(|it| !it.is_empty()))
            }
            None if old.is_some() || !kind.is_member() => None,
            _ => return self.namespaces.extend([namespace.clone()]),
        };
        if old.as_ref() == new {
            return;
        }
        if !matches!(kind, Kind::Endpoints | Kind::EndpointSlice) {
            self.former.entry(Key::new(kind, namespace, name)).or_insert(old);
            return;
        }
        let is_emptied = |old: &&Slice| !old.is_empty() && new.and_then(Object::as_slice).is_none_or(Slice::is_empty);
        if let Some(service) = old.as_ref().and_then(Object::as_slice).filter(is_emptied).and_then(Slice::service)
            && self.former_slices.read.objects.insert(Key::new(kind, namespace, service))
        {
            let slices = index.group(namespace, service).slices.into_iter();
            slices.for_each(|slice| self.former_slices.index.insert(namespace, Object::Slice(slice)));
        }
        for member in old.iter().chain(new) {
            // A slice with no label is judged with one of these Services, or else in the group with no name.
            let candidates = match member.as_slice().map(|slice| &slice.link) {
                Some(Link::Unlinked(names)) => &**names,
                _ => &[],
            };
            let names = candidates.iter().cloned().chain([member.service_name().cloned().unwrap_or_default()]);
            self.services.extend(names.map(|name| (namespace.clone(), name)));
        }
    }
}
