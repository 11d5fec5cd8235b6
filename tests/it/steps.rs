//! Playing a step of `tests/data/scenarios.yaml`, and holding its forecast against what the controllers did.

use std::collections::{BTreeMap, BTreeSet};

use lab::objects::{self, Object};
use lab::{Client, Reply};
use serde_json::{Value, json};

/// A step, as a request.
pub struct Call {
    method: &'static str,
    path: String,
    body: Value,
    pub old: Option<Value>,
}

impl Call {
    /// `stored` are the namespace's objects. Gives `None` if the step names one that is not there.
    pub fn of(step: &Value, namespace: &str, stored: &[Value]) -> Option<Self> {
        let change = filled(stored, step.get("with").unwrap_or(&json!({})))?;
        if let Some(name) = step["create"].as_str() {
            let mut body = objects::base(name).unwrap();
            json_patch::merge(&mut body, &change);
            return Some(Self {
                method: "POST",
                path: objects::collection(body["kind"].as_str().unwrap(), namespace),
                body,
                old: None,
            });
        }
        let (method, name) =
            step["patch"].as_str().map_or_else(|| ("DELETE", step["delete"].as_str().unwrap()), |name| ("PATCH", name));
        let old = target(stored, name)?;
        let subresource = if change["status"].is_object() { "/status" } else { "" };
        Some(Self { method, path: objects::path(namespace, &old) + subresource, body: change, old: Some(old) })
    }

    pub fn send(&self, client: &Client, namespace: &str) -> Reply {
        if self.method == "POST" {
            client.create(namespace, &self.body)
        } else {
            client.call(self.method, &self.path, &self.body)
        }
    }

    pub fn dry_run(&self, client: &Client) -> Reply {
        // A delete reads its options from the body alone.
        let body = if self.method == "DELETE" { self.body.clone().with("dryRun: [All]") } else { self.body.clone() };
        client.call(self.method, &format!("{}?dryRun=All", self.path), &body)
    }

    pub fn is_about_a_pod(&self) -> bool {
        self.path.contains("/pods")
    }

    pub fn new_object<'a>(&self, reply: &'a Reply) -> Option<&'a Value> {
        (self.method != "DELETE").then_some(&reply.body)
    }

    /// `distort` stands between each object and the forecast, to break that on purpose.
    pub fn forecast(&self, stored: &[Value], reply: &Reply, distort: fn(&Value) -> Value) -> Value {
        let [old, new] = [self.old.as_ref(), self.new_object(reply)]
            .map(|object| object.filter(|_| !self.is_about_a_pod()).map(distort));
        let stored: Vec<_> = stored.iter().map(distort).collect();
        let mut forecast = sliceguard::test_hooks::forecast(
            &stored,
            "web",
            old.as_ref(),
            new.as_ref(),
            self.body["propagationPolicy"] == "Orphan",
        );
        if self.leaves_a_terminating_mirror() {
            forecast["unknown"] = true.into();
        }
        forecast
    }

    /// The mirroring controller then races the garbage collector. If its update is the one to drop the finalizer, the
    /// slice goes, and the controller waits for ever to see it.
    fn leaves_a_terminating_mirror(&self) -> bool {
        let adds_finalizer = matches!(self.body["propagationPolicy"].as_str(), Some("Orphan" | "Foreground"));
        adds_finalizer && self.old.as_ref().is_some_and(|old| old.manager() == "mirror")
    }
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
