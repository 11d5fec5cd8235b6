//! What is wrong with a file.

use std::path::Path;
use std::sync::Arc;

use super::paths::shown_name;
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
        Self { file: shown_name(path), line: None, cause: cause.to_string() }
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
