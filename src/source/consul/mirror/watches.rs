//! Which watches a mirror has: its lists always, and one for each service while the budget allows.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

use super::Mirror;
use super::failing::STATUSES;
use super::watch::{Outbox, Topic, Watcher};
use crate::catalog::Text;
use crate::source::consul::api::WAIT;

/// Waits grow with the number of watches, so that renewing them costs the same at any size.
const WAIT_PER_SERVICE: Duration = Duration::from_millis(60);
/// The most that Consul allows.
const LONGEST_WAIT: Duration = Duration::from_mins(10);

/// Each new watch makes a server run its query, so thousands must not start at once.
const START_INTERVAL: Duration = Duration::from_micros(250);

pub struct Watches {
    outbox: Arc<Outbox>,
    lists: HashMap<Topic, Watcher>,
    services: HashMap<Text, Watcher>,
}

impl Watches {
    pub fn new(outbox: Arc<Outbox>) -> Self {
        Self { outbox, lists: HashMap::default(), services: HashMap::default() }
    }

    pub fn has(&self, service: &str) -> bool {
        self.services.contains_key(service)
    }

    /// Whether a reply that arrived then is from the watch that the list has now.
    pub fn is_current(&self, list: &Topic, arrived: Instant) -> bool {
        self.lists.get(list).is_some_and(|watcher| watcher.since <= arrived)
    }

    pub fn retire(&mut self, service: &str) {
        self.services.remove(service);
    }

    fn ensure(&mut self, list: Topic, index: u64) {
        let start = |list: &Topic| Watcher::start(&self.outbox, list.clone(), index, WAIT, Duration::ZERO, None);
        self.lists.entry(list).or_insert_with_key(start);
    }
}

impl Mirror {
    /// Forgets the watches that failed, or all of them if their indexes no longer mean anything.
    pub(super) fn prune_watches(&mut self, all: bool) {
        self.watches.lists.retain(|_, watcher| !all && !watcher.has_failed());
        self.watches.services.retain(|name, watcher| !all && !watcher.has_failed() && self.names.contains_key(name));
        for status in STATUSES.into_iter().filter(|status| !self.watches.lists.contains_key(&Topic::Failing(*status))) {
            self.failing.clear(status);
        }
    }

    pub(super) fn start_watches(&mut self) {
        self.watches.ensure(Topic::Names, self.names_index);
        self.watches.ensure(Topic::Nodes, self.nodes_index);
        let pool = &self.site.api.budget.services;
        // A catalog that cannot be watched whole leaves the connections to others.
        if self.names.len() <= pool.capacity() {
            let wait = (WAIT_PER_SERVICE * self.names.len() as u32).clamp(WAIT, LONGEST_WAIT);
            let mut delay = Duration::ZERO;
            for name in self.names.keys() {
                if self.watches.has(name) {
                    continue;
                }
                let Some(slot) = pool.take() else { break };
                let index = self.model.stamp(name).map_or(0, |stamp| stamp.index);
                let watcher =
                    Watcher::start(&self.watches.outbox, Topic::Service(name.clone()), index, wait, delay, Some(slot));
                delay += START_INTERVAL;
                self.watches.services.insert(name.clone(), watcher);
            }
        }
        self.is_bulk = self.names.keys().any(|name| !self.watches.has(name));
        if self.is_bulk {
            STATUSES.into_iter().for_each(|status| self.watches.ensure(Topic::Failing(status), 0));
        }
    }
}
