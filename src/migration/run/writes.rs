//! The writes of one job, and its picture of the group.
//!
//! A precondition covers only the written object, yet one run may switch the mirror off because our slices serve while
//! another deletes those because the mirror serves. The lock keeps them apart unless one stalls for longer than it
//! lasts. So each also writes, with a precondition, the object that it relies on, and one of the two gets a conflict:
//!
//! - before it deletes one of our slices, a run renews the lock on the Endpoints;
//! - before it ends the mirror, a run writes each of our slices, unless it has done so since it read the Endpoints.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::Executor;
use crate::cluster::{Error, Query, Resource};
use crate::migration::plan::{FullObject, Lock, Snapshot, Step};
use crate::model::text::shown;
use crate::model::{Text, keys};

#[expect(clippy::struct_excessive_bools, reason = "independent facts about a job")]
pub struct JobWrites<'a> {
    executor: &'a Executor<'a>,
    /// The last read, with the answers to the writes since.
    pub now: Snapshot,
    /// No write has been sent since the last read.
    pub is_fresh: bool,
    /// `now` is out of date, as the answer to a delete does not show what is left.
    pub has_deleted: bool,
    pub has_written: bool,
    /// A write of the label got no clear answer, so it may be stored yet.
    pub may_have_labelled: bool,
    pub taken: Vec<Step>,
    /// The slices that this job made, in the last version that only it had written.
    pub created: Vec<FullObject>,
    pub notes: Vec<String>,
    written_since_read: Vec<Text>,
    /// The step whose write got no clear answer. It counts as taken once a read shows it.
    unconfirmed: Option<Step>,
}

impl<'a> JobWrites<'a> {
    pub fn new(executor: &'a Executor<'a>, now: Snapshot) -> Self {
        Self {
            executor,
            now,
            is_fresh: true,
            has_deleted: false,
            has_written: false,
            may_have_labelled: false,
            taken: Vec::new(),
            created: Vec::new(),
            notes: Vec::new(),
            written_since_read: Vec::new(),
            unconfirmed: None,
        }
    }

    pub async fn read(&mut self) -> anyhow::Result<()> {
        let group = &self.now.forecast.stored;
        self.now = self.executor.read(&group.namespace, &group.name).await?;
        (self.is_fresh, self.has_deleted, self.written_since_read) = (true, false, Vec::new());
        self.taken.extend(self.unconfirmed.take_if(|step| self.now.shows(step)));
        Ok(())
    }

    pub fn is_locked_out(&self) -> bool {
        self.now.lock().is_some_and(|lock| lock.holder != self.executor.id && lock.is_held(Timestamp::now()))
    }

    pub fn holds_lock(&self) -> bool {
        self.now.lock().is_some_and(|lock| lock.holder == self.executor.id && !lock.needs_renewal(Timestamp::now()))
    }

    pub async fn lock(&mut self) -> Result<(), Error> {
        self.set_lock(Some(self.new_lock())).await
    }

    pub async fn unlock(&mut self) -> Result<(), Error> {
        self.set_lock(None).await
    }

    pub async fn take(&mut self, step: &Step) -> Result<(), Error> {
        for slice in self.now.relied_on(step).cloned().collect::<Vec<_>>() {
            if !self.written_since_read.iter().any(|name| name == slice.name()) {
                self.patch(&slice, annotation(keys::CONFIRMED_AT, Some(Timestamp::now().to_string()))).await?;
            }
        }
        let written = self.write(step).await;
        match self.record(step, written)? {
            Some(slice) => self.release_fields(&slice).await,
            None => Ok(()),
        }
    }

    /// Returns the slice, if the step writes one.
    async fn write(&mut self, step: &Step) -> Result<Option<FullObject>, Error> {
        Ok(match step {
            Step::CreateSlice(slice) => {
                let answer = self.executor.cluster.create(&self.query(slice), &slice.value).await;
                let slice = self.store(slice, answer)?;
                self.created.push(slice.clone());
                Some(slice)
            }
            Step::UpdateSlice { stored, patch } => Some(self.patch(stored, patch.clone()).await?),
            Step::SetSkipMirror { value, .. } => self.label(*value).await.map(|()| None)?,
            Step::Delete(stored) => {
                if stored.is_migrated() {
                    self.lock().await?;
                }
                self.delete(stored).await.map(|()| None)?
            }
            Step::Await(_) => None,
        })
    }

    fn record<T>(&mut self, step: &Step, written: Result<T, Error>) -> Result<T, Error> {
        match &written {
            Ok(_) => self.taken.push(step.clone()),
            Err(error) if is_unclear(error) => self.unconfirmed = Some(step.clone()),
            Err(_) => {}
        }
        written
    }

    /// A slice that another run relies on has been written since this one made it, so deleting it needs no lock.
    pub async fn undo(&mut self, step: &Step) -> Result<(), Error> {
        let Step::Delete(slice) = step else { return self.take(step).await };
        let deleted = self.delete(slice).await;
        self.record(step, deleted)
    }

    async fn label(&mut self, value: bool) -> Result<(), Error> {
        let Some(endpoints) = self.now.endpoints().cloned() else { return Ok(()) };
        let mut patch = annotation(keys::LOCK, (!value).then(|| self.new_lock()));
        patch["metadata"]["labels"] = json!({keys::SKIP_MIRROR: value.to_string()});
        let written = self.patch(&endpoints, patch).await;
        self.may_have_labelled |= written.as_ref().is_err_and(is_unclear);
        written.map(drop)
    }

    async fn release_fields(&mut self, slice: &FullObject) -> Result<(), Error> {
        match self.patch(slice, json!({"metadata": {"managedFields": slice.managed_fields_released()}})).await {
            Err(error) if error.is_forbidden() => self.notes.push(format!(
                "the first server-side apply to slice {} will need --force-conflicts, as you may not patch it",
                shown(slice.name())
            )),
            other => drop(other?),
        }
        Ok(())
    }

    fn new_lock(&self) -> String {
        Lock::new(&self.executor.id, Timestamp::now()).to_string()
    }

    async fn set_lock(&mut self, lock: Option<String>) -> Result<(), Error> {
        let Some(endpoints) = self.now.endpoints().cloned() else { return Ok(()) };
        self.patch(&endpoints, annotation(keys::LOCK, lock)).await.map(drop)
    }

    async fn patch(&mut self, stored: &FullObject, mut patch: Value) -> Result<FullObject, Error> {
        for precondition in ["uid", "resourceVersion"] {
            patch["metadata"][precondition] = stored.metadata(precondition).clone();
        }
        let answer = self.executor.cluster.patch(&self.query(stored), &patch).await;
        let written = self.store(stored, answer)?;
        self.created.iter_mut().filter(|own| *own == stored).for_each(|own| own.clone_from(&written));
        Ok(written)
    }

    async fn delete(&mut self, stored: &FullObject) -> Result<(), Error> {
        let (uid, version) = (stored.metadata("uid"), stored.metadata("resourceVersion"));
        let answer = self.executor.cluster.delete(&self.query(stored), uid, version).await;
        self.has_deleted = true;
        self.note(answer)
    }

    fn store(&mut self, object: &FullObject, answer: Result<Value, Error>) -> Result<FullObject, Error> {
        let written = FullObject::new(object.record.kind(), self.note(answer)?)
            .map_err(|error| Error::unreadable(&format!("read {}", self.query(object)), error))?;
        self.written_since_read.extend(written.record.as_slice().map(|slice| slice.meta.name.clone()));
        self.now = self.now.with(written.clone());
        Ok(written)
    }

    fn note<T>(&mut self, answer: Result<T, Error>) -> Result<T, Error> {
        self.is_fresh = false;
        self.has_written |= answer.as_ref().err().is_none_or(is_unclear);
        answer
    }

    fn query(&self, object: &FullObject) -> Query {
        Resource::from(object.record.kind()).within(Some(&self.now.forecast.stored.namespace)).named(object.name())
    }
}

/// Whether the write may have been stored all the same.
fn is_unclear(error: &Error) -> bool {
    error.code().is_none_or(|code| code >= 500)
}

/// `None` removes it.
fn annotation(key: &str, value: Option<String>) -> Value {
    json!({"metadata": {"annotations": {key: Value::from(value)}}})
}
