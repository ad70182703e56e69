//! One stretch of following Nomad: from a consistent read until a fault or a doubt.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::StreamExt;
use tokio::time::{Instant, MissedTickBehavior, interval_at, timeout_at};

use super::api::Api;
use super::datacenter::{AgentDatacenter, Local};
use super::mirror::{Due, Mirror};
use super::poller::{Poller, Round};
use super::tables;
use crate::catalog::{Contents, PartName, Topology, Update};
use crate::source::service_parts::ServiceParts;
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
    parts: ServiceParts,
    local: Local,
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
        let parts = ServiceParts::new(&context.held);
        // Taken, so that the context keeps no old data alive.
        let mut saved = std::mem::take(&mut context.held).into_iter();
        let held = saved.find(|one| one.part == PartName::MAIN && one.has_synced).map(|main| main.contents);
        let mirror = Mirror::new(held.as_ref());
        let local = held.and_then(|held| held.topology.datacenter.clone()).map_or(Local::Unknown, Local::Assumed);
        Self { api, check_interval, state: State { context, mirror, parts, local, has_warned: false } }
    }
}

impl Attempt for Session {
    async fn attempt(&mut self) -> Result<ControlFlow<()>, Fault> {
        let Self { api, check_interval, state } = self;
        let (all, mut changes) = tables::open(api).await?;
        let agent = api.datacenter().await?;
        all.into_iter().for_each(|change| state.mirror.apply(change));

        let mut poller = Poller::new(api);
        poller.start(state.mirror.polls(Due::New));
        let deadline = Instant::now() + FIRST_RESULTS;
        while let Ok(Some(round)) = timeout_at(deadline, poller.next()).await {
            state.record(round);
        }

        let mut ticks = interval_at(Instant::now() + *check_interval / 4, *check_interval);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut told = Told::default();
        let mut updates = Vec::new();
        loop {
            state.publish(&mut told, std::mem::take(&mut updates), agent.as_ref()).await;
            tokio::select! {
                Some(change) = changes.next() => {
                    let change = change?;
                    if state.mirror.doubts(&change) {
                        return Ok(ControlFlow::Continue(()));
                    }
                    state.mirror.apply(change);
                    poller.start(state.mirror.polls(Due::New));
                    updates.push(Update::Topology(state.topology(agent.as_ref())));
                }
                Some(round) = poller.next() => state.record(round),
                _ = ticks.tick() => poller.start_all(state.mirror.polls(Due::All)),
            }
        }
    }

    async fn failed(&mut self, fault: Fault) {
        self.state.context.report(&fault).await;
    }
}

impl State {
    /// Without any check results every checked service would look empty, so the sync waits for some.
    async fn publish(&mut self, told: &mut Told, mut updates: Vec<Update>, agent: Option<&AgentDatacenter>) {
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
            let topology = Arc::new(self.topology(agent));
            updates = vec![Update::Reset(Contents { topology, ..self.mirror.contents() })];
        }
        if !updates.is_empty() {
            self.context.sink.send(self.parts.route(updates, self.mirror.unreadable())).await;
        }
    }

    fn record(&mut self, round: Round) {
        for (allocation, polled) in round.results {
            if let Err(fault) = &polled {
                self.context.stats.errors.fetch_add(1, Ordering::Relaxed);
                tracing::debug!(source = self.context.sink.source(), %allocation, "cannot read check results: {fault}");
            }
            self.mirror.record(allocation, polled);
        }
    }

    fn topology(&mut self, agent: Option<&AgentDatacenter>) -> Topology {
        self.local.learn(agent, &self.mirror, &self.context.host.node);
        let is_ambiguous = self.local == Local::Unknown && self.mirror.datacenters().len() > 1;
        if is_ambiguous && !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!(
                source = self.context.sink.source(),
                "Nomad has several datacenters; unless `datacenter` is set, the token needs agent:read to tell the local one"
            );
        }
        Topology { datacenter: self.local.name().cloned(), ..Topology::default() }
    }
}
