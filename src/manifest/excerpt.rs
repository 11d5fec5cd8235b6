//! The lines of a manifest that a finding is about.

use std::ops::Range;
use std::sync::Arc;

use super::syntax::{Span, line_breaks};
use super::{Entry, File, Problem, position};
use crate::model::{Field, Kind, Place, Purpose, Shape, keys};

/// A longer line is minified JSON, which says nothing to a reader.
const MAX_LINE_BYTES: usize = 400;
const LINES_AROUND: usize = 1;

/// Where an object is written.
#[derive(Clone, Debug)]
pub struct Location {
    pub file: Arc<File>,
    pub(super) span: Span,
    pub(super) kind: Kind,
}

#[derive(Debug)]
pub struct Excerpt<'a> {
    /// Lines of the one object, without whatever else shares its first or last.
    pub text: &'a str,
    pub first_line: usize,
    /// The field in question, as bytes of `text`.
    pub marked: Range<usize>,
}

impl Location {
    pub fn place(&self) -> Place {
        self.file.source.place(self.span.line)
    }

    /// Equal for the same text of the same file.
    pub fn id(&self) -> (*const File, usize) {
        (Arc::as_ptr(&self.file), self.span.start)
    }

    /// Another value for the object that is written here.
    pub fn entry(&self, value: serde_json::Value) -> Entry<'_> {
        Entry { source: &self.file.source, span: self.span, value }
    }

    pub fn problem(&self, cause: impl Into<String>) -> Problem {
        self.file.source.problem(self.span.line, cause)
    }

    /// A field, with the lines around it.
    pub fn excerpt(&self, field: Field) -> Option<Excerpt<'_>> {
        // A generated object has no lines.
        let source = Some(&self.file.source).filter(|_| self.span.start < self.span.end)?;
        // The items of a list within a list have no places of their own, and any of them may be a Secret.
        if source.slice(self.span).contains("items") && position::locate(source, self.span, &["items"]).1 {
            return None;
        }
        let (field, _) = position::locate(source, self.span, &path_of(field, self.kind));
        let text = source.text.as_bytes();
        let start_of_line = |at: usize| {
            let from = at.saturating_sub(MAX_LINE_BYTES);
            memchr::memrchr(b'\n', &text[from..at]).map(|found| from + found + 1).or((from == 0).then_some(0))
        };
        let end_of_line = |at: usize| {
            let to = text.len().min(at + MAX_LINE_BYTES);
            memchr::memchr(b'\n', &text[at..to]).map(|found| at + found).or((to == text.len()).then_some(to))
        };
        let (mut start, mut end) = (start_of_line(field.start)?, end_of_line(field.start)?);
        // In a flow collection, the rest of the line belongs to other fields.
        let starts_line = text[start..field.start].iter().all(|byte| b" \t-".contains(byte));
        let marked_end = field.start
            + source.text[field.start..if starts_line { end } else { field.end.clamp(field.start, end) }]
                .trim_end()
                .len();
        let object_end = self.span.start + source.slice(self.span).trim_end().len();
        for _ in 0..LINES_AROUND {
            start = (start > self.span.start).then(|| start_of_line(start - 1)).flatten().unwrap_or(start);
            end = (end + 1 < object_end).then(|| end_of_line(end + 1)).flatten().unwrap_or(end);
        }
        if !text[start.min(self.span.start)..self.span.start].iter().all(|byte| b" \t-".contains(byte)) {
            start = self.span.start;
        }
        let end = end.min(object_end).max(field.start);
        Some(Excerpt {
            text: source.text[start..end].trim_end_matches('\r'),
            first_line: field.line - line_breaks(&source.text[start..field.start]),
            marked: field.start - start..marked_end.min(end) - start,
        })
    }
}

/// Where the field is absent, the one that would hold it is shown.
fn path_of(field: Field, kind: Kind) -> Vec<&'static str> {
    let path: &[_] = match (field, kind, kind.purpose()) {
        (Field::Kind, ..) => &["kind"],
        (Field::Metadata, ..) => &["metadata"],
        (Field::Label(key), ..) => &["metadata", "labels", key],
        (Field::Owners, ..) => &["metadata", "ownerReferences"],
        (Field::Link, ..) if kind == Kind::Service || kind.shape() == Shape::Monitor => &["spec", "selector"],
        (Field::Link, Kind::EndpointSlice, _) => &["metadata", "labels", keys::SERVICE_NAME],
        (Field::Link, _, Purpose::Workload) => &["spec", "template", "metadata", "labels"],
        (Field::Ports, Kind::Service, _) => &["spec", "ports"],
        (Field::Ports, Kind::Endpoints, _) => &["subsets", "0", "ports"],
        (Field::Ports, Kind::EndpointSlice, _) => &["ports"],
        (Field::Ports, _, Purpose::Workload) => &["spec", "template", "spec", "containers", "0", "ports"],
        (Field::Ports | Field::Link, _, Purpose::Router) => &["spec", "rules"],
        (Field::Ports, ..) if kind.shape() == Shape::Monitor => &["spec", "endpoints"],
        (Field::Addresses, Kind::EndpointSlice, _) => &["endpoints"],
        (Field::Addresses, Kind::Endpoints, _) => &["subsets"],
        _ => &["metadata", "name"],
    };
    path.into()
}
