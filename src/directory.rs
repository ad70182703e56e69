//! Lookup with the waiting added: fetches the on-demand names that a key needs, so that DNS and
//! HTTP can then run the pure lookup on the result.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use futures_util::future::join_all;
use tokio::sync::watch;

use crate::catalog::{Compiled, Delivery, Demand, Supplier, Supply, Text};
use crate::key::{Key, Subject};
use crate::lookup::{Catalog, Fetch, Fetched, Filter, Outcome, Prepared, Rules, Snapshot, View};

/// In instances, for all prepared on-demand names together.
const PREPARED_CAPACITY: u64 = 200_000;
const PREPARED_IDLE: Duration = Duration::from_mins(10);

pub struct Directory {
    pub catalog: Catalog,
    /// By source name.
    suppliers: ArcSwap<Vec<(Text, Arc<dyn Supplier>)>>,
    prepared: moka::sync::Cache<Demand, Remembered>,
}

/// A snapshot, with all that one key needs beyond it.
#[derive(Clone)]
pub struct Resolved {
    pub snapshot: Arc<Snapshot>,
    pub fetched: Fetched,
}

/// Wakes when a key's outcome may have changed.
pub struct Changes {
    mirrored: watch::Receiver<()>,
    on_demand: Option<watch::Receiver<()>>,
}

#[derive(Clone)]
struct Remembered {
    supply: Arc<Supply>,
    rules: Arc<Rules>,
    service: Arc<Prepared>,
}

impl Directory {
    pub fn new(catalog: Catalog) -> Self {
        let prepared = moka::sync::Cache::builder()
            .max_capacity(PREPARED_CAPACITY)
            .weigher(|_, kept: &Remembered| u32::try_from(kept.service.endpoints.len() + 1).unwrap_or(u32::MAX))
            .time_to_idle(PREPARED_IDLE)
            .build();
        Self { catalog, suppliers: ArcSwap::default(), prepared }
    }

    pub fn set_suppliers(&self, suppliers: Vec<(Text, Arc<dyn Supplier>)>) {
        self.suppliers.store(Arc::new(suppliers));
    }

    /// Looking the key up in the result never gives [`Outcome::NeedsFetch`].
    pub async fn resolve(&self, key: &Key<'_>, filter: Filter<'_>) -> Resolved {
        let mut resolved = Resolved::from(self.catalog.snapshot());
        // Every round settles at least one of the key's datacenters, so this ends.
        while let Some(demands) = resolved.lacks(key, filter) {
            self.fetch(&mut resolved, demands).await;
        }
        resolved
    }

    /// Adds an entry for each demand, if only to say that it failed.
    pub async fn fetch(&self, resolved: &mut Resolved, demands: Vec<Demand>) {
        let snapshot = &resolved.snapshot;
        let fetches = join_all(demands.iter().map(|demand| self.fetch_one(snapshot, demand))).await;
        resolved.fetched.extend(demands.into_iter().zip(fetches));
    }

    /// Call it before resolving, so that no change falls in between.
    pub fn changes(&self, key: &Key<'_>) -> Changes {
        let service = match &key.subject {
            Subject::Instances { name, .. } => Some(&**name),
            _ => None,
        };
        Changes {
            mirrored: self.catalog.wake_ups(service),
            on_demand: self.supplier(&self.catalog.load()).map(|supplier| supplier.changes()),
        }
    }

    /// The source that fetches names on demand, if any does.
    pub fn supplier(&self, snapshot: &Snapshot) -> Option<Arc<dyn Supplier>> {
        let name = &snapshot.source(snapshot.supplier.0)?.spec.name;
        self.suppliers.load().iter().find(|(source, _)| source == name).map(|(_, supplier)| Arc::clone(supplier))
    }

    async fn fetch_one(&self, snapshot: &Snapshot, demand: &Demand) -> Fetch {
        let Some(supplier) = self.supplier(snapshot) else {
            return Fetch::Failed("the source that fetches this name is starting; ask again".into());
        };
        let Delivery { supply, stale } = match supplier.get(demand).await {
            Ok(delivery) => delivery,
            Err(fault) => return Fetch::Failed(fault.to_string().into()),
        };
        if let Supply::Node(node) = &*supply {
            return Fetch::Node { node: Arc::clone(node), stale };
        }
        self.prepare(snapshot, demand, supply).map_or(Fetch::Absent, |service| Fetch::Instances { service, stale })
    }

    fn prepare(&self, snapshot: &Snapshot, demand: &Demand, supply: Arc<Supply>) -> Option<Arc<Prepared>> {
        let previous = self.prepared.get(demand);
        if let Some(kept) = &previous
            && Arc::ptr_eq(&kept.supply, &supply)
            && Arc::ptr_eq(&kept.rules, &snapshot.rules)
            && kept.service.expires().is_none_or(|at| at > Instant::now())
        {
            return Some(Arc::clone(&kept.service));
        }
        let previous = previous.as_ref().map(|kept| &*kept.service);
        let service = Arc::new(Prepared::fetched(snapshot, demand, &supply, previous)?);
        let rules = Arc::clone(&snapshot.rules);
        self.prepared.insert(demand.clone(), Remembered { supply, rules, service: Arc::clone(&service) });
        Some(service)
    }
}

impl Resolved {
    pub fn view(&self) -> View<'_> {
        View { snapshot: &self.snapshot, fetched: &self.fetched }
    }

    fn lacks(&self, key: &Key<'_>, filter: Filter<'_>) -> Option<Vec<Demand>> {
        match self.view().lookup(key, filter) {
            Outcome::NeedsFetch(demands) => Some(demands),
            _ => None,
        }
    }
}

impl From<Arc<Snapshot>> for Resolved {
    fn from(snapshot: Arc<Snapshot>) -> Self {
        Self { snapshot, fetched: Fetched::default() }
    }
}

impl Changes {
    /// A name stays watched only while it is asked for, so a waiting reader asks this often.
    const KEEP_IN_USE: Duration = Duration::from_secs(10);

    /// Waits until it is worth resolving the key again, given how it resolved last.
    pub async fn next(&mut self, last: &Fetched) {
        let on_demand = async {
            let changes = self.on_demand.as_mut();
            let changed = async move {
                match changes {
                    Some(changes) => changed(changes).await,
                    None => std::future::pending().await,
                }
            };
            tokio::time::timeout(Self::KEEP_IN_USE, changed).await.ok();
        };
        tokio::select! {
            () = changed(&mut self.mirrored) => {}
            () = on_demand, if !last.is_empty() => {}
        }
    }
}

async fn changed(receiver: &mut watch::Receiver<()>) {
    if receiver.changed().await.is_err() {
        std::future::pending().await
    }
}
