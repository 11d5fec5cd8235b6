//! Findings as text and as JSON.

use std::fmt::Write as _;

use serde::Serialize;

use super::{BAD, BOLD, DIM, Unchecked, WARNING, WORST_FIRST, counted};
use crate::model::text::{printable, shown};
use crate::model::{Action, Finding, Severity};

/// What `-o json` and `-o yaml` print.
#[derive(Serialize)]
pub struct Findings<'a> {
    pub findings: &'a [Finding],
    pub unchecked: &'a Unchecked,
}

/// Such as `critical[no-backends]`, and then whatever else bears on the exit code.
pub(super) fn label(finding: &Finding) -> String {
    let remark = match (finding.action(), finding.severity) {
        (Action::Deny, _) => " (would be denied)",
        (_, Severity::Critical) if finding.predates_change => " (not new)",
        _ => "",
    };
    format!("{}[{}]{remark}", finding.severity, finding.rule)
}

/// The severity whose colour or level a finding is shown with. A denial stops a deployment, so it is shown as the worst.
pub(super) fn urgency(finding: &Finding) -> Severity {
    if finding.action() == Action::Deny { Severity::Critical } else { finding.severity }
}

pub(super) fn heading(finding: &Finding) -> String {
    let style = match urgency(finding) {
        Severity::Critical => BAD,
        Severity::Warning => WARNING,
        Severity::Info => BOLD,
    };
    format!("{style}{}{style:#}", label(finding))
}

/// Such as `kustomizations dev, prod, test and 2 more`.
fn overlays(finding: &Finding) -> Option<String> {
    const NAMED: usize = 3;
    let all = &finding.place.as_ref()?.overlays;
    let names = all.iter().take(NAMED).map(|name| printable(name)).collect::<Vec<_>>().join(", ");
    match all.len() {
        0 => None,
        1 => Some(format!("kustomization {names}")),
        2..=NAMED => Some(format!("kustomizations {names}")),
        count => Some(format!("kustomizations {names} and {} more", count - NAMED)),
    }
}

/// For the formats that have no field for the overlays.
pub(super) fn message_with_overlays(finding: &Finding) -> String {
    overlays(finding).map_or_else(|| finding.message.clone(), |names| format!("{} (in {names})", finding.message))
}

/// `FILE:LINE: critical[RULE]: ...`, which editors and terminals turn into a link.
pub fn compiler_style(findings: &[Finding]) -> String {
    let mut text = String::new();
    for finding in findings {
        if let Some(place) = &finding.place {
            let _ = write!(text, "{BOLD}{place}:{BOLD:#} ");
        }
        let _ = writeln!(text, "{}: {}", heading(finding), finding.message);
        // The message names the object, but not its namespace.
        let namespace = &finding.object().namespace;
        if finding.place.is_some() && !["", "default"].contains(&namespace.as_str()) {
            let _ = writeln!(text, "  {DIM}namespace:{DIM:#} {}", shown(namespace));
        }
        if let Some(overlays) = overlays(finding) {
            let _ = writeln!(text, "  {DIM}in:{DIM:#} {overlays}");
        }
        let _ = writeln!(text, "  {DIM}fix:{DIM:#} {}", finding.fix_text());
    }
    text
}

/// `looked_at` is such as `12 objects`.
pub fn summary(findings: &[Finding], looked_at: &str, unchecked: &Unchecked) -> String {
    let looked_at = format!("{looked_at}{}", unchecked.remark());
    if findings.is_empty() {
        return format!("No findings in {looked_at}.\n");
    }
    let counts = WORST_FIRST.map(|severity| (findings.iter().filter(|it| it.severity == severity).count(), severity));
    let counts = counts.iter().filter(|(count, _)| *count > 0).map(|(count, severity)| format!("{count} {severity}"));
    let mut counts = counts.collect::<Vec<_>>().join(", ");
    if let denials @ 1.. = findings.iter().filter(|finding| finding.action() == Action::Deny).count() {
        let _ = write!(counts, "; {denials} would be denied");
    }
    let total = counted(findings.len(), "finding");
    format!("{total} ({counts}) in {looked_at}. For a rule's page: sliceguard explain RULE\n")
}
