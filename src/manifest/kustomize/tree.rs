//! Which kustomizations nothing includes, and all that each of them loads.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::kustomization::Kustomization;
use crate::model::Text;

/// What the kustomizations above a file say of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Context {
    pub namespace: Option<Text>,
    pub is_transformed: bool,
}

/// An outermost kustomization and those below it. All paths are real ones.
#[derive(Debug)]
pub struct Tree {
    pub folder: PathBuf,
    /// The outermost first, each with the context of its resources.
    layers: Vec<(Arc<Kustomization>, Context)>,
}

impl Tree {
    pub(super) fn root(&self) -> &Kustomization {
        &self.layers[0].0
    }

    /// That of the outermost kustomization.
    pub fn file(&self) -> &Path {
        &self.root().file
    }

    pub(super) fn kustomizations(&self) -> impl Iterator<Item = &Kustomization> {
        self.layers.iter().map(|(kustomization, _)| &**kustomization)
    }

    /// The files of objects. One that is included in two contexts comes twice.
    pub fn resources(&self) -> impl Iterator<Item = (&Path, &Context)> {
        let all = self.layers.iter().flat_map(|(it, context)| it.resources.iter().map(move |file| (&**file, context)));
        let mut seen = HashSet::new();
        all.filter(move |resource| seen.insert(*resource))
    }

    pub fn generates(&self) -> bool {
        self.kustomizations().any(|it| it.generates)
    }
}

#[derive(Debug, Default)]
pub struct Forest {
    pub trees: Vec<Tree>,
    /// Files that are a part of something, such as patches, and would be misjudged as whole objects.
    pub parts: HashSet<PathBuf>,
}

impl Forest {
    /// `folders` are the real paths of the input's kustomizations. What they include may be outside the input.
    pub fn read(folders: &[PathBuf]) -> Self {
        let (mut all, mut pending) = (HashMap::new(), folders.to_vec());
        while let Some(folder) = pending.pop() {
            all.entry(folder).or_insert_with_key(|folder| {
                let kustomization = Kustomization::read(folder);
                pending.extend(kustomization.bases.iter().chain(&kustomization.components).cloned());
                Arc::new(kustomization)
            });
        }
        let parts: HashSet<_> = all.values().flat_map(|it| it.parts.iter().cloned()).collect();
        let included: HashSet<_> = all.values().flat_map(|it| it.bases.iter().chain(&it.components)).collect();
        let mut folders: Vec<_> = folders.iter().filter(|folder| !parts.contains(&all[*folder].file)).collect();
        // Those that are included come last. One that no tree has reached by then is in a circle.
        folders.sort_by_key(|folder| included.contains(folder));
        let (mut trees, mut reached) = (Vec::new(), HashSet::new());
        for folder in folders {
            if !reached.contains(&all[folder].file) {
                let tree = grow(&all, folder);
                reached.extend(tree.kustomizations().map(|it| it.file.clone()));
                trees.push(tree);
            }
        }
        Self { trees, parts }
    }
}

fn grow(all: &HashMap<PathBuf, Arc<Kustomization>>, root: &PathBuf) -> Tree {
    let (mut layers, mut seen, mut pending) = (Vec::new(), HashSet::new(), vec![(root, Context::default())]);
    while let Some((folder, outer)) = pending.pop() {
        let own = &all[folder];
        // A component changes what stands beside it, not only what it includes.
        let changes = |it: &Kustomization| it.transforms || it.namespace.is_some() || !it.components.is_empty();
        let context = Context {
            namespace: outer.namespace.or_else(|| own.namespace.clone()),
            is_transformed: outer.is_transformed || own.transforms || own.components.iter().any(|it| changes(&all[it])),
        };
        if seen.insert((folder, context.clone())) {
            pending.extend(own.bases.iter().chain(&own.components).rev().map(|inner| (inner, context.clone())));
            layers.push((Arc::clone(own), context));
        }
    }
    Tree { folder: root.clone(), layers }
}
