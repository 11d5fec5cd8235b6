//! What a rule has found, and what is done about it.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use compact_str::ToCompactString as _;
use serde::{Deserialize, Serialize, Serializer};

use super::text::printable;
use super::{Fact, Facts, Fix, Key, Kind, RuleId, Subject, Text};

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

/// What a violation means for traffic, whatever is done about it.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    /// Deprecation and hygiene.
    Info,
    /// Traffic is fine until the next ordinary event.
    Warning,
    /// Requests fail, or reach a backend that nobody maintains.
    Critical,
}

impl Severity {
    pub fn critical_if(harms_traffic: bool) -> Self {
        if harms_traffic { Self::Critical } else { Self::Warning }
    }
}

/// What a violation rests on, and so how a cache that lags could make it wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evidence {
    /// The written object alone.
    Write,
    /// Other objects.
    Presence,
    /// Some object not being there.
    Absence,
}

/// How much a violation shows by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strength {
    Strong,
    /// Many working Services look like this. Unless a change is known to have caused it, it has this severity, or with
    /// `None` is not shown.
    Weak(Option<Severity>),
}

/// What a rule returns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub rule: RuleId,
    pub severity: Severity,
    pub subject: Subject,
    /// That of the Service.
    pub namespace: Text,
    /// The Service whose group it was found in, or empty for a slice that belongs to none.
    pub service: Text,
    /// What will happen. It names the object.
    pub message: String,
    pub fix: Fix,
    pub evidence: Evidence,
    pub facts: Facts,
    pub strength: Strength,
    /// The link worked before the writes. Otherwise it is new, or was broken already.
    pub breaks: bool,
    /// The objects that do not fit together, so that a write to any of them could fix it.
    pub sides: Vec<Key>,
    /// The rule holds that this case must not be denied, whatever the configuration says.
    pub advisory: bool,
}

impl Violation {
    pub fn identity(&self) -> (RuleId, &Subject) {
        (self.rule, &self.subject)
    }

    pub fn object(&self) -> &Key {
        &self.subject.object
    }

    /// Whether `other` says nothing new: it is of the same rule and object, and about no further port.
    pub fn covers(&self, other: &Self) -> bool {
        self.rule == other.rule && self.subject.covers(&other.subject)
    }

    pub fn involves(&self, key: &Key) -> bool {
        self.object() == key || self.sides.contains(key)
    }

    /// Its facts, with those that follow from its evidence.
    pub fn all_facts(&self) -> Facts {
        let facts = if self.evidence == Evidence::Absence {
            self.facts.and(Fact::Absence)
        } else {
            self.facts.without(Fact::Name)
        };
        facts.and_if(self.evidence > Evidence::Write, Fact::OtherObjects)
    }

    pub fn also_resting_on(self, fact: Fact) -> Self {
        Self { facts: self.facts.and(fact), ..self }
    }

    pub fn weak(self, severity: Option<Severity>) -> Self {
        Self { strength: Strength::Weak(severity), ..self }
    }

    pub fn breaking_if(self, breaks: bool) -> Self {
        Self { breaks, ..self }
    }

    /// The fix in words, with its commands.
    pub fn fix_text(&self) -> String {
        self.fix.text(&self.namespace, &self.service)
    }

    pub fn rated(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }

    pub fn resting_on(self, evidence: Evidence) -> Self {
        Self { evidence, ..self }
    }

    pub fn on_ports(mut self, ports: impl IntoIterator<Item = impl fmt::Display>) -> Self {
        self.subject.ports = ports.into_iter().map(|port| port.to_compact_string()).collect();
        self.subject.ports.sort();
        self.subject.ports.dedup();
        self
    }

    pub fn between(mut self, sides: impl IntoIterator<Item = Key>) -> Self {
        self.sides.extend(sides);
        self.sides.sort();
        self.sides.dedup();
        self
    }

    pub fn advisory_if(self, advisory: bool) -> Self {
        Self { advisory, ..self }
    }
}

/// What the engine does about a violation, from the weakest to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Decision {
    Warn,
    /// A warning only because of the mode.
    WouldDeny,
    /// A warning only because this is a dry run.
    DryRunDeny,
    /// A warning only because the live read failed.
    UnconfirmedDeny,
    Deny,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Place {
    pub file: Arc<str>,
    pub line: usize,
    /// The kustomizations that have the finding when they are rendered. Its names and its text are from the first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub overlays: Vec<Arc<str>>,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", printable(&self.file), self.line)
    }
}

/// A violation with its decision.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub violation: Violation,
    pub decision: Decision,
    /// Where it is in a manifest.
    pub place: Option<Place>,
    /// The earlier manifests or the cluster have it too, and no less severely. Only `check` finds that out.
    pub predates_change: bool,
    /// The object that the same release has yet to update, which would end it.
    pub awaits: Option<Box<Key>>,
}

impl Deref for Finding {
    type Target = Violation;

    fn deref(&self) -> &Violation {
        &self.violation
    }
}

impl Finding {
    pub fn new(violation: Violation, decision: Decision) -> Self {
        Self { violation, decision, place: None, predates_change: false, awaits: None }
    }

    pub fn action(&self) -> Action {
        if self.decision == Decision::Deny { Action::Deny } else { Action::Warn }
    }

    /// Whether it is critical, and not known to have been so before the change.
    pub fn is_new_outage(&self) -> bool {
        self.severity == Severity::Critical && !self.predates_change
    }
}

/// The form that `-o json` prints.
impl Serialize for Finding {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Printed<'a> {
            rule: RuleId,
            action: Action,
            severity: Severity,
            kind: Kind,
            namespace: &'a str,
            name: &'a str,
            message: &'a str,
            fix: String,
            #[serde(flatten)]
            place: &'a Option<Place>,
        }

        let Violation { rule, severity, ref message, .. } = self.violation;
        let Key { kind, ref namespace, ref name } = *self.object();
        let (action, fix, place) = (self.action(), self.fix_text(), &self.place);
        Printed { rule, action, severity, kind, namespace, name, message, fix, place }.serialize(output)
    }
}
