//! The caches of on-demand names, and the bounds on what they cost a registry.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Reader;
use super::cached::CachedName;
use super::refresher::Refresher;
use crate::catalog::{Delivery, Demand, Supply};
use crate::source::pacer::Pacer;
use crate::source::{Fault, Supplier, repeat};

/// In instances.
const FOUND_CAPACITY: u64 = 200_000;
const FOUND_IDLE: Duration = Duration::from_hours(1);
const RECENT_CAPACITY: u64 = 4096;
const RECENT_IDLE: Duration = Duration::from_mins(1);
/// Past these, a name is read only when it is asked for.
const FOLLOWED_FOUND: usize = 2048;
const FOLLOWED_MISSING: usize = 32;
const FIRST_READ_INTERVAL: Duration = Duration::from_millis(10);
const POLL_INTERVAL: Duration = Duration::from_millis(20);
const BURST: Duration = Duration::from_secs(2);
const LONGEST_QUEUE: Duration = Duration::from_secs(1);

/// Dropping it ends all its reads.
pub struct OnDemand<R> {
    shared: Arc<Shared<R>>,
    stop: DropGuard,
}

pub(super) struct Shared<R> {
    pub reader: R,
    pub changes: watch::Sender<()>,
    polls: Mutex<Pacer>,
    new_names: Mutex<Pacer>,
    /// Made-up names neither enter it nor share its pace, so they cannot displace real ones.
    found: Cache<Demand, Arc<CachedName>>,
    found_names: Mutex<Pacer>,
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
            polls: Mutex::new(Pacer::new(BURST)),
            new_names: Mutex::new(Pacer::new(BURST)),
            found: found.weigher(|_, cached: &Arc<CachedName>| weight(cached)).build(),
            found_names: Mutex::new(Pacer::new(BURST)),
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
        let Shared { found, recent, found_names, new_names, .. } = &*self.shared;
        let cached =
            found.get(demand).unwrap_or_else(|| recent.get_with_by_ref(demand, || Arc::new(CachedName::new())));
        if cached.claim() {
            let pacer = if cached.holds_something() { found_names } else { new_names };
            let Some(delay) = book(pacer, FIRST_READ_INTERVAL, LONGEST_QUEUE) else {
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

    /// The time until a poll may be made.
    pub fn book_poll(&self) -> Duration {
        book(&self.polls, POLL_INTERVAL, Duration::MAX).unwrap_or_default()
    }

    /// A permit to keep one name current.
    pub fn permit(&self, is_found: bool) -> Option<OwnedSemaphorePermit> {
        Arc::clone(if is_found { &self.permits_for_found } else { &self.permits_for_missing }).try_acquire_owned().ok()
    }
}

fn book(pacer: &Mutex<Pacer>, price: Duration, patience: Duration) -> Option<Duration> {
    pacer.lock().unwrap_or_else(PoisonError::into_inner).book(Instant::now(), price, patience)
}

fn weight(cached: &CachedName) -> u32 {
    /// What a name costs by itself, in instances.
    const OVERHEAD: usize = 4;
    let instances = match cached.supply().as_deref() {
        Some(Supply::Instances(instances) | Supply::Query { instances, .. }) => instances.len(),
        _ => 0,
    };
    u32::try_from(instances + OVERHEAD).unwrap_or(u32::MAX)
}
