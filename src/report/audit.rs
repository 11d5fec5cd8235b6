//! An audit's findings, the worst first, and their totals.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Write as _;

use serde::Serialize;

use super::findings::heading;
use super::{BOLD, DIM, Unchecked, WORST_FIRST};
use crate::model::text::shown;
use crate::model::{Command, Finding};

/// In the totals. `-o wide` has all of them.
const MAX_NAMESPACES: usize = 20;

#[derive(Debug, Serialize)]
pub struct AuditReport<'a> {
    findings: Vec<Row<'a>>,
    unchecked: &'a Unchecked,
}

#[derive(Debug, Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    finding: &'a Finding,
    /// Of the finding's object.
    writers: &'a [String],
}

impl<'a> AuditReport<'a> {
    /// `findings` are ordered by namespace and Service, and keep that order within a severity.
    pub fn new(findings: &'a [Finding], unchecked: &'a Unchecked, writers: impl Fn(&Finding) -> &'a [String]) -> Self {
        let mut findings: Vec<_> = findings.iter().map(|finding| Row { finding, writers: writers(finding) }).collect();
        findings.sort_by_key(|entry| Reverse(entry.finding.severity));
        Self { findings, unchecked }
    }

    /// A paragraph for each severity and Service.
    pub fn text(&self) -> String {
        let mut text = String::new();
        let key = |Row { finding, .. }: &Row<'a>| {
            (finding.severity, &finding.violation.namespace, &finding.violation.service)
        };
        for group in self.findings.chunk_by(|a, b| key(a) == key(b)) {
            let (_, namespace, service) = key(&group[0]);
            let service = if service.is_empty() { "(no Service)".into() } else { shown(service) };
            let _ = writeln!(text, "{BOLD}{}/{service}{BOLD:#}", shown(namespace));
            for Row { finding, writers } in group {
                let _ = writeln!(text, "  {}: {}", heading(finding), finding.message);
                if !writers.is_empty() {
                    let _ = writeln!(text, "    {DIM}written by:{DIM:#} {}", writers.join(", "));
                }
                let _ = writeln!(text, "    {DIM}fix:{DIM:#} {}", finding.fix_text());
            }
            text.push('\n');
        }
        text + &self.totals(MAX_NAMESPACES)
    }

    /// A line for each finding.
    pub fn wide(&self) -> String {
        let rows = self.findings.iter().map(|Row { finding, writers }| {
            [
                finding.severity.to_string(),
                shown(&finding.namespace).into_owned(),
                format!("{}/{}", finding.object().kind, shown(&finding.object().name)),
                finding.rule.to_string(),
                finding.action().to_string(),
                if writers.is_empty() { "<none>".into() } else { writers.join(",") },
                finding.message.clone(),
            ]
        });
        let header = ["SEVERITY", "NAMESPACE", "OBJECT", "RULE", "ACTION", "WRITERS", "MESSAGE"];
        table(header, &rows.collect::<Vec<_>>()) + &self.totals(usize::MAX)
    }

    fn totals(&self, max_namespaces: usize) -> String {
        let mut namespaces = self.counts(|finding| shown(&finding.namespace).into_owned());
        if namespaces.len() > max_namespaces {
            let rest = namespaces.split_off(max_namespaces);
            let sums = std::array::from_fn(|column| rest.iter().map(|(_, counts)| counts[column]).sum());
            namespaces.push((format!("({} more)", rest.len()), sums));
        }
        let tables = [("RULE", self.counts(|finding| finding.rule.to_string())), ("NAMESPACE", namespaces)];
        let tables = tables.map(|(title, counts)| {
            let rows = counts.into_iter().map(|(name, [a, b, c])| [name, a.to_string(), b.to_string(), c.to_string()]);
            table([title, "CRITICAL", "WARNING", "INFO"], &rows.collect::<Vec<_>>())
        });
        let can_repair = |it: &Row<'_>| it.finding.fix.forward.command.as_deref().is_some_and(Command::is_repair);
        let advice = "`sliceguard repair` deletes the orphans and leftovers that nothing depends on.\n";
        tables.concat() + if self.findings.iter().any(can_repair) { advice } else { "" }
    }

    /// The number of findings of each severity under each key, the worst first.
    fn counts(&self, key: impl Fn(&Finding) -> String) -> Vec<(String, [usize; 3])> {
        let mut counts = BTreeMap::<_, [usize; 3]>::new();
        for Row { finding, .. } in &self.findings {
            for (count, severity) in counts.entry(key(finding)).or_default().iter_mut().zip(WORST_FIRST) {
                *count += usize::from(finding.severity == severity);
            }
        }
        let mut counts = Vec::from_iter(counts);
        counts.sort_by_key(|(_, counts)| Reverse(*counts));
        counts
    }
}

/// As kubectl lays one out, with a blank line after it. Nothing if there are no rows.
fn table<const N: usize>(header: [&str; N], rows: &[[String; N]]) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let header = header.map(String::from);
    let width = |column: usize| rows.iter().chain([&header]).map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        cells.join("   ").trim_end().to_owned()
    };
    let body = rows.iter().fold(String::new(), |body, row| body + &line(row) + "\n");
    format!("{BOLD}{}{BOLD:#}\n{body}\n", line(&header))
}
