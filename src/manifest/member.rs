//! One object of the input, with the place where it is written.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use super::Location;
use super::kustomize::Inclusion;
use super::unknown::Unknowns;
use crate::model::text::shown;
use crate::model::{Fact, Facts, Gap, Kind, Neighbour, Object, Text, Unread, Version};

/// An object as one application has it. A manifest in a kustomize base is a member once for each overlay.
#[derive(Debug)]
pub struct Member {
    pub namespace: Text,
    /// The name of the Service that it is, belongs to or seems meant for.
    pub group: Text,
    pub version: Version,
    pub location: Location,
    pub inclusion: Arc<Inclusion>,
    /// A built-in controller made it, so it comes from a dump, and nobody is about to write it.
    pub is_controllers: bool,
    pub unknowns: Option<Box<Unknowns>>,
}

impl Member {
    pub fn key(&self) -> (Kind, &Text) {
        (self.version.object.kind(), &self.version.object.meta().name)
    }

    /// As its file has it, without what a kustomization adds.
    pub fn written_name(&self) -> &str {
        self.inclusion.written_name.as_ref().unwrap_or(self.key().1)
    }

    pub fn application(&self) -> Option<&Path> {
        self.inclusion.application.as_deref()
    }

    pub fn path(&self) -> &Path {
        &self.location.file.relative
    }

    /// The namespaces whose Services a workload or a referrer bears on. The empty one stands for all.
    pub(super) fn target_namespaces(&self) -> BTreeSet<&Text> {
        static ALL: Text = Text::const_new("");
        let Some(neighbour) = self.version.object.as_neighbour() else { return BTreeSet::new() };
        let targets = neighbour.references.iter().flat_map(|reference| reference.target.namespaces());
        let own = if neighbour.prometheus().is_some() { &ALL } else { &self.namespace };
        let granted = neighbour.grant().into_iter().flat_map(|grant| &grant.from).map(|(_, namespace)| namespace);
        targets.chain(granted).chain((!self.namespace.is_empty()).then_some(own)).collect()
    }

    /// `reason` follows the object's name.
    pub(super) fn gap(&self, reason: &str) -> Gap {
        let (place, (kind, name)) = (self.location.place(), self.key());
        Gap::new(Unread::File(place.file, Some(place.line)), format!("{kind} {}{reason}", shown(name))).ordinary()
    }

    pub(super) fn may_be_elsewhere(&self) -> Arc<Gap> {
        self.gap(" does not fit a Service in another folder, and may not be applied together with it").into()
    }

    /// A workload or a referrer, with a gap that holds back the findings about it which rest on `fact`.
    pub(super) fn in_doubt(&self, gap: &Gap, fact: Fact) -> Object {
        let Some(neighbour) = self.version.object.as_neighbour() else { return self.version.object.clone() };
        let gap = Gap { only_about: Some(neighbour.key()), ..gap.clone().doubting(Facts::of(&[fact])).ordinary() };
        Object::Neighbour(Neighbour { gap: Some(gap.into()), ..neighbour.clone() }.into())
    }
}
