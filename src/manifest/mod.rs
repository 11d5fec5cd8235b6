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

/// Why a file, or a part of one, cannot be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unreadable {
    pub file: String,
    pub line: Option<usize>,
    pub cause: String,
}

impl std::fmt::Display for Unreadable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        use crate::model::text::{cut, printable};

        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        write!(f, "{}{line}: error: {}", printable(&self.file), cut(printable(&self.cause), 400))
    }
}

#[cfg(test)]
mod tests;
