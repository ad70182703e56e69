//! The bounds on queries that wait.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::answer::Pending;

const QUEUE: usize = 4096;

/// Separate, so that a dead upstream cannot crowd out on-demand names, nor the reverse.
pub struct Queues {
    upstream: Arc<Semaphore>,
    fetch: Arc<Semaphore>,
}

impl Default for Queues {
    fn default() -> Self {
        Self { upstream: Arc::new(Semaphore::new(QUEUE)), fetch: Arc::new(Semaphore::new(QUEUE)) }
    }
}

impl Queues {
    /// `None` if the queue is full.
    pub fn admit(&self, pending: &Pending) -> Option<OwnedSemaphorePermit> {
        let queue = match pending {
            Pending::Upstream(_) => &self.upstream,
            Pending::Fetch(_) => &self.fetch,
        };
        Arc::clone(queue).try_acquire_owned().ok()
    }
}
