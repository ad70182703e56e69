//! Paces the on-demand reads that cost by the size of a datacenter. They are polled, and each poll
//! first looks at a few indexes, so that a datacenter is read again only when it has changed.

use std::sync::Arc;
use std::time::Duration;

use moka::sync::Cache;
use tokio::time::Instant;

use super::api::{Api, Mode};
use super::driver::DatacenterReader;
use super::mirror::Lists;
use crate::catalog::{Demand, Listing, Supply, Wanted};
use crate::source::Fault;

/// A listing is held and sent to followers in one piece, which a mirror is not.
const MOST_INSTANCES: usize = 20_000;
/// After a read, Consul is left alone for this many times as long as it took.
const REST_FACTOR: u32 = 9;
/// A change to the token's rights moves no index, so a read is repeated after this long anyway.
const TRUSTED_FOR: Duration = Duration::from_mins(1);
const TOO_LARGE_FOR: Duration = Duration::from_mins(10);
const REMEMBERED: u64 = 512;

pub struct BulkReads {
    api: Arc<Api>,
    last: Cache<Demand, LastRead>,
    too_large: Cache<Demand, ()>,
}

#[derive(Clone, Copy)]
struct LastRead {
    /// As they were before the read, so that a change during it causes another.
    indexes: Indexes,
    ended: Instant,
    took: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Indexes {
    checks: u64,
    services_and_nodes: Option<(u64, u64)>,
}

impl BulkReads {
    pub fn new(api: Arc<Api>) -> Self {
        let too_large = Cache::builder().max_capacity(REMEMBERED).time_to_live(TOO_LARGE_FOR).build();
        Self { api, last: Cache::new(REMEMBERED), too_large }
    }

    /// For [`Wanted::Listing`] and [`Wanted::NodeChecks`].
    pub async fn read(&self, demand: &Demand, held: Option<&Supply>) -> Result<Supply, Fault> {
        if self.too_large.contains_key(demand) {
            return Err(too_large());
        }
        let reader = DatacenterReader::new(Arc::clone(&self.api), demand.datacenter.clone());
        let checks = reader.index_of_checks().await?;
        let lists = if demand.wanted == Wanted::Listing { Some(reader.lists(Mode::Stale).await?) } else { None };
        let services_and_nodes = lists.as_ref().map(|lists| (lists.names.stamp.index, lists.nodes.stamp.index));
        let indexes = Indexes { checks, services_and_nodes };
        if let Some(held) = held.filter(|_| self.last.get(demand).is_some_and(|last| last.stands_at(indexes))) {
            return Ok(held.clone());
        }

        let started = Instant::now();
        let listing = match lists {
            Some(lists) => self.read_whole(demand, &reader, &lists).await?,
            None => reader.node_checks().await?,
        };
        self.last.insert(demand.clone(), LastRead { indexes, ended: Instant::now(), took: started.elapsed() });
        Ok(Supply::Listing(Arc::new(listing)))
    }

    async fn read_whole(&self, demand: &Demand, reader: &DatacenterReader, lists: &Lists) -> Result<Listing, Fault> {
        lists.require_visible()?;
        let instances = reader.all_instances(lists).await?;
        if instances.len() > MOST_INSTANCES {
            self.too_large.insert(demand.clone(), ());
            return Err(too_large());
        }
        // A token that lost its rights meanwhile was told that the services are empty.
        reader.require_rights().await?;
        let mut nodes: Vec<_> = lists.nodes.value.nodes.values().cloned().collect();
        nodes.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(Listing::new(nodes, instances))
    }
}

impl LastRead {
    /// Whether its result is still the one to serve.
    fn stands_at(self, indexes: Indexes) -> bool {
        let age = self.ended.elapsed();
        let is_resting = age < self.took * REST_FACTOR;
        is_resting || (indexes == self.indexes && age < TRUSTED_FOR)
    }
}

fn too_large() -> Fault {
    Fault::new(format!(
        "over {MOST_INSTANCES} instances are too many to list on demand; add the datacenter to mirror_datacenters"
    ))
}
