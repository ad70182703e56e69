//! Where a client should connect, in no face's terms.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use super::Policy;
use crate::catalog::{Node, Text};
use crate::key::Addresses;

#[derive(Clone, Default)]
pub struct Location {
    pub target: Target,
    pub addresses: Addresses,
    pub port: u16,
    pub priority: u16,
    pub weight: u32,
    pub datacenter: Option<Text>,
    /// Its node, if `<node>.node.<datacenter>` leads to that.
    pub node: Option<Arc<Node>>,
}

/// The name by which a client finds a location's addresses.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub enum Target {
    /// The `.addr` name that spells them.
    #[default]
    Addr,
    /// Its node's name.
    Node,
    /// A host name, where it has no addresses.
    Host(Text),
    /// What stands left of the cluster's domain.
    Cluster(Text),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Order {
    #[default]
    Even,
    Weighted,
    /// The registry sorted them by nearness.
    AsGiven,
}

/// What a name in `cluster.local` or the external domain leads to.
#[derive(Default)]
pub struct Locations {
    pub list: Vec<Location>,
    pub order: Order,
    /// Port 0 then means "unknown", and gives no SRV record.
    pub has_portless: bool,
    pub rendered: Rendered,
}

/// Where DNS keeps its own form of some locations, for as long as they stay the same.
#[derive(Default)]
pub struct Rendered(OnceLock<Box<dyn Any + Send + Sync>>);

impl Order {
    pub(super) fn new(policy: &Policy, keeps_order: bool) -> Self {
        match (keeps_order, policy.weighted) {
            (true, _) => Self::AsGiven,
            (false, true) => Self::Weighted,
            (false, false) => Self::Even,
        }
    }
}

impl Rendered {
    /// Renders on first use. `None` only if another type was kept here before.
    pub fn get_or_render<T: Any + Send + Sync>(&self, render: impl FnOnce() -> T) -> Option<&T> {
        self.0.get_or_init(|| Box::new(render())).downcast_ref()
    }
}
