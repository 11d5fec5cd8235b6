//! Manifests as users have them: files, folders and streams of YAML or JSON.
//!
//! ```text
//! path → Source (decoded text) → Document (between two `---`) → Entry (one object, alone or in a list)
//!      → Member (of a Set) → Unit (what is applied together)
//! ```

mod area;
mod backup;
mod document;
mod entry;
mod excerpt;
mod flux;
mod helm;
mod input;
mod json;
mod kustomize;
mod neighbours;
mod paths;
mod position;
mod reader;
mod rewrite;
mod save;
mod set;
mod signals;
mod source;
mod syntax;
mod triage;
mod unit;
mod unknown;
mod validate;
mod variant;
mod walk;
mod yaml;

use std::path::Path;
use std::sync::Arc;

pub use self::backup::Backup;
use self::document::Document;
pub use self::entry::Entry;
pub use self::excerpt::{Excerpt, Location};
pub use self::input::ReadOptions;
pub use self::kustomize::{Application, Changes, become_renderer, in_parallel};
pub use self::neighbours::Elsewhere;
pub use self::paths::from_here;
pub use self::reader::File;
pub use self::rewrite::{Replacements, Rewritten};
pub use self::save::save_all;
pub use self::set::{Member, Set};
pub use self::source::{Source, is_stdin};
pub use self::unit::{Unit, units};
pub use self::unknown::{Unknowns, casts_doubt};
pub use self::walk::Exclusions;
use crate::model::text::{cut, printable};

/// Why a file, or a part of one, cannot be read or deserves a note.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    pub file: Arc<str>,
    pub line: Option<usize>,
    pub cause: String,
}

impl Problem {
    pub fn of_file(path: &Path, cause: impl std::fmt::Display) -> Self {
        Self { file: source::shown_name(path), line: None, cause: cause.to_string() }
    }

    /// Without the word `error`.
    pub fn as_note(&self) -> String {
        self.describe("")
    }

    fn describe(&self, severity: &str) -> String {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        format!("{}{line}: {severity}{}", printable(&self.file), cut(printable(&self.cause), 400))
    }
}

impl std::fmt::Display for Problem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.describe("error: "))
    }
}

#[cfg(test)]
mod tests;
