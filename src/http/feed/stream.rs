//! One follower's stream. Nothing is queued for it but the names of what changed, so a slow
//! follower gets fewer versions of each service, and the writer never waits for it.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::Stream;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::encode::{self, Encoder, lines};
use super::packer::Packer;
use crate::catalog::{Backlog, Changed, Extent, Fingerprint, Part, PartName};
use crate::feed::{Effort, Line, Offer, Subset, VERSION, pack, store};
use crate::format;
use crate::lookup::{Judged, Snapshot};

/// Often enough that a follower never needs to probe a quiet gateway.
const HEARTBEAT: Duration = Duration::from_secs(1);
/// Under churn, gathers changes so that each follower costs a bounded number of writes.
const PAUSE: Duration = Duration::from_millis(10);
/// A follower is cut off when one round takes this long.
const LONGEST_ROUND: Duration = Duration::from_mins(5);
const CHUNK: usize = 32 * 1024;

struct Subscription {
    encoder: Encoder,
    /// `None` for a follower that takes plain lines.
    packer: Option<Packer>,
    /// What the follower held when it connected, until the first catalog is sent.
    offer: Option<Offer>,
    subset: Subset,
    backlog: Backlog<Judged>,
    output: mpsc::Sender<Bytes>,
    chunk: Vec<u8>,
}

/// The follower has hung up.
struct Gone;

/// What the follower has been told.
struct Told {
    snapshot: Arc<Snapshot>,
    topology: format::Topology,
    next_heartbeat: Instant,
}

pub fn start(
    backlog: Backlog<Judged>,
    encoder: Encoder,
    packer: Option<Packer>,
    offer: Option<Offer>,
    subset: Subset,
) -> impl Stream<Item = Bytes> {
    let (output, mut chunks) = mpsc::channel(1);
    tokio::spawn(Subscription { encoder, packer, offer, subset, backlog, output, chunk: Vec::new() }.serve());
    futures_util::stream::poll_fn(move |context| chunks.poll_recv(context))
}

impl Subscription {
    async fn serve(mut self) {
        let mut last = None;
        loop {
            let told = match timeout(LONGEST_ROUND, self.round(last)).await {
                Ok(Ok(told)) => told,
                Ok(Err(Gone)) => return,
                Err(_) => return tracing::warn!("cut off a follower that could not keep up; it will sync again"),
            };
            sleep(PAUSE).await;
            if self.backlog.is_at(&told.snapshot) {
                timeout_at(told.next_heartbeat, self.backlog.gather()).await.ok();
            }
            last = Some(told);
        }
    }

    /// Brings the follower up to the present.
    async fn round(&mut self, last: Option<Told>) -> Result<Told, Gone> {
        let (snapshot, changed) = self.backlog.take();
        let mut now =
            Told { topology: encode::topology(&snapshot), snapshot, next_heartbeat: Instant::now() + HEARTBEAT };
        match (last, changed) {
            (Some(last), Some(changed)) if last.means_the_same_by_a_miss(&now) => {
                self.send_changes(&last, &mut now, changed).await?;
            }
            _ => self.send_everything(&now).await?,
        }
        self.flush().await?;
        Ok(now)
    }

    async fn send_everything(&mut self, now: &Told) -> Result<(), Gone> {
        let snapshot = &*now.snapshot;
        let reset = Line::Reset { version: VERSION, condition: encode::summary(snapshot) };
        self.send(lines([reset, Line::Topology(now.topology.clone())])).await?;
        // A follower that is only comparing feeds hangs up after the first line.
        self.flush().await?;
        match self.packer.clone() {
            Some(packer) => self.send_packed_catalog(packer, &now.snapshot).await?,
            None => self.send_plain_catalog(snapshot).await?,
        }
        self.send(lines([Line::Synced(encode::condition(snapshot))])).await
    }

    async fn send_plain_catalog(&mut self, snapshot: &Snapshot) -> Result<(), Gone> {
        self.send(self.encoder.all_nodes(snapshot)).await?;
        let wanted = snapshot.services().filter(|judged| self.subset.includes(&judged.service.id.name));
        for judged in wanted.collect::<Vec<_>>() {
            self.send_service(snapshot, judged).await?;
        }
        Ok(())
    }

    async fn send_packed_catalog(&mut self, packer: Packer, snapshot: &Arc<Snapshot>) -> Result<(), Gone> {
        let (subset, offer) = (self.subset.clone(), self.offer.take());
        let (kept, pages) = self.wait_for(packer.choose(snapshot, subset, offer)).await?;
        self.send_as_it_is(pack(&lines(kept.map(Line::Kept)), Effort::Quick)).await?;
        for page in pages {
            let packed = self.wait_for(packer.pack(snapshot, page)).await?;
            self.send_as_it_is(packed).await?;
        }
        Ok(())
    }

    /// Background work may have to wait its turn, and silence would pass for a fault meanwhile.
    async fn wait_for<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Gone> {
        self.flush().await?;
        let mut work = std::pin::pin!(work);
        loop {
            match timeout(HEARTBEAT, self.backlog.gather_during(&mut work)).await {
                Ok(done) => return Ok(done),
                Err(_) => self.write(store(b"\n")).await?,
            }
        }
    }

    async fn send_changes(&mut self, last: &Told, now: &mut Told, changed: Changed) -> Result<(), Gone> {
        let snapshot = &*now.snapshot;
        self.send(encode::nodes(snapshot, changed.nodes.into_iter())).await?;
        for id in changed.services {
            match snapshot.service(&id) {
                _ if !self.subset.includes(&id.name) => {}
                Some(judged) => self.send_service(snapshot, judged).await?,
                None if last.snapshot.service(&id).is_some() => self.send(lines([Line::Remove(id)])).await?,
                None => {}
            }
        }
        // What is stale or live comes after the data, so that nothing passes for live before it is.
        if last.topology != now.topology {
            self.send(lines([Line::Topology(now.topology.clone())])).await?;
        }
        if last.snapshot.structure_index != snapshot.structure_index || last.next_heartbeat <= Instant::now() {
            return self.send(lines([Line::Heartbeat(encode::condition(snapshot))])).await;
        }
        now.next_heartbeat = last.next_heartbeat;
        Ok(())
    }

    async fn send_service(&mut self, snapshot: &Snapshot, judged: &Judged) -> Result<(), Gone> {
        let encode = if self.packer.is_some() { Encoder::packed_service } else { Encoder::service };
        self.send_as_it_is(encode(&self.encoder, snapshot, judged)).await
    }

    async fn send(&mut self, lines: Bytes) -> Result<(), Gone> {
        self.send_as_it_is(if self.packer.is_some() { store(&lines) } else { lines }).await
    }

    async fn send_as_it_is(&mut self, lines: Bytes) -> Result<(), Gone> {
        // A long line goes as it is, shared with the other followers.
        if lines.len() >= CHUNK {
            self.flush().await?;
            return self.write(lines).await;
        }
        self.chunk.extend_from_slice(&lines);
        if self.chunk.len() >= CHUNK { self.flush().await } else { Ok(()) }
    }

    async fn flush(&mut self) -> Result<(), Gone> {
        let chunk = std::mem::take(&mut self.chunk);
        if chunk.is_empty() { Ok(()) } else { self.write(chunk.into()).await }
    }

    async fn write(&mut self, chunk: Bytes) -> Result<(), Gone> {
        self.backlog.gather_during(self.output.send(chunk)).await.map_err(|_| Gone)
    }
}

impl Told {
    /// If not, the follower must get the new meaning and the services in one step, as a reset.
    /// Between two lines it could otherwise call a name absent that is only still on its way.
    fn means_the_same_by_a_miss(&self, other: &Self) -> bool {
        (self.snapshot.structure_index == other.snapshot.structure_index)
            || (self.coverage() == other.coverage() && self.outline() == other.outline())
    }

    /// The topology, whether or not a mirrored datacenter is stale.
    fn coverage(&self) -> format::Topology {
        crate::catalog::Topology::from(self.topology.clone()).into()
    }

    /// Each part with whether it has data, apart from the stale files and services that come and go.
    /// The fingerprint shows when two sources trade names: a follower that was cut off halfway
    /// through that would hold the services of both under one name.
    fn outline(&self) -> Vec<(PartName, Option<Fingerprint>, bool)> {
        let comes_and_goes =
            |part: &Part| part.standing.has_data() && matches!(part.name.extent, Extent::File(_) | Extent::Service(_));
        let lasting = self.snapshot.parts().filter(|(_, part)| !comes_and_goes(part));
        lasting
            .map(|(source, part)| {
                (encode::part_name(source, part), encode::fingerprint(source, part), part.standing.has_data())
            })
            .collect()
    }
}
