//! Does the I/O that a [`Mirror`] asks for, and tells it what happened. It decides nothing.

mod dump;
mod listing;
mod publisher;
mod reader;
mod watch;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::DropGuard;

pub use self::publisher::Publisher;
pub use self::reader::{DatacenterReader, SERVERS};
use super::mirror::{Action, Answer, Conditions, Event, MOST_IN_USE, Mirror, Report, Stop, WatchId};
use crate::source::{Attempt, Fault, Shift};

const QUEUED_REPORTS: usize = 64;
/// Where waits must be short, there are only as many watches as can be renewed at this interval.
const RENEWAL_INTERVAL: Duration = Duration::from_millis(10);
/// Each new watch makes a server run its query, so thousands must not start at once.
const STREAM_INTERVAL: Duration = Duration::from_micros(250);
/// An agent counts a connection until its query ends, so a keyway that keeps restarting must open few.
const CONNECTION_INTERVAL: Duration = Duration::from_millis(25);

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
        let api = &self.reader.api;
        let renewable = api.longest_wait().div_duration_f64(RENEWAL_INTERVAL) as usize;
        let watch_capacity = api.budget.services.capacity().min(renewable);
        Conditions {
            now: Instant::now(),
            watch_capacity,
            watch_share: api.budget.claims.share(self.reader.datacenter.as_ref(), self.mirror.claim(), watch_capacity),
            spare_permits: api.budget.services.spare(),
            start_interval: if api.remote.is_multiplexed() { STREAM_INTERVAL } else { CONNECTION_INTERVAL },
        }
    }

    /// `None` if it is about another mirror.
    fn event_of(&self, shift: Shift) -> Option<Event> {
        match shift {
            Shift::Ranked(ranking) => {
                let own = ranking.iter().filter(|sought| self.publisher.speaks_for(&sought.id)).take(MOST_IN_USE);
                Some(Event::Ranked(own.map(|sought| (sought.id.name.clone(), sought.weight)).collect()))
            }
            Shift::Woken(sought) => self.publisher.speaks_for(&sought.id).then(|| Event::Woken(sought.id.name.clone())),
        }
    }
}

impl Attempt for Driver {
    /// One sync, and the following after it.
    async fn attempt(&mut self) -> Result<ControlFlow<()>, Fault> {
        let reader = Arc::clone(&self.reader);
        let remote = &reader.api.remote;
        let (token, mut generation) = (remote.token(), remote.generation());
        let mut queries = FuturesUnordered::new();
        let mut interest = reader.api.context.interest.subscribe();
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
                        // Only now is it known which of the ranked services are this datacenter's.
                        interest = reader.api.context.interest.subscribe();
                    }
                    Action::Publish(changes) => self.publisher.changed(changes).await,
                    Action::Note(note) => self.publisher.note(note),
                    Action::Stop(Stop::Resync) => return Ok(ControlFlow::Continue(())),
                    Action::Stop(Stop::Fault(fault)) => return Err(fault),
                }
            }
            let deadline = self.mirror.deadline();
            event = loop {
                tokio::select! {
                    Some(report) = self.reports.1.recv() => break Event::Watch(report),
                    Some(answer) = queries.next() => break answer.map_or_else(Event::Failed, Event::Answered),
                    Some(()) = async { sleep_until(deadline?).await; Some(()) } => break Event::Timer,
                    shift = interest.next() => if let Some(event) = self.event_of(shift) { break event },
                }
            };
            match event {
                Event::Answered(Answer::Cluster(_)) => generation = remote.generation(),
                // Another token, or another server, may see other things.
                Event::Answered(Answer::Heartbeat { .. })
                    if remote.token() != token || remote.generation() != generation =>
                {
                    return Ok(ControlFlow::Continue(()));
                }
                _ => {}
            }
        }
    }

    async fn failed(&mut self, fault: Fault) {
        self.publisher.failed(fault).await;
    }
}
