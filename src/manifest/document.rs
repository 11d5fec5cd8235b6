//! Cutting a source into documents, and parsing each by itself, so that a bad one hides no other.

use serde_json::{Map, Value};

use super::syntax::{Detail, Node, Span, SyntaxError, line_breaks};
use super::yaml::{self, AliasBudget};
use super::{Entry, Problem, Source, json};

/// How many items that cannot be objects are held while it is not known what kind of list they are in.
const MAX_WAITING_DATA: usize = 1000;

#[derive(Clone, Copy, Debug)]
pub struct Document<'a> {
    pub source: &'a Source,
    /// From its `---`, if it has one.
    pub span: Span,
    pub is_json: bool,
}

impl Source {
    /// What stands between two separators is one YAML document, or any number of JSON values.
    pub fn documents(&self) -> impl Iterator<Item = Document<'_>> {
        chunks(&self.text).flat_map(move |span| {
            let chunk = Document { source: self, span, is_json: false };
            let content = chunk.content();
            let values = Some(self.slice(content)).filter(|text| looks_like_json(text)).map(json::split);
            match values {
                Some(Ok(values)) if values.iter().all(|value| looks_like_json(self.slice(content.locate(*value)))) => {
                    values
                        .iter()
                        .map(|value| Document { span: content.locate(*value), is_json: true, ..chunk })
                        .collect()
                }
                _ => vec![chunk],
            }
        })
    }

    /// All of its objects at once.
    pub fn values(&self) -> Result<Vec<Value>, Problem> {
        let (mut values, mut budget) = (Vec::new(), AliasBudget::default());
        for document in self.documents() {
            let read = document.read_whole(&mut budget, &mut |entry| values.push(entry.value));
            read.map_err(|error| self.problem(error.line, error.cause))?;
        }
        Ok(values)
    }
}

fn looks_like_json(text: &str) -> bool {
    text.trim_start().starts_with(['{', '['])
}

pub fn is_marker(line: &str, marker: &str) -> bool {
    line.strip_prefix(marker).is_some_and(|rest| rest.is_empty() || rest.starts_with([' ', '\t', '\r', '\n']))
}

/// The text between separators. YAML allows no marker inside a scalar.
fn chunks(text: &str) -> impl Iterator<Item = Span> {
    // A directive belongs to the document that follows it.
    let is_break =
        |last: &str, next: &str| is_marker(last, "...") || (is_marker(next, "---") && !last.starts_with('%'));
    let (mut start, mut line) = (0, 1);
    std::iter::from_fn(move || {
        let (rest, mut last) = (Some(&text[start..]).filter(|rest| !rest.is_empty())?, 0);
        let mut line_starts = memchr::memchr_iter(b'\n', rest.as_bytes()).map(|at| at + 1);
        let cut = line_starts.find(|&next| is_break(&rest[std::mem::replace(&mut last, next)..], &rest[next..]));
        let chunk = &rest[..cut.unwrap_or(rest.len())];
        let span = Span { start, end: start + chunk.len(), line };
        (start, line) = (span.end, line + line_breaks(chunk));
        Some(span)
    })
}

impl<'a> Document<'a> {
    pub fn text(&self) -> &'a str {
        self.source.slice(self.span)
    }

    /// From the first line that holds more than a marker, a directive or a comment.
    fn content(&self) -> Span {
        let is_blank = |line: &&str| {
            let rest = if is_marker(line, "---") { &line[3..] } else { line };
            line.starts_with("%YAML") || matches!(rest.trim_ascii_start().chars().next(), None | Some('#'))
        };
        let text = self.text();
        let start = text.split_inclusive('\n').take_while(is_blank).map(str::len).sum();
        self.span.locate(Span { start, end: text.len(), line: line_breaks(&text[..start]) + 1 })
    }

    /// Hands over each object in turn: the document itself, or the items of a list, which is never in memory whole.
    /// The line of an error is counted from the file's start.
    pub fn read(&self, budget: &mut AliasBudget, visit: &mut dyn FnMut(Entry<'a>)) -> Result<(), SyntaxError> {
        self.parse(Detail::Bounded, budget, visit).map(drop)
    }

    /// For those who write the objects out again. Returns the keys that a list has beyond those of a `List`.
    pub fn read_whole(
        &self,
        budget: &mut AliasBudget,
        visit: &mut dyn FnMut(Entry<'a>),
    ) -> Result<Vec<String>, SyntaxError> {
        self.parse(Detail::Whole, budget, visit)
    }

    fn parse(
        &self,
        detail: Detail,
        budget: &mut AliasBudget,
        visit: &mut dyn FnMut(Entry<'a>),
    ) -> Result<Vec<String>, SyntaxError> {
        let (content, mut untyped, mut is_list) = (self.content(), Vec::new(), false);
        let mut on_item = |list: &Map<String, Value>, Node { value, span }| {
            let span = content.locate(span);
            // kubectl prints a list's kind after its items, so one that has no kind of its own has to wait.
            let is_known_list =
                is_named_as_list(list) && list.contains_key("apiVersion") && list.contains_key("metadata");
            // Other data may be a list too, and of any length.
            let is_data = detail == Detail::Bounded
                && untyped.len() >= MAX_WAITING_DATA
                && (list.contains_key("kind") && !is_named_as_list(list)
                    || ["name", "generateName"].iter().all(|key| value["metadata"][key].is_null()));
            if is_known_list || value["kind"].is_string() && (is_data || value["apiVersion"].is_string()) {
                is_list = true;
                self.unfold(typed(value, list), span, visit);
            } else if !is_data {
                untyped.push(Node { value, span });
            }
        };
        let text = self.source.slice(content);
        let root = if self.is_json {
            json::parse(text, detail, &mut on_item)
        } else {
            yaml::parse(text, detail, budget, &mut on_item)
        };
        let mut root = root.map_err(|error| SyntaxError { line: content.line + error.line - 1, ..error })?;
        let list = root.as_object().cloned().filter(|_| !untyped.is_empty()).unwrap_or_default();
        if is_list || is_named_as_list(&list) || untyped.iter().any(|item| item.value["kind"].is_string()) {
            for item in untyped {
                self.unfold(typed(item.value, &list), item.span, visit);
            }
            let keys = root.as_object().into_iter().flat_map(Map::keys);
            return Ok(keys
                .filter(|key| !["apiVersion", "kind", "metadata", "items"].contains(&key.as_str()))
                .cloned()
                .collect());
        }
        if !root.is_array() {
            if !untyped.is_empty() {
                root["items"] = untyped.into_iter().map(|item| item.value).collect();
            }
            self.unfold(root, content, visit);
        }
        Ok(Vec::new())
    }

    /// The items of a list within a list share its place.
    fn unfold(&self, value: Value, span: Span, visit: &mut dyn FnMut(Entry<'a>)) {
        match value {
            Value::Null => {}
            Value::Object(mut list) if is_named_as_list(&list) && list.get("items").is_some_and(Value::is_array) => {
                let Some(Value::Array(items)) = list.remove("items") else { return };
                for item in items {
                    self.unfold(typed(item, &list), span, visit);
                }
            }
            value => visit(Entry { source: self.source, span, value }),
        }
    }
}

/// A custom resource may have a kind that ends in `List`, but then it has a name.
fn is_named_as_list(fields: &Map<String, Value>) -> bool {
    let kind = fields.get("kind").and_then(Value::as_str);
    kind.is_some_and(|kind| kind.ends_with("List")) && fields.get("metadata").is_none_or(|meta| meta["name"].is_null())
}

/// A typed list, such as `EndpointsList`, gives its items their API version and kind.
fn typed(mut item: Value, list: &Map<String, Value>) -> Value {
    let kind = list.get("kind").and_then(Value::as_str).and_then(|kind| kind.strip_suffix("List"));
    if let (Some(fields), Some(kind), Some(api_version)) =
        (item.as_object_mut(), kind.filter(|kind| !kind.is_empty()), list.get("apiVersion"))
    {
        fields.entry("apiVersion").or_insert_with(|| api_version.clone());
        fields.entry("kind").or_insert_with(|| kind.into());
    }
    item
}
