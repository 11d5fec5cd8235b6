//! Findings and changes, shown with the lines of the manifests.

use std::fmt::Write as _;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use similar::TextDiff;

use super::findings::urgency;
use super::{compiler_style, counted};
use crate::manifest::{Excerpt, Location, Set, Source};
use crate::model::text::printable;
use crate::model::{Finding, Severity};

/// The excerpt stands between the `FILE:LINE:` line and the fix.
pub fn with_excerpt(finding: &Finding, location: &Location) -> String {
    let mut text = compiler_style(std::slice::from_ref(finding));
    if let (Some(Excerpt { text: lines, first_line, marked }), Some(end)) =
        (location.excerpt(finding.subject.field), text.find('\n'))
    {
        let level = match urgency(finding) {
            Severity::Critical => Level::ERROR,
            Severity::Warning => Level::WARNING,
            Severity::Info => Level::INFO,
        };
        let snippet =
            Snippet::source(lines).line_start(first_line).fold(false).annotation(AnnotationKind::Primary.span(marked));
        let excerpt = Renderer::styled().render(&[Group::with_level(level).element(snippet)]);
        text.insert_str(end, &format!("\n{}", excerpt.trim_end_matches('\n')));
    }
    text + "\n"
}

/// How much of the input was judged, for the summary.
pub fn coverage(set: &Set) -> String {
    let mut text = counted(set.count + set.other_kinds, "object");
    if set.other_kinds > 0 {
        let _ = write!(text, " ({} judged, {} that no rule reads)", set.count, set.other_kinds);
    }
    text
}

/// In the form that `patch -p0` takes.
pub fn diff(source: &Source, new: &str) -> String {
    let name = printable(source.name.trim_start_matches("./"));
    // Without the tab, `patch` takes the name to end at its first space.
    let name = if name.contains(' ') { format!("{name}\t") } else { name.into() };
    let [old, new] = [&source.text, new].map(|text| source.with_mark(text));
    // Past the deadline the diff is still right, but longer than it need be.
    let diff = TextDiff::configure().timeout(std::time::Duration::from_secs(2)).diff_lines(&*old, &*new);
    diff.unified_diff().header(&name, &name).to_string()
}
