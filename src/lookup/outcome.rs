//! What a lookup can say. "Nothing there" and "cannot tell" are never the same value.

use std::sync::Arc;

use smallvec::SmallVec;

use super::endpoint::node_place;
use super::selection::{Selected, Selector};
use super::{Certainty, Datacenter, Doubt, Endpoint, Judged, Locations, Policy, Reach, Selection, Snapshot, Verdict};
use crate::catalog::{Demand, Node};
use crate::key::Addresses;

pub type Outcome<'a, T = Hit<'a>> = Result<T, Gap<'a>>;

/// What a key stands for.
#[expect(clippy::large_enum_variant, reason = "a box would make the usual answer allocate")]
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
        policy: &'a Policy,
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
    Node,
}

pub struct Found<'a> {
    /// The first of `services`, whose policy shapes the answer.
    pub service: &'a Judged,
    /// More than one for `all`, or where files add to a datacenter that is fetched on demand.
    pub services: SmallVec<[&'a Judged; 1]>,
    pub certainty: Certainty,
    pub(super) selector: Selector,
    pub(super) selected: Selected<'a>,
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

impl<'a> Found<'a> {
    /// In index order.
    pub fn served(&self) -> &[Arc<Endpoint>] {
        &self.selection().served
    }

    pub fn is_empty(&self) -> bool {
        self.served().is_empty()
    }

    pub fn policy(&self) -> &Policy {
        &self.service.policy
    }

    pub fn selection(&self) -> &Selection {
        &self.selected
    }

    /// Every instance, and why it is served or not.
    pub fn verdicts(&self) -> Vec<(&'a Arc<Endpoint>, Verdict)> {
        self.selector.explain(&self.services)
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
