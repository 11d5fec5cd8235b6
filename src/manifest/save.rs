//! Writing rewritten files back: all of them, or none.
//!
//! Each new text is written beside its file and synced, and only then are all of them renamed into place. So whatever
//! stops the program, each file is whole.

use std::collections::HashMap;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Write as _};
#[cfg(unix)]
use std::os::unix::fs::{MetadataExt as _, fchown};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::signals::SignalDelay;
use super::{Problem, Rewritten, Source};

struct Replacement<'a> {
    /// As the user gave it.
    path: &'a Path,
    /// With symbolic links followed.
    real: PathBuf,
    old: Vec<u8>,
    new: Vec<u8>,
}

/// A signal before the first rename leaves every file as it was, and a later one waits for the last. Returns what went
/// wrong.
pub fn save_all(files: &[Rewritten<'_>]) -> io::Result<Vec<Problem>> {
    let delay = SignalDelay::start()?;
    let saved = prepare(files).and_then(|all| {
        let write = |it: &Replacement<'_>| {
            let written = write_beside(&it.real, &it.new).and_then(|temporary| delay.check().map(|()| temporary));
            written.map_err(|error| cannot_write(it.path, &error))
        };
        Ok(rename_all(&all, all.iter().map(write).collect::<Result<_, _>>()?))
    });
    Ok(saved.unwrap_or_else(|problem| vec![problem]))
}

fn cannot_write(path: &Path, error: &io::Error) -> Problem {
    Problem::of_file(path, format_args!("cannot write it: {error}"))
}

fn prepare<'a>(files: &[Rewritten<'a>]) -> Result<Vec<Replacement<'a>>, Problem> {
    let (mut replacements, mut by_real_path) = (Vec::new(), HashMap::new());
    for rewritten in files {
        let source @ Source { path, .. } = &rewritten.file.source;
        let real = path.canonicalize().map_err(|error| cannot_write(path, &error))?;
        match by_real_path.insert(real.clone(), rewritten) {
            Some(other) if other.text() != rewritten.text() => {
                let cause =
                    format!("it is the same file as {}, which needs another conversion", other.file.source.name);
                return Err(Problem::of_file(path, cause));
            }
            None if rewritten.is_changed() => {
                let old = read_if_replaceable(source).map_err(|error| cannot_write(path, &error))?;
                replacements.push(Replacement { path, real, old, new: source.encode(&rewritten.text()) });
            }
            _ => {}
        }
    }
    Ok(replacements)
}

fn read_if_replaceable(source: &Source) -> io::Result<Vec<u8>> {
    let metadata = source.path.metadata()?;
    if !metadata.is_file() || metadata.permissions().readonly() {
        return Err(io::Error::other("it is read-only, or not a regular file"));
    }
    #[cfg(unix)]
    if metadata.nlink() > 1 {
        return Err(io::Error::other(
            "it has other hard links, which would keep the old text when it is replaced; make them copies or symbolic links",
        ));
    }
    // A rename asks only for the folder's permission.
    OpenOptions::new().write(true).open(&source.path)?;
    let bytes = fs::read(&source.path)?;
    if Source::decode(&source.path, &bytes).text != source.text {
        return Err(io::Error::other("it has changed since it was read"));
    }
    Ok(bytes)
}

/// The new file is closed again, since there may be more files than descriptors. It is hidden, so that no later run
/// reads one that SIGKILL has left behind.
fn write_beside(real: &Path, bytes: &[u8]) -> io::Result<TempPath> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".sliceguard-").suffix(".tmp");
    let (mut file, temporary) = step(|| builder.tempfile_in(real.parent().unwrap_or(real)))?.into_parts();
    step(|| file.write_all(bytes))?;
    step(|| copy_attributes(real, &file))?;
    step(|| file.sync_all())?;
    Ok(temporary)
}

fn copy_attributes(from: &Path, to: &File) -> io::Result<()> {
    let old = from.metadata()?;
    #[cfg(unix)]
    {
        use xattr::FileExt as _;

        let new = to.metadata()?;
        if (new.uid(), new.gid()) != (old.uid(), old.gid()) {
            fchown(to, Some(old.uid()), Some(old.gid()))
                .map_err(|error| io::Error::other(format!("its owner and group cannot be kept: {error}")))?;
        }
        // Access control lists are among these. Some others are the system's, and only it may set them.
        for name in xattr::list(from).into_iter().flatten() {
            if let Ok(Some(value)) = xattr::get(from, &name) {
                let _ = to.set_xattr(&name, &value);
            }
        }
    }
    to.set_permissions(old.permissions())
}

fn rename_all(all: &[Replacement<'_>], written: Vec<TempPath>) -> Vec<Problem> {
    let rename = |temporary: TempPath, real: &Path| step(|| Ok(temporary.persist(real)?));
    let mut renames = all.iter().zip(written).map(|(it, temporary)| rename(temporary, &it.real)).enumerate();
    let Some((done, Err(error))) = renames.find(|(_, outcome)| outcome.is_err()) else { return Vec::new() };
    // The rest are deleted first, which makes room on a full disk.
    drop(renames);
    let undo = |Replacement { path, real, old, .. }: &Replacement<'_>| {
        let error = write_beside(real, old).and_then(|temporary| rename(temporary, real)).err()?;
        Some(Problem::of_file(path, format_args!("it is converted, and cannot be put back: {error}")))
    };
    [cannot_write(all[done].path, &error)].into_iter().chain(all[..done].iter().filter_map(undo)).collect()
}

/// Everything that changes the disk goes through here, so that a test can break each in turn.
fn step<T>(change: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    #[cfg(feature = "test-hooks")]
    crate::test_hooks::write_fault()?;
    change()
}
