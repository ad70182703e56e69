//! What every source is given, and what it gives back.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;
use futures_util::future::BoxFuture;

use super::{Fault, Interest};
use crate::catalog::{KeywayId, Saved, Sink, Supplier, Text, Update};
use crate::lag::Lag;

#[derive(Clone)]
pub struct Context {
    pub sink: Sink,
    pub stats: Arc<Stats>,
    /// What the catalog already holds for this source, from the state file or before a reload.
    /// It must drop the parts among these that it no longer has.
    pub held: Vec<Saved>,
    pub keyway: KeywayId,
    pub host: Host,
    pub interest: Interest,
    /// Resolves a source's own host name, even where keyway is the host's resolver.
    pub resolver: Arc<dyn Resolver>,
}

/// The machine that keyway runs on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    /// The `node` setting.
    pub node: Text,
    pub ip: IpAddr,
}

#[derive(Debug, Default)]
pub struct Stats {
    pub errors: AtomicU64,
    pub skipped: AtomicU64,
}

/// A source that is built but does nothing until `task` is polled. Dropping the task stops it.
pub struct Built {
    pub task: BoxFuture<'static, ()>,
    pub supplier: Option<Arc<dyn Supplier>>,
    pub kv: Option<Arc<dyn super::Kv>>,
    /// `None` if it is told of every change as it happens.
    pub lag: Option<Arc<dyn Lag>>,
}

#[async_trait]
pub trait Resolver: Send + Sync {
    async fn resolve(&self, host: &str) -> Result<Vec<IpAddr>, Fault>;
}

impl Context {
    /// Marks the source stale, or failed if it has no data. The state's change is what gets logged.
    pub async fn report(&self, fault: &Fault) {
        self.stats.errors.fetch_add(1, Ordering::Relaxed);
        self.sink.send([Update::Fault(fault.to_string())]).await;
    }

    /// Counts a malformed entry that was left out, and names it in `/status`. Logs ever more rarely, as it may recur on every read.
    pub fn skipped(&self, entry: impl std::fmt::Display) {
        let count = self.stats.skipped.fetch_add(1, Ordering::Relaxed) + 1;
        let entry = entry.to_string();
        if count <= 10 || count.is_power_of_two() {
            tracing::warn!(source = self.sink.source(), count, entry, "skipped a malformed entry");
        }
        let about = entry[..entry.floor_char_boundary(200)].into();
        self.sink.try_send(Update::Warning { about, text: Some(format!("skipped {entry}")) });
    }
}

impl Built {
    pub fn new(task: impl Future<Output = ()> + Send + 'static) -> Self {
        Self { task: Box::pin(task), supplier: None, kv: None, lag: None }
    }
}
