//! Reads Consul's key-value store through the gateway whose feed is being followed.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use super::endpoint::Endpoint;
use crate::kv::HOPS_PARAMETER;
use crate::source::kv::{KvReader, Store};
use crate::source::remote::Request;
use crate::source::{Fault, Kv, KvRead, KvReply};

const WAIT: Duration = Duration::from_mins(1);
/// Each takes one of the gateway's watchers, and it has many followers. Further reads are polled.
const WATCHES: usize = 64;
/// Keyways that follow each other in a ring would otherwise pass a read round for ever.
const MOST_HOPS: u8 = 8;

struct Gateway {
    endpoints: Arc<[Endpoint]>,
    in_use: watch::Receiver<usize>,
    watches: Arc<Semaphore>,
}

/// `None` if no address can be a keyway's.
pub fn store(endpoints: Arc<[Endpoint]>, in_use: watch::Receiver<usize>) -> Option<Arc<dyn Kv>> {
    endpoints.iter().find_map(Endpoint::gateway)?;
    Some(Arc::new(Store::new(Gateway { endpoints, in_use, watches: Arc::new(Semaphore::new(WATCHES)) })))
}

impl KvReader for Gateway {
    const READS: usize = 16;

    async fn send(&self, read: &KvRead, request: Request, index: u64) -> Result<Option<KvReply>, Fault> {
        if read.hops >= MOST_HOPS {
            return Err(Fault::new(format!(
                "the read has passed {MOST_HOPS} keyways; check that they do not form a ring"
            )));
        }
        let request = request.query(HOPS_PARAMETER, read.hops + 1).relaying(read.token.clone()).blocking(index, WAIT);
        let mut in_use = self.in_use.clone();
        loop {
            let position = *in_use.borrow_and_update();
            tokio::select! {
                reply = self.ask(position, &request) => return reply.map(Some),
                Ok(()) = in_use.changed() => {}
            }
        }
    }

    fn watch_permit(&self) -> Option<OwnedSemaphorePermit> {
        Arc::clone(&self.watches).try_acquire_owned().ok()
    }
}

impl Gateway {
    async fn ask(&self, position: usize, request: &Request) -> Result<KvReply, Fault> {
        let gateway = self.endpoints.get(position).and_then(Endpoint::gateway);
        let reply =
            gateway.ok_or_else(|| Fault::new("the feed in use is not a keyway's, over HTTP"))?.send(request).await?;
        // Only what comes from the store has an index. A proxy's 404 must not pass for a missing key,
        // nor the gateway's refusal of this follower for Consul's of the caller.
        let (status, index) = match (reply.status(), reply.number("x-consul-index")) {
            (status @ (200 | 404), Some(index)) => (status, index),
            (status @ (400 | 401 | 403), Some(_)) => (status, 0),
            (200 | 404, None) => {
                return Err(Fault::new("the gateway does not serve /v1/kv/; let that path through to it"));
            }
            _ => return Err(reply.fault().await),
        };
        let is_held = reply.header("x-consul-knownleader") == Some("false");
        let lag = is_held.then(|| Duration::from_millis(reply.number("x-consul-lastcontact").unwrap_or_default()));
        Ok(KvReply { status, index, lag, body: reply.bytes().await? })
    }
}
