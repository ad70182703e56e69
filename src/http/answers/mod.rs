//! Gives each request's result an index that moves only when that result does, and renders it once
//! however many ask.
//!
//! The catalog's indexes only bound when a result last changed. So each request's fingerprint is
//! remembered, with the index at which it was first seen. A client waits only while it holds exactly
//! that index: one from before a restart, from another replica or from the future is answered at once.

mod document;
mod reply;

use std::any::TypeId;
use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::sync::Arc;

use axum::http::HeaderMap;
use bytes::Bytes;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep_until};

pub use document::{Document, Part, to_json};
pub use reply::{JSON, with_index};

pub use super::unanswered::Unanswered;
use crate::catalog::{self, Demand};
use crate::directory::{Directory, OwnedView};
use crate::key::Key;
use crate::lookup::Snapshot;

/// A request that is forgotten gets a new index, which costs its watchers one needless reply.
const VERSIONS: u64 = 65_536;
const BODY_BYTES: u64 = 16 * 1024 * 1024;
/// Watchers leave a result alone for this many times as long as it took to work out.
const REST: u32 = 4;

/// A request, less everything that says when to answer it.
pub trait Question: Hash + Send + Sync + 'static {
    /// The one key that the result depends on. `None` for a listing, which may be the whole catalog.
    fn key(&self) -> Option<&Key<'static>>;

    /// The same `resolved` must always give the same document.
    fn document(&self, owned: &OwnedView) -> Result<Document, Unanswered>;

    fn content_type(&self) -> &'static str {
        JSON
    }

    /// Adds the headers that may change while the result stays the same.
    fn add_headers(&self, _: &OwnedView, _: &mut HeaderMap) {}
}

pub struct Answers {
    directory: Arc<Directory>,
    /// Keyed, so that a client cannot make two requests collide.
    ids: RandomState,
    fingerprints: foldhash::quality::RandomState,
    versions: Cache<u64, Version, foldhash::fast::RandomState>,
    bodies: Cache<u64, (Version, Bytes), foldhash::fast::RandomState>,
    /// Listings are worked out one at a time and off the runtime, so they cannot crowd out keys.
    listing_turn: Arc<Semaphore>,
}

/// A result's identity.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Mark {
    pub index: u64,
    fingerprint: u64,
}

#[derive(Clone, Copy)]
struct Version {
    mark: Mark,
    /// See [`stamp`].
    stamp: u64,
    /// On-demand names change without the stamp.
    has_fetches: bool,
    size: usize,
    rest_until: Instant,
}

/// A result, and the data to render it from.
pub struct Current {
    id: u64,
    version: Version,
    pub owned: OwnedView,
}

impl Current {
    pub fn mark(&self) -> Mark {
        self.version.mark
    }
}

impl Answers {
    pub fn new(directory: Arc<Directory>) -> Arc<Self> {
        // moka's default policy may refuse a new entry, whose watchers would then never wait.
        let versions = Cache::builder().max_capacity(VERSIONS).eviction_policy(EvictionPolicy::lru());
        let bodies = Cache::builder()
            .max_capacity(BODY_BYTES)
            .eviction_policy(EvictionPolicy::lru())
            .weigher(|_, (_, body): &(Version, Bytes)| u32::try_from(body.len() + 256).unwrap_or(u32::MAX));
        Arc::new(Self {
            directory,
            ids: RandomState::new(),
            fingerprints: Default::default(),
            versions: versions.build_with_hasher(Default::default()),
            bodies: bodies.build_with_hasher(Default::default()),
            listing_turn: Arc::new(Semaphore::new(1)),
        })
    }

    pub async fn current<Q: Question>(self: &Arc<Self>, question: &Arc<Q>) -> Current {
        let id = self.id(&**question);
        let owned = OwnedView::from(self.directory.catalog.snapshot());
        match self.still_valid(id, &**question, &owned) {
            Some(version) => Current { id, version, owned },
            // Boxed, to keep the usual case's future small.
            None => Box::pin(self.work_out(id, question, owned)).await,
        }
    }

    /// Waits until the result is no longer the one that was `seen`.
    pub async fn changed<Q: Question>(self: &Arc<Self>, question: &Arc<Q>, seen: Mark) -> Current {
        let mut wake_ups = self.directory.wake_ups(question.key());
        loop {
            let current = self.current(question).await;
            if current.mark().fingerprint != seen.fingerprint {
                return current;
            }
            let version = current.version;
            drop(current);
            wake_ups.next(version.has_fetches).await;
            if version.rest_until > Instant::now() {
                sleep_until(version.rest_until).await;
            }
        }
    }

    fn id<Q: Question>(&self, question: &Q) -> u64 {
        self.ids.hash_one((TypeId::of::<Q>(), question))
    }

    fn still_valid(&self, id: u64, question: &impl Question, owned: &OwnedView) -> Option<Version> {
        self.versions.get(&id).filter(|version| version.holds_in(&owned.snapshot, question))
    }

    async fn work_out<Q: Question>(self: &Arc<Self>, id: u64, question: &Arc<Q>, mut owned: OwnedView) -> Current {
        // Every round fetches at least one more name, so this ends.
        loop {
            let examined = match question.key() {
                Some(_) => self.examine(id, &**question, &owned),
                None => self.examine_listing(id, question, &owned).await,
            };
            match examined {
                Ok(version) => return Current { id, version, owned },
                Err(demands) => self.directory.fetch(&mut owned, demands).await,
            }
        }
    }

    async fn examine_listing<Q: Question>(
        self: &Arc<Self>,
        id: u64,
        question: &Arc<Q>,
        owned: &OwnedView,
    ) -> Result<Version, Vec<Demand>> {
        let turn = Arc::clone(&self.listing_turn).acquire_owned().await;
        if let Some(version) = self.still_valid(id, &**question, owned) {
            return Ok(version);
        }
        let moved = (Arc::clone(self), Arc::clone(question), owned.clone());
        let task = tokio::task::spawn_blocking(move || {
            let ((answers, question, owned), _turn) = (moved, turn);
            answers.examine(id, &*question, &owned)
        });
        // The task is refused only while the runtime shuts down.
        task.await.unwrap_or_else(|_| self.examine(id, &**question, owned))
    }

    /// Fingerprints the result and remembers it, unless names must be fetched first.
    fn examine(&self, id: u64, question: &impl Question, owned: &OwnedView) -> Result<Version, Vec<Demand>> {
        let started = Instant::now();
        let mut hasher = self.fingerprints.build_hasher();
        let survey = match question.document(owned) {
            Ok(document) => document.survey(&mut hasher),
            Err(Unanswered::Needs(demands)) => return Err(demands),
            // The wording of a cause is no change.
            Err(Unanswered::Failure(failure)) => {
                failure.status.hash(&mut hasher);
                document::Survey::default()
            }
        };
        if !survey.needs.is_empty() {
            return Err(foldhash::HashSet::from_iter(survey.needs).into_iter().collect());
        }

        let (stamp, has_fetches) = (stamp(&owned.snapshot, question.key()), !owned.fetched.is_empty());
        let mut version = Version {
            mark: Mark {
                index: if has_fetches { stamp.max(catalog::index_now()) } else { stamp },
                fingerprint: hasher.finish(),
            },
            stamp,
            has_fetches,
            size: survey.size,
            rest_until: Instant::now() + started.elapsed() * REST,
        };
        self.versions.entry(id).and_upsert_with(|known| match known.map(moka::Entry::into_value) {
            Some(known) => version.succeed(known),
            None => version,
        });
        Ok(version)
    }
}

impl Version {
    fn holds_in(&self, snapshot: &Snapshot, question: &impl Question) -> bool {
        !self.has_fetches && self.stamp == stamp(snapshot, question.key())
    }

    /// Takes its index in line with what is `known`, and returns the one of the two to remember.
    fn succeed(&mut self, known: Self) -> Self {
        let is_overtaken = self.stamp < known.stamp;
        if self.mark.fingerprint == known.mark.fingerprint {
            self.mark = known.mark;
        } else if !is_overtaken {
            self.mark.index = self.mark.index.max(known.mark.index + 1);
        } else {
            self.mark.index = self.mark.index.min(known.mark.index - 1);
        }
        if is_overtaken { known } else { *self }
    }
}

/// An index that moves whenever a mirrored result may have. A service's key depends only on the
/// services of its name, so churn in others does not even cause a second look.
fn stamp(snapshot: &Snapshot, key: Option<&Key<'_>>) -> u64 {
    let stamp = match key.and_then(|key| Some((&key.scope, key.service_name()?))) {
        Some((scope, name)) => {
            let namesakes = snapshot.datacenters().filter_map(|datacenter| datacenter.service(scope.namespace(), name));
            namesakes.map(|service| service.index).fold(snapshot.structure_index, u64::max)
        }
        _ => snapshot.index,
    };
    // To Consul's clients, 0 means "do not wait".
    stamp.max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version(stamp: u64, fingerprint: u64) -> Version {
        let mark = Mark { index: stamp, fingerprint };
        Version { mark, stamp, has_fetches: false, size: 0, rest_until: Instant::now() }
    }

    #[test]
    fn two_different_results_never_share_an_index_and_a_late_one_is_not_remembered() {
        let known = version(10, 1);
        // The stamp and fingerprint found; the index that it gets, and the fingerprint that is kept.
        for (stamp, fingerprint, index, kept) in [(20, 1, 10, 1), (20, 2, 20, 2), (10, 2, 11, 2), (5, 2, 5, 1)] {
            let mut found = version(stamp, fingerprint);
            let remembered = found.succeed(known);
            assert_eq!((found.mark.index, remembered.mark.fingerprint), (index, kept), "{stamp} {fingerprint}");
        }
    }
}
