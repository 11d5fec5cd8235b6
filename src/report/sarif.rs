//! Findings as SARIF 2.1.0, for code scanning.

use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use strum::VariantArray;

use super::findings::{label, message_with_overlays, urgency};
use super::{Unchecked, pretty};
use crate::manifest::{Problem, from_here};
use crate::model::text::cut;
use crate::model::{Action, Finding, RuleId, Severity};

const PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.');

fn level(finding: &Finding) -> &'static str {
    match urgency(finding) {
        Severity::Critical => "error",
        Severity::Warning => "warning",
        Severity::Info => "note",
    }
}

/// The first paragraph of prose in a rule's page, within the length that GitHub takes.
fn description(page: &str) -> Option<String> {
    let paragraph =
        page.split("\n\n").skip_while(|part| !part.starts_with("## ")).find(|part| !part.starts_with('#'))?;
    Some(cut(paragraph.trim().replace('\n', " ").into(), 1000).into_owned())
}

/// Code scanning finds a file by its path from the top of the repository, which is where it runs.
fn location(file: &str, line: usize) -> Value {
    let file = from_here(Path::new(file)).to_string_lossy().into_owned();
    let scheme = if file.starts_with('/') { "file://" } else { "" };
    let uri = format!("{scheme}{}", utf8_percent_encode(&file, PATH));
    json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line}}})
}

pub fn sarif(findings: &[Finding], errors: &[Problem], unchecked: &Unchecked) -> String {
    let rules = RuleId::VARIANTS.iter().map(|id| {
        let rule = id.rule();
        json!({
            "id": id,
            "shortDescription": {"text": rule.summary},
            "fullDescription": {"text": description(rule.page).unwrap_or_else(|| rule.summary.into())},
            "help": {"text": rule.page, "markdown": rule.page},
            "defaultConfiguration": {"level": if rule.default == Action::Deny { "error" } else { "warning" }},
        })
    });
    let results = findings.iter().map(|finding| {
        let locations = finding.place.iter().map(|place| location(&place.file, place.line));
        json!({
            "ruleId": finding.rule,
            "level": level(finding),
            "message": {"text": format!("{}: {}; {}", label(finding), message_with_overlays(finding), finding.fix_text())},
            "locations": locations.collect::<Vec<_>>(),
        })
    });
    let notification = |error: &Problem| {
        let locations = [location(&error.file, error.line.unwrap_or(1))];
        json!({"level": "error", "message": {"text": error.to_string()}, "locations": locations})
    };
    let gaps =
        unchecked.iter().map(|gap| json!({"level": "warning", "message": {"text": format!("not checked: {gap}")}}));
    let notifications: Vec<_> = errors.iter().map(notification).chain(gaps).collect();
    let invocation = json!({"executionSuccessful": errors.is_empty(), "toolExecutionNotifications": notifications});
    let driver =
        json!({"name": "sliceguard", "version": env!("CARGO_PKG_VERSION"), "rules": rules.collect::<Vec<_>>()});
    pretty(&json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "invocations": [invocation], "results": results.collect::<Vec<_>>()}],
    }))
}
