//! The vocabulary: compact records of API objects, the group that they form, writes and findings.

mod backend;
mod environment;
mod finding;
mod fix;
mod group;
pub mod keys;
mod kind;
mod labels;
mod neighbour;
mod object;
mod path;
mod reference;
mod rule_id;
mod service;
mod subject;
pub mod text;
mod uid;
pub mod wire;
mod write;
mod writer;

pub use backend::{AddressType, Backend, Digest, Family, Health, Port, Protocol, ProxyLabels};
pub use environment::{Controllers, Environment, KubernetesVersion, Proxy};
pub use finding::{Action, Basis, Decision, Finding, Mode, Place, Severity, Violation};
pub use fix::{Advice, Command, Fix, Remedy};
pub use group::Group;
pub use kind::{Api, Kind, KindSet, Purpose, Reach};
pub use labels::{LabelSelector, LabelSet, Labels};
pub use neighbour::{Activity, Detail, Neighbour, Pod, Prometheus, Template, UnknownFields, stem};
pub use object::{Endpoints, LeaderLock, Link, Manager, Meta, Object, Owner, SkipMirror, Slice, Subset};
pub use path::{Candidate, Path, PodsRead, Referral};
pub use reference::{Reads, Reference, Selected, Target, WantedPort};
pub use rule_id::{RuleId, RuleSet};
pub use service::{Policy, Service, ServicePort, TargetPort};
pub use subject::{Fact, Facts, Field, Key, Subject};
pub use uid::Uid;
pub use write::{Version, Write};
pub use writer::{Tracker, Writer, release_of};

/// A string that keeps up to 24 bytes inline, which is enough for most names.
pub type Text = compact_str::CompactString;
