//! Digests of a catalog's services and nodes. They are taken over the feed's own JSON, so every
//! process and release gets the same one for the same content.

use std::iter::Sum;
use std::ops::Add;
use std::sync::Arc;

use foldhash::HashMap;
use serde::Serialize;
use sha2::{Digest as _, Sha256};

use crate::catalog::{Node, NodeId, PartName, Registration, ServiceId};
use crate::format;

/// The digest of several entries is the sum of theirs, so their order does not matter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Digest(pub(super) u128);

/// One service or listed node.
#[derive(Clone, Copy)]
pub struct Entry {
    pub position: Position,
    pub digest: Digest,
}

/// A checksum of an entry's name alone, so that a change leaves the entry in its bucket.
#[derive(Clone, Copy)]
pub struct Position(u32);

/// For one pass over a catalog.
#[derive(Default)]
pub struct Digester {
    json: Vec<u8>,
    /// By address, as many instances share a node. Holding the node keeps its address from being reused.
    nodes: HashMap<usize, (Arc<Node>, Digest)>,
}

impl Digester {
    pub fn service<'a>(
        &mut self,
        id: &ServiceId,
        accounts: impl Iterator<Item = (&'a PartName, &'a Registration)>,
    ) -> Entry {
        let digest = accounts.map(|(part, registration)| self.account(id, part, registration)).sum();
        Entry { position: Position::of_service(id), digest }
    }

    pub fn listed_node(&mut self, id: &NodeId, part: &PartName, node: &Node) -> Entry {
        let described = (&id.datacenter, format::PartName::from(part.clone()), format::Node::from(node));
        Entry { position: Position::of_node(id), digest: self.of(&described) }
    }

    fn account(&mut self, id: &ServiceId, part: &PartName, registration: &Registration) -> Digest {
        let nodes: Vec<u128> = registration.instances.iter().map(|instance| self.node(&instance.node).0).collect();
        let instances = registration.instances.iter().map(format::Instance::without_node);
        let name = (&id.datacenter, &id.namespace, &id.name);
        self.of(&(
            name,
            format::PartName::from(part.clone()),
            format::Registration::new(registration, instances),
            nodes,
        ))
    }

    fn node(&mut self, node: &Arc<Node>) -> Digest {
        let address = Arc::as_ptr(node).addr();
        if let Some((_, known)) = self.nodes.get(&address) {
            return *known;
        }
        let digest = self.of(&format::Node::from(&**node));
        self.nodes.insert(address, (Arc::clone(node), digest));
        digest
    }

    fn of(&mut self, value: &impl Serialize) -> Digest {
        self.json.clear();
        // Neither these types nor a vector can fail.
        serde_json::to_writer(&mut self.json, value).ok();
        Digest(Sha256::digest(&self.json).iter().take(16).fold(0, |number, byte| number << 8 | u128::from(*byte)))
    }
}

impl Position {
    pub fn of_service(id: &ServiceId) -> Self {
        Self::of(&[id.datacenter.as_deref().unwrap_or_default(), &id.namespace, &id.name])
    }

    pub fn of_node(id: &NodeId) -> Self {
        Self::of(&[id.datacenter.as_deref().unwrap_or_default(), &id.name])
    }

    fn of(names: &[&str]) -> Self {
        let mut checksum = crc32fast::Hasher::new();
        for name in names {
            checksum.update(name.as_bytes());
            checksum.update(b"\n");
        }
        Self(checksum.finalize())
    }

    /// Which of so many buckets it falls in.
    pub fn among(self, count: usize) -> usize {
        self.0 as usize % count.max(1)
    }
}

impl Add for Digest {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.wrapping_add(other.0))
    }
}

impl Sum for Digest {
    fn sum<I: Iterator<Item = Self>>(digests: I) -> Self {
        digests.fold(Self::default(), Self::add)
    }
}
