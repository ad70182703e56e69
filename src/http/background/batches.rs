//! One run of a job for all the requests that were waiting when it started.
//!
//! A request that arrives during a run waits for the next one, so its result is never older than
//! the request itself.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use super::in_use::InUse;
use super::queue::Peer;
use super::work::Background;

pub struct Batches<T> {
    background: Arc<Background>,
    /// By job ID. A result is dropped with the last request that waits for it.
    jobs: InUse<u64, Runs<T>>,
}

/// The runs of one job, numbered from 1.
struct Runs<T> {
    started: AtomicU64,
    last_finished: Mutex<Option<(u64, T)>>,
}

impl<T: Clone + Send + 'static> Batches<T> {
    pub fn new(background: Arc<Background>) -> Self {
        Self { background, jobs: InUse::default() }
    }

    /// `job` must read its input when it runs. `delay` gives other requests time to join.
    pub async fn run(&self, client: Peer, id: u64, delay: Duration, job: impl FnOnce() -> T + Send + 'static) -> T {
        let runs = self.jobs.get(id);
        let started_before = runs.started.load(SeqCst);
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        let others = Arc::clone(&runs);
        let done = move || others.result_after(started_before);
        self.background.run_unless_done(client, done, move || runs.run(job)).await
    }
}

impl<T: Clone> Runs<T> {
    fn run(&self, job: impl FnOnce() -> T) -> T {
        let number = self.started.fetch_add(1, SeqCst) + 1;
        let result = job();
        *self.last_finished.lock().unwrap_or_else(PoisonError::into_inner) = Some((number, result.clone()));
        result
    }

    fn result_after(&self, earlier_run: u64) -> Option<T> {
        let last_finished = self.last_finished.lock().unwrap_or_else(PoisonError::into_inner);
        last_finished.as_ref().filter(|(number, _)| *number > earlier_run).map(|(_, result)| result.clone())
    }
}

impl<T> Default for Runs<T> {
    fn default() -> Self {
        Self { started: AtomicU64::new(0), last_finished: Mutex::new(None) }
    }
}

#[tokio::test]
async fn requests_share_a_run_but_never_one_that_started_before_them() {
    let batches = Batches::new(Arc::default());
    let (has_started, started) = tokio::sync::oneshot::channel();
    let (finish, may_finish) = std::sync::mpsc::channel();
    let first = batches.run(None, 1, Duration::ZERO, move || {
        has_started.send(()).unwrap();
        may_finish.recv().unwrap();
        0
    });
    let later = async {
        started.await.unwrap();
        let requests = [1, 2, 3].map(|result| batches.run(None, 1, Duration::ZERO, move || result));
        tokio::join!(biased; futures_util::future::join_all(requests), async { finish.send(()).unwrap() }).0
    };
    assert_eq!(tokio::join!(first, later), (0, vec![1, 1, 1]));
}
