//! Large bodies, rendered chunk by chunk as the fastest client reads, and shared with the others.
//!
//! Chunks live in one bounded cache, and a client holds only the one that it is being sent. So a
//! body may be larger than the cache, and a slow client costs no memory: if the chunk that it needs
//! is gone, that chunk is rendered again.

use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, stream};
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use prometheus_client::metrics::counter::Counter;

use super::document::Document;
use super::evaluation::Revision;
use crate::http::background::{Background, Peer};

pub const KEPT_BYTES: u64 = 64 * 1024 * 1024;
/// Under churn most chunks are never asked for again, and should not stay until the cache is full.
const KEPT_IDLE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Chunks {
    /// By resource ID, revision and position in the body.
    kept: Cache<(u64, Revision, usize), Chunk>,
    background: Arc<Background>,
    rendered_bytes: Counter,
}

/// One revision of one resource.
pub struct LargeBody {
    pub id: u64,
    pub revision: Revision,
    /// Gives the same document each time.
    pub document: Box<dyn Fn() -> Option<Document> + Send + Sync>,
}

#[derive(Clone)]
struct Chunk {
    /// Empty after the last one.
    bytes: Bytes,
    /// Lets whoever reads this chunk go on where rendering left off. It is weak because a document
    /// holds a snapshot, which the cache does not weigh.
    renderer: Weak<Mutex<Renderer>>,
}

/// A pass over a document, shared by the clients that are reading its chunks.
struct Renderer {
    rest: Document,
    position: usize,
}

/// One client's progress through a body.
#[derive(Clone)]
struct Download {
    chunks: Chunks,
    body: Arc<LargeBody>,
    position: usize,
    renderer: Option<Arc<Mutex<Renderer>>>,
}

impl Chunks {
    pub fn new(capacity: u64, background: Arc<Background>, rendered_bytes: Counter) -> Self {
        let kept = Cache::builder()
            .max_capacity(capacity)
            .eviction_policy(EvictionPolicy::lru())
            .time_to_idle(KEPT_IDLE)
            .weigher(|_, chunk: &Chunk| u32::try_from(chunk.bytes.len() + 256).unwrap_or(u32::MAX));
        Self { kept: kept.build(), background, rendered_bytes }
    }

    pub fn stream(&self, body: LargeBody, client: Peer) -> impl Stream<Item = Bytes> + Send + use<> {
        let start = Download { chunks: self.clone(), body: Arc::new(body), position: 0, renderer: None };
        stream::unfold(start, move |download| async move {
            let background = Arc::clone(&download.chunks.background);
            let step = match download.take_kept() {
                Some(step) => Some(step),
                None => {
                    let waiting = download.clone();
                    let done = move || waiting.take_kept().map(Some);
                    background.run_unless_done(client, done, move || download.render_next()).await
                }
            };
            let Some((bytes, download)) = step else {
                // Ending the stream would pass a part of a list off as the whole.
                tracing::error!("a large reply could not be rendered again");
                return std::future::pending().await;
            };
            if bytes.is_empty() {
                return None;
            }
            background.pace(client).await;
            Some((bytes, download))
        })
    }
}

/// Each step gives a chunk, and the download as it stands after it.
impl Download {
    fn take_kept(&self) -> Option<(Bytes, Self)> {
        let Chunk { bytes, renderer } = self.chunks.kept.get(&self.key())?;
        Some((bytes, self.advanced(renderer.upgrade().or_else(|| self.renderer.clone()))))
    }

    fn render_next(&self) -> Option<(Bytes, Self)> {
        let has_not_passed = |renderer: &Arc<Mutex<Renderer>>| {
            renderer.lock().unwrap_or_else(PoisonError::into_inner).position <= self.position
        };
        let renderer = match self.renderer.clone().filter(has_not_passed) {
            Some(renderer) => renderer,
            None => Arc::new(Mutex::new(Renderer { rest: (self.body.document)()?, position: 0 })),
        };
        let index = self.body.revision.index;
        let bytes = renderer.lock().unwrap_or_else(PoisonError::into_inner).render_at(self.position, index);
        self.chunks.rendered_bytes.inc_by(bytes.len() as u64);
        self.chunks.kept.insert(self.key(), Chunk { bytes: bytes.clone(), renderer: Arc::downgrade(&renderer) });
        // moka evicts in batches, and a batch of chunks is some megabytes.
        self.chunks.kept.run_pending_tasks();
        Some((bytes, self.advanced(Some(renderer))))
    }

    fn key(&self) -> (u64, Revision, usize) {
        (self.body.id, self.body.revision, self.position)
    }

    fn advanced(&self, renderer: Option<Arc<Mutex<Renderer>>>) -> Self {
        Self { chunks: self.chunks.clone(), body: Arc::clone(&self.body), position: self.position + 1, renderer }
    }
}

impl Renderer {
    fn render_at(&mut self, position: usize, index: u64) -> Bytes {
        for _ in self.position..position {
            self.rest.skip_chunk();
        }
        self.position = position + 1;
        self.rest.render_chunk(index)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::StreamExt;
    use futures_util::future::join_all;

    use super::super::document::{CHUNK_SIZE, Fragment};
    use super::*;

    const CAPACITY: u64 = 4 * CHUNK_SIZE as u64;

    /// About five times the capacity.
    fn document() -> Document {
        Document::array((0..13_000).map(|row| [Fragment::Text(format!("{row:100}"))]))
    }

    fn download(chunks: &Chunks) -> impl Stream<Item = Bytes> + Unpin + use<> {
        let revision = Revision { index: 1, fingerprint: 1 };
        Box::pin(chunks.stream(LargeBody { id: 1, revision, document: Box::new(|| Some(document())) }, None))
    }

    #[tokio::test]
    async fn a_body_larger_than_the_cache_is_rendered_once_and_a_client_that_falls_behind_gets_all_of_it() {
        let (chunks, whole) = (Chunks::new(CAPACITY, Arc::default(), Counter::default()), document().render(1));
        let mut slow = download(&chunks);
        let mut of_slow = vec![slow.next().await.unwrap()];

        for body in join_all([(); 5].map(|()| download(&chunks).collect::<Vec<_>>())).await {
            assert!(body.concat() == whole);
        }
        assert_eq!(chunks.rendered_bytes.get(), whole.len() as u64);
        assert!(chunks.kept.weighted_size() <= CAPACITY);

        of_slow.extend(slow.collect::<Vec<_>>().await);
        assert!(of_slow.concat() == whole);
        assert!(chunks.rendered_bytes.get() > whole.len() as u64);
    }
}
