//! What one source holds, and the updates by which it says so.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::{ClusterService, Instance, Map, Meta, Node, Route, ServiceId, Text};

pub enum Update {
    /// Replaces everything, and makes the source live. Nothing is served before the first one.
    Reset(Contents),
    /// Data that was last known to be current at that time, such as the state file's. It is
    /// served as stale.
    Restore(Contents, SystemTime),
    Upsert(ServiceId, Arc<Registration>),
    Remove(ServiceId),
    /// Replaces the nodes of a datacenter; `None` is the local one.
    Nodes(Option<Text>, Arc<[Arc<Node>]>),
    Topology(Topology),
    /// What the source holds is current again.
    Live,
    /// The cause and the remedy. What the source holds is served as stale.
    Fault(String),
}

/// Cheap to clone.
#[derive(Clone, Debug, Default)]
pub struct Contents {
    pub topology: Arc<Topology>,
    pub services: Map<ServiceId, Arc<Registration>>,
    /// By lower-cased datacenter; `None` is the local one.
    pub nodes: Map<Option<Text>, Arc<[Arc<Node>]>>,
}

/// One source's account of one service, unhealthy instances included.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default)]
pub struct Registration {
    pub instances: Vec<Arc<Instance>>,
    /// What the registry says of the service as a whole. It stays when the instances go.
    #[serde(skip)]
    pub meta: Meta,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Arc<ClusterService>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub route: Option<Arc<Route>>,
}

/// What a source knows of the world beyond its services. Datacenter names are lower-cased.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default)]
pub struct Topology {
    /// The datacenter that the source calls local.
    pub datacenter: Option<Text>,
    /// A datacenter that has services and is not listed here counts as mirrored.
    pub datacenters: BTreeMap<Text, Coverage>,
    pub supplies: Supplies,
    /// Whether it speaks for Kubernetes, which makes `cluster.local` one of our zones.
    pub cluster: bool,
    /// Why it holds only part of what it should, as a feed from a half-synced gateway does.
    /// Misses then prove nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub incomplete: Option<Text>,
}

/// Ordered so that where sources differ, the greatest holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Coverage {
    #[default]
    Mirrored,
    /// Mirrored, but the link to it is down.
    Stale,
    /// Each name is fetched when it is first asked for.
    OnDemand,
}

/// What a source can fetch on demand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Supplies {
    #[default]
    Nothing,
    /// Other datacenters, peers, prepared queries and mesh names.
    Names,
    /// Those, and other namespaces and partitions, as Consul Enterprise does.
    Namespaces,
}

impl From<Vec<Arc<Instance>>> for Registration {
    fn from(instances: Vec<Arc<Instance>>) -> Self {
        Self { instances, ..Self::default() }
    }
}
