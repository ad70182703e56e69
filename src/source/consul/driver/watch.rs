//! The task behind a [`Watch`]: one blocking query after another on one topic.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio::time::{Instant, sleep};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::DatacenterReader;
use crate::source::consul::api::{Mode, Read, WAIT};
use crate::source::consul::mirror::{News, READ_BURST, READ_PRICE, Report, Topic, Watch};
use crate::source::cursor::{Progress, Step};
use crate::source::pacer::Pacer;
use crate::source::{Attempt, Fault, USUAL_INTERVAL, repeat};

/// About what a server takes to produce a list. The time of a blocking query cannot tell.
const COST_PER_BYTE: Duration = Duration::from_nanos(50);
/// Every reply repeats all the failing checks, so under churn one should carry many changes.
const FAILING_INTERVAL: Duration = Duration::from_millis(50);
/// The first waits of all watches add up to about this, which is 3 s each for a full budget.
const FIRST_WAITS: Duration = Duration::from_secs(160);
const LIST_WATCHES: u32 = 4;

struct WatchTask {
    watch: Watch,
    reader: Arc<DatacenterReader>,
    reports: mpsc::Sender<Report>,
    is_first: bool,
    started: Instant,
    pacer: Pacer,
    ended: CancellationToken,
    permit: Option<OwnedSemaphorePermit>,
}

/// Dropping the result ends the watch.
pub fn spawn(watch: Watch, reader: &Arc<DatacenterReader>, reports: &mpsc::Sender<Report>) -> DropGuard {
    let permit = if matches!(watch.topic, Topic::Service(_)) { reader.api.budget.services.take() } else { None };
    // An agent counts a query against its limits until the query ends, even if it is cancelled. So
    // it runs on, and keeps its permit.
    let must_drain = permit.is_some();
    let (ended, reports, delay) = (CancellationToken::new(), reports.clone(), watch.delay);
    let guard = ended.clone().drop_guard();
    // Boxed, since a future has room for each place that a value is moved to.
    let task = Box::new(WatchTask {
        watch,
        reader: Arc::clone(reader),
        reports: reports.clone(),
        is_first: true,
        started: Instant::now() + delay,
        pacer: Pacer::new(READ_BURST),
        ended: ended.clone(),
        permit,
    });
    tokio::spawn(async move {
        sleep(delay).await;
        tokio::select! {
            () = repeat(task) => {}
            () = ended.cancelled(), if !must_drain => {}
            () = reports.closed() => {}
        }
    });
    guard
}

impl WatchTask {
    fn mode(&mut self) -> Mode {
        let Watch { cursor, mut wait, .. } = self.watch;
        // Thousands that were started together must not all time out together.
        if std::mem::take(&mut self.is_first) && wait > WAIT {
            wait = WAIT + (wait - WAIT).mul_f64(fastrand::f64());
        }
        // A watch that a restart breaks off keeps its connection at the agent until its wait ends. So
        // the sooner keyway has been restarted, the sooner its watches end. So does a new watch on
        // a service, which is the likeliest to pass to another.
        let api = &self.reader.api;
        if !api.remote.is_multiplexed() {
            let first_wait = FIRST_WAITS / (api.budget.services.in_use() as u32 + LIST_WATCHES);
            let started = if self.permit.is_some() { self.started } else { api.started };
            wait = wait.min(first_wait.max(started.elapsed() / 2));
        }
        if cursor.step() == Step::Watch { Mode::Watch { index: cursor.index(), wait } } else { Mode::Stale }
    }

    async fn take(&mut self, read: Read<Bytes>, progress: Progress) -> Result<(), Fault> {
        let arrived = Instant::now();
        if !matches!(self.watch.topic, Topic::Service(_)) {
            let bytes = u32::try_from(read.value.len()).unwrap_or(u32::MAX);
            self.pacer.charge(arrived, COST_PER_BYTE * READ_PRICE * bytes);
            if progress == Progress::WentBack {
                self.report(arrived, News::WentBack).await;
            }
        }
        let news = self.reader.decode_news(&self.watch.topic, read).await?;
        self.report(arrived, news).await;
        self.pacer.wait().await;
        Ok(())
    }

    async fn report(&self, arrived: Instant, news: News) {
        self.reports.send(Report { id: self.watch.id, topic: self.watch.topic.clone(), arrived, news }).await.ok();
    }
}

impl Attempt for Box<WatchTask> {
    async fn attempt(&mut self) -> Result<ControlFlow<()>, Fault> {
        if self.ended.is_cancelled() {
            return Ok(ControlFlow::Break(()));
        }
        let (mode, asked) = (self.mode(), Instant::now());
        let read = match self.reader.fetch(&self.watch.topic, mode).await {
            Ok(read) => read,
            Err(fault) => {
                let how = self.reader.api.interruption(&fault, mode, asked).ok_or(fault)?;
                self.permit = None;
                Box::pin(self.report(Instant::now(), News::Interrupted(how))).await;
                return Ok(ControlFlow::Break(()));
            }
        };
        let progress = self.watch.cursor.advance(read.stamp.index);
        if progress != Progress::WaitEnded && !self.ended.is_cancelled() {
            // Boxed, so that the thousands of watches that are waiting have no room for it.
            Box::pin(self.take(read, progress)).await?;
        }
        Ok(ControlFlow::Continue(()))
    }

    async fn failed(&mut self, fault: Fault) {
        self.permit = None;
        Box::pin(self.report(Instant::now(), News::Failed(fault))).await;
        self.ended.cancel();
    }

    fn interval(&self) -> Duration {
        if matches!(self.watch.topic, Topic::Failing(_)) { FAILING_INTERVAL } else { USUAL_INTERVAL }
    }
}
