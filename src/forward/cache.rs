//! Holds answers while they are fresh, and after that as a stand-in for upstreams that fail.
//! Failures are held too, briefly.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use moka::policy::EvictionPolicy;

use super::{Answer, Error, Settings};

/// A question that has failed is not sent again for this long (RFC 9520).
const FAILURE_LIFETIME: Duration = Duration::from_secs(5);
const MAX_FAILURES: u64 = 4096;
/// An allowance for moka's own bookkeeping and the allocator's.
const ENTRY_OVERHEAD: usize = 256;

type ByQuestion<T> = moka::sync::Cache<Box<[u8]>, T, foldhash::fast::RandomState>;

pub(super) struct Cache {
    entries: ByQuestion<Stored>,
    /// Apart from the answers, so that a flood of failing names pushes none of those out.
    failures: ByQuestion<Error>,
    serve_stale: Duration,
    generation: AtomicU64,
}

/// Counts the changes of upstreams. What an earlier generation learnt is no longer fresh.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Generation(u64);

#[derive(Clone)]
struct Stored {
    answer: Arc<Answer>,
    generation: Generation,
}

pub(super) enum Cached {
    Fresh(Arc<Answer>),
    Expired(Arc<Answer>),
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
            .build_with_hasher(Default::default());
        let failures = moka::sync::Cache::builder()
            .max_capacity(MAX_FAILURES)
            .eviction_policy(EvictionPolicy::lru())
            .time_to_live(FAILURE_LIFETIME)
            .build_with_hasher(Default::default());
        Self { entries, failures, serve_stale: settings.serve_stale, generation: AtomicU64::new(0) }
    }

    pub fn generation(&self) -> Generation {
        Generation(self.generation.load(Relaxed))
    }

    /// Has every question asked again. The answers can still stand in if that fails.
    pub fn expire_all(&self) {
        self.generation.fetch_add(1, Relaxed);
        self.failures.invalidate_all();
    }

    pub fn get(&self, key: &[u8]) -> Cached {
        let Some(Stored { answer, generation }) = self.entries.get(key) else {
            return Cached::Nothing;
        };
        match answer.expired_for() {
            None if generation == self.generation() => Cached::Fresh(answer),
            time if time.unwrap_or_default() < self.serve_stale => Cached::Expired(answer),
            _ => Cached::Nothing,
        }
    }

    pub fn recent_failure(&self, key: &[u8]) -> Option<Error> {
        self.failures.get(key)
    }

    /// An answer that may not be cached still supersedes the one before it.
    pub fn store(&self, key: &[u8], answer: &Arc<Answer>, asked_in: Generation) {
        if answer.is_cacheable() {
            self.entries.insert(key.into(), Stored { answer: Arc::clone(answer), generation: asked_in });
        } else {
            self.entries.invalidate(key);
        }
    }

    pub fn store_failure(&self, key: &[u8], error: &Error, asked_in: Generation) {
        if asked_in == self.generation() {
            self.failures.insert(key.into(), error.clone());
        }
    }

    #[cfg(test)]
    pub fn settled_len(&self) -> u64 {
        self.entries.run_pending_tasks();
        self.entries.entry_count()
    }
}
