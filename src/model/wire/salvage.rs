//! What is known of a workload or a referrer that has a bad field or a variable, as a custom resource or a manifest may.

use std::sync::Arc;

use serde_json::{Value, json};
use serde_path_to_error::{Deserializer, Segment, Track};

use super::Metadata;
use crate::model::text::{has_variable, shown};
use crate::model::{Fact, Facts, Gap, Neighbour, Purpose, Reads, Reference, Target, TargetPort, Unread, WantedPort};

/// Each takes another pass over the object. Past this many, nothing of the `spec` is taken as known.
const MAX_BAD_FIELDS: usize = 16;
/// It stands for a label's key or value that cannot be read.
const UNKNOWN: &str = "$UNKNOWN";

/// Takes out one bad field after another. `None` if not even the object's name can be read.
pub(super) fn read(
    mut object: Value,
    read_whole: impl Fn(Deserializer<'_, '_, &Value>) -> Option<(Neighbour, Metadata)>,
) -> Option<(Neighbour, Metadata)> {
    let (mut doubts, mut first_path, mut are_variables) = (Facts::default(), None, true);
    for count in 0..MAX_BAD_FIELDS * 2 {
        let mut track = Track::new();
        if let Some((mut neighbour, metadata)) = read_whole(Deserializer::new(&object, &mut track)) {
            // The parser's own words could quote a secret.
            let fault = if are_variables { "holds a variable" } else { "cannot be read" };
            let gap = gap(&neighbour, format!("its {} {fault}", first_path?), doubts);
            neighbour.gap = Some(Gap { is_ordinary: are_variables, ..gap }.into());
            widen(&mut neighbour, doubts);
            return (!neighbour.meta.name.is_empty()).then_some((neighbour, metadata));
        }
        let path = track.path();
        first_path.get_or_insert_with(|| shown(&path.to_string()).into_owned());
        let steps: Vec<_> = path.iter().map(step).collect();
        let steps: Vec<_> = steps.iter().map(String::as_str).collect();
        are_variables &= field(&mut object, &steps).and_then(|it| it.as_str()).is_some_and(has_variable);
        let is_given_up = count >= MAX_BAD_FIELDS && steps.first() == Some(&"spec");
        doubts = take_out(&mut object, if is_given_up { &["spec"] } else { &steps }, doubts)?;
    }
    None
}

/// A port that is a variable may be any, and a Service whose name is one is none that we know.
pub(super) fn without_variables(mut reference: Reference) -> Option<Reference> {
    if matches!(&reference.port, WantedPort::Named(name) | WantedPort::OrTarget(TargetPort::Name(name)) if has_variable(name))
    {
        reference.port = WantedPort::Any;
    }
    // Its Endpoints are kept for a reader whose Service has the same variable in its name.
    Some(reference).filter(|it| !it.names_variable() || !matches!(it.reads, Reads::Traffic | Reads::Nothing))
}

/// Kubernetes takes a dollar sign in none of these fields, so only a manifest has one.
pub(super) fn variables(neighbour: &Neighbour) -> Option<Gap> {
    let is_open = |reference: &Reference| match &reference.target {
        Target::Named { .. } => reference.names_variable() && !reference.reads.may_be_traffic(),
        Target::Selected(selected) => selected.selector.pairs().any(|(_, value)| has_variable(value)),
    };
    let template = neighbour.template.as_deref();
    let in_ports = template.is_some_and(|it| it.ports.iter().any(|port| has_variable(&port.name)));
    let place = match template {
        _ if in_ports => "ports",
        Some(template) if has_variable(template.labels.as_str()) => "labels",
        _ => neighbour.references.iter().any(is_open).then_some("references")?,
    };
    let doubts = Facts::of(&[Fact::References]).and_if(in_ports, Fact::ContainerPorts);
    Some(gap(neighbour, format!("its {place} hold a variable"), doubts).ordinary())
}

/// What is not known of a referrer bears only on findings about that referrer.
fn gap(neighbour: &Neighbour, reason: String, doubts: Facts) -> Gap {
    let gap = Gap::new(Unread::Object(neighbour.key()), reason);
    if !matches!(neighbour.kind.purpose(), Purpose::Workload | Purpose::Pods) {
        return Gap {
            only_about: Some(neighbour.key()),
            ..gap.doubting(Facts::default().and_if(doubts.has(Fact::References), Fact::References))
        };
    }
    let has_open_label = neighbour.template.as_ref().is_some_and(|it| has_variable(it.labels.as_str()));
    gap.doubting(doubts.without(Fact::References).and_if(has_open_label, Fact::Selection))
}

fn step(segment: &Segment) -> String {
    if let Segment::Seq { index } = segment { index.to_string() } else { segment.to_string() }
}

/// Adds what that puts in doubt, for a workload or a referrer. What takes the place of a selector selects everything.
fn take_out(object: &mut Value, path: &[&str], doubts: Facts) -> Option<Facts> {
    match path {
        ["spec", "selector", ..] => object["spec"]["selector"] = json!({}),
        ["spec", "namespaceSelector", ..] => object["spec"]["namespaceSelector"] = json!({"any": true}),
        [.., "labels", _] => *field(object, path)? = json!(UNKNOWN),
        [parents @ .., last] => {
            match field(object, parents)? {
                Value::Array(items) => drop(items.remove(last.parse().ok()?)),
                parent => drop(parent.as_object_mut()?.remove(*last)?),
            }
            let is_in_container = path.iter().any(|step| ["containers", "initContainers"].contains(step));
            // A reference that loses any other field is only less exact, or is gone.
            let doubts = doubts.and_if(["namespace", "group", "kind", "weight"].contains(last), Fact::References);
            let is_in_spec = path[0] == "spec";
            return Some(
                doubts.and_if(is_in_spec, Fact::ContainerPorts).and_if(is_in_spec && !is_in_container, Fact::Selection),
            );
        }
        [] => return None,
    }
    Some(doubts.and(Fact::References))
}

fn field<'a>(object: &'a mut Value, path: &[&str]) -> Option<&'a mut Value> {
    path.iter().try_fold(object, |value, step| match value {
        Value::Array(items) => items.get_mut(step.parse::<usize>().ok()?),
        other => other.get_mut(step),
    })
}

/// A workload whose labels are lost may have any. A reader that cannot be read in full may need the Endpoints of any
/// Service that it is not known to leave out.
fn widen(neighbour: &mut Neighbour, doubts: Facts) {
    if let Some(template) = neighbour.template.as_mut().filter(|_| doubts.has(Fact::Selection)) {
        Arc::make_mut(template).labels = template.labels.pairs().chain([(UNKNOWN, "")]).collect();
    }
    if !matches!(neighbour.kind.purpose(), Purpose::Monitor | Purpose::Reader | Purpose::ApiCaller) {
        return;
    }
    let mut references = neighbour.references.to_vec();
    if matches!(references.first(), Some(Reference { target: Target::Selected(_), .. })) {
        for monitor in &mut references {
            monitor.port = WantedPort::Any;
            monitor.reads = if monitor.reads == Reads::Traffic { Reads::Traffic } else { Reads::PossiblyEndpoints };
        }
    } else {
        let target = Target::Selected(Box::default());
        references.push(Reference::new(target, WantedPort::Any, Reads::PossiblyEndpoints));
    }
    neighbour.references = references.into();
}
