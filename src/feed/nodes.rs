//! Every instance on a feed carries its node, and the copies must become one again.

use std::sync::Arc;

use foldhash::HashSet;

use crate::catalog::Node;

const FIRST_SWEEP: usize = 256;

#[derive(Default)]
pub struct SharedNodes {
    known: HashSet<Arc<Node>>,
    /// How many were in use at the last sweep.
    in_use: usize,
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
