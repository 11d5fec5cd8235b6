//! The vocabulary: compact records of the three kinds, the group that they form, writes and findings.

mod backend;
mod finding;
mod group;
pub mod keys;
mod object;
mod rule_id;
pub mod text;
mod uid;
pub mod wire;
mod write;

pub use backend::{AddressType, Backend, Family, Port, Protocol};
pub use finding::{Action, Basis, Finding, Mode, Place};
pub use group::Group;
pub use object::{Endpoints, Kind, Link, Lock, Manager, Meta, Object, Owner, Service, SkipMirror, Slice, Subset};
pub use rule_id::{RuleId, RuleSet};
pub use uid::Uid;
pub use write::{Labels, Version, Write};

/// A string that keeps up to 24 bytes inline, which is enough for most names.
pub type Text = compact_str::CompactString;
