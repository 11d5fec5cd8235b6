//! From the paths on the command line to a set: each kustomization as it is rendered, and the other files as written.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::kustomize::{
    Application, Failure, Forest, Inclusion, Library, Obstacle, Render, RenderedEndpoints, Renderer, Tree, in_parallel,
};
use super::paths::{from_here, in_real_folder, is_kustomization, relative_to};
use super::reader::{Reader, matters};
use super::source::{is_stdin, shown_name};
use super::syntax::Span;
use super::walk::{Exclusions, Found, Walk, walk};
use super::{Entry, File, Location, Problem, Set, Source};
use crate::model::Kind;
use crate::model::text::{cut, printable};

#[derive(Debug)]
pub struct ReadOptions<'a> {
    pub exclusions: Exclusions,
    /// For objects that name none.
    pub default_namespace: &'a str,
    /// For each kustomization.
    pub render_timeout: Duration,
}

impl Set {
    pub fn read(paths: &[PathBuf], options: &ReadOptions<'_>) -> Self {
        let mut walk = walk(paths, &options.exclusions);
        let mut reader = Reader::new(options.default_namespace);
        reader.set.errors = std::mem::take(&mut walk.errors);
        for folder in &walk.empty {
            reader.set.notes.push(Problem::of_file(folder, "this folder has no YAML or JSON files").as_note());
        }
        let places = Places::new(paths, &walk, &options.exclusions);
        let Forest { trees, parts } = Forest::read(&places.kustomizations);
        let mut included = Included { places: &places, library: Library::default(), inclusions: BTreeMap::new() };
        included.read(trees, Renderer { timeout: options.render_timeout }, &mut reader);

        let loose = [Arc::default()];
        for (found, real) in walk.files.iter().zip(&places.real) {
            if included.add_as_written(real, &mut reader) {
                continue;
            }
            match Source::read(&found.path) {
                Ok(_) if is_kustomization(&found.path) || parts.contains(real) => {}
                Ok(source) => reader.add(&Arc::new(File::new(found, source)), &loose),
                Err(error) => reader.set.errors.push(error),
            }
        }
        while let Some(real) = included.inclusions.keys().next().cloned() {
            included.add_as_written(&real, &mut reader);
        }
        reader.finish()
    }

    /// As if these bytes were a file on the command line.
    #[cfg(any(test, feature = "test-hooks"))]
    pub fn of_bytes(bytes: &[u8]) -> Self {
        let (mut reader, path) = (Reader::new("default"), PathBuf::from("f.yaml"));
        let found = Found { relative: path.clone(), path, is_named: true };
        reader.add(&Arc::new(File::new(&found, Source::decode(&found.path, bytes))), &[Arc::default()]);
        reader.finish()
    }
}

/// Kustomizations know files by their real paths, and the user knows them by the paths on the command line.
struct Places<'a> {
    /// For each file of the walk.
    real: Vec<PathBuf>,
    found: HashMap<PathBuf, &'a Found>,
    kustomizations: Vec<PathBuf>,
    folders: Vec<PathBuf>,
    base: PathBuf,
    exclusions: &'a Exclusions,
}

impl<'a> Places<'a> {
    fn new(paths: &[PathBuf], walk: &'a Walk, exclusions: &'a Exclusions) -> Self {
        let real: Vec<_> = walk.files.iter().map(|it| in_real_folder(&it.path).unwrap_or_default()).collect();
        let is_there = |file: &&PathBuf| is_kustomization(file) && file.is_file();
        Self {
            found: real.iter().cloned().zip(&walk.files).rev().filter(|(_, found)| !is_stdin(&found.path)).collect(),
            kustomizations: real.iter().filter(is_there).filter_map(|file| file.parent()).map(PathBuf::from).collect(),
            folders: paths.iter().filter(|path| path.is_dir()).filter_map(|path| path.canonicalize().ok()).collect(),
            base: walk.base.canonicalize().unwrap_or_default(),
            real,
            exclusions,
        }
    }

    fn shown(&self, real: &Path) -> PathBuf {
        let from_working_directory =
            || std::env::current_dir().map_or_else(|_| real.into(), |it| relative_to(real, &it));
        self.found.get(real).map_or_else(from_working_directory, |found| found.path.clone())
    }

    fn open(&self, real: &Path) -> Result<File, Problem> {
        let (path, relative) = (self.shown(real), relative_to(real, &self.base));
        let source = Source::read(&path)?;
        if let Some(found) = self.found.get(real) {
            return Ok(File::new(found, source));
        }
        // The walk left it out for its name or for `.gitignore`, or it is somewhere else.
        let is_excluded = [&path, &relative].iter().any(|spelling| self.exclusions.covers_part_of(spelling));
        let is_inside = self.folders.iter().any(|folder| real.starts_with(folder));
        Ok(File { source, relative, is_named: false, is_excluded, is_input: is_inside && !is_excluded })
    }

    fn application(&self, tree: Tree, renderer: Renderer, library: &Library) -> Application {
        let file = self.shown(tree.file());
        let name = Some(from_here(file.parent().unwrap_or(&file))).filter(|name| name.iter().next().is_some());
        let files = tree.resources().filter_map(|(real, _)| Some((real.into(), Arc::clone(library.file(real)?))));
        Application {
            name: shown_name(name.as_deref().unwrap_or(Path::new("."))),
            relative: relative_to(&tree.folder, &self.base).into(),
            files: files.collect(),
            endpoints: Vec::new(),
            trial_error: OnceLock::new(),
            tree,
            renderer,
        }
    }
}

/// The files of objects that kustomizations include.
struct Included<'a> {
    places: &'a Places<'a>,
    library: Library,
    /// By its real path, the applications that have a file as it is written. They leave as they are added to the set.
    inclusions: BTreeMap<PathBuf, Vec<Arc<Inclusion>>>,
}

impl Included<'_> {
    fn read(&mut self, trees: Vec<Tree>, renderer: Renderer, reader: &mut Reader<'_>) {
        let mut applications = Vec::new();
        for tree in trees {
            for (real, _) in tree.resources() {
                if self.inclusions.insert(real.into(), Vec::new()).is_none() {
                    match self.places.open(real) {
                        Ok(file) => self.library.add(real, file, matters),
                        Err(error) => reader.set.errors.push(error),
                    }
                }
            }
            applications.push(self.places.application(tree, renderer, &self.library));
        }
        let (wanted, others): (Vec<_>, Vec<_>) = applications
            .into_iter()
            .partition(|it| self.library.obstacle(&it.tree).is_none() && self.library.matters(&it.tree));
        let mut outcomes = Vec::new();
        in_parallel(&wanted, Application::render, |application, render| {
            outcomes.push(render.and_then(|render| self.add_render(application, &render, reader)));
        });
        let mut unrendered = Vec::new();
        for (application, outcome) in wanted.into_iter().zip(outcomes) {
            match outcome {
                Ok(endpoints) => reader.set.rendered.push(Application { endpoints, ..application }),
                Err(failure) => {
                    let (is_error, advice) = (!failure.is_in_repository(), failure.advice(&application.name));
                    unrendered.push(Unrendered { application, cause: failure.to_string(), advice, is_error });
                }
            }
        }
        for application in others {
            let Some(obstacle) = self.library.obstacle(&application.tree) else {
                self.take_as_written(&application);
                continue;
            };
            let is_error = matches!(obstacle, Obstacle::OverLimit(_));
            let cause = match obstacle {
                Obstacle::File(problem) | Obstacle::OverLimit(problem) => {
                    let file = shown_name(&from_here(&self.places.shown(Path::new(&*problem.file))));
                    Problem { file, ..problem }.as_note()
                }
                Obstacle::Charts => "helmCharts have to be fetched; pipe in kustomize build --enable-helm".into(),
            };
            unrendered.push(Unrendered { application, cause, advice: None, is_error });
        }
        unrendered.sort_by(|a, b| a.cause.cmp(&b.cause));
        for alike in unrendered.chunk_by(|a, b| a.cause == b.cause) {
            for Unrendered { application, .. } in alike {
                self.take_as_written(application);
                reader.set.unrendered.insert(Arc::clone(&application.relative));
            }
            let (first, message) = (&alike[0], alike[0].message(alike.len() - 1));
            if first.is_error {
                reader.set.errors.push(Problem::of_file(&self.places.shown(first.application.tree.file()), message));
            } else {
                reader.set.notes.push(message);
            }
        }
    }

    /// Returns the Endpoints, as [`Application`] keeps them.
    fn add_render(
        &self,
        application: &Application,
        output: &Render,
        reader: &mut Reader<'_>,
    ) -> Result<Vec<RenderedEndpoints>, Failure> {
        let objects = output.objects()?;
        let origins = self.library.origins(&application.tree, &objects);
        // An object that is in no file is reported at the kustomization.
        let own = self.places.open(application.tree.file()).map_err(|problem| std::io::Error::other(problem.cause))?;
        let (own, mut endpoints) = (Arc::new(own), Vec::new());
        for (object, origin) in objects.into_iter().zip(origins) {
            let (file, span) = origin.map_or((&own, Span { start: 0, end: 0, line: 1 }), |it| (&it.file, it.span));
            let entry = Entry { source: &file.source, span, value: object.value };
            if let (Some(origin), Some("v1"), Some("Endpoints")) = (origin, entry.api_version(), entry.kind()) {
                let location = Location { file: Arc::clone(file), span, kind: Kind::Endpoints };
                endpoints.push(RenderedEndpoints {
                    location,
                    written_name: origin.name.clone(),
                    value: entry.value.clone(),
                });
            }
            let inclusion = Inclusion {
                application: Some(Arc::clone(&application.relative)),
                overlay: Some(Arc::clone(&application.name)),
                written_name: origin.map(|origin| origin.name.clone()),
                ..Inclusion::default()
            };
            reader.add_rendered(file, entry, inclusion);
        }
        Ok(endpoints)
    }

    fn take_as_written(&mut self, application: &Application) {
        for (real, context) in application.tree.resources() {
            self.inclusions.entry(real.into()).or_default().push(Arc::new(Inclusion {
                application: Some(Arc::clone(&application.relative)),
                namespace: context.namespace.clone(),
                is_transformed: context.is_transformed,
                ..Inclusion::default()
            }));
        }
    }

    /// Returns whether a kustomization includes the file. One that was rendered is still searched for mistakes.
    fn add_as_written(&mut self, real: &Path, reader: &mut Reader<'_>) -> bool {
        let (inclusions, file) = (self.inclusions.remove(real), self.library.file(real));
        if let (Some(inclusions), Some(file)) = (&inclusions, file.filter(|file| !file.is_excluded)) {
            reader.add(file, inclusions);
        }
        inclusions.is_some() || file.is_some()
    }
}

/// A kustomization that should have been rendered.
struct Unrendered {
    application: Application,
    cause: String,
    advice: Option<String>,
    /// Otherwise the cause is the repository's own choice or mistake, and gets a note.
    is_error: bool,
}

impl Unrendered {
    /// `others` is how many more have the same cause.
    fn message(&self, others: usize) -> String {
        let name = printable(&self.application.name);
        let subject = if others == 0 { format!("{name} was") } else { format!("{name} and {others} more were") };
        let advice = self.advice.as_ref().map(|advice| format!("; {advice}")).unwrap_or_default();
        format!("kustomization {subject} not rendered: {}{advice}", cut(printable(&self.cause), 500))
    }
}
