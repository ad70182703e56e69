//! One follower's stream. Nothing is queued for it but the names of the services that changed,
//! so a slow follower gets fewer versions of each, and the writer never waits for it.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashSet;
use futures_util::Stream;
use tokio::sync::broadcast::error::{RecvError, TryRecvError};
use tokio::sync::{broadcast, mpsc};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::encode::{self, Encoder, lines};
use crate::catalog::{Coverage, ServiceId, Topology};
use crate::directory::Directory;
use crate::feed::{Message, Subset, VERSION};
use crate::lookup::Snapshot;

/// Often enough that a follower never needs to probe a quiet gateway.
const HEARTBEAT: Duration = Duration::from_secs(1);
/// Under churn, gathers changes so that each follower costs a bounded number of writes.
const PAUSE: Duration = Duration::from_millis(10);
/// A follower is cut off when one round takes this long, or this many services await it.
const LONGEST_ROUND: Duration = Duration::from_mins(5);
const MAX_BACKLOG: usize = 200_000;
const CHUNK: usize = 32 * 1024;

struct Follower {
    directory: Arc<Directory>,
    encoder: Encoder,
    subset: Subset,
    changes: broadcast::Receiver<Arc<[ServiceId]>>,
    backlog: HashSet<ServiceId>,
    output: mpsc::Sender<Bytes>,
    chunk: Vec<u8>,
}

enum End {
    Gone,
    TooSlow,
}

/// What the follower has been told.
struct Told {
    snapshot: Arc<Snapshot>,
    topology: Topology,
    next_heartbeat: Instant,
}

pub fn start(directory: Arc<Directory>, encoder: Encoder, subset: Subset) -> impl Stream<Item = Bytes> {
    let (output, mut chunks) = mpsc::channel(1);
    let changes = directory.catalog.changed_services();
    let (backlog, chunk) = Default::default();
    let mut follower = Follower { directory, encoder, subset, changes, backlog, output, chunk };
    tokio::spawn(async move {
        let Err(end) = follower.serve().await;
        if matches!(end, End::TooSlow) {
            tracing::warn!("cut off a follower of the feed that could not keep up; it will sync again");
        }
    });
    futures_util::stream::poll_fn(move |context| chunks.poll_recv(context))
}

impl Follower {
    async fn serve(&mut self) -> Result<std::convert::Infallible, End> {
        let mut last = None;
        loop {
            let told = timeout(LONGEST_ROUND, self.round(last)).await.map_err(|_| End::TooSlow)??;
            sleep(PAUSE).await;
            if self.backlog.is_empty()
                && let Ok(change) = timeout_at(told.next_heartbeat, self.changes.recv()).await
            {
                note(&mut self.backlog, &self.subset, change)?;
            }
            last = Some(told);
        }
    }

    /// Brings the follower up to the present.
    async fn round(&mut self, last: Option<Told>) -> Result<Told, End> {
        loop {
            match self.changes.try_recv() {
                Ok(ids) => note(&mut self.backlog, &self.subset, Ok(ids))?,
                Err(TryRecvError::Lagged(_)) => return Err(End::TooSlow),
                Err(_) => break,
            }
        }
        // Taken before the snapshot, which then holds every change that it names.
        let changed = std::mem::take(&mut self.backlog);
        let snapshot = self.directory.catalog.snapshot();
        let topology = encode::topology(&snapshot);
        let mut now = Told { snapshot, topology, next_heartbeat: Instant::now() + HEARTBEAT };
        match last.filter(|last| last.means_the_same_by_a_miss(&now)) {
            Some(last) => self.send_changes(&last, &mut now, changed).await?,
            None => self.send_everything(&now).await?,
        }
        self.flush().await?;
        Ok(now)
    }

    async fn send_everything(&mut self, now: &Told) -> Result<(), End> {
        let reset = Message::Reset { version: VERSION, condition: encode::condition(&now.snapshot) };
        self.send(lines([reset, Message::Topology(now.topology.clone())])).await?;
        // A follower that is only comparing feeds hangs up after the first line.
        self.flush().await?;
        self.send(self.encoder.nodes(None, &now.snapshot)).await?;
        let wanted = now.snapshot.services().filter(|prepared| self.subset.includes(&prepared.service.id.name));
        for prepared in wanted.collect::<Vec<_>>() {
            self.send(self.encoder.service(prepared)).await?;
        }
        self.send(lines([Message::Synced(encode::condition(&now.snapshot))])).await
    }

    async fn send_changes(&mut self, last: &Told, now: &mut Told, changed: HashSet<ServiceId>) -> Result<(), End> {
        if last.topology != now.topology {
            self.send(lines([Message::Topology(now.topology.clone())])).await?;
        }
        self.send(self.encoder.nodes(Some(&last.snapshot), &now.snapshot)).await?;
        for id in changed {
            let upsert = now.snapshot.service(&id).map(|prepared| self.encoder.service(prepared));
            self.send(upsert.unwrap_or_else(|| lines([Message::Remove(id)]))).await?;
        }
        if last.snapshot.stale != now.snapshot.stale || last.next_heartbeat <= Instant::now() {
            return self.send(lines([Message::Heartbeat(encode::condition(&now.snapshot))])).await;
        }
        now.next_heartbeat = last.next_heartbeat;
        Ok(())
    }

    async fn send(&mut self, lines: Bytes) -> Result<(), End> {
        // A long line goes as it is, shared with the other followers.
        if lines.len() >= CHUNK {
            self.flush().await?;
            return self.write(lines).await;
        }
        self.chunk.extend_from_slice(&lines);
        if self.chunk.len() >= CHUNK { self.flush().await } else { Ok(()) }
    }

    async fn flush(&mut self) -> Result<(), End> {
        let chunk = std::mem::take(&mut self.chunk);
        if chunk.is_empty() { Ok(()) } else { self.write(chunk.into()).await }
    }

    /// Goes on noting changes while the follower has no room, or a long first sync would never catch up.
    async fn write(&mut self, chunk: Bytes) -> Result<(), End> {
        loop {
            tokio::select! {
                room = self.output.reserve() => return room.map(|room| room.send(chunk)).map_err(|_| End::Gone),
                change = self.changes.recv() => note(&mut self.backlog, &self.subset, change)?,
            }
        }
    }
}

fn note(
    backlog: &mut HashSet<ServiceId>,
    subset: &Subset,
    change: Result<Arc<[ServiceId]>, RecvError>,
) -> Result<(), End> {
    let ids = change.map_err(|error| if error == RecvError::Closed { End::Gone } else { End::TooSlow })?;
    backlog.extend(ids.iter().filter(|id| subset.includes(&id.name)).cloned());
    if backlog.len() > MAX_BACKLOG { Err(End::TooSlow) } else { Ok(()) }
}

impl Told {
    /// If not, the follower must get the new meaning and the services in one step, as a reset.
    /// Between two lines it could otherwise call a name absent that is only still on its way.
    fn means_the_same_by_a_miss(&self, other: &Self) -> bool {
        let meaning = |told: &Self| {
            let mut topology = told.topology.clone();
            let stale = topology.datacenters.values_mut().filter(|coverage| **coverage == Coverage::Stale);
            stale.for_each(|coverage| *coverage = Coverage::Mirrored);
            (topology, told.snapshot.unavailable.is_empty())
        };
        meaning(self) == meaning(other)
    }
}
