//! An instance as it is registered, without its node and checks.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use compact_str::ToCompactString;
use serde::Serialize;
use utoipa::ToSchema;

use super::mesh::{ConnectEntry, ProxyEntry, kind};
use super::node::{LocalityEntry, shown_address, texts};
use super::specimen::SPECIMEN;
use super::{Indexes, Purpose, Shape, Site};
use crate::catalog::{Instance, Meta, Node, Text};
use crate::http::consul::filter::{Record, Value};

pub struct ServiceRow {
    pub site: Site,
    pub instance: Arc<Instance>,
}

#[derive(Hash, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct ServiceEntry<'a> {
    #[serde(skip_serializing_if = "str::is_empty")]
    #[schema(required = false)]
    pub kind: &'a str,
    #[serde(rename = "ID")]
    pub id: &'a str,
    pub service: &'a str,
    #[schema(value_type = Vec<String>)]
    pub tags: &'a [Text],
    /// Empty if the instance uses its node's.
    #[schema(value_type = String)]
    pub address: Text,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = BTreeMap<String, AddressEntry>, required = false)]
    pub tagged_addresses: BTreeMap<&'a str, AddressEntry>,
    #[schema(value_type = BTreeMap<String, String>)]
    pub meta: &'a Meta,
    pub port: u16,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub ports: Vec<PortEntry<'a>>,
    pub weights: WeightsEntry,
    pub enable_tag_override: bool,
    #[schema(value_type = Object)]
    pub proxy: ProxyEntry<'a>,
    pub connect: ConnectEntry,
    #[serde(skip_serializing_if = "LocalityEntry::is_empty")]
    #[schema(required = false)]
    pub locality: LocalityEntry<'a>,
    #[serde(flatten)]
    pub indexes: Indexes,
}

#[derive(Hash, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct AddressEntry {
    #[schema(value_type = String)]
    address: Text,
    port: u16,
}

#[derive(Hash, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct PortEntry<'a> {
    name: &'a str,
    port: u16,
    default: bool,
}

#[derive(Hash, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct WeightsEntry {
    passing: u16,
    warning: u16,
}

/// Changes with anything in an instance's registration, and not with its health.
pub fn registration_digest(instance: &Instance) -> u64 {
    let entry = ServiceEntry::new(instance, &Site::default(), Purpose::Filter);
    foldhash::quality::FixedState::default().hash_one((&instance.node.name, entry))
}

impl Shape for ServiceRow {
    type Entry<'a> = ServiceEntry<'a>;

    const SIZE: usize = 300;

    fn entry(&self, purpose: Purpose) -> ServiceEntry<'_> {
        ServiceEntry::new(&self.instance, &self.site, purpose)
    }

    fn node(&self) -> &Node {
        &self.instance.node
    }

    fn specimen() -> Self {
        Self { site: Site::default(), instance: Arc::clone(&SPECIMEN) }
    }
}

impl<'a> ServiceEntry<'a> {
    pub fn new(instance: &'a Instance, site: &Site, purpose: Purpose) -> Self {
        let (details, tagged, shows_wan) = (instance.details(), &instance.tagged_addresses, site.shows_wan(purpose));
        let wan = tagged.iter().find(|one| shows_wan && *one.tag == "wan" && one.port != 0);
        let default_port = details.ports.iter().position(|named| named.port == instance.port);
        let ports = details.ports.iter().enumerate();
        Self {
            kind: kind(details),
            id: &instance.id,
            service: &instance.service,
            tags: &instance.tags,
            address: shown_address(instance.address.as_ref(), tagged, shows_wan),
            tagged_addresses: (tagged.iter())
                .map(|one| {
                    (one.tag.as_str(), AddressEntry { address: one.address.to_compact_string(), port: one.port })
                })
                .collect(),
            meta: &instance.meta,
            port: wan.map_or(instance.port, |wan| wan.port),
            ports: ports
                .map(|(at, one)| PortEntry { name: &one.name, port: one.port, default: Some(at) == default_port })
                .collect(),
            weights: WeightsEntry { passing: instance.weights.passing, warning: instance.weights.warning },
            enable_tag_override: details.extras().enable_tag_override,
            proxy: ProxyEntry::new(details),
            connect: ConnectEntry::new(details),
            locality: LocalityEntry::new(&details.locality),
            indexes: purpose.into(),
        }
    }
}

impl Record for ServiceEntry<'_> {
    fn field(&self, name: &str) -> Option<Value<'_>> {
        Some(match name {
            "Kind" => Value::Text(self.kind),
            "ID" => Value::Text(self.id),
            "Service" => Value::Text(self.service),
            "Tags" => Value::Texts(self.tags),
            "Address" => Value::Text(&self.address),
            "TaggedAddresses" => {
                Value::Map(self.tagged_addresses.iter().map(|(tag, one)| (*tag, Value::Record(one))).collect())
            }
            "Meta" => texts(self.meta.iter()),
            "Port" => Value::Number(self.port.into()),
            "Ports" => Value::records(&self.ports),
            "Weights" => Value::Record(&self.weights),
            "EnableTagOverride" => Value::Flag(self.enable_tag_override),
            "Proxy" => Value::Record(&self.proxy),
            "Connect" => Value::Record(&self.connect),
            "Locality" => Value::Record(&self.locality),
            "SocketPath" | "PeerName" => Value::NotKept,
            _ => return None,
        })
    }
}

impl Record for AddressEntry {
    fn field(&self, name: &str) -> Option<Value<'_>> {
        match name {
            "Address" => Some(Value::Text(&self.address)),
            "Port" => Some(Value::Number(self.port.into())),
            _ => None,
        }
    }
}

impl Record for PortEntry<'_> {
    fn field(&self, name: &str) -> Option<Value<'_>> {
        match name {
            "Name" => Some(Value::Text(self.name)),
            "Port" => Some(Value::Number(self.port.into())),
            "Default" => Some(Value::Flag(self.default)),
            _ => None,
        }
    }
}

impl Record for WeightsEntry {
    fn field(&self, name: &str) -> Option<Value<'_>> {
        match name {
            "Passing" => Some(Value::Number(self.passing.into())),
            "Warning" => Some(Value::Number(self.warning.into())),
            _ => None,
        }
    }
}
