//! The task that keeps one name current for as long as it is asked for.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;
use tokio::time::sleep;

use super::entry::Entry;
use super::supplier::Shared;
use super::{Reader, Reading};
use crate::catalog::Demand;
use crate::source::{Attempt, Fault};

const POLL_INTERVAL: Duration = Duration::from_secs(2);
/// Both are longer than the interval at which a waiting HTTP client asks again.
const WATCH_UNTIL_IDLE_FOR: Duration = Duration::from_secs(45);
const POLL_UNTIL_IDLE_FOR: Duration = Duration::from_secs(15);

pub(super) struct Follower<R> {
    shared: Arc<Shared<R>>,
    demand: Demand,
    entry: Arc<Entry>,
    next: Next,
    /// Its place among the names that are followed, and whether that is one for a found name.
    place: Option<(bool, OwnedSemaphorePermit)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Next {
    First,
    /// A watch ended without news. Only a plain read shows a restore or a change of rights.
    Verify,
    Watch(u64),
    Poll,
    Retry,
    Stop,
}

impl<R: Reader> Follower<R> {
    pub fn new(shared: Arc<Shared<R>>, demand: Demand, entry: Arc<Entry>) -> Self {
        Self { shared, demand, entry, next: Next::First, place: None }
    }

    /// Waits for the next read's turn, and gives its index. `None` if the name is no longer in use.
    async fn turn(&self) -> Option<(u64, Option<OwnedSemaphorePermit>)> {
        let is_in_use = |limit| self.entry.idle_for() < limit;
        match self.next {
            Next::Stop => return None,
            Next::First => return Some((0, None)),
            Next::Verify => return is_in_use(WATCH_UNTIL_IDLE_FOR).then_some((0, None)),
            Next::Watch(index) => match self.shared.reader.watch_slot() {
                Some(slot) => return is_in_use(WATCH_UNTIL_IDLE_FOR).then_some((index, Some(slot))),
                None => sleep(POLL_INTERVAL).await,
            },
            Next::Poll => sleep(POLL_INTERVAL).await,
            Next::Retry => {}
        }
        is_in_use(POLL_UNTIL_IDLE_FOR).then_some(())?;
        sleep(self.shared.polls.book(Duration::MAX)?).await;
        Some((0, None))
    }

    fn record(&mut self, outcome: Result<Reading, Fault>, next: Next) {
        if self.entry.record(outcome) {
            self.shared.changes.send_replace(());
        }
        let is_found = self.entry.holds_something();
        if self.place.as_ref().is_none_or(|(for_found, _)| *for_found != is_found) {
            self.place = self.shared.place(is_found).map(|place| (is_found, place));
        }
        self.next = match next {
            _ if self.place.is_none() => Next::Stop,
            // Anyone can make up names that do not exist, so those never get a watch.
            Next::Watch(_) | Next::Verify if !is_found => Next::Poll,
            next => next,
        };
    }
}

impl<R: Reader> Attempt for Follower<R> {
    async fn attempt(&mut self) -> Result<ControlFlow<()>, Fault> {
        let Some((index, _slot)) = self.turn().await else { return Ok(ControlFlow::Break(())) };
        let held = self.entry.supply();
        let reading = self.shared.reader.read(&self.demand, index, held.as_deref()).await?;
        let next = match reading.index {
            0 => Next::Poll,
            // The end of an outage moves no index.
            _ if reading.stale => Next::Poll,
            new if new > index => Next::Watch(new),
            _ => Next::Verify,
        };
        self.record(Ok(reading), next);
        if self.entry.supply().as_ref().map(Arc::as_ptr) != held.as_ref().map(Arc::as_ptr) {
            self.shared.keep(&self.demand, &self.entry);
        }
        Ok(ControlFlow::Continue(()))
    }

    async fn failed(&mut self, fault: Fault) {
        tracing::debug!(name = self.demand.name.as_str(), "cannot read a name on demand: {fault}");
        self.record(Err(fault), Next::Retry);
    }
}

impl<R> Drop for Follower<R> {
    fn drop(&mut self) {
        self.entry.release();
    }
}
