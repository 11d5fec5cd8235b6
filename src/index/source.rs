//! What the index is filled from, and with.

use std::sync::Arc;

use strum::VariantArray as _;

use crate::model::{Gap, Kind, Mode, Object, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Objects(Kind),
    Namespaces,
}

impl Source {
    pub const COUNT: usize = Kind::VARIANTS.len() + 1;

    pub fn watched() -> impl Iterator<Item = Self> {
        Kind::all().filter(|kind| kind.is_judged()).map(Self::Objects).chain([Self::Namespaces])
    }

    /// Whether nothing can be judged without it. The others may be missing or forbidden.
    pub fn is_required(self) -> bool {
        if let Self::Objects(kind) = self { kind.is_member() } else { true }
    }

    pub fn position(self) -> usize {
        if let Self::Objects(kind) = self { kind as usize } else { Self::COUNT - 1 }
    }

    pub fn name(self) -> &'static str {
        if let Self::Objects(kind) = self { kind.unique_name() } else { "Namespace" }
    }
}

/// One item of a list or a watch.
#[derive(Clone, Debug)]
pub struct Item {
    /// For a Namespace, its name.
    pub namespace: Text,
    pub name: Text,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub enum Content {
    Object(Object),
    Namespace(Option<Mode>),
    /// A member of a group that could not be read.
    Unreadable {
        kind: Kind,
        service: Text,
        gap: Arc<Gap>,
    },
}

impl Content {
    pub fn source(&self) -> Source {
        match self {
            Self::Object(object) => Source::Objects(object.kind()),
            Self::Unreadable { kind, .. } => Source::Objects(*kind),
            Self::Namespace(_) => Source::Namespaces,
        }
    }
}
