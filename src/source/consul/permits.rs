//! The permits for plain reads of on-demand names. Each datacenter has one of its own and may borrow
//! a few more, so that those which are frozen cannot hold up the rest.

use std::sync::Arc;
use std::time::Duration;

use moka::sync::Cache;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::budget::{BORROWED_READS, COMMON_READS};
use crate::catalog::Text;
use crate::source::Fault;

const LONGEST_QUEUE: Duration = Duration::from_secs(5);
const KEPT_FOR: Duration = Duration::from_mins(10);

pub struct ReadPermits {
    common: Arc<Semaphore>,
    shares: Cache<Option<Text>, Share>,
}

#[derive(Clone)]
struct Share {
    own: Arc<Semaphore>,
    may_borrow: Arc<Semaphore>,
}

pub struct ReadPermit {
    _of_share: OwnedSemaphorePermit,
    _common: Option<OwnedSemaphorePermit>,
}

impl ReadPermits {
    pub fn new() -> Self {
        Self { common: Arc::new(Semaphore::new(COMMON_READS)), shares: Cache::builder().time_to_idle(KEPT_FOR).build() }
    }

    /// `None` is the local datacenter.
    pub async fn acquire(&self, datacenter: Option<&Text>) -> Result<ReadPermit, Fault> {
        let new = || Share { own: Arc::new(Semaphore::new(1)), may_borrow: Arc::new(Semaphore::new(BORROWED_READS)) };
        let Share { own, may_borrow } = self.shares.get_with(datacenter.cloned(), new);
        let own = async { Some(ReadPermit { _of_share: own.acquire_owned().await.ok()?, _common: None }) };
        let borrowed = async {
            let _of_share = may_borrow.acquire_owned().await.ok()?;
            Some(ReadPermit { _of_share, _common: Some(Arc::clone(&self.common).acquire_owned().await.ok()?) })
        };
        let either = async {
            tokio::select! {
                biased;
                permit = own => permit,
                permit = borrowed => permit,
            }
        };
        timeout(LONGEST_QUEUE, either).await.ok().flatten().ok_or_else(|| {
            Fault::new("Consul has not answered earlier reads of names that are not mirrored; check its links to other datacenters")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn frozen_datacenters_leave_another_its_permit() {
        let permits = ReadPermits::new();
        let mut held = Vec::new();
        for name in ["a", "b", "c"] {
            while let Ok(permit) = permits.acquire(Some(&name.into())).await {
                held.push(permit);
            }
        }
        assert_eq!(held.len(), 3 + COMMON_READS);
        assert!(permits.acquire(Some(&"d".into())).await.is_ok());
    }
}
