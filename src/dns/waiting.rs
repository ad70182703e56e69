//! Queries that must wait for an upstream or a registry. They run on tokio, a bounded number at a
//! time, and get their reply from the same function as all others.

use std::sync::Arc;
use std::time::Instant;

use fastrand::Rng;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::answer::{Answering, Client, Pending, Scratch, Sources, Step};
use super::query::Query;
use super::server::Server;
use super::worker::account;
use crate::directory::Resolved;

const QUEUE: usize = 4096;

/// Separate, so that a dead upstream cannot crowd out on-demand names, nor the reverse.
pub struct Queues {
    upstream: Arc<Semaphore>,
    fetch: Arc<Semaphore>,
}

pub struct Waiting {
    server: Arc<Server>,
    packet: Box<[u8]>,
    client: Client,
    received: Instant,
    _place: OwnedSemaphorePermit,
}

impl Default for Queues {
    fn default() -> Self {
        Self { upstream: Arc::new(Semaphore::new(QUEUE)), fetch: Arc::new(Semaphore::new(QUEUE)) }
    }
}

impl Waiting {
    /// `None` if the queue is full.
    pub fn admit(
        server: &Arc<Server>,
        pending: &Pending,
        packet: &[u8],
        client: &Client,
        received: Instant,
    ) -> Option<Self> {
        let queue = match pending {
            Pending::Upstream(_) => &server.queues.upstream,
            Pending::Fetch(_) => &server.queues.fetch,
        };
        let _place = Arc::clone(queue).try_acquire_owned().ok()?;
        Some(Self { server: Arc::clone(server), packet: packet.into(), client: *client, received, _place })
    }

    /// Every wait inside has its own deadline.
    pub async fn reply(self) -> Option<Vec<u8>> {
        let Self { server, packet, client, received, _place } = self;
        let query = Query::parse(&packet)?;
        let config = server.config.load_full();
        let mut resolved = Resolved::from(server.directory.catalog.snapshot());
        let (mut upstream, mut scratch, mut reply) = (None, Scratch::default(), Vec::new());
        let seed = scratch.rng.u64(..);
        // Each round adds what the last one lacked, and a query can lack only so much.
        loop {
            // Every round must pick the same CNAME, or what was fetched would not belong to it.
            scratch.rng = Rng::with_seed(seed);
            let sources = Sources { config: &config, view: resolved.view(), upstream: upstream.as_ref() };
            let pending = match Answering::answer(sources, &client, &query, &mut scratch, &mut reply) {
                Step::Wait(pending) => pending,
                Step::Done(summary, missed) => {
                    missed.inspect(|name| server.misses.record(name, client.ip, 1));
                    account(&config, &server.stats.shared, &client, &query, summary);
                    server.stats.shared.count_latency(received.elapsed(), 1);
                    return Some(reply);
                }
            };
            match pending {
                Pending::Fetch(demands) => server.directory.fetch(&mut resolved, demands).await,
                Pending::Upstream(question) => upstream = Some(question.ask(&config).await),
            }
        }
    }
}
