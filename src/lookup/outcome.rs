//! What a lookup can say. "Nothing there" and "cannot tell" are never the same value.

use std::sync::Arc;

use super::endpoint::node_place;
use super::{Certainty, Datacenter, Doubt, Found, Judged, Locations, Reach, Snapshot};
use crate::catalog::{Demand, Node};
use crate::key::Addresses;

pub type Outcome<'a, T = Hit<'a>> = Result<T, Gap<'a>>;

/// What a key stands for.
pub enum Hit<'a> {
    /// There may be none that is served.
    Instances(Found<'a>),
    Node(FoundNode<'a>),
    Addr(Addresses),
    /// A key above services and nodes, or one under `datacenters`.
    Folder(Reach<'a>),
}

/// What a name stands for in a zone whose names are not keys: `cluster.local` and the external domain.
pub enum Named<'a> {
    Locations {
        locations: &'a Locations,
        service: &'a Judged,
        certainty: Certainty,
    },
    Addr(Addresses),
    /// It exists only because of the names beneath it.
    Parent,
}

/// Why there is nothing to give.
pub enum Gap<'a> {
    Unknown(Miss, Certainty),
    CannotTell(Doubt<'a>),
    /// Add these names to the view's `fetched`, and look again.
    NeedsFetch(Vec<Demand>),
    /// Only Consul's own DNS knows, as for virtual addresses and sameness groups.
    NeedsRelay,
    /// The names beneath this key are fetched one by one.
    NotListable,
}

/// The part of the key that does not exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Miss {
    Datacenter,
    Namespace,
    Service,
    Instance,
    Node,
}

/// How good an outcome is as the result of a failover or an alias, from worst to best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Worth {
    Unknown,
    Empty,
    CannotTell,
    /// Only instances that are served for want of better.
    Failing,
    /// Healthy instances, or a fetch that must come before anything later is tried.
    Final,
}

pub struct FoundNode<'a> {
    pub node: &'a Arc<Node>,
    pub datacenter: &'a Datacenter,
    pub addresses: Addresses,
    /// Set if the node has a host name for an address.
    pub host: Option<&'a str>,
    pub certainty: Certainty,
}

impl<'a> From<Doubt<'a>> for Gap<'a> {
    fn from(doubt: Doubt<'a>) -> Self {
        Self::CannotTell(doubt)
    }
}

impl Worth {
    pub fn of(outcome: &Outcome<'_, Found<'_>>) -> Self {
        outcome.as_ref().map_or_else(Self::of_gap, Self::of_found)
    }

    pub fn of_hit(outcome: &Outcome<'_>) -> Self {
        match outcome {
            Ok(Hit::Instances(found)) => Self::of_found(found),
            Ok(_) => Self::Final,
            Err(gap) => Self::of_gap(gap),
        }
    }

    fn of_found(found: &Found<'_>) -> Self {
        match found.tally().healthy {
            1.. => Self::Final,
            0 if found.is_empty() => Self::Empty,
            0 => Self::Failing,
        }
    }

    fn of_gap(gap: &Gap<'_>) -> Self {
        match gap {
            Gap::NeedsFetch(_) | Gap::NeedsRelay | Gap::NotListable => Self::Final,
            Gap::CannotTell(_) => Self::CannotTell,
            Gap::Unknown(..) => Self::Unknown,
        }
    }
}

impl<'a> FoundNode<'a> {
    pub(super) fn new(
        snapshot: &Snapshot,
        datacenter: &'a Datacenter,
        node: &'a Arc<Node>,
        certainty: Certainty,
    ) -> Self {
        let (addresses, host) = node_place(node, snapshot.rules.side(datacenter.is_local));
        Self { node, datacenter, addresses, host, certainty }
    }
}
