//! Turns a result into a reply: at once, after a change, or as a line for each change.

use std::sync::Arc;

use axum::body::Body;
use axum::http::{HeaderName, HeaderValue, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{StreamExt, stream};

use super::{Answers, Current, Document, Mark, Question, to_json};
use crate::http::parameters::Blocking;
use crate::http::{ErrorBody, Failure, Permit, Streams};

pub const JSON: &str = "application/json";
const INDEX_HEADER: HeaderName = HeaderName::from_static("x-consul-index");
/// A larger result is streamed to each client, not kept.
const LARGEST_KEPT: usize = 2 * 1024 * 1024;

enum Content {
    Whole(Bytes),
    Large(Document),
}

impl Answers {
    /// The reply that was last rendered for this question, if it is still right.
    pub fn kept(&self, question: &impl Question) -> Option<Response> {
        let (version, body) = self.bodies.get(&self.id(question))?;
        let is_right = version.holds_in(&self.directory.catalog.load(), question);
        is_right.then(|| found(question, body.into(), version.mark.index))
    }

    pub async fn reply<Q: Question>(
        self: &Arc<Self>,
        question: Q,
        blocking: Option<Blocking>,
        streams: &Streams,
    ) -> Result<Response, Failure> {
        let question = Arc::new(question);
        let current = self.current(&question).await;
        let Some(blocking) = blocking.filter(|blocking| blocking.index == current.mark().index) else {
            return Ok(self.respond(&*question, &current, || streams.permit()));
        };
        let (permit, seen) = (streams.permit()?, current.mark());
        // Holding a snapshot for the whole wait would keep it from being freed.
        drop(current);
        let current = match Box::pin(permit.wait(blocking.wait, self.changed(&question, seen))).await {
            Some(current) => current,
            None => self.current(&question).await,
        };
        Ok(self.respond(&*question, &current, || Ok(permit)))
    }

    /// One line now, and one on each change. A slow reader skips to the latest result.
    pub fn watch<Q: Question>(self: &Arc<Self>, question: Q, permit: Permit) -> Response {
        let start = (Arc::clone(self), Arc::new(question), None);
        let results = stream::unfold(start, async |(answers, question, seen): (Arc<Self>, Arc<Q>, Option<Mark>)| {
            let current = match seen {
                Some(seen) => answers.changed(&question, seen).await,
                None => answers.current(&question).await,
            };
            let chunks: Box<dyn Iterator<Item = Bytes> + Send> = match answers.content(&*question, &current) {
                Ok(Content::Whole(line)) => Box::new(std::iter::once(line)),
                Ok(Content::Large(document)) => Box::new(document.chunks(current.mark().index)),
                Err(Failure { status, message }) => {
                    let line = to_json(&ErrorBody { error: message, status: Some(status.as_u16()) }) + "\n";
                    Box::new(std::iter::once(line.into()))
                }
            };
            Some((stream::iter(chunks), (answers, question, Some(current.mark()))))
        });
        // A shutdown ends the stream between lines, never inside one.
        let lines = results.take_until(permit.stopping()).flatten();
        ([(header::CONTENT_TYPE, "application/x-ndjson")], permit.body(lines)).into_response()
    }

    /// `permit` is asked only if the result must be streamed.
    fn respond(
        &self,
        question: &impl Question,
        current: &Current,
        permit: impl FnOnce() -> Result<Permit, Failure>,
    ) -> Response {
        let mut response = self.response(question, current, permit);
        question.add_headers(&current.owned, response.headers_mut());
        response
    }

    fn response(
        &self,
        question: &impl Question,
        current: &Current,
        permit: impl FnOnce() -> Result<Permit, Failure>,
    ) -> Response {
        let index = current.mark().index;
        let body = match self.content(question, current) {
            Ok(Content::Whole(body)) => Body::from(body),
            Ok(Content::Large(document)) => match permit() {
                Ok(permit) => permit.body(stream::iter(document.chunks(index))),
                // With the index, a client would wait for the change after the one that it never saw.
                Err(refusal) => return refusal.into_response(),
            },
            Err(failure) => return with_index(failure, index),
        };
        found(question, body, index)
    }

    fn content(&self, question: &impl Question, current: &Current) -> Result<Content, Failure> {
        if let Some((version, body)) = self.bodies.get(&current.id).filter(|(kept, _)| kept.mark == current.mark()) {
            if version.stamp < current.version.stamp {
                self.bodies.insert(current.id, (current.version, body.clone()));
            }
            return Ok(Content::Whole(body));
        }
        let document = question.document(&current.owned)?;
        if current.version.size > LARGEST_KEPT {
            return Ok(Content::Large(document));
        }
        let body = document.render(current.mark().index);
        self.bodies.insert(current.id, (current.version, body.clone()));
        Ok(Content::Whole(body))
    }
}

fn found(question: &impl Question, body: Body, index: u64) -> Response {
    let mut response = Response::new(body);
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(question.content_type()));
    with_index(response, index)
}

pub fn with_index(reply: impl IntoResponse, index: u64) -> Response {
    let mut response = reply.into_response();
    response.headers_mut().insert(INDEX_HEADER, index.into());
    response
}
