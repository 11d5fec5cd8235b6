//! One object in a document, and reading it if it is of one of our kinds.

use k8s_openapi::api::core::v1::{Endpoints, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

use super::syntax::Span;
use super::{Problem, Source, position, validate};
use crate::model::{Kind, Manager, Object, Version, wire};

/// One object, of any kind.
#[derive(Clone, Debug)]
pub struct Entry<'a> {
    pub source: &'a Source,
    pub span: Span,
    pub value: Value,
}

/// What an entry is to us.
#[derive(Debug)]
pub enum Identity {
    Ours(Kind),
    /// It is meant as one of our kinds, but the API server would not know it for one.
    Mistyped(String),
    /// kubectl would refuse it, but it may never have been meant for kubectl.
    NoManifest(&'static str),
    Other,
}

impl<'a> Entry<'a> {
    pub fn text(&self) -> &'a str {
        self.source.slice(self.span)
    }

    pub fn api_version(&self) -> Option<&str> {
        self.value["apiVersion"].as_str()
    }

    pub fn kind(&self) -> Option<&str> {
        self.value["kind"].as_str()
    }

    /// `name`, `namespace` or the like, unless it is empty.
    pub fn metadata(&self, field: &str) -> Option<&str> {
        self.value["metadata"][field].as_str().filter(|text| !text.is_empty())
    }

    /// Whether kubectl could apply it, unlike a kustomization or a tool's configuration.
    pub fn is_object(&self) -> bool {
        self.kind().is_some() && self.metadata("name").or(self.metadata("generateName")).is_some()
    }

    pub fn problem(&self, cause: impl Into<String>) -> Problem {
        self.source.problem(self.span.line, cause)
    }

    fn problem_at(&self, path: &[impl AsRef<str>], cause: String) -> Problem {
        self.source.problem(position::locate(self.source, self.span, path).0.line, cause)
    }

    pub fn identity(&self) -> Identity {
        let has_metadata = self.value["metadata"].is_object();
        match (self.api_version(), self.kind()) {
            (Some(_), Some("List")) if self.value["items"].is_object() => {
                Identity::NoManifest("the items of a List have to be a list")
            }
            (Some(api_version), Some(kind)) => {
                match Kind::of_api_version(api_version, kind)
                    .filter(|kind| kind.is_member() && kind.api_version() == api_version)
                {
                    Some(kind) => Identity::Ours(kind),
                    None => validate::near_miss(api_version, kind).map_or(Identity::Other, Identity::Mistyped),
                }
            }
            (None, Some(kind)) if has_metadata && Kind::member(kind).is_some() => {
                Identity::Mistyped(format!("this {kind} has no apiVersion"))
            }
            (Some(_), None) if has_metadata => Identity::NoManifest("this object has no kind"),
            _ if self.value.is_string() => Identity::NoManifest("this is plain text, not a manifest"),
            _ => Identity::Other,
        }
    }

    /// If it seems to be or to hold something that the rules read, and is not read all the same.
    pub fn why_left_out(&self) -> Option<String> {
        let mut kinds = self.value["objects"].as_array().into_iter().flatten().filter_map(|it| it["kind"].as_str());
        if self.kind() == Some("Template") && kinds.any(|kind| Kind::member(kind).is_some()) {
            let advice = "render it first, as in: oc process --local -f FILE | sliceguard check -";
            return Some(format!("the objects of an OpenShift Template are left out; {advice}"));
        }
        validate::mistyped_neighbour(self.api_version()?, self.kind()?).filter(|_| self.is_object())
    }

    /// A key that starts with a no-break space is another key to YAML, so a manifest that is indented with them can pass
    /// for something else.
    pub fn invisible_key(&self) -> Option<Problem> {
        let fields = self.value.as_object()?;
        let key = fields.keys().find(|key| !key.is_ascii() && key.contains(validate::is_invisible))?;
        // With such a space after a colon, the key takes in a value, so it is not quoted.
        let cause = "a key has a no-break space or another invisible character".into();
        fields.keys().any(|key| key.contains("apiVersion")).then(|| self.problem_at(&[key], cause))
    }

    /// The record, and whether a built-in controller made the object. Then it was dumped from a cluster, and nobody is
    /// about to write it.
    pub fn read(&self, kind: Kind) -> Result<(Version, bool), Problem> {
        let mut object: wire::Object = self.parse(&self.value)?;
        if let Some((path, cause)) = validate::mistake(kind, &self.value) {
            return Err(self.problem_at(&path, cause));
        }
        if object.metadata.name.is_empty() {
            if object.metadata.generate_name.is_empty() {
                return Err(self.problem(format!("this {kind} has no metadata.name")));
            }
            // Two objects with one prefix are still two.
            object.metadata.name = format!("{}{}", object.metadata.generate_name, self.span.line).into();
        }
        let version = object.take_version(kind).map_err(|error| self.problem(error.to_string()))?;
        let is_controllers = match &version.object {
            Object::Endpoints(endpoints) => endpoints.by_controller,
            Object::Slice(slice) => {
                let owner = if slice.manager == Manager::Mirror { Kind::Endpoints } else { Kind::Service };
                let is_owned = slice.owners.iter().all(|found| found.kind == Some(owner));
                slice.manager.is_built_in() && is_owned && !object.metadata.generate_name.is_empty()
            }
            _ => false,
        };
        Ok((version, is_controllers && self.metadata("uid").is_some()))
    }

    /// What an API server has stored has no misspelt field.
    pub fn misspelt_field(&self, kind: Kind) -> Option<Problem> {
        self.metadata("uid").is_none().then(|| self.unknown_field(kind)).flatten()
    }

    pub fn ambiguous_address(&self) -> Option<Problem> {
        validate::ambiguous_address(&self.value).map(|(path, cause)| self.problem_at(&path, cause))
    }

    /// The whole Endpoints. A field that they do not have is an error, since converting them would drop it.
    pub fn whole_endpoints(&self) -> Result<Endpoints, Problem> {
        self.unknown_field(Kind::Endpoints).map_or_else(|| self.parse(&as_sent(&self.value)), Err)
    }

    /// The first field that is either misspelt or newer than this release.
    fn unknown_field(&self, kind: Kind) -> Option<Problem> {
        let ignored = |value: &Value| {
            let mut paths = Vec::new();
            let note = |path: serde_ignored::Path<'_>| paths.push(path.to_string().replace("?.", ""));
            let outcome = match kind {
                Kind::Service => serde_ignored::deserialize(value, note).map(drop::<Service>),
                Kind::Endpoints => serde_ignored::deserialize(value, note).map(drop::<Endpoints>),
                _ => serde_ignored::deserialize(value, note).map(drop::<EndpointSlice>),
            };
            paths.retain(|path| path != "status");
            (paths, outcome.is_ok())
        };
        // Nearly every object passes as it is, which saves a copy.
        if ignored(&self.value) == (Vec::new(), true) {
            return None;
        }
        let path = ignored(&as_sent(&self.value)).0.into_iter().next()?;
        Some(self.problem_at(&path.split('.').collect::<Vec<_>>(), format!("{path} is not a known field of {kind}")))
    }

    /// The error names the field and its line. Keeping track of the field is slow, so it is done only after a failure.
    fn parse<T: DeserializeOwned>(&self, value: &Value) -> Result<T, Problem> {
        T::deserialize(value).or_else(|_| serde_path_to_error::deserialize(value)).map_err(|error| {
            let steps = error.path().iter().map(|segment| match segment {
                Segment::Seq { index } => index.to_string(),
                other => other.to_string(),
            });
            let cause = error.inner().to_string();
            let path = error.path().to_string();
            let is_collection = cause.starts_with("invalid type: map") || cause.starts_with("invalid type: sequence");
            let cause = match &*path {
                "spec.selector.matchLabels" if is_collection => {
                    "a Service's selector has no matchLabels; put the labels directly under selector".into()
                }
                "spec.selector.matchExpressions" if is_collection => {
                    "a Service's selector has no matchExpressions; it takes only labels with their values".into()
                }
                _ if cause.ends_with("expected a string") && !is_collection => format!("{cause}; put it in quotes"),
                _ => cause,
            };
            self.problem_at(&steps.collect::<Vec<_>>(), format!("{path}: {cause}"))
        })
    }
}

/// As kubectl would send it: with no `null`, and with `80.0` as `80`.
fn as_sent(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .iter()
            .filter(|(_, field)| !field.is_null())
            .map(|(key, field)| (key.clone(), as_sent(field)))
            .collect(),
        Value::Array(items) => items.iter().map(as_sent).collect(),
        Value::Number(number) => number
            .as_f64()
            .and_then(|number| number.to_string().parse::<i32>().ok())
            .map_or_else(|| value.clone(), Value::from),
        other => other.clone(),
    }
}
