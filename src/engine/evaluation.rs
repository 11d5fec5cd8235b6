//! What the engine answers.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::run;
use crate::model::{Decision, Finding, Gap};

#[derive(Clone, Debug, Default)]
pub struct Evaluation {
    /// Ordered by rule and subject.
    pub findings: Vec<Finding>,
    /// There may be more to find, for these reasons.
    pub gaps: BTreeSet<Arc<Gap>>,
    /// The weak violations that no known change has caused, as they would be if one had.
    pub weak: Vec<Finding>,
    /// What is so, and is not to be shown at present, as when another finding says more.
    pub withheld: Vec<Finding>,
    /// What would have been found but for the gaps.
    pub held_back: Vec<Finding>,
}

impl Evaluation {
    pub fn withhold(&mut self, picks: impl Fn(&Finding) -> bool) {
        self.withheld.extend(self.findings.extract_if(.., |it| picks(it)));
    }

    pub fn denies(&self) -> bool {
        self.findings.iter().any(|finding| finding.decision == Decision::Deny)
    }
}

impl From<Gap> for Evaluation {
    fn from(gap: Gap) -> Self {
        Self { gaps: [gap.into()].into(), ..Self::default() }
    }
}

/// Those of several Services. A monitor or a slice that concerns two of them is reported once.
impl FromIterator<Self> for Evaluation {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        let mut parts = parts.into_iter();
        let mut all = parts.next().unwrap_or_default();
        for mut part in parts {
            all.findings.append(&mut part.findings);
            all.gaps.extend(part.gaps);
            all.weak.append(&mut part.weak);
            all.withheld.append(&mut part.withheld);
            all.held_back.append(&mut part.held_back);
        }
        run::order(&mut all.findings);
        all
    }
}
