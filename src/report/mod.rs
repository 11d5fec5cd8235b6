//! What the commands print, for people and for programs.

mod audit;
mod findings;
mod gaps;
mod github;
mod neighbours;
mod sarif;
mod source;
mod tree;

use anstyle::{AnsiColor, Style};

pub use self::audit::AuditReport;
pub use self::findings::{Findings, compiler_style, summary};
pub use self::gaps::Unchecked;
pub use self::github::annotations;
pub use self::sarif::sarif;
pub use self::source::{coverage, diff, with_excerpt};
pub use self::tree::{explanation, routes};
use crate::model::Severity;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
const WORST_FIRST: [Severity; 3] = [Severity::Critical, Severity::Warning, Severity::Info];

/// `1 Service`, `2 Services`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn yaml(value: &impl serde::Serialize) -> String {
    serde_saphyr::to_string(value).expect("reports have string keys")
}

/// Pretty, and with a final newline.
pub fn pretty(value: &impl serde::Serialize) -> String {
    serde_json::to_string_pretty(value).expect("reports have string keys") + "\n"
}
