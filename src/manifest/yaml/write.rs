//! Writing a manifest.

use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_saphyr::DoubleQuoted;

use super::quotes::{Keys, Quotes};

const FIRST_KEYS: [&str; 5] = ["apiVersion", "kind", "metadata", "addressType", "ports"];

/// An object in block style, with its type and metadata first. The first of `quotes` that knows a variable decides.
pub fn to_yaml(object: &Value, quotes: &[&Quotes]) -> String {
    serde_saphyr::to_string(&MapEntry { keys: None, value: object, quotes })
        .expect("any JSON value can be written as YAML")
}

#[derive(Clone, Copy)]
struct MapEntry<'a> {
    /// `None` for the object itself.
    keys: Option<Keys<'a>>,
    value: &'a Value,
    quotes: &'a [&'a Quotes],
}

impl MapEntry<'_> {
    fn keeps_quotes(&self, text: &str) -> bool {
        // A port is a number, even where JSON has had to quote its variable.
        let keys = self.keys.filter(|keys| text.contains('$') && *keys != ["ports", "port"]);
        keys.and_then(|keys| self.quotes.iter().find_map(|quotes| quotes.has(text, keys))).unwrap_or(false)
    }
}

impl Serialize for MapEntry<'_> {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        match self.value {
            Value::Object(fields) => {
                let mut fields = Vec::from_iter(fields);
                if self.keys.is_none() {
                    fields.sort_by_key(|(key, _)| {
                        FIRST_KEYS.iter().position(|first| first == key).unwrap_or(FIRST_KEYS.len())
                    });
                }
                let [_, parent] = self.keys.unwrap_or_default();
                output.collect_map(
                    fields.into_iter().map(|(key, value)| (key, Self { keys: Some([parent, key]), value, ..*self })),
                )
            }
            Value::Array(items) => output.collect_seq(items.iter().map(|value| Self { value, ..*self })),
            Value::String(text) if self.keeps_quotes(text) => DoubleQuoted(text).serialize(output),
            other => other.serialize(output),
        }
    }
}
