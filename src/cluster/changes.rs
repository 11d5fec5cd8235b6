//! Which Services the watches have touched since somebody last asked.

use std::collections::{BTreeMap, BTreeSet};

use crate::engine::Baseline;
use crate::index::{Content, Index, MAX_CONCERNED, Source, homes};
use crate::model::{Key, Link, Object, Text, Write};

#[derive(Debug, Default)]
pub struct Changes {
    /// Any Service may be judged differently now, though none has changed.
    pub everything: bool,
    /// Likewise, for these namespaces.
    pub namespaces: BTreeSet<Text>,
    /// Where a Service, a workload or a referrer has changed its links, which can also fix a finding about another.
    /// The empty name stands for every namespace.
    pub relinked: BTreeSet<Text>,
    /// By namespace and name.
    pub services: BTreeMap<(Text, Text), Touched>,
}

#[derive(Debug, Default)]
pub struct Touched {
    /// What it was before its links were changed, if they were.
    pub baseline: Option<Baseline>,
    /// Something that was there has been updated or deleted. What is new breaks no link that held.
    pub may_be_broken: bool,
}

impl Changes {
    /// Notes an object that is about to be stored in `index`, or with `None` removed from it.
    pub(super) fn note(&mut self, index: &Index, source: Source, namespace: &Text, name: &Text, new: Option<&Content>) {
        let Source::Objects(kind) = source else {
            let mode = if let Some(Content::Namespace(mode)) = new { *mode } else { None };
            self.namespaces.extend((mode != index.mode(namespace)).then(|| namespace.clone()));
            return;
        };
        let new = match new {
            Some(Content::Object(object)) => {
                Some(object).filter(|it| it.as_neighbour().is_none_or(|it| !it.is_empty()))
            }
            Some(Content::Unreadable(..) | Content::Namespace(_)) => {
                return self.namespaces.extend([namespace.clone()]);
            }
            None => None,
        };
        let old = index.get(namespace, kind, name);
        let Some(write) = (old.as_ref() != new).then(|| Write::between(old, new.cloned())).flatten() else { return };
        let (key, changes_links) = (Key::new(kind, namespace, name), write.changes_links());
        for object in [write.old_object(), write.new_object()].into_iter().flatten() {
            self.everything |= object.as_neighbour().is_some_and(|it| changes_links && it.is_cluster_wide());
            // A monitor can have a finding about a Service that it no longer selects.
            let references = object.as_neighbour().filter(|_| changes_links).into_iter().flat_map(|it| &it.references);
            self.relinked.extend(references.flat_map(|reference| homes(&reference.target)).cloned());
            let services = concerned(index, namespace, object);
            if services.len() > MAX_CONCERNED {
                self.namespaces.extend(services.into_iter().map(|(namespace, _)| namespace));
                continue;
            }
            for service in services {
                self.relinked.extend(changes_links.then(|| service.0.clone()));
                let touched = self.services.entry(service.clone()).or_default();
                if changes_links {
                    let baseline =
                        touched.baseline.get_or_insert_with(|| Baseline::of(index.group(&service.0, &service.1)));
                    baseline.remember(&key, write.old_object());
                    touched.may_be_broken |= write.old_object().is_some();
                }
            }
        }
        self.relinked.extend(changes_links.then(|| namespace.clone()));
    }
}

fn concerned(index: &Index, namespace: &Text, object: &Object) -> BTreeSet<(Text, Text)> {
    let names = match object {
        Object::Neighbour(neighbour) => return index.view().concerned(neighbour),
        // It is judged with one of these Services, or else in the group with no name.
        Object::Slice(slice) if let Link::Unlinked(candidates) = &slice.link => &**candidates,
        _ => &[],
    };
    let own = object.service_name().cloned().unwrap_or_default();
    names.iter().cloned().chain([own]).map(|name| (namespace.clone(), name)).collect()
}
