//! Carrying out plans, one step at a time.

use std::time::{Duration, Instant};

use anyhow::Context as _;
use serde_json::{Value, json};

use super::{Cluster, Error, Query, Resource};
use crate::manifest::Backup;
use crate::model::keys;
use crate::plan::{Awaited, Plan, Snapshot, Step, Whole};

const POLL: Duration = Duration::from_millis(200);
/// A group that needs this many writes beyond its first plan is being written by somebody else.
const MOST_EXTRA_WRITES: usize = 10;

impl Cluster {
    pub async fn snapshot(&self, namespace: &str, name: &str) -> anyhow::Result<Snapshot> {
        let objects = self
            .read_group(namespace, name)
            .await?
            .into_iter()
            .map(|(kind, raw)| Whole::new(kind, serde_json::from_str(raw.get())?));
        let objects = objects
            .collect::<Result<_, _>>()
            .with_context(|| format!("cannot read an object of {namespace}/{name}"))?;
        Ok(Snapshot::new(namespace, name, objects))
    }
}

pub struct Executor<'a> {
    pub cluster: &'a Cluster,
    pub backup: Backup,
    /// How long a controller is waited for.
    pub patience: Duration,
}

impl Executor<'_> {
    /// Reads, plans and takes the first step until none is left, and tells `done` of each. Returns why the job is
    /// unfinished, if it is.
    pub async fn converge(
        &mut self,
        namespace: &str,
        name: &str,
        plan: impl Fn(Snapshot) -> Plan,
        done: impl Fn(&Step),
    ) -> anyhow::Result<Option<String>> {
        let (mut allowance, mut waiting, mut conflict) = (None, None, None::<Error>);
        loop {
            let Plan { steps, undone, .. } = plan(self.cluster.snapshot(namespace, name).await?);
            let Some(step) = steps.first() else { return Ok(undone) };
            let awaited = match step {
                Step::Await(awaited) => Some(*awaited),
                Step::Delete(stored) if stored.metadata("deletionTimestamp").is_string() => Some(Awaited::Finalizers),
                _ => None,
            };
            if let Some(what) = awaited {
                if waiting.get_or_insert_with(Instant::now).elapsed() > self.patience {
                    return Ok(Some(format!(
                        "gave up waiting for {what} after {} s: {}",
                        self.patience.as_secs(),
                        what.advice()
                    )));
                }
                tokio::time::sleep(POLL).await;
                continue;
            }
            let left = allowance.get_or_insert(steps.len() + MOST_EXTRA_WRITES);
            if *left == 0 {
                return Ok(Some(
                    conflict.map_or_else(
                        || "something else keeps changing these objects".into(),
                        |error| error.to_string(),
                    ),
                ));
            }
            (*left, waiting) = (*left - 1, None);
            if let Some(stored) = step.overwrites() {
                self.backup.save(&stored.value)?;
            }
            match self.take(namespace, step).await {
                Ok(()) => done(step),
                Err(error) if error.is_conflict() || error.code == Some(404) => conflict = Some(error),
                // A refusal is about this object, so the other Services can still be done.
                Err(error) if matches!(error.code, Some(400 | 403 | 422)) => return Ok(Some(error.to_string())),
                Err(error) => return Err(error.into()),
            }
        }
    }

    async fn take(&self, namespace: &str, step: &Step) -> Result<(), Error> {
        let query = |object: &Whole| -> Query {
            Resource::from(object.record.kind()).within(Some(namespace)).named(object.name())
        };
        let preconditions = |stored: &Whole| json!({"uid": stored.metadata("uid"), "resourceVersion": stored.metadata("resourceVersion")});
        let patch = async |stored: &Whole, mut patch: Value| {
            json_patch::merge(&mut patch, &json!({"metadata": preconditions(stored)}));
            self.cluster.patch(&query(stored), &patch).await.map(drop)
        };
        match step {
            Step::CreateSlice(slice) => self.cluster.create(&query(slice), &slice.value).await,
            Step::UpdateSlice { stored, patch: content } => patch(stored, content.clone()).await,
            Step::SetSkipMirror { stored, value } => {
                patch(stored, json!({"metadata": {"labels": {keys::SKIP_MIRROR: value.to_string()}}})).await
            }
            Step::Delete(stored) => {
                self.cluster.delete(&query(stored), stored.metadata("uid"), stored.metadata("resourceVersion")).await
            }
            Step::Await(_) => Ok(()),
        }
    }
}
