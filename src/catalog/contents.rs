//! What one part of a source holds, and the updates by which a source says so.

use std::sync::Arc;
use std::time::Duration;

use super::{ClusterService, Instance, Map, Meta, Node, NodeId, PartName, Route, ServiceId, Text, Topology};

/// An update is for the source's main part, unless it is wrapped in [`Update::InPart`].
#[derive(Clone, Debug)]
pub enum Update {
    /// Replaces everything, and makes the part live. Nothing is served before the first one.
    Reset(Contents),
    /// Data that was last known to be current this long ago, such as the state file's. It is
    /// served as stale.
    Restore(Contents, Duration),
    Upsert(ServiceId, Arc<Registration>),
    Remove(ServiceId),
    /// `None` removes the node.
    Node(NodeId, Option<Arc<Node>>),
    Topology(Topology),
    /// What the part holds is current again.
    Live,
    /// The cause and the remedy. What the part holds is served as stale; for the main part, so is
    /// what the other parts hold.
    Fault(String),
    /// Adds the part if it is new.
    InPart(PartName, Vec<Update>),
    DropPart(PartName),
    /// Where the source reads from now, for the operator to see.
    Address(String),
    /// Tells the operator of something that makes no data stale. `None` takes it back.
    Warning {
        about: Text,
        text: Option<String>,
    },
}

/// Cheap to clone.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Contents {
    pub topology: Arc<Topology>,
    pub services: Map<ServiceId, Arc<Registration>>,
    pub nodes: Map<NodeId, Arc<Node>>,
}

/// What one part says of one service, unhealthy instances included.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Registration {
    pub instances: Vec<Arc<Instance>>,
    /// What the registry says of the service as a whole. It stays when the instances go.
    pub meta: Meta,
    pub cluster: Option<Arc<ClusterService>>,
    pub route: Option<Arc<Route>>,
    /// The registry has forgotten the service, and only its `meta` is kept here.
    pub is_remembered: bool,
}

impl Contents {
    /// Lists a node. `datacenter` is `None` for the local one.
    pub fn add_node(&mut self, datacenter: Option<&str>, node: Arc<Node>) {
        self.nodes.insert(NodeId::new(datacenter, &node.name), node);
    }
}

impl From<Vec<Arc<Instance>>> for Registration {
    fn from(instances: Vec<Arc<Instance>>) -> Self {
        Self { instances, ..Self::default() }
    }
}
