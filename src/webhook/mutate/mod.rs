//! The changes that the mutating webhook makes. Each is minimal, and none is made twice.

use std::collections::HashSet;

use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, Patch, PatchOperation, RemoveOperation};
use serde_json::{Value, json};

use crate::config::Mutation;
use crate::forecast::Forecast;
use crate::model::text::shown;
use crate::model::wire::Metadata;
use crate::model::{Endpoints, Manager, SkipMirror, Uid, Write, keys};
use crate::traffic::{AddressPort, Traffic};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    SetManager(String),
    SetOwner {
        service: String,
        uid: Uid,
    },
    SetSkipMirror,
    /// Takes off the label that [`Change::SetSkipMirror`] set.
    UnsetSkipMirror,
    /// Sets it to `false` on Endpoints that are created again, which `skip-mirror-required` could refuse with no label.
    OverruleSkipMirror,
    /// Somebody else has changed that label, so it is theirs from now on.
    ForgetSkipMirror,
    /// A writer has dropped our annotation and kept our label, which would then never come off.
    RememberSkipMirror,
}

impl Change {
    pub fn needs_confirming(&self) -> bool {
        matches!(self, Self::SetOwner { .. } | Self::SetSkipMirror | Self::UnsetSkipMirror | Self::OverruleSkipMirror)
    }

    pub fn announcement(&self) -> String {
        match self {
            Self::SetManager(name) => format!("sliceguard labelled this slice {}={name}", keys::MANAGED_BY),
            Self::SetOwner { service, .. } => {
                format!("sliceguard made Service {} the owner of this slice", shown(service))
            }
            Self::SetSkipMirror => {
                "sliceguard labelled these Endpoints skip-mirror=true, as slices already list their backends".into()
            }
            Self::OverruleSkipMirror => {
                "sliceguard set skip-mirror=false, as the slices lack some of these backends".into()
            }
            Self::UnsetSkipMirror => {
                "sliceguard took its skip-mirror label off, so that the new backends get traffic; update the slices too"
                    .into()
            }
            Self::ForgetSkipMirror => {
                format!("sliceguard removed its annotation {}, as the label has been changed", keys::AUTO_SKIP_MIRROR)
            }
            Self::RememberSkipMirror => {
                format!("sliceguard kept its annotation {}, as its label is still there", keys::AUTO_SKIP_MIRROR)
            }
        }
    }
}

/// `settings` is `None` in a mode that adds nothing, and `group` when the other objects cannot be known.
pub fn changes(
    settings: Option<&Mutation>,
    group: Option<&Forecast>,
    write: &Write,
    field_manager: Option<&str>,
) -> Vec<Change> {
    let added = settings.map(|settings| additions(settings, group, write, field_manager)).unwrap_or_default();
    if added.is_empty() { Vec::from_iter(withdrawal(group, write)) } else { added }
}

/// The changes that the configuration asks for. They are made only to new objects.
fn additions(settings: &Mutation, group: Option<&Forecast>, write: &Write, field_manager: Option<&str>) -> Vec<Change> {
    let mut changes = Vec::new();
    if let Some((None, slice)) = write.slice() {
        if settings.managed_by && slice.manager == Manager::Nobody {
            changes.extend(field_manager.and_then(manager_label).map(Change::SetManager));
        }
        let owner = group
            .and_then(Forecast::service)
            .filter(|_| settings.owner_reference && slice.owners.is_empty() && slice.is_hand_written());
        changes.extend(owner.and_then(|service| {
            Some(Change::SetOwner { service: service.meta.name.to_string(), uid: service.meta.uid? })
        }));
    }
    if let (Some((None, new)), Some(group)) = (write.endpoints(), group) {
        let is_plain = new.skip_mirror == SkipMirror::Unset && new.lock.is_none() && !new.is_empty();
        let is_mirrorable = group.service().is_some_and(|service| !service.has_selector());
        if settings.skip_mirror && is_plain && is_mirrorable && are_listed(group, AddressPort::of_endpoints(new)) {
            changes.push(Change::SetSkipMirror);
        }
    }
    changes
}

/// Withdraws our own `skip-mirror` when it would hide a backend. This is done in every mode and configuration.
///
/// When the slices cannot be known, any new backend counts as missing from them, since a needless
/// mirror does less harm than a failover that gets no traffic.
fn withdrawal(group: Option<&Forecast>, write: &Write) -> Option<Change> {
    let is_ours = |endpoints: &Endpoints| endpoints.auto_skip_mirror && endpoints.skip_mirror == SkipMirror::True;
    let (old, new) = write.endpoints().filter(|(old, new)| new.auto_skip_mirror || old.is_some_and(is_ours))?;
    if new.skip_mirror != SkipMirror::True {
        return new.auto_skip_mirror.then_some(Change::ForgetSkipMirror);
    }
    let were_there: HashSet<AddressPort<'_>> = old.into_iter().flat_map(AddressPort::of_endpoints).collect();
    let mut added = AddressPort::of_endpoints(new)
        .filter(|entry| entry.backend.is_ready() && !were_there.contains(entry))
        .peekable();
    let change = if old.is_some() { Change::UnsetSkipMirror } else { Change::OverruleSkipMirror };
    let hides_a_backend = added.peek().is_some() && group.is_none_or(|group| !are_listed(group, added));
    hides_a_backend.then_some(change).or((!new.auto_skip_mirror).then_some(Change::RememberSkipMirror))
}

/// Whether hand-written slices list all of these entries.
fn are_listed<'a>(group: &Forecast, mut entries: impl Iterator<Item = AddressPort<'a>>) -> bool {
    let by_hand = Traffic::maintained(group).without(|slice| !slice.is_hand_written());
    entries.all(|entry| by_hand.covers(entry))
}

/// A label value made from a field manager, which may be any text.
fn manager_label(field_manager: &str) -> Option<String> {
    let plain = field_manager
        .chars()
        .map(|character| if character.is_ascii_alphanumeric() || "-_.".contains(character) { character } else { '-' });
    let plain: String = plain.take(63).collect();
    let label = plain.trim_matches(|character: char| !character.is_ascii_alphanumeric());
    matches!(Manager::new(Some(label)), Manager::Other(_)).then(|| label.into())
}

/// The JSON patch that makes `changes` to an object with this metadata. No two of them add to the same map.
pub fn patch(changes: &[Change], metadata: &Metadata) -> Patch {
    let add = |path: &[&str], value: Value| {
        PatchOperation::Add(AddOperation { path: PointerBuf::from_tokens(path.iter().copied()), value })
    };
    let remove = |map: &str, key: &str| {
        PatchOperation::Remove(RemoveOperation { path: PointerBuf::from_tokens(["metadata", map, key]) })
    };
    let set = |map: &str, exists: bool, key: &str, value: &str| {
        if exists { add(&["metadata", map, key], value.into()) } else { add(&["metadata", map], json!({ key: value })) }
    };
    let label = |key: &str, value: &str| set("labels", metadata.labels.is_some(), key, value);
    let mark = || set("annotations", metadata.annotations.is_some(), keys::AUTO_SKIP_MIRROR, "true");
    let unmark = || metadata.annotation(keys::AUTO_SKIP_MIRROR).map(|_| remove("annotations", keys::AUTO_SKIP_MIRROR));
    let operations = changes.iter().flat_map(|change| match change {
        Change::SetManager(name) => [Some(label(keys::MANAGED_BY, name)), None],
        Change::SetOwner { service, uid } => {
            let owner = json!({"apiVersion": "v1", "kind": "Service", "name": service, "uid": uid.to_string()});
            [Some(add(&["metadata", "ownerReferences"], json!([owner]))), None]
        }
        Change::SetSkipMirror => [Some(label(keys::SKIP_MIRROR, "true")), Some(mark())],
        Change::UnsetSkipMirror => [Some(remove("labels", keys::SKIP_MIRROR)), unmark()],
        Change::OverruleSkipMirror => [Some(label(keys::SKIP_MIRROR, "false")), unmark()],
        Change::ForgetSkipMirror => [None, unmark()],
        Change::RememberSkipMirror => [None, Some(mark())],
    });
    Patch(operations.flatten().collect())
}

#[cfg(test)]
mod tests;
