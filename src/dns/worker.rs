//! What surrounds each answer on a thread or connection: the rate limit, the hand-over of queries
//! that must wait, and the bookkeeping.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::answer::{Answering, Inputs, Scratch, Step, empty_reply};
use super::client::{Client, Transport};
use super::config::Config;
use super::log::account;
use super::query::Query;
use super::rate_limit::Action;
use super::server::Server;
use super::stats::Counters;
use super::waiting::Waiting;
use super::wire::{Code, ExtendedError, flag};
use crate::lookup::{Leased, View};
use crate::moment::Moment;

/// A worker records this many misses a second one by one, and after that only a sample.
const EXACT_MISSES: u32 = 200;
const MISS_SAMPLE: u32 = 256;

pub struct Worker {
    pub server: Arc<Server>,
    counters: Arc<Counters>,
    scratch: Scratch,
    miss_budget: (Instant, u32),
}

/// The queries that arrived together. They share one snapshot and one reading of the clock.
pub struct Batch<'a> {
    worker: &'a mut Worker,
    config: arc_swap::Guard<Arc<Config>>,
    snapshot: arc_swap::Guard<Arc<crate::lookup::Snapshot>>,
    leased: arc_swap::Guard<Arc<Leased>>,
    started: Instant,
    now: Moment,
    answered: u64,
}

pub enum Handled {
    Replied,
    Ignored,
    Waiting(Waiting),
}

impl Worker {
    pub fn new(server: Arc<Server>, counters: Arc<Counters>) -> Self {
        Self { server, counters, scratch: Scratch::default(), miss_budget: (Instant::now(), EXACT_MISSES) }
    }

    pub fn batch(&mut self) -> Batch<'_> {
        let started = Instant::now();
        if started.saturating_duration_since(self.miss_budget.0) >= Duration::from_secs(1) {
            self.miss_budget = (started, EXACT_MISSES);
        }
        let (config, snapshot) = (self.server.config.load(), self.server.directory.catalog.load());
        let leased = self.server.directory.leased();
        Batch { worker: self, config, snapshot, leased, started, now: Moment::now(), answered: 0 }
    }
}

impl Batch<'_> {
    pub fn handle(&mut self, packet: &[u8], client: &Client, reply: &mut Vec<u8>) -> Handled {
        let Worker { server, counters, scratch, miss_budget } = &mut *self.worker;
        let config = &**self.config;
        let Some(query) = Query::parse(packet) else {
            counters.count_ignored();
            return Handled::Ignored;
        };
        if config.settings.rate_limit != 0 && client.transport == Transport::Udp {
            let action = server.rate_limit.admit(client.ip, config.settings.rate_limit, self.started);
            if action != Action::Answer {
                counters.count_limited();
                let mut slip = empty_reply(config, client, &query, reply);
                slip.set_flag(flag::TRUNCATED, true);
                slip.finish(Code::NO_ERROR);
                return if action == Action::Slip { Handled::Replied } else { Handled::Ignored };
            }
        }

        let is_sampled = scratch.rng.u32(..) % MISS_SAMPLE == 0;
        let leased = (&**self.leased, self.started.into());
        let (view, usage) = (View { leased: Some(&leased), ..View::new(&self.snapshot) }, &*server.directory.usage);
        let inputs = Inputs { config, view, forwarded: &[], usage, now: self.now };
        let summary = match Answering::answer(inputs, client, &query, scratch, reply) {
            Step::Done(summary, None) => summary,
            Step::Done(summary, Some(missed)) => {
                if let Some(left) = miss_budget.1.checked_sub(1) {
                    miss_budget.1 = left;
                    server.misses.record(missed, client.ip, 1);
                } else if is_sampled {
                    server.misses.record(missed, client.ip, MISS_SAMPLE.into());
                }
                summary
            }
            Step::Wait(pending) => match Waiting::admit(server, &pending, packet, client, self.started) {
                Some(waiting) => return Handled::Waiting(waiting),
                None => {
                    counters.count_overloaded();
                    let cause = &"too many queries are waiting for upstreams or registries";
                    empty_reply(config, client, &query, reply).fail(Code::SERV_FAIL, ExtendedError::Other, cause)
                }
            },
        };
        account(config, counters, client, &query, summary);
        self.answered += 1;
        Handled::Replied
    }
}

/// A reply leaves with its batch, so the batch's time is each one's latency.
impl Drop for Batch<'_> {
    fn drop(&mut self) {
        if self.answered > 0 {
            self.worker.counters.count_latency(self.started.elapsed(), self.answered);
        }
    }
}
