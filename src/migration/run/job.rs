//! Carrying out the plan of one Service, a step at a time.

use std::time::Instant;

use jiff::Timestamp;

use super::Executor;
use super::writes::JobWrites;
use crate::cluster;
use crate::migration::plan::{Awaited, Outcome, Plan, Snapshot, Step, StepSummary};
use crate::model::{Kind, SkipMirror};

/// A group that needs this many writes beyond its first plan is being written by somebody else.
const MAX_EXTRA_WRITES: usize = 10;

pub struct Job<'a> {
    executor: &'a Executor<'a>,
    /// The group as it was before the first write.
    found: Snapshot,
    writes: JobWrites<'a>,
}

/// An error is one that the other Services would meet too.
pub async fn run(executor: &Executor<'_>, outcome: &mut Outcome) -> anyhow::Result<()> {
    let found = executor.read(&outcome.namespace, &outcome.name).await?;
    let mut job = Job { executor, writes: JobWrites::new(executor, found.clone()), found };
    let plan = job.plan();
    outcome.notes.clone_from(&plan.notes);
    if let Some(cause) = executor.waits.known_obstacle(&outcome.namespace, &plan) {
        outcome.unfinished = Some(format!("not started, as {cause}"));
        return Ok(());
    }
    let ending = job.converge(plan.steps.len() + MAX_EXTRA_WRITES).await;
    outcome.unfinished = ending.as_ref().map_or_else(|error| Some(format!("{error:#}")), Clone::clone);
    job.conclude(outcome).await;
    outcome.steps = job.writes.taken.iter().map(StepSummary::from).collect();
    outcome.notes.append(&mut job.writes.notes);
    ending.map(drop)
}

impl Job<'_> {
    fn plan(&mut self) -> Plan {
        self.writes.now.is_being_refilled = !self.writes.created.is_empty();
        self.executor.plan(&mut self.writes.now)
    }

    /// Takes the first step until a group that has just been read has none left. Returns why the job is unfinished.
    async fn converge(&mut self, mut allowance: usize) -> anyhow::Result<Option<String>> {
        let waits = &self.executor.waits;
        let alarm = waits.alarm(&self.found);
        let (mut waiting, mut conflict) = (None, None::<cluster::Error>);
        loop {
            if let Some(reason) = self.overruled() {
                return Ok(Some(reason.into()));
            }
            let plan = self.plan();
            let wait_for_lock = self.writes.is_locked_out().then_some(Step::Await(Awaited::Lock));
            let step = wait_for_lock.as_ref().or(plan.steps.first());
            if let Some((awaited, _)) = waiting.take_if(|(awaited, _)| step != Some(&Step::Await(*awaited))) {
                waits.answered(awaited);
                self.writes.taken.push(Step::Await(awaited));
            }
            let needs_lock = wait_for_lock.is_none() && plan.needs_lock() && !self.writes.holds_lock();
            let written = match step {
                None if self.writes.is_fresh => return Ok(plan.unfinished),
                None => self.writes.read().await.map(Ok)?,
                // The label takes the lock along.
                Some(step) if needs_lock && !matches!(step, Step::SetSkipMirror { .. }) => self.writes.lock().await,
                Some(&Step::Await(awaited)) => {
                    let (_, since) = *waiting.get_or_insert((awaited, Instant::now()));
                    if let Some(reason) = waits.give_up(awaited, since, &self.found, &self.writes.now).await {
                        return Ok(Some(reason));
                    }
                    waits.pause(&alarm, awaited, since).await;
                    self.writes.read().await.map(Ok)?
                }
                Some(_) if allowance == 0 => break,
                Some(step) => {
                    self.executor.backup.borrow_mut().save(step.overwrites().map(|stored| stored.value.clone()))?;
                    let written = self.writes.take(step).await;
                    allowance -= usize::from(written.is_ok());
                    written
                }
            };
            match written {
                Ok(()) if self.writes.has_deleted => self.writes.read().await?,
                Ok(()) => {}
                Err(error) if is_race(&error) => {
                    conflict = Some(error);
                    let Some(left) = allowance.checked_sub(1) else { break };
                    allowance = left;
                    self.writes.read().await?;
                }
                // A refusal is about this object, so the other Services can still be done.
                Err(error) if is_refusal(&error) => return Ok(Some(error.to_string())),
                Err(error) => return Err(error.into()),
            }
        }
        let last = conflict.map(|error| format!(": {error}")).unwrap_or_default();
        Ok(Some(format!("something else keeps changing these objects{last}")))
    }

    /// Whoever has taken back a step of ours came later, and to take it again would be a fight.
    fn overruled(&self) -> Option<&'static str> {
        let endpoints = self.writes.now.endpoints()?;
        self.writes.taken.iter().find_map(|step| match step {
            Step::SetSkipMirror { value, .. } => {
                let opposite = if *value { SkipMirror::False } else { SkipMirror::True };
                (endpoints.skip_mirror() == Some(&opposite))
                    .then_some("another run or writer has changed skip-mirror back")
            }
            Step::Delete(stored) if stored.record.kind() == Kind::Endpoints => {
                Some("the Endpoints came back after they were deleted, so something still writes them")
            }
            _ => None,
        })
    }

    /// Puts an unfinished Service back if that is safe, gives up the lock, and checks the traffic.
    async fn conclude(&mut self, outcome: &mut Outcome) {
        let mut is_restored = false;
        if outcome.unfinished.is_some() && self.writes.has_written {
            is_restored = self.restore().await.unwrap_or_else(|error| {
                outcome.notes.push(format!("could not undo the steps: {error:#}"));
                false
            });
        }
        if let Err(error) = self.unlock().await {
            outcome.notes.push(format!("the lock is left to expire: {error:#}"));
        }
        if !self.writes.has_written {
            return;
        }
        if !self.writes.is_fresh
            && let Err(error) = self.writes.read().await
        {
            outcome.unfinished.get_or_insert_with(|| format!("cannot check the traffic: {error:#}"));
            outcome.state = Some("unknown, as the Service cannot be read; run this command again".into());
            return;
        }
        if let Some(lost) = self.writes.now.lost_since(&self.found) {
            let reason = outcome.unfinished.take().map(|reason| format!("; {reason}")).unwrap_or_default();
            (outcome.unfinished, is_restored) = (Some(format!("{lost} has no backend now{reason}")), false);
        }
        let prefix = if is_restored { "put back as it was found: " } else { "" };
        outcome.state = outcome.unfinished.as_ref().map(|_| format!("{prefix}{}", self.writes.now.describe()));
    }

    /// Returns whether it has reverted the run.
    async fn restore(&mut self) -> anyhow::Result<bool> {
        self.writes.read().await?;
        if self.writes.is_locked_out() || self.writes.may_have_labelled {
            return Ok(false);
        }
        let steps = self.writes.now.undo(&self.found, &self.writes.taken, &self.writes.created);
        for step in &steps {
            self.writes.undo(step).await?;
        }
        Ok(!steps.is_empty())
    }

    /// Also clears what a killed run has left.
    async fn unlock(&mut self) -> anyhow::Result<()> {
        for _ in 0..MAX_EXTRA_WRITES {
            let is_anothers =
                |lock: &crate::migration::plan::Lock| lock.holder != self.executor.id && lock.is_held(Timestamp::now());
            if self.writes.now.lock().as_ref().is_none_or(is_anothers) {
                break;
            }
            match self.writes.unlock().await {
                Err(error) if is_race(&error) => self.writes.read().await?,
                other => other?,
            }
        }
        Ok(())
    }
}

fn is_race(error: &cluster::Error) -> bool {
    error.is_conflict() || error.code() == Some(404)
}

fn is_refusal(error: &cluster::Error) -> bool {
    matches!(error.code(), Some(400 | 403 | 413 | 422))
}
