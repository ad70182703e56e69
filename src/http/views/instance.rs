//! An instance, in the shape of Consul's health entries.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::catalog::{Address, Check, Instance, Meta, Node, Status, Text};
use crate::lookup::{Endpoint, Snapshot};

/// All that is shown of an instance, and cheap to hold and to hash.
#[derive(Clone)]
pub struct Entry {
    pub endpoint: Arc<Endpoint>,
    pub source: Text,
}

#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct InstanceView<'a> {
    /// What DNS would give: an IP address or a host name. Empty if it has neither.
    pub address: String,
    pub port: u16,
    /// The worst state of any check: `passing`, `warning` or `critical`.
    #[schema(value_type = String)]
    pub status: Status,
    /// The name of the source that it came from.
    pub source: Cow<'a, str>,
    #[serde(flatten)]
    pub entry: HealthEntry<'a>,
}

#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct HealthEntry<'a> {
    pub node: NodeView<'a>,
    pub service: Registration<'a>,
    /// The node's checks, then the instance's own.
    pub checks: Vec<CheckView<'a>>,
}

#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct NodeView<'a> {
    #[serde(rename = "ID")]
    pub id: Cow<'a, str>,
    pub node: Cow<'a, str>,
    pub address: String,
    pub datacenter: Cow<'a, str>,
    #[schema(value_type = BTreeMap<String, String>)]
    pub tagged_addresses: BTreeMap<Text, Address>,
    #[schema(value_type = BTreeMap<String, String>)]
    pub meta: Cow<'a, Meta>,
}

#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Registration<'a> {
    #[serde(rename = "ID")]
    pub id: Cow<'a, str>,
    pub service: Cow<'a, str>,
    #[schema(value_type = Vec<String>)]
    pub tags: Cow<'a, [Text]>,
    /// Empty if the instance uses its node's.
    pub address: String,
    pub port: u16,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tagged_addresses: BTreeMap<String, TaggedAddress>,
    #[schema(value_type = BTreeMap<String, String>)]
    pub meta: Cow<'a, Meta>,
    pub weights: Weights,
}

#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct TaggedAddress {
    pub address: String,
    pub port: u16,
}

#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Weights {
    pub passing: u16,
    pub warning: u16,
}

#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct CheckView<'a> {
    pub node: Cow<'a, str>,
    #[serde(rename = "CheckID")]
    pub check_id: Cow<'a, str>,
    pub name: Cow<'a, str>,
    #[schema(value_type = String)]
    pub status: Status,
    /// Kept only while the check is not passing.
    pub output: Cow<'a, str>,
    /// Empty for a check of the node.
    #[serde(rename = "ServiceID")]
    pub service_id: Cow<'a, str>,
    pub service_name: Cow<'a, str>,
    #[schema(value_type = Vec<String>)]
    pub service_tags: Cow<'a, [Text]>,
}

impl Entry {
    pub fn new(snapshot: &Snapshot, endpoint: &Arc<Endpoint>) -> Self {
        let source = snapshot.source(endpoint.source).map(|source| source.spec.name.clone());
        Self { endpoint: Arc::clone(endpoint), source: source.unwrap_or_default() }
    }

    pub fn view(&self) -> InstanceView<'_> {
        InstanceView {
            address: text(self.endpoint.address().as_ref()),
            port: self.endpoint.location.port,
            status: self.endpoint.status,
            source: self.source.as_str().into(),
            entry: self.health_entry(),
        }
    }

    pub fn health_entry(&self) -> HealthEntry<'_> {
        let instance = &*self.endpoint.instance;
        let own_checks = instance.checks.iter().map(|check| CheckView {
            service_id: instance.id.as_str().into(),
            service_name: instance.service.as_str().into(),
            service_tags: Cow::Borrowed(&instance.tags),
            ..CheckView::new(&instance.node, check)
        });
        HealthEntry {
            node: NodeView::new(&instance.node, self.endpoint.datacenter.as_deref()),
            service: Registration::new(instance),
            checks: CheckView::of_node(&instance.node).chain(own_checks).collect(),
        }
    }

    /// `address:port`, with an IPv6 address in brackets. `None` if it has no address.
    pub fn target(&self) -> Option<String> {
        let port = self.endpoint.location.port;
        Some(match self.endpoint.address()? {
            Address::Ip(ip) => std::net::SocketAddr::new(ip, port).to_string(),
            // A registry takes any text for an address, and a line break would make two targets.
            Address::Host(host) => format!("{}:{port}", host.escape_debug()),
        })
    }
}

impl Hash for Entry {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Endpoint { instance, location, datacenter, .. } = &*self.endpoint;
        (instance, self.endpoint.address(), location.port, datacenter, &self.source).hash(state);
    }
}

impl<'a> NodeView<'a> {
    pub fn new(node: &'a Node, datacenter: Option<&'a str>) -> Self {
        Self {
            id: node.id.as_str().into(),
            node: node.name.as_str().into(),
            address: text(node.address.as_ref()),
            datacenter: datacenter.unwrap_or_default().into(),
            tagged_addresses: node.tagged_addresses.iter().map(|one| (one.tag.clone(), one.address.clone())).collect(),
            meta: Cow::Borrowed(&node.meta),
        }
    }
}

impl<'a> Registration<'a> {
    fn new(instance: &'a Instance) -> Self {
        let tagged = instance.tagged_addresses.iter().map(|tagged| {
            (tagged.tag.to_string(), TaggedAddress { address: tagged.address.to_string(), port: tagged.port })
        });
        Self {
            id: instance.id.as_str().into(),
            service: instance.service.as_str().into(),
            tags: Cow::Borrowed(&instance.tags),
            address: text(instance.address.as_ref()),
            port: instance.port,
            tagged_addresses: tagged.collect(),
            meta: Cow::Borrowed(&instance.meta),
            weights: Weights { passing: instance.weights.passing, warning: instance.weights.warning },
        }
    }
}

impl<'a> CheckView<'a> {
    pub fn of_node(node: &'a Node) -> impl Iterator<Item = Self> {
        node.checks.iter().map(|check| Self::new(node, check))
    }

    fn new(node: &'a Node, check: &'a Check) -> Self {
        Self {
            node: node.name.as_str().into(),
            check_id: check.id.as_str().into(),
            name: check.name.as_str().into(),
            status: check.status,
            output: Cow::Borrowed(&check.output),
            service_id: Cow::default(),
            service_name: Cow::default(),
            service_tags: Cow::default(),
        }
    }
}

fn text(address: Option<&Address>) -> String {
    address.map(Address::to_string).unwrap_or_default()
}
