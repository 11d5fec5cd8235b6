//! Finding the files that paths on the command line stand for.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Context as _;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use ignore::{DirEntry, WalkBuilder};
use parking_lot::Mutex;

use super::Problem;
use super::paths::{absolute, is_kustomization, is_stdin};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// Patterns of files to leave out, written as in `.gitignore`.
#[derive(Clone, Debug)]
pub struct Exclusions(Gitignore);

impl Exclusions {
    pub fn new(patterns: &[String]) -> anyhow::Result<Self> {
        let mut builder = GitignoreBuilder::new(".");
        for pattern in patterns {
            // Shells complete a folder as `./name/`, and to git `./` matches nothing.
            let anchored = pattern.strip_prefix("./").map_or_else(|| pattern.clone(), |rest| format!("/{rest}"));
            builder.add_line(None, &anchored).context("bad --exclude")?;
        }
        Ok(Self(builder.build()?))
    }

    /// Whether a file or a folder above it is excluded.
    pub(super) fn covers_part_of(&self, path: &Path) -> bool {
        let mut parts = path.ancestors().filter(|part| part.file_name().is_some());
        parts.any(|part| self.covers(part, part != path))
    }

    fn covers(&self, path: &Path, is_folder: bool) -> bool {
        self.0.matched(path, is_folder).is_ignore()
    }
}

#[derive(Debug)]
pub struct Found {
    pub path: PathBuf,
    /// It is named on the command line, and so is certainly meant as a manifest.
    pub is_named: bool,
    /// Its path from the walk's base. This pairs it with a file of `--before`.
    pub relative: PathBuf,
}

#[derive(Debug, Default)]
pub struct Walk {
    /// The deepest folder that holds all the paths.
    pub base: PathBuf,
    pub files: Vec<Found>,
    pub errors: Vec<Problem>,
    /// Folders in which nothing was found.
    pub empty: Vec<PathBuf>,
}

/// Takes each path in turn. A folder is searched in the order of the names in it.
pub fn walk(paths: &[PathBuf], exclusions: &Exclusions) -> Walk {
    let (mut walk, base) = (Walk::default(), common_folder(paths));
    let found = |path: PathBuf, is_named| {
        let relative = absolute(&path).strip_prefix(&base).map(PathBuf::from).unwrap_or_default();
        Found { path, is_named, relative }
    };
    for root in paths {
        if is_stdin(root) || !root.is_dir() {
            if !exclusions.covers_part_of(root) {
                walk.files.push(found(root.clone(), true));
            }
            continue;
        }
        let earlier = walk.files.len();
        for entry in search(root, exclusions) {
            match entry {
                Ok(entry) if entry.file_type().is_some_and(|kind| kind.is_file()) && is_candidate(entry.path()) => {
                    walk.files.push(found(entry.into_path(), false));
                }
                // A link that dangles or leads back up the tree hides nothing.
                Err(error) if error.io_error().is_some_and(|cause| cause.kind() != ErrorKind::NotFound) => {
                    walk.errors.push(Problem::of_file(root, error));
                }
                _ => {}
            }
        }
        if walk.files.len() == earlier {
            walk.empty.push(root.clone());
        }
    }
    let mut seen = HashSet::new();
    walk.files.retain(|file| seen.insert(file.relative.clone()));
    Walk { base, ..walk }
}

/// Each folder is searched once: under its own name if the search comes to that, or else through the first link to it.
fn search(root: &Path, exclusions: &Exclusions) -> Vec<Result<DirEntry, ignore::Error>> {
    let direct: Vec<_> = walker(root, exclusions, |_| true).build().collect();
    if !direct.iter().flatten().any(DirEntry::path_is_symlink) {
        return direct;
    }
    let folders: HashSet<_> = direct.into_iter().flatten().filter(is_folder).map(DirEntry::into_path).collect();
    let seen = Mutex::new(folders.iter().filter_map(|folder| folder.canonicalize().ok()).collect::<HashSet<_>>());
    let is_new =
        move |path: &Path| folders.contains(path) || path.canonicalize().is_ok_and(|it| seen.lock().insert(it));
    walker(root, exclusions, is_new).follow_links(true).build().collect()
}

fn is_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_dir())
}

fn walker(root: &Path, exclusions: &Exclusions, enters: impl Fn(&Path) -> bool + Send + Sync + 'static) -> WalkBuilder {
    // The ignore files above a folder count up to the top of its repository. A copy with no `.git` has no top.
    let in_repository = absolute(root).ancestors().any(|folder| folder.join(".git").exists());
    let (top, exclusions) = (root.to_owned(), exclusions.clone());
    let is_wanted = move |entry: &DirEntry| {
        let is_folder = is_folder(entry);
        let spellings = [entry.path(), entry.path().strip_prefix(&top).unwrap_or(entry.path())];
        entry.file_name() != "node_modules"
            && !spellings.iter().any(|path| exclusions.covers(path, is_folder))
            && (!is_folder || enters(entry.path()))
    };
    let mut builder = WalkBuilder::new(root);
    builder
        .require_git(in_repository)
        .parents(in_repository)
        // One user's settings would give another result than CI gets.
        .git_global(false)
        .ignore(false)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(is_wanted);
    builder
}

fn is_candidate(path: &Path) -> bool {
    is_kustomization(path)
        || path.extension().is_some_and(|found| EXTENSIONS.iter().any(|known| found.eq_ignore_ascii_case(known)))
}

fn common_folder(paths: &[PathBuf]) -> PathBuf {
    let folders = paths.iter().map(|path| if path.is_dir() { absolute(path) } else { absolute(&path.join("..")) });
    let common = |a: PathBuf, b: PathBuf| a.iter().zip(&b).take_while(|(a, b)| a == b).map(|(part, _)| part).collect();
    folders.reduce(common).unwrap_or_default()
}
