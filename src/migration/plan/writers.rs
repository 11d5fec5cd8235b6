//! Who writes an object, as far as its metadata shows.

use serde_json::{Value, json};

use super::FullObject;
use crate::model::text::{listed, shown};
use crate::model::{Slice, Writer, keys};

impl FullObject {
    /// The sign, if there is one, that a program goes on writing it.
    pub fn live_writer(&self) -> Option<String> {
        let is_program = |name: &String| Writer::of(name) == Writer::Program;
        let programs: Vec<_> = self.writers().into_iter().filter(is_program).collect();
        let owner = &self.metadata("ownerReferences")[0];
        let sign = if let (Some(kind), Some(name)) = (owner["kind"].as_str(), owner["name"].as_str()) {
            Some(format!("they are owned by {} {}", shown(kind), shown(name)))
        } else {
            self.record.as_endpoints().and_then(|endpoints| endpoints.lock).map(|_| "they are a leader lock".to_owned())
        };
        match (sign, programs.join(", ")) {
            (sign, programs) if programs.is_empty() => sign,
            (Some(sign), programs) => Some(format!("{sign}, and {programs} writes them")),
            (None, programs) => Some(format!("{programs} writes them")),
        }
    }

    pub fn was_applied_from_a_file(&self) -> bool {
        self.metadata("annotations")[keys::LAST_APPLIED].is_string()
            || self.field_managers().any(|(_, entry)| entry["operation"] == "Apply")
    }

    /// Whether `migrate` made this slice.
    pub fn is_migrated(&self) -> bool {
        self.metadata("annotations")[keys::MIGRATED].is_string()
    }

    /// Whether its backends are still the ones that we wrote. Both lists are atomic, so whoever edits or applies one
    /// comes to own it.
    pub fn is_as_we_left_it(&self) -> bool {
        let (ours, others): (Vec<_>, Vec<_>) =
            self.field_managers().partition(|(name, _)| *name == keys::FIELD_MANAGER);
        let is_emptied = self.record.as_slice().is_none_or(Slice::is_empty);
        self.is_migrated() && !is_emptied && !ours.is_empty() && !others.iter().any(|(_, entry)| owns_backends(entry))
    }

    /// Its `managedFields`, with no more than our mark left to us. A server-side apply then conflicts with nothing of
    /// ours, whatever its field manager. With no entry at all, the API server would make up an owner for every field.
    pub fn managed_fields_released(&self) -> Value {
        let mark = json!({"f:metadata": {"f:annotations": {format!("f:{}", keys::MIGRATED): {}}}});
        let entries = self.field_managers().map(|(name, entry)| {
            let mut entry = entry.clone();
            if name == keys::FIELD_MANAGER {
                entry["fieldsV1"] = mark.clone();
            }
            entry
        });
        entries.collect()
    }

    /// What keeps it from going, once it is being deleted.
    pub fn holders(&self) -> String {
        let names = self.metadata("finalizers").as_array().into_iter().flatten().filter_map(Value::as_str);
        format!("finalizer {} holds it", listed(names.map(shown)))
    }
}

fn owns_backends(entry: &Value) -> bool {
    ["f:endpoints", "f:ports"].iter().any(|field| entry["fieldsV1"][field].is_object())
}
