//! Services, instances and nodes.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{is_default, or_default};
use crate::catalog::{
    self, Address, CheckType, ClusterService, Details, Extras, Listing, Meta, Proxy, Route, ServiceKind, Status,
    TaggedAddress, Text, Weights,
};

const CONNECT_NATIVE: &str = "connect-native";
const CONNECT_PROXY: &str = "connect-proxy";

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Registration {
    pub instances: Vec<Instance>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub meta: Meta,
    #[serde(skip_serializing_if = "is_default")]
    pub cluster: Option<Arc<ClusterService>>,
    #[serde(skip_serializing_if = "is_default")]
    pub route: Option<Arc<Route>>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub remembered: bool,
}

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Instance {
    pub id: Text,
    pub service: Text,
    /// The state file leaves it out, and names the node by number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<Node>,
    #[serde(skip_serializing_if = "is_default")]
    pub address: Option<Address>,
    pub port: u16,
    #[serde(skip_serializing_if = "is_default")]
    pub tags: Box<[Text]>,
    #[serde(skip_serializing_if = "is_default")]
    pub meta: Meta,
    #[serde(skip_serializing_if = "is_default")]
    pub weights: Weights,
    #[serde(skip_serializing_if = "is_default")]
    pub tagged_addresses: Box<[TaggedAddress]>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<Check>,
    #[serde(skip_serializing_if = "is_default")]
    pub unchecked: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub by_tag_only: bool,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub kind: Text,
    /// The service that a `connect-proxy` stands in front of.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub destination: Text,
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "or_default")]
    pub ports: Vec<NamedPort>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub locality: Locality,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub proxy: Proxy,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub enable_tag_override: bool,
}

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Node {
    name: Text,
    #[serde(skip_serializing_if = "is_default")]
    id: Text,
    #[serde(skip_serializing_if = "is_default")]
    address: Option<Address>,
    #[serde(skip_serializing_if = "is_default")]
    tagged_addresses: Box<[TaggedAddress]>,
    #[serde(skip_serializing_if = "is_default")]
    meta: Meta,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    checks: Vec<Check>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    locality: Locality,
    /// Only in a packed feed: apart from its checks, it is as the list of nodes has it.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub as_listed: bool,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Check {
    id: Text,
    #[serde(default)]
    name: Text,
    status: Status,
    #[serde(default, skip_serializing_if = "is_default")]
    output: Box<str>,
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "or_default")]
    r#type: CheckType,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct NamedPort {
    name: Text,
    port: u16,
}

#[derive(Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Locality {
    region: Text,
    zone: Text,
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Supply {
    Absent,
    Instances(Vec<Instance>),
    Query {
        service: Text,
        datacenter: Text,
        instances: Vec<Instance>,
        #[serde(with = "humantime_serde")]
        ttl: Option<Duration>,
        ordered: bool,
    },
    Node(Box<Node>),
    Listing {
        nodes: Vec<Node>,
        instances: Vec<Instance>,
    },
}

impl Registration {
    /// `instances` stand in for the registration's own.
    pub fn new(registration: &catalog::Registration, instances: impl Iterator<Item = Instance>) -> Self {
        let catalog::Registration { meta, cluster, route, is_remembered, instances: _ } = registration;
        let (meta, cluster, route) = (meta.clone(), cluster.clone(), route.clone());
        Self { instances: instances.collect(), meta, cluster, route, remembered: *is_remembered }
    }

    /// `instances` stand in for the registration's own.
    pub fn into_model(self, instances: Vec<Arc<catalog::Instance>>) -> catalog::Registration {
        let Self { meta, cluster, route, remembered, .. } = self;
        catalog::Registration { instances, meta, cluster, route, is_remembered: remembered }
    }
}

impl Instance {
    pub fn with_node(instance: &Arc<catalog::Instance>) -> Self {
        Self { node: Some(Node::from(&*instance.node)), ..Self::without_node(instance) }
    }

    pub fn without_node(instance: &Arc<catalog::Instance>) -> Self {
        let details = instance.details();
        let (kind, destination) = match &details.kind {
            ServiceKind::Typical => ("", ""),
            ServiceKind::ConnectNative => (CONNECT_NATIVE, ""),
            ServiceKind::ConnectProxy { destination } => (CONNECT_PROXY, destination.as_str()),
            ServiceKind::Gateway(kind) => (kind.as_str(), ""),
        };
        Self {
            id: instance.id.clone(),
            service: Text::clone(&instance.service),
            node: None,
            address: instance.address.clone(),
            port: instance.port,
            tags: Box::from(&*instance.tags),
            meta: instance.meta.clone(),
            weights: instance.weights,
            tagged_addresses: Box::from(&*instance.tagged_addresses),
            checks: instance.checks.iter().map(Check::from).collect(),
            unchecked: instance.unchecked,
            by_tag_only: instance.by_tag_only,
            kind: kind.into(),
            destination: destination.into(),
            ports: details.ports.iter().map(|named| NamedPort { name: named.name.clone(), port: named.port }).collect(),
            locality: Locality::from(&details.locality),
            proxy: details.extras().proxy.clone(),
            enable_tag_override: details.extras().enable_tag_override,
        }
    }

    /// `node` stands in for the instance's own, so that the caller can share it.
    pub fn into_model(self, node: Arc<catalog::Node>) -> Arc<catalog::Instance> {
        let kind = match self.kind.as_str() {
            CONNECT_NATIVE => ServiceKind::ConnectNative,
            CONNECT_PROXY => ServiceKind::ConnectProxy { destination: self.destination },
            gateway if gateway.ends_with("-gateway") => ServiceKind::Gateway(self.kind),
            _ => ServiceKind::Typical,
        };
        let ports = self.ports.into_iter().map(|NamedPort { name, port }| catalog::NamedPort { name, port });
        Arc::new(catalog::Instance {
            id: self.id,
            service: self.service.into(),
            node,
            address: self.address,
            port: self.port,
            tags: self.tags.into(),
            meta: self.meta,
            weights: self.weights,
            tagged_addresses: self.tagged_addresses.into_iter().collect(),
            checks: self.checks.into_iter().map(Into::into).collect(),
            unchecked: self.unchecked,
            by_tag_only: self.by_tag_only,
            details: Details {
                kind,
                ports: ports.collect(),
                locality: self.locality.into(),
                extras: Extras { proxy: self.proxy, enable_tag_override: self.enable_tag_override }.boxed(),
            }
            .boxed(),
        })
    }
}

impl Node {
    /// The short form, if `listed` says all the rest.
    pub fn beside(node: &catalog::Node, listed: Option<&catalog::Node>) -> Self {
        if !listed.is_some_and(|listed| node.is_as_listed(listed)) {
            return node.into();
        }
        let checks = node.checks.iter().map(Check::from).collect();
        Self { name: node.name.clone(), checks, as_listed: true, ..Self::default() }
    }
}

impl From<&catalog::Node> for Node {
    fn from(node: &catalog::Node) -> Self {
        let catalog::Node { name, id, address, tagged_addresses, meta, checks, locality } = node.clone();
        let checks = checks.iter().map(Check::from).collect();
        Self {
            name,
            id,
            address,
            tagged_addresses,
            meta,
            checks,
            locality: Locality::from(&locality),
            as_listed: false,
        }
    }
}

impl From<Node> for catalog::Node {
    fn from(Node { name, id, address, tagged_addresses, meta, checks, locality, as_listed: _ }: Node) -> Self {
        let address = address.filter(|address| *address != Address::Host(Text::default()));
        let checks = checks.into_iter().map(Into::into).collect();
        Self { name, id, address, tagged_addresses, meta, checks, locality: locality.into() }
    }
}

impl From<&catalog::Check> for Check {
    fn from(check: &catalog::Check) -> Self {
        let (id, name, output) = (check.id.clone(), check.name.clone(), check.output.clone());
        Self { id, name, status: check.status, output, r#type: check.r#type }
    }
}

impl From<Check> for catalog::Check {
    fn from(check: Check) -> Self {
        Self::new(&check.id, &check.name, check.status, &check.output).of_type(check.r#type)
    }
}

impl From<&catalog::Locality> for Locality {
    fn from(locality: &catalog::Locality) -> Self {
        Self { region: locality.region.clone(), zone: locality.zone.clone() }
    }
}

impl From<Locality> for catalog::Locality {
    fn from(Locality { region, zone }: Locality) -> Self {
        Self { region, zone }
    }
}

impl From<&catalog::Supply> for Supply {
    fn from(supply: &catalog::Supply) -> Self {
        let instances = supply.instances().iter().map(Instance::with_node).collect();
        match supply {
            catalog::Supply::Absent => Self::Absent,
            catalog::Supply::Instances(_) => Self::Instances(instances),
            catalog::Supply::Query { service, datacenter, ttl, ordered, .. } => Self::Query {
                service: service.clone(),
                datacenter: datacenter.clone(),
                instances,
                ttl: *ttl,
                ordered: *ordered,
            },
            catalog::Supply::Node(node) => Self::Node(Box::new(Node::from(&**node))),
            catalog::Supply::Listing(listing) => {
                Self::Listing { nodes: listing.nodes.iter().map(|node| Node::from(&**node)).collect(), instances }
            }
        }
    }
}

impl From<Supply> for catalog::Supply {
    fn from(supply: Supply) -> Self {
        let read = |instances: Vec<Instance>| {
            let on_own_node = |mut instance: Instance| {
                let node = Arc::new(instance.node.take().unwrap_or_default().into());
                instance.into_model(node)
            };
            instances.into_iter().map(on_own_node).collect()
        };
        match supply {
            Supply::Absent => Self::Absent,
            Supply::Instances(instances) => Self::Instances(read(instances)),
            Supply::Query { service, datacenter, instances, ttl, ordered } => {
                Self::Query { service, datacenter, instances: read(instances), ttl, ordered }
            }
            Supply::Node(node) => Self::Node(Arc::new((*node).into())),
            Supply::Listing { nodes, instances } => {
                let nodes = nodes.into_iter().map(|node| Arc::new(node.into())).collect();
                Self::Listing(Arc::new(Listing::new(nodes, read(instances))))
            }
        }
    }
}
