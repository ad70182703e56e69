//! Lists one kind of object and then watches it, as the reflector of Kubernetes's own client does.
//! kube's watcher is not used because it cannot say when a watch is open again, and one malformed
//! object fails its whole list.

use std::ops::ControlFlow;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt};
use http_body_util::BodyExt;
use hyper::StatusCode;
use kube::api::{ListParams, WatchParams};
use kube::client::Body;
use kube::core::{Request, Status};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

use super::api::Api;
use super::objects::{Item, Kind};
use super::settings::Namespace;
use crate::source::{Attempt, Context, Fault, FaultKind};

const PAGE: u32 = 250;
const MAX_EVENT_SIZE: usize = 16 << 20;
/// The server ends a watch after this many seconds. One that outlasts them has a dead connection.
const WATCH_SECONDS: std::ops::Range<u32> = 60..90;
const WATCH_SLACK: Duration = Duration::from_secs(10);
const SHORTEST_WATCH: Duration = Duration::from_secs(1);
/// For this long, 429s delay changes without making the source stale.
const THROTTLING_TOLERATED: Duration = Duration::from_secs(5);
const KNATIVE_PAUSE: Duration = Duration::from_secs(5);

/// One kind of object, in one namespace or in all.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scope {
    pub kind: Kind,
    pub namespace: Option<Namespace>,
}

pub enum Event {
    /// Everything in the scope.
    Listed(Scope, Vec<Item>),
    /// The scope's watch is open, so what is held of it is current.
    Watching(Scope),
    Changed(Item),
    /// An optional kind cannot be read just now, and what is held of it stays.
    Unreadable(Scope),
    /// The server has turned the scope's requests away for too long. The reflector goes on trying.
    Throttled(Scope, Fault),
    Failed(Fault),
}

pub struct Reflector<'a> {
    api: &'a Api,
    context: &'a Context,
    scope: Scope,
    events: mpsc::Sender<Event>,
    /// Where to resume. Without it the next attempt starts with a list.
    version: Option<String>,
    /// A list that is passed on once its watch is open.
    listed: Option<Vec<Item>>,
    /// When the first of the 429s came that keep the watch closed.
    throttled_since: Option<Instant>,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: Position,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Position {
    resource_version: String,
    #[serde(rename = "continue")]
    next_page: Option<String>,
}

#[derive(Deserialize)]
struct Line<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
struct Versioned {
    metadata: Position,
}

impl Attempt for Reflector<'_> {
    async fn attempt(&mut self) -> Result<ControlFlow<()>, Fault> {
        let started = Instant::now();
        let is_resuming = self.version.is_some();
        let is_optional = self.scope.kind == Kind::Route;
        if let Err(fault) = self.follow().await {
            // Listing again would add to the load that the server is shedding.
            if fault.kind() == FaultKind::Limited {
                return Err(fault);
            }
            self.version = None;
            match fault.status() {
                Some(410) if is_resuming => {
                    tracing::debug!(source = self.context.sink.source(), "the watch has expired; listing again");
                }
                Some(403 | 404) if is_optional => {
                    self.send(Event::Listed(self.scope.clone(), Vec::new())).await;
                    return Err(fault.retry_after(KNATIVE_PAUSE));
                }
                _ => return Err(fault),
            }
        }
        sleep_until(started + SHORTEST_WATCH).await;
        Ok(ControlFlow::Continue(()))
    }

    async fn failed(&mut self, fault: Fault) {
        if self.scope.kind == Kind::Route {
            tracing::debug!(source = self.context.sink.source(), "Knative's Routes are not read: {fault}");
            return self.send(Event::Unreadable(self.scope.clone())).await;
        }
        if fault.kind() != FaultKind::Limited {
            return self.send(Event::Failed(fault)).await;
        }
        let since = *self.throttled_since.get_or_insert_with(Instant::now);
        if since.elapsed() + fault.pause() > THROTTLING_TOLERATED {
            self.send(Event::Throttled(self.scope.clone(), fault)).await;
        }
    }
}

impl<'a> Reflector<'a> {
    pub fn new(api: &'a Api, context: &'a Context, scope: Scope, events: mpsc::Sender<Event>) -> Self {
        Self { api, context, scope, events, version: None, listed: None, throttled_since: None }
    }

    /// Returns when the watch ends.
    async fn follow(&mut self) -> Result<(), Fault> {
        let version = match self.version.clone() {
            Some(version) => version,
            None => {
                let (version, items) = self.list().await?;
                (self.version, self.listed) = (Some(version.clone()), Some(items));
                version
            }
        };
        let seconds = fastrand::u32(WATCH_SECONDS);
        let request = self.request().watch(&WatchParams::default().timeout(seconds), &version).map_err(Fault::new)?;
        let body = self.api.open(request).await?;
        if let Some(items) = self.listed.take() {
            self.send(Event::Listed(self.scope.clone(), items)).await;
        }

        // A server can also refuse a watch in its first event, so an open watch proves nothing at once.
        let (events, scope) = (self.events.clone(), self.scope.clone());
        let (opened, was_throttled) = (Instant::now(), self.throttled_since.is_some());
        let confirm = async {
            if was_throttled {
                sleep_until(opened + SHORTEST_WATCH).await;
            }
            events.send(Event::Watching(scope)).await.ok();
            sleep(Duration::from_secs(seconds.into()) + WATCH_SLACK).await;
        };
        let api = self.api;
        let ended = tokio::select! {
            biased;
            () = confirm => Err(api.silent(WATCH_SLACK)),
            ended = self.watch(body) => ended,
        };
        if opened.elapsed() >= SHORTEST_WATCH {
            self.throttled_since = None;
        }
        ended
    }

    async fn list(&self) -> Result<(String, Vec<Item>), Fault> {
        let mut items = Vec::new();
        let mut parameters = ListParams::default().limit(PAGE);
        loop {
            let body = self.api.open(self.request().list(&parameters).map_err(Fault::new)?).await?;
            let body = self.api.read(body).await?;
            let page: Page<'_> = serde_json::from_slice(&body).map_err(|error| self.unreadable(&error))?;
            for raw in page.items.into_iter().flatten() {
                items.extend(self.shrink(raw));
                tokio::task::coop::consume_budget().await;
            }
            match page.metadata.next_page.filter(|cursor| !cursor.is_empty()) {
                Some(cursor) => parameters.continue_token = Some(cursor),
                None => return Ok((page.metadata.resource_version, items)),
            }
        }
    }

    async fn watch(&mut self, body: Body) -> Result<(), Fault> {
        let bytes = StreamReader::new(body.into_data_stream().map_err(std::io::Error::other));
        let mut lines = FramedRead::new(bytes, LinesCodec::new_with_max_length(MAX_EVENT_SIZE));
        while let Some(line) = lines.next().await {
            let line = match line {
                Ok(line) => line,
                // A broken connection loses nothing: the next watch resumes, or reports the fault.
                Err(tokio_util::codec::LinesCodecError::Io(_)) => break,
                Err(error) => return Err(self.unreadable(&error)),
            };
            let Line { r#type, object } = serde_json::from_str(&line).map_err(|error| self.unreadable(&error))?;
            if r#type == "ERROR" {
                let status: Status = serde_json::from_str(object.get()).map_err(|error| self.unreadable(&error))?;
                let code = StatusCode::from_u16(status.code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
                return Err(self.api.refusal(code, &status.message));
            }
            if let Ok(Versioned { metadata }) = serde_json::from_str(object.get()) {
                self.version = Some(metadata.resource_version);
            }
            let item = match r#type {
                "ADDED" | "MODIFIED" => self.shrink(object),
                "DELETED" => {
                    Item::deleted(self.scope.kind, object.get()).map_err(|error| self.context.skipped(error)).ok()
                }
                _ => None,
            };
            if let Some(item) = item {
                self.send(Event::Changed(item)).await;
            }
        }
        Ok(())
    }

    fn shrink(&self, raw: &RawValue) -> Option<Item> {
        Item::parse(self.scope.kind, raw.get(), &|flaw| self.context.skipped(flaw))
    }

    fn request(&self) -> Request {
        let (group, plural) = self.scope.kind.path();
        Request::new(match &self.scope.namespace {
            Some(namespace) => format!("{group}/namespaces/{}/{plural}", namespace.as_str()),
            None => format!("{group}/{plural}"),
        })
    }

    fn unreadable(&self, error: &dyn std::error::Error) -> Fault {
        Fault::of(
            FaultKind::Malformed,
            format!("{} sent a reply that cannot be read ({error:.200}); check the address", self.api),
        )
    }

    async fn send(&self, event: Event) {
        // The session outlives its reflectors.
        self.events.send(event).await.ok();
    }
}
