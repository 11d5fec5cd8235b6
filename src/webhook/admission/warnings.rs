//! Findings as the lines that kubectl prints.

use std::borrow::Cow;

use crate::model::text::{self, cut, printable};
use crate::model::{Advice, Decision, Finding, Severity};

/// The API server cuts every warning to this once they add up to more than [`TOTAL_BYTES`], and drops the excess.
const LINE_BYTES: usize = 256;
/// Its limit is 4,096, of which some is left for its own warnings and for other webhooks'.
const TOTAL_BYTES: usize = 3350;
/// A longer line reads better as two.
const COMFORTABLE_BYTES: usize = 160;
const FINDINGS_PER_RULE: usize = 3;

pub fn line(parts: &[&str]) -> String {
    let text = parts.concat();
    match cut(printable(&text), LINE_BYTES) {
        Cow::Borrowed(_) => text,
        Cow::Owned(cleaned) => cleaned,
    }
}

/// `findings` are ordered by rule.
pub fn of(findings: &[Finding]) -> Vec<String> {
    let by_rule = || findings.chunk_by(|a, b| a.rule == b.rule);
    let lines: Vec<String> = by_rule().flat_map(|same| of_rule(same, FINDINGS_PER_RULE)).collect();
    if lines.iter().map(String::len).sum::<usize>() <= TOTAL_BYTES {
        return lines;
    }
    // Every rule is still heard, in an equal share of the room.
    let share = (TOTAL_BYTES / by_rule().count()).min(LINE_BYTES);
    let brief = |same: &[Finding]| {
        let (rule, fix) = (same[0].rule, explain(&same[0]));
        let room = share - format!("[{rule}] ; {fix}").len();
        format!("[{rule}] {}; {fix}", cut(printable(&same[0].message), room))
    };
    by_rule().map(brief).collect()
}

fn of_rule(same: &[Finding], most: usize) -> Vec<String> {
    let rule = same[0].rule.name();
    let shown = &same[..same.len().min(most)];
    let mut lines = Vec::with_capacity(2);
    for (place, finding) in shown.iter().enumerate() {
        let (message, fix) = (&finding.message, &finding.fix);
        // Findings with one fix say it once, after the last of them.
        if shown.get(place + 1).is_some_and(|next| next.fix.forward == fix.forward) {
            lines.push(line(&["[", rule, "] ", message]));
            continue;
        }
        let forward = fix.forward.text(&finding.namespace, &finding.service);
        if fix.undo.is_none() && rule.len() + message.len() + forward.len() + "[] ; ".len() <= COMFORTABLE_BYTES {
            lines.push(line(&["[", rule, "] ", message, "; ", &forward]));
            continue;
        }
        lines.push(line(&["[", rule, "] ", message]));
        lines.extend(fix.undo.iter().map(|undo| fix_line(finding, "if this is a mistake, ", undo)));
        lines.push(fix_line(finding, if fix.undo.is_some() { "otherwise " } else { "fix: " }, &fix.forward));
    }
    if same.len() > most {
        lines.push(format!("[{rule}] and {} more like these", same.len() - most));
    }
    if let Some((finding, side)) = same.iter().find_map(|it| Some((it, it.awaits.as_ref()?))) {
        let effect = if finding.severity == Severity::Critical { "requests fail" } else { "this lasts" };
        let (kind, name) = (side.kind, text::shown(&side.name));
        lines.push(line(&[&format!(
            "[{rule}] {effect} until {kind} {name}, which is in the same release, is updated too"
        )]));
    }
    let strongest = same.iter().map(|finding| finding.decision).max();
    lines.extend(strongest.and_then(denial_note).map(|note| line(&["[", rule, "] ", note])));
    lines
}

fn fix_line(finding: &Finding, lead: &str, step: &Advice) -> String {
    let (rule, text) = (finding.rule.name(), step.text(&finding.namespace, &finding.service));
    if "[] ".len() + rule.len() + lead.len() + text.len() <= LINE_BYTES {
        return line(&["[", rule, "] ", lead, &text]);
    }
    // Half a command is worse than none.
    line(&["[", rule, "] ", lead, &step.words, "; ", &explain(finding)])
}

fn denial_note(decision: Decision) -> Option<&'static str> {
    match decision {
        Decision::DryRunDeny => {
            Some("this is a dry run; against the cluster as it is now, the real write would be denied")
        }
        Decision::UnconfirmedDeny => {
            Some("the denial could not be confirmed with the API server in time, so the write was admitted")
        }
        Decision::Warn | Decision::WouldDeny | Decision::Deny => None,
    }
}

fn explain(finding: &Finding) -> String {
    format!("see: sliceguard explain {}", finding.rule)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use strum::VariantArray;

    use super::*;
    use crate::fixtures::finding;
    use crate::model::{Command, RuleId};

    #[test]
    fn a_command_is_printed_whole_or_not_at_all() {
        let step = Advice::run("delete it", Command::DeleteSlice("x".repeat(250).into()));
        let lines = of(&[finding(RuleId::OrphanedSlice, "left", step)]);
        assert_eq!(
            lines,
            ["[orphaned-slice] left", "[orphaned-slice] fix: delete it; see: sliceguard explain orphaned-slice"]
        );
    }

    #[test]
    fn many_findings_share_a_fix_and_are_counted() {
        let findings = ["a", "b", "c", "d", "e"].map(|name| finding(RuleId::OrphanedSlice, name, "delete"));
        let want = ["a", "b", "c; delete", "and 2 more like these"];
        assert_eq!(of(&findings), want.map(|text| format!("[orphaned-slice] {text}")));
    }

    proptest! {
        #[test]
        fn the_api_server_keeps_every_line(texts in prop::collection::vec((0..RuleId::VARIANTS.len(), "(?s).{0,300}", "(?s).{0,300}"), 0..60)) {
            let mut findings: Vec<_> = texts.iter().map(|(rule, message, fix)| finding(RuleId::VARIANTS[*rule], message, fix.clone())).collect();
            findings.sort_by_key(|finding| finding.rule);
            let lines = of(&findings);
            prop_assert!(lines.iter().all(|line| line.len() <= LINE_BYTES && !line.contains(char::is_control)));
            prop_assert!(lines.iter().map(String::len).sum::<usize>() <= TOTAL_BYTES);
            for finding in &findings {
                let prefix = format!("[{}] ", finding.rule);
                prop_assert!(lines.iter().any(|line| line.starts_with(&prefix)));
            }
        }
    }
}
