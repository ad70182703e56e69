//! What a lookup can say. "Nothing there" and "cannot tell" are never the same value.

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

use super::endpoint::node_place;
use super::prepared::Selection;
use super::{Datacenter, Endpoint, Location, Policy, Prepared, Reach, Records, Snapshot};
use crate::catalog::{Demand, Node};
use crate::key::Addresses;

pub enum Outcome<'a> {
    /// At least one instance is served.
    Found(Found<'a>),
    /// The service exists, but nothing is healthy or has the tags.
    Empty(Found<'a>),
    Node(FoundNode<'a>),
    Addr(Addresses),
    /// A key above services and nodes, or one under `datacenters`.
    Folder(Reach<'a>),
    Unknown(Miss),
    CannotTell(Doubt<'a>),
    NeedsFetch(Vec<Demand>),
    /// Only Consul's own DNS knows: virtual addresses, sameness groups and named ports.
    NeedsRelay,
}

/// The outcome in a zone whose names are not keys: `cluster.local` and the external domain.
pub enum Named<'a> {
    Records {
        records: &'a Records<Location>,
        policy: &'a Policy,
        stale: bool,
    },
    Addr(Addresses),
    /// It exists only because of the names beneath it.
    Parent,
    Unknown,
    CannotTell(Doubt<'a>),
}

/// The part of the key that does not exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Miss {
    Datacenter,
    Namespace,
    Service,
    Node,
}

/// Prints as the cause, without allocating.
#[derive(Clone, Copy)]
pub enum Doubt<'a> {
    /// Some source has nothing to serve.
    Sources(&'a Snapshot),
    Fetch(&'a str),
}

pub struct Found<'a> {
    /// The first of `services`, whose policy shapes the answer.
    pub service: &'a Prepared,
    /// More than one for `all`, or where files add to a datacenter that is fetched on demand.
    pub services: SmallVec<[&'a Prepared; 1]>,
    pub stale: bool,
    pub(super) selection: Held<'a>,
}

pub(super) enum Held<'a> {
    Prepared(&'a Selection),
    Computed(Box<Selection>),
}

pub struct FoundNode<'a> {
    pub node: &'a Arc<Node>,
    pub datacenter: &'a Datacenter,
    pub addresses: Addresses,
    /// Set if the node has a host name for an address.
    pub host: Option<&'a str>,
    pub stale: bool,
}

impl Found<'_> {
    /// In index order.
    pub fn served(&self) -> &[Arc<Endpoint>] {
        &self.selection().served
    }

    pub fn records(&self) -> &Records<Arc<Endpoint>> {
        &self.selection().records
    }

    pub fn policy(&self) -> &Policy {
        &self.service.policy
    }

    pub(super) fn selection(&self) -> &Selection {
        match &self.selection {
            Held::Prepared(selection) => selection,
            Held::Computed(selection) => selection,
        }
    }
}

impl<'a> FoundNode<'a> {
    pub(super) fn new(snapshot: &Snapshot, datacenter: &'a Datacenter, node: &'a Arc<Node>, stale: bool) -> Self {
        let is_local = snapshot.is_local(datacenter.name.as_deref());
        let (addresses, host) = node_place(node, snapshot.rules.side(is_local));
        Self { node, datacenter, addresses, host, stale }
    }
}

impl fmt::Display for Doubt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let snapshot = match self {
            Self::Fetch(cause) => return f.write_str(cause),
            Self::Sources(snapshot) => snapshot,
        };
        for (position, source) in snapshot.sources_in(snapshot.unavailable).enumerate() {
            let separator = if position == 0 { "" } else { "; " };
            if let Some(cause) = source.served().and_then(|held| held.topology.incomplete.as_ref()) {
                write!(f, "{separator}source {} is incomplete: {cause}", source.spec.name)?;
                continue;
            }
            let state = if source.contents.is_some() { "is past max_stale" } else { "has not synced yet" };
            write!(f, "{separator}source {} {state}", source.spec.name)?;
            if let Some(error) = &source.error {
                write!(f, ": {error}")?;
            }
        }
        Ok(())
    }
}
