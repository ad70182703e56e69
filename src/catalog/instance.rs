//! The instance model that every source fills in. Each field costs memory 100,000 times over.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::interned::Pool;
use super::{Check, Details, Few, Locality, SharedText, Status, Tags, Text, declaration};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Instance {
    pub id: Text,
    /// The service's name as it was registered.
    pub service: SharedText,
    pub node: Arc<Node>,
    /// `None` means the node's address.
    pub address: Option<Address>,
    pub port: u16,
    pub tags: Tags,
    pub meta: Meta,
    pub weights: Weights,
    pub tagged_addresses: Few<TaggedAddress>,
    /// The instance's own checks; the node holds the rest.
    pub checks: Few<Check>,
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
    pub checks: Few<Check>,
    pub locality: Locality,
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
    pub tag: SharedText,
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
        self.node.checks.iter().chain(self.checks.iter())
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
    /// Whether it equals `listed` apart from its checks, which a list of nodes lacks.
    pub fn is_as_listed(&self, listed: &Self) -> bool {
        *self == Self { checks: self.checks.clone(), ..listed.clone() }
    }

    pub fn has_lost_agent(&self) -> bool {
        self.checks.iter().any(|check| check.is_agent() && check.status != Status::Passing)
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

/// The allocator has sizes of 32 and 128 bytes, and the next are 48 and 160.
#[test]
fn an_instance_and_its_check_fit_their_allocations() {
    let arc_counts = 2 * size_of::<usize>();
    assert!(arc_counts + size_of::<Instance>() <= 128 && size_of::<Check>() <= 32);
}
