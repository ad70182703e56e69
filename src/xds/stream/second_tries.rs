//! The parts of rejected updates. Each is sent once more by itself, so that one bad resource does not
//! cost the client the others.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::subscription::Batch;
use crate::catalog::Text;
use crate::xds::resources::Resource;

/// A name waits at most once, with the latest word on it.
#[derive(Default)]
pub struct SecondTries {
    removals: BTreeSet<Text>,
    resources: BTreeMap<Text, Arc<Resource>>,
}

impl SecondTries {
    /// Nothing else bounds the removals, since their names are no longer followed.
    pub fn add(&mut self, rejected: Batch, most_removals: usize) {
        for name in rejected.removed {
            self.resources.remove(&name);
            if self.removals.len() < most_removals {
                self.removals.insert(name);
            }
        }
        for resource in rejected.resources {
            self.removals.remove(&resource.name);
            self.resources.insert(resource.name.clone(), resource);
        }
    }

    pub fn retain_resources(&mut self, is_current: impl Fn(&Resource) -> bool) {
        self.resources.retain(|_, resource| is_current(resource));
    }

    pub fn pop(&mut self) -> Option<Batch> {
        match self.removals.pop_first() {
            Some(name) => Some(Batch { resources: Vec::new(), removed: vec![name] }),
            None => Some(Batch { resources: vec![self.resources.pop_first()?.1], removed: Vec::new() }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::xds::resources::cluster;

    #[test]
    fn a_name_waits_once_and_removals_are_bounded() {
        let mut tries = SecondTries::default();
        for round in 0..100 {
            let resources = ["a", "b"].map(|name| Arc::new(cluster(name))).into();
            tries.add(Batch { resources, removed: vec!["c".into(), format!("d{round}").into()] }, 3);
        }
        let name = |batch: Batch| {
            batch.resources.first().map_or_else(|| format!("-{}", batch.removed[0]), |one| one.name.to_string())
        };
        assert_eq!(Vec::from_iter(std::iter::from_fn(|| tries.pop()).map(name)), ["-c", "-d0", "-d1", "a", "b"]);
    }
}
