//! Playing a step of `tests/data/scenarios.yaml`, and holding its forecast against what the controllers did.

use std::collections::{BTreeMap, BTreeSet};

use lab::objects::{self, Object};
use lab::{Client, Reply};
use serde_json::{Value, json};

pub struct Played {
    pub reply: Reply,
    /// `None` if the API server refused the write.
    pub forecast: Option<Value>,
}

/// `stored` are the namespace's objects. Gives `None` if the step names one that is not there.
pub fn play(client: &Client, namespace: &str, stored: &[Value], step: &Value) -> Option<Played> {
    let change = filled(stored, step.get("with").unwrap_or(&json!({})))?;
    let (reply, old) = if let Some(name) = step["create"].as_str() {
        let mut object = objects::base(name).unwrap();
        json_patch::merge(&mut object, &change);
        (client.create(namespace, &object), None)
    } else {
        let (method, name) =
            step["patch"].as_str().map_or_else(|| ("DELETE", step["delete"].as_str().unwrap()), |name| ("PATCH", name));
        let old = target(stored, name)?;
        (client.call(method, &objects::path(namespace, &old), &change), Some(old))
    };
    let forecast = (reply.status < 300).then(|| {
        let is_watched = |object: &&Value| object["kind"] != "Pod";
        let new = Some(&reply.body).filter(|_| step["delete"].is_null());
        sliceguard::test_hooks::forecast(
            stored,
            "web",
            old.as_ref().filter(is_watched),
            new.filter(is_watched),
            change["propagationPolicy"] == "Orphan",
        )
    });
    Some(Played { reply, forecast })
}

fn target(stored: &[Value], name: &str) -> Option<Value> {
    let base = objects::base(name);
    let is_it = |object: &&Value| match &base {
        Some(base) => object["kind"] == base["kind"] && object.name() == base.name(),
        None => {
            object["kind"] == "EndpointSlice"
                && (name == format!("{}-slice", object.manager()) || name == object.name())
        }
    };
    stored.iter().find(is_it).cloned().or(base.clone().filter(|base| base["kind"] == "Pod"))
}

fn filled(stored: &[Value], value: &Value) -> Option<Value> {
    Some(match value {
        Value::String(mark) if mark == "$SERVICE_UID" => target(stored, "service")?["metadata"]["uid"].take(),
        Value::String(mark) if mark == "$ENDPOINTS_UID" => target(stored, "endpoints")?["metadata"]["uid"].take(),
        Value::String(mark) if mark.ends_with("_ADDRESSES") => {
            let count: usize = mark.trim_matches(|character: char| !character.is_ascii_digit()).parse().unwrap();
            (0..count).map(|n| json!({"ip": format!("198.18.{}.{}", n / 250, n % 250 + 1)})).collect()
        }
        Value::Array(items) => items.iter().map(|item| filled(stored, item)).collect::<Option<_>>()?,
        Value::Object(map) => Value::Object(
            map.iter().map(|(key, item)| Some((key.clone(), filled(stored, item)?))).collect::<Option<_>>()?,
        ),
        other => other.clone(),
    })
}

pub fn within(objects: &[Value], namespace: &str) -> Vec<Value> {
    objects.iter().filter(|object| object["metadata"]["namespace"] == namespace).cloned().collect()
}

/// Compares per manager: whether it has slices, and their backends. Slices from pods are compared by existence only.
pub fn disagreement(forecast: &Value, settled: &[Value]) -> Option<String> {
    let mut foreseen: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
    for slice in forecast["slices"].items() {
        let backends = slice["backends"].items().iter().map(|backend| backend.as_str().unwrap().to_owned());
        foreseen.entry(slice["manager"].as_str().unwrap()).or_default().extend(backends);
    }
    let mut real: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
    for slice in objects::slices_of(settled, "web") {
        real.entry(slice.manager()).or_default().extend(objects::backends(slice));
    }
    if forecast["slices"].items().iter().any(|slice| slice["fromPods"] == true) {
        for side in [&mut foreseen, &mut real] {
            side.entry("controller").and_modify(BTreeSet::clear);
        }
    }
    (foreseen != real).then(|| format!("forecast {foreseen:?}, but the controllers made {real:?}"))
}
