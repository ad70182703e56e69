//! Tells a reader that keeps a result whether it need look again.

use super::Snapshot;
use super::policy::Matched;
use crate::catalog::INDEX_STEP;
use crate::key::Key;

impl Snapshot {
    /// An index that moves whenever a mirrored result may have. A service's key depends only on the
    /// services of its name, so churn in others does not even cause a second look.
    pub fn input_index(&self, key: Option<&Key<'_>>) -> u64 {
        let of_targets = |alias: Matched<'_>| alias.keys().map(|(_, key)| self.unaliased_input_index(Some(&key))).max();
        let alias = key.and_then(|key| self.rules.aliases.find(key));
        let own = || self.unaliased_input_index(key);
        match alias.and_then(of_targets) {
            // Consul's API still reads the service that the alias shadows.
            Some(index) if key.and_then(Key::service_name).is_some() => index.max(own()),
            Some(index) => index,
            None => own(),
        }
    }

    fn unaliased_input_index(&self, key: Option<&Key<'_>>) -> u64 {
        let index = match key.and_then(|key| Some((&key.scope, key.service_name()?))) {
            Some((scope, name)) => {
                let namesakes = self.datacenters().filter_map(|datacenter| datacenter.service(scope.namespace(), name));
                namesakes.map(|service| service.index).fold(self.structure_index, u64::max)
            }
            None => self.index,
        };
        // To Consul's clients, 0 means "do not wait".
        index.max(INDEX_STEP)
    }
}
