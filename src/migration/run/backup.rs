//! The file in which objects are saved before they are changed or deleted.
//!
//! It is a stream of manifests for `kubectl apply`, so it needs no sliceguard to open it. Half an entry would stop
//! kubectl or restore half of the addresses, so the file grows by being replaced whole. Save many objects at once.

use std::collections::HashMap;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Read as _, Write as _};
use std::path::{Path, PathBuf};

use anyhow::Context as _;
use serde_json::{Value, json};

use crate::manifest::to_yaml;
use crate::migration::slices::metadata::strip_server_made;
use crate::model::text::digest;
use crate::model::{Manager, RuleId, keys};

const SEPARATOR: &str = "\n---\n";

#[derive(Debug)]
pub struct Backup {
    path: PathBuf,
    /// Digests of each object's identity and of its entries in the last batch that had any.
    saved: HashMap<u64, Vec<u64>>,
}

impl Backup {
    /// The file is made when there is something to save, and keeps what it held before.
    pub fn new(path: Option<PathBuf>) -> Self {
        let dated = || format!("sliceguard-backup-{}.yaml", jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ")).into();
        Self { path: path.unwrap_or_else(dated), saved: HashMap::new() }
    }

    /// `None` while nothing has been saved.
    pub fn path(&self) -> Option<&Path> {
        (!self.saved.is_empty()).then_some(&self.path)
    }

    /// Returns once the objects are on disk. Those that this run has saved as they are now are skipped.
    pub fn save(&mut self, objects: impl IntoIterator<Item = Value>) -> anyhow::Result<()> {
        let (mut text, mut batch) = (String::new(), HashMap::<u64, Vec<u64>>::new());
        for object in objects.into_iter().map(restorable) {
            let identity = digest(&(&object["kind"], &object["metadata"]["namespace"], &object["metadata"]["name"]));
            let content = digest(&object);
            if !batch.get(&identity).or(self.saved.get(&identity)).is_some_and(|known| known.contains(&content)) {
                batch.entry(identity).or_default().push(content);
                text.extend([SEPARATOR, &to_yaml(&object, &[])]);
            }
        }
        if !batch.is_empty() {
            append(&self.path, &text).with_context(|| format!("cannot save a backup to {}", self.path.display()))?;
            self.saved.extend(batch);
        }
        Ok(())
    }
}

fn restorable(mut object: Value) -> Value {
    strip_server_made(&mut object);
    if let Some(metadata) = object["metadata"].as_object_mut()
        && let Some(annotations) = metadata.get_mut("annotations").and_then(Value::as_object_mut)
    {
        annotations.retain(|key, _| ![keys::LOCK, keys::CONFIRMED_AT].contains(&key.as_str()));
        if annotations.is_empty() {
            metadata.remove("annotations");
        }
    }
    if Manager::new(object["metadata"]["labels"][keys::MANAGED_BY].as_str()).is_built_in() {
        // Or our own webhook would refuse to have it restored.
        json_patch::merge(&mut object, &json!({"metadata": {"annotations": {keys::ALLOW: RuleId::ReservedManager}}}));
    }
    object
}

fn append(path: &Path, text: &str) -> io::Result<()> {
    if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    let (locked, old) = loop {
        let (mut file, mut old) = (OpenOptions::new().read(true).create(true).append(true).open(path)?, Vec::new());
        file.lock()?;
        file.read_to_end(&mut old)?;
        // Otherwise the run that we waited for has replaced it with a longer one.
        if fs::metadata(path)?.len() == file.metadata()?.len() {
            break (file, old);
        }
    };
    let path = path.canonicalize()?;
    let folder = path.parent().unwrap_or(&path);
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.as_file().set_permissions(locked.metadata()?.permissions())?;
    draft.write_all(&without_torn_entry(old))?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    // Unlike `persist`, this replaces an open file on Windows too, where a folder cannot be opened.
    fs::rename(draft.path(), &path)?;
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}

/// Version 0.1 appended in place, and a full disk could leave half an entry at the end. That becomes a comment.
fn without_torn_entry(mut old: Vec<u8>) -> Vec<u8> {
    let Some(separator) = old.windows(SEPARATOR.len()).rposition(|window| window == SEPARATOR.as_bytes()) else {
        return old;
    };
    let start = separator + SEPARATOR.len();
    let last = String::from_utf8_lossy(&old[start..]).into_owned();
    let names_an_object = serde_saphyr::from_str::<Value>(&last).is_ok_and(|it| it["metadata"]["name"].is_string());
    if !(names_an_object && last.ends_with('\n')) {
        old.truncate(start);
        old.extend(last.lines().flat_map(|line| ["# ", line, "\n"]).flat_map(str::bytes));
    }
    old
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{With as _, endpoints, slice};

    fn documents(path: &Path) -> Vec<Value> {
        let text = fs::read_to_string(path).unwrap();
        let parsed = text.split(SEPARATOR).map(|entry| serde_saphyr::from_str::<Value>(entry).unwrap_or_default());
        parsed.filter(|document| !document.is_null()).collect()
    }

    #[test]
    fn an_entry_that_was_cut_within_a_line_restores_nothing() {
        let (folder, first) = (tempfile::tempdir().unwrap(), slice("web-1", &["192.0.2.1"]));
        let (torn, next) = (to_yaml(&endpoints(&["192.0.2.10"]), &[]), slice("web-2", &[]));
        let path = folder.path().join("backup.yaml");
        for length in (1..torn.len()).filter(|length| !torn[..*length].ends_with('\n')) {
            fs::write(&path, [SEPARATOR, &to_yaml(&first, &[]), SEPARATOR, &torn[..length]].concat()).unwrap();
            Backup::new(Some(path.clone())).save([next.clone()]).unwrap();
            assert_eq!(documents(&path), [first.clone(), next.clone()], "{length}");
            assert!(
                fs::read_to_string(&path).unwrap().contains(&format!("# {}", torn[..length].lines().last().unwrap()))
            );
        }
    }

    #[test]
    fn runs_that_share_a_file_lose_no_entry() {
        let folder = tempfile::tempdir().unwrap();
        let path = &folder.path().join("backup.yaml");
        std::thread::scope(|scope| {
            for run in 0..4 {
                scope.spawn(move || {
                    let mut backup = Backup::new(Some(path.clone()));
                    (0..10).for_each(|entry| backup.save([slice(&format!("web-{run}-{entry}"), &[])]).unwrap());
                });
            }
        });
        assert_eq!(documents(path).len(), 40);
    }

    #[test]
    fn an_object_is_saved_again_only_when_it_has_changed() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("backup.yaml");
        let (mut backup, [a, b]) =
            (Backup::new(Some(path.clone())), ["192.0.2.1", "192.0.2.2"].map(|ip| endpoints(&[ip])));
        let locked = a.clone().with(&format!("metadata: {{resourceVersion: '7', annotations: {{{}: x}}}}", keys::LOCK));
        for object in [&a, &locked, &b, &a] {
            backup.save([object.clone()]).unwrap();
        }
        assert_eq!(documents(&path), [a.clone(), b, a.clone()]);
        assert!(Backup::new(Some(folder.path().into())).save([a]).is_err());
    }
}
