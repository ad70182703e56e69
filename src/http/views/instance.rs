//! An instance, in the shape of Consul's health entries.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::catalog::{Address, Check, Instance, Meta, Node, PROBE_CHECK, Status, Text};
use crate::lookup::{Endpoint, Snapshot};

/// A hold-down is policy, so the tree shows it, and neither Consul's API nor the feed does.
const HOLD_DOWN_CHECK: &str = "keyway:hold-down";

/// All that is shown of an instance, and cheap to hold and to hash.
#[derive(Clone)]
pub struct ShownInstance {
    pub endpoint: Arc<Endpoint>,
    pub source: Text,
    zone: Option<Text>,
}

#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct InstanceView {
    /// What DNS would give: an IP address or a host name. Empty if it has neither.
    pub address: String,
    pub port: u16,
    /// The worst state of any check: `passing`, `warning` or `critical`.
    #[schema(value_type = String)]
    pub status: Status,
    /// The name of the source that it came from.
    pub source: String,
    /// Its SRV weight. In a split, each side's add up to that side's share.
    #[serde(default)]
    pub weight: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    #[serde(flatten)]
    pub entry: HealthEntry,
}

#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct HealthEntry {
    pub node: NodeView,
    pub service: AgentService,
    /// The node's checks, then the instance's own.
    pub checks: Vec<CheckView>,
}

#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct NodeView {
    #[serde(rename = "ID")]
    pub id: String,
    pub node: String,
    pub address: String,
    pub datacenter: String,
    #[schema(value_type = BTreeMap<String, String>)]
    pub tagged_addresses: BTreeMap<Text, Address>,
    #[schema(value_type = BTreeMap<String, String>)]
    pub meta: Meta,
}

#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
#[schema(as = Registration)]
pub struct AgentService {
    #[serde(rename = "ID")]
    pub id: String,
    pub service: String,
    pub tags: Vec<String>,
    /// Empty if the instance uses its node's.
    pub address: String,
    pub port: u16,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tagged_addresses: BTreeMap<String, TaggedAddress>,
    #[schema(value_type = BTreeMap<String, String>)]
    pub meta: Meta,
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
pub struct CheckView {
    pub node: String,
    #[serde(rename = "CheckID")]
    pub check_id: String,
    pub name: String,
    #[schema(value_type = String)]
    pub status: Status,
    /// Kept only while the check is not passing.
    pub output: String,
    /// Empty for a check of the node.
    #[serde(rename = "ServiceID")]
    pub service_id: String,
    pub service_name: String,
    pub service_tags: Vec<String>,
}

impl ShownInstance {
    pub fn new(snapshot: &Snapshot, endpoint: &Arc<Endpoint>) -> Self {
        let source = snapshot.source(endpoint.source).map(|source| source.name().clone());
        let zone = snapshot.rules.zones.of_instance(&endpoint.instance).map(Text::from);
        Self { endpoint: Arc::clone(endpoint), source: source.unwrap_or_default(), zone }
    }

    pub fn view(&self) -> InstanceView {
        let Endpoint { status, fails_probes, is_held_down, .. } = *self.endpoint;
        let mut entry = self.health_entry();
        // The catalog softens this check for readers that would otherwise empty a name.
        entry
            .checks
            .iter_mut()
            .filter(|check| check.check_id == PROBE_CHECK)
            .for_each(|check| check.status = Status::Critical);
        if is_held_down {
            let output = "it has not passed for the whole of hold_down since its last failure";
            entry.checks.push(CheckView::own(
                &self.endpoint.instance,
                &Check::new(HOLD_DOWN_CHECK, "Hold-down", Status::Critical, output),
            ));
        }
        InstanceView {
            address: text(self.endpoint.address().as_ref()),
            port: self.endpoint.port,
            status: if fails_probes || is_held_down { Status::Critical } else { status },
            source: self.source.as_str().into(),
            weight: self.endpoint.weight,
            zone: self.zone.as_deref().map(str::to_owned),
            entry,
        }
    }

    pub fn health_entry(&self) -> HealthEntry {
        let instance = &*self.endpoint.instance;
        let own_checks = instance.checks.iter().map(|check| CheckView::own(instance, check));
        HealthEntry {
            node: NodeView::new(&instance.node, self.endpoint.datacenter()),
            service: AgentService::new(instance),
            checks: CheckView::of_node(&instance.node).chain(own_checks).collect(),
        }
    }

    /// `address:port`, with an IPv6 address in brackets. `None` if it has no address.
    pub fn target(&self) -> Option<String> {
        let port = self.endpoint.port;
        Some(match self.endpoint.address()? {
            Address::Ip(ip) => std::net::SocketAddr::new(ip, port).to_string(),
            // A registry takes any text for an address, and a line break would make two targets.
            Address::Host(host) => format!("{}:{port}", host.escape_debug()),
        })
    }
}

impl Hash for ShownInstance {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Endpoint { instance, port, weight, is_held_down, .. } = &*self.endpoint;
        (instance, self.endpoint.address(), port, self.endpoint.datacenter(), &self.source).hash(state);
        (weight, is_held_down, &self.zone).hash(state);
    }
}

impl NodeView {
    pub fn new(node: &Node, datacenter: Option<&str>) -> Self {
        Self {
            id: node.id.as_str().into(),
            node: node.name.as_str().into(),
            address: text(node.address.as_ref()),
            datacenter: datacenter.unwrap_or_default().into(),
            tagged_addresses: node
                .tagged_addresses
                .iter()
                .map(|one| (Text::clone(&one.tag), one.address.clone()))
                .collect(),
            meta: node.meta.clone(),
        }
    }
}

impl AgentService {
    fn new(instance: &Instance) -> Self {
        let tagged = instance.tagged_addresses.iter().map(|tagged| {
            (tagged.tag.to_string(), TaggedAddress { address: tagged.address.to_string(), port: tagged.port })
        });
        Self {
            id: instance.id.as_str().into(),
            service: instance.service.as_str().into(),
            tags: tags(instance),
            address: text(instance.address.as_ref()),
            port: instance.port,
            tagged_addresses: tagged.collect(),
            meta: instance.meta.clone(),
            weights: Weights { passing: instance.weights.passing, warning: instance.weights.warning },
        }
    }
}

impl CheckView {
    pub fn of_node(node: &Node) -> impl Iterator<Item = Self> {
        node.checks.iter().map(|check| Self::new(node, check))
    }

    pub fn own(instance: &Instance, check: &Check) -> Self {
        Self {
            service_id: instance.id.as_str().into(),
            service_name: instance.service.as_str().into(),
            service_tags: tags(instance),
            ..Self::new(&instance.node, check)
        }
    }

    pub fn new(node: &Node, check: &Check) -> Self {
        Self {
            node: node.name.as_str().into(),
            check_id: check.id.as_str().into(),
            name: check.name.to_string(),
            status: check.status,
            output: check.output.to_string(),
            service_id: String::new(),
            service_name: String::new(),
            service_tags: Vec::new(),
        }
    }
}

fn text(address: Option<&Address>) -> String {
    address.map(Address::to_string).unwrap_or_default()
}

fn tags(instance: &Instance) -> Vec<String> {
    instance.tags.iter().map(|tag| tag.as_str().to_owned()).collect()
}
