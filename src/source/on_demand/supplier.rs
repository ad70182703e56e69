//! The caches of on-demand names, and the bounds on what they cost a registry.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Reader;
use super::cached::CachedName;
use super::refresher::Refresher;
use super::shares::Shares;
use crate::catalog::{Delivery, Demand, Supply};
use crate::source::{Fault, Supplier, repeat};

/// In instances.
const FOUND_CAPACITY: u64 = 200_000;
const FOUND_IDLE: Duration = Duration::from_hours(1);
const RECENT_CAPACITY: u64 = 4096;
const RECENT_IDLE: Duration = Duration::from_mins(1);
/// Past these, a name is read only when it is asked for.
const FOLLOWED_FOUND: usize = 2048;
const FOLLOWED_MISSING: usize = 32;
const LIST_PATIENCE: Duration = Duration::from_millis(700);

/// Dropping it ends all its reads.
pub struct OnDemand<R> {
    shared: Arc<Shared<R>>,
    stop: DropGuard,
}

pub(super) struct Shared<R> {
    pub reader: R,
    pub changes: watch::Sender<()>,
    pub shares: Shares,
    /// Made-up names do not enter it, so they cannot displace real ones.
    found: Cache<Demand, Arc<CachedName>>,
    recent: Cache<Demand, Arc<CachedName>>,
    permits_for_found: Arc<Semaphore>,
    permits_for_missing: Arc<Semaphore>,
}

impl<R: Reader> OnDemand<R> {
    pub fn new(reader: R) -> Self {
        let found = Cache::builder().max_capacity(FOUND_CAPACITY).time_to_idle(FOUND_IDLE);
        let recent = Cache::builder().max_capacity(RECENT_CAPACITY).time_to_idle(RECENT_IDLE);
        let shared = Shared {
            reader,
            changes: watch::Sender::new(()),
            shares: Shares::new(),
            found: found.weigher(|_, cached: &Arc<CachedName>| weight(cached)).build(),
            recent: recent.eviction_policy(EvictionPolicy::lru()).build(),
            permits_for_found: Arc::new(Semaphore::new(FOLLOWED_FOUND)),
            permits_for_missing: Arc::new(Semaphore::new(FOLLOWED_MISSING)),
        };
        Self { shared: Arc::new(shared), stop: CancellationToken::new().drop_guard() }
    }

    fn start(&self, demand: &Demand, cached: &Arc<CachedName>, delay: Duration) {
        let refresher = Refresher::new(Arc::clone(&self.shared), demand.clone(), Arc::clone(cached));
        tokio::spawn(self.stop.token().clone().run_until_cancelled_owned(async move {
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            repeat(refresher).await;
        }));
    }
}

#[async_trait]
impl<R: Reader> Supplier for OnDemand<R> {
    async fn get(&self, demand: &Demand) -> Result<Delivery, Fault> {
        let Shared { found, recent, shares, reader, .. } = &*self.shared;
        let known = found.get(demand).or_else(|| recent.get(demand));
        let mut is_listed = false;
        if known.is_none() && shares.is_flooded(demand) {
            match timeout(LIST_PATIENCE, reader.is_listed(demand)).await {
                Ok(Some(false)) => return Ok(Delivery { supply: Arc::new(Supply::Absent), stale: false, lease: None }),
                Ok(Some(true)) => is_listed = true,
                Ok(None) | Err(_) => {}
            }
        }
        let cached = known.unwrap_or_else(|| recent.get_with_by_ref(demand, || Arc::new(CachedName::new())));
        if cached.claim() {
            let Some(delay) = shares.book_first_read(demand, is_listed || cached.holds_something()) else {
                cached.release();
                let refusal = "too many names that are not mirrored are being asked for at once; ask again";
                return cached.answer().await.map_err(|_| Fault::new(refusal));
            };
            self.start(demand, &cached, delay);
        }
        cached.answer().await
    }

    fn changes(&self) -> watch::Receiver<()> {
        self.shared.changes.subscribe()
    }
}

impl<R> Shared<R> {
    /// Files a name whose supply has changed, and weighs it again.
    pub fn keep(&self, demand: &Demand, cached: &Arc<CachedName>) {
        if cached.holds_something() {
            self.found.insert(demand.clone(), Arc::clone(cached));
        }
    }

    /// A permit to keep one name current.
    pub fn permit(&self, is_found: bool) -> Option<OwnedSemaphorePermit> {
        Arc::clone(if is_found { &self.permits_for_found } else { &self.permits_for_missing }).try_acquire_owned().ok()
    }
}

fn weight(cached: &CachedName) -> u32 {
    /// What a name costs by itself, in instances.
    const OVERHEAD: usize = 4;
    let instances = cached.supply().map_or(0, |supply| supply.instances().len());
    u32::try_from(instances + OVERHEAD).unwrap_or(u32::MAX)
}
