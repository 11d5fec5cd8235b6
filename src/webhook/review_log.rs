//! The log line of a review. A writer that repeats itself is logged once in a while, with a count.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::review::Answer;
use crate::model::text::{digest, printable};
use crate::model::{Decision, Finding};
use crate::webhook::admission::Review;
use crate::webhook::metrics::{Outcome, Webhook};

const INTERVAL: Duration = Duration::from_secs(3600);
const MAX_REMEMBERED: usize = 10_000;
const MAX_LOGGED_FINDINGS: usize = 10;

#[derive(Debug, Default)]
pub struct ReviewLog {
    /// By a digest of the line: when it was last written, and how often it has been left out since.
    recent: Mutex<HashMap<u64, (Instant, u64)>>,
}

impl ReviewLog {
    pub fn write(&self, webhook: Webhook, kind: &str, review: &Review, answer: &Answer, now: Instant) {
        let (said, findings) = (&answer.response.audit_annotations, &answer.findings);
        // Fields are given as strings, which the text format quotes and escapes.
        macro_rules! line {
            ($level:ident, $repeats:expr) => {
                tracing::$level!(
                    webhook = <&str>::from(webhook),
                    result = <&str>::from(answer.outcome),
                    operation = <&str>::from(review.operation),
                    kind,
                    namespace = review.namespace.as_str(),
                    name = review.name.as_str(),
                    user = review.user.as_str(),
                    uid = review.uid.as_str(),
                    dry_run = review.dry_run.then_some(true),
                    denied = said.denied,
                    would_deny = said.would_deny,
                    unconfirmed = said.unconfirmed,
                    warned = said.warned,
                    unchecked = said.unchecked,
                    findings = described(findings),
                    repeats = $repeats,
                    "review"
                )
            };
        }
        let repeats = match answer.outcome {
            Outcome::Allowed | Outcome::Exempt => None,
            Outcome::Warned | Outcome::Unchecked
                if findings.iter().all(|it| it.decision < Decision::UnconfirmedDeny) =>
            {
                let messages: Vec<_> =
                    findings.iter().map(|finding| (&finding.message, finding.decision as u8)).collect();
                let write = (review.operation, kind, &review.namespace, &review.name, &review.user, review.dry_run);
                self.repeats(digest(&(write, messages, &said.unchecked)), now)
            }
            _ => Some(0),
        };
        if let Some(repeats) = repeats {
            line!(info, (repeats > 0).then_some(repeats));
        } else {
            line!(debug, None::<u64>);
        }
    }

    /// `None` if the line is to be left out, and otherwise how many like it have been.
    fn repeats(&self, line: u64, now: Instant) -> Option<u64> {
        let mut recent = self.recent.lock();
        if let Some((_, count)) = recent.get_mut(&line).filter(|(written, _)| now < *written + INTERVAL) {
            *count += 1;
            return None;
        }
        if recent.len() >= MAX_REMEMBERED {
            // Lines that have never repeated go first, and then all.
            recent.retain(|_, (_, count)| *count > 0);
            if recent.len() >= MAX_REMEMBERED / 2 {
                recent.clear();
            }
        }
        Some(recent.insert(line, (now, 0)).map_or(0, |(_, count)| count))
    }
}

fn described(findings: &[Finding]) -> Option<String> {
    let describe = |finding: &Finding| format!("[{}] {}; {}", finding.rule, finding.message, finding.fix_text());
    let texts: Vec<_> = findings.iter().take(MAX_LOGGED_FINDINGS).map(describe).collect();
    (!texts.is_empty()).then(|| printable(&texts.join(" | ")).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_line_comes_back_after_the_interval_with_its_count() {
        let (log, start) = (ReviewLog::default(), Instant::now());
        let lines = [(1, 0), (1, 1), (2, 2), (1, 3599), (1, 3600), (1, 3601)];
        let written = lines.map(|(line, second)| log.repeats(line, start + Duration::from_secs(second)));
        assert_eq!(written, [Some(0), None, Some(0), None, Some(2), None]);
    }

    #[test]
    fn a_flood_of_new_lines_is_bounded_and_keeps_the_counts() {
        let (log, start) = (ReviewLog::default(), Instant::now());
        for line in [0].into_iter().chain(0..3 * MAX_REMEMBERED as u64) {
            log.repeats(line, start);
        }
        assert!(log.recent.lock().len() <= MAX_REMEMBERED);
        assert_eq!(log.repeats(0, start + INTERVAL), Some(1));
    }
}
