//! Writing the answer to a review.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use json_patch::Patch;
use serde::Serialize;

use super::warnings;
use crate::engine::{Unchecked, Verdict};
use crate::model::text::printable;
use crate::model::{Action, Finding, Mode, Text};
use crate::mutate::Change;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Response {
    uid: Text,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "Annotations::is_empty")]
    pub audit_annotations: Annotations,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
}

#[derive(Debug, Serialize)]
struct Status {
    code: u16,
    reason: &'static str,
    message: String,
}

/// The API server puts the webhook's name before each key. All but `unchecked` are lists of rules.
#[derive(Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Annotations {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub denied: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub would_deny: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warned: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unchecked: Option<String>,
}

impl Annotations {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Response {
    pub fn allow(uid: &Text) -> Self {
        Self { uid: uid.clone(), allowed: true, ..Self::default() }
    }

    pub fn unchecked(uid: &Text, mode: Mode, why: Unchecked) -> Self {
        let mut response = Self::allow(uid);
        response.audit_annotations.unchecked = Some(why.to_string());
        if mode.speaks() {
            response.warnings.push(format!("sliceguard could not check this write, because {why}; it was admitted"));
        }
        response
    }

    pub fn judged(uid: &Text, mode: Mode, verdict: &Verdict) -> Self {
        let mut response = Self::allow(uid);
        let findings = &verdict.findings;
        response.audit_annotations = Annotations {
            denied: rules(findings, |finding| finding.action == Action::Deny),
            would_deny: rules(findings, |finding| finding.would_deny),
            warned: rules(findings, |finding| finding.action == Action::Warn && !finding.would_deny),
            unchecked: None,
        };
        if verdict.denies() {
            // The warnings tell what the write would have done, and it is not going to happen.
            response.allowed = false;
            response.status = Some(Status { code: 403, reason: "Forbidden", message: denial(findings) });
        } else if mode.speaks() {
            response.warnings = warnings::of(findings);
        }
        response
    }

    pub fn patched(uid: &Text, changes: &[Change], patch: &Patch) -> Self {
        Self {
            warnings: changes.iter().map(|change| warnings::line(&[&change.announcement()])).collect(),
            patch_type: Some("JSONPatch"),
            patch: Some(BASE64_STANDARD.encode(patch.to_string())),
            ..Self::allow(uid)
        }
    }

    pub fn to_json(&self) -> Vec<u8> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Envelope<'a> {
            api_version: &'static str,
            kind: &'static str,
            response: &'a Response,
        }

        let envelope = Envelope { api_version: "admission.k8s.io/v1", kind: "AdmissionReview", response: self };
        let mut json = Vec::with_capacity(1024);
        serde_json::to_writer(&mut json, &envelope).expect("strings and numbers can always be written as JSON");
        json
    }
}

fn rules(findings: &[Finding], counts: impl Fn(&Finding) -> bool) -> Option<String> {
    let mut names: Vec<_> =
        findings.iter().filter(|finding| counts(finding)).map(|finding| finding.rule.name()).collect();
    names.dedup();
    (!names.is_empty()).then(|| names.join(","))
}

/// A line for each rule that denies.
fn denial(findings: &[Finding]) -> String {
    let mut denying: Vec<_> = findings.iter().filter(|finding| finding.action == Action::Deny).collect();
    denying.dedup_by_key(|finding| finding.rule);
    let line = |finding: &&Finding| {
        printable(&format!("[{}] {}; {}", finding.rule, finding.message, finding.instead.unwrap_or(&finding.fix)))
            .into_owned()
    };
    denying.iter().map(line).collect::<Vec<_>>().join("\n")
}
