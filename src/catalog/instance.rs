//! The instance model that every source fills in. Each field costs memory 100,000 times over.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::interned::Pool;
use super::{Details, Locality, SharedText, Tags, Text, declaration};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Instance {
    pub id: Text,
    /// The service's name as it was registered.
    pub service: Text,
    pub node: Arc<Node>,
    /// `None` means the node's address.
    pub address: Option<Address>,
    pub port: u16,
    pub tags: Tags,
    pub meta: Meta,
    pub weights: Weights,
    pub tagged_addresses: Box<[TaggedAddress]>,
    /// The instance's own checks; the node holds the rest.
    pub checks: Box<[Check]>,
    /// The registry cannot run checks for it, as with Nomad clients before 1.4.
    pub unchecked: bool,
    /// Served only when asked for by tag, as a Kubernetes service's other ports are.
    pub by_tag_only: bool,
    pub details: Option<Box<Details>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Node {
    pub name: Text,
    pub id: Text,
    pub address: Option<Address>,
    pub tagged_addresses: Box<[TaggedAddress]>,
    pub meta: Meta,
    pub checks: Box<[Check]>,
    pub locality: Locality,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Check {
    pub id: Text,
    pub name: SharedText,
    pub status: Status,
    pub output: SharedText,
    pub r#type: CheckType,
}

/// How a check is run, as Consul spells it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckType {
    Alias,
    Docker,
    Grpc,
    H2ping,
    Http,
    Maintenance,
    OsService,
    Script,
    Tcp,
    Ttl,
    Udp,
    /// The registry names no type, or one that keyway does not know.
    #[default]
    #[serde(rename = "", other)]
    Unknown,
}

/// Ordered from best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    #[default]
    Passing,
    Warning,
    Critical,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default)]
pub struct Weights {
    pub passing: u16,
    pub warning: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(from = "Text", into = "Text")]
pub enum Address {
    Ip(IpAddr),
    Host(Text),
}

/// One of Consul's `lan_ipv4`, `wan` and the like.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct TaggedAddress {
    pub tag: Text,
    pub address: Address,
    /// 0 if none was given.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub port: u16,
}

/// Far smaller than a map, and equal ones are stored once. The pointer is a thin one, to keep an instance small.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Meta(Option<Arc<Pairs>>);

/// Sorted by key, and never empty.
type Pairs = Box<[(Text, Text)]>;

fn is_zero(port: &u16) -> bool {
    *port == 0
}

impl Instance {
    /// The node's checks, then its own.
    pub fn all_checks(&self) -> impl Iterator<Item = &Check> {
        self.node.checks.iter().chain(&self.checks)
    }

    /// The worst state of any check. No checks means passing.
    pub fn status(&self) -> Status {
        self.all_checks().map(|check| check.status).max().unwrap_or_default()
    }

    pub fn details(&self) -> &Details {
        self.details.as_deref().unwrap_or(Details::NONE)
    }

    pub fn plain_address(&self) -> Option<&Address> {
        self.address.as_ref().or(self.node.address.as_ref())
    }

    /// What it says to keyway, as `keyway-<key>` in its meta or `keyway-<key>=<value>` in its tags.
    pub fn declarations(&self) -> impl Iterator<Item = (&str, &str)> {
        self.meta.iter().filter_map(declaration).chain(self.tags.declarations())
    }

    pub fn has_tag(&self, tag: &str) -> bool {
        self.tags.iter().any(|own| own.eq_ignore_ascii_case(tag))
    }
}

impl Node {
    pub fn has_lost_agent(&self) -> bool {
        self.checks.iter().any(|check| check.is_agent() && check.status != Status::Passing)
    }
}

impl Check {
    const MAX_OUTPUT: usize = 1024;

    /// Keeps the output only while the check is not passing, so that a healthy check's
    /// ever-changing output is no change at all.
    pub fn new(id: &str, name: &str, status: Status, output: &str) -> Self {
        let kept = match status {
            Status::Passing => 0,
            _ => output.floor_char_boundary(Self::MAX_OUTPUT),
        };
        Self { id: id.into(), name: name.into(), status, output: output[..kept].into(), r#type: CheckType::Unknown }
    }

    pub fn of_type(self, r#type: CheckType) -> Self {
        Self { r#type, ..self }
    }

    /// Whether it reports on the node's Consul agent rather than on what runs there.
    pub fn is_agent(&self) -> bool {
        self.id == "serfHealth"
    }

    pub fn is_maintenance(&self) -> bool {
        self.id == "_node_maintenance" || self.id.starts_with("_service_maintenance:")
    }
}

impl CheckType {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Alias => "alias",
            Self::Docker => "docker",
            Self::Grpc => "grpc",
            Self::H2ping => "h2ping",
            Self::Http => "http",
            Self::Maintenance => "maintenance",
            Self::OsService => "os_service",
            Self::Script => "script",
            Self::Tcp => "tcp",
            Self::Ttl => "ttl",
            Self::Udp => "udp",
            Self::Unknown => "",
        }
    }
}

impl Status {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Passing => "passing",
            Self::Warning => "warning",
            Self::Critical => "critical",
        }
    }
}

impl Default for Weights {
    fn default() -> Self {
        Self { passing: 1, warning: 1 }
    }
}

impl Address {
    /// `None` for the empty string, which registries send for "no address".
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        (!text.is_empty()).then(|| Text::from(text).into())
    }

    pub fn ip(&self) -> Option<IpAddr> {
        match self {
            Self::Ip(ip) => Some(*ip),
            Self::Host(_) => None,
        }
    }
}

impl From<Text> for Address {
    fn from(text: Text) -> Self {
        match text.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(ip) => Self::Ip(ip.to_canonical()),
            Err(_) => Self::Host(text),
        }
    }
}

impl From<Address> for Text {
    fn from(address: Address) -> Self {
        match address {
            Address::Ip(ip) => compact_str::format_compact!("{ip}"),
            Address::Host(host) => host,
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ip(ip) => ip.fmt(f),
            Self::Host(host) => host.fmt(f),
        }
    }
}

impl Meta {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let pairs = self.0.as_deref().map_or(&[][..], |pairs| pairs);
        pairs.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }
}

impl<K: Into<Text>, V: Into<Text>> FromIterator<(K, V)> for Meta {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        static LISTS: Pool<Pairs> = Pool::new();
        let sorted: BTreeMap<Text, Text> = pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        Self((!sorted.is_empty()).then(|| LISTS.share(sorted.into_iter().collect())))
    }
}

impl Serialize for Meta {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

/// Reads `null` as empty, since Go programs write it for an empty map.
impl<'de> Deserialize<'de> for Meta {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let map = Option::<BTreeMap<Text, Text>>::deserialize(deserializer)?;
        Ok(map.into_iter().flatten().collect())
    }
}
