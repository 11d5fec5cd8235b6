//! One admission request, and the answer to it.

use super::Docket;
use crate::config::Config;
use crate::index::Index;
use crate::model::{Action, Basis, Finding, Mode, Text, Write};

#[derive(Clone, Debug)]
pub struct Request {
    pub namespace: Text,
    pub write: Write,
    pub dry_run: bool,
}

/// Why a write was admitted without being judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unchecked {
    #[error("its cache is out of contact with the API server")]
    NoContact,
    #[error("it cannot read the object")]
    UnreadableObject,
    #[error("it cannot read another object of this Service")]
    UnreadableGroup,
    #[error("it is busy with other very large Services")]
    Busy,
    #[error("of an internal error")]
    Panic,
}

#[derive(Clone, Debug, Default)]
pub struct Verdict {
    pub findings: Vec<Finding>,
}

impl Verdict {
    pub fn denies(&self) -> bool {
        self.findings.iter().any(|finding| finding.action == Action::Deny)
    }

    /// Whether it must be checked against a live read before it is given.
    pub fn needs_confirming(&self) -> bool {
        self.findings.iter().any(Finding::needs_confirming)
    }

    /// What may be said when the live read has failed.
    pub fn unconfirmed(mut self) -> Self {
        self.findings.retain(|finding| finding.action == Action::Deny || !finding.needs_confirming());
        self.demote_where_resting_on_others();
        self
    }

    fn demote_where_resting_on_others(&mut self) {
        for finding in self.findings.iter_mut().filter(|finding| finding.basis > Basis::Write) {
            finding.action = Action::Warn;
        }
    }
}

impl Request {
    pub fn related(&self, index: &Index) -> Vec<&str> {
        super::related(index, &self.namespace, &self.write)
    }

    pub fn docket(&self, index: &Index) -> Result<Docket<'_>, Unchecked> {
        if index.has_unreadable(&self.namespace)
            && self.related(index).iter().any(|name| index.is_unreadable(&self.namespace, name))
        {
            return Err(Unchecked::UnreadableGroup);
        }
        Ok(super::docket(index, &self.namespace, std::slice::from_ref(&self.write)))
    }

    pub fn verdict(&self, docket: Docket<'_>, config: &Config, mode: Mode) -> Verdict {
        let mut verdict = Verdict { findings: docket.judge(config, mode) };
        if self.dry_run {
            // A dry run has stored none of the objects that come before this one.
            verdict.demote_where_resting_on_others();
        }
        verdict
    }
}
