//! The keys outside the tree, which are read from Consul with the caller's token, directly or
//! through a gateway.
//!
//! The last reply to each read is held, and served while Consul is down. confd gives up on a
//! template if any one read fails, so without that an outage would also hide service changes.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use axum::http::{StatusCode, header};
use axum::response::Response;
use tokio::time::{Instant, sleep_until, timeout};

use super::held::Held;
use crate::catalog::{Part, Standing, Text};
use crate::directory::Directory;
use crate::fault::Fault;
use crate::http::consul::contact::with_contact;
use crate::http::failure::Failure;
use crate::http::replies::{JSON, with_index};
use crate::kv::{Kv, KvRead, KvReply};

/// How long Consul may take over a read for which there is a held reply.
const PATIENCE: Duration = Duration::from_secs(2);
/// Longer, so that a gateway has time to fall back on what it holds.
const PATIENCE_IN_OUTAGE: Duration = Duration::from_secs(3);
const WATCH_TIME: Duration = Duration::from_mins(1);
/// The least time between watches that bring nothing new.
const PAUSE: Duration = Duration::from_secs(1);

pub struct KvProxy {
    directory: Arc<Directory>,
    /// By source name, in order of preference.
    stores: ArcSwap<Vec<(Text, Arc<dyn Kv>)>>,
    pub(super) held: Held,
}

/// The way to Consul's keys.
struct Route {
    store: Arc<dyn Kv>,
    /// Whether the mirror has lost Consul too.
    is_in_outage: bool,
}

impl KvProxy {
    pub fn new(directory: Arc<Directory>) -> Self {
        Self { directory, stores: ArcSwap::default(), held: Held::default() }
    }

    pub fn set(&self, stores: Vec<(Text, Arc<dyn Kv>)>) {
        self.stores.store(Arc::new(stores));
    }

    pub async fn read(&self, read: &KvRead) -> Result<KvReply, Failure> {
        let Some(Route { store, .. }) = self.route() else {
            return Ok(KvReply { index: 1, ..KvReply::own(StatusCode::NOT_FOUND.as_u16(), "") });
        };
        let Some(held) = self.held.get(read).filter(|_| !read.has("consistent")) else {
            return self.accept(read, store.read(read).await);
        };
        let fresh = timeout(PATIENCE, store.read(read)).await.ok();
        Ok(fresh.and_then(|result| self.accept(read, result).ok()).unwrap_or(held))
    }

    /// As [`Self::read`], but `None` where that would fail or hang because Consul is down.
    pub async fn read_unless_down(&self, read: &KvRead) -> Result<Option<KvReply>, Failure> {
        let is_in_outage = || self.route().is_some_and(|route| route.is_in_outage);
        if is_in_outage() {
            return Ok(timeout(PATIENCE_IN_OUTAGE, self.read(read)).await.ok().and_then(Result::ok));
        }
        match self.read(read).await {
            Err(_) if is_in_outage() => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// Waits until Consul's reply is no longer `seen`, through any outage.
    pub async fn changed(&self, read: &KvRead, seen: &KvReply) -> KvReply {
        loop {
            let started = Instant::now();
            if let Some(Route { store, .. }) = self.route()
                && let Ok(reply) = self.accept(read, store.watch(read, seen.index, WATCH_TIME).await)
                && (reply.index, reply.status) != (seen.index, seen.status)
            {
                return reply;
            }
            sleep_until(started + PAUSE).await;
        }
    }

    fn accept(&self, read: &KvRead, result: Result<KvReply, Fault>) -> Result<KvReply, Failure> {
        let reply = result.map_err(|fault| {
            Failure::cannot_tell(format_args!("keys outside _consul/ are read from Consul, which failed: {fault}"))
        })?;
        match reply.status {
            200 | 404 => self.held.keep(read, &reply),
            // A token that has lost its rights must not regain them in an outage.
            _ => self.held.forget(read),
        }
        Ok(reply)
    }

    /// Through the first source that is Consul or has one behind it, or may turn out to.
    fn route(&self) -> Option<Route> {
        let snapshot = self.directory.catalog.load();
        let may_be_consul = |part: &&Part| !part.has_synced || part.contents.topology.is_authority();
        self.stores.load().iter().find_map(|(name, store)| {
            let source = snapshot.sources.iter().find(|source| source.name() == name)?;
            let mut parts = source.parts().iter().filter(may_be_consul).peekable();
            parts.peek()?;
            let is_in_outage = parts.all(|part| part.standing != Standing::Live);
            Some(Route { store: Arc::clone(store), is_in_outage })
        })
    }
}

pub fn response(KvReply { status, index, body, lag }: KvReply, is_raw: bool) -> Response {
    let status = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY);
    let content_type = if status == StatusCode::OK && !is_raw { JSON } else { "text/plain; charset=utf-8" };
    // A stored value must never run as a page of this origin.
    let headers = [(header::CONTENT_TYPE, content_type), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    with_contact(with_index((status, headers, body), index.max(1)), lag)
}
