//! Findings as workflow commands, which GitHub Actions shows on the lines of a pull request.

use std::fmt::Write as _;
use std::path::Path;

use super::Unchecked;
use super::findings::{label, message_with_overlays, urgency};
use crate::manifest::{Problem, from_here};
use crate::model::text::printable;
use crate::model::{Finding, Severity, Unread};

pub fn annotations(findings: &[Finding], errors: &[Problem], unchecked: &Unchecked) -> String {
    let mut text = String::new();
    for Problem { file, line, cause } in errors {
        let _ =
            writeln!(text, "::error file={},line={},title=unreadable::{}", path(file), line.unwrap_or(1), data(cause));
    }
    for gap in unchecked.iter() {
        let (place, message) = match &gap.unread {
            Unread::File(file, line) => {
                (format!("file={},line={},", path(file), line.unwrap_or(1)), gap.reason.clone())
            }
            _ => (String::new(), gap.to_string()),
        };
        let _ = writeln!(text, "::notice {place}title=not checked::{}", data(&message));
    }
    for finding in findings {
        let level = match urgency(finding) {
            Severity::Critical => "error",
            Severity::Warning => "warning",
            Severity::Info => "notice",
        };
        let place = finding.place.as_ref().map(|place| format!("file={},line={},", path(&place.file), place.line));
        let message = data(&format!("{}\nfix: {}", message_with_overlays(finding), finding.fix_text()));
        let _ = writeln!(text, "::{level} {}title={}::{message}", place.unwrap_or_default(), label(finding));
    }
    text
}

fn data(text: &str) -> String {
    printable(&text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")).into_owned()
}

/// GitHub finds a file by its path from the top of the repository, which is where a workflow runs.
fn path(file: &str) -> String {
    data(&from_here(Path::new(file)).to_string_lossy()).replace(':', "%3A").replace(',', "%2C")
}
