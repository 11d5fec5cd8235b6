//! Mistakes that the API server would refuse, and that would otherwise be judged as something that they are not.

use std::net::IpAddr;

use serde_json::Value;

use super::position::FieldPath;
use crate::model::text::shown;
use crate::model::wire::parse_ip;
use crate::model::{Family, Kind, keys};

/// A kind or an API version that is nearly one of ours. No other built-in kind is within two letters of them.
pub fn near_miss(api_version: &str, kind: &str) -> Option<String> {
    if !kind.is_ascii() && Kind::MEMBERS.iter().any(|known| known.api_version() == api_version) {
        // The lines after it may have run into it.
        let kind = kind.split(' ').next().unwrap_or_default();
        return Some(format!("there is no '{kind}' in {api_version}; a kind has only ASCII letters and digits"));
    }
    let typed = kind.to_lowercase();
    let is_like = |known: &Kind| {
        let known = known.to_string().to_lowercase();
        strsim::osa_distance(&known, &typed) <= if typed.starts_with(&known[..1]) { 2 } else { 1 }
    };
    let meant = Kind::MEMBERS.into_iter().find(is_like)?;
    // With both wrong it is another tool's file, such as Datadog's `service` in `v3`.
    if kind != meant.to_string() && !api_version.to_lowercase().contains("v1") {
        return None;
    }
    // The group of a custom resource has a dot.
    let is_built_in = match api_version.split_once('/') {
        Some((group, _)) => !group.contains('.') || strsim::osa_distance(group, "discovery.k8s.io") <= 3,
        None => api_version.starts_with(['v', 'V']) && api_version.len() < 10 || api_version.starts_with("discovery"),
    };
    is_built_in.then(|| {
        format!("there is no '{kind}' in {api_version}; write apiVersion: {} and kind: {meant}", meant.api_version())
    })
}

/// A kind that is nearly a workload's or a referrer's, in that kind's API group or in none that could be another's.
pub fn mistyped_neighbour(api_version: &str, kind: &str) -> Option<String> {
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    let is_like = |known: &Kind| {
        let is_read = known.is_judged() && !known.is_member();
        let in_group = group == known.api().group || !group.contains('.');
        // A Role is no Route.
        let most = if known.name().len() > 5 { 2 } else { 1 };
        is_read && in_group && strsim::osa_distance(&known.name().to_lowercase(), &kind.to_lowercase()) <= most
    };
    let meant = Kind::all().find(is_like).filter(|_| Kind::of(group, kind).is_none())?;
    Some(format!(
        "there is no '{}' in {}; write apiVersion: {} and kind: {meant}",
        shown(kind),
        shown(api_version),
        meant.api_version()
    ))
}

pub fn mistake(kind: Kind, object: &Value) -> Option<(FieldPath, String)> {
    let family = object["addressType"].as_str().and_then(|name| name.parse::<Family>().ok());
    if kind == Kind::EndpointSlice && family.is_none() && object["addressType"] != "FQDN" {
        return Some((vec!["addressType".into()], "addressType must be IPv4, IPv6 or FQDN".into()));
    }
    let is_odd = |text: &str| !text.is_ascii() && text.contains(is_invisible);
    find(object, &mut Vec::new(), &|path, value| match (path, value) {
        (["metadata", "annotations" | "managedFields", ..] | ["status", ..], _) => None,
        ([.., key], _) if is_odd(key) => Some(format!("'{key}' is not a valid field")),
        (_, Value::String(text)) if text.as_bytes().windows(2).any(|pair| pair == b"{{") || is_odd(text) => {
            Some(format!("'{text}' is not a valid value"))
        }
        // In a command that we print, it would be read as a flag, or name something else.
        (
            ["metadata", "name" | "generateName" | "namespace"] | ["metadata", "labels", keys::SERVICE_NAME],
            Value::String(name),
        ) if name.starts_with('-') || name.contains(char::is_control) => Some(format!("'{name}' is not a valid name")),
        ([.., "ports", _, "protocol"], Value::String(name))
            if !["", "TCP", "UDP", "SCTP"].contains(&name.as_str()) && !name.contains('$') =>
        {
            Some(format!("protocol '{name}' is none of TCP, UDP and SCTP"))
        }
        ([.., "ports", _, "port"], Value::Number(number))
            if number.as_f64().is_some_and(|number| !(1.0..=65535.0).contains(&number)) =>
        {
            Some(format!("port {number} is not between 1 and 65535"))
        }
        (["endpoints", _, "addresses", _], Value::String(address)) => family
            .filter(|family| parse_ip(address).map(Family::of) != Some(*family))
            .map(|family| format!("'{address}' is not an {family} address")),
        _ => None,
    })
}

/// An address that older API servers take, and those with the feature StrictIPCIDRValidation refuse.
pub fn ambiguous_address(object: &Value) -> Option<(FieldPath, String)> {
    find(object, &mut Vec::new(), &|path, value| {
        let (["subsets", _, _, _, "ip"]
        | ["endpoints", _, "addresses", _]
        | ["spec", "clusterIP"]
        | ["spec", "clusterIPs" | "externalIPs", _]) = path
        else {
            return None;
        };
        let (text, meant) = (value.as_str()?, parse_ip(value.as_str()?)?);
        let fault = match text.parse::<IpAddr>() {
            Err(_) => "has leading zeros",
            Ok(written) if written != meant => "is an IPv4-mapped IPv6 address",
            Ok(_) => return None,
        };
        Some(format!("{text} {fault}, which newer API servers refuse; write {meant}"))
    })
}

/// The first value about which `judge` has something to say. In the path that it is given, a list position is empty.
fn find<'a>(
    value: &'a Value,
    keys: &mut Vec<&'a str>,
    judge: &impl Fn(&[&str], &Value) -> Option<String>,
) -> Option<(FieldPath, String)> {
    if let Some(cause) = judge(keys, value) {
        return Some((FieldPath::new(), cause));
    }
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
        _ => None,
    }
}

/// Characters that come with text which is pasted from a web page, and look like a space or like nothing.
pub fn is_invisible(character: char) -> bool {
    matches!(character, '\u{a0}' | '\u{2000}'..='\u{200b}' | '\u{202f}' | '\u{3000}' | '\u{feff}')
}
