//! Which services and nodes another datacenter has. While many unknown names are asked for, one
//! read of its list a second answers for all that do not exist.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use moka::sync::Cache;
use tokio::time::Instant;

use super::api::{Api, Mode};
use super::driver::DatacenterReader;
use super::mirror::Lists;
use crate::catalog::{Demand, Text, Wanted};

const FRESH_FOR: Duration = Duration::from_secs(1);
const KEPT_FOR: Duration = Duration::from_mins(1);
const DATACENTERS: u64 = 256;

/// A read of both lists, which all who ask share. It gives the time that it ended, and `None` if it failed.
type Reading = Shared<BoxFuture<'static, (Instant, Option<Arc<Listed>>)>>;

pub struct Listings {
    api: Arc<Api>,
    latest: Cache<Text, Reading>,
}

struct Listed {
    lists: Lists,
    node_ids: BTreeSet<Text>,
}

impl Listings {
    pub fn new(api: Arc<Api>) -> Self {
        Self { api, latest: Cache::builder().max_capacity(DATACENTERS).time_to_idle(KEPT_FOR).build() }
    }

    /// `None` if no list can tell.
    pub async fn has(&self, demand: &Demand) -> Option<bool> {
        let is_plain = demand.peer.is_none() && demand.namespace.is_none() && demand.partition.is_none();
        if !is_plain || !matches!(demand.wanted, Wanted::Service | Wanted::Node) {
            return None;
        }
        let datacenter = demand.datacenter.as_ref().filter(|name| self.api.datacenters.is_known(name))?;
        let is_old = |reading: &Reading| reading.peek().is_some_and(|(ended, _)| ended.elapsed() >= FRESH_FOR);
        let reading = self.latest.entry(datacenter.clone()).or_insert_with_if(|| self.read(datacenter), is_old);
        let listed = reading.into_value().await.1?;
        Some(match demand.wanted {
            Wanted::Node => listed.has_node(&demand.name),
            _ => listed.lists.names.value.contains_key(&demand.name),
        })
    }

    fn read(&self, datacenter: &Text) -> Reading {
        let reader = DatacenterReader::new(Arc::clone(&self.api), Some(datacenter.clone()));
        // A task of its own, so that it goes on while nobody waits for it.
        let task = tokio::spawn(async move {
            let lists = reader.lists(Mode::Stale).await.ok().filter(|lists| lists.require_visible().is_ok());
            (Instant::now(), lists.map(Listed::new).map(Arc::new))
        });
        task.map(|ended| ended.unwrap_or((Instant::now(), None))).boxed().shared()
    }
}

impl Listed {
    fn new(lists: Lists) -> Self {
        Self { node_ids: lists.nodes.value.nodes.values().map(|node| node.id.clone()).collect(), lists }
    }

    /// Consul also finds a node by the start of its ID.
    fn has_node(&self, name: &str) -> bool {
        let next_id = self.node_ids.range::<str, _>((Bound::Included(name), Bound::Unbounded)).next();
        self.lists.nodes.value.nodes.contains_key(name) || next_id.is_some_and(|id| id.starts_with(name))
    }
}
