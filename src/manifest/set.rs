//! The Services, Endpoints and slices of an input, each with the place where it is written.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::flux::FluxPatches;
use super::kustomize::{Application, Inclusion};
use super::omissions::Omissions;
use super::releases::Release;
use super::unknown::Unknowns;
use super::{Entry, File, Location, Member, Problem};
use crate::model::text::{has_variable, shown};
use crate::model::{Backend, Kind, Link, Purpose, Service, Text};

/// Matching the manifests of one object with their places takes time in the square of their number.
const MAX_VERSIONS: usize = 1000;

#[derive(Debug, Default)]
pub struct Set {
    /// Sorted by namespace, group, application, kind and name, and then in the order of the input.
    pub(super) members: Vec<Member>,
    pub(super) neighbours: Neighbours,
    /// The kustomizations that were rendered.
    pub rendered: Vec<Application>,
    pub flux_patches: FluxPatches,
    pub(super) releases: Vec<Release>,
    /// For objects that name none.
    pub(super) default_namespace: Text,
    /// Some Service, Endpoints object or slice does name none.
    pub(super) has_unplaced: bool,
    /// Those that hold objects of any kind.
    pub files: Vec<Arc<File>>,
    /// How many objects were read of the kinds that rules look at, and how many of other kinds.
    pub count: usize,
    pub other_kinds: usize,
    pub omissions: Omissions,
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
    ) -> Result<(), Problem> {
        let unknowns = Unknowns::take_from(&mut entry.value);
        for inclusion in inclusions {
            let stated = inclusion.namespace.as_deref().or(entry.metadata("namespace"));
            let namespace = stated.unwrap_or(&self.default_namespace);
            self.has_unplaced |= stated.is_none();
            let (version, is_controllers) = entry.read(kind)?;
            self.members.push(Member {
                namespace: namespace.into(),
                group: version.object.service_name().unwrap_or(&version.object.meta().name).clone(),
                version,
                location: Location { file: Arc::clone(file), span: entry.span, kind },
                inclusion: Arc::clone(inclusion),
                is_controllers,
                unknowns: unknowns.clone(),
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
                self.omissions.add_error(extra.location.problem(cause));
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

    /// `None` if the manifests in this namespace may only be there because they name none.
    pub(super) fn stated<'n>(&self, namespace: &'n str) -> Option<&'n str> {
        Some(namespace).filter(|it| !self.has_unplaced || *it != self.default_namespace)
    }

    /// Those whose names are known.
    pub fn namespaces(&self) -> impl Iterator<Item = &Text> {
        let all = self.members.iter().chain(&self.neighbours.members).map(|member| &member.namespace);
        all.filter(|namespace| !namespace.is_empty() && !has_variable(namespace))
    }

    /// Those whose Services a workload or a referrer bears on. The empty name stands for all.
    pub fn referred_namespaces(&self) -> impl Iterator<Item = &Text> {
        self.neighbours.members.iter().flat_map(Member::target_namespaces).filter(|it| !has_variable(it))
    }

    pub fn hand_written_backends(&self) -> impl Iterator<Item = &[Backend]> {
        self.members.iter().flat_map(|it| it.version.object.hand_written_backends())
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

#[derive(Debug, Default)]
pub struct Neighbours {
    /// They belong to no group.
    pub members: Vec<Member>,
    /// The places of those whose namespace is chosen by whoever applies them.
    pub unplaced: HashSet<usize>,
    /// By the name of Endpoints, an object with a Gluster volume that they serve.
    pub gluster: HashMap<Text, String>,
}
