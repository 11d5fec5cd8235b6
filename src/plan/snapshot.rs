//! One group, read whole just before acting on it.

use std::fmt;

use serde::Deserialize as _;
use serde_json::Value;

use super::Step;
use crate::forecast::Forecast;
use crate::model::text::shown;
use crate::model::{Group, Kind, Manager, Object, Slice, Write, wire};

/// An object with every field that it has, beside its compact record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Whole {
    pub value: Value,
    pub record: Object,
}

impl Whole {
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
}

impl fmt::Display for Whole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.record.kind(), shown(self.name()))?;
        match &self.record {
            Object::Endpoints(endpoints) if !endpoints.is_empty() => write!(f, " ({})", endpoints.addresses()),
            Object::Slice(slice) => write!(f, " ({})", slice.addresses()),
            Object::Endpoints(_) | Object::Service(_) => Ok(()),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub forecast: Forecast,
    objects: Vec<Whole>,
    /// Says what reads these Endpoints by name and knows nothing of slices.
    pub endpoints_need: Option<String>,
}

impl Snapshot {
    pub fn new(namespace: &str, name: &str, objects: Vec<Whole>) -> Self {
        let mut group = Group { namespace: namespace.into(), name: name.into(), ..Group::default() };
        for object in &objects {
            group.insert(&object.record);
        }
        Self { forecast: Forecast::of(group), objects, endpoints_need: None }
    }

    pub fn endpoints(&self) -> Option<&Whole> {
        self.objects.iter().find(|object| object.record.kind() == Kind::Endpoints)
    }

    pub fn slices(&self) -> impl Iterator<Item = (&Whole, &Slice)> {
        self.objects.iter().filter_map(|object| Some((object, object.record.as_slice()?)))
    }

    /// The slices that are there now and are not about to go. What is only forecast carries no traffic yet.
    pub fn lasting(&self) -> impl Iterator<Item = &Slice> {
        let lasts = |(whole, slice): &(&Whole, &Slice)| {
            let is_kept = slice.manager != Manager::Mirror || self.forecast.has_mirror();
            is_kept && !self.forecast.collects(slice) && whole.metadata("deletionTimestamp").is_null()
        };
        self.slices().filter(lasts).map(|(_, slice)| slice)
    }

    /// The hand-written slices that would last if the Endpoints were deleted, which they do not if those own them.
    pub fn outlasting_endpoints(&self) -> Vec<&Slice> {
        let delete =
            self.endpoints().map(|whole| Write::Delete { old: whole.record.clone().into(), orphan_dependents: false });
        let after = self.forecast.after(&Vec::from_iter(&delete));
        self.lasting().filter(|slice| after.hand_written().any(|kept| kept.meta.name == slice.meta.name)).collect()
    }

    /// The step that deletes the Endpoints, or why they have to stay.
    pub fn delete_endpoints(&self, endpoints: &Whole) -> Result<Step, String> {
        let outlasting = self.outlasting_endpoints();
        let owned =
            self.lasting().find(|slice| slice.is_hand_written() && !slice.is_empty() && !outlasting.contains(slice));
        match (&self.endpoints_need, owned) {
            (Some(need), _) => Err(format!("{need}, so they stay")),
            (None, Some(slice)) => {
                Err(format!("the Endpoints own slice {}, which would go with them", shown(&slice.meta.name)))
            }
            (None, None) => Ok(Step::Delete(endpoints.clone())),
        }
    }

    pub fn stored_mirror(&self) -> impl Iterator<Item = &Slice> {
        self.slices().map(|(_, slice)| slice).filter(|slice| slice.manager == Manager::Mirror)
    }
}
