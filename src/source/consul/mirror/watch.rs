//! One blocking query after another on one topic, until one fails or the mirror loses interest.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::failing::List;
use super::model::Instances;
use super::site::{NAMES_PATH, NODES_PATH, Names, Nodes, Site, service_path};
use crate::catalog::{Status, Text};
use crate::source::consul::api::{Mode, Read, WAIT};
use crate::source::cursor::{Cursor, Progress, Step};
use crate::source::pacer::Pacer;
use crate::source::{Attempt, Fault, USUAL_INTERVAL, repeat};

/// About what a server takes to produce a list. The time of a blocking query cannot tell.
const COST_PER_BYTE: Duration = Duration::from_nanos(50);
/// Every reply repeats all the failing checks, so under churn one should carry many changes.
const FAILING_INTERVAL: Duration = Duration::from_millis(50);
const QUEUE: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Topic {
    Names,
    Nodes,
    Failing(Status),
    Service(Text),
}

pub enum News {
    Names(Read<Names>),
    Nodes(Read<Nodes>),
    Failing(Status, List),
    Service(Text, Read<Instances>),
    /// A list's index fell, as it does when a snapshot is restored.
    Rewound,
}

/// Where a mirror's watches report.
pub struct Outbox {
    site: Arc<Site>,
    news: mpsc::Sender<(Instant, News)>,
    faults: mpsc::Sender<Fault>,
}

pub struct Inbox {
    /// With the time that each reply arrived.
    pub news: mpsc::Receiver<(Instant, News)>,
    /// Holds the first fault only: one is enough to start over.
    pub faults: mpsc::Receiver<Fault>,
}

/// Dropping it retires the watch.
pub struct Watcher {
    pub since: Instant,
    ended: DropGuard,
}

struct Watch {
    outbox: Arc<Outbox>,
    topic: Topic,
    cursor: Cursor,
    wait: Duration,
    is_first: bool,
    allowance: Pacer,
    ended: CancellationToken,
    slot: Option<OwnedSemaphorePermit>,
}

pub fn mailbox(site: Arc<Site>) -> (Arc<Outbox>, Inbox) {
    let (news, faults) = (mpsc::channel(QUEUE), mpsc::channel(1));
    (Arc::new(Outbox { site, news: news.0, faults: faults.0 }), Inbox { news: news.1, faults: faults.1 })
}

impl Watcher {
    /// Waits for what comes after `index`, or begins with a plain read if that is 0.
    pub fn start(
        outbox: &Arc<Outbox>,
        topic: Topic,
        index: u64,
        wait: Duration,
        delay: Duration,
        slot: Option<OwnedSemaphorePermit>,
    ) -> Self {
        let (outbox, ended) = (Arc::clone(outbox), CancellationToken::new());
        let watcher = Self { since: Instant::now(), ended: ended.clone().drop_guard() };
        // An agent counts a connection until its query ends, so a retired one runs on and keeps its slot.
        let must_drain = slot.is_some() && !outbox.site.api.remote.is_multiplexed();
        tokio::spawn(async move {
            tokio::time::sleep(delay).await;
            let watch = Watch {
                outbox: Arc::clone(&outbox),
                topic,
                cursor: Cursor::after(index),
                wait,
                is_first: true,
                allowance: Pacer::new(super::READ_BURST),
                ended: ended.clone(),
                slot,
            };
            tokio::select! {
                () = repeat(watch) => {}
                () = ended.cancelled(), if !must_drain => {}
                () = outbox.news.closed() => {}
            }
        });
        watcher
    }

    pub fn has_failed(&self) -> bool {
        self.ended.token().is_cancelled()
    }
}

impl Watch {
    fn path(&self) -> String {
        match &self.topic {
            Topic::Names => NAMES_PATH.to_owned(),
            Topic::Nodes => NODES_PATH.to_owned(),
            Topic::Failing(status) => format!("/v1/health/state/{}", status.as_str()),
            Topic::Service(name) => service_path(name),
        }
    }

    fn mode(&mut self) -> Mode {
        // Thousands that were started together must not all time out together.
        let is_staggered = std::mem::take(&mut self.is_first) && self.wait > WAIT;
        let wait = if is_staggered { WAIT + (self.wait - WAIT).mul_f64(fastrand::f64()) } else { self.wait };
        if self.cursor.step() == Step::Watch { Mode::Watch { index: self.cursor.index(), wait } } else { Mode::Stale }
    }

    async fn report(&mut self, read: Read<Bytes>, progress: Progress) -> Result<(), Fault> {
        let (site, arrived) = (&self.outbox.site, Instant::now());
        if !matches!(self.topic, Topic::Service(_)) {
            self.allowance.charge(
                arrived,
                COST_PER_BYTE * super::READ_PRICE * u32::try_from(read.value.len()).unwrap_or(u32::MAX),
            );
            if progress == Progress::WentBack {
                self.outbox.news.send((arrived, News::Rewound)).await.ok();
            }
        }
        let news = match &self.topic {
            Topic::Names => News::Names(site.decode_names(read).await?),
            Topic::Nodes => News::Nodes(site.decode_nodes(read).await?),
            Topic::Failing(status) => News::Failing(*status, site.decode(read, List::parse).await?.value),
            Topic::Service(name) => News::Service(name.clone(), site.decode_service(name, read).await?),
        };
        self.outbox.news.send((arrived, news)).await.ok();
        self.allowance.wait().await;
        Ok(())
    }
}

impl Attempt for Watch {
    async fn attempt(&mut self) -> Result<ControlFlow<()>, Fault> {
        if self.ended.is_cancelled() {
            return Ok(ControlFlow::Break(()));
        }
        let mode = self.mode();
        let read = self.outbox.site.fetch(&self.path(), mode).await?;
        let progress = self.cursor.advance(read.stamp.index);
        if progress != Progress::WaitEnded && !self.ended.is_cancelled() {
            Box::pin(self.report(read, progress)).await?;
        }
        Ok(ControlFlow::Continue(()))
    }

    /// The mirror retries on behalf of all its watches, so that an outage is not met by thousands.
    async fn failed(&mut self, fault: Fault) {
        self.slot = None;
        if !self.ended.is_cancelled() {
            self.ended.cancel();
            self.outbox.faults.try_send(fault).ok();
        }
    }

    fn interval(&self) -> Duration {
        if matches!(self.topic, Topic::Failing(_)) { FAILING_INTERVAL } else { USUAL_INTERVAL }
    }
}
