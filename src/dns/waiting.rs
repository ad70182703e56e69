//! Queries that must wait for an upstream or a registry. They run on tokio, a bounded number at a
//! time, and get their reply from the same function as all others.

use std::sync::Arc;
use std::time::Instant;

use fastrand::Rng;

use super::answer::{Answering, Inputs, Pending, Scratch, Step};
use super::client::Client;
use super::log::account;
use super::query::Query;
use super::queues::Awaited;
use super::server::Server;
use crate::directory::OwnedView;
use crate::moment::Moment;
use crate::net::shares::Permit;

pub struct Waiting {
    server: Arc<Server>,
    packet: Box<[u8]>,
    client: Client,
    received: Instant,
    _place: Permit<Awaited>,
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
        let _place = server.queues.admit(pending)?;
        Some(Self { server: Arc::clone(server), packet: packet.into(), client: *client, received, _place })
    }

    /// Every wait inside has its own deadline.
    pub async fn reply(self) -> Option<Vec<u8>> {
        let Self { server, packet, client, received, _place } = self;
        let query = Query::parse(&packet)?;
        let config = server.config.load_full();
        let mut owned = OwnedView::from(server.directory.catalog.snapshot());
        let (mut forwarded, mut scratch, mut reply) = (Vec::new(), Scratch::default(), Vec::new());
        let seed = scratch.rng.u64(..);
        // Each round adds what the last one lacked, and a query can lack only so much.
        loop {
            // Every round must pick the same CNAME, or what was fetched would not belong to it.
            scratch.rng = Rng::with_seed(seed);
            let (usage, now) = (&*server.directory.usage, Moment::now());
            let inputs = Inputs { config: &config, view: owned.view(), forwarded: &forwarded, usage, now };
            let pending = match Answering::answer(inputs, &client, &query, &mut scratch, &mut reply) {
                Step::Wait(pending) => pending,
                Step::Done(summary, missed) => {
                    missed.inspect(|name| server.misses.record(name, client.ip, 1));
                    account(&config, &server.stats.shared, &client, &query, summary);
                    server.stats.shared.count_latency(received.elapsed(), 1);
                    return Some(reply);
                }
            };
            match pending {
                Pending::Fetch(demands) => server.directory.fetch(&mut owned, demands).await,
                Pending::Upstream(question) => forwarded.push(question.ask(&config).await),
            }
        }
    }
}
