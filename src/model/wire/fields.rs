//! Readers for single fields, which keep no more of the text than the records need.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use serde::de::{Error, MapAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer};

use crate::model::text::digest;
use crate::model::{Digest, Labels, TargetPort, Text};

pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(input: D) -> Result<T, D::Error> {
    Option::deserialize(input).map(Option::unwrap_or_default)
}

/// Reads an address as Kubernetes does: leading zeros are decimal, and an IPv4-mapped address is IPv4.
pub fn parse_ip(text: &str) -> Option<IpAddr> {
    Ip::parse(text).map(Ip::get)
}

fn parse_ipv4(text: &[u8]) -> Option<u32> {
    let (mut bits, mut octet, mut dots, mut last) = (0, 0, 0, b'.');
    for &byte in text {
        match byte {
            b'0'..=b'9' if octet < 26 => octet = octet * 10 + u32::from(byte - b'0'),
            b'.' if last != b'.' && octet < 256 => (bits, octet, dots) = (bits << 8 | octet, 0, dots + 1),
            _ => return None,
        }
        last = byte;
    }
    (dots == 3 && last != b'.' && octet < 256).then_some(bits << 8 | octet)
}

/// Hands a string to a function without copying it.
struct Str<F>(&'static str, F);

impl<T, F: FnOnce(&str) -> Option<T>> Visitor<'_> for Str<F> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<T, E> {
        (self.1)(text).ok_or_else(|| E::invalid_value(Unexpected::Str(text), &self.0))
    }
}

/// An address as IPv6 bits. Serde moves each value many times, which is slow for the 17 unaligned bytes of an `IpAddr`.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Ip(u128);

const IPV4_MAPPED: u128 = 0xffff << 32;

impl Ip {
    fn parse(text: &str) -> Option<Self> {
        let mapped = parse_ipv4(text.as_bytes()).map(|bits| IPV4_MAPPED | u128::from(bits));
        mapped.or_else(|| text.parse().ok().map(Ipv6Addr::to_bits)).map(Self)
    }

    pub fn get(self) -> IpAddr {
        u32::try_from(self.0 ^ IPV4_MAPPED)
            .map_or_else(|_| Ipv6Addr::from_bits(self.0).into(), |bits| Ipv4Addr::from_bits(bits).into())
    }
}

impl<'de> Deserialize<'de> for Ip {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_str(Str("an IP address", Self::parse))
    }
}

#[derive(Debug, Hash)]
pub enum Address {
    Ip(Ip),
    Name(Text),
}

impl<'de> Deserialize<'de> for Address {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let read = |text: &str| Some(Ip::parse(text).map_or_else(|| Self::Name(text.into()), Self::Ip));
        input.deserialize_str(Str("an address", read))
    }
}

pub fn name_digest<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Digest>, D::Error> {
    #[derive(Default)]
    struct Name(Option<Digest>);

    impl<'de> Deserialize<'de> for Name {
        fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
            input.deserialize_str(Str("a string", |text: &str| Some(Self(Digest::of(text)))))
        }
    }

    or_default(input).map(|Name(digest)| digest)
}

pub fn hints<'de, D: Deserializer<'de>>(input: D) -> Result<u64, D::Error> {
    #[derive(Default, Hash, Deserialize)]
    #[serde(default, rename_all = "camelCase", expecting = "hints")]
    struct Hints {
        for_zones: Option<Vec<Labels>>,
        for_nodes: Option<Vec<Labels>>,
    }

    Ok(Option::<Hints>::deserialize(input)?.map_or(0, |hints| digest(&hints)))
}

/// The API server does not check the range of a slice's port, and kube-proxy skips 0 as it skips no number.
pub fn port_number<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u16>, D::Error> {
    struct Number;

    impl Visitor<'_> for Number {
        type Value = Option<u16>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a port number")
        }

        fn visit_unit<E: Error>(self) -> Result<Self::Value, E> {
            Ok(None)
        }

        /// kubectl reads `8080.0` as a whole number.
        fn visit_f64<E: Error>(self, number: f64) -> Result<Self::Value, E> {
            let whole = number.to_string().parse().map_err(|_| E::invalid_type(Unexpected::Float(number), &self))?;
            self.visit_u64(whole)
        }

        fn visit_i64<E: Error>(self, _negative: i64) -> Result<Self::Value, E> {
            Ok(None)
        }

        fn visit_u64<E: Error>(self, number: u64) -> Result<Self::Value, E> {
            Ok(u16::try_from(number).ok().filter(|number| *number > 0))
        }
    }

    input.deserialize_any(Number)
}

/// A number or a name. 0, `""` and `null` all mean that it is not set.
pub fn target_port<'de, D: Deserializer<'de>>(input: D) -> Result<Option<TargetPort>, D::Error> {
    Ok(match serde_json::Value::deserialize(input)? {
        serde_json::Value::String(name) if !name.is_empty() => Some(TargetPort::Name(name.into())),
        other => other
            .as_u64()
            .and_then(|number| u16::try_from(number).ok())
            .filter(|number| *number > 0)
            .map(TargetPort::Number),
    })
}

/// Some controllers take `"80"` for the number.
pub fn with_digits_as_number(port: TargetPort) -> TargetPort {
    let TargetPort::Name(name) = &port else { return port };
    name.parse().map_or(port, TargetPort::Number)
}

struct Pairs;

impl<'de> Visitor<'de> for Pairs {
    type Value = Labels;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of strings")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Labels, A::Error> {
        let mut pairs = Vec::new();
        while let Some((key, value)) = map.next_entry::<Text, Option<Text>>()? {
            pairs.push((key, value.unwrap_or_default()));
        }
        Ok(Labels(pairs))
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Pairs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_addresses_as_kubernetes_does() {
        for (text, want) in [
            ("192.0.2.1", "192.0.2.1"),
            ("192.000.002.010", "192.0.2.10"),
            ("::ffff:192.0.2.1", "192.0.2.1"),
            ("2001:DB8:0::1", "2001:db8::1"),
        ] {
            assert_eq!(parse_ip(text).unwrap().to_string(), want);
        }
        for text in
            ["", "1.2.3", "1.2.3.4.5", "1.2.3.256", "1.2.3.1000", "1.2.3.4.", "1..3.4", "1.2.3.-4", "db.example.com"]
        {
            assert_eq!(parse_ip(text), None, "{text}");
        }
    }
}
