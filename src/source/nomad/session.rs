//! One stretch of following Nomad: from a consistent read until a fault or a doubt.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::StreamExt;
use tokio::time::{Instant, MissedTickBehavior, interval_at, timeout_at};

use super::api::Api;
use super::checks::{Polled, Poller, Round};
use super::mirror::Mirror;
use super::tables;
use crate::catalog::{Contents, Text, Topology, Update};
use crate::source::{Attempt, Context, Fault};

/// How long a sync waits for the first check results. One silent client costs only its timeout.
const FIRST_RESULTS: Duration = Duration::from_secs(30);

pub struct Session {
    api: Api,
    check_interval: Duration,
    state: State,
}

/// What outlasts a session.
struct State {
    context: Context,
    mirror: Mirror,
    datacenter: Option<Text>,
    has_warned: bool,
}

/// What the catalog has been told in this session.
#[derive(Default)]
struct Told {
    is_synced: bool,
    is_blind: bool,
}

impl Session {
    pub fn new(api: Api, mut context: Context, check_interval: Duration) -> Self {
        let held = context.held.take();
        let mirror = Mirror::new(held.as_ref());
        let datacenter = held.and_then(|held| held.topology.datacenter.clone());
        Self { api, check_interval, state: State { context, mirror, datacenter, has_warned: false } }
    }
}

impl Attempt for Session {
    async fn attempt(&mut self) -> Result<ControlFlow<()>, Fault> {
        let Self { api, check_interval, state } = self;
        let (all, mut changes) = tables::open(api).await?;
        let agents_datacenter = api.datacenter().await?;
        all.into_iter().for_each(|change| state.mirror.apply(change));

        let mut poller = Poller::new(api);
        poller.start(state.mirror.polls(true));
        let deadline = Instant::now() + FIRST_RESULTS;
        while let Ok(Some(round)) = timeout_at(deadline, poller.next()).await {
            state.record(round);
        }

        let mut ticks = interval_at(Instant::now() + *check_interval / 4, *check_interval);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut told = Told::default();
        let mut updates = Vec::new();
        loop {
            state.publish(&mut told, std::mem::take(&mut updates), &agents_datacenter).await;
            tokio::select! {
                Some(change) = changes.next() => {
                    let change = change?;
                    if state.mirror.doubts(&change) {
                        return Ok(ControlFlow::Continue(()));
                    }
                    state.mirror.apply(change);
                    poller.start(state.mirror.polls(true));
                    updates.push(Update::Topology(state.topology(&agents_datacenter)));
                }
                Some(round) = poller.next() => state.record(round),
                _ = ticks.tick() => poller.start_all(state.mirror.polls(false)),
            }
        }
    }

    async fn failed(&mut self, fault: Fault) {
        self.state.context.report(&fault).await;
    }
}

impl State {
    /// Without any check results every checked service would look empty, so the sync waits for some.
    async fn publish(&mut self, told: &mut Told, mut updates: Vec<Update>, agents_datacenter: &Option<Text>) {
        let blindness = self.mirror.blindness();
        let was_blind = std::mem::replace(&mut told.is_blind, blindness.is_some());
        if let Some(fault) = blindness.filter(|_| !was_blind) {
            self.context.report(&fault).await;
        }
        if told.is_synced {
            updates.extend(self.mirror.updates());
            updates.extend((was_blind && !told.is_blind).then_some(Update::Live));
        } else if told.is_blind {
            return;
        } else {
            told.is_synced = true;
            let topology = Arc::new(self.topology(agents_datacenter));
            updates = vec![Update::Reset(Contents { topology, ..self.mirror.contents() })];
        }
        if !updates.is_empty() {
            self.context.sink.send(updates).await;
        }
    }

    fn record(&mut self, round: Round) {
        for (allocation, polled) in round.results {
            if let Polled::Failed(fault) = &polled {
                self.context.stats.errors.fetch_add(1, Ordering::Relaxed);
                tracing::debug!(source = self.context.sink.source(), %allocation, "cannot read check results: {fault}");
            }
            self.mirror.record(allocation, polled);
        }
    }

    /// Without the right to ask the agent, the local datacenter is inferred from the services.
    fn topology(&mut self, agents: &Option<Text>) -> Topology {
        let known = agents.clone().or_else(|| self.mirror.datacenter_of(&self.context.host.node));
        self.datacenter = known.or(self.datacenter.take());
        if self.datacenter.is_none() {
            let all = self.mirror.datacenters();
            if all.len() == 1 {
                self.datacenter = all.into_iter().next().cloned();
            } else if all.len() > 1 && !std::mem::replace(&mut self.has_warned, true) {
                tracing::warn!(
                    source = self.context.sink.source(),
                    "Nomad has several datacenters; unless `datacenter` is set, the token needs agent:read to tell the local one"
                );
            }
        }
        Topology { datacenter: self.datacenter.clone(), ..Topology::default() }
    }
}
