//! An outermost kustomization, rendered as it is or with some of its files changed.

use std::collections::HashMap;
#[cfg(unix)]
use std::os::unix::fs::symlink;
#[cfg(windows)]
use std::os::windows::fs::symlink_dir as symlink;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::{fs, io};

use serde_json::Value;

use super::failure::Failure;
use super::render::{Render, Renderer, private_folder};
use super::tree::Tree;
use crate::manifest::signals::SignalDelay;
use crate::manifest::{File, Location, Problem};
use crate::model::Text;

/// The new text of files, by their real paths.
pub type Edits<'a> = HashMap<&'a Path, String>;

#[derive(Debug)]
pub struct Application {
    pub(in crate::manifest) tree: Tree,
    pub(in crate::manifest) renderer: Renderer,
    /// Its folder as it is shown.
    pub name: Arc<str>,
    /// Its folder within the input.
    pub relative: Arc<Path>,
    /// The files of its objects, by their real paths.
    pub files: Vec<(PathBuf, Arc<File>)>,
    pub endpoints: Vec<RenderedEndpoints>,
    /// Why this machine could not render a changed copy of it.
    pub trial_error: OnceLock<Problem>,
}

#[derive(Debug)]
pub struct RenderedEndpoints {
    pub location: Location,
    pub written_name: Text,
    pub value: Value,
}

impl Application {
    pub(in crate::manifest) fn render(&self) -> Result<Render, Failure> {
        self.renderer.render(&self.tree.folder, self.tree.root().is_component)
    }

    /// Renders a temporary copy that has these changes. `None` if kustomize refuses that copy.
    pub fn render_with(&self, changes: &Edits<'_>) -> Result<Option<Vec<Value>>, Failure> {
        let delay = SignalDelay::start()?;
        let (_scratch, top) = private_folder(&delay)?;
        self.copy(&top, changes)?;
        match self.renderer.render(&under(&top, &self.tree.folder), self.tree.root().is_component) {
            Ok(render) => Ok(Some(render.objects()?.into_iter().map(|object| object.value).collect())),
            Err(failure) if failure.is_in_repository() => Ok(None),
            Err(failure) => Err(failure),
        }
    }

    fn copy(&self, top: &Path, changes: &Edits<'_>) -> io::Result<()> {
        let place = |path: &Path| {
            let copy = under(top, path);
            fs::create_dir_all(copy.parent().unwrap_or(top)).map(|()| copy)
        };
        let files =
            self.tree.kustomizations().flat_map(|it| [&it.file].into_iter().chain(&it.resources).chain(&it.parts));
        for file in files {
            match changes.get(&**file) {
                Some(text) => fs::write(place(file)?, text)?,
                None => fs::write(place(file)?, fs::read(file)?)?,
            }
        }
        let mut links: Vec<_> = self.tree.kustomizations().flat_map(|it| &it.links).collect();
        links.sort();
        for (link, target) in links.into_iter().filter(|(link, _)| !under(top, link).exists()) {
            symlink(under(top, target), place(link)?)?;
        }
        Ok(())
    }
}

fn under(top: &Path, real: &Path) -> PathBuf {
    top.join(real.components().filter(|part| matches!(part, Component::Normal(_))).collect::<PathBuf>())
}
