//! What a rule has to say, and how much weight it is given.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::text::printable;
use super::{Kind, RuleId, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Action {
    Warn,
    Deny,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Mode {
    #[default]
    Enforce,
    /// Never deny.
    Warn,
    /// Annotations, metrics and logs only.
    Audit,
    Off,
}

impl Mode {
    /// Whether the writer hears from us.
    pub fn speaks(self) -> bool {
        matches!(self, Self::Enforce | Self::Warn)
    }
}

/// What a finding rests on, and so how a cache that lags could make it wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Basis {
    /// The written object alone.
    Write,
    /// Other objects.
    Presence,
    /// Some object not being there.
    Absence,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Place {
    pub file: Arc<str>,
    pub line: usize,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", printable(&self.file), self.line)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub rule: RuleId,
    pub action: Action,
    pub kind: Kind,
    pub namespace: Text,
    pub name: Text,
    /// What will happen.
    pub message: String,
    /// What to do. A command, if there is one, comes last.
    pub fix: String,
    /// Where it is in a manifest.
    #[serde(flatten)]
    pub place: Option<Place>,
    /// What to do if the write is refused, where `fix` takes it as made.
    #[serde(skip)]
    pub instead: Option<&'static str>,
    /// The Service whose group it was found in, or empty for a slice that belongs to none.
    #[serde(skip)]
    pub service: Text,
    #[serde(skip)]
    pub basis: Basis,
    /// The rule holds that this case must not be refused, whatever the configuration says.
    #[serde(skip)]
    pub advisory: bool,
    /// It is a warning only because of the mode.
    #[serde(skip)]
    pub would_deny: bool,
}

impl Finding {
    pub fn needs_confirming(&self) -> bool {
        match self.action {
            Action::Deny => self.basis > Basis::Write,
            Action::Warn => self.basis == Basis::Absence,
        }
    }

    /// Findings are the same if they have the same rule, kind and object name.
    pub fn identity(&self) -> (RuleId, Kind, &Text) {
        (self.rule, self.kind, &self.name)
    }

    pub fn resting_on(self, basis: Basis) -> Self {
        Self { basis, ..self }
    }

    pub fn if_refused(self, instead: &'static str) -> Self {
        Self { instead: Some(instead), ..self }
    }

    pub fn advisory_if(self, advisory: bool) -> Self {
        Self { advisory, ..self }
    }
}
