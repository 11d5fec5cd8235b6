//! Cutting a source into documents, and parsing each by itself, so that a bad one hides no other.

use std::cell::Cell;

use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy};

use super::{Source, Unreadable, position};

const MOST_LOCATED: usize = 10;
const MOST_DEPTH: usize = 128;
const MOST_ALIASED_NODES: usize = 100_000;
/// Aliases may add this much text to a document.
const MOST_ALIASED_BYTES: usize = 16 << 20;
const OVER_LIMIT: &str =
    "this document nests more than 128 deep, or its aliases add more than 100,000 values or 16 MiB";

#[derive(Debug)]
pub struct Document<'a> {
    pub file: &'a str,
    /// As it was written, from its `---` if it has one.
    pub text: &'a str,
    pub first_line: usize,
    /// `null` if it holds only comments.
    pub value: Value,
    pub is_json: bool,
    located: Cell<usize>,
}

impl Source {
    pub fn documents(&self) -> impl Iterator<Item = Result<Document<'_>, Unreadable>> {
        chunks(&self.text).flat_map(|(first_line, text)| {
            let chunk = Document {
                file: &self.name,
                text,
                first_line,
                value: Value::Null,
                is_json: false,
                located: Cell::new(0),
            };
            chunk.parse()
        })
    }
}

pub fn is_marker(line: &str, marker: &str) -> bool {
    line.strip_prefix(marker).is_some_and(|rest| rest.is_empty() || rest.starts_with([' ', '\t', '\n']))
}

/// The text between separators, with the number of its first line. YAML allows no marker inside a scalar.
fn chunks(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut lines = text.split_inclusive('\n').enumerate().peekable();
    let mut start = 0;
    std::iter::from_fn(move || {
        let (number, mut last) = lines.next()?;
        let mut end = start + last.len();
        // A directive belongs to the document that follows it.
        let goes_on =
            |last: &str, next: &str| !is_marker(last, "...") && (!is_marker(next, "---") || last.starts_with('%'));
        while let Some((_, line)) = lines.next_if(|(_, next)| goes_on(last, next)) {
            (end, last) = (end + line.len(), line);
        }
        Some((number + 1, &text[std::mem::replace(&mut start, end)..end]))
    })
}

impl<'a> Document<'a> {
    /// `line` counts from the document's start, at 1.
    pub fn error(&self, line: usize, cause: String) -> Unreadable {
        let is_template = self
            .text
            .lines()
            .nth(line.saturating_sub(1))
            .is_some_and(|text| text.contains("{{") || text.contains("{%"));
        let cause = if is_template {
            format!("{cause}; an unrendered template has to go through `helm template` or the like first")
        } else {
            cause
        };
        Unreadable { file: self.file.into(), line: Some(self.first_line + line.saturating_sub(1)), cause }
    }

    /// A chunk is one YAML document, or any number of JSON values.
    fn parse(self) -> Vec<Result<Self, Unreadable>> {
        let body = self.text.strip_prefix("---").unwrap_or(self.text).trim_start();
        let json =
            if body.starts_with(['{', '[']) { self.parse_json(self.text.len() - body.len()) } else { Vec::new() };
        if matches!(json.last(), Some(Ok(_))) {
            return json;
        }
        match (self.parse_yaml(), json.last()) {
            (Ok(value), _) => vec![self.single_object().map(|()| Self { value, ..self })],
            // Of the two parsers, the one that got further knows better what the text was meant to be.
            (Err(yaml), Some(Err(last))) if last.line >= yaml.line => json,
            (Err(yaml), _) => vec![Err(yaml)],
        }
    }

    /// Two manifests that are joined with no separator parse as one, and the first is lost.
    fn single_object(&self) -> Result<(), Unreadable> {
        let mut kinds = self.text.lines().zip(1..).filter(|(line, _)| line.starts_with("kind:"));
        kinds.nth(1).map_or(Ok(()), |(_, line)| {
            Err(self.error(line, "a second kind in one document; is a `---` missing?".into()))
        })
    }

    /// The values up to the first error, and that error.
    fn parse_json(&self, start: usize) -> Vec<Result<Self, Unreadable>> {
        let lines_before = self.text[..start].matches('\n').count();
        let body: &'a str = &self.text[start..];
        let mut values = serde_json::Deserializer::from_str(body).into_iter::<Value>();
        let (mut documents, mut offset, mut first_line) = (Vec::new(), 0, self.first_line + lines_before);
        while let Some(value) = values.next() {
            match value {
                Ok(value) => {
                    let text = &body[std::mem::replace(&mut offset, values.byte_offset())..offset];
                    documents.push(Ok(Self {
                        file: self.file,
                        text,
                        first_line,
                        value,
                        is_json: true,
                        located: Cell::new(0),
                    }));
                    first_line += text.matches('\n').count();
                }
                Err(error) => {
                    documents.push(Err(self.error(lines_before + error.line(), without_position(&error.to_string()))));
                    break;
                }
            }
        }
        documents
    }

    /// The line of a value. Finding one takes a pass over the text, so a document with many mistakes gets only a few.
    pub fn line_of(&self, path: &[String]) -> Option<usize> {
        (self.located.replace(self.located.get() + 1) < MOST_LOCATED).then(|| position::line_of(self.text, path))
    }

    /// Reads scalars and repeated keys as kubectl does.
    fn parse_yaml(&self) -> Result<Value, Unreadable> {
        // A word such as the commit `12e4567` is too large for a number, and so is text to kubectl.
        let retry =
            |error| position::with_infinities_quoted(self.text).map_or(Err(error), |text| self.parse_as_yaml(&text));
        self.parse_as_yaml(self.text).or_else(retry)
    }

    fn parse_as_yaml(&self, text: &str) -> Result<Value, Unreadable> {
        let options = serde_saphyr::options! {
            with_snippet: false,
            emit_comments: false,
            legacy_octal_numbers: true,
            duplicate_keys: DuplicateKeyPolicy::LastWins,
            non_finite_float_policy: NonFiniteFloatPolicy::Reject,
            alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MOST_ALIASED_NODES },
            budget: serde_saphyr::budget! {
                max_depth: MOST_DEPTH,
                max_total_scalar_bytes: self.text.len() + MOST_ALIASED_BYTES,
                max_events: usize::MAX,
                max_nodes: usize::MAX,
                max_merge_keys: usize::MAX,
                max_aliases: usize::MAX,
                max_anchors: usize::MAX,
                enforce_alias_anchor_ratio: false,
            },
        };
        let parsed = serde_saphyr::from_str_with_options::<Option<Value>>(text, options);
        parsed.map(Option::unwrap_or_default).map_err(|error| {
            let line = error.location().and_then(|place| usize::try_from(place.line()).ok()).unwrap_or(1);
            let message = error.original_error().render_with_formatter(&serde_saphyr::UserMessageFormatter);
            let is_over_limit = error.budget_breach().is_some() || message.contains("too large or too complex");
            self.error(line, without_position(if is_over_limit { OVER_LIMIT } else { &message }))
        })
    }
}

/// A parser counts lines from the start of the document, not of the file.
fn without_position(message: &str) -> String {
    let message = if message.starts_with("recursion limit") { OVER_LIMIT } else { message };
    message.split(" at line ").next().unwrap_or(message).into()
}
