//! Runs jobs off the runtime, and paces what is sent.

use std::sync::Arc;

use tokio::sync::oneshot;
use tokio::task::{JoinError, spawn_blocking};
use tokio_util::task::AbortOnDropHandle;

use super::queue::{FairQueue, Peer};
use super::yielding;

type Job = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub struct Background {
    jobs: FairQueue,
    /// Apart from the jobs, so that a long one does not hold up what is already rendered.
    writes: FairQueue,
}

impl Background {
    pub async fn run<T: Send + 'static>(self: &Arc<Self>, client: Peer, job: impl FnOnce() -> T + Send + 'static) -> T {
        self.run_unless_done(client, || None, job).await
    }

    /// `done` is asked once the wait is over, since another request may have done the job meanwhile.
    pub async fn run_unless_done<T: Send + 'static>(
        self: &Arc<Self>,
        client: Peer,
        done: impl FnOnce() -> Option<T> + Send + 'static,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        let (sender, result) = oneshot::channel();
        let still_to_do = move || match done() {
            Some(done) => sender.send(done).ok().and(None),
            None => Some(Box::new(move || drop(sender.send(job()))) as Job),
        };
        self.run_boxed(client, Box::new(still_to_do)).await;
        match result.await {
            Ok(result) => result,
            Err(_shutting_down) => std::future::pending().await,
        }
    }

    /// Not generic, or each of the many kinds of job would have its own copy of tokio's task code.
    async fn run_boxed(self: &Arc<Self>, client: Peer, still_to_do: Box<dyn FnOnce() -> Option<Job> + Send>) {
        let background = Arc::clone(self);
        in_own_task(async move {
            let admission = background.jobs.admit(client).await;
            let Some(job) = still_to_do() else { return };
            let thread = spawn_blocking(move || {
                let _admission = admission;
                yielding::as_job(job)
            });
            joined(thread.await).await
        })
        .await
    }

    /// Waits until one more reply or chunk may be written. They go one at a time, and between two
    /// the runtime looks at its sockets, so a DNS query never queues behind many of them.
    pub async fn pace(self: &Arc<Self>, client: Peer) {
        let background = Arc::clone(self);
        in_own_task(async move {
            let _admission = background.writes.admit(client).await;
            tokio::task::yield_now().await;
            yielding::yield_if_due();
        })
        .await;
    }
}

/// A connection whose client stops reading may stop polling its reply, which must not stall a queue.
async fn in_own_task<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    joined(AbortOnDropHandle::new(tokio::spawn(work)).await).await
}

async fn joined<T>(result: Result<T, JoinError>) -> T {
    match result.map_err(JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this task too.
        Err(Err(_cancelled)) => std::future::pending().await,
    }
}
