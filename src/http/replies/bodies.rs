//! Renders each revision once: a small body whole, and a large one through [`Chunks`].

use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use prometheus_client::metrics::counter::Counter;

use super::chunks::{self, Chunks, LargeBody};
use super::document::CHUNK_SIZE;
use super::evaluation::Evaluation;
use super::evaluator::Prepared;
use super::resource::Resource;
use crate::http::background::{Background, Peer};
use crate::http::failure::Failure;

const KEPT_BYTES: u64 = 16 * 1024 * 1024;

pub struct Bodies {
    /// By resource ID: the last small body that was rendered, and what it was rendered for.
    small: Cache<u64, (Evaluation, Bytes), foldhash::fast::RandomState>,
    large: Chunks,
    background: Arc<Background>,
    rendered_bytes: Counter,
}

pub enum Rendering {
    Whole(Bytes),
    Chunked(BoxStream<'static, Bytes>),
}

impl Bodies {
    pub fn new(background: Arc<Background>, rendered_bytes: Counter) -> Arc<Self> {
        let small = Cache::builder()
            .max_capacity(KEPT_BYTES)
            .eviction_policy(EvictionPolicy::lru())
            .weigher(|_, (_, body): &(Evaluation, Bytes)| u32::try_from(body.len() + 256).unwrap_or(u32::MAX));
        let large = Chunks::new(chunks::KEPT_BYTES, Arc::clone(&background), rendered_bytes.clone());
        Arc::new(Self { small: small.build_with_hasher(Default::default()), large, background, rendered_bytes })
    }

    pub async fn render<R: Resource>(
        self: &Arc<Self>,
        resource: &Arc<R>,
        current: &Prepared,
        client: Peer,
    ) -> Result<Rendering, Failure> {
        if current.evaluation.size > CHUNK_SIZE {
            let (resource, view) = (Arc::clone(resource), current.view.clone());
            let document = Box::new(move || resource.document(&view).ok());
            let body = LargeBody { id: current.id, revision: current.revision(), document };
            return Ok(Rendering::Chunked(self.large.stream(body, client).boxed()));
        }
        let body = match resource.is_costly() {
            false => self.kept_or_rendered(&**resource, current),
            // Boxed, to keep the usual case's future small.
            true => Box::pin(self.render_in_background(resource, current, client)).await,
        };
        body.map(Rendering::Whole)
    }

    /// For a body that is small, yet may take a walk through the whole catalog.
    async fn render_in_background<R: Resource>(
        self: &Arc<Self>,
        resource: &Arc<R>,
        current: &Prepared,
        client: Peer,
    ) -> Result<Bytes, Failure> {
        let body = match self.kept(current) {
            Some(body) => Ok(body),
            None => {
                let (bodies, resource, current) = (Arc::clone(self), Arc::clone(resource), current.clone());
                self.background.run(client, move || bodies.kept_or_rendered(&*resource, &current)).await
            }
        };
        self.background.pace(client).await;
        body
    }

    fn kept_or_rendered(&self, resource: &impl Resource, current: &Prepared) -> Result<Bytes, Failure> {
        if let Some(body) = self.kept(current) {
            return Ok(body);
        }
        let body = resource.document(&current.view)?.render(current.revision().index);
        self.rendered_bytes.inc_by(body.len() as u64);
        self.small.insert(current.id, (current.evaluation, body.clone()));
        Ok(body)
    }

    fn kept(&self, current: &Prepared) -> Option<Bytes> {
        let (evaluation, body) = self.small.get(&current.id).filter(|(kept, _)| kept.revision == current.revision())?;
        // With the newer evaluation, the next read finds that the body holds without evaluating.
        if evaluation.is_older_than(&current.evaluation) {
            self.small.insert(current.id, (current.evaluation, body.clone()));
        }
        Some(body)
    }
}

impl Rendering {
    pub fn into_stream(self) -> BoxStream<'static, Bytes> {
        match self {
            Self::Whole(body) => stream::iter([body]).boxed(),
            Self::Chunked(chunks) => chunks,
        }
    }
}
