//! What `repair`, `migrate` and `cleanup` share.
//!
//! A run plans for every Service, checks its permissions and writes the backup. Only then does it start a job for each,
//! several at once. A job reads its group live and plans again, so the first plan may be out of date.

mod backup;
mod job;
mod permissions;
mod select;
mod snapshots;
mod waits;
mod writes;

use std::cell::RefCell;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::{StreamExt as _, stream};
use jiff::Timestamp;

use self::backup::Backup;
use self::permissions::Permissions;
use self::snapshots::GroupReader;
use self::waits::Waits;
use crate::cluster::{Cluster, Selection};
use crate::config::Config;
use crate::migration::plan::{Dependents, Outcome, Outcomes, Plan, Snapshot, Step, StepSummary};
use crate::model::{Environment, ServiceKey};

const SERVICES_AT_ONCE: usize = 32;

/// Hears how a run is getting on.
pub trait Progress {
    fn note(&self, text: &str);
    /// The backup is written, and work starts on this many Services.
    fn starting(&self, services: usize, backup: Option<&std::path::Path>);
    fn job_ended(&self);
    fn outcome(&self, outcome: &Outcome);
    /// Whether the user has asked for the run to stop.
    fn is_interrupted(&self) -> bool;
}

pub struct Run<'a> {
    pub cluster: &'a Cluster,
    pub selection: &'a Selection,
    pub config: &'a Config,
    pub environment: Environment,
    pub apply: bool,
    pub dependents: Dependents,
    pub backup: Option<PathBuf>,
    /// For each wait.
    pub timeout: Duration,
    pub progress: &'a dyn Progress,
}

/// How a run ended.
#[derive(Default)]
pub struct Ending {
    pub outcomes: Outcomes,
    /// It was stopped by an error, and not by what it found.
    pub has_failed: bool,
}

pub(super) struct Executor<'a> {
    cluster: &'a Cluster,
    run: &'a Run<'a>,
    /// Names this run in a lock.
    id: String,
    planner: &'a dyn Fn(&Snapshot) -> Plan,
    groups: GroupReader<'a>,
    backup: RefCell<Backup>,
    waits: Waits<'a>,
    ending: RefCell<Ending>,
}

impl<'a> Executor<'a> {
    pub fn new(run: &'a Run<'a>, planner: &'a dyn Fn(&Snapshot) -> Plan) -> Self {
        Self {
            cluster: run.cluster,
            run,
            id: format!("sliceguard-{}-{}", std::process::id(), Timestamp::now().as_microsecond()),
            planner,
            groups: GroupReader::new(run.cluster),
            backup: RefCell::new(Backup::new(run.backup.clone())),
            waits: Waits::new(run.cluster, run.timeout),
            ending: RefCell::default(),
        }
    }

    /// Live.
    pub async fn read(&self, namespace: &str, name: &str) -> anyhow::Result<Snapshot> {
        self.groups.read(namespace, name, self.run.environment).await
    }

    fn plan(&self, snapshot: &mut Snapshot) -> Plan {
        snapshot.endpoints_need = self.run.dependents.need(&snapshot.forecast.stored);
        (self.planner)(snapshot)
    }

    /// Plans for each Service, and writes nothing to the cluster. Returns those to work on.
    pub async fn prepare(&self, services: Vec<ServiceKey>) -> anyhow::Result<Vec<ServiceKey>> {
        let (mut permissions, mut overwritten, mut jobs) = (Permissions::default(), Vec::new(), Vec::new());
        let groups = self.run.read_groups(&services).await?;
        for key in services {
            let mut snapshot = groups.snapshot(&key, self.run.environment)?;
            let plan = self.plan(&mut snapshot);
            let mut outcome = Outcome { namespace: key.0.clone(), name: key.1.clone(), ..Outcome::default() };
            // Under a lock, the group is about to change.
            if !self.run.apply || plan.steps.is_empty() && snapshot.lock().is_none() {
                outcome.steps = plan.steps.iter().map(StepSummary::from).collect();
                outcome.notes.clone_from(&plan.notes);
                self.record(Outcome { unfinished: plan.unfinished, ..outcome });
            } else if let Some(missing) = permissions.missing(self.cluster, &snapshot, &plan).await? {
                self.record(Outcome { unfinished: Some(missing), ..outcome });
            } else {
                overwritten.extend(
                    plan.steps
                        .iter()
                        .filter_map(Step::overwrites)
                        .map(|it| (it.record.as_slice().is_none(), it.value.to_string())),
                );
                jobs.push(key);
            }
        }
        if !jobs.is_empty() {
            let mut backup = self.backup.borrow_mut();
            // kubectl applies it in order, and a slice has to be there before the label that ends the mirror.
            overwritten.sort_by_key(|(is_endpoints, _)| *is_endpoints);
            backup.save(overwritten.iter().flat_map(|(_, text)| text.parse()))?;
            self.run.progress.starting(jobs.len(), backup.path());
        }
        Ok(jobs)
    }

    /// Starts no further job once the run is stopped, and lets those under way end.
    pub async fn work_on(&self, services: &[ServiceKey]) {
        let jobs = stream::iter(services).for_each_concurrent(SERVICES_AT_ONCE, async |(namespace, name)| {
            if self.run.progress.is_interrupted() {
                self.stop("interrupted; run the command again for the Services that were not started".into());
            }
            if self.is_stopped() {
                return;
            }
            let mut outcome = Outcome { namespace: namespace.clone(), name: name.clone(), ..Outcome::default() };
            if let Err(error) = job::run(self, &mut outcome).await {
                outcome.unfinished.get_or_insert_with(|| format!("{error:#}"));
                self.fail(&error);
            }
            self.run.progress.job_ended();
            self.record(outcome);
        });
        tokio::select! {
            biased;
            () = jobs => {}
            () = async { self.waits.watch_mirrors(self.run.selection.namespace.as_deref()).await } => {}
        }
    }

    fn record(&self, outcome: Outcome) {
        if !outcome.steps.is_empty() || outcome.unfinished.is_some() {
            self.run.progress.outcome(&outcome);
            self.ending.borrow_mut().outcomes.services.push(outcome);
        }
    }

    pub fn is_stopped(&self) -> bool {
        self.ending.borrow().outcomes.stopped.is_some()
    }

    pub fn stop(&self, reason: String) {
        self.ending.borrow_mut().outcomes.stopped.get_or_insert(reason);
    }

    pub fn fail(&self, error: &anyhow::Error) {
        self.stop(format!("{error:#}"));
        self.ending.borrow_mut().has_failed = true;
    }

    /// Whether any job has deleted anything.
    pub fn has_deleted(&self) -> bool {
        let ending = self.ending.borrow();
        ending.outcomes.services.iter().flat_map(|it| &it.steps).any(|step| step.action == "delete")
    }

    pub fn end(self) -> Ending {
        let mut ending = self.ending.into_inner();
        ending.outcomes.applied = self.run.apply;
        ending.outcomes.backup = self.backup.borrow().path().map(Into::into);
        ending.outcomes.services.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
        ending
    }

    pub async fn complete(self, services: Vec<ServiceKey>) -> anyhow::Result<Ending> {
        self.work_on(&self.prepare(services).await?).await;
        Ok(self.end())
    }
}
