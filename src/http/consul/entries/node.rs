//! A node's entry, and the parts that a service's entry has too.

use std::collections::BTreeMap;
use std::sync::Arc;

use compact_str::ToCompactString;
use serde::Serialize;
use utoipa::ToSchema;

use super::specimen::SPECIMEN;
use super::{Indexes, Purpose, Shape, Site};
use crate::catalog::{Address, Locality, Meta, Node, TaggedAddress, Text};
use crate::http::consul::filter::{Record, Value};
use crate::lookup::{Placed, Snapshot};

pub struct NodeRow {
    pub site: Site,
    node: Arc<Node>,
}

#[derive(Hash, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct NodeEntry<'a> {
    #[serde(rename = "ID")]
    pub id: &'a str,
    pub node: &'a str,
    #[schema(value_type = String)]
    pub address: Text,
    pub datacenter: &'a str,
    #[schema(value_type = BTreeMap<String, String>)]
    pub tagged_addresses: BTreeMap<&'a str, Text>,
    #[schema(value_type = BTreeMap<String, String>)]
    pub meta: &'a Meta,
    #[serde(skip_serializing_if = "LocalityEntry::is_empty")]
    #[schema(required = false)]
    pub locality: LocalityEntry<'a>,
    #[serde(flatten)]
    pub indexes: Indexes,
}

#[derive(Hash, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct LocalityEntry<'a> {
    region: &'a str,
    zone: &'a str,
}

impl NodeRow {
    pub fn new(snapshot: &Snapshot, Placed { datacenter, item }: Placed<'_, &Arc<Node>>) -> Self {
        Self { site: Site::new(snapshot, datacenter.name.as_deref()), node: Arc::clone(item) }
    }
}

impl Shape for NodeRow {
    type Entry<'a> = NodeEntry<'a>;

    const SIZE: usize = 300;

    fn entry(&self, purpose: Purpose) -> NodeEntry<'_> {
        NodeEntry::new(&self.node, &self.site, purpose)
    }

    fn node(&self) -> &Node {
        &self.node
    }

    fn specimen() -> Self {
        Self { site: Site::default(), node: Arc::clone(&SPECIMEN.node) }
    }
}

impl<'a> NodeEntry<'a> {
    pub fn new(node: &'a Node, site: &'a Site, purpose: Purpose) -> Self {
        Self {
            id: &node.id,
            node: &node.name,
            address: shown_address(node.address.as_ref(), &node.tagged_addresses, site.shows_wan(purpose)),
            datacenter: &site.datacenter,
            tagged_addresses: node
                .tagged_addresses
                .iter()
                .map(|one| (one.tag.as_str(), one.address.to_compact_string()))
                .collect(),
            meta: &node.meta,
            locality: LocalityEntry::new(&node.locality),
            indexes: purpose.into(),
        }
    }
}

impl Record for NodeEntry<'_> {
    fn field(&self, name: &str) -> Option<Value<'_>> {
        Some(match name {
            "ID" => Value::Text(self.id),
            "Node" => Value::Text(self.node),
            "Address" => Value::Text(&self.address),
            "Datacenter" => Value::Text(self.datacenter),
            "TaggedAddresses" => texts(self.tagged_addresses.iter().map(|(tag, address)| (*tag, address.as_str()))),
            "Meta" => texts(self.meta.iter()),
            "Locality" => Value::Record(&self.locality),
            "Partition" | "PeerName" => Value::NotKept,
            _ => return None,
        })
    }
}

impl<'a> LocalityEntry<'a> {
    pub fn new(locality: &'a Locality) -> Self {
        Self { region: &locality.region, zone: &locality.zone }
    }

    pub fn is_empty(&self) -> bool {
        self.region.is_empty() && self.zone.is_empty()
    }
}

impl Record for LocalityEntry<'_> {
    fn field(&self, name: &str) -> Option<Value<'_>> {
        match name {
            "Region" => Some(Value::Text(self.region)),
            "Zone" => Some(Value::Text(self.zone)),
            _ => None,
        }
    }
}

pub fn texts<'a>(pairs: impl Iterator<Item = (&'a str, &'a str)>) -> Value<'a> {
    Value::Map(pairs.map(|(key, value)| (key, Value::Text(value))).collect())
}

/// Empty if there is none. Consul's HTTP API translates by another rule than its DNS: this one.
pub fn shown_address(plain: Option<&Address>, all: &[TaggedAddress], shows_wan: bool) -> Text {
    const PREFERENCE: [&str; 5] = ["wan_ipv6", "lan_ipv6", "wan_ipv4", "lan_ipv4", "wan"];
    let mut candidates = PREFERENCE.into_iter().filter(|_| shows_wan);
    let translated = candidates.find_map(|tag| all.iter().find(|one| *one.tag == tag));
    translated.map(|one| &one.address).or(plain).map(Address::to_compact_string).unwrap_or_default()
}
