//! The rates at which names are read. Each kind of name in each datacenter has a share of its own,
//! so that a flood of one, or a link that is down, holds up no other.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use moka::sync::Cache;
use tokio::time::Instant;

use crate::catalog::{Demand, Text, Wanted};
use crate::source::pacer::Pacer;

const BURST: Duration = Duration::from_secs(2);
const LONGEST_QUEUE: Duration = Duration::from_secs(1);
const FIRST_READ_INTERVAL: Duration = Duration::from_millis(10);
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// Unknown names that come faster than this, beyond a burst, are a flood.
const UNKNOWN_NAME_INTERVAL: Duration = Duration::from_millis(200);
/// For the first reads of unknown names in all shares together.
const OVERALL_INTERVAL: Duration = Duration::from_millis(1);
const MAX_SHARES: u64 = 1024;

pub(super) struct Shares {
    by_key: Cache<ShareKey, Arc<Mutex<Share>>>,
    overall: Mutex<Pacer>,
}

/// Anyone can make up the name of a peer or a namespace, so those do not get a share each.
#[derive(PartialEq, Eq, Hash)]
struct ShareKey {
    datacenter: Option<Text>,
    wanted: Wanted,
    is_of_peer: bool,
    is_of_other_namespace: bool,
}

struct Share {
    /// First reads of names that are known to exist. Made-up names never draw on it.
    real_names: Pacer,
    unknown_names: Pacer,
    flood: Pacer,
    polls: Pacer,
}

impl Shares {
    pub fn new() -> Self {
        Self { by_key: Cache::new(MAX_SHARES), overall: Mutex::new(Pacer::new(BURST)) }
    }

    /// Counts a name that has not been asked for lately, and gives whether it is part of a flood.
    pub fn is_flooded(&self, demand: &Demand) -> bool {
        self.with(demand, |share| share.flood.book(Instant::now(), UNKNOWN_NAME_INTERVAL, Duration::ZERO).is_none())
    }

    /// The time until the name's first read, or `None` if too many are waiting.
    pub fn book_first_read(&self, demand: &Demand, is_real: bool) -> Option<Duration> {
        let now = Instant::now();
        if is_real {
            return self.with(demand, |share| share.real_names.book(now, FIRST_READ_INTERVAL, LONGEST_QUEUE));
        }
        let delay = self.with(demand, |share| share.unknown_names.book(now, FIRST_READ_INTERVAL, LONGEST_QUEUE))?;
        let mut overall = self.overall.lock().unwrap_or_else(PoisonError::into_inner);
        Some(overall.book(now, OVERALL_INTERVAL, LONGEST_QUEUE)?.max(delay))
    }

    /// The time until the name may be polled.
    pub fn book_poll(&self, demand: &Demand) -> Duration {
        self.with(demand, |share| share.polls.book(Instant::now(), POLL_INTERVAL, Duration::MAX)).unwrap_or_default()
    }

    fn with<T>(&self, demand: &Demand, action: impl FnOnce(&mut Share) -> T) -> T {
        let key = ShareKey {
            datacenter: demand.datacenter.clone(),
            wanted: demand.wanted,
            is_of_peer: demand.peer.is_some(),
            is_of_other_namespace: demand.namespace.is_some() || demand.partition.is_some(),
        };
        let pacer = Pacer::new(BURST);
        let new =
            || Arc::new(Mutex::new(Share { real_names: pacer, unknown_names: pacer, flood: pacer, polls: pacer }));
        action(&mut self.by_key.get_with(key, new).lock().unwrap_or_else(PoisonError::into_inner))
    }
}
