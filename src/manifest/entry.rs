//! The objects in a document.

use k8s_openapi::api::core::v1::{Endpoints, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

use super::{Document, Unreadable, position, validate};
use crate::model::{Kind, Manager, Object, Text, Version, wire};

/// One object, of any kind.
#[derive(Clone, Debug)]
pub struct Entry<'a> {
    document: &'a Document<'a>,
    /// Where it is in the document.
    path: Vec<String>,
    /// Counted from the document's start.
    line: usize,
    pub value: &'a Value,
    /// Its own, or those that a typed list such as `EndpointsList` gives its items.
    pub api_version: Option<&'a str>,
    pub kind_name: Option<&'a str>,
}

/// A Service, Endpoints or a slice.
#[derive(Debug)]
pub struct Read {
    /// Empty if the manifest names none.
    pub namespace: Text,
    pub version: Version,
    /// It was made by a built-in controller and dumped from a cluster, so nobody is about to write it.
    pub is_controllers: bool,
}

impl Document<'_> {
    pub fn entries(&self) -> Vec<Entry<'_>> {
        let mut entries = Vec::new();
        let whole = Entry {
            document: self,
            path: Vec::new(),
            line: position::first_line(self.text),
            value: &self.value,
            api_version: None,
            kind_name: None,
        };
        if !self.value.is_null() {
            whole.unfold(&mut entries, true);
        }
        entries
    }
}

impl Entry<'_> {
    /// Finding the lines of a list's items takes a pass over the text, so the items of inner lists share their list's.
    fn unfold(mut self, entries: &mut Vec<Self>, find_lines: bool) {
        self.api_version = self.value["apiVersion"].as_str().or(self.api_version);
        self.kind_name = self.value["kind"].as_str().or(self.kind_name);
        let item_kind = self.kind_name.and_then(|kind| kind.strip_suffix("List"));
        let items = match (self.value, item_kind, &self.value["items"]) {
            (Value::Array(items), ..) if items.iter().any(|item| item["kind"].is_string()) => items,
            // A custom resource may have a kind that ends in `List`, but then it has a name.
            (_, Some(_), Value::Array(items)) if self.value["metadata"]["name"].is_null() => {
                self.path.push("items".into());
                items
            }
            _ => return entries.push(self),
        };
        let lines = if find_lines { position::item_lines(self.document.text, &self.path) } else { Vec::new() };
        let kind_name = item_kind.filter(|kind| !kind.is_empty());
        for (place, value) in items.iter().enumerate().filter(|(_, value)| !value.is_null()) {
            let path = [&self.path[..], &[place.to_string()]].concat();
            let (line, api_version) = (lines.get(place).copied().unwrap_or(self.line), kind_name.and(self.api_version));
            Self { document: self.document, path, line, value, api_version, kind_name }.unfold(entries, false);
        }
    }

    /// Counted from the file's start.
    pub fn line(&self) -> usize {
        self.document.first_line + self.line - 1
    }

    pub fn error(&self, cause: impl Into<String>) -> Unreadable {
        self.document.error(self.line, cause.into())
    }

    fn error_at(&self, path: impl IntoIterator<Item = String>, cause: String) -> Unreadable {
        let path: Vec<_> = self.path.iter().cloned().chain(path).collect();
        self.document.error(self.document.line_of(&path).unwrap_or(self.line), cause)
    }

    fn kind(&self) -> Result<Option<Kind>, String> {
        let has_metadata = self.value["metadata"].is_object();
        match (self.api_version, self.kind_name) {
            (Some(api_version), Some(kind)) => {
                match Kind::of_api_version(api_version, kind).filter(|kind| kind.api_version() == api_version) {
                    None if kind == "List" && self.value["items"].is_object() => {
                        Err("the items of a List have to be a list".into())
                    }
                    None => validate::near_miss(api_version, kind).map_or(Ok(None), Err),
                    found => Ok(found),
                }
            }
            (None, Some(kind)) if has_metadata && kind.parse::<Kind>().is_ok() => {
                Err(format!("this {kind} has no apiVersion"))
            }
            (Some(_), None) if has_metadata => Err("this object has no kind".into()),
            _ if self.value.is_string() => Err("this is plain text, not a manifest".into()),
            _ => Ok(None),
        }
    }

    /// `None` for an object of another kind.
    pub fn read(&self) -> Result<Option<Read>, Unreadable> {
        let Some(kind) = self.kind().map_err(|cause| self.error(cause))? else { return Ok(None) };
        let mut object: wire::Object = self.parse(self.value)?;
        if let Some((path, cause)) = validate::mistake(kind, self.value) {
            return Err(self.error_at(path, cause));
        }
        if object.metadata.name.is_empty() {
            if object.metadata.generate_name.is_empty() {
                return Err(self.error(format!("this {kind} has no metadata.name")));
            }
            // Two objects with one prefix are still two.
            object.metadata.name = format!("{}{}", object.metadata.generate_name, self.line()).into();
        }
        let version = object.take_version(kind).map_err(|error| self.error(error.to_string()))?;
        let is_controllers = match &version.object {
            Object::Endpoints(endpoints) => endpoints.by_controller,
            Object::Slice(slice) => {
                let owner = if slice.manager == Manager::Mirror { Kind::Endpoints } else { Kind::Service };
                let is_owned = slice.owners.iter().all(|found| found.kind == Some(owner));
                slice.manager.is_built_in() && is_owned && !object.metadata.generate_name.is_empty()
            }
            Object::Service(_) => false,
        };
        let is_controllers = is_controllers && version.object.meta().uid.is_some();
        Ok(Some(Read { namespace: object.metadata.namespace, version, is_controllers }))
    }

    /// The whole Endpoints. A field that they do not have is an error, since converting them would drop it.
    pub fn whole_endpoints(&self) -> Result<Endpoints, Unreadable> {
        self.unknown_field(Kind::Endpoints).map_or_else(|| self.parse(&normalised(self.value)), Err)
    }

    /// The first field that is either misspelt or newer than this release.
    pub fn unknown_field(&self, kind: Kind) -> Option<Unreadable> {
        let (value, mut unknown) = (normalised(self.value), Vec::new());
        let note = |path: serde_ignored::Path<'_>| unknown.push(path.to_string().replace("?.", ""));
        let _ = match kind {
            Kind::Service => serde_ignored::deserialize(&value, note).map(drop::<Service>),
            Kind::Endpoints => serde_ignored::deserialize(&value, note).map(drop::<Endpoints>),
            Kind::EndpointSlice => serde_ignored::deserialize(&value, note).map(drop::<EndpointSlice>),
        };
        let path = unknown.iter().find(|path| *path != "status")?;
        Some(self.error_at(path.split('.').map(String::from), format!("{path} is no known field of {kind}")))
    }

    /// The error names the field and its line.
    fn parse<T: DeserializeOwned>(&self, value: &Value) -> Result<T, Unreadable> {
        serde_path_to_error::deserialize(value).map_err(|error| {
            let steps = error.path().iter().map(|segment| match segment {
                Segment::Seq { index } => index.to_string(),
                other => other.to_string(),
            });
            let cause = error.inner().to_string();
            let advice = if cause.ends_with("expected a string") { "; put it in quotes" } else { "" };
            self.error_at(steps, format!("{}: {cause}{advice}", error.path()))
        })
    }
}

/// As kubectl would send it: with no `null`, and with `80.0` as `80`.
fn normalised(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .iter()
            .filter(|(_, field)| !field.is_null())
            .map(|(key, field)| (key.clone(), normalised(field)))
            .collect(),
        Value::Array(items) => items.iter().map(normalised).collect(),
        Value::Number(number) => number
            .as_f64()
            .and_then(|number| number.to_string().parse::<i32>().ok())
            .map_or_else(|| value.clone(), Value::from),
        other => other.clone(),
    }
}
