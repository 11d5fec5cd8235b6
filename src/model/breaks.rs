//! The one fact that is remembered: that a change broke a link. Our own Event is its record.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use uuid::Uuid;

use super::{Key, LabelSet, RuleId, Severity, Text, Uid, Violation};

/// A "probably" that nobody has fixed by then was no outage.
const REMEMBERED_FOR: SignedDuration = SignedDuration::from_hours(24);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Break {
    pub at: Timestamp,
    /// That of the finding about the change.
    pub severity: Severity,
    /// What the Service selected until then, if that is what changed.
    pub former_selector: Option<LabelSet>,
}

impl Break {
    pub fn has_lapsed(&self, now: Timestamp) -> bool {
        now.duration_since(self.at) >= REMEMBERED_FOR
    }
}

/// A violation, on one of its ports or, with an empty name, as a whole.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BrokenLink {
    pub rule: RuleId,
    pub object: Key,
    pub port: Text,
}

impl Violation {
    pub fn links(&self) -> impl Iterator<Item = BrokenLink> {
        let ports = self.subject.ports.iter().cloned().chain(self.subject.ports.is_empty().then(Text::default));
        ports.map(|port| BrokenLink { rule: self.rule, object: self.object().clone(), port })
    }
}

pub type Breaks = BTreeMap<BrokenLink, Break>;

/// Names the Event of a finding. Every replica and every command comes to the same name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct EventId {
    pub rule: RuleId,
    /// That of the finding.
    pub object: Key,
    pub service: Text,
    /// The Service, or the finding's object if there is no Service.
    pub regarding: Key,
    pub uid: Option<Uid>,
}

impl EventId {
    /// The Events of an object with no namespace have to be in `default`.
    pub fn namespace(&self) -> &str {
        if self.regarding.namespace.is_empty() { "default" } else { &self.regarding.namespace }
    }

    /// Stored Events are found by this, so it must never change.
    pub fn name(&self) -> String {
        let (uid, Key { kind, namespace, name }) = (self.uid.map(|uid| uid.to_string()), &self.object);
        let identity =
            format!("{} {} {namespace} {name} {}", uid.unwrap_or_default(), kind.unique_name(), self.service);
        format!("sliceguard.{}.{}", self.rule, Uuid::new_v5(&Uuid::NAMESPACE_OID, identity.as_bytes()).simple())
    }
}
