//! The bound on requests that last: blocking queries, watches, feeds and streamed replies.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::StatusCode;
use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use prometheus_client::metrics::gauge::Gauge;
use tokio_util::sync::CancellationToken;

use super::access::{Access, Caller};
use super::failure::Failure;
use super::replies::Occasion;
use crate::usage::{Ask, Meters, Watch};

/// On every routed request, for a handler whose request may last.
#[derive(Clone)]
pub struct Streams {
    pub access: Arc<Access>,
    /// How many places are taken.
    pub watchers: Gauge,
    pub stop: CancellationToken,
    pub caller: Caller,
    /// `None` if the request is not to count as use of a service.
    pub ask: Option<Ask>,
    /// `None` if its reply must not be kept for a repeat.
    pub occasion: Option<Occasion>,
}

/// One lasting request's place, which is given up on drop.
pub struct Permit(Streams);

impl Streams {
    /// Marks these services as watched by the caller, for as long as the result is held.
    pub fn watch(&self, meters: &Meters) -> Vec<Watch> {
        self.ask.map(|ask| meters.watch(ask.client)).unwrap_or_default()
    }

    /// Fails at once, with 429, when every place is taken.
    pub fn permit(&self) -> Result<Permit, Failure> {
        let limit = self.access.settings.load().plain.watcher_limit();
        let permit = Permit(self.clone());
        if usize::try_from(self.watchers.inc()).is_ok_and(|others| others >= limit) {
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
        let Streams { access, stop, caller, .. } = self.0.clone();
        async move {
            stop.run_until_cancelled(caller.shut_out(&access)).await;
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
        self.0.watchers.dec();
    }
}
