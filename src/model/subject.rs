//! What a violation is about, and what it rests on.

use std::fmt;

use smallvec::SmallVec;

use super::text::shown;
use super::{Kind, Text};

/// Names one object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub kind: Kind,
    /// Empty for a kind that has none.
    pub namespace: Text,
    pub name: Text,
}

/// A namespace, and the name of a Service that need not exist. What belongs to no Service has the empty name.
pub type ServiceKey = (Text, Text);

impl Key {
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        Self { kind, namespace: namespace.into(), name: name.into() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}{}", self.kind, shown(&self.namespace), shown(&self.name))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Subject {
    pub object: Key,
    /// Sorted. Empty if it is about the whole object.
    pub ports: SmallVec<[Text; 1]>,
    pub field: Field,
}

impl Subject {
    /// Whether a violation about `other` says nothing beyond one about this.
    pub fn covers(&self, other: &Self) -> bool {
        let has_ports =
            || !other.ports.is_empty() && other.ports.iter().all(|port| self.ports.binary_search(port).is_ok());
        self.object == other.object && (self.ports.is_empty() || has_ports())
    }
}

/// The part of a manifest to look at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Field {
    Name,
    Kind,
    Metadata,
    Label(&'static str),
    Owners,
    /// What ties the object to a Service, or a Service to its pods.
    Link,
    Ports,
    Addresses,
}

/// Something that has to be known for a violation to hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fact {
    /// That two lists have the same addresses on the same ports.
    SameBackends,
    /// That the Service has no Endpoints and no slice with an address.
    NoBackends,
    Family,
    PortNumber,
    /// Or its protocol.
    PortName,
    TargetPort,
    SkipMirror,
    /// That no object goes by some name.
    Name,
    /// The selector, and the workloads and pods that it takes.
    Selection,
    /// That nothing else in the namespace makes such pods: no Job, no operator and no label set at run time.
    OtherPods,
    /// The ports that the selected pods declare or probe.
    ContainerPorts,
    /// That nothing else, such as a chart, makes the Service or the pods that seem to be missing.
    NoOtherSource,
    /// What the Service's pods say of themselves. Only the text rests on it, since the slices decide.
    PodStatus,
    /// That the Service is not merely waiting for its first ready pod.
    PastStartUp,
    /// Which Service and port a referrer needs.
    References,
    /// That no ReferenceGrant allows a reference.
    Grants,
    /// Who reads the Service's Endpoints.
    Readers,
    /// Anything but the written object. It follows from the violation's evidence, as the next does.
    OtherObjects,
    /// That some object is not there.
    Absence,
    /// That a controller has had time to do its work.
    ControllerDone,
    /// Which proxy the cluster has.
    Proxy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Facts(u32);

impl Facts {
    pub const fn of(facts: &[Fact]) -> Self {
        match facts {
            [] => Self(0),
            [first, rest @ ..] => Self::of(rest).and(*first),
        }
    }

    pub const fn and(self, fact: Fact) -> Self {
        Self(self.0 | 1 << fact as u32)
    }

    pub fn and_if(self, holds: bool, fact: Fact) -> Self {
        if holds { self.and(fact) } else { self }
    }

    pub fn without(self, fact: Fact) -> Self {
        Self(self.0 & !(1 << fact as u32))
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn has(self, fact: Fact) -> bool {
        self.0 & 1 << fact as u32 != 0
    }
}
