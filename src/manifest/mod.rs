//! Manifests as users have them: files, folders and streams of YAML or JSON.
//!
//! ```text
//! path → Source (decoded text) → Document (between two `---`) → Entry (one object, alone or in a list)
//!      → Member (of a Set) → Unit (what is applied together)
//! ```

mod area;
mod document;
mod doubts;
mod entry;
mod excerpt;
mod file;
mod flux;
mod grouping;
mod helm;
mod input;
mod json;
mod kustomize;
mod member;
mod neighbours;
mod omissions;
mod paths;
mod position;
mod problem;
mod reader;
mod releases;
mod rewrite;
mod routers;
mod save;
mod set;
mod signals;
mod source;
mod strays;
mod syntax;
mod triage;
mod unit;
mod unknown;
mod validate;
mod variant;
mod walk;
mod yaml;

use self::document::Document;
pub use self::entry::Entry;
pub use self::excerpt::{Excerpt, Location};
pub use self::file::File;
pub use self::grouping::units;
pub use self::input::ReadOptions;
pub use self::kustomize::{Application, Edits, become_renderer, in_parallel};
pub use self::member::Member;
pub use self::neighbours::Elsewhere;
pub use self::omissions::{Omission, OmissionKind};
pub use self::paths::{from_here, is_stdin};
pub use self::problem::Problem;
pub use self::rewrite::{Replacements, Rewritten};
pub use self::save::save_all;
pub use self::set::Set;
pub use self::source::Source;
pub use self::unit::Unit;
pub use self::unknown::Unknowns;
pub use self::walk::Exclusions;
pub use self::yaml::to_yaml;

#[cfg(test)]
mod tests;
