//! One service definition, as Consul's files and its registration API spell it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::catalog::{
    Address, Details, Instance, Locality, Meta, NamedPort, ServiceKind, Status, TaggedAddress, Text, Weights, fold,
};
use crate::key::is_host_name;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Keys {
    #[serde(alias = "service")]
    pub name: Text,
    pub id: Text,
    pub address: HostName,
    port: u16,
    ports: Vec<PortKeys>,
    tags: Vec<Text>,
    meta: Meta,
    weights: Weights,
    tagged_addresses: BTreeMap<Text, Tagged>,
    namespace: Label,
    pub node: Text,
    pub datacenter: Label,
    pub status: Option<Status>,
    pub partition: Text,
    locality: LocalityKeys,
    // The checks and the mesh's keys are read apart. The rest means nothing without a Consul agent.
    #[serde(rename = "check")]
    _check: IgnoredAny,
    #[serde(rename = "checks")]
    _checks: IgnoredAny,
    #[serde(rename = "connect")]
    _connect: IgnoredAny,
    #[serde(rename = "proxy")]
    _proxy: IgnoredAny,
    #[serde(rename = "kind")]
    _kind: IgnoredAny,
    #[serde(rename = "token")]
    _token: IgnoredAny,
    #[serde(rename = "enable_tag_override")]
    _enable_tag_override: IgnoredAny,
    #[serde(rename = "socket_path")]
    _socket_path: IgnoredAny,
}

/// An IP address or a host name; the empty string is neither.
#[derive(Clone, Default, Deserialize)]
#[serde(try_from = "Text")]
pub struct HostName(pub Option<Address>);

/// A lower-cased datacenter or namespace; the empty string is none.
#[derive(Clone, Default, Deserialize)]
#[serde(try_from = "Text")]
pub struct Label(pub Option<Text>);

#[derive(Default, Deserialize)]
#[serde(default)]
struct PortKeys {
    name: Text,
    port: u16,
    default: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tagged {
    address: HostName,
    port: u16,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct LocalityKeys {
    region: Text,
    zone: Text,
}

impl From<LocalityKeys> for Locality {
    fn from(LocalityKeys { region, zone }: LocalityKeys) -> Self {
        Self { region, zone }
    }
}

impl Keys {
    pub fn namespace(&self) -> Text {
        self.namespace.0.clone().unwrap_or_else(|| crate::key::DEFAULT_NAMESPACE.into())
    }

    /// Without its node and checks.
    pub fn into_instance(self, kind: ServiceKind) -> Instance {
        let named = self.ports.iter().find(|named| named.default).or(self.ports.first());
        let tagged = self.tagged_addresses.into_iter().filter_map(|(tag, Tagged { address, port })| {
            Some(TaggedAddress { tag: fold(&tag).into(), address: address.0?, port })
        });
        let with_name = self.ports.iter().filter(|named| !named.name.is_empty());
        let ports = with_name.map(|named| NamedPort { name: named.name.clone(), port: named.port }).collect();
        Instance {
            id: self.id,
            service: self.name.into(),
            address: self.address.0,
            port: named.filter(|_| self.port == 0).map_or(self.port, |named| named.port),
            tags: self.tags.into_iter().filter(|tag| !tag.is_empty()).collect(),
            meta: self.meta,
            weights: self.weights,
            tagged_addresses: tagged.collect(),
            details: Details { kind, ports, locality: self.locality.into(), ..Details::default() }.boxed(),
            ..Instance::default()
        }
    }
}

impl TryFrom<Text> for HostName {
    type Error = String;

    fn try_from(text: Text) -> Result<Self, String> {
        // A name never ends in a number, so 10.0.0.256 is a slip.
        let is_name = |name: &str| {
            is_host_name(name) && !name.rsplit('.').next().is_some_and(|last| last.bytes().all(|b| b.is_ascii_digit()))
        };
        match Address::parse(&text) {
            Some(Address::Host(name)) if !is_name(name.trim_end_matches('.')) => Err(format!(
                "{text:?} is not an IP address or a host name: write it as \"10.0.0.5\" or \"db.example.com\", \
                 with the port under `port`"
            )),
            Some(Address::Ip(ip)) if ip.is_unspecified() => {
                Err(format!("clients cannot connect to {ip}: give a real address, or leave it out for this host's"))
            }
            address => Ok(Self(address)),
        }
    }
}

impl TryFrom<Text> for Label {
    type Error = String;

    fn try_from(text: Text) -> Result<Self, String> {
        if !text.is_empty() && (!is_host_name(&text) || text.contains('.')) {
            return Err(format!("{text:?} cannot be part of a DNS name: write up to 63 letters, digits, - and _"));
        }
        Ok(Self((!text.is_empty()).then(|| fold(&text))))
    }
}
