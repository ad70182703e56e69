//! Polls check results. Only an allocation's client has them, and a frozen one never answers, so
//! the work is divided by client, and silent clients get a lane of their own.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use futures_util::future::BoxFuture;
use futures_util::stream::{self, FuturesUnordered};
use futures_util::{FutureExt, StreamExt};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::api::Api;
use super::poll::{Health, Poll, TIMEOUT, silence};
use super::wire::CheckResult;
use crate::catalog::Text;
use crate::source::Fault;

const PARALLEL_POLLS: usize = 8;
const PARALLEL_POLLS_OF_SILENT_CLIENTS: usize = 2;
const PARALLEL_POLLS_OF_ONE_CLIENT: usize = 2;
/// An abandoned poll may go on counting against Nomad's limit on connections, so they are kept rare.
const SILENT_CLIENT_PAUSE: Duration = Duration::from_secs(5);

/// One pass over one client's allocations.
pub struct Round {
    client: Text,
    was_silent: bool,
    pub results: Vec<(Text, Result<Health, Fault>)>,
}

pub struct Poller<'a> {
    api: &'a Api,
    rounds: FuturesUnordered<BoxFuture<'a, Round>>,
    /// Clients with a round under way.
    busy: HashSet<Text>,
    silent: HashSet<Text>,
    usual_lane: Arc<Semaphore>,
    slow_lane: Arc<Semaphore>,
}

impl<'a> Poller<'a> {
    pub fn new(api: &'a Api) -> Self {
        Self {
            api,
            rounds: FuturesUnordered::new(),
            busy: HashSet::default(),
            silent: HashSet::default(),
            usual_lane: Arc::new(Semaphore::new(PARALLEL_POLLS)),
            slow_lane: Arc::new(Semaphore::new(PARALLEL_POLLS_OF_SILENT_CLIENTS)),
        }
    }

    /// Starts a round for each of these clients that has none under way.
    pub fn start(&mut self, by_client: HashMap<Text, Vec<Poll>>) {
        for (client, polls) in by_client {
            if self.busy.insert(client.clone()) {
                let (lane, pause) = match self.silent.remove(&client) {
                    true => (&self.slow_lane, SILENT_CLIENT_PAUSE),
                    false => (&self.usual_lane, Duration::ZERO),
                };
                let round = round(self.api, Arc::clone(lane), client, polls);
                self.rounds.push(sleep(pause).then(|()| round).boxed());
            }
        }
    }

    /// As `start`, given every allocation that is still of interest.
    pub fn start_all(&mut self, by_client: HashMap<Text, Vec<Poll>>) {
        self.silent.retain(|client| by_client.contains_key(client));
        self.start(by_client);
    }

    /// `None` if no round is under way.
    pub async fn next(&mut self) -> Option<Round> {
        let round = self.rounds.next().await?;
        self.busy.remove(&round.client);
        if round.was_silent {
            self.silent.insert(round.client.clone());
        }
        Some(round)
    }
}

async fn round(api: &Api, lane: Arc<Semaphore>, client: Text, mut polls: Vec<Poll>) -> Round {
    // The first timeout ends the round, so no allocation may always come first.
    fastrand::shuffle(&mut polls);
    let is_silent = AtomicBool::new(false);
    let one = |poll: Poll| {
        let (lane, is_silent) = (&lane, &is_silent);
        async move {
            let _permit = lane.acquire().await;
            let allocation = poll.allocation.id.clone();
            let results = results(api, &allocation, is_silent).await;
            (allocation, poll.finish(api, results).await)
        }
    };
    let results = stream::iter(polls).map(one).buffer_unordered(PARALLEL_POLLS_OF_ONE_CLIENT).collect().await;
    Round { client, was_silent: is_silent.into_inner(), results }
}

async fn results(api: &Api, allocation: &str, is_silent: &AtomicBool) -> Result<Vec<CheckResult>, Fault> {
    if !is_silent.load(Ordering::Relaxed)
        && let Ok(result) = timeout(TIMEOUT, api.check_results(allocation)).await
    {
        return result;
    }
    is_silent.store(true, Ordering::Relaxed);
    Err(silence())
}
