//! Writing the answer to a review.

use std::collections::BTreeSet;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use json_patch::Patch;
use serde::Serialize;

use super::warnings;
use crate::engine::Evaluation;
use crate::model::text::printable;
use crate::model::{Decision, Finding, Mode, Text};
use crate::report::Unchecked;
use crate::webhook::mutate::Change;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Response {
    uid: Text,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) warnings: Vec<String>,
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
    pub unconfirmed: Option<String>,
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

    pub fn judged(uid: &Text, mode: Mode, verdict: &Evaluation, help: &str) -> Self {
        let mut response = Self::allow(uid);
        let findings = &verdict.findings;
        response.audit_annotations = Annotations {
            denied: rules(findings, &[Decision::Deny]),
            would_deny: rules(findings, &[Decision::WouldDeny]),
            unconfirmed: rules(findings, &[Decision::UnconfirmedDeny]),
            warned: rules(findings, &[Decision::Warn, Decision::DryRunDeny, Decision::UnconfirmedDeny]),
            unchecked: reasons(verdict).filter(|_| !verdict.denies()),
        };
        if verdict.denies() {
            // The warnings tell what the write would have done, and it is not going to happen.
            response.allowed = false;
            response.status = Some(Status { code: 403, reason: "Forbidden", message: denial(findings, help) });
        } else if mode.speaks() {
            response.warnings = warnings::of(findings);
            let unchecked = |why: &String| {
                warnings::line(&["sliceguard could not check this write, because ", why, "; it was admitted"])
            };
            response.warnings.extend(response.audit_annotations.unchecked.iter().map(unchecked));
        }
        response
    }

    /// Leaves the verdict and the names of the rules.
    pub fn withhold_details(&mut self, findings: &[Finding]) {
        const WHY: &str = "the details are left out, as this review came from a pod; sliceguard's log has them";
        let lines = |least: Decision| {
            let rules: BTreeSet<_> = findings.iter().filter(|it| it.decision >= least).map(|it| it.rule).collect();
            rules.into_iter().map(|rule| format!("[{rule}] {WHY}")).collect::<Vec<_>>()
        };
        if let Some(status) = &mut self.status {
            status.message = lines(Decision::Deny).join("\n");
        }
        let unchecked = self.audit_annotations.unchecked.as_mut().map(|why| WHY.clone_into(why));
        if !self.warnings.is_empty() {
            self.warnings = lines(Decision::Warn);
            self.warnings.extend(unchecked.map(|()| format!("sliceguard could not check this write; {WHY}")));
        }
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

fn reasons(verdict: &Evaluation) -> Option<String> {
    (!verdict.gaps.is_empty()).then(|| Unchecked::from_iter(&verdict.gaps).clauses().join(", and "))
}

fn rules(findings: &[Finding], decisions: &[Decision]) -> Option<String> {
    let mut names: Vec<_> = findings
        .iter()
        .filter(|finding| decisions.contains(&finding.decision))
        .map(|finding| finding.rule.name())
        .collect();
    names.dedup();
    (!names.is_empty()).then(|| names.join(","))
}

/// A line for each rule that denies, and one that says where to turn.
fn denial(findings: &[Finding], help: &str) -> String {
    let mut denying: Vec<_> = findings.iter().filter(|finding| finding.decision == Decision::Deny).collect();
    denying.dedup_by_key(|finding| finding.rule);
    let line = |finding: &&Finding| {
        let advice = finding.fix.way_forward().text(&finding.namespace, &finding.service);
        format!("[{}] {}; {advice}", finding.rule, finding.message)
    };
    let lines = denying.iter().map(line).chain((!help.is_empty()).then(|| format!("For help: {help}")));
    lines.map(|line| printable(&line).into_owned()).collect::<Vec<_>>().join("\n")
}
