//! Manifests as users have them: files, folders and streams of YAML or JSON.
//!
//! ```text
//! path → Source (decoded text) → Document (between two `---`) → Entry (one of our kinds, alone or in a list)
//! ```

mod backup;
mod document;
mod entry;
mod position;
mod rewrite;
mod set;
mod source;
mod validate;
mod yaml;

pub use self::backup::Backup;
use self::document::Document;
use self::entry::Entry;
pub use self::rewrite::convert;
pub use self::set::{Layer, Set};
pub use self::source::{Source, sources};
use crate::model::text::{cut, printable};

/// Why a file, or a part of one, cannot be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unreadable {
    pub file: String,
    pub line: Option<usize>,
    pub cause: String,
}

impl Unreadable {
    fn describe(&self, severity: &str) -> String {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        format!("{}{line}: {severity}{}", printable(&self.file), cut(printable(&self.cause), 400))
    }
}

impl std::fmt::Display for Unreadable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.describe("error: "))
    }
}

#[cfg(test)]
mod tests;
