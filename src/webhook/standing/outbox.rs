//! The Events that are yet to be written. Each has one task, so a finding that ends takes its own Event back.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use super::queue::{Lane, Priority, WorkQueue};
use crate::model::{Breaks, EventId, Finding};

#[derive(Debug)]
pub enum Task {
    Warn { finding: Box<Finding>, breaks: Breaks },
    Resolve,
}

#[derive(Debug, Default)]
pub struct Outbox {
    tasks: BTreeMap<EventId, (Priority, Arc<Task>)>,
    queue: WorkQueue<EventId>,
    /// Those that have failed take turns, when there is nothing else to write.
    failed: VecDeque<EventId>,
    under_way: BTreeSet<EventId>,
}

impl Outbox {
    pub fn put(&mut self, id: EventId, priority: Priority, task: Task) {
        self.queue.push(priority, id.clone());
        self.tasks.insert(id, (priority, task.into()));
    }

    pub fn withdraw(&mut self, id: &EventId) {
        self.tasks.remove(id);
    }

    pub fn take(&mut self, lane: Lane) -> Option<(EventId, Priority, Arc<Task>)> {
        let next = || {
            self.queue.pop(lane).map(|(_, id)| id).or_else(|| (lane == Lane::Any).then(|| self.failed.pop_front())?)
        };
        std::iter::from_fn(next).find_map(|id| {
            let (priority, task) = self.tasks.get(&id).filter(|_| self.under_way.insert(id.clone()))?;
            Some((id, *priority, Arc::clone(task)))
        })
    }

    pub fn finish(&mut self, id: EventId, task: &Arc<Task>, is_done: bool) {
        self.under_way.remove(&id);
        match self.tasks.get(&id) {
            Some((_, latest)) if is_done && Arc::ptr_eq(latest, task) => self.withdraw(&id),
            Some((priority, _)) if is_done => self.queue.push(*priority, id),
            Some(_) => self.failed.push_back(id),
            None => {}
        }
    }
}
