//! Mistakes that the API server would refuse, and that would otherwise be judged as something that they are not.

use serde_json::Value;

use crate::model::wire::parse_ip;
use crate::model::{Family, Kind, keys};

/// The keys and list positions that lead to a value.
pub type Path = Vec<String>;

/// A kind or an API version that is nearly one of ours.
pub fn near_miss(api_version: &str, kind: &str) -> Option<String> {
    let is_like =
        |known: &Kind| known.to_string().trim_end_matches('s').eq_ignore_ascii_case(kind.trim_end_matches(['s', 'S']));
    let meant = Kind::ALL.into_iter().find(is_like)?;
    let is_ours = matches!(api_version, "v1" | "core/v1") || api_version.starts_with("discovery");
    is_ours.then(|| {
        format!("there is no {kind} in {api_version}; write apiVersion: {} and kind: {meant}", meant.api_version())
    })
}

pub fn mistake(kind: Kind, object: &Value) -> Option<(Path, String)> {
    let family = object["addressType"].as_str().and_then(|name| name.parse::<Family>().ok());
    if kind == Kind::EndpointSlice && family.is_none() && object["addressType"] != "FQDN" {
        return Some((vec!["addressType".into()], "addressType must be IPv4, IPv6 or FQDN".into()));
    }
    find(object, &mut Vec::new(), &|path, value| match (path, value) {
        (["metadata", "annotations" | "managedFields", ..] | ["status", ..], _) => None,
        (_, Value::String(text)) if text.contains("{{") => Some(format!("'{text}' is no value that Kubernetes takes")),
        // In a command that we print, it would be read as a flag.
        (
            ["metadata", "name" | "generateName" | "namespace"] | ["metadata", "labels", keys::SERVICE_NAME],
            Value::String(name),
        ) if name.starts_with('-') => Some(format!("'{name}' is no name that Kubernetes takes")),
        ([.., "ports", _, "protocol"], Value::String(name)) if !["", "TCP", "UDP", "SCTP"].contains(&name.as_str()) => {
            Some(format!("protocol '{name}' is none of TCP, UDP and SCTP"))
        }
        ([.., "ports", _, "port"], Value::Number(number))
            if number.as_f64().is_some_and(|number| !(1.0..=65535.0).contains(&number)) =>
        {
            Some(format!("port {number} is not between 1 and 65535"))
        }
        (["endpoints", _, "addresses", _], Value::String(address)) => family
            .filter(|family| parse_ip(address).map(Family::of) != Some(*family))
            .map(|family| format!("'{address}' is no {family} address")),
        _ => None,
    })
}

/// The first scalar about which `judge` has something to say. In the path that it is given, a list position is empty.
fn find<'a>(
    value: &'a Value,
    keys: &mut Vec<&'a str>,
    judge: &impl Fn(&[&str], &Value) -> Option<String>,
) -> Option<(Path, String)> {
    let mut descend = |key: &'a str, place: Option<usize>, inner: &'a Value| {
        keys.push(key);
        let found = find(inner, keys, judge);
        keys.pop();
        let (mut path, cause) = found?;
        path.insert(0, place.map_or_else(|| key.into(), |place| place.to_string()));
        Some((path, cause))
    };
    match value {
        Value::Object(fields) => fields.iter().find_map(|(key, inner)| descend(key, None, inner)),
        Value::Array(items) => items.iter().enumerate().find_map(|(place, inner)| descend("", Some(place), inner)),
        scalar => judge(keys, scalar).map(|cause| (Path::new(), cause)),
    }
}
