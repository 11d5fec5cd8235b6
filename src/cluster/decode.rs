//! From one item of a list or a watch to what the index stores.

use serde_json::Value;
use serde_json::value::RawValue;

use crate::index::{Content, Item, Source};
use crate::model::{Fact, Facts, Gap, Key, Kind, Neighbour, Object, Text, Unread, keys, wire};

pub fn item(source: Source, raw: &RawValue) -> Item {
    let read = || -> anyhow::Result<Item> {
        if let Source::Objects(kind) = source
            && !kind.is_member()
        {
            // The parser's error could quote a pod, which can hold secrets.
            let (neighbour, _) =
                Neighbour::read(kind, "", raw).map_err(|_| anyhow::anyhow!("it has an unknown shape"))?;
            let (namespace, name) = (neighbour.namespace.clone(), neighbour.meta.name.clone());
            return Ok(Item { namespace, name, content: Content::Object(Object::Neighbour(neighbour.into())) });
        }
        let object: wire::Object = serde_json::from_str(raw.get())?;
        #[cfg(feature = "test-hooks")]
        crate::test_hooks::trip("cache", &object.metadata.name);
        let content = match source {
            Source::Objects(kind) => Content::Object(object.record(kind)?),
            Source::Namespaces => {
                Content::Namespace(object.metadata.label(keys::MODE).and_then(|mode| mode.parse().ok()))
            }
        };
        Ok(placed(object.metadata.namespace, object.metadata.name, content))
    };
    read().unwrap_or_else(|error| unreadable(source, raw, &error))
}

fn unreadable(source: Source, raw: &RawValue, error: &anyhow::Error) -> Item {
    let object: Value = serde_json::from_str(raw.get()).unwrap_or_default();
    let text = |value: &Value| Text::from(value.as_str().unwrap_or_default());
    let (namespace, name) = (text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]));
    tracing::warn!(kind = source.name(), ?namespace, ?name, error = error.to_string(), "cannot read an object");
    let Source::Objects(kind) = source else { return placed(namespace, name, Content::Namespace(None)) };
    let gap = Gap::new(Unread::Object(Key::new(kind, &namespace, &name)), "it cannot be read");
    let service = if kind == Kind::EndpointSlice {
        text(&object["metadata"]["labels"][keys::SERVICE_NAME])
    } else {
        name.clone()
    };
    let content = Content::Unreadable { kind, service, gap: gap.doubting(Facts::of(&[Fact::OtherObjects])).into() };
    placed(namespace, name, content)
}

fn placed(namespace: Text, name: Text, content: Content) -> Item {
    Item { namespace: if matches!(content, Content::Namespace(_)) { name.clone() } else { namespace }, name, content }
}
