//! The files that kustomizations include, and where in them a rendered object is written.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::kustomization::Obstacle;
use super::render::Rendered;
use super::tree::Tree;
use crate::manifest::paths::in_real_folder;
use crate::manifest::syntax::Span;
use crate::manifest::yaml::AliasBudget;
use crate::manifest::{Entry, File, Problem};
use crate::model::Text;

/// An object as its file has it.
#[derive(Debug)]
pub struct Provenance {
    pub file: Arc<File>,
    pub span: Span,
    pub name: Text,
    kind: Text,
    namespace: Text,
}

#[derive(Debug)]
struct Shelf {
    file: Arc<File>,
    objects: Vec<Provenance>,
    matters: bool,
    over_limit: Option<Problem>,
}

/// Each file is read once, however many overlays include it.
#[derive(Debug, Default)]
pub struct Library(HashMap<PathBuf, Shelf>);

impl Library {
    pub fn file(&self, real: &Path) -> Option<&Arc<File>> {
        self.0.get(real).map(|shelf| &shelf.file)
    }

    /// `matters` says whether a rule reads an object.
    pub fn add(&mut self, real: &Path, file: File, matters: impl Fn(&Entry<'_>) -> bool) {
        let file = Arc::new(file);
        let (mut objects, mut any_matters, mut budget) = (Vec::new(), false, AliasBudget::default());
        let mut over_limit = None;
        for document in file.source.documents() {
            let outcome = document.read(&mut budget, &mut |entry| {
                any_matters |= matters(&entry);
                let [kind, name, namespace] = [entry.kind(), entry.metadata("name"), entry.metadata("namespace")]
                    .map(|text| text.unwrap_or_default().into());
                objects.push(Provenance { file: Arc::clone(&file), span: entry.span, kind, name, namespace });
            });
            any_matters |= outcome.is_err() && document.seems_ours();
            if let Some(error) = outcome.err().filter(|error| error.is_over_limit) {
                over_limit = Some(file.source.problem(error.line, error.cause));
                break;
            }
        }
        self.0.insert(real.into(), Shelf { file, objects, matters: any_matters, over_limit });
    }

    /// Whether the tree may have an object that a rule reads.
    pub fn matters(&self, tree: &Tree) -> bool {
        tree.generates() || tree.resources().any(|(file, _)| self.0.get(file).is_none_or(|shelf| shelf.matters))
    }

    /// Why the tree must not be rendered, if that is so.
    pub fn obstacle(&self, tree: &Tree) -> Option<Obstacle> {
        let over_limit = tree.resources().find_map(|(file, _)| self.0.get(file)?.over_limit.clone());
        over_limit.map(Obstacle::OverLimit).or_else(|| tree.kustomizations().find_map(|it| it.obstacle.clone()))
    }

    /// For each object of a render. kustomize names the file, and keeps the order of the objects in it.
    pub fn origins(&self, tree: &Tree, objects: &[Rendered]) -> Vec<Option<&Provenance>> {
        let mut groups = HashMap::<_, Vec<_>>::new();
        for (at, object) in objects.iter().enumerate() {
            groups
                .entry((object.file.as_deref(), object.value["kind"].as_str().unwrap_or_default()))
                .or_default()
                .push(at);
        }
        let mut origins = vec![None; objects.len()];
        for ((file, kind), places) in groups {
            let named = file.and_then(|file| self.0.get(file).or_else(|| self.0.get(&in_real_folder(file).ok()?)));
            let all = || tree.resources().filter_map(|(file, _)| self.0.get(file)).collect();
            let shelves: Vec<_> = named.map_or_else(all, |shelf| vec![shelf]);
            let written: Vec<_> = shelves.iter().flat_map(|it| &it.objects).filter(|it| it.kind == kind).collect();
            // A file may be included more than once. If a patch has deleted an object, only names can tell.
            let in_order = || places.iter().zip(written.iter().cycle());
            let fits = |(at, origin): (&usize, &&Provenance)| {
                metadata(&objects[*at], "name").contains(&*origin.name) || by_name(&written, &objects[*at]).is_none()
            };
            if named.is_some() && places.len().is_multiple_of(written.len()) && in_order().all(fits) {
                in_order().for_each(|(at, origin)| origins[*at] = Some(*origin));
            } else {
                for at in places {
                    origins[at] = by_name(&written, &objects[at]).or_else(|| named.and(written.first().copied()));
                }
            }
        }
        origins
    }
}

/// A prefix and a suffix leave the written name within the final one.
fn by_name<'a>(written: &[&'a Provenance], object: &Rendered) -> Option<&'a Provenance> {
    let (name, namespace) = (metadata(object, "name"), metadata(object, "namespace"));
    let candidates = written.iter().rev().filter(|origin| name.contains(&*origin.name));
    candidates.max_by_key(|origin| (origin.name.len(), origin.namespace == namespace)).copied()
}

fn metadata<'a>(object: &'a Rendered, field: &str) -> &'a str {
    object.value["metadata"][field].as_str().unwrap_or_default()
}
