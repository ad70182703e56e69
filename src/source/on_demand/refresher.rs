//! The task that keeps one name current for as long as it is asked for.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;
use tokio::time::sleep;

use super::cached::CachedName;
use super::supplier::Shared;
use super::{Reader, Reading};
use crate::catalog::Demand;
use crate::source::cursor::{Cursor, Progress, Step};
use crate::source::{Attempt, Fault};

const POLL_INTERVAL: Duration = Duration::from_secs(2);
/// Both are longer than the interval at which a waiting HTTP client asks again.
const WATCH_UNTIL_IDLE_FOR: Duration = Duration::from_secs(45);
const POLL_UNTIL_IDLE_FOR: Duration = Duration::from_secs(15);

pub(super) struct Refresher<R> {
    shared: Arc<Shared<R>>,
    demand: Demand,
    cached: Arc<CachedName>,
    cursor: Cursor,
    stage: Stage,
}

enum Stage {
    /// The first read, which the supplier has already paced, has not ended.
    Starting,
    /// The name is kept current. Names that exist and names that do not have separate permits.
    Refreshing { is_found: bool, _permit: OwnedSemaphorePermit },
    /// There was no permit to keep the name current.
    Ending,
}

impl<R: Reader> Refresher<R> {
    pub fn new(shared: Arc<Shared<R>>, demand: Demand, cached: Arc<CachedName>) -> Self {
        Self { shared, demand, cached, cursor: Cursor::default(), stage: Stage::Starting }
    }

    /// Waits until the next request is due, and gives its permit if it is a watch. `Break` if the
    /// name is no longer in use.
    async fn wait_until_due(&mut self) -> ControlFlow<(), Option<OwnedSemaphorePermit>> {
        match self.stage {
            Stage::Starting => return Continue(None),
            Stage::Ending => return Break(()),
            Stage::Refreshing { .. } if self.cached.idle_for() >= WATCH_UNTIL_IDLE_FOR => return Break(()),
            Stage::Refreshing { .. } => {}
        }
        match self.cursor.step() {
            Step::Verify => return Continue(None),
            Step::Watch => {
                if let Some(permit) = self.shared.reader.watch_permit() {
                    return Continue(Some(permit));
                }
                self.cursor.poll();
                sleep(POLL_INTERVAL).await;
            }
            Step::Poll => sleep(POLL_INTERVAL).await,
            // The retry loop has backed off already.
            Step::Read => {}
        }
        if self.cached.idle_for() >= POLL_UNTIL_IDLE_FOR {
            return Break(());
        }
        sleep(self.shared.shares.book_poll(&self.demand)).await;
        Continue(None)
    }

    fn record(&mut self, outcome: Result<Reading, Fault>) {
        if self.cached.record(outcome) {
            self.shared.changes.send_replace(());
        }
        let is_found = self.cached.holds_something();
        if !matches!(self.stage, Stage::Refreshing { is_found: was_found, .. } if was_found == is_found) {
            self.stage = match self.shared.permit(is_found) {
                Some(permit) => Stage::Refreshing { is_found, _permit: permit },
                None => Stage::Ending,
            };
        }
    }
}

impl<R: Reader> Attempt for Refresher<R> {
    async fn attempt(&mut self) -> Result<ControlFlow<()>, Fault> {
        let Continue(_permit) = self.wait_until_due().await else { return Ok(Break(())) };
        let held = self.cached.supply();
        let reading = self.shared.reader.read(&self.demand, self.cursor.index(), held.as_deref()).await?;
        if self.cursor.advance(reading.index) == Progress::WaitEnded {
            return Ok(Continue(()));
        }
        // The end of an outage moves no index, and anyone can make up names that do not exist.
        if reading.stale || !reading.supply.is_found() {
            self.cursor.poll();
        }
        self.record(Ok(reading));
        if self.cached.supply().as_ref().map(Arc::as_ptr) != held.as_ref().map(Arc::as_ptr) {
            self.shared.keep(&self.demand, &self.cached);
        }
        Ok(Continue(()))
    }

    async fn failed(&mut self, fault: Fault) {
        tracing::debug!(name = self.demand.name.as_str(), "cannot read a name on demand: {fault}");
        self.cursor.restart();
        self.record(Err(fault));
    }
}

impl<R> Drop for Refresher<R> {
    fn drop(&mut self) {
        self.cached.release();
    }
}
