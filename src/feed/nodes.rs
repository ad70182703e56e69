//! Every instance on a feed carries its node, and the copies must become one again.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::catalog::{Node, NodeId};

const FIRST_SWEEP: usize = 256;

#[derive(Default)]
pub struct SharedNodes {
    known: HashSet<Arc<Node>>,
    /// How many were in use at the last sweep.
    in_use: usize,
    /// While a packed catalog arrives: the nodes that it has listed, which its instances refer to.
    pub listed: Option<HashMap<NodeId, Arc<Node>>>,
}

impl SharedNodes {
    pub fn share(&mut self, node: Arc<Node>) -> Arc<Node> {
        if let Some(known) = self.known.get(&node) {
            return Arc::clone(known);
        }
        if self.known.len() >= FIRST_SWEEP.max(self.in_use * 2) {
            self.known.retain(|node| Arc::strong_count(node) > 1);
            self.in_use = self.known.len();
        }
        self.known.insert(Arc::clone(&node));
        node
    }
}
