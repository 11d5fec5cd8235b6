//! What is kept of any object's metadata.

use std::num::NonZeroU32;

use super::{RuleSet, Text, Uid};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Meta {
    pub name: Text,
    /// Manifests have none.
    pub uid: Option<Uid>,
    /// The rules that the `sliceguard.io/allow` annotation names.
    pub allow: RuleSet,
    /// A digest of the Helm release, Argo CD application or Flux object that applies it.
    pub release: Option<NonZeroU32>,
    /// It has been deleted, and a finalizer holds it.
    pub deleting: bool,
}

impl Meta {
    pub fn shares_release_with(&self, other: &Self) -> bool {
        self.release.is_some() && self.release == other.release
    }
}
