//! An instance with its node: nested and with checks under `/v1/health/`, and flat under `/v1/catalog/`.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Serialize, Serializer};
use utoipa::ToSchema;

use super::mesh::{ConnectEntry, ProxyEntry};
use super::node::LocalityEntry;
use super::service::{AddressEntry, PortEntry, WeightsEntry};
use super::specimen::SPECIMEN;
use super::{CheckEntry, Indexes, NodeEntry, Purpose, ServiceEntry, Shape, Site};
use crate::catalog::{Instance, Meta, Node, Text};
use crate::http::consul::filter::{Record, Value};

pub struct HealthRow {
    pub site: Site,
    pub instance: Arc<Instance>,
}

pub struct CatalogRow {
    pub site: Site,
    pub instance: Arc<Instance>,
}

#[derive(Hash, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
#[schema(as = ServiceHealth)]
pub struct HealthEntry<'a> {
    node: NodeEntry<'a>,
    service: ServiceEntry<'a>,
    /// The node's checks, then the instance's own.
    checks: Vec<CheckEntry<'a>>,
}

/// It is written as a [`CatalogEntry`].
#[derive(Hash)]
pub struct Flattened<'a> {
    node: NodeEntry<'a>,
    service: ServiceEntry<'a>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct CatalogEntry<'a> {
    #[serde(rename = "ID")]
    id: &'a str,
    node: &'a str,
    address: &'a str,
    datacenter: &'a str,
    #[schema(value_type = BTreeMap<String, String>)]
    tagged_addresses: &'a BTreeMap<&'a str, Text>,
    #[schema(value_type = BTreeMap<String, String>)]
    node_meta: &'a Meta,
    service_kind: &'a str,
    #[serde(rename = "ServiceID")]
    service_id: &'a str,
    service_name: &'a str,
    #[schema(value_type = Vec<String>)]
    service_tags: &'a [Text],
    service_address: &'a str,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = BTreeMap<String, AddressEntry>, required = false)]
    service_tagged_addresses: &'a BTreeMap<&'a str, AddressEntry>,
    service_weights: &'a WeightsEntry,
    #[schema(value_type = BTreeMap<String, String>)]
    service_meta: &'a Meta,
    service_port: u16,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    #[schema(required = false)]
    service_ports: &'a [PortEntry<'a>],
    service_enable_tag_override: bool,
    #[schema(value_type = Object)]
    service_proxy: &'a ProxyEntry<'a>,
    service_connect: &'a ConnectEntry,
    #[serde(skip_serializing_if = "LocalityEntry::is_empty")]
    #[schema(required = false)]
    service_locality: &'a LocalityEntry<'a>,
    #[serde(flatten)]
    indexes: &'a Indexes,
}

impl Shape for HealthRow {
    type Entry<'a> = HealthEntry<'a>;

    const SIZE: usize = 1000;

    fn entry(&self, purpose: Purpose) -> HealthEntry<'_> {
        let (instance, node) = (&*self.instance, &*self.instance.node);
        let of_node = node.checks.iter().map(|check| CheckEntry::new(node, None, check, purpose));
        let own = instance.checks.iter().map(|check| CheckEntry::new(node, Some(instance), check, purpose));
        HealthEntry {
            node: NodeEntry::new(node, &self.site, purpose),
            service: ServiceEntry::new(instance, &self.site, purpose),
            checks: of_node.chain(own).collect(),
        }
    }

    fn node(&self) -> &Node {
        &self.instance.node
    }

    fn specimen() -> Self {
        Self { site: Site::default(), instance: Arc::clone(&SPECIMEN) }
    }
}

impl Record for HealthEntry<'_> {
    fn field(&self, name: &str) -> Option<Value<'_>> {
        match name {
            "Node" => Some(Value::Record(&self.node)),
            "Service" => Some(Value::Record(&self.service)),
            "Checks" => Some(Value::records(&self.checks)),
            _ => None,
        }
    }
}

impl Shape for CatalogRow {
    type Entry<'a> = Flattened<'a>;

    const SIZE: usize = 600;

    fn entry(&self, purpose: Purpose) -> Flattened<'_> {
        let node = NodeEntry::new(&self.instance.node, &self.site, purpose);
        Flattened { node, service: ServiceEntry::new(&self.instance, &self.site, purpose) }
    }

    fn node(&self) -> &Node {
        &self.instance.node
    }

    fn specimen() -> Self {
        Self { site: Site::default(), instance: Arc::clone(&SPECIMEN) }
    }
}

impl Record for Flattened<'_> {
    fn field(&self, name: &str) -> Option<Value<'_>> {
        match name {
            "NodeMeta" => self.node.field("Meta"),
            "ServiceName" => self.service.field("Service"),
            "Meta" | "Locality" | "ServiceService" => None,
            _ => name.strip_prefix("Service").map_or_else(|| self.node.field(name), |rest| self.service.field(rest)),
        }
    }
}

impl Serialize for Flattened<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { node, service } = self;
        let entry = CatalogEntry {
            id: node.id,
            node: node.node,
            address: &node.address,
            datacenter: node.datacenter,
            tagged_addresses: &node.tagged_addresses,
            node_meta: node.meta,
            service_kind: service.kind,
            service_id: service.id,
            service_name: service.service,
            service_tags: service.tags,
            service_address: &service.address,
            service_tagged_addresses: &service.tagged_addresses,
            service_weights: &service.weights,
            service_meta: service.meta,
            service_port: service.port,
            service_ports: &service.ports,
            service_enable_tag_override: service.enable_tag_override,
            service_proxy: &service.proxy,
            service_connect: &service.connect,
            service_locality: &service.locality,
            indexes: &service.indexes,
        };
        entry.serialize(serializer)
    }
}
