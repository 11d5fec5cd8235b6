//! The vocabulary: compact records of API objects, the group that they form, writes and findings.

mod backend;
mod breaks;
mod environment;
mod finding;
mod fix;
mod full_object;
mod gap;
mod group;
pub mod keys;
mod kind;
mod labels;
mod links;
mod meta;
mod neighbour;
mod object;
pub mod probe;
mod reference;
mod routing;
mod rule_id;
mod service;
mod subject;
pub mod text;
mod uid;
pub mod wire;
mod write;
mod writer;

pub use backend::{AddressType, Backend, Digest, Family, Health, Port, Protocol, ProxyLabels, ShortDigest, listed_in};
pub use breaks::{Break, Breaks, BrokenLink, EventId};
pub use environment::{Controllers, Environment, KubernetesVersion, Proxy};
pub use finding::{Action, Decision, Evidence, Finding, Mode, Place, Severity, Strength, Violation};
pub use fix::{Advice, Command, Fix, Remedy};
pub use gap::{Gap, Unread};
pub use group::{ClusterIpOwner, Group};
pub use kind::{Api, Kind, Purpose, Reach, Shape, kind_names};
pub use labels::{Anchor, LabelSelector, LabelSet, Labels};
pub use links::{Candidate, PodsRead, Referral, ServiceLinks};
pub use neighbour::{Activity, Detail, Hold, Neighbour, Pod, Prometheus, Template, Trouble, stem};
pub use object::{Endpoints, LeaderLock, Link, Manager, Object, Owner, SkipMirror, Slice, Subset};
pub use reference::{Fit, PortSet, Reads, Reference, Selected, Target, WantedPort};
pub use routing::{Grant, IngressController, Permission};
pub use rule_id::{RuleId, RuleSet};
pub use service::{Policy, Service, ServicePort, TargetPort};
pub use subject::{Fact, Facts, Field, Key, ServiceKey, Subject};
pub use uid::Uid;
pub use write::{Version, Write};
pub use writer::{Deployer, Tool, Tracker, Writer, release_of};

pub use self::full_object::FullObject;
pub use self::meta::Meta;

/// A string that keeps up to 24 bytes inline, which is enough for most names.
pub type Text = compact_str::CompactString;
