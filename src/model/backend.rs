//! Addresses and ports.

use std::cmp::Ordering;
use std::fmt;
use std::net::IpAddr;
use std::num::{NonZeroU32, NonZeroU64};

use serde::{Deserialize, Serialize};

use super::Text;
use super::text::{digest, shown};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, strum::Display, strum::EnumString)]
pub enum Family {
    IPv4,
    IPv6,
}

impl Family {
    pub const BOTH: [Self; 2] = [Self::IPv4, Self::IPv6];

    pub fn other(self) -> Self {
        if self == Self::IPv4 { Self::IPv6 } else { Self::IPv4 }
    }

    pub fn of(ip: IpAddr) -> Self {
        if ip.is_ipv4() { Self::IPv4 } else { Self::IPv6 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressType {
    Ip(Family),
    /// `FQDN`, or a type that this release does not know. kube-proxy skips both.
    Names,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize, strum::Display)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum Protocol {
    #[default]
    #[serde(alias = "")]
    Tcp,
    Udp,
    Sctp,
    #[serde(other)]
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Port {
    pub name: Text,
    pub protocol: Protocol,
    pub number: Option<u16>,
    /// It tells ports apart when subsets are repacked.
    pub app_protocol: Option<Digest>,
}

impl Port {
    /// kube-proxy pairs a backend's port with a Service's by this, never by number.
    pub fn key(&self) -> (&Text, Protocol) {
        (&self.name, self.protocol)
    }

    /// Its partner among sorted ports. Some Services have thousands, hence the binary search.
    pub fn partner_in<'a>(&self, ports: &'a [Self]) -> Option<&'a Self> {
        let found = ports.binary_search_by(|port| port.key().cmp(&self.key()));
        found.ok().map(|place| &ports[place])
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = if self.name.is_empty() { "(unnamed)".into() } else { shown(&self.name) };
        write!(f, "{name}/{}", self.protocol)
    }
}

/// What the three conditions of an endpoint come to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Health {
    NotReady,
    /// Not ready, but `serving` and `terminating`.
    Draining,
    Ready,
}

impl Health {
    /// As kube-proxy reads them: `ready` and `serving` are true unless they are set, and `terminating` is false.
    pub fn of(ready: Option<bool>, serving: Option<bool>, terminating: Option<bool>) -> Self {
        match (ready, serving, terminating) {
            (None | Some(true), ..) => Self::Ready,
            (_, None | Some(true), Some(true)) => Self::Draining,
            _ => Self::NotReady,
        }
    }

    pub fn ready_if(ready: bool) -> Self {
        if ready { Self::Ready } else { Self::NotReady }
    }
}

/// A name that is only ever compared, such as a node's. In 64 bits, no two names of a cluster are taken for one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(Rust, packed)]
pub struct Digest(NonZeroU64);

impl Digest {
    /// `None` for an empty name.
    pub fn of(name: &str) -> Option<Self> {
        (!name.is_empty()).then(|| Self(NonZeroU64::new(digest(name)).unwrap_or(NonZeroU64::MIN)))
    }
}

/// A name that is only compared with those of the same address, for which 32 bits are enough.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(Rust, packed)]
pub struct ShortDigest(NonZeroU32);

impl From<Digest> for ShortDigest {
    fn from(Digest(bits): Digest) -> Self {
        Self(NonZeroU32::new((bits.get() >> 32) as u32).unwrap_or(NonZeroU32::MIN))
    }
}

/// One address of Endpoints or of a slice. A large cluster has millions, so it keeps no text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Backend {
    pub ip: IpAddr,
    /// The name in `targetRef`. The mirror keeps apart two pods that share an address.
    pub target: Option<ShortDigest>,
    pub health: Health,
    pub node: Option<Digest>,
}

impl Backend {
    pub fn is_ready(&self) -> bool {
        self.health == Health::Ready
    }

    /// Orders addresses as `IpAddr` does, but as numbers, which is several times faster.
    pub fn rank(&self) -> (bool, u128) {
        match self.ip {
            IpAddr::V4(ip) => (false, ip.to_bits().into()),
            IpAddr::V6(ip) => (true, ip.to_bits()),
        }
    }
}

/// The addresses of a set that are among these sorted backends. `next_from` gives the set's first that is not below an
/// address. What lies between the two is skipped, so backends in another range than the set's cost one search.
pub fn listed_in(
    mut backends: &[Backend],
    next_from: impl Fn(IpAddr) -> Option<IpAddr>,
) -> impl Iterator<Item = IpAddr> {
    std::iter::from_fn(move || {
        loop {
            let ip = next_from(backends.first()?.ip)?;
            let (passed, rest) = backends.split_at(backends.partition_point(|backend| backend.ip <= ip));
            backends = rest;
            if passed.last()?.ip == ip {
                return Some(ip);
            }
        }
    })
}

impl Ord for Backend {
    fn cmp(&self, other: &Self) -> Ordering {
        let rest = |it: &Self| (it.target, it.health, it.node);
        self.rank().cmp(&other.rank()).then_with(|| rest(self).cmp(&rest(other)))
    }
}

impl PartialOrd for Backend {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Its address. `Ipv4Addr` pads each number in turn, which is a sixth of the work of judging a small review.
impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let IpAddr::V4(ip) = self.ip else { return self.ip.fmt(f) };
        let mut parts = ["", ".", ".", "."].into_iter().zip(ip.octets());
        parts
            .try_for_each(|(dot, octet)| f.write_str(dot).and_then(|()| f.write_str(itoa::Buffer::new().format(octet))))
    }
}

/// The labels by which kube-proxy leaves a slice out of its watch. A mirror inherits them from its Endpoints.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ProxyLabels {
    pub headless: bool,
    pub other_proxy: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn skipping_finds_every_listed_address(listed: std::collections::BTreeSet<u8>, known: Vec<u8>) {
            let ip = |host: &u8| IpAddr::from([10, 0, 0, *host]);
            let backend = |host| [Backend { ip: ip(host), target: None, health: Health::Ready, node: None }; 2];
            let backends: Vec<_> = listed.iter().flat_map(backend).collect();
            let found: Vec<_> = listed_in(&backends, |from| known.iter().map(ip).filter(|it| *it >= from).min()).collect();
            assert_eq!(found, listed.iter().filter(|it| known.contains(it)).map(ip).collect::<Vec<_>>());
        }
    }

    #[test]
    fn no_two_nodes_of_a_large_cluster_are_taken_for_one() {
        let nodes: std::collections::HashSet<_> = (0..100_000).map(|at| Digest::of(&format!("node-{at}"))).collect();
        assert_eq!(nodes.len(), 100_000);
    }
}
