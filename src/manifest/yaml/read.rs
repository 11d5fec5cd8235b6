//! From the parser's events to JSON values, as kubectl converts them.
//!
//! A serde deserializer would hold a whole `List` in memory, could not bound aliases across documents, and differs from
//! kubectl over merges and keys.

use std::borrow::Cow;
use std::collections::HashMap;

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{self, Event, Parser, ScalarStyle, StrInput};

use super::{Masked, scalar};
use crate::manifest::syntax::{Detail, ESSENTIAL_FIELDS, MAX_DEPTH, Node, OnItem, Span, SyntaxError};

/// What a value is taken to weigh, beside its text.
const VALUE_BYTES: usize = 64;
const ALIAS_ALLOWANCE: usize = 16 << 20;
const ALIAS_BYTES_PER_INPUT_BYTE: usize = 8;

/// How many more bytes anchors and aliases may copy. One budget serves a whole input, since many small documents can
/// do as much harm as a large one. Each document adds in proportion to its length, so honest input never runs out.
#[derive(Debug)]
pub struct AliasBudget(usize);

impl Default for AliasBudget {
    fn default() -> Self {
        Self(ALIAS_ALLOWANCE)
    }
}

/// Parses one document. The items of a top-level list go to `on_item` one by one, and are not in the result.
pub fn parse(text: &str, detail: Detail, budget: &mut AliasBudget, on_item: OnItem<'_>) -> Result<Value, SyntaxError> {
    budget.0 = budget.0.min(ALIAS_ALLOWANCE) + text.len() * ALIAS_BYTES_PER_INPUT_BYTE;
    let masked = &Masked::new(text);
    let (events, room) = (super::events(masked, false), detail.max_values());
    let (anchors, names) = (HashMap::new(), HashMap::new());
    Builder { events, masked, budget, on_item, anchors, names, end: 0, detail, room, object_depth: 0 }.document()
}

struct Builder<'text, 'run> {
    events: Parser<'text, StrInput<'text>>,
    masked: &'text Masked<'text>,
    budget: &'run mut AliasBudget,
    on_item: OnItem<'run>,
    anchors: HashMap<usize, (Value, Size)>,
    names: HashMap<Cow<'text, str>, usize>,
    /// Where the latest event ended.
    end: usize,
    detail: Detail,
    /// How many more values of the current object are kept.
    room: usize,
    object_depth: usize,
}

#[derive(Clone, Copy)]
struct Size {
    bytes: usize,
    depth: usize,
}

impl Size {
    fn of(value: &Value) -> Self {
        let add = |sum: Self, key: &str, inner: Self| Self {
            bytes: sum.bytes + key.len() + inner.bytes,
            depth: sum.depth.max(inner.depth + 1),
        };
        let own = Self { bytes: VALUE_BYTES + value.as_str().map_or(0, str::len), depth: 0 };
        match value {
            Value::Array(items) => items.iter().fold(own, |sum, item| add(sum, "", Self::of(item))),
            Value::Object(fields) => fields.iter().fold(own, |sum, (key, field)| add(sum, key, Self::of(field))),
            _ => own,
        }
    }
}

impl<'text> Builder<'text, '_> {
    fn document(&mut self) -> Result<Value, SyntaxError> {
        let mut root = Value::Null;
        loop {
            match self.next()? {
                (Event::StreamEnd { .. }, _) => return Ok(root),
                (event, span) if event.is_node() => root = self.value(event, &span, 0)?,
                _ => {}
            }
        }
    }

    fn next(&mut self) -> Result<(Event<'text>, granit_parser::Span), SyntaxError> {
        match self.events.next() {
            Some(Ok((Event::Anchor { anchor_id, name, .. }, _))) => {
                self.names.insert(name, anchor_id);
                self.next()
            }
            Some(Ok((event, span))) => {
                self.end = span.end.byte_offset().unwrap_or(self.end);
                Ok((event, span))
            }
            Some(Err(error)) => Err(SyntaxError::new(error.marker().line(), error.info())),
            None => Err(SyntaxError::new(1, "the document ends too early")),
        }
    }

    fn value(&mut self, event: Event<'text>, span: &granit_parser::Span, depth: usize) -> Result<Value, SyntaxError> {
        let line = span.start.line();
        if depth > MAX_DEPTH {
            return Err(SyntaxError::too_deep(line));
        }
        self.room = self.room.saturating_sub(1);
        let (value, anchor) = match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let bytes = span.byte_range().unwrap_or_default();
                if let Some(name) = self.masked.alias_at(&bytes) {
                    let anchor = self.names.get(name).ok_or_else(|| no_anchor(line))?;
                    return self.alias(*anchor, depth, line);
                }
                let value = self.masked.unmask(value, &bytes);
                let value = match tag.as_ref().map(|tag| (tag.core_suffix(), tag.suffix())) {
                    None if matches!(style, ScalarStyle::Plain { .. }) => scalar::resolve(&value),
                    Some((Some("int" | "float" | "bool" | "null"), _)) => scalar::resolve(&value),
                    Some((_, "binary")) => {
                        scalar::binary(&value).ok_or_else(|| SyntaxError::new(line, "this !!binary is not base64"))?
                    }
                    _ => value.into_owned().into(),
                };
                (value, anchor_id)
            }
            Event::SequenceStart { anchor_id: 0, .. } if depth == 0 => (self.stream(&Map::new(), depth)?, 0),
            Event::SequenceStart { anchor_id, .. } => (self.sequence(depth)?, anchor_id),
            Event::MappingStart { anchor_id, .. } => (self.mapping(depth)?, anchor_id),
            Event::Alias { anchor_id, .. } => return self.alias(anchor_id, depth, line),
            Event::UnresolvedAlias { .. } => return Err(no_anchor(line)),
            _ => return Err(SyntaxError::new(line, "a value is missing")),
        };
        if anchor != 0 {
            let size = Size::of(&value);
            self.budget.spend(size, line)?;
            self.anchors.insert(anchor, (value.clone(), size));
        }
        Ok(value)
    }

    fn alias(&mut self, anchor: usize, depth: usize, line: usize) -> Result<Value, SyntaxError> {
        let Some((value, size)) = self.anchors.get(&anchor) else {
            return Err(SyntaxError::new(line, "an alias stands inside its own anchor"));
        };
        if depth + size.depth > MAX_DEPTH {
            return Err(SyntaxError::too_deep(line));
        }
        self.budget.spend(*size, line)?;
        Ok(value.clone())
    }

    fn sequence(&mut self, depth: usize) -> Result<Value, SyntaxError> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd { .. }, _) => return Ok(items.into()),
                (event, span) => items.extend(Some(self.value(event, &span, depth + 1)?).filter(|_| self.room > 0)),
            }
        }
    }

    fn stream(&mut self, list: &Map<String, Value>, depth: usize) -> Result<Value, SyntaxError> {
        loop {
            let (event, span) = self.next()?;
            if matches!(event, Event::SequenceEnd { .. }) {
                return Ok(Value::Array(Vec::new()));
            }
            let outer = (self.room, self.object_depth);
            (self.room, self.object_depth) = (self.detail.max_values(), depth + 1);
            let value = self.value(event, &span, depth + 1)?;
            (self.room, self.object_depth) = outer;
            let start = span.start.byte_offset().unwrap_or(self.end);
            (self.on_item)(
                list,
                Node { value, span: Span { start, end: self.end.max(start), line: span.start.line() } },
            );
        }
    }

    /// Of two equal keys the later wins, even if a merge brings it.
    fn mapping(&mut self, depth: usize) -> Result<Value, SyntaxError> {
        let (mut fields, mut has_kind) = (Map::new(), false);
        loop {
            let (event, span) = self.next()?;
            let line = span.start.line();
            if matches!(event, Event::MappingEnd { .. }) {
                return Ok(fields.into());
            }
            let is_merge = matches!(event.scalar(), Some(("<<", ScalarStyle::Plain { .. })));
            let key = match self.value(event, &span, depth + 1)? {
                Value::String(key) => key,
                key @ (Value::Number(_) | Value::Bool(_)) => key.to_string(),
                _ => return Err(SyntaxError::new(line, "a key has to be text or a number")),
            };
            // Two manifests that are joined with no separator parse as one, and the first is lost.
            if depth == self.object_depth && key == "kind" && std::mem::replace(&mut has_kind, true) {
                let (place, separator) = if depth == 0 { ("document", "---") } else { ("item", "-") };
                return Err(SyntaxError::new(
                    line,
                    format!("a second kind in one {place}; is a `{separator}` missing?"),
                ));
            }
            let is_essential = depth == self.object_depth && ESSENTIAL_FIELDS.contains(&key.as_str());
            let room = is_essential.then(|| std::mem::replace(&mut self.room, usize::MAX));
            let value = match self.next()? {
                (Event::SequenceStart { anchor_id: 0, .. }, _) if depth == 0 && key == "items" => {
                    self.stream(&fields, depth + 1)?
                }
                (event, span) => self.value(event, &span, depth + 1)?,
            };
            self.room = room.unwrap_or(self.room);
            if is_merge {
                merge(&mut fields, value)
                    .ok_or_else(|| SyntaxError::new(line, "`<<` takes a map or a list of maps"))?;
            } else if is_essential || self.room > 0 {
                fields.insert(key, value);
            }
        }
    }
}

/// The alias is not named, since it may be a password that starts with `*`.
fn no_anchor(line: usize) -> SyntaxError {
    SyntaxError::new(line, "this alias has no anchor before it; if it is meant as text, put it in quotes")
}

/// In a list of maps, the earlier win.
fn merge(fields: &mut Map<String, Value>, from: Value) -> Option<()> {
    let maps = if let Value::Array(maps) = from { maps } else { vec![from] };
    for map in maps.into_iter().rev() {
        let Value::Object(map) = map else { return None };
        fields.extend(map);
    }
    Some(())
}

impl AliasBudget {
    fn spend(&mut self, size: Size, line: usize) -> Result<(), SyntaxError> {
        let cause = "the aliases of this input expand to more than 16 MiB, and to many times its own size";
        self.0 = self.0.checked_sub(size.bytes).ok_or_else(|| SyntaxError::over_limit(line, cause))?;
        Ok(())
    }
}
