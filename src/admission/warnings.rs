//! Findings as the lines that kubectl prints.

use std::borrow::Cow;

use crate::model::Finding;
use crate::model::text::{cut, printable};

/// The API server cuts every warning to this once they add up to more than [`TOTAL_BYTES`], and drops the excess.
const LINE_BYTES: usize = 256;
/// Its limit is 4,096, of which some is left for its own warnings and for other webhooks'.
const TOTAL_BYTES: usize = 3500;
/// A longer line reads better as two.
const COMFORTABLE_BYTES: usize = 160;
const FINDINGS_PER_RULE: usize = 3;

pub fn line(parts: &[&str]) -> String {
    let text = parts.concat();
    match cut(printable(&text), LINE_BYTES) {
        Cow::Borrowed(_) => text,
        Cow::Owned(mended) => mended,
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
        let fix_follows = shown.get(place + 1).is_some_and(|next| next.fix == *fix);
        if !fix_follows && rule.len() + message.len() + fix.len() + "[] ; ".len() <= COMFORTABLE_BYTES {
            lines.push(line(&["[", rule, "] ", message, "; ", fix]));
            continue;
        }
        lines.push(line(&["[", rule, "] ", message]));
        if !fix_follows {
            // Half a command is worse than none.
            let fits = rule.len() + fix.len() + "[] fix: ".len() <= LINE_BYTES;
            lines.push(line(&[
                "[",
                rule,
                "] fix: ",
                &if fits { Cow::Borrowed(fix.as_str()) } else { explain(finding).into() },
            ]));
        }
    }
    if same.len() > most {
        lines.push(format!("[{rule}] and {} more like these", same.len() - most));
    }
    lines
}

fn explain(finding: &Finding) -> String {
    format!("see: sliceguard explain {}", finding.rule)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use strum::VariantArray;

    use super::*;
    use crate::model::{Action, Basis, Kind, RuleId};

    fn finding(rule: RuleId, message: &str, fix: &str) -> Finding {
        Finding {
            rule,
            action: Action::Warn,
            kind: Kind::Service,
            namespace: "shop".into(),
            name: "web".into(),
            message: message.into(),
            fix: fix.into(),
            place: None,
            instead: None,
            service: "web".into(),
            basis: Basis::Write,
            advisory: false,
            would_deny: false,
        }
    }

    #[test]
    fn a_command_is_printed_whole_or_not_at_all() {
        let lines =
            of(&[finding(RuleId::OrphanedSlice, "left", &format!("kubectl delete endpointslice {}", "x".repeat(250)))]);
        assert_eq!(lines, ["[orphaned-slice] left", "[orphaned-slice] fix: see: sliceguard explain orphaned-slice"]);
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
            let mut findings: Vec<_> = texts.iter().map(|(rule, message, fix)| finding(RuleId::VARIANTS[*rule], message, fix)).collect();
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
