//! The instances that a client with its own table holds ready in other datacenters.

use super::{Asker, Found, Hit, View};
use crate::key::{Key, Qualifier};

impl<'a> View<'a> {
    /// What `key` gives in each of its failover datacenters, in order. Those that are fetched on
    /// demand are left out, so that a slow datacenter cannot hold up a change in the local one.
    pub fn standbys(self, key: &Key<'_>, found: &Found<'_>, asker: Asker<'_>) -> Vec<Found<'a>> {
        if key.scope.datacenter().is_some() || self.snapshot.rules.aliases.find(key).is_some() {
            return Vec::new();
        }
        let in_datacenter = |name: &str| {
            let scope = key.scope.clone().with(Qualifier::Datacenter, name.to_ascii_lowercase());
            match View::new(self.snapshot).lookup_unaliased(&Key { scope, ..key.clone() }, asker) {
                Ok(Hit::Instances(found)) if found.tally().healthy > 0 => Some(found),
                _ => None,
            }
        };
        found.policy().failover.iter().filter_map(|name| in_datacenter(name)).collect()
    }
}
