//! Turns a result into a reply: at once, after a change, or as a line for each change.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::http::{HeaderName, HeaderValue, header};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use prometheus_client::metrics::counter::Counter;

use super::bodies::{Bodies, Rendering};
use super::document::to_json;
use super::evaluation::Revision;
use super::evaluator::{Evaluator, Prepared, VERY_LARGE};
use super::repeats::Repeats;
use super::resource::Resource;
use crate::directory::Directory;
use crate::http::background::Background;
use crate::http::failure::{ErrorBody, Failure};
use crate::http::parameters::Blocking;
use crate::http::streams::{Permit, Streams};
use crate::usage::{Meters, Watch};

const INDEX_HEADER: HeaderName = HeaderName::from_static("x-consul-index");

pub struct Replies {
    pub evaluator: Arc<Evaluator>,
    pub bodies: Arc<Bodies>,
    pub repeats: Repeats,
}

/// Where a `?watch` stands between two lines.
struct Watching<R> {
    replies: Arc<Replies>,
    streams: Streams,
    resource: Arc<R>,
    seen: Option<Revision>,
    watches: Vec<Watch>,
}

impl Replies {
    pub fn new(directory: Arc<Directory>, background: &Arc<Background>, rendered_bytes: Counter) -> Arc<Self> {
        let repeats = Repeats::new(Arc::clone(&directory));
        let evaluator = Evaluator::new(directory, Arc::clone(background));
        Arc::new(Self { evaluator, bodies: Bodies::new(Arc::clone(background), rendered_bytes), repeats })
    }

    pub async fn reply<R: Resource>(
        &self,
        resource: R,
        blocking: Option<Blocking>,
        streams: &Streams,
    ) -> Result<Response, Failure> {
        let (mut resource, client) = (Arc::new(resource), streams.caller.client);
        let mut current = self.evaluator.current(&resource, client).await;
        let meters = self.meters(&*resource, &current);
        self.count(&meters, streams);
        let mut permit = None;
        if let Some(blocking) = blocking.filter(|blocking| blocking.index == current.revision().index) {
            let (permit, seen) = (permit.insert(streams.permit()?), current.revision());
            // Holding a snapshot for the whole wait would keep it from being freed.
            drop(current);
            let _watches = streams.watch(&meters);
            let change = self.evaluator.changed(&mut resource, seen, client);
            let changed = Box::pin(permit.wait(blocking.wait, change)).await;
            current = match changed {
                Some(current) => current,
                None => self.evaluator.current(&resource, client).await,
            };
        }
        let rendering = self.bodies.render(&resource, &current, client).await;
        if let (Ok(Rendering::Whole(body)), Some(occasion), None) = (&rendering, &streams.occasion, blocking) {
            self.repeats.keep(occasion, &resource, &current, body, meters);
        }
        let mut response = respond(&*resource, &current, rendering, || permit.map_or_else(|| streams.permit(), Ok));
        resource.add_headers(&current.view, response.headers_mut());
        Ok(response)
    }

    /// One line now, and one on each change. A slow reader skips to the latest result.
    pub fn watch<R: Resource>(self: &Arc<Self>, resource: R, streams: &Streams) -> Result<Response, Failure> {
        let permit = streams.permit()?;
        let (replies, streams, resource) = (Arc::clone(self), streams.clone(), Arc::new(resource));
        let start = Watching { replies, streams, resource, seen: None, watches: Vec::new() };
        let results =
            stream::unfold(
                start,
                |mut watching| async move { Some((watching.next_line().await.into_stream(), watching)) },
            );
        // A shutdown ends the stream between lines, never inside one.
        let lines = results.take_until(permit.stopping()).flatten();
        Ok(([(header::CONTENT_TYPE, "application/x-ndjson")], permit.body(lines)).into_response())
    }

    fn meters(&self, resource: &impl Resource, current: &Prepared) -> Meters {
        let (usage, view) = (&self.evaluator.directory.usage, current.view.view());
        usage.meters(view.snapshot, resource.uses(view))
    }

    fn count(&self, meters: &Meters, streams: &Streams) {
        streams.ask.inspect(|ask| self.evaluator.directory.usage.count_all(meters, *ask));
    }
}

impl<R: Resource> Watching<R> {
    async fn next_line(&mut self) -> Rendering {
        let Self { replies, streams, resource, seen, watches } = self;
        let client = streams.caller.client;
        let current = match *seen {
            Some(seen) => replies.evaluator.changed(resource, seen, client).await,
            None => replies.evaluator.current(resource, client).await,
        };
        let meters = replies.meters(&**resource, &current);
        if seen.is_none() {
            replies.count(&meters, streams);
        }
        (*seen, *watches) = (Some(current.revision()), streams.watch(&meters));
        replies.bodies.render(resource, &current, client).await.unwrap_or_else(error_line)
    }
}

fn error_line(Failure { status, message }: Failure) -> Rendering {
    Rendering::Whole((to_json(&ErrorBody { error: message, status: Some(status.as_u16()) }) + "\n").into())
}

/// `permit` is asked only for a very large body.
fn respond(
    resource: &impl Resource,
    current: &Prepared,
    rendering: Result<Rendering, Failure>,
    permit: impl FnOnce() -> Result<Permit, Failure>,
) -> Response {
    let index = current.revision().index;
    let body = match rendering {
        Ok(Rendering::Whole(body)) => Body::from(body),
        Ok(Rendering::Chunked(chunks)) if current.evaluation.size > VERY_LARGE => match permit() {
            Ok(permit) => permit.body(chunks),
            // With the index, a client would wait for the change after the one that it never saw.
            Err(refusal) => return refusal.into_response(),
        },
        Ok(Rendering::Chunked(chunks)) => Body::from_stream(chunks.map(Ok::<_, Infallible>)),
        Err(failure) => return with_index(failure, index),
    };
    found(resource, body, index)
}

pub(super) fn found(resource: &impl Resource, body: Body, index: u64) -> Response {
    let mut response = Response::new(body);
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(resource.content_type()));
    with_index(response, index)
}

pub fn with_index(reply: impl IntoResponse, index: u64) -> Response {
    let mut response = reply.into_response();
    response.headers_mut().insert(INDEX_HEADER, index.into());
    response
}
