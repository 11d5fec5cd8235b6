//! The patches of a Flux Kustomization. Only its cluster knows which files they are applied to, so they cannot be rendered.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use super::{Entry, Source};
use crate::model::text::shown;
use crate::model::{Gap, Kind, Text, Unread};

/// A patch with none of these keys changes nothing that a rule reads.
const KEYS: [&str; 12] = [
    "selector",
    "matchLabels",
    "labels",
    "ports",
    "port",
    "targetPort",
    "containerPort",
    "backend",
    "backendRefs",
    "subsets",
    "endpoints",
    "$patch",
];

#[derive(Debug)]
struct Patch {
    kind: Option<Text>,
    namespace: Option<Text>,
    /// What the names of its targets start with. kustomize takes a regular expression.
    prefix: Text,
    /// `None` if it changes nothing that a rule reads.
    gap: Option<Arc<Gap>>,
}

/// By the name of their target, or by `None` if that is a pattern.
#[derive(Debug, Default)]
pub struct FluxPatches(HashMap<Option<Text>, Vec<Patch>>);

impl FluxPatches {
    pub fn patches_endpoints(entry: &Entry<'_>) -> bool {
        let mut patches = Self::default();
        patches.add(entry);
        patches.0.values().flatten().any(|it| it.kind.as_deref() == Some(Kind::Endpoints.name()))
    }

    pub fn add(&mut self, entry: &Entry<'_>) {
        let is_flux = entry.api_version().is_some_and(|version| version.starts_with("kustomize.toolkit.fluxcd.io/"));
        for patch in entry.value["spec"]["patches"].as_array().filter(|_| is_flux).into_iter().flatten() {
            let text = patch["patch"].as_str().unwrap_or_default();
            let mut words = text.split(|it: char| !it.is_alphanumeric() && !"$-".contains(it));
            let gap = words.any(|word| KEYS.contains(&word)).then(|| gap(entry));
            if patch["target"].is_object() {
                self.add_target(&patch["target"]["kind"], &patch["target"], gap);
                continue;
            }
            for object in Source::decode(&entry.source.path, text.as_bytes()).values().unwrap_or_default() {
                self.add_target(&object["kind"], &object["metadata"], gap.clone());
            }
        }
    }

    fn add_target(&mut self, kind: &Value, target: &Value, gap: Option<Arc<Gap>>) {
        let is_plain = |character: char| character.is_ascii_alphanumeric() || character == '-';
        let literal = |value: &Value| {
            value.as_str().filter(|text| !text.is_empty() && text.chars().all(is_plain)).map(Text::from)
        };
        let pattern = target["name"].as_str().filter(|text| !text.contains('|')).unwrap_or_default();
        let prefix = pattern
            .split_once('.')
            .map(|(start, _)| start)
            .filter(|it| it.chars().all(is_plain))
            .unwrap_or_default()
            .into();
        let patch = Patch { kind: literal(kind), namespace: literal(&target["namespace"]), prefix, gap };
        self.0.entry(literal(&target["name"])).or_default().push(patch);
    }

    /// `namespace` is `None` if the manifest states none.
    fn of(&self, namespace: Option<&str>, (kind, name): (Kind, &Text)) -> impl Iterator<Item = &Patch> {
        let patches = [Some(name.clone()), None].into_iter().filter_map(|name| self.0.get(&name)).flatten();
        patches.filter(move |it| {
            it.kind.as_ref().is_none_or(|own| own == kind.name())
                && it.namespace.as_ref().zip(namespace).is_none_or(|(own, other)| own == other)
                && name.starts_with(&*it.prefix)
        })
    }

    /// Whether a patch names the object's kind, and so would miss an object of another kind in its place.
    pub fn covers(&self, object: (Kind, &Text)) -> bool {
        self.of(None, object).any(|it| it.kind.is_some())
    }

    /// If a patch may change what the rules read of the object.
    pub fn gap_of(&self, namespace: Option<&str>, object: (Kind, &Text)) -> Option<&Arc<Gap>> {
        self.of(namespace, object).find_map(|it| it.gap.as_ref())
    }
}

fn gap(entry: &Entry<'_>) -> Arc<Gap> {
    let (place, name) = (entry.source.place(entry.span.line), shown(entry.metadata("name").unwrap_or_default()));
    let reason = format!("Flux Kustomization {name} has a patch that may make the objects fit");
    Gap::new(Unread::File(place.file, Some(place.line)), reason).into()
}
