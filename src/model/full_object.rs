//! A member of a group with all of its fields, and who writes it.

use std::fmt;

use serde::Deserialize as _;
use serde_json::Value;

use super::text::shown;
use super::{Kind, Object, SkipMirror, Slice, Tool, Tracker, Writer, keys, wire};

/// An object with every field that it has, beside its compact record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FullObject {
    pub value: Value,
    pub record: Object,
}

impl FullObject {
    pub fn new(kind: Kind, mut value: Value) -> anyhow::Result<Self> {
        let record = wire::Object::deserialize(&value)?.record(kind)?;
        // The items of a list have no type.
        json_patch::merge(&mut value, &serde_json::json!({"apiVersion": kind.api_version(), "kind": kind}));
        Ok(Self { value, record })
    }

    pub fn name(&self) -> &str {
        &self.record.meta().name
    }

    pub fn metadata(&self, field: &str) -> &Value {
        &self.value["metadata"][field]
    }

    pub fn is_terminating(&self) -> bool {
        self.record.meta().deleting
    }

    pub fn is_mirror(&self) -> bool {
        self.record.as_slice().is_some_and(Slice::is_mirror)
    }

    pub fn skip_mirror(&self) -> Option<&SkipMirror> {
        self.record.as_endpoints().map(|endpoints| &endpoints.skip_mirror)
    }

    pub fn field_managers(&self) -> impl Iterator<Item = (&str, &Value)> {
        let entries = self.metadata("managedFields").as_array().into_iter().flatten();
        entries.filter_map(|entry| Some((entry["manager"].as_str()?, entry)))
    }

    /// Its field managers, less ourselves and the built-in controllers.
    pub fn writers(&self) -> Vec<String> {
        let is_other = |name: &&str| *name != keys::FIELD_MANAGER && Writer::of(name) != Writer::Controller;
        let mut names: Vec<_> =
            self.field_managers().map(|(name, _)| name).filter(is_other).map(|name| shown(name).into_owned()).collect();
        names.sort();
        names.dedup();
        names
    }

    /// The deployment tool that tracks it, and then its other field managers.
    pub fn tools_and_writers(&self) -> Vec<String> {
        let tracker = self.tracker();
        let is_tracker = |name: &str| {
            Tool::of(name).zip(tracker.as_ref()).is_some_and(|(tool, it)| it.starts_with(&tool.to_string()))
        };
        tracker.iter().cloned().chain(self.writers().into_iter().filter(|name| !is_tracker(name))).collect()
    }

    /// The deployment tool that would put it back as it was.
    pub fn tracker(&self) -> Option<String> {
        let mark = |key: &str| ["labels", "annotations"].into_iter().find_map(|map| self.metadata(map)[key].as_str());
        let named = Tracker::of(mark).map(|tracker| format!("{} ({})", tracker.tool, shown(tracker.name)));
        let by_label = (mark("app.kubernetes.io/managed-by") == Some("Helm")).then_some(Tool::Helm);
        named.or_else(|| {
            self.field_managers().find_map(|(name, _)| Tool::of(name)).or(by_label).map(|tool| tool.to_string())
        })
    }

    pub fn is_same_object(&self, other: &Self) -> bool {
        self.record.kind() == other.record.kind() && self.name() == other.name()
    }
}

impl fmt::Display for FullObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.record.kind(), shown(self.name()))?;
        match &self.record {
            Object::Endpoints(endpoints) if !endpoints.is_empty() => write!(f, " ({})", endpoints.addresses()),
            Object::Slice(slice) => write!(f, " ({})", slice.addresses()),
            _ => Ok(()),
        }
    }
}
