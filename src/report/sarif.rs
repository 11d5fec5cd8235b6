//! Findings as SARIF 2.1.0, for code scanning.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;
use strum::VariantArray;

use super::pretty;
use crate::model::{Action, Finding, RuleId};

const PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.');

fn level(action: Action) -> &'static str {
    if action == Action::Deny { "error" } else { "warning" }
}

pub fn sarif(findings: &[Finding]) -> String {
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
            let uri = utf8_percent_encode(place.file.trim_start_matches("./"), PATH).to_string();
            json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": place.line}}})
        });
        json!({
            "ruleId": finding.rule,
            "level": level(finding.action),
            "message": {"text": format!("{}; {}", finding.message, finding.fix)},
            "locations": locations.collect::<Vec<_>>(),
        })
    });
    let driver =
        json!({"name": "sliceguard", "version": env!("CARGO_PKG_VERSION"), "rules": rules.collect::<Vec<_>>()});
    pretty(&json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "results": results.collect::<Vec<_>>()}],
    }))
}
