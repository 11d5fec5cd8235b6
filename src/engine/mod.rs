//! Forecast, then judge.
//!
//! Everything here is synchronous, with no I/O and no clock. Callers differ only in where the [`Index`] comes from.
//! Finding the groups is quick and needs the index. Judging them can be slow and does not, so no lock is held for it.

mod judge;
mod promises;
mod verdict;

use std::collections::{BTreeMap, HashMap};

use smallvec::SmallVec;

pub use self::judge::Docket;
pub use self::verdict::{Request, Unchecked, Verdict};
use crate::config::Config;
use crate::index::Index;
use crate::model::{Finding, Group, Link, Object, Text, Write};
use crate::rules::ApiBackend;

/// The Services that the API server calls, by namespace and name.
pub type ApiBackends = HashMap<(Text, Text), ApiBackend>;

/// Judges what a namespace holds, with each rule's configured action.
pub fn audit(config: &Config, index: &Index, namespace: &str, api_backends: &ApiBackends) -> Vec<Finding> {
    let writes: Vec<_> = index.objects(namespace).map(|object| Write::unchanged(object.into())).collect();
    docket(index, namespace, &writes).judge_as_they_stand(config, api_backends)
}

/// The groups that writes to one namespace concern, as they were before those writes.
pub fn docket<'w>(index: &Index, namespace: &str, writes: &'w [Write]) -> Docket<'w> {
    let mut by_group: BTreeMap<&str, SmallVec<[&Write; 4]>> = BTreeMap::new();
    for write in writes {
        for name in homes(index, namespace, write, writes) {
            by_group.entry(name).or_default().push(write);
        }
    }
    Docket(by_group.into_iter().map(|(name, writes)| (group_before(index, namespace, name, &writes), writes)).collect())
}

/// The names of the groups that judging this write looks at.
pub fn related<'w>(index: &Index, namespace: &str, write: &'w Write) -> Vec<&'w str> {
    let owners = write.slice().into_iter().flat_map(|(_, new)| &new.owners).filter(|owner| owner.kind.is_some());
    let mut names: Vec<_> =
        homes(index, namespace, write, &[]).into_iter().chain(owners.map(|owner| owner.name.as_str())).collect();
    names.sort_unstable();
    names.dedup();
    names.retain(|name| !name.is_empty());
    names
}

/// The groups that a write concerns: two when a slice moves. A slice with no label is judged with the Service that it
/// seems meant for, or else in a group with no name.
fn homes<'w>(index: &Index, namespace: &str, write: &'w Write, alongside: &[Write]) -> SmallVec<[&'w str; 2]> {
    let is_selectorless = |name: &&Text| {
        let written =
            || alongside.iter().filter_map(Write::service).map(|(_, new)| new).find(|new| new.meta.name == *name);
        index.service(namespace, name).or_else(written).is_some_and(|service| !service.has_selector)
    };
    let home = match write.object().as_slice().map(|slice| &slice.link) {
        Some(Link::Unlinked(candidates)) => candidates.iter().find(is_selectorless),
        _ => write.object().service_name(),
    };
    let former = write.old_object().and_then(Object::service_name).filter(|former| Some(*former) != home);
    [home.map_or("", Text::as_str)].into_iter().chain(former.map(Text::as_str)).collect()
}

fn group_before(index: &Index, namespace: &str, name: &str, writes: &[&Write]) -> Group {
    let mut group = index.group(namespace, name);
    // The request knows better than the cache what the written object was.
    for write in writes {
        match write.old_object() {
            Some(old) => group.insert(old),
            None => group.remove(write.object()),
        }
    }
    let owners = writes.iter().filter_map(|write| write.slice()).flat_map(|(_, new)| &new.owners);
    for owner in owners.filter(|owner| !index.is_partial() && owner.name != name) {
        let exists =
            |kind| index.get(namespace, kind, &owner.name).is_some_and(|found| found.meta().uid == Some(owner.uid));
        if !owner.kind.is_none_or(exists) {
            group.absent_owners.push(owner.uid);
        }
    }
    group
}

#[cfg(test)]
mod tests;
