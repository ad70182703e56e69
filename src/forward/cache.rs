//! Holds answers while they are fresh, and after that as a stand-in for upstreams that fail.

use std::sync::Arc;
use std::time::{Duration, Instant};

use moka::policy::EvictionPolicy;

use super::{Answer, Settings};

/// After a refresh fails, the stale answer is served for this long without asking again.
const RETRY_AFTER: Duration = Duration::from_secs(5);
/// An allowance for moka's own bookkeeping and the allocator's.
const ENTRY_OVERHEAD: usize = 256;

pub(super) struct Cache {
    entries: moka::sync::Cache<Box<[u8]>, Stored, foldhash::fast::RandomState>,
    serve_stale: Duration,
}

#[derive(Clone)]
struct Stored {
    answer: Arc<Answer>,
    refresh_failed: Option<Instant>,
}

pub(super) enum Cached {
    Fresh(Arc<Answer>),
    /// Expired, and worth a refresh.
    Expired(Arc<Answer>),
    /// Expired, and a refresh has just failed.
    Resting(Arc<Answer>),
    Nothing,
}

impl Cache {
    pub fn new(settings: &Settings) -> Self {
        // Entries leave only for room: timers would tax every read, to free memory that is
        // bounded anyway. Under the default policy, expired entries could keep new ones out.
        let entries = moka::sync::Cache::<Box<[u8]>, Stored>::builder()
            .max_capacity(u64::from(settings.cache_megabytes) << 20)
            .eviction_policy(EvictionPolicy::lru())
            .weigher(|key, entry| {
                let bytes = ENTRY_OVERHEAD + key.len() + entry.answer.bytes();
                bytes.try_into().unwrap_or(u32::MAX)
            })
            .build_with_hasher(foldhash::fast::RandomState::default());
        Self { entries, serve_stale: settings.serve_stale }
    }

    pub fn get(&self, key: &[u8]) -> Cached {
        let Some(entry) = self.entries.get(key) else {
            return Cached::Nothing;
        };
        let resting = |failed: Instant| failed.elapsed() < RETRY_AFTER;
        match entry.answer.expired_for() {
            None => Cached::Fresh(entry.answer),
            Some(time) if time >= self.serve_stale => Cached::Nothing,
            Some(_) if entry.refresh_failed.is_some_and(resting) => Cached::Resting(entry.answer),
            Some(_) => Cached::Expired(entry.answer),
        }
    }

    /// An answer that may not be cached still supersedes the one before it.
    pub fn store(&self, key: &[u8], answer: &Arc<Answer>) {
        if answer.is_cacheable() {
            self.insert(key, Arc::clone(answer), None);
        } else {
            self.entries.invalidate(key);
        }
    }

    pub fn note_failed_refresh(&self, key: &[u8]) {
        if let Cached::Expired(answer) = self.get(key) {
            self.insert(key, answer, Some(Instant::now()));
        }
    }

    fn insert(&self, key: &[u8], answer: Arc<Answer>, refresh_failed: Option<Instant>) {
        let entry = Stored { answer, refresh_failed };
        self.entries.insert(key.into(), entry);
    }

    #[cfg(test)]
    pub fn settled_len(&self) -> u64 {
        self.entries.run_pending_tasks();
        self.entries.entry_count()
    }
}
