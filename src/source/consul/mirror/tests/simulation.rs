//! Stands in for the driver, the network and a Consul cluster, and checks what the mirror publishes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use tokio::time::Instant;

use super::catalog::Catalog;
use crate::catalog::{Registration, Status, Text};
use crate::source::consul::api::{Mode, Read, Stamp};
use crate::source::consul::mirror::*;
use crate::source::consul::waits::Interruption;
use crate::source::cursor::{Progress, Step};
use crate::source::{Fault, FaultKind};

const TICK: Duration = Duration::from_millis(100);
/// A read of the leader is published within this time.
const LONGEST_TRANSIT: Duration = Duration::from_secs(15);
/// A watch's wait, with time for the reads that follow it.
const CONVERGENCE: Duration = Duration::from_secs(90);
/// A read from a server that has fallen behind is set right only by the next regular scan.
const CONVERGENCE_AFTER_LAG: Duration = Duration::from_mins(17);
/// From the failure of a check until it is published, while Consul works.
const FAILURE_DELAY: Duration = Duration::from_secs(5);
const UNREADABLE: &str = "s0";

#[derive(Clone, Copy, Default)]
pub struct Setup {
    pub services: usize,
    pub watch_capacity: usize,
    pub has_dump: bool,
    /// How long a dump is on its way.
    pub dump_time: Duration,
    /// The dump's index is then that of the peers' nodes, which can be higher.
    pub has_peers: bool,
    /// Reads of [`UNREADABLE`] fail at times.
    pub has_unreadable_service: bool,
    pub agent: Agent,
    /// Clients ask for some of the services, and keep changing their minds.
    pub has_clients: bool,
}

/// How the agent treats watches.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Agent {
    #[default]
    Forwards,
    /// It answers watches on services from streams, which have stalled.
    Stalls,
    /// It refuses or cuts off some of them.
    Interrupts,
}

#[derive(Clone, Copy, PartialEq)]
enum Trouble {
    /// Every request fails.
    Outage,
    /// The token sees nothing, and is not told so.
    NoRights,
    /// Stale reads go to a server that holds an older catalog.
    Lag,
}

struct RunningWatch {
    watch: Watch,
    /// When its next request is made, or was.
    asked: Instant,
}

pub struct Simulation {
    seed: u64,
    rng: Rng,
    setup: Setup,
    now: Instant,

    leader: Catalog,
    /// The server that answers stale reads.
    follower: Catalog,
    snapshot: Catalog,
    trouble: Option<(Trouble, Instant)>,
    has_lagged: bool,
    is_unreadable: bool,
    /// When each service last had no instances at the leader.
    last_empty: BTreeMap<Text, Instant>,

    mirror: Mirror,
    /// Set while the mirror is idle.
    start_at: Option<Instant>,
    queries: Vec<(Instant, Query)>,
    watches: BTreeMap<WatchId, RunningWatch>,
    /// With the time at which each reaches the mirror.
    in_transit: Vec<(Instant, Event)>,

    is_live: bool,
    is_set_aside: bool,
    services: BTreeMap<Text, Arc<Registration>>,
    nodes: Nodes,
    /// How many of each have been asked for.
    pub dumps: usize,
    pub refreshes: usize,
}

impl Simulation {
    pub fn new(seed: u64, setup: Setup) -> Self {
        let (mut rng, mut leader, now) = (Rng::with_seed(seed), Catalog::new(), Instant::now());
        (0..setup.services * 2).for_each(|_| leader.register_at_random(&mut rng, setup.services));
        Self {
            seed,
            rng,
            setup,
            now,
            follower: leader.clone(),
            snapshot: leader.clone(),
            is_unreadable: false,
            leader,
            trouble: None,
            has_lagged: false,
            last_empty: BTreeMap::new(),
            mirror: Mirror::new(Held::default(), [], now),
            start_at: Some(now),
            queries: Vec::new(),
            watches: BTreeMap::new(),
            in_transit: Vec::new(),
            is_live: false,
            is_set_aside: false,
            services: BTreeMap::new(),
            nodes: Nodes::default(),
            dumps: 0,
            refreshes: 0,
        }
    }

    pub fn random_step(&mut self) {
        let before = self.leader.names();
        match self.rng.u8(..60) {
            0 => self.begin(Trouble::Outage, 1..20),
            1 => self.begin(Trouble::NoRights, 20..40),
            2 => self.begin(Trouble::Lag, 1..10),
            3 | 4 => self.snapshot = self.leader.clone(),
            5 => self.restore(),
            6..12 if self.setup.has_unreadable_service => self.is_unreadable = !self.is_unreadable,
            _ => self.leader.write_at_random(&mut self.rng, self.setup.services),
        }
        if self.setup.has_clients {
            self.shift_interest();
        }
        let after = self.leader.names();
        for name in before
            .keys()
            .filter(|name| !after.contains_key(*name))
            .chain(after.keys().filter(|name| !before.contains_key(*name)))
        {
            self.last_empty.insert(name.clone(), self.now);
        }
        let ticks = if self.rng.bool() { self.rng.u8(..3) } else { self.rng.u8(..40) };
        (0..ticks).for_each(|_| self.tick());
    }

    fn shift_interest(&mut self) {
        let mut names: Vec<Text> = (0..self.setup.services).map(|number| format!("s{number}").into()).collect();
        self.rng.shuffle(&mut names);
        names.truncate(self.rng.usize(1..=names.len()));
        if self.rng.u8(..4) == 0 {
            self.handle(Event::Ranked(
                names.into_iter().zip(1_u16..).map(|(name, rank)| (name, 1.0 / f32::from(rank))).collect(),
            ));
        } else {
            self.handle(Event::Woken(names.swap_remove(0)));
        }
    }

    /// Gives the service a new instance.
    pub fn add_to(&mut self, service: &str) {
        self.leader.add_to(service);
    }

    /// Gives the node of those new instances another address.
    pub fn move_node_of_added(&mut self) {
        self.leader.move_node(&"server".into(), 200);
    }

    /// Removes the service's instances. Gives the leader's reply from just before, for the test to hold back.
    pub fn remove_after_a_read(&mut self, service: &str) -> Event {
        let reply = self.answer(Query::Confirm(service.into()), self.now).unwrap();
        for instance in self.leader.service(service) {
            self.leader.deregister(instance.node.name.clone(), instance.id.clone());
        }
        self.last_empty.insert(service.into(), self.now);
        Event::Answered(reply)
    }

    pub fn has(&self, service: &str) -> bool {
        self.services.contains_key(service)
    }

    pub fn shows_all_of(&self, service: &str) -> bool {
        self.services.get(service).is_some_and(|held| held.instances == self.leader.service(service))
    }

    pub fn watched(&self) -> BTreeSet<&str> {
        let topics = self.watches.values().map(|running| &running.watch.topic);
        topics.filter_map(|topic| if let Topic::Service(name) = topic { Some(name.as_str()) } else { None }).collect()
    }

    /// Ends the watch on this service as a proxy in trouble would.
    pub fn fail_watch(&mut self, service: &str) {
        let topic = Topic::Service(service.into());
        let (_, running) = self.watches.extract_if(.., |_, running| running.watch.topic == topic).next().unwrap();
        self.report(&running.watch, [News::Failed(Fault::of(FaultKind::Interrupted, "reset"))]);
    }

    pub fn run_for(&mut self, length: Duration) {
        let end = self.now + length;
        while self.now < end {
            self.tick();
        }
    }

    /// Once nothing more happens, the mirror must be live and equal to the leader, and must then
    /// show a failure promptly.
    pub fn require_convergence(&mut self) {
        self.is_unreadable = false;
        while self.trouble.is_some() {
            self.tick();
        }
        let limit = if std::mem::take(&mut self.has_lagged) { CONVERGENCE_AFTER_LAG } else { CONVERGENCE };
        let truth: BTreeMap<Text, Instances> =
            self.leader.names().into_keys().map(|name| (name.clone(), self.leader.service(&name))).collect();
        let nodes = self.leader.nodes();
        self.run_until(limit, "equal to the leader", |this| {
            let published = this.services.iter().map(|(name, held)| (name, &held.instances));
            this.is_live && !this.is_set_aside && this.nodes == nodes && published.eq(&truth)
        });

        // After a restore, a watch that has not yet ended may be waiting for an index that is far off.
        let end = self.now + CONVERGENCE;
        self.run_until(CONVERGENCE, "at rest", |this| this.now >= end);
        let Some((service, node, id)) = self.leader.fail_at_random(&mut self.rng) else { return };
        self.run_until(FAILURE_DELAY, "showing a failure", |this| {
            let mut instances = this.services.get(&service).into_iter().flat_map(|held| &held.instances);
            instances.any(|held| held.node.name == node && held.id == id && held.checks[0].status == Status::Critical)
        });
    }

    fn run_until(&mut self, limit: Duration, goal: &str, is_reached: impl Fn(&Self) -> bool) {
        let deadline = self.now + limit;
        while !is_reached(self) {
            assert!(self.now < deadline, "seed {}: not {goal} after {limit:?}; live: {}", self.seed, self.is_live);
            (0..5).for_each(|_| self.tick());
        }
    }

    fn begin(&mut self, trouble: Trouble, seconds: std::ops::Range<u64>) {
        if self.trouble.is_some() {
            return;
        }
        self.trouble = Some((trouble, self.now + Duration::from_secs(self.rng.u64(seconds))));
        if trouble == Trouble::Lag {
            self.follower = if self.rng.bool() { self.snapshot.clone() } else { Catalog::new() };
            self.has_lagged = true;
        }
    }

    /// A restore ends every watch. Later writes go on from the old index, unless the cluster was also replaced.
    fn restore(&mut self) {
        let is_replaced = self.trouble.is_none() && self.rng.bool();
        if is_replaced {
            self.leader = self.snapshot.clone();
            self.begin(Trouble::Outage, 3..10);
        } else {
            let index = self.leader.index;
            self.leader = self.snapshot.clone();
            self.leader.index = index;
            for running in self.watches.values_mut().filter(|running| running.watch.cursor.step() == Step::Watch) {
                running.watch.cursor.advance(1);
            }
        }
        self.follower = self.leader.clone();
    }

    fn is_in(&self, trouble: Trouble) -> bool {
        self.trouble.is_some_and(|(current, _)| current == trouble)
    }

    fn tick(&mut self) {
        self.now += TICK;
        self.trouble.take_if(|(_, until)| *until <= self.now);
        let is_behind =
            self.follower.index != self.leader.index || self.follower.dump_index() != self.leader.dump_index();
        if is_behind && !self.is_in(Trouble::Lag) && self.rng.u8(..4) > 0 {
            self.follower = self.leader.clone();
        }
        self.serve_queries();
        self.serve_watches();

        if self.start_at.take_if(|at| *at <= self.now).is_some() {
            self.handle(Event::Start);
        }
        self.in_transit.sort_by_key(|(at, _)| *at);
        while self.start_at.is_none() && self.in_transit.first().is_some_and(|(at, _)| *at <= self.now) {
            let (_, event) = self.in_transit.remove(0);
            self.handle(event);
        }
        if self.mirror.deadline().is_some_and(|deadline| deadline <= self.now) {
            self.handle(Event::Timer);
        }
    }

    /// Replies take different times, and so overtake each other.
    fn arrival(&mut self) -> Instant {
        self.now + TICK * if self.rng.u8(..10) == 0 { self.rng.u32(..10) } else { 0 }
    }

    fn serve_queries(&mut self) {
        for (asked, query) in std::mem::take(&mut self.queries) {
            if self.rng.u8(..4) == 0 {
                self.queries.push((asked, query));
                continue;
            }
            let is_dump = matches!(query, Query::Dump(..));
            self.dumps += usize::from(is_dump);
            self.refreshes += usize::from(matches!(query, Query::Refresh(_)));
            let event = self.answer(query, asked).map_or_else(Event::Failed, Event::Answered);
            let arrival = self.arrival() + self.setup.dump_time * is_dump.into();
            self.in_transit.push((arrival, event));
        }
    }

    fn answer(&self, query: Query, asked: Instant) -> Result<Answer, Fault> {
        if self.is_in(Trouble::Outage) {
            return Err(Fault::of(FaultKind::Unreachable, "down"));
        }
        let sees_servers = !self.is_in(Trouble::NoRights);
        Ok(match query {
            Query::Cluster => {
                Answer::Cluster(Cluster { datacenters: vec!["dc1".into()], sees_servers, has_namespace: false })
            }
            Query::Heartbeat => Answer::Heartbeat { sees_servers },
            Query::Lists(mode) => {
                Answer::Lists(Lists { names: self.names(mode, asked), nodes: self.nodes(mode, asked) })
            }
            Query::Dump(_, _, mode) => Answer::Dump((self.setup.has_dump && sees_servers).then(|| {
                let server = self.server(mode);
                let services = server.names().into_keys().map(|name| (name.clone(), server.service(&name))).collect();
                let index = server.dump_index() + if self.setup.has_peers { 5 } else { 0 };
                Read {
                    value: Dump { services, last_modified: server.last_modified() },
                    stamp: stamp(index, mode, asked),
                }
            })),
            Query::Scan(name, mode) => Answer::Scan(name.clone(), self.service(&name, mode, asked)),
            Query::Reread(name) => Answer::Service(name.clone(), self.service(&name, Mode::Stale, asked)),
            Query::Refresh(name) => Answer::Refresh(name.clone(), self.service(&name, Mode::Stale, asked)),
            Query::Confirm(_) | Query::Rights if !sees_servers => return Err(Fault::of(FaultKind::Denied, "hidden")),
            Query::Confirm(name) => Answer::Service(name.clone(), self.service(&name, Mode::Consistent, asked)),
            Query::Rights => Answer::Rights,
            Query::Streaming => Answer::Streaming(self.setup.agent == Agent::Stalls),
        })
    }

    fn serve_watches(&mut self) {
        let mut watches = std::mem::take(&mut self.watches);
        watches.retain(|_, running| running.asked > self.now || self.serve_watch(running));
        self.watches = watches;
    }

    /// Gives whether the watch goes on.
    fn serve_watch(&mut self, RunningWatch { watch, asked }: &mut RunningWatch) -> bool {
        if self.is_in(Trouble::Outage) {
            self.report(watch, [News::Failed(Fault::of(FaultKind::Unreachable, "down"))]);
            return false;
        }
        let is_blocking = watch.cursor.step() == Step::Watch;
        if self.setup.agent == Agent::Interrupts && is_blocking && self.rng.u16(..200) == 0 {
            let how = if self.rng.bool() { Interruption::CutOff } else { Interruption::Refused };
            self.report(watch, [News::Interrupted(how)]);
            return false;
        }
        let is_stalled = self.setup.agent == Agent::Stalls && is_blocking && matches!(watch.topic, Topic::Service(_));
        let index = if is_stalled { watch.cursor.index() } else { self.follower.index_of(&watch.topic) };
        if index <= watch.cursor.index() && self.now < *asked + watch.wait {
            return true;
        }
        let progress = watch.cursor.advance(index);
        if progress == Progress::WaitEnded {
            *asked = self.now;
            return true;
        }
        let news = match &watch.topic {
            Topic::Names => News::Names(self.names(Mode::Stale, *asked)),
            Topic::Nodes => News::Nodes(self.nodes(Mode::Stale, *asked)),
            Topic::Failing(_) if self.is_in(Trouble::NoRights) => News::Failing(FailingList::default()),
            Topic::Failing(checks) => News::Failing(self.follower.failing(checks.status)),
            Topic::Service(name) => self.service(name, Mode::Stale, *asked).map_or_else(News::Failed, News::Service),
        };
        let has_failed = matches!(news, News::Failed(_));
        let has_gone_back = progress == Progress::WentBack && !matches!(watch.topic, Topic::Service(_));
        *asked = self.report(watch, has_gone_back.then_some(News::WentBack).into_iter().chain([news]));
        !has_failed
    }

    fn report(&mut self, watch: &Watch, news: impl IntoIterator<Item = News>) -> Instant {
        let arrived = self.arrival();
        let report = |news| (arrived, Event::Watch(Report { id: watch.id, topic: watch.topic.clone(), arrived, news }));
        self.in_transit.extend(news.into_iter().map(report));
        arrived
    }

    fn server(&self, mode: Mode) -> &Catalog {
        if mode == Mode::Consistent { &self.leader } else { &self.follower }
    }

    fn read<T: Default>(&self, topic: &Topic, mode: Mode, asked: Instant, value: impl Fn(&Catalog) -> T) -> Read<T> {
        let server = self.server(mode);
        let value = if self.is_in(Trouble::NoRights) { T::default() } else { value(server) };
        Read { value, stamp: stamp(server.index_of(topic), mode, asked) }
    }

    fn names(&self, mode: Mode, asked: Instant) -> Read<Names> {
        self.read(&Topic::Names, mode, asked, Catalog::names)
    }

    fn nodes(&self, mode: Mode, asked: Instant) -> Read<NodeList> {
        self.read(&Topic::Nodes, mode, asked, |server| NodeList { nodes: server.nodes(), datacenter: None })
    }

    fn service(&self, name: &Text, mode: Mode, asked: Instant) -> Result<Read<Instances>, Fault> {
        if self.is_unreadable && name == UNREADABLE && !self.server(mode).service(name).is_empty() {
            return Err(Fault::of(FaultKind::TooLarge, "too large"));
        }
        Ok(self.read(&Topic::Service(name.clone()), mode, asked, |server| server.service(name)))
    }

    pub fn handle(&mut self, event: Event) {
        let watched = self.watches.values().filter(|running| matches!(running.watch.topic, Topic::Service(_))).count();
        let watch_capacity = self.setup.watch_capacity;
        let spare_permits = watch_capacity.checked_sub(watched).expect("more watches than permits");
        for action in self.mirror.handle(
            event,
            Conditions {
                now: self.now,
                watch_capacity,
                watch_share: watch_capacity,
                spare_permits,
                start_interval: TICK / 4,
            },
        ) {
            match action {
                Action::Ask(query) => self.queries.push((self.now, query)),
                Action::Watch(watch) => {
                    self.watches.insert(watch.id, RunningWatch { asked: self.now + watch.delay, watch });
                }
                Action::Unwatch(id) => drop(self.watches.remove(&id)),
                Action::Synced { changes, .. } => {
                    self.is_live = true;
                    self.publish(changes);
                }
                Action::Publish(changes) => self.publish(changes),
                Action::Note(_) => {}
                Action::Stop(stop) => {
                    let is_harmed = matches!(&stop, Stop::Fault(fault) if fault.kind() == FaultKind::TooLarge);
                    assert!(!is_harmed, "seed {}: one service stopped the mirror", self.seed);
                    self.is_live &= matches!(stop, Stop::Resync);
                    self.start_at = Some(self.now + TICK * if self.is_live { 0 } else { self.rng.u32(..20) });
                    self.queries.clear();
                    self.in_transit.retain(|(_, event)| matches!(event, Event::Watch(_)));
                }
            }
        }
    }

    fn publish(&mut self, changes: Changes) {
        for ServiceChange { name, registration, fault } in changes.services {
            if name == UNREADABLE {
                self.is_set_aside = fault.is_some();
            }
            if fault.is_some() && registration.is_none() {
                continue;
            }
            let Some(registration) = registration else {
                let was_empty_lately = self.last_empty.get(&name).is_some_and(|at| self.now - *at < LONGEST_TRANSIT);
                assert!(
                    was_empty_lately || self.leader.service(&name).is_empty(),
                    "seed {}: {name} was emptied",
                    self.seed
                );
                self.services.remove(&name);
                continue;
            };
            assert!(!registration.instances.is_empty());
            self.services.insert(name, registration);
        }
        for (name, node) in changes.nodes {
            match node {
                Some(node) => self.nodes.insert(name, node),
                None => self.nodes.remove(&name),
            };
        }
    }
}

fn stamp(index: u64, mode: Mode, asked: Instant) -> Stamp {
    Stamp { index, asked, is_consistent: mode == Mode::Consistent, is_streamed: false, translates: false }
}
