//! The file in which objects are saved before they are changed or deleted.
//!
//! It is a stream of manifests for `kubectl apply`, so it needs no sliceguard to open it.

use std::fs::OpenOptions;
use std::io::Write as _;
use std::path::{Path, PathBuf};

use anyhow::Context as _;
use serde_json::{Value, json};

use super::yaml::to_yaml;
use crate::convert::metadata::strip_server_made;
use crate::model::{Manager, RuleId, keys};

#[derive(Debug)]
pub struct Backup {
    path: PathBuf,
    last: Option<Value>,
}

impl Backup {
    /// The file is made when there is something to save, and is only ever appended to.
    pub fn new(path: Option<PathBuf>) -> Self {
        let dated = || format!("sliceguard-backup-{}.yaml", jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ")).into();
        Self { path: path.unwrap_or_else(dated), last: None }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_empty(&self) -> bool {
        self.last.is_none()
    }

    /// Returns once the object is on disk.
    pub fn save(&mut self, object: &Value) -> anyhow::Result<()> {
        let mut object = object.clone();
        strip_server_made(&mut object);
        if Manager::new(object["metadata"]["labels"][keys::MANAGED_BY].as_str()).is_built_in() {
            // Or our own webhook would refuse to have it restored.
            json_patch::merge(
                &mut object,
                &json!({"metadata": {"annotations": {keys::ALLOW: RuleId::ReservedManager}}}),
            );
        }
        if self.last.as_ref() != Some(&object) {
            let append = || {
                let mut file = OpenOptions::new().create(true).append(true).open(&self.path)?;
                // The line break ends whatever a killed run left half written.
                file.write_all(format!("\n---\n{}", to_yaml(&object)).as_bytes())?;
                file.sync_all()
            };
            append().with_context(|| format!("cannot save a backup to {}", self.path.display()))?;
            self.last = Some(object);
        }
        Ok(())
    }
}
