//! The Services, Endpoints and slices of an input, each with the place where it is written.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::sync::Arc;

use super::flux::FluxPatches;
use super::kustomize::{Application, Inclusion};
use super::neighbours::Neighbours;
use super::unknown::Unknowns;
use super::{Entry, File, Location, Problem};
use crate::model::text::{has_variable, shown};
use crate::model::{Kind, Link, Purpose, Service, Text, Version, keys};

/// Matching the manifests of one object with their places takes time in the square of their number.
const MAX_VERSIONS: usize = 1000;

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
}

#[derive(Debug, Default)]
pub struct Set {
    /// Sorted by namespace, group, application, kind and name, and then in the order of the input.
    pub(super) members: Vec<Member>,
    pub(super) neighbours: Neighbours,
    /// The kustomizations that were rendered.
    pub rendered: Vec<Application>,
    /// The folders of those that could not be.
    pub unrendered: HashSet<Arc<Path>>,
    pub flux_patches: FluxPatches,
    /// Those that hold objects of any kind.
    pub files: Vec<Arc<File>>,
    /// How many objects were read of the kinds that rules look at, and how many of other kinds.
    pub count: usize,
    pub other_kinds: usize,
    /// The namespace and Service of each object that could not be read.
    pub(super) damaged: BTreeSet<(Text, Text)>,
    /// Files that are left out, wholly or in part, because they have to be rendered first.
    pub(super) templates: Vec<Arc<File>>,
    /// A file that cannot be read, and seems to hold a reader of Endpoints.
    pub unread_reader: Option<(Kind, Arc<str>)>,
    pub errors: Vec<Problem>,
    /// Manifests of other kinds, in a folder, that could not be parsed.
    pub passed_over: Vec<Problem>,
    /// Each has a note too. A misspelt field can hide addresses, so that the Endpoints seem empty.
    pub misspelt_endpoints: Vec<Problem>,
    pub notes: Vec<String>,
    /// Says which pipe brought nothing.
    pub empty_pipe: Option<String>,
}

impl Set {
    pub(super) fn add(
        &mut self,
        file: &Arc<File>,
        mut entry: Entry<'_>,
        kind: Kind,
        inclusions: &[Arc<Inclusion>],
        default_namespace: &str,
    ) -> Result<(), Problem> {
        let unknowns = Unknowns::take_from(&mut entry.value);
        for inclusion in inclusions {
            let namespace = inclusion.namespace.as_deref().or(entry.metadata("namespace")).unwrap_or(default_namespace);
            let (version, is_controllers) = entry.read(kind).inspect_err(|_| {
                let service = entry.value["metadata"]["labels"][keys::SERVICE_NAME].as_str().or(entry.metadata("name"));
                self.damaged.extend(service.map(|service| (namespace.into(), service.into())));
            })?;
            let mut unknowns = unknowns.clone();
            if inclusion.is_transformed {
                unknowns.get_or_insert_default().note_patch();
            }
            self.members.push(Member {
                namespace: namespace.into(),
                group: version.object.service_name().unwrap_or(&version.object.meta().name).clone(),
                version,
                location: Location { file: Arc::clone(file), span: entry.span, kind },
                inclusion: Arc::clone(inclusion),
                is_controllers,
                unknowns,
            });
        }
        self.count += inclusions.len();
        let misspelt = entry.misspelt_field(kind);
        self.notes.extend(misspelt.iter().chain(&entry.ambiguous_address()).map(Problem::as_note));
        self.misspelt_endpoints.extend(misspelt.filter(|_| kind == Kind::Endpoints));
        Ok(())
    }

    pub(super) fn sort(&mut self) {
        self.group_unlinked_slices();
        self.members.sort_by(|a, b| {
            (&a.namespace, &a.group, a.application(), a.key()).cmp(&(&b.namespace, &b.group, b.application(), b.key()))
        });
        let mut too_many = HashSet::new();
        for versions in self.members.chunk_by(same_object) {
            let (kind, name) = versions[0].key();
            let is_clash = |pair: &&[Member]| pair[0].application().is_some() || pair[0].path() == pair[1].path();
            if let Some(extra) = versions.get(MAX_VERSIONS) {
                let cause =
                    format!("there are more than {MAX_VERSIONS} manifests of this {kind}; check fewer at a time");
                self.errors.push(extra.location.problem(cause));
                too_many.insert((extra.namespace.clone(), extra.group.clone()));
            } else if let Some([a, b]) = versions.windows(2).filter(is_clash).find(|it| it[0].version != it[1].version)
            {
                let places = format!("{} and {}", a.location.place(), b.location.place());
                self.notes.push(format!("{kind} {} differs between {places}; each is judged by itself", shown(name)));
            }
        }
        self.members.retain(|member| !too_many.contains(&(member.namespace.clone(), member.group.clone())));
    }

    fn group_unlinked_slices(&mut self) {
        let services = self.members.iter().filter(|member| member.key().0 == Kind::Service);
        let services: HashSet<_> = services.map(|member| (member.namespace.clone(), member.group.clone())).collect();
        for member in &mut self.members {
            if let Some(Link::Unlinked(names)) = member.version.object.as_slice().map(|slice| &slice.link)
                && let Some(name) =
                    names.iter().find(|name| services.contains(&(member.namespace.clone(), (*name).clone())))
            {
                member.group = name.clone();
            }
        }
    }

    /// Those whose names are known.
    pub fn namespaces(&self) -> impl Iterator<Item = &Text> {
        let all = self.members.iter().chain(&self.neighbours.members).map(|member| &member.namespace);
        all.filter(|namespace| !namespace.is_empty() && !has_variable(namespace))
    }

    /// Those whose Services a workload or a referrer bears on.
    pub fn referred_namespaces(&self) -> impl Iterator<Item = &Text> {
        self.neighbours.members.iter().flat_map(super::unit::homes).filter(|it| !it.is_empty() && !has_variable(it))
    }

    /// Those that have a workload, or a Service that selects pods.
    pub fn namespaces_with_pods(&self) -> impl Iterator<Item = &Text> {
        let has_pods = |member: &&Member| {
            let object = &member.version.object;
            object.as_service().is_some_and(Service::selects_pods) || object.kind().purpose() == Purpose::Workload
        };
        let all = self.members.iter().chain(&self.neighbours.members);
        all.filter(has_pods).map(|member| &member.namespace).filter(|it| !has_variable(it))
    }

    pub fn is_damaged(&self, namespace: &Text, service: &Text) -> bool {
        self.damaged.contains(&(namespace.clone(), service.clone()))
    }

    /// A namespace that has lost an object which this set has in `default_namespace`. Most likely the two are the same.
    pub fn likely_namespace<'a>(&self, earlier: &'a Self, default_namespace: &str) -> Option<&'a Text> {
        fn keys(set: &Set) -> HashSet<(&str, (Kind, &Text))> {
            set.members.iter().map(|member| (member.namespace.as_str(), member.key())).collect()
        }

        let (now, before) = (keys(Some(self).filter(|_| !earlier.members.is_empty())?), keys(earlier));
        let has_moved = |member: &&Member| {
            let moved = (default_namespace, member.key());
            !now.contains(&(&member.namespace, member.key())) && now.contains(&moved) && !before.contains(&moved)
        };
        earlier.members.iter().find(has_moved).map(|member| &member.namespace)
    }
}

/// Whether the two are manifests of one object.
fn same_object(a: &Member, b: &Member) -> bool {
    (&a.namespace, &a.group, a.application(), a.key()) == (&b.namespace, &b.group, b.application(), b.key())
}
