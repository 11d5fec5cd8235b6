//! What could not be read, and which findings that puts in doubt.

use std::fmt;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::text::printable;
use super::{Facts, Key, Kind, Violation};

/// This is the one way to say "not known". Every front end prints its gaps beside its findings.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gap {
    pub unread: Unread,
    /// A clause. For a kind it follows the kind's name, as in "may not be listed".
    pub reason: String,
    /// A violation that rests on any of these is held back.
    pub doubts: Facts,
    /// If set, only a violation that involves this object is.
    pub only_about: Option<Key>,
    /// It is ordinary, as a variable in a manifest is, so it is printed only if it holds a finding back.
    pub is_ordinary: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unread {
    /// Every object of the kind.
    Kind(Kind),
    Object(Key),
    /// A file or a kustomization, and perhaps a line of it.
    File(Arc<str>, Option<usize>),
    /// Whatever one evaluation needed.
    Everything,
}

impl Gap {
    /// One that holds nothing back.
    pub fn new(unread: Unread, reason: impl Into<String>) -> Self {
        Self { unread, reason: reason.into(), doubts: Facts::default(), only_about: None, is_ordinary: false }
    }

    pub fn doubting(self, doubts: Facts) -> Self {
        Self { doubts, ..self }
    }

    pub fn ordinary(self) -> Self {
        Self { is_ordinary: true, ..self }
    }

    pub fn kind(&self) -> Option<Kind> {
        match &self.unread {
            Unread::Kind(kind) | Unread::Object(Key { kind, .. }) => Some(*kind),
            Unread::File(..) | Unread::Everything => None,
        }
    }

    pub fn holds_back(&self, violation: &Violation) -> bool {
        self.doubts.overlaps(violation.all_facts())
            && self.only_about.as_ref().is_none_or(|key| violation.involves(key))
    }
}

/// As it stands after "because".
impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reason = printable(&self.reason);
        match &self.unread {
            Unread::Kind(kind) => write!(f, "{} {reason}", kind.plural_name()),
            Unread::Object(key) => write!(f, "{key}: {reason}"),
            Unread::File(file, None) => write!(f, "{}: {reason}", printable(file)),
            Unread::File(file, Some(line)) => write!(f, "{}:{line}: {reason}", printable(file)),
            Unread::Everything => f.write_str(&reason),
        }
    }
}

/// The form that `-o json` prints under `unchecked`.
impl Serialize for Gap {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Printed<'a> {
            kind: Option<Kind>,
            namespace: Option<&'a str>,
            name: Option<&'a str>,
            file: Option<&'a str>,
            line: Option<usize>,
            reason: String,
        }
        let key = if let Unread::Object(key) = &self.unread { Some(key) } else { None };
        let (file, line) =
            if let Unread::File(file, line) = &self.unread { (Some(&**file), *line) } else { (None, None) };
        let reason = if matches!(self.unread, Unread::Kind(_)) { self.to_string() } else { self.reason.clone() };
        let (namespace, name) = key.map(|key| (key.namespace.as_str(), key.name.as_str())).unzip();
        Printed { kind: self.kind(), namespace, name, file, line, reason }.serialize(output)
    }
}
