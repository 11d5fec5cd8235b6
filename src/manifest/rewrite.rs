//! Manifests with slices in place of Endpoints. Every other document passes through as it was written.

use std::borrow::Cow;
use std::collections::HashSet;

use serde_json::Value;

use super::document::is_marker;
use super::entry::Read;
use super::yaml::to_yaml;
use super::{Document, Entry, Source, Unreadable, position};
use crate::convert::{self, metadata};
use crate::model::text::{printable, shown};
use crate::model::{Endpoints, Group, Object, SkipMirror, Text, keys};

#[derive(Debug, Default)]
pub struct Conversion {
    pub output: String,
    pub converted: usize,
    /// A line for each Endpoints object that was left alone.
    pub notes: Vec<String>,
}

/// What the other manifests say of each Service, by namespace and name.
#[derive(Default)]
struct Context {
    has_selector: HashSet<(Text, Text)>,
    has_slice: HashSet<(Text, Text)>,
    /// By the slice's own name.
    taken: HashSet<(Text, Text)>,
}

pub fn convert(sources: &[Source], keep_endpoints: bool) -> Result<Conversion, Vec<Unreadable>> {
    let mut errors = Vec::new();
    let documents: Vec<_> = sources
        .iter()
        .flat_map(Source::documents)
        .filter_map(|read| read.map_err(|error| errors.push(error)).ok())
        .collect();
    let mut context = Context::default();
    for read in documents.iter().flat_map(Document::entries).filter_map(|entry| entry.read().transpose()) {
        match read {
            Ok(read) => context.learn(read),
            Err(error) => errors.push(error),
        }
    }
    let mut conversion = Conversion::default();
    if errors.is_empty() {
        errors.extend(documents.iter().filter_map(|document| conversion.add(document, &context, keep_endpoints).err()));
    }
    if errors.is_empty() { Ok(conversion) } else { Err(errors) }
}

fn key(namespace: &str, name: &str) -> (Text, Text) {
    (if namespace.is_empty() { "default" } else { namespace }.into(), name.into())
}

impl Context {
    fn learn(&mut self, Read { namespace, version, .. }: Read) {
        if version.object.as_slice().is_some() {
            self.taken.insert(key(&namespace, &version.object.meta().name));
        }
        let set = match &version.object {
            Object::Service(service) if service.has_selector => &mut self.has_selector,
            Object::Slice(slice) if slice.is_hand_written() => &mut self.has_slice,
            _ => return,
        };
        set.extend(version.object.service_name().map(|name| key(&namespace, name)));
    }

    fn reason_to_leave(&self, namespace: &str, endpoints: &Endpoints) -> Option<&'static str> {
        let key = key(namespace, &endpoints.meta.name);
        Some(match endpoints {
            Endpoints { lock: Some(_), .. } => "they are a leader lock, which a program rewrites as it runs",
            _ if endpoints.is_empty() => "they are empty, so something fills them at run time",
            _ if Group::is_of_api_server(&key.0, &key.1) => "they are the API server's",
            _ if self.has_selector.contains(&key) => "their Service has a selector, so its slices come from its pods",
            Endpoints { by_controller: true, .. } => "the Endpoints controller made them from pods",
            Endpoints { skip_mirror: SkipMirror::True, .. } if self.has_slice.contains(&key) => {
                "they have skip-mirror, and slices already; to convert them afresh, remove those slices"
            }
            _ => return None,
        })
    }
}

impl Conversion {
    fn add(&mut self, document: &Document<'_>, context: &Context, keep_endpoints: bool) -> Result<(), Unreadable> {
        let entries = document.entries();
        let replacements: Vec<_> = entries
            .iter()
            .map(|entry| self.replacement(document, entry, context, keep_endpoints))
            .collect::<Result<_, _>>()?;
        if replacements.iter().all(Option::is_none) {
            // kubectl reads the output as YAML, which lacks some of JSON's escapes.
            let has_escapes = document.is_json && document.text.contains('\\');
            self.pass_through(&if has_escapes {
                Cow::Owned(to_yaml(&document.value))
            } else {
                Cow::Borrowed(document.text)
            });
            return Ok(());
        }
        // What is rewritten has no place for its comments, so they move to its head.
        let mut comments: String =
            position::comments(document.text).into_iter().map(|comment| comment + "\n").collect();
        for (entry, replacement) in entries.iter().zip(replacements) {
            for yaml in replacement.unwrap_or_else(|| vec![to_yaml(&standalone(entry))]) {
                self.output.extend(["---\n", &std::mem::take(&mut comments), &yaml]);
            }
        }
        Ok(())
    }

    fn replacement(
        &mut self,
        document: &Document<'_>,
        entry: &Entry<'_>,
        context: &Context,
        keep_endpoints: bool,
    ) -> Result<Option<Vec<String>>, Unreadable> {
        let Some(Read { namespace, version, .. }) = entry.read()? else { return Ok(None) };
        let Some(endpoints) = version.object.as_endpoints() else { return Ok(None) };
        let (name, whole) = (shown(&endpoints.meta.name), entry.whole_endpoints()?);
        if let Some(reason) = context.reason_to_leave(&namespace, endpoints) {
            self.notes.push(format!(
                "{}:{}: left Endpoints {name} alone: {reason}",
                printable(document.file),
                entry.line()
            ));
            return Ok(None);
        }
        let slices = convert::slices(&whole).map_err(|invalid| entry.error(format!("Endpoints {name}: {invalid}")))?;
        let mut names = slices.iter().filter_map(|slice| slice.metadata.name.as_deref());
        if let Some(taken) = names.find(|name| context.taken.contains(&key(&namespace, name))) {
            return Err(entry.error(format!(
                "Endpoints {name}: there is a slice named {} already; rename or remove it",
                shown(taken)
            )));
        }
        let mut documents: Vec<_> = slices.iter().map(to_yaml).collect();
        if keep_endpoints {
            let mut kept = standalone(entry);
            metadata::strip_server_made(&mut kept);
            json_patch::merge(&mut kept, &serde_json::json!({"metadata": {"labels": {keys::SKIP_MIRROR: "true"}}}));
            documents.push(to_yaml(&kept));
        }
        self.converted += 1;
        Ok(Some(documents))
    }

    /// The output starts with a separator, or kubectl would take all of it for JSON if its first document is.
    fn pass_through(&mut self, text: &str) {
        if text.trim().is_empty() {
            return;
        }
        if !is_marker(text, "---") && !text.starts_with('%') {
            self.output.push_str("---\n");
        }
        self.output.push_str(text.trim_start_matches('\n'));
        if !text.ends_with('\n') {
            self.output.push('\n');
        }
    }
}

/// An item of a list, as a document of its own.
fn standalone(entry: &Entry<'_>) -> Value {
    let mut value = entry.value.clone();
    if let (Some(fields), Some(api_version), Some(kind)) = (value.as_object_mut(), entry.api_version, entry.kind_name) {
        fields.extend([("apiVersion".into(), api_version.into()), ("kind".into(), kind.into())]);
    }
    value
}
