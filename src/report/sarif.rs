//! Findings as SARIF 2.1.0, for code scanning.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;
use strum::VariantArray;

use super::pretty;
use crate::manifest::Unreadable;
use crate::model::{Action, Finding, RuleId};

const PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.');

fn level(action: Action) -> &'static str {
    if action == Action::Deny { "error" } else { "warning" }
}

pub fn sarif(findings: &[Finding], errors: &[Unreadable]) -> String {
    let rules = RuleId::VARIANTS.iter().map(|id| {
        let rule = id.rule();
        json!({
            "id": id,
            "shortDescription": {"text": rule.summary},
            "help": {"text": rule.page, "markdown": rule.page},
            "defaultConfiguration": {"level": level(rule.default)},
        })
    });
    let results = findings.iter().map(|finding| {
        let locations = finding.place.iter().map(|place| {
            let scheme = if place.file.starts_with('/') { "file://" } else { "" };
            let uri = format!("{scheme}{}", utf8_percent_encode(place.file.trim_start_matches("./"), PATH));
            json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": place.line}}})
        });
        json!({
            "ruleId": finding.rule,
            "level": level(finding.action),
            "message": {"text": format!("{}; {}", finding.message, finding.fix)},
            "locations": locations.collect::<Vec<_>>(),
        })
    });
    let notifications: Vec<_> =
        errors.iter().map(|error| json!({"level": "error", "message": {"text": error.to_string()}})).collect();
    let invocation = json!({"executionSuccessful": errors.is_empty(), "toolExecutionNotifications": notifications});
    let driver =
        json!({"name": "sliceguard", "version": env!("CARGO_PKG_VERSION"), "rules": rules.collect::<Vec<_>>()});
    pretty(&json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "invocations": [invocation], "results": results.collect::<Vec<_>>()}],
    }))
}
