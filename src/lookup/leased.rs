//! On-demand names that were fetched a moment ago, and that their source still vouches for. With
//! them, DNS answers such a name as it does a mirrored one, on the thread that read the packet.

use std::sync::Arc;

use tokio::time::Instant;

use super::{Fetch, Snapshot};
use crate::catalog::{Compiled, Demand, Lease, Map};

/// Past this, a name is fetched for each query until others have expired.
const MOST_LEASED: usize = 8192;

/// Cheap to clone.
#[derive(Clone, Default)]
pub struct Leased(Map<Demand, Arc<Held>>);

struct Held {
    lease: Lease,
    /// That of the snapshot in which it was judged, which covers the rules, the sources and the drains.
    structure_index: u64,
    /// The version of the mirrored service whose probe results it shares.
    mirrored: Option<u64>,
    fetch: Fetch,
}

impl Leased {
    pub fn get(&self, demand: &Demand, snapshot: &Snapshot, now: Instant) -> Option<&Fetch> {
        self.0.get(demand).filter(|held| held.holds(snapshot, now)).map(|held| &held.fetch)
    }

    /// `fetch` must have been made for `snapshot`.
    pub fn insert(&mut self, demand: &Demand, fetch: &Fetch, mut lease: Lease, snapshot: &Snapshot) {
        if let Fetch::Instances { service, .. } = fetch {
            lease.until = service.expires().map_or(lease.until, |expires| expires.min(lease.until));
        }
        if self.0.len() < MOST_LEASED || self.0.contains_key(demand) {
            let (structure_index, mirrored) = (snapshot.structure_index, mirrored_beside(fetch, snapshot));
            self.0.insert(demand.clone(), Arc::new(Held { lease, structure_index, mirrored, fetch: fetch.clone() }));
        }
    }

    pub fn drop_expired(&mut self, now: Instant) {
        self.0.retain(|_, held| held.lease.holds_at(now));
    }
}

impl Held {
    fn holds(&self, snapshot: &Snapshot, now: Instant) -> bool {
        self.lease.holds_at(now)
            && self.structure_index == snapshot.structure_index
            && self.mirrored == mirrored_beside(&self.fetch, snapshot)
    }
}

fn mirrored_beside(fetch: &Fetch, snapshot: &Snapshot) -> Option<u64> {
    let Fetch::Instances { service, .. } = fetch else { return None };
    snapshot.service(&service.service.id).map(|mirrored| mirrored.serial())
}
