//! The workloads and referrers of an input.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::kustomize::Inclusion;
use super::{Entry, File, Location, Member, Set, Unknowns};
use crate::index::Overlay;
use crate::model::text::{has_variable, shown};
use crate::model::{Activity, Kind, Meta, Neighbour, Object, Purpose, Reads, Reference, Target, Text};

#[derive(Debug, Default)]
pub struct Neighbours {
    /// They belong to no group. One that cannot be read, or is not final, has unknowns.
    pub members: Vec<Member>,
    /// The places of those whose namespace is chosen by whoever applies them.
    unplaced: HashSet<usize>,
    /// By the name of Endpoints, an object with a Gluster volume that they serve.
    gluster: HashMap<Text, String>,
    /// The folders of files that seem to hold a workload, and cannot be parsed.
    pub unread: HashSet<PathBuf>,
}

/// What an unknown kind does with its pod template is its controller's business, so it may only explain a selector.
fn kind_of(entry: &Entry<'_>) -> Option<Kind> {
    let known = Kind::of_api_version(entry.api_version()?, entry.kind()?);
    let has_template = || entry.value["spec"]["template"]["spec"]["containers"].is_array();
    known.or_else(|| has_template().then_some(Kind::PodTemplate)).filter(|kind| !kind.is_member())
}

/// Whether the object may be of use to [`Neighbours`].
pub fn is_neighbour(entry: &Entry<'_>) -> bool {
    kind_of(entry).is_some_and(|kind| kind != Kind::PersistentVolume) || entry.text().contains("glusterfs")
}

impl Neighbours {
    pub fn add(&mut self, file: &Arc<File>, entry: &Entry<'_>, inclusions: &[Arc<Inclusion>], default_namespace: &str) {
        let (Some(written_kind), Some(name)) = (entry.kind(), entry.metadata("name")) else { return };
        if entry.text().contains("glusterfs") {
            let names =
                fields_named("glusterfs", &entry.value).into_iter().filter_map(|it| it.get("endpoints")?.as_str());
            let user = || format!("{} {}", shown(written_kind), shown(name));
            self.gluster.extend(names.map(|endpoints| (endpoints.into(), user())));
        }
        let own = kind_of(entry).filter(|kind| *kind != Kind::PersistentVolume);
        let dns = (own == Some(Kind::Deployment) && name == Kind::KubeDns.name()).then_some(Kind::KubeDns);
        for (kind, inclusion) in own.into_iter().chain(dns).flat_map(|kind| inclusions.iter().map(move |it| (kind, it)))
        {
            let stated = inclusion.namespace.as_deref().or(entry.metadata("namespace"));
            let namespace = stated.unwrap_or(default_namespace);
            let read = read(kind, namespace, entry, inclusion);
            let is_final = read.as_ref().is_some_and(is_final) && !inclusion.is_transformed;
            let neighbour = read.unwrap_or_else(|| Neighbour {
                kind,
                namespace: namespace.into(),
                meta: Meta { name: name.into(), ..Meta::default() },
                template: None,
                references: Box::default(),
                detail: None,
                unknown: None,
            });
            if is_final && neighbour.is_empty() && kind.purpose() == Purpose::ApiCaller {
                continue;
            }
            self.unplaced
                .extend((stated.is_none() && kind.purpose() == Purpose::Monitor).then_some(self.members.len()));
            self.members.push(Member {
                namespace: neighbour.namespace.clone(),
                group: Text::default(),
                version: Object::Neighbour(neighbour.into()).into(),
                location: Location { file: Arc::clone(file), span: entry.span, kind },
                inclusion: Arc::clone(inclusion),
                is_controllers: false,
                unknowns: (!is_final).then(|| Unknowns::all().into()),
            });
        }
    }
}

/// A kustomization that could not be rendered would put its own namespace on the object, and on the Service it calls.
fn read(kind: Kind, namespace: &str, entry: &Entry<'_>, inclusion: &Inclusion) -> Option<Neighbour> {
    if inclusion.namespace.is_none() {
        return Neighbour::read(kind, namespace, &entry.value).ok().map(|(neighbour, _)| neighbour);
    }
    let mut value = entry.value.clone();
    value["metadata"]["namespace"] = namespace.into();
    let (mut neighbour, _) = Neighbour::read(kind, namespace, &value).ok()?;
    for reference in neighbour.references.iter_mut().filter(|it| it.reads == Reads::AsTheApiServer) {
        if let Target::Named { namespace: there, .. } = &mut reference.target {
            *there = namespace.into();
        }
    }
    Some(neighbour)
}

/// A label's value may be a variable: that matters only to a selector that asks for the label.
fn is_final(neighbour: &Neighbour) -> bool {
    let is_open = |reference: &Reference| {
        has_variable(&reference.port.to_string())
            || match &reference.target {
                Target::Named { namespace, name } => has_variable(namespace) || has_variable(name),
                Target::Selected(selected) => selected.selector.pairs().any(|(_, value)| has_variable(value)),
            }
    };
    neighbour.unknown.is_none()
        && neighbour.template.iter().all(|template| {
            !template.labels.pairs().any(|(key, _)| has_variable(key))
                && !template.ports.iter().any(|it| has_variable(&it.name))
        })
        && (neighbour.template.is_some() || !neighbour.references.iter().any(is_open))
}

/// The maps under this key, at any depth.
fn fields_named<'a>(key: &str, value: &'a Value) -> Vec<&'a Map<String, Value>> {
    let inside = |inner| fields_named(key, inner);
    match value {
        Value::Object(fields) => {
            fields.get(key).and_then(Value::as_object).into_iter().chain(fields.values().flat_map(inside)).collect()
        }
        Value::Array(items) => items.iter().flat_map(inside).collect(),
        _ => Vec::new(),
    }
}

/// The neighbours of the whole input, as a Service sees those that are not certainly applied with it. They can read its
/// Endpoints or explain its selector, and are never blamed.
#[derive(Debug, Default)]
pub struct Elsewhere {
    /// The readers that any application may have.
    pub for_all: Overlay,
    /// What only plain files may have.
    pub for_plain_files: Overlay,
}

impl Set {
    /// A volume may be claimed from any namespace, so only the name counts.
    pub fn gluster_user(&self, endpoints: &str) -> Option<&str> {
        self.neighbours.gluster.get(endpoints).map(String::as_str)
    }

    /// `with_workloads` is false where a cluster knows them better.
    pub fn elsewhere(&self, with_workloads: bool) -> Elsewhere {
        let mut elsewhere = Elsewhere::default();
        let mut all: Vec<_> = self.neighbours.members.iter().enumerate().collect();
        // Of the manifests of one object, the last is kept: so it is one that reads Endpoints, if any does.
        let uses_slices = |it: &Neighbour| {
            it.prometheus()
                .map_or_else(|| it.references.iter().all(|it| it.reads == Reads::Traffic), |it| it.uses_slices)
        };
        all.sort_by_key(|(_, member)| !member.version.object.as_neighbour().is_some_and(uses_slices));
        for (place, member) in all {
            let (object, key) = (&member.version.object, member.version.object.key(""));
            match (key.kind.purpose(), object.as_neighbour()) {
                (Purpose::Workload | Purpose::Pods, Some(workload)) if with_workloads => {
                    let mut workload = Neighbour { references: Box::default(), ..workload.clone() };
                    workload.template.iter_mut().for_each(|template| template.activity = Activity::Incidental);
                    elsewhere.for_plain_files.replace(key, Some(&Object::Neighbour(workload.into())));
                }
                (Purpose::Member | Purpose::Workload | Purpose::Pods | Purpose::Router, _) => {}
                _ if !self.neighbours.unplaced.contains(&place) => elsewhere.for_all.replace(key, Some(object)),
                _ if member.application().is_none() => elsewhere.for_plain_files.replace(key, Some(object)),
                _ => {}
            }
        }
        elsewhere
    }
}
