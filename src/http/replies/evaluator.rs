//! Finds a resource's current revision, and waits for its next one.

use std::any::TypeId;
use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use tokio::time::{Instant, sleep_until};

use super::document::{CHUNK_SIZE, Outline};
use super::evaluation::{Evaluation, Revision};
use super::resource::Resource;
use crate::catalog::{self, Demand};
use crate::directory::{Directory, OwnedView};
use crate::http::background::{Background, Batches, Peer};
use crate::http::unanswered::Unanswered;
use crate::lookup::Fetched;

/// A resource that is forgotten gets a new index, which costs its watchers one needless reply.
const MOST_REMEMBERED: u64 = 65_536;
/// Watchers leave a result alone for this many times as long as it took to evaluate.
const PAUSE_FACTOR: u32 = 4;
/// From this size on, a body takes long enough to send that it counts as a stream.
pub const VERY_LARGE: usize = 2 * 1024 * 1024;
/// Under churn, clients that ask a moment apart would each get a revision of their own. For a very
/// large result they are gathered for this long, so that they share one.
const GATHERING: Duration = Duration::from_millis(50);

pub struct Evaluator {
    pub directory: Arc<Directory>,
    /// Keyed, so that a client cannot make two resources collide.
    ids: RandomState,
    fingerprints: foldhash::quality::RandomState,
    /// By resource ID.
    remembered: Cache<u64, Evaluation, foldhash::fast::RandomState>,
    background: Arc<Background>,
    batches: Batches<(OwnedView, Attempt)>,
}

type Attempt = Result<Evaluation, Unfinished>;

#[derive(Clone)]
enum Unfinished {
    NeedsFetch(Vec<Demand>),
    TooLarge,
}

/// An evaluation with the data that it holds for, which is all that rendering needs.
#[derive(Clone)]
pub struct Prepared {
    pub id: u64,
    pub evaluation: Evaluation,
    pub view: OwnedView,
}

impl Prepared {
    pub fn revision(&self) -> Revision {
        self.evaluation.revision
    }
}

impl Evaluator {
    pub fn new(directory: Arc<Directory>, background: Arc<Background>) -> Arc<Self> {
        // moka's default policy may refuse a new entry, whose watchers would then never wait.
        let remembered = Cache::builder().max_capacity(MOST_REMEMBERED).eviction_policy(EvictionPolicy::lru());
        Arc::new(Self {
            directory,
            ids: RandomState::new(),
            fingerprints: Default::default(),
            remembered: remembered.build_with_hasher(Default::default()),
            batches: Batches::new(Arc::clone(&background)),
            background,
        })
    }

    pub fn id<R: Resource>(&self, resource: &R) -> u64 {
        self.ids.hash_one((TypeId::of::<R>(), resource))
    }

    pub async fn current<R: Resource>(self: &Arc<Self>, resource: &Arc<R>, client: Peer) -> Prepared {
        let id = self.id(&**resource);
        let mut view = OwnedView::from(self.directory.catalog.snapshot());
        let listings = resource.listings(&view);
        if !listings.is_empty() {
            Box::pin(self.directory.fetch(&mut view, listings)).await;
        }
        match self.still_valid(id, &**resource, &view) {
            Some(evaluation) => Prepared { id, evaluation, view },
            // Boxed, to keep the usual case's future small.
            None => Box::pin(self.fetch_and_evaluate(id, resource, view, client)).await,
        }
    }

    /// Waits until the result is no longer the one that was `seen`. It may replace `resource` by its successor.
    pub async fn changed<R: Resource>(
        self: &Arc<Self>,
        resource: &mut Arc<R>,
        seen: Revision,
        client: Peer,
    ) -> Prepared {
        loop {
            let successor = tokio::select! {
                biased;
                current = self.next_revision(resource, seen, client) => return current,
                successor = resource.successor(&self.directory.catalog) => successor,
            };
            *resource = Arc::new(successor);
        }
    }

    async fn next_revision<R: Resource>(self: &Arc<Self>, resource: &Arc<R>, seen: Revision, client: Peer) -> Prepared {
        loop {
            // Anew each time, since a reload may put an alias in the key's place.
            let mut wake_ups = self.directory.wake_ups(resource.key());
            let current = self.current(resource, client).await;
            if current.revision().fingerprint != seen.fingerprint {
                return current;
            }
            let Evaluation { has_fetches, pause_until, .. } = current.evaluation;
            drop(current);
            wake_ups.next(has_fetches).await;
            if pause_until > Instant::now() {
                sleep_until(pause_until).await;
            }
        }
    }

    fn still_valid(&self, id: u64, resource: &impl Resource, view: &OwnedView) -> Option<Evaluation> {
        self.remembered.get(&id).filter(|evaluation| evaluation.holds_for(view.view(), resource.key()))
    }

    async fn fetch_and_evaluate<R: Resource>(
        self: &Arc<Self>,
        id: u64,
        resource: &Arc<R>,
        mut view: OwnedView,
        client: Peer,
    ) -> Prepared {
        let last_size = self.remembered.get(&id).map_or(0, |last| last.size);
        let delay = if last_size > VERY_LARGE { GATHERING } else { Duration::ZERO };
        let mut is_costly = resource.is_costly() || last_size > CHUNK_SIZE;
        // Every round but one fetches at least one more name, so this ends.
        loop {
            let attempt;
            if !is_costly {
                attempt = self.evaluate(id, &**resource, &view, CHUNK_SIZE);
            } else if let Some(digest) = view.fetched.digest() {
                let (evaluator, resource, fetched) = (Arc::clone(self), Arc::clone(resource), view.fetched.clone());
                let job = move || evaluator.evaluate_newest(id, &*resource, fetched);
                (view, attempt) = self.batches.run(client, id ^ digest, delay, job).await;
            } else {
                let (evaluator, resource, view) = (Arc::clone(self), Arc::clone(resource), view.clone());
                let job = move || evaluator.evaluate(id, &*resource, &view, usize::MAX);
                attempt = self.background.run(client, job).await;
            }
            match attempt {
                Ok(evaluation) => return Prepared { id, evaluation, view },
                Err(Unfinished::NeedsFetch(demands)) => self.directory.fetch(&mut view, demands).await,
                Err(Unfinished::TooLarge) => is_costly = true,
            }
        }
    }

    /// With the snapshot of this moment, which suits every request that is waiting.
    fn evaluate_newest(&self, id: u64, resource: &impl Resource, fetched: Fetched) -> (OwnedView, Attempt) {
        let view = OwnedView { snapshot: self.directory.catalog.snapshot(), fetched };
        let attempt = match self.still_valid(id, resource, &view) {
            Some(evaluation) => Ok(evaluation),
            None => self.evaluate(id, resource, &view, usize::MAX),
        };
        (view, attempt)
    }

    /// Fingerprints the result.
    fn evaluate(&self, id: u64, resource: &impl Resource, view: &OwnedView, size_limit: usize) -> Attempt {
        let started = Instant::now();
        let mut hasher = self.fingerprints.build_hasher();
        let outline = match resource.document(view) {
            Ok(document) => document.outline(&mut hasher, size_limit).ok_or(Unfinished::TooLarge)?,
            Err(Unanswered::Needs(demands)) => return Err(Unfinished::NeedsFetch(demands)),
            // The wording of a cause is no change.
            Err(Unanswered::Failure(failure)) => {
                failure.status.hash(&mut hasher);
                Outline::default()
            }
        };
        if !outline.needs.is_empty() {
            return Err(Unfinished::NeedsFetch(outline.needs.into_iter().collect()));
        }

        let (input_index, has_fetches) = (view.snapshot.input_index(resource.key()), !view.fetched.is_empty());
        let index = if has_fetches { input_index.max(catalog::index_now()) } else { input_index };
        let revision = Revision { index, fingerprint: hasher.finish() };
        let pause_until = Instant::now() + started.elapsed() * PAUSE_FACTOR;
        let fetched = view.fetched.digest();
        Ok(self
            .remember(id, Evaluation { revision, input_index, has_fetches, fetched, size: outline.size, pause_until }))
    }

    /// Returns `found` with its final index. Of it and what was remembered, the newer one is kept.
    fn remember(&self, id: u64, mut found: Evaluation) -> Evaluation {
        self.remembered.entry(id).and_upsert_with(|entry| {
            let Some(remembered) = entry.map(moka::Entry::into_value) else { return found };
            found.revision.index = found.index_beside(&remembered);
            if found.is_older_than(&remembered) { remembered } else { found }
        });
        found
    }
}
