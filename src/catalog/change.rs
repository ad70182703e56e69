//! The one stream of changes, which the state file, the feed, watchers and the log all read.

use std::fmt;
use std::sync::Arc;

use foldhash::HashSet;
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::{RecvError, TryRecvError};

use super::{Compiled, NodeId, ServiceId, Snapshot, Text};

/// A reader with more than this many services and nodes still to handle starts afresh instead.
const MAX_BACKLOG: usize = 200_000;

/// A new snapshot, and how it differs from the one before.
pub struct Change<S: Compiled> {
    pub snapshot: Arc<Snapshot<S>>,
    pub services: Vec<ServiceChange<S>>,
    pub nodes: Vec<NodeId>,
    /// Something changed that can bear on any name: a standing, a datacenter or the rules.
    pub is_wide: bool,
}

/// `before` and `after` are the same if only a part that is not being served has changed.
pub struct ServiceChange<S> {
    pub id: ServiceId,
    pub before: Option<Arc<S>>,
    pub after: Option<Arc<S>>,
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The source with this name reported something new.
    Report(Text),
    /// A part of the source with this name went live, stale, long stale or past `max_stale`.
    Standing(Text),
    /// The local datacenter got another name.
    Datacenter,
    Settings,
    /// A period of `grace` or `hold_down` ran out.
    Time,
    /// A drain began or ended.
    Drain,
    Probe,
}

/// What changed between two snapshots.
#[derive(Default)]
pub struct Changed {
    pub services: HashSet<ServiceId>,
    pub nodes: HashSet<NodeId>,
}

/// The changes that a reader has yet to handle. Only names are kept, so a slow reader skips to the
/// latest version of each, and never holds up the writer.
pub struct Backlog<S: Compiled> {
    stream: Receiver<Arc<Change<S>>>,
    latest: Arc<Snapshot<S>>,
    /// `None` at the start, and after falling too far behind: anything may have changed.
    changed: Option<Changed>,
}

impl<S: Compiled> Backlog<S> {
    /// `stream` must have been subscribed to before `latest` was read.
    pub(super) fn new(stream: Receiver<Arc<Change<S>>>, latest: Arc<Snapshot<S>>) -> Self {
        Self { stream, latest, changed: None }
    }

    /// Waits for the next change, and notes it. Safe to cancel.
    pub async fn gather(&mut self) {
        match self.stream.recv().await {
            Ok(change) => self.note(&change),
            Err(RecvError::Lagged(_)) => self.changed = None,
            Err(RecvError::Closed) => std::future::pending().await,
        }
    }

    /// Notes changes until `work` is done, so that the stream does not overrun.
    pub async fn gather_during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        loop {
            tokio::select! {
                biased;
                done = &mut work => return done,
                () = self.gather() => {}
            }
        }
    }

    /// Whether `snapshot` is still the latest that is known.
    pub fn is_at(&self, snapshot: &Snapshot<S>) -> bool {
        self.latest.index == snapshot.index
    }

    /// The latest snapshot, and what changed since the one that was taken before it.
    pub fn take(&mut self) -> (Arc<Snapshot<S>>, Option<Changed>) {
        loop {
            match self.stream.try_recv() {
                Ok(change) => self.note(&change),
                Err(TryRecvError::Lagged(_)) => self.changed = None,
                Err(TryRecvError::Empty | TryRecvError::Closed) => break,
            }
        }
        (Arc::clone(&self.latest), self.changed.replace(Changed::default()))
    }

    fn note(&mut self, change: &Change<S>) {
        if change.snapshot.index > self.latest.index {
            self.latest = Arc::clone(&change.snapshot);
        }
        if let Some(changed) = &mut self.changed {
            changed.services.extend(change.services.iter().map(|service| service.id.clone()));
            changed.nodes.extend(change.nodes.iter().cloned());
        }
        self.changed.take_if(|changed| changed.services.len() + changed.nodes.len() > MAX_BACKLOG);
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Report(source) => write!(f, "source {source} reported it"),
            Self::Standing(source) => write!(f, "the state of source {source} changed"),
            Self::Datacenter => f.write_str("the local datacenter changed"),
            Self::Settings => f.write_str("the settings changed"),
            Self::Time => f.write_str("grace or hold_down ran out"),
            Self::Drain => f.write_str("a drain began or ended"),
            Self::Probe => f.write_str("a probe's result changed"),
        }
    }
}
