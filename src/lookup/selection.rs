//! The instances that answer one name. A service keeps the selections of its plain name and its
//! single tags. There are too many others to keep, so the recent ones share a cache.

use std::hash::{BuildHasher, Hash};
use std::ops::Deref;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use foldhash::fast::RandomState;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;

use super::verdict::Verdicts;
use super::zoning::ZoneIndex;
use super::{Endpoint, Order, Rendered, Verdict};

/// In instances. Each costs about 100 bytes once DNS has rendered it.
const CACHE_CAPACITY: u64 = 250_000;
/// What an entry costs by itself, in instances.
const ENTRY_WEIGHT: usize = 8;
const CACHE_IDLE: Duration = Duration::from_mins(1);

/// Keyed by a hash of what was asked, so a new version of a service takes the old one's place.
static RECENT: LazyLock<Cache<u64, Arc<Cached>, RandomState>> = LazyLock::new(|| {
    let weigh = |_: &u64, cached: &Arc<Cached>| {
        let Selection { served, farther, .. } = &cached.selection;
        (served.len() + farther.len() + ENTRY_WEIGHT).try_into().unwrap_or(u32::MAX)
    };
    let builder = Cache::builder().max_capacity(CACHE_CAPACITY).weigher(weigh).time_to_idle(CACHE_IDLE);
    builder.eviction_policy(EvictionPolicy::lru()).build_with_hasher(RandomState::default())
});
static KEYS: LazyLock<foldhash::quality::RandomState> = LazyLock::new(Default::default);
static SERIALS: AtomicU64 = AtomicU64::new(0);

#[repr(C)]
pub struct Selection {
    pub rendered: Rendered,
    /// In index order.
    pub served: Box<[Arc<Endpoint>]>,
    pub tally: Tally,
    pub order: Order,
    /// Its long-stale instances yield to the live ones.
    pub(super) has_yielded: bool,
    /// What was left out to keep a client in its zone. SRV gives these at a worse priority.
    pub farther: Box<[Arc<Endpoint>]>,
    /// Unique to this selection.
    pub(super) serial: u64,
    /// Made on first use, and only under `prefer = "zone"`.
    pub(super) zones: OnceLock<Box<ZoneIndex>>,
}

/// What `min_healthy` is held against.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Those that are served only for want of better do not count.
    pub healthy: u32,
    pub registered: u32,
}

pub(super) enum Selected<'a> {
    OfService(&'a Selection),
    Cached(Arc<Cached>),
}

pub(super) struct Cached {
    serials: Box<[u64]>,
    selection: Selection,
}

impl Selection {
    pub(super) fn new(verdicts: Verdicts<'_>, order: Order) -> Self {
        let mut tally = Tally::default();
        verdicts.iter().for_each(|(_, verdict)| tally.count(verdict));
        let served = verdicts.iter().filter(|(_, verdict)| verdict.is_served());
        Self {
            has_yielded: verdicts.iter().any(|(_, verdict)| *verdict == Verdict::Yielded),
            ..Self::of(served.map(|(endpoint, _)| Arc::clone(endpoint)).collect(), tally, order)
        }
    }

    pub(super) fn of(served: Box<[Arc<Endpoint>]>, tally: Tally, order: Order) -> Self {
        Self {
            rendered: Rendered::default(),
            served,
            tally,
            order,
            has_yielded: false,
            farther: Box::default(),
            serial: SERIALS.fetch_add(1, Ordering::Relaxed),
            zones: OnceLock::new(),
        }
    }

    pub(super) fn nothing() -> &'static Self {
        static NOTHING: LazyLock<Selection> = LazyLock::new(|| Selection::new(Vec::new(), Order::Even));
        &NOTHING
    }

    /// That of the instances which get the traffic. `None` if it is empty.
    pub fn best_priority(&self) -> Option<u16> {
        self.served.iter().map(|endpoint| endpoint.priority).min()
    }
}

impl Tally {
    pub(super) fn count(&mut self, verdict: &Verdict) {
        self.healthy += u32::from(verdict.is_available());
        self.registered += u32::from(verdict.is_registered());
    }
}

impl Selected<'_> {
    /// The selection for `question` from the cache. It is made anew unless it was made from the
    /// versions with these `serials`.
    pub fn recent(
        question: impl Hash,
        serials: impl Iterator<Item = u64> + Clone,
        make: impl FnOnce() -> Selection,
    ) -> Self {
        let key = KEYS.hash_one(question);
        let is_current = |cached: &Arc<Cached>| cached.serials.iter().copied().eq(serials.clone());
        Self::Cached(RECENT.get(&key).filter(is_current).unwrap_or_else(|| {
            let cached = Arc::new(Cached { serials: serials.collect(), selection: make() });
            RECENT.insert(key, Arc::clone(&cached));
            cached
        }))
    }
}

impl Deref for Selected<'_> {
    type Target = Selection;

    fn deref(&self) -> &Selection {
        match self {
            Self::OfService(selection) => selection,
            Self::Cached(cached) => &cached.selection,
        }
    }
}
