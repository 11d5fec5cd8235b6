//! What takes hours or days on a real clock.

use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};

use super::board::Board;
use super::outbox::Task;
use super::queue::{Lane, Priority};
use super::tracked::{RENEWAL, Trigger};
use crate::engine::Evaluation;
use crate::fixtures::{NAMESPACE, finding, index, service};
use crate::model::{EventId, RuleId, ServiceKey};

const DELAY: Duration = Duration::from_secs(20);

fn key(name: &str) -> ServiceKey {
    (NAMESPACE.into(), name.into())
}

fn broken() -> Evaluation {
    Evaluation { findings: vec![finding(RuleId::NoBackends, "down", "fix it")], ..Evaluation::default() }
}

/// Confirms whatever is due, and returns how many Services that was.
fn confirm(board: &mut Board, now: Instant) -> usize {
    board.advance(now, Timestamp::now());
    let (due, stored) = (board.take_to_confirm(Lane::Any), index(&[service()]));
    for key in &due {
        board.confirm(key, &broken(), |finding| stored.view().event_of(finding), now);
    }
    due.len()
}

/// Carries out the next task, and returns whether it was a warning.
fn write(board: &mut Board) -> Option<bool> {
    let (id, _, task) = board.outbox.take(Lane::Any)?;
    board.outbox.finish(id, &task, true);
    Some(matches!(*task, Task::Warn { .. }))
}

#[test]
fn a_finding_is_shown_after_the_delay_renewed_while_it_stands_and_resolved_once() {
    let (mut board, start) = (Board::new(DELAY), Instant::now());
    board.update(&key("web"), &broken(), Trigger::Change, start);
    let steps = [DELAY / 2, DELAY, RENEWAL / 2, DELAY + RENEWAL]
        .map(|after| (confirm(&mut board, start + after), write(&mut board)));
    assert_eq!(steps, [(0, None), (1, Some(true)), (0, None), (1, Some(true))]);
    board.update(&key("web"), &Evaluation::default(), Trigger::Change, start + RENEWAL * 2);
    assert_eq!([write(&mut board), write(&mut board)], [Some(false), None]);
    assert_eq!(confirm(&mut board, start + RENEWAL * 9), 0);
}

#[test]
fn an_event_that_is_still_waiting_is_not_written_once_its_finding_is_over() {
    let (mut board, start) = (Board::new(DELAY), Instant::now());
    board.update(&key("web"), &broken(), Trigger::Change, start);
    confirm(&mut board, start + DELAY);
    board.update(&key("web"), &Evaluation::default(), Trigger::Change, start + DELAY);
    assert_eq!([write(&mut board), write(&mut board)], [Some(false), None]);
}

#[test]
fn an_event_that_keeps_failing_holds_up_no_other() {
    let (mut board, start) = (Board::new(DELAY), Instant::now());
    board.update(&key("web"), &broken(), Trigger::Change, start);
    confirm(&mut board, start + DELAY);
    let (refused, priority, task) = board.outbox.take(Lane::Any).unwrap();
    let other = EventId { service: "other".into(), ..refused.clone() };
    board.outbox.finish(refused, &task, false);
    board.outbox.put(other, Priority { is_fresh: false, severity: None, ..priority }, Task::Resolve);
    assert_eq!([write(&mut board), write(&mut board)], [Some(false), Some(true)]);
}

#[test]
fn what_has_just_broken_goes_before_what_was_found_at_the_start() {
    let (mut board, start) = (Board::new(DELAY), Instant::now());
    for (name, trigger) in [("a", Trigger::Survey), ("new", Trigger::Change), ("z", Trigger::Survey)] {
        board.update(&key(name), &broken(), trigger, start);
    }
    board.advance(start + DELAY, Timestamp::now());
    assert_eq!(board.take_to_confirm(Lane::Any), [key("new")]);
    assert_eq!(board.take_to_confirm(Lane::Fresh), []);
}

#[test]
fn a_break_is_forgotten_after_a_day_or_when_its_finding_ends() {
    let (start, time) = (Instant::now(), Timestamp::now());
    for (hours, has_ended, is_remembered) in [(23, false, true), (24, false, false), (1, true, false)] {
        let mut board = Board::new(DELAY);
        board.memory.note(&key("web"), broken().findings.iter(), None, time);
        board.update(&key("web"), &broken(), Trigger::Change, start);
        board.advance(start, time);
        if has_ended {
            board.update(&key("web"), &Evaluation::default(), Trigger::Change, start);
        }
        let to_judge_again = board.advance(start, time + SignedDuration::from_hours(hours));
        assert_eq!((board.memory.breaks().len() == 1, to_judge_again.len() == 1), (is_remembered, hours == 24));
    }
}
