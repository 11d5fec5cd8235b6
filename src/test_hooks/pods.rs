//! The forecast of what the slice controller makes of pods, for the test that holds it against the real one.

use std::collections::BTreeSet;

use serde_json::Value;

use super::forecast::version;
use crate::forecast::Forecast;
use crate::index::{Index, Lookup, Overlay};
use crate::model::{Digest, Environment, Kind, Neighbour, Object, Write};
use crate::traffic::AddressPort;

/// The backends that the Service among `objects` will have once it has become `written`, on this Kubernetes version.
///
/// Each is `ADDRESS PORT HEALTH`, and then `local` if it is on `node`.
///
/// # Panics
///
/// If an object cannot be read, or the first is not the Service.
#[must_use]
pub fn backends_from_pods(objects: &[Value], written: &Value, kubernetes: &str, node: &str) -> BTreeSet<String> {
    let (index, pods) = read(objects);
    let write = Write::Update { old: version(&objects[0]), new: version(written) };
    let environment = Environment { version: kubernetes.parse().ok(), ..Environment::default() };
    let before = Forecast::of(index.group("", &write.object().meta().name), environment);

    let (mut found, listed) = (BTreeSet::new(), index.view());
    let links = listed.with(&pods).links(Lookup::of("", &before.stored.name, write.object().as_service()));
    for slice in before.after(&[&write]).with_pods(&links).slices {
        for entry in AddressPort::of_slice(&slice) {
            let port = entry.port.map(|port| format!("{}/{}/{}", port.name, port.protocol, port.number.unwrap_or(0)));
            let place = if entry.backend.node == Digest::of(node) { " local" } else { "" };
            found.insert(format!(
                "{} {} {:?}{place}",
                entry.backend.ip,
                port.as_deref().unwrap_or("-"),
                entry.backend.health
            ));
        }
    }
    found
}

/// Sorts pods from the objects of groups, all in the namespace with no name. Where there are pods, those are all.
pub(super) fn read(objects: &[Value]) -> (Index, Overlay) {
    let (mut index, mut pods) = (Index::default(), Overlay::default());
    for object in objects {
        if object["kind"] == "Pod" {
            let (pod, _) = Neighbour::read(Kind::Pod, "", object).expect("a readable pod");
            pods.index.insert("", Object::Neighbour(Neighbour { namespace: "".into(), ..pod }.into()));
            pods.read.add_all_pods("");
        } else {
            index.insert("", version(object).object);
        }
    }
    (index, pods)
}
