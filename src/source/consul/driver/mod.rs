//! Does the I/O that a [`Mirror`] asks for, and tells it what happened. It decides nothing.

mod dump;
mod publisher;
mod reader;
mod watch;

use std::ops::ControlFlow;
use std::sync::Arc;

use foldhash::HashMap;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::DropGuard;

pub use self::publisher::Publisher;
pub use self::reader::{DatacenterReader, SERVERS};
use super::mirror::{Action, Answer, Conditions, Event, Mirror, Report, Stop, WatchId};
use crate::source::{Attempt, Fault};

const QUEUED_REPORTS: usize = 64;

pub struct Driver {
    mirror: Mirror,
    reader: Arc<DatacenterReader>,
    publisher: Publisher,
    /// Dropping a guard ends its watch.
    watches: HashMap<WatchId, DropGuard>,
    reports: (mpsc::Sender<Report>, mpsc::Receiver<Report>),
}

impl Driver {
    pub fn new(mirror: Mirror, reader: DatacenterReader, publisher: Publisher) -> Self {
        let reports = mpsc::channel(QUEUED_REPORTS);
        Self { mirror, reader: Arc::new(reader), publisher, watches: HashMap::default(), reports }
    }

    fn conditions(&self) -> Conditions {
        let pool = &self.reader.api.budget.services;
        Conditions { now: Instant::now(), watch_capacity: pool.capacity(), spare_permits: pool.spare() }
    }
}

impl Attempt for Driver {
    /// One sync, and the following after it.
    async fn attempt(&mut self) -> Result<ControlFlow<()>, Fault> {
        let reader = Arc::clone(&self.reader);
        let token = reader.api.remote.token();
        let mut queries = FuturesUnordered::new();
        let mut event = Event::Start;
        loop {
            for action in self.mirror.handle(event, self.conditions()) {
                match action {
                    Action::Ask(query) => queries.push(reader.answer(query)),
                    Action::Watch(watch) => {
                        self.watches.insert(watch.id, watch::spawn(watch, &reader, &self.reports.0));
                    }
                    Action::Unwatch(id) => drop(self.watches.remove(&id)),
                    Action::Synced { datacenter, is_whole, changes } => {
                        self.publisher.synced(datacenter, is_whole, changes).await;
                    }
                    Action::Publish(changes) => self.publisher.changed(changes).await,
                    Action::Stop(Stop::Resync) => return Ok(ControlFlow::Continue(())),
                    Action::Stop(Stop::Fault(fault)) => return Err(fault),
                }
            }
            let deadline = self.mirror.deadline();
            event = tokio::select! {
                Some(report) = self.reports.1.recv() => Event::Watch(report),
                Some(answer) = queries.next() => answer.map_or_else(Event::Failed, Event::Answered),
                Some(()) = async { sleep_until(deadline?).await; Some(()) } => Event::Timer,
            };
            // Another token may see other things.
            if matches!(event, Event::Answered(Answer::Heartbeat { .. })) && reader.api.remote.token() != token {
                return Ok(ControlFlow::Continue(()));
            }
        }
    }

    async fn failed(&mut self, fault: Fault) {
        self.publisher.failed(fault).await;
    }
}
