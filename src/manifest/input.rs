//! From the paths on the command line to a set: each kustomization as it is rendered, and the other files as written.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::kustomize::{
    Application, Failure, Forest, Inclusion, Library, Obstacle, Render, RenderedEndpoints, Renderer, Tree, in_parallel,
};
use super::paths::{from_here, in_real_folder, is_kustomization, is_stdin, relative_to, shown_name};
use super::reader::{SetBuilder, matters};
use super::syntax::Span;
use super::walk::{Exclusions, Found, Walk, walk};
use super::{Entry, File, Location, Omission, OmissionKind, Problem, Set, Source};
use crate::model::text::{cut, printable};
use crate::model::{Gap, Kind};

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
        let mut builder = SetBuilder::new(options.default_namespace);
        walk.errors.drain(..).for_each(|error| builder.set.omissions.add_error(error));
        for folder in &walk.empty {
            builder.set.notes.push(Problem::of_file(folder, "this folder has no YAML or JSON files").as_note());
        }
        let places = Places::new(paths, &walk, &options.exclusions);
        let Forest { trees, parts } = Forest::read(&places.kustomizations);
        let mut included = Included { places: &places, library: Library::default(), inclusions: BTreeMap::new() };
        included.read(trees, Renderer { timeout: options.render_timeout }, &mut builder);

        let loose = [Arc::default()];
        for (found, real) in walk.files.iter().zip(&places.real) {
            if included.add_as_written(real, &mut builder) {
                continue;
            }
            match Source::read(&found.path) {
                Ok(_) if is_kustomization(&found.path) || parts.contains(real) => {}
                Ok(source) => builder.add(&Arc::new(File::new(found, source)), &loose),
                Err(error) => builder.set.omissions.add_error(error),
            }
        }
        while let Some(real) = included.inclusions.keys().next().cloned() {
            included.add_as_written(&real, &mut builder);
        }
        builder.finish()
    }

    /// As if these bytes were a file on the command line.
    #[cfg(any(test, feature = "test-hooks"))]
    pub fn of_bytes(bytes: &[u8]) -> Self {
        let (mut builder, path) = (SetBuilder::new("default"), PathBuf::from("f.yaml"));
        let found = Found { relative: path.clone(), path, is_named: true };
        builder.add(&Arc::new(File::new(&found, Source::decode(&found.path, bytes))), &[Arc::default()]);
        builder.finish()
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
    fn read(&mut self, trees: Vec<Tree>, renderer: Renderer, builder: &mut SetBuilder) {
        let mut applications = Vec::new();
        for tree in trees {
            for (real, _) in tree.resources() {
                if self.inclusions.insert(real.into(), Vec::new()).is_none() {
                    match self.places.open(real) {
                        Ok(file) => self.library.add(real, file, matters),
                        Err(error) => builder.set.omissions.add_error(error),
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
            outcomes.push(render.and_then(|render| self.add_render(application, &render, builder)));
        });
        for (application, outcome) in wanted.into_iter().zip(outcomes) {
            match outcome {
                Ok(endpoints) => builder.set.rendered.push(Application { endpoints, ..application }),
                Err(failure) => {
                    let advice =
                        failure.advice(&application.name).map(|advice| format!("; {advice}")).unwrap_or_default();
                    self.take_unrendered(
                        &application,
                        &format!("{failure}{advice}"),
                        !failure.is_in_repository(),
                        builder,
                    );
                }
            }
        }
        for application in others {
            let Some(obstacle) = self.library.obstacle(&application.tree) else {
                self.take_as_written(&application, None);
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
            self.take_unrendered(&application, &cause, is_error, builder);
        }
    }

    /// Unless `is_error`, the cause is the repository's own choice or mistake.
    fn take_unrendered(&mut self, application: &Application, cause: &str, is_error: bool, builder: &mut SetBuilder) {
        let cause = format!("the kustomization was not rendered: {}", cut(printable(cause), 500));
        let problem = Problem::of_file(&self.places.shown(application.tree.file()), cause);
        let omission = if is_error {
            Omission::new(problem, OmissionKind::Error, None)
        } else {
            Omission::new(problem, OmissionKind::Unreadable, Some(&application.relative))
        };
        self.take_as_written(application, Some(&omission.gap));
        builder.set.omissions.add(omission);
    }

    /// Returns the Endpoints, as [`Application`] keeps them.
    fn add_render(
        &self,
        application: &Application,
        output: &Render,
        builder: &mut SetBuilder,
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
            builder.add_rendered(file, entry, inclusion);
        }
        Ok(endpoints)
    }

    fn take_as_written(&mut self, application: &Application, gap: Option<&Arc<Gap>>) {
        for (real, context) in application.tree.resources() {
            self.inclusions.entry(real.into()).or_default().push(Arc::new(Inclusion {
                application: Some(Arc::clone(&application.relative)),
                namespace: context.namespace.clone(),
                unrendered: gap.filter(|_| context.is_transformed).cloned(),
                ..Inclusion::default()
            }));
        }
    }

    /// Returns whether a kustomization includes the file. One that was rendered is still searched for mistakes.
    fn add_as_written(&mut self, real: &Path, builder: &mut SetBuilder) -> bool {
        let (inclusions, file) = (self.inclusions.remove(real), self.library.file(real));
        if let (Some(inclusions), Some(file)) = (&inclusions, file.filter(|file| !file.is_excluded)) {
            builder.add(file, inclusions);
        }
        inclusions.is_some() || file.is_some()
    }
}
