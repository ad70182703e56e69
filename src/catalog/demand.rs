//! Names that are not mirrored: what lookup asks for, and what a source gives back.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::Instant;

use super::{Instance, Node, Text};
use crate::fault::Fault;

/// All names are lower-cased. `None` means the source's own.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct Demand {
    pub wanted: Wanted,
    pub name: Text,
    pub datacenter: Option<Text>,
    pub namespace: Option<Text>,
    pub partition: Option<Text>,
    pub peer: Option<Text>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Wanted {
    Service,
    Query,
    Connect,
    Ingress,
    Node,
    /// Every node and instance of a datacenter. The demand's name is empty.
    Listing,
    /// The nodes of a datacenter that have checks of their own, with those. The demand's name is empty.
    NodeChecks,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Supply {
    /// The registry said that there is no such name. A failure is never this.
    Absent,
    /// Unhealthy ones included.
    Instances(Vec<Arc<Instance>>),
    /// A prepared query's result, which the registry has already filtered.
    Query {
        service: Text,
        /// The one that answered, after any failover.
        datacenter: Text,
        instances: Vec<Arc<Instance>>,
        ttl: Option<Duration>,
        /// The query sorts by nearness, so its order must be kept.
        ordered: bool,
    },
    Node(Arc<Node>),
    Listing(Arc<Listing>),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Listing {
    /// Of the rest, so that a reader need not go through it to see that it is the same.
    pub digest: u64,
    pub nodes: Vec<Arc<Node>>,
    pub instances: Vec<Arc<Instance>>,
}

impl Listing {
    pub fn new(nodes: Vec<Arc<Node>>, instances: Vec<Arc<Instance>>) -> Self {
        Self { digest: foldhash::quality::FixedState::default().hash_one((&nodes, &instances)), nodes, instances }
    }
}

impl Supply {
    /// Whether it holds something, rather than saying that there is nothing.
    pub fn is_found(&self) -> bool {
        matches!(self, Self::Node(_) | Self::Listing(_)) || !self.instances().is_empty()
    }

    pub fn instances(&self) -> &[Arc<Instance>] {
        match self {
            Self::Instances(instances) | Self::Query { instances, .. } => instances,
            Self::Listing(listing) => &listing.instances,
            Self::Absent | Self::Node(_) => &[],
        }
    }
}

/// The current answer to a [`Demand`].
#[derive(Clone, Debug)]
pub struct Delivery {
    /// The same allocation for as long as nothing changes.
    pub supply: Arc<Supply>,
    /// The last attempt to refresh it failed.
    pub stale: bool,
    /// Set if it may be given again without asking the source.
    pub lease: Option<Lease>,
}

/// A source's word that a delivery is still what it would give.
#[derive(Clone, Debug)]
pub struct Lease {
    pub until: Instant,
    /// The source sets it as soon as it would give something else.
    pub is_revoked: Arc<AtomicBool>,
}

impl Lease {
    pub fn holds_at(&self, now: Instant) -> bool {
        now < self.until && !self.is_revoked.load(Relaxed)
    }
}

/// A source of names that are not mirrored.
#[async_trait]
pub trait Supplier: Send + Sync {
    /// Answers within a DNS client's patience. The name then stays watched while it is asked for.
    async fn get(&self, demand: &Demand) -> Result<Delivery, Fault>;

    /// Wakes when any watched name changes, or goes stale or fresh.
    fn changes(&self) -> watch::Receiver<()>;
}
