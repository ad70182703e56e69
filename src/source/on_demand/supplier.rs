//! The caches of on-demand names, and the bounds on what they cost a registry.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Reader;
use super::entry::Entry;
use super::follower::Follower;
use super::pace::Pace;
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
const NEW_NAMES_PER_SECOND: u32 = 100;
const POLLS_PER_SECOND: u32 = 50;
const LONGEST_QUEUE: Duration = Duration::from_secs(1);

/// Dropping it ends all its reads.
pub struct OnDemand<R> {
    shared: Arc<Shared<R>>,
    stop: DropGuard,
}

pub(super) struct Shared<R> {
    pub reader: R,
    pub changes: watch::Sender<()>,
    pub polls: Pace,
    new_names: Pace,
    /// Made-up names neither enter it nor share its pace, so they cannot displace real ones.
    found: Cache<Demand, Arc<Entry>>,
    found_names: Pace,
    recent: Cache<Demand, Arc<Entry>>,
    places_for_found: Arc<Semaphore>,
    places_for_missing: Arc<Semaphore>,
}

impl<R: Reader> OnDemand<R> {
    pub fn new(reader: R) -> Self {
        let found = Cache::builder().max_capacity(FOUND_CAPACITY).time_to_idle(FOUND_IDLE);
        let recent = Cache::builder().max_capacity(RECENT_CAPACITY).time_to_idle(RECENT_IDLE);
        let shared = Shared {
            reader,
            changes: watch::Sender::new(()),
            polls: Pace::per_second(POLLS_PER_SECOND),
            new_names: Pace::per_second(NEW_NAMES_PER_SECOND),
            found: found.weigher(|_, entry: &Arc<Entry>| weight(entry)).build(),
            found_names: Pace::per_second(NEW_NAMES_PER_SECOND),
            recent: recent.eviction_policy(EvictionPolicy::lru()).build(),
            places_for_found: Arc::new(Semaphore::new(FOLLOWED_FOUND)),
            places_for_missing: Arc::new(Semaphore::new(FOLLOWED_MISSING)),
        };
        Self { shared: Arc::new(shared), stop: CancellationToken::new().drop_guard() }
    }

    fn start(&self, demand: &Demand, entry: &Arc<Entry>, delay: Duration) {
        let follower = Follower::new(Arc::clone(&self.shared), demand.clone(), Arc::clone(entry));
        tokio::spawn(self.stop.token().clone().run_until_cancelled_owned(async move {
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            repeat(follower).await;
        }));
    }
}

#[async_trait]
impl<R: Reader> Supplier for OnDemand<R> {
    async fn get(&self, demand: &Demand) -> Result<Delivery, Fault> {
        let Shared { found, recent, found_names, new_names, .. } = &*self.shared;
        let entry = found.get(demand).unwrap_or_else(|| recent.get_with_by_ref(demand, || Arc::new(Entry::new())));
        if entry.claim() {
            let pace = if entry.holds_something() { found_names } else { new_names };
            let Some(delay) = pace.book(LONGEST_QUEUE) else {
                entry.release();
                let refusal = "too many names that are not mirrored are being asked for at once; ask again";
                return entry.answer().await.map_err(|_| Fault::new(refusal));
            };
            self.start(demand, &entry, delay);
        }
        entry.answer().await
    }

    fn changes(&self) -> watch::Receiver<()> {
        self.shared.changes.subscribe()
    }
}

impl<R> Shared<R> {
    /// Files an entry whose supply has changed, and weighs it again.
    pub fn keep(&self, demand: &Demand, entry: &Arc<Entry>) {
        if entry.holds_something() {
            self.found.insert(demand.clone(), Arc::clone(entry));
        }
    }

    pub fn place(&self, is_found: bool) -> Option<OwnedSemaphorePermit> {
        Arc::clone(if is_found { &self.places_for_found } else { &self.places_for_missing }).try_acquire_owned().ok()
    }
}

fn weight(entry: &Entry) -> u32 {
    /// What a name costs by itself, in instances.
    const OVERHEAD: usize = 4;
    let instances = match entry.supply().as_deref() {
        Some(Supply::Instances(instances) | Supply::Query { instances, .. }) => instances.len(),
        _ => 0,
    };
    u32::try_from(instances + OVERHEAD).unwrap_or(u32::MAX)
}
