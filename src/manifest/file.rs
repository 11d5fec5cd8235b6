//! A file of the input.

use std::path::PathBuf;

use super::Source;
use super::walk::Found;

#[derive(Debug)]
pub struct File {
    pub source: Source,
    /// Its path within the input, which says where it belongs.
    pub relative: PathBuf,
    pub is_named: bool,
    /// Otherwise it is read only because a kustomization includes it, and is never rewritten.
    pub is_input: bool,
    /// `--exclude` matches it, so nothing in it is reported.
    pub is_excluded: bool,
}

impl File {
    pub(super) fn new(found: &Found, source: Source) -> Self {
        Self { source, relative: found.relative.clone(), is_named: found.is_named, is_input: true, is_excluded: false }
    }
}
