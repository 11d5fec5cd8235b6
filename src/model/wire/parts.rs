//! What the readers of every kind of workload and referrer share.

use serde::Deserialize;

use super::Metadata;
use crate::model::{Detail, Reads, Reference, Target, Template, WantedPort};

/// An object with this shape of `spec`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Object<S: Default> {
    #[serde(deserialize_with = "super::fields::or_default")]
    pub metadata: Metadata,
    #[serde(deserialize_with = "super::fields::or_default", bound = "S: Deserialize<'de>")]
    pub spec: S,
}

/// What an object means for Services.
#[derive(Default)]
pub(super) struct Parts {
    pub template: Option<Template>,
    pub references: Vec<Reference>,
    pub detail: Option<Detail>,
}

impl From<Vec<Reference>> for Parts {
    fn from(references: Vec<Reference>) -> Self {
        Self { references, ..Self::default() }
    }
}

pub(super) fn named(namespace: &str, name: &str, port: WantedPort, reads: Reads) -> Reference {
    Reference::new(Target::Named { namespace: namespace.into(), name: name.into() }, port, reads)
}
