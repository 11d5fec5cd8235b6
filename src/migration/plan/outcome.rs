//! What became of plans, as the commands report it.

use std::path::PathBuf;

use serde::Serialize;

use super::Step;
use super::readiness::Readiness;
use crate::model::{Kind, Text};

#[derive(Debug, Default, Serialize)]
pub struct Outcomes {
    pub applied: bool,
    pub backup: Option<PathBuf>,
    /// Those that had anything to do, by namespace and name.
    pub services: Vec<Outcome>,
    /// Why the run ended before its last Service.
    pub stopped: Option<String>,
    /// What kept `cleanup` from starting.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub readiness: Option<Readiness>,
}

impl Outcomes {
    pub fn unfinished(&self) -> usize {
        self.services.iter().filter(|outcome| outcome.unfinished.is_some()).count()
    }
}

#[derive(Debug, Default, Serialize)]
pub struct Outcome {
    pub namespace: Text,
    pub name: Text,
    /// The plan, or with `--apply` the steps that were taken.
    pub steps: Vec<StepSummary>,
    /// Why the job is not finished, and what to do about that.
    #[serde(rename = "undone")]
    pub unfinished: Option<String>,
    /// How a run that wrote and could not finish has left the Service.
    pub state: Option<String>,
    pub notes: Vec<String>,
}

#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct StepSummary {
    pub action: &'static str,
    /// `None` for a wait.
    pub kind: Option<Kind>,
    pub name: Option<Text>,
    pub description: String,
}

impl From<&Step> for StepSummary {
    fn from(step: &Step) -> Self {
        let (action, object) = match step {
            Step::CreateSlice(slice) => ("create", Some(slice)),
            Step::UpdateSlice { stored, .. } => ("update", Some(stored)),
            Step::SetSkipMirror { stored, .. } => ("label", Some(stored)),
            Step::Delete(stored) => ("delete", Some(stored)),
            Step::Await(_) => ("wait", None),
        };
        let (kind, name) = object.map(|object| (object.record.kind(), object.name().into())).unzip();
        Self { action, kind, name, description: step.to_string() }
    }
}
