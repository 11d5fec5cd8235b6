//! Values that are not final: variables that Flux, envsubst or kustomize will fill in.
//!
//! An address or a port number gets a stand-in, so that the object can be read. A finding that could come of an unknown
//! value is then held back.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use serde_json::Value;

use crate::model::text::{digest, has_variable, shown};
use crate::model::{Fact, Facts, Family, Object, keys};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum OpenField {
    Address(Family),
    PortNumber,
    /// A port's name or protocol.
    PortName,
    TargetPort,
    /// Of the object or of its Service.
    Name,
    Namespace,
    SkipMirror,
    Selector,
    /// Any other that the forecast reads.
    Other,
}

#[derive(Clone, Debug, Default)]
pub struct Unknowns {
    fields: Vec<OpenField>,
    /// Each stand-in, with the text that it stands for.
    stand_ins: Vec<(Value, String)>,
}

impl Unknowns {
    /// Puts stand-ins into a Service, Endpoints or a slice.
    pub fn take_from(object: &mut Value) -> Option<Box<Self>> {
        if !holds_variable(object) {
            return None;
        }
        let (mut unknowns, original) = (Box::<Self>::default(), object.clone());
        unknowns.visit(object, &original, &mut Vec::new(), &original.to_string());
        Some(unknowns).filter(|unknowns| !unknowns.fields.is_empty())
    }

    /// In `path`, a list position is empty.
    fn visit<'a>(&mut self, value: &mut Value, original: &'a Value, path: &mut Vec<&'a str>, whole: &str) {
        let mut descend = |key, value: &mut Value, original| {
            path.push(key);
            self.visit(value, original, path, whole);
            path.pop();
        };
        match original {
            Value::Object(fields) => fields.iter().for_each(|(key, inner)| descend(key, &mut value[key], inner)),
            Value::Array(items) => items.iter().enumerate().for_each(|(at, inner)| descend("", &mut value[at], inner)),
            Value::String(text) if has_variable(text) => self.replace(value, text, path, whole),
            _ => {}
        }
    }

    fn replace(&mut self, value: &mut Value, text: &str, path: &[&str], whole: &str) {
        let (field, stand_in): (_, Option<Value>) = match path {
            ["subsets", _, _, _, "ip"] | ["endpoints", _, "addresses", _] => {
                let family = likely_family(text, whole, path[0] == "endpoints");
                (OpenField::Address(family), Some(address_for(text, family).to_string().into()))
            }
            [.., "ports", _, "port" | "nodePort"] => (OpenField::PortNumber, Some(self.port_for(text, whole))),
            [.., "ports", _, "name" | "protocol"] => (OpenField::PortName, None),
            [.., "ports", _, "targetPort"] => (OpenField::TargetPort, None),
            ["metadata", "namespace"] => (OpenField::Namespace, None),
            ["metadata", "name"] | ["metadata", "labels", keys::SERVICE_NAME] => (OpenField::Name, None),
            ["metadata", "labels", keys::SKIP_MIRROR] => (OpenField::SkipMirror, None),
            ["spec", "selector", _] => (OpenField::Selector, None),
            ["addressType"] => (OpenField::Other, Some("IPv4".into())),
            ["endpoints", _, "conditions", _] | ["spec", "publishNotReadyAddresses"] => {
                (OpenField::Other, Some(true.into()))
            }
            ["spec", "type" | "internalTrafficPolicy" | "externalTrafficPolicy"] | ["spec", "ipFamilies", _] => {
                (OpenField::Other, None)
            }
            _ => return,
        };
        if !self.fields.contains(&field) {
            self.fields.push(field);
        }
        if let Some(stand_in) = stand_in {
            *value = stand_in.clone();
            self.stand_ins.extend((field != OpenField::Other).then(|| (stand_in, text.into())));
        }
    }

    /// A number that the object does not hold already.
    fn port_for(&self, text: &str, whole: &str) -> Value {
        let known = self.stand_ins.iter().find(|(stand_in, meant)| stand_in.is_number() && meant == text);
        let below = self.stand_ins.iter().filter_map(|(stand_in, _)| stand_in.as_u64()).min().unwrap_or(65_000);
        let unused = || (1..below).rev().find(|number| !whole.contains(&number.to_string())).unwrap_or(1).into();
        known.map_or_else(unused, |(stand_in, _)| stand_in.clone())
    }

    /// Puts the variables back into what was made from the object.
    pub fn restore(&self, value: &mut Value) {
        match value {
            Value::Object(fields) => fields.values_mut().for_each(|inner| self.restore(inner)),
            Value::Array(items) => items.iter_mut().for_each(|inner| self.restore(inner)),
            _ => {
                if let Some((_, text)) = self.stand_ins.iter().find(|(stand_in, _)| stand_in == value) {
                    *value = text.as_str().into();
                }
            }
        }
    }

    pub fn restore_in(&self, sentence: &mut String) {
        for (stand_in, text) in &self.stand_ins {
            *sentence = sentence.replace(stand_in.to_string().trim_matches('"'), &shown(text));
        }
    }

    /// What may turn out otherwise once the values are known. `has_cluster` says that the group has more objects than these.
    pub(super) fn doubts(&self, group: &[&Object], has_cluster: bool) -> Facts {
        let objects = || group.iter();
        let has_slice = has_cluster || objects().any(|object| object.as_slice().is_some());
        self.fields.iter().fold(Facts::default(), |doubts, field| match field {
            OpenField::Address(family) => {
                let is_wrong_guess =
                    objects().filter_map(|object| object.as_service()).any(|it| !it.has_family(*family));
                doubts.and_if(has_slice, Fact::SameBackends).and_if(is_wrong_guess, Fact::Family)
            }
            OpenField::PortNumber => doubts.and_if(has_slice, Fact::SameBackends).and(Fact::PortNumber),
            OpenField::PortName => doubts.and_if(has_slice, Fact::SameBackends).and(Fact::PortName),
            OpenField::TargetPort => doubts.and(Fact::TargetPort),
            OpenField::Name => doubts.and(if has_cluster { Fact::OtherObjects } else { Fact::Name }),
            OpenField::Namespace => doubts.and_if(has_cluster, Fact::OtherObjects),
            OpenField::Selector => doubts.and(Fact::Selection),
            OpenField::SkipMirror => doubts.and(Fact::SkipMirror).and(Fact::OtherObjects),
            OpenField::Other => doubts.and(Fact::OtherObjects),
        })
    }

    /// Each address that is a variable, with the family that it is taken to have.
    pub fn addresses(&self) -> impl Iterator<Item = (&str, Family)> {
        self.stand_ins
            .iter()
            .filter_map(|(stand_in, text)| Some((&**text, Family::of(stand_in.as_str()?.parse().ok()?))))
    }
}

fn holds_variable(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.iter().any(|(key, inner)| key != "annotations" && holds_variable(inner)),
        Value::Array(items) => items.iter().any(holds_variable),
        other => other.as_str().is_some_and(has_variable),
    }
}

/// A slice states its family. In Endpoints, only the text around the variable and its name can tell.
fn likely_family(text: &str, whole: &str, is_slice: bool) -> Family {
    let is_ipv6 = if is_slice {
        whole.contains(r#""addressType":"IPv6""#)
    } else {
        let name = text.to_lowercase();
        literal_parts(text).any(|part| part.contains(':'))
            || name.contains("ipv6")
            || name.split(|it: char| !it.is_alphanumeric()).any(|word| word == "v6")
    };
    if is_ipv6 { Family::IPv6 } else { Family::IPv4 }
}

/// What stands outside the variables, and their default values, but not such operators as that of `${ADDR:0:11}`.
fn literal_parts(text: &str) -> impl Iterator<Item = &str> {
    let mut pieces = text.split("${");
    let first = pieces.next();
    first.into_iter().chain(pieces.flat_map(|piece| {
        let (inside, after) = piece.split_once('}').unwrap_or((piece, ""));
        let operator = inside.trim_start_matches(|it: char| it.is_alphanumeric() || it == '_');
        [operator.trim_start_matches(':').strip_prefix(['-', '=', '+']).unwrap_or_default(), after]
    }))
}

/// The same text gives the same address. It is in a reserved range, and of one length, so that none starts another.
fn address_for(text: &str, family: Family) -> IpAddr {
    let bytes = digest(text).to_le_bytes();
    let octet = |at: usize| 100 + bytes[at] % 155;
    let group = |at: usize| u16::from_le_bytes([bytes[at], bytes[at + 1]]) | 0x1000;
    match family {
        Family::IPv4 => Ipv4Addr::new(240 + bytes[0] % 15, octet(1), octet(2), octet(3)).into(),
        Family::IPv6 => Ipv6Addr::new(0x100, 0, 0, 0, group(0), group(2), group(4), group(6)).into(),
    }
}
