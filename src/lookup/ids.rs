//! Finds a service's instances by ID, for instance names.

use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::Endpoint;
use crate::catalog::{Text, fold};

/// From a lower-cased ID to positions. Consul lets instances on different nodes share an ID. The
/// tail of a dotted ID is here too, without any.
pub(super) struct IdIndex(HashMap<Text, SmallVec<[u32; 2]>>);

impl IdIndex {
    pub fn new(endpoints: &[Arc<Endpoint>]) -> Self {
        let mut ids: HashMap<Text, SmallVec<_>> = HashMap::default();
        for (position, endpoint) in (0..).zip(endpoints) {
            let id = fold(&endpoint.instance.id);
            for (dot, _) in id.match_indices('.') {
                ids.entry(id[dot + 1..].into()).or_default();
            }
            ids.entry(id).or_default().push(position);
        }
        Self(ids)
    }

    pub fn positions(&self, id: &str) -> &[u32] {
        self.0.get(id).map_or(&[], |positions| positions)
    }

    /// Whether it is an ID, or stands above one in DNS.
    pub fn knows(&self, labels: &str) -> bool {
        self.0.contains_key(labels)
    }

    /// In no order.
    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|(_, positions)| !positions.is_empty()).map(|(id, _)| id.as_str())
    }
}
