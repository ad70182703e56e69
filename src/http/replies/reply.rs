//! Turns a result into a reply: at once, after a change, or as a line for each change.

use std::sync::Arc;

use axum::body::Body;
use axum::http::{HeaderName, HeaderValue, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use moka::policy::EvictionPolicy;
use moka::sync::Cache;

use super::document::{Document, to_json};
use super::evaluation::{Evaluation, Revision};
use super::evaluator::{Evaluator, Prepared};
use super::resource::Resource;
use crate::directory::Directory;
use crate::http::failure::{ErrorBody, Failure};
use crate::http::parameters::Blocking;
use crate::http::streams::{Permit, Streams};

const KEPT_BYTES: u64 = 16 * 1024 * 1024;
const INDEX_HEADER: HeaderName = HeaderName::from_static("x-consul-index");
/// A larger result is streamed to each client, not kept.
const LARGEST_KEPT: usize = 2 * 1024 * 1024;

pub struct Replies {
    pub evaluator: Arc<Evaluator>,
    /// By resource ID: the last body that was rendered, and what it was rendered for.
    bodies: Cache<u64, (Evaluation, Bytes), foldhash::fast::RandomState>,
}

enum Rendering {
    Whole(Bytes),
    Large(Document),
}

impl Replies {
    pub fn new(directory: Arc<Directory>) -> Arc<Self> {
        let bodies = Cache::builder()
            .max_capacity(KEPT_BYTES)
            .eviction_policy(EvictionPolicy::lru())
            .weigher(|_, (_, body): &(Evaluation, Bytes)| u32::try_from(body.len() + 256).unwrap_or(u32::MAX));
        Arc::new(Self { evaluator: Evaluator::new(directory), bodies: bodies.build_with_hasher(Default::default()) })
    }

    /// The reply that was last rendered for this resource, if it is still right.
    pub fn kept(&self, resource: &impl Resource) -> Option<Response> {
        let (evaluation, body) = self.bodies.get(&self.evaluator.id(resource))?;
        let is_right = evaluation.holds_in(&self.evaluator.directory.catalog.load(), resource.key());
        is_right.then(|| found(resource, body.into(), evaluation.revision.index))
    }

    pub async fn reply<R: Resource>(
        self: &Arc<Self>,
        resource: R,
        blocking: Option<Blocking>,
        streams: &Streams,
    ) -> Result<Response, Failure> {
        let resource = Arc::new(resource);
        let current = self.evaluator.current(&resource).await;
        let Some(blocking) = blocking.filter(|blocking| blocking.index == current.revision().index) else {
            return Ok(self.respond(&*resource, &current, || streams.permit()));
        };
        let (permit, seen) = (streams.permit()?, current.revision());
        // Holding a snapshot for the whole wait would keep it from being freed.
        drop(current);
        let current = match Box::pin(permit.wait(blocking.wait, self.evaluator.changed(&resource, seen))).await {
            Some(current) => current,
            None => self.evaluator.current(&resource).await,
        };
        Ok(self.respond(&*resource, &current, || Ok(permit)))
    }

    /// One line now, and one on each change. A slow reader skips to the latest result.
    pub fn watch<R: Resource>(self: &Arc<Self>, resource: R, permit: Permit) -> Response {
        let start = (Arc::clone(self), Arc::new(resource), None);
        let results =
            stream::unfold(start, async |(replies, resource, seen): (Arc<Self>, Arc<R>, Option<Revision>)| {
                let current = match seen {
                    Some(seen) => replies.evaluator.changed(&resource, seen).await,
                    None => replies.evaluator.current(&resource).await,
                };
                let chunks: Box<dyn Iterator<Item = Bytes> + Send> = match replies.render(&*resource, &current) {
                    Ok(Rendering::Whole(line)) => Box::new(std::iter::once(line)),
                    Ok(Rendering::Large(document)) => Box::new(document.chunks(current.revision().index)),
                    Err(Failure { status, message }) => {
                        let line = to_json(&ErrorBody { error: message, status: Some(status.as_u16()) }) + "\n";
                        Box::new(std::iter::once(line.into()))
                    }
                };
                Some((stream::iter(chunks), (replies, resource, Some(current.revision()))))
            });
        // A shutdown ends the stream between lines, never inside one.
        let lines = results.take_until(permit.stopping()).flatten();
        ([(header::CONTENT_TYPE, "application/x-ndjson")], permit.body(lines)).into_response()
    }

    /// `permit` is asked only if the result must be streamed.
    fn respond(
        &self,
        resource: &impl Resource,
        current: &Prepared,
        permit: impl FnOnce() -> Result<Permit, Failure>,
    ) -> Response {
        let mut response = self.response(resource, current, permit);
        resource.add_headers(&current.view, response.headers_mut());
        response
    }

    fn response(
        &self,
        resource: &impl Resource,
        current: &Prepared,
        permit: impl FnOnce() -> Result<Permit, Failure>,
    ) -> Response {
        let index = current.revision().index;
        let body = match self.render(resource, current) {
            Ok(Rendering::Whole(body)) => Body::from(body),
            Ok(Rendering::Large(document)) => match permit() {
                Ok(permit) => permit.body(stream::iter(document.chunks(index))),
                // With the index, a client would wait for the change after the one that it never saw.
                Err(refusal) => return refusal.into_response(),
            },
            Err(failure) => return with_index(failure, index),
        };
        found(resource, body, index)
    }

    fn render(&self, resource: &impl Resource, current: &Prepared) -> Result<Rendering, Failure> {
        if let Some((evaluation, body)) =
            self.bodies.get(&current.id).filter(|(kept, _)| kept.revision == current.revision())
        {
            if evaluation.is_older_than(&current.evaluation) {
                self.bodies.insert(current.id, (current.evaluation, body.clone()));
            }
            return Ok(Rendering::Whole(body));
        }
        let document = resource.document(&current.view)?;
        if current.evaluation.size > LARGEST_KEPT {
            return Ok(Rendering::Large(document));
        }
        let body = document.render(current.revision().index);
        self.bodies.insert(current.id, (current.evaluation, body.clone()));
        Ok(Rendering::Whole(body))
    }
}

fn found(resource: &impl Resource, body: Body, index: u64) -> Response {
    let mut response = Response::new(body);
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(resource.content_type()));
    with_index(response, index)
}

pub fn with_index(reply: impl IntoResponse, index: u64) -> Response {
    let mut response = reply.into_response();
    response.headers_mut().insert(INDEX_HEADER, index.into());
    response
}
