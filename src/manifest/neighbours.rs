//! The workloads and referrers of an input.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::kustomize::Inclusion;
use super::set::Neighbours;
use super::{Entry, File, Location, Member, Omission, OmissionKind, Problem, Set};
use crate::index::Overlay;
use crate::model::text::shown;
use crate::model::{
    Activity, Detail, Fact, Gap, IngressController, Kind, Neighbour, Object, Purpose, Reads, Target, Text, Unread,
};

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

impl Set {
    pub(super) fn add_neighbour(&mut self, file: &Arc<File>, entry: &Entry<'_>, inclusions: &[Arc<Inclusion>]) {
        let (Some(written_kind), Some(name)) = (entry.kind(), entry.metadata("name")) else { return };
        if entry.text().contains("glusterfs") {
            let names =
                fields_named("glusterfs", &entry.value).into_iter().filter_map(|it| it.get("endpoints")?.as_str());
            let user = || format!("{} {}", shown(written_kind), shown(name));
            self.neighbours.gluster.extend(names.map(|endpoints| (endpoints.into(), user())));
        }
        let own = kind_of(entry).filter(|kind| *kind != Kind::PersistentVolume);
        let dns = (own == Some(Kind::Deployment) && name == Kind::KubeDns.name()).then_some(Kind::KubeDns);
        for (kind, inclusion) in own.into_iter().chain(dns).flat_map(|kind| inclusions.iter().map(move |it| (kind, it)))
        {
            let stated = inclusion.namespace.as_deref().or(entry.metadata("namespace"));
            let Some(neighbour) = read(kind, stated.unwrap_or(&self.default_namespace), entry, inclusion) else {
                let problem = entry.problem(format!("this {written_kind} cannot be read"));
                self.omissions.add_text(file, &entry.part(), problem, OmissionKind::Unreadable);
                continue;
            };
            if neighbour.is_empty() && kind.purpose() == Purpose::ApiCaller {
                continue;
            }
            let (Neighbours { members, unplaced, .. }, gap) = (&mut self.neighbours, neighbour.gap.clone());
            unplaced.extend((stated.is_none() && kind.purpose() == Purpose::Monitor).then_some(members.len()));
            let mut member = Member {
                namespace: neighbour.namespace.clone(),
                group: Text::default(),
                version: Object::Neighbour(neighbour.into()).into(),
                location: Location { file: Arc::clone(file), span: entry.span, kind },
                inclusion: Arc::clone(inclusion),
                is_controllers: false,
                unknowns: None,
            };
            if let Some(gap) = gap {
                let Gap { unread, reason, .. } = member.gap(&format!(": {}", gap.reason));
                if let (Unread::File(name, line), false) = (&unread, gap.is_ordinary || file.is_excluded) {
                    let problem = Problem { file: Arc::clone(name), line: *line, cause: reason.clone() };
                    self.omissions.add(Omission::new(problem, OmissionKind::Unreadable, Some(&file.relative)));
                }
                if let Object::Neighbour(neighbour) = &mut member.version.object {
                    Arc::make_mut(neighbour).gap = Some(Gap { unread, reason, ..Gap::clone(&gap) }.into());
                }
            }
            members.push(member);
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

    /// What an IngressClass says in every environment. A kustomization's default may be that of only one.
    fn class_anywhere(&self, class: &Member) -> Option<Detail> {
        let settings = |member: &Member| match member.version.object.as_neighbour()?.detail.as_deref()? {
            Detail::IngressClass { controller, is_default } => {
                Some((*controller, *is_default && member.application().is_none()))
            }
            _ => None,
        };
        let (controller, _) = settings(class)?;
        let mut copies = self.neighbours.members.iter().filter(|it| it.key() == class.key()).filter_map(settings);
        let is_agreed = copies.clone().all(|(other, _)| other == controller);
        let controller = if is_agreed { controller } else { IngressController::Unknown };
        Some(Detail::IngressClass { controller, is_default: copies.all(|(_, is_default)| is_default) })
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
            let unblamed = || member.in_doubt(&member.may_be_elsewhere(), Fact::References);
            match (key.kind.purpose(), object.as_neighbour()) {
                (Purpose::Workload | Purpose::Pods, Some(workload)) if with_workloads => {
                    let mut workload = Neighbour { references: Box::default(), gap: None, ..workload.clone() };
                    workload
                        .template
                        .iter_mut()
                        .for_each(|template| Arc::make_mut(template).activity = Activity::NeverBlamed);
                    elsewhere.for_plain_files.replace(key, Some(&Object::Neighbour(workload.into())));
                }
                (Purpose::RouterSetting, Some(class)) if key.kind == Kind::IngressClass => {
                    let class = Neighbour { detail: self.class_anywhere(member).map(Box::new), ..class.clone() };
                    elsewhere.for_all.replace(key, Some(&Object::Neighbour(class.into())));
                }
                (Purpose::Member | Purpose::Workload | Purpose::Pods | Purpose::Router, _) => {}
                _ if !self.neighbours.unplaced.contains(&place) => elsewhere.for_all.replace(key, Some(&unblamed())),
                _ if member.application().is_none() => elsewhere.for_plain_files.replace(key, Some(&unblamed())),
                _ => {}
            }
        }
        elsewhere
    }
}
