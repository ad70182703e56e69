//! The bound on requests that last: blocking queries, watches, feeds and streamed replies.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use tokio_util::sync::CancellationToken;

use super::access::Caller;
use crate::http::{Failure, Server};

/// An extractor, for a handler whose request may last.
#[derive(Clone)]
pub struct Streams {
    server: Arc<Server>,
    stop: CancellationToken,
    caller: Caller,
}

/// One lasting request's place, which is given up on drop.
pub struct Permit(Streams);

impl FromRequestParts<Arc<Server>> for Streams {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, server: &Arc<Server>) -> Result<Self, Infallible> {
        let (stop, caller) = parts.extensions.remove().unwrap_or_default();
        Ok(Self { server: Arc::clone(server), stop, caller })
    }
}

impl Streams {
    /// Fails at once, with 429, when every place is taken.
    pub fn permit(&self) -> Result<Permit, Failure> {
        let limit = self.server.settings.load().plain.watcher_limit();
        let permit = Permit(self.clone());
        if usize::try_from(self.server.metrics.watchers.inc()).is_ok_and(|others| others >= limit) {
            let message = format!(
                "{limit} watches and streams are open, which is the limit; ask again, or raise http.max_watchers"
            );
            return Err(Failure::new(StatusCode::TOO_MANY_REQUESTS, message));
        }
        Ok(permit)
    }
}

impl Permit {
    /// Completes when waiting must end: the server shuts down, or the caller is no longer let in.
    pub fn stopping(&self) -> impl Future<Output = ()> + Send + use<> {
        let Streams { server, stop, caller } = self.0.clone();
        async move {
            stop.run_until_cancelled(caller.shut_out(&server)).await;
        }
    }

    /// `None` if the time ran out, or at [`Permit::stopping`].
    pub async fn wait<T>(&self, limit: Duration, change: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.stopping() => None,
            changed = tokio::time::timeout(limit, change) => changed.ok(),
        }
    }

    /// A body that holds this place. A chunk is made only when the client has room for it.
    pub fn body(self, chunks: impl Stream<Item = Bytes> + Send + 'static) -> Body {
        Body::from_stream(chunks.map(move |chunk| {
            let _held = &self;
            Ok::<_, Infallible>(chunk)
        }))
    }

    /// As [`Permit::body`], for a stream without an end of its own: it ends at [`Permit::stopping`].
    pub fn endless_body(self, chunks: impl Stream<Item = Bytes> + Send + 'static) -> Body {
        let chunks = chunks.take_until(self.stopping());
        self.body(chunks)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.server.metrics.watchers.dec();
    }
}
