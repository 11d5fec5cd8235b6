//! Reading what can be read of a workload or a referrer that has a bad field, as a custom resource or a manifest may.

use serde_json::{Value, json};
use serde_path_to_error::{Segment, Track};

use super::Metadata;
use crate::model::text::shown;
use crate::model::{Kind, Neighbour, Purpose, Reads, Reference, Target, UnknownFields, WantedPort};

/// Each takes another pass over the object. Past this many, nothing of the `spec` is taken as known.
const MAX_BAD_FIELDS: usize = 16;

/// Takes out one bad field after another. `None` if not even the object's name can be read.
pub(super) fn read(kind: Kind, namespace: &str, mut object: Value) -> Option<(Neighbour, Metadata)> {
    let mut unknown = UnknownFields::default();
    for count in 0..MAX_BAD_FIELDS * 2 {
        let mut track = Track::new();
        let input = serde_path_to_error::Deserializer::new(&object, &mut track);
        if let Ok((mut neighbour, metadata)) = Neighbour::read_whole(kind, namespace, input) {
            count_as_possible_reader(&mut neighbour);
            neighbour.unknown = Some(unknown.into());
            return (!neighbour.meta.name.is_empty()).then_some((neighbour, metadata));
        }
        let path = track.path();
        if unknown.reason.is_empty() {
            // The parser's own words could quote a secret.
            unknown.reason = format!("its {} cannot be read", shown(&path.to_string()));
        }
        let steps: Vec<_> = path.iter().map(step).collect();
        let steps: Vec<_> = steps.iter().map(String::as_str).collect();
        let is_given_up = count >= MAX_BAD_FIELDS && steps.first() == Some(&"spec");
        take_out(&mut object, if is_given_up { &["spec"] } else { &steps }, &mut unknown)?;
    }
    None
}

fn step(segment: &Segment) -> String {
    if let Segment::Seq { index } = segment { index.to_string() } else { segment.to_string() }
}

/// What takes the place of a selector selects everything.
fn take_out(object: &mut Value, path: &[&str], unknown: &mut UnknownFields) -> Option<()> {
    match path {
        ["spec", "selector", ..] => object["spec"]["selector"] = json!({}),
        ["spec", "namespaceSelector", ..] => object["spec"]["namespaceSelector"] = json!({"any": true}),
        [.., "labels", _] => *field(object, path)? = json!("$UNKNOWN"),
        [parents @ .., last] => {
            let is_in_container = path.iter().any(|step| ["containers", "initContainers"].contains(step));
            unknown.ports |= is_in_container || *last != "labels";
            unknown.labels |= !is_in_container && path[0] == "spec";
            match field(object, parents)? {
                Value::Array(items) => drop(items.remove(last.parse().ok()?)),
                parent => drop(parent.as_object_mut()?.remove(*last)?),
            }
        }
        [] => return None,
    }
    Some(())
}

fn field<'a>(object: &'a mut Value, path: &[&str]) -> Option<&'a mut Value> {
    path.iter().try_fold(object, |value, step| match value {
        Value::Array(items) => items.get_mut(step.parse::<usize>().ok()?),
        other => other.get_mut(step),
    })
}

/// A reader that cannot be read in full may need the Endpoints of any Service that it is not known to leave out.
fn count_as_possible_reader(reader: &mut Neighbour) {
    if !matches!(reader.kind.purpose(), Purpose::Monitor | Purpose::Reader | Purpose::ApiCaller) {
        return;
    }
    let mut references = reader.references.to_vec();
    if let [monitor @ Reference { target: Target::Selected(_), .. }] = &mut references[..] {
        monitor.port = WantedPort::Any;
        monitor.reads = if monitor.reads == Reads::Traffic { Reads::Traffic } else { Reads::PossiblyEndpoints };
    } else {
        let target = Target::Selected(Box::default());
        references.push(Reference { target, port: WantedPort::Any, reads: Reads::PossiblyEndpoints });
    }
    reader.references = references.into();
}
