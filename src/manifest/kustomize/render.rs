//! Running `kustomize build`, or else `kubectl kustomize`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::sync_channel;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::failure::{Failure, Program};
use super::sandbox;
use crate::manifest::Source;
use crate::manifest::paths::{normalised, relative_to};
use crate::manifest::signals::SignalDelay;

const PROGRAMS: [Program; 2] =
    [Program { name: "kustomize", verb: "build" }, Program { name: "kubectl", verb: "kustomize" }];
const ORIGIN: &str = "config.kubernetes.io/origin";

#[derive(Clone, Copy, Debug)]
pub struct Renderer {
    pub timeout: Duration,
}

/// What kustomize printed.
#[derive(Debug)]
pub struct Render {
    program: Program,
    output: Source,
    /// The folder that the paths of origins start from.
    start: PathBuf,
}

/// An object as kustomize printed it.
#[derive(Debug)]
pub struct Rendered {
    pub value: Value,
    /// The file that it came from, unless a generator made it or a patch has replaced its annotations.
    pub file: Option<PathBuf>,
}

impl Renderer {
    /// `folder` is the real path of a kustomization whose tree has no obstacle.
    ///
    /// kustomize says where each object came from only if a kustomization asks it to. So that the user's files stay as
    /// they are, it is run on a temporary one that includes theirs.
    pub(super) fn render(self, folder: &Path, is_component: bool) -> Result<Render, Failure> {
        let delay = SignalDelay::start()?;
        let (_scratch, start) = private_folder(&delay)?;
        if start.starts_with(folder) {
            // kustomize would take that for a circle.
            return Err(
                io::Error::other("the temporary folder is inside the kustomization; set TMPDIR to another").into()
            );
        }
        let wrapper = json!({
            if is_component { "components" } else { "resources" }: [relative_to(folder, &start).to_string_lossy()],
            "buildMetadata": ["originAnnotations"],
            "sortOptions": {"order": "fifo"},
        });
        fs::write(start.join("kustomization.yaml"), wrapper.to_string())?;
        let (output, errors) = (start.join("output"), start.join("errors"));
        for program in PROGRAMS {
            let mut command = sandbox::command(program.name)?;
            command.arg(program.verb).arg(&start).stdin(Stdio::null());
            command.stdout(File::create(&output)?).stderr(File::create(&errors)?);
            // Google's kubectl asks the current cluster for its version before any command.
            command.env("KUBECONFIG", start.join("no-cluster"));
            let status = match sandbox::run(&mut command, self.timeout, &delay) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                status => status?.ok_or(Failure::TimedOut(program, self.timeout))?,
            };
            if !status.success() {
                return Err(Failure::of_exit(program, status, &String::from_utf8_lossy(&fs::read(&errors)?)));
            }
            let output = Source::read(&output).map_err(|problem| Failure::Broken(program, problem.cause))?;
            return Ok(Render { program, output, start });
        }
        Err(Failure::NoProgram)
    }
}

/// A temporary folder and its real path. Secrets are among what is put there, so a signal has to wait until it is gone.
pub(super) fn private_folder(delay: &SignalDelay) -> io::Result<(TempDir, PathBuf)> {
    delay.check()?;
    let folder = tempfile::Builder::new().prefix("sliceguard-").tempdir()?;
    #[cfg(unix)]
    fs::set_permissions(folder.path(), std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    let real = folder.path().canonicalize()?;
    Ok((folder, real))
}

impl Render {
    /// In the order in which they are included, and without the annotation that we asked for.
    pub fn objects(&self) -> Result<Vec<Rendered>, Failure> {
        let unreadable = |cause| Failure::Broken(self.program, format!("its output cannot be read: {cause}"));
        let values = self.output.values().map_err(|problem| unreadable(problem.cause))?;
        if values.iter().any(|value| !value["kind"].is_string()) {
            return Err(unreadable("an object has no kind".into()));
        }
        Ok(values.into_iter().map(|mut value| Rendered { file: self.take_origin(&mut value), value }).collect())
    }

    fn take_origin(&self, object: &mut Value) -> Option<PathBuf> {
        let metadata = object.get_mut("metadata")?.as_object_mut()?;
        let annotations = metadata.get_mut("annotations")?.as_object_mut()?;
        let origin = annotations.remove(ORIGIN)?;
        if annotations.is_empty() {
            metadata.remove("annotations");
        }
        let origin = Source::decode(&self.start, origin.as_str()?.as_bytes()).values().ok()?;
        Some(normalised(&self.start.join(origin.first()?["path"].as_str()?)))
    }
}

/// Runs `work` on as many items at once as there are cores, and hands the results to `take` in the items' order.
pub fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync, mut take: impl FnMut(&T, R)) {
    let workers = thread::available_parallelism().map_or(1, NonZero::get).min(items.len());
    let (next, (sender, receiver)) = (&AtomicUsize::new(0), sync_channel(workers));
    thread::scope(|scope| {
        for sender in std::iter::repeat_n(sender, workers) {
            let turns = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            let mut results = turns.map_while(|at| Some((at, work(items.get(at)?))));
            scope.spawn(move || results.try_for_each(|result| sender.send(result).ok()));
        }
        let (mut early, mut done) = (BTreeMap::new(), 0);
        for (at, result) in receiver {
            early.insert(at, result);
            while let Some(result) = early.remove(&done) {
                take(&items[done], result);
                done += 1;
            }
        }
    });
}
