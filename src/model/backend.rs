//! Addresses and ports.

use std::fmt;
use std::net::IpAddr;

use serde::Deserialize;

use super::Text;
use super::text::shown;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::EnumString)]
pub enum Family {
    IPv4,
    IPv6,
}

impl Family {
    pub const BOTH: [Self; 2] = [Self::IPv4, Self::IPv6];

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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, strum::Display)]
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
    /// A digest of `appProtocol`, or 0 for none. It tells ports apart when subsets are repacked.
    pub app_protocol: u16,
}

impl Port {
    /// Its partner among sorted ports. kube-proxy pairs a backend's port with a Service's by name and protocol, never
    /// by number. Some Services have thousands of ports, hence the binary search.
    pub fn partner_in<'a>(&self, ports: &'a [Self]) -> Option<&'a Self> {
        let found = ports.binary_search_by(|port| (&port.name, port.protocol).cmp(&(&self.name, self.protocol)));
        found.ok().map(|place| &ports[place])
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = if self.name.is_empty() { "(unnamed)".into() } else { shown(&self.name) };
        write!(f, "{name}/{}", self.protocol)
    }
}

/// One address of Endpoints or of a slice. A large cluster has millions, so it takes 20 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Backend {
    pub ip: IpAddr,
    /// A digest that stands for `targetRef`, or 0 for none. The mirror keeps apart two pods that share an address.
    pub target: u16,
    pub ready: bool,
}
