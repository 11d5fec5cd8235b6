//! Plans, and what became of them.

use std::fmt::Write as _;

use super::readiness::readiness;
use crate::migration::plan::{Outcome, Outcomes};
use crate::model::text::{printable, shown};
use crate::report::{BOLD, GOOD, WARNING, counted};

pub fn outcome(outcome: &Outcome, applied: bool) -> String {
    let mut text = format!("{BOLD}{}/{}{BOLD:#}\n", shown(&outcome.namespace), shown(&outcome.name));
    let steps = outcome.steps.iter().zip(1_usize..).map(|(step, number)| format!("{number}. {}", step.description));
    let end = match &outcome.unfinished {
        Some(reason) => Some(format!("{WARNING}unfinished:{WARNING:#} {}", printable(reason))),
        None => applied.then(|| format!("{GOOD}done{GOOD:#}")),
    };
    let state = outcome.state.iter().map(|state| format!("state: {state}"));
    let notes = outcome.notes.iter().map(|note| format!("note: {}", printable(note)));
    for line in steps.chain(end).chain(state).chain(notes) {
        let _ = writeln!(text, "  {line}");
    }
    text
}

/// `place` is such as `namespace shop`.
pub fn outcomes_summary(outcomes: &Outcomes, place: &str) -> String {
    if let Some(answer) = &outcomes.readiness {
        return readiness(answer) + "\nNothing was deleted, as the cluster is not ready.\n";
    }
    // A write that got no clear answer may have been stored. It leaves a state, and perhaps no step.
    let count = outcomes.services.iter().filter(|it| !it.steps.is_empty() || it.state.is_some()).count();
    let (changed, unfinished) = (counted(count, "Service"), outcomes.unfinished());
    let mut text = match (count, unfinished, &outcomes.backup) {
        (0, 0, _) => format!("Nothing to do in {place}."),
        (0, ..) => "\nNothing was changed.".into(),
        _ if !outcomes.applied => format!("\nThis is a plan for {changed}. To carry it out, add --apply."),
        (.., None) => format!("\nWorked on {changed}."),
        (.., Some(backup)) => {
            format!("\nWorked on {changed}. What was changed or deleted is saved in {}.", backup.display())
        }
    };
    if unfinished > 0 {
        let _ = write!(text, " Work is unfinished for {}.", counted(unfinished, "Service"));
    }
    if let Some(reason) = &outcomes.stopped {
        let _ = write!(text, "\nStopped: {}.", printable(reason));
    }
    text + "\n"
}
