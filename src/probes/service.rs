//! The probes of one service: whom to try, when, and what has been found.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use tokio::time::Instant;

use crate::catalog::{Address, PartId, Place, ProbeResult, ProbeResults, ServiceId, Text};
use crate::lookup::{Endpoint, Judged, policy};

const SHORTEST_TIMEOUT: Duration = Duration::from_millis(250);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(2);
/// Keeps sums of times far from overflowing, whatever a service declares.
const LONGEST_INTERVAL: Duration = Duration::from_hours(24);

/// One connection to make.
pub struct Probe {
    pub address: Address,
    pub port: u16,
    pub timeout: Duration,
    pub(super) service: Arc<ServiceId>,
    pub(super) is_in_use: bool,
    place: Place,
    started: Instant,
}

pub enum Contact {
    Made,
    /// With the cause.
    Failed(Text),
    /// keyway lacked a descriptor or could not resolve a name, which says nothing of the instance.
    NotTried,
}

pub(super) struct Probed {
    pub judged: Arc<Judged>,
    /// Those among the parts that know the service.
    pub stale_parts: Vec<PartId>,
    pub used_at: Option<Instant>,
    pub asks_seen: u64,
    /// When it last had a probe started, for taking turns.
    pub last_turn: u64,
    targets: HashMap<Place, Target>,
    /// The targets that are not being tried just now, the first due first.
    waiting: VecDeque<(Instant, Place)>,
    /// Likewise those that have failed once. They go first, so a long round does not delay the verdict.
    suspects: VecDeque<(Instant, Place)>,
}

struct Target {
    address: Address,
    port: u16,
    state: State,
    is_running: bool,
    gateway: GatewaysWord,
}

/// A follower that probes may reach an instance that its gateway could not.
#[derive(Clone, Copy, PartialEq)]
enum GatewaysWord {
    None,
    Failing,
    Overruled,
}

#[derive(Clone, PartialEq)]
enum State {
    Untried,
    Reached,
    FailedOnce,
    Failing(Text),
}

/// What one result changed.
#[derive(PartialEq)]
pub(super) enum Turn {
    TakenOut(Text),
    BroughtBack,
}

impl Probed {
    pub fn new(judged: Arc<Judged>) -> Self {
        let (targets, waiting, suspects) = Default::default();
        Self { judged, stale_parts: Vec::new(), used_at: None, asks_seen: 0, last_turn: 0, targets, waiting, suspects }
    }

    /// Takes a new version of the service. Returns whether that has changed the results.
    pub fn update(&mut self, judged: &Arc<Judged>, stale_parts: Vec<PartId>, now: Instant) -> bool {
        let results_before = self.results();
        let has_new_interval = judged.policy.probe_interval != self.judged.policy.probe_interval;
        let mut known = std::mem::take(&mut self.targets);
        for (place, address, endpoint) in wanted(judged, &stale_parts) {
            if self.targets.contains_key(&place) {
                continue;
            }
            let mut target = known.remove(&place).unwrap_or_else(|| {
                self.waiting.push_front((now, place.clone()));
                Target {
                    address: address.clone(),
                    port: 0,
                    state: State::Untried,
                    is_running: false,
                    gateway: GatewaysWord::None,
                }
            });
            (target.address, target.port) = (address, endpoint.port);
            if endpoint.fails_probes
                && target.gateway == GatewaysWord::None
                && !matches!(target.state, State::Failing(_))
            {
                target.gateway = GatewaysWord::Failing;
            }
            self.targets.insert(place, target);
        }
        for queue in [&mut self.waiting, &mut self.suspects] {
            queue.retain(|(_, place)| self.targets.contains_key(place));
            queue.iter_mut().filter(|_| has_new_interval).for_each(|(due, _)| *due = now);
            queue.make_contiguous().sort_by_key(|(due, _)| *due);
        }
        (self.judged, self.stale_parts) = (Arc::clone(judged), stale_parts);
        self.results() != results_before
    }

    pub fn is_due(&self, now: Instant) -> bool {
        [&self.suspects, &self.waiting].into_iter().any(|queue| queue.front().is_some_and(|(due, _)| *due <= now))
    }

    pub fn start_one(&mut self, is_in_use: bool, now: Instant) -> Option<Probe> {
        let is_due = |(due, _): &mut (Instant, Place)| *due <= now;
        let (_, place) = self.suspects.pop_front_if(is_due).or_else(|| self.waiting.pop_front_if(is_due))?;
        let timeout = (self.interval() / 3).clamp(SHORTEST_TIMEOUT, LONGEST_TIMEOUT);
        let target = self.targets.get_mut(&place)?;
        target.is_running = true;
        let (address, port, service) = (target.address.clone(), target.port, Arc::clone(&self.judged.service.id));
        Some(Probe { address, port, timeout, service, is_in_use, place, started: now })
    }

    /// Two failures in a row take an instance out, and one success brings it back.
    pub fn finish(&mut self, probe: &Probe, contact: Contact) -> Option<Turn> {
        let interval = self.interval();
        let target = self.targets.get_mut(&probe.place).filter(|target| target.is_running)?;
        let (state, turn) = match (contact, &target.state) {
            (Contact::NotTried, same) | (Contact::Failed(_), same @ State::Failing(_)) => (same.clone(), None),
            (Contact::Made, State::Failing(_)) => (State::Reached, Some(Turn::BroughtBack)),
            (Contact::Made, _) => (State::Reached, None),
            (Contact::Failed(cause), State::FailedOnce) => (State::Failing(cause.clone()), Some(Turn::TakenOut(cause))),
            (Contact::Failed(_), State::Untried | State::Reached) => (State::FailedOnce, None),
        };
        let overrules_gateway = state == State::Reached && target.gateway == GatewaysWord::Failing;
        if overrules_gateway {
            target.gateway = GatewaysWord::Overruled;
        }
        // The second try comes sooner, so that a dead instance is out within two intervals.
        let (queue, pause) = match state {
            State::FailedOnce => (&mut self.suspects, interval / 2),
            _ => (&mut self.waiting, interval),
        };
        let due = probe.started + pause;
        queue.insert(queue.partition_point(|(other, _)| *other <= due), (due, probe.place.clone()));
        (target.state, target.is_running) = (state, false);
        turn.or(overrules_gateway.then_some(Turn::BroughtBack))
    }

    pub fn results(&self) -> ProbeResults {
        let result = |target: &Target| match &target.state {
            State::Failing(cause) => Some(ProbeResult::Failing(cause.clone())),
            _ => (target.gateway == GatewaysWord::Overruled).then_some(ProbeResult::Reached),
        };
        self.targets.iter().filter_map(|(place, target)| Some((place.clone(), result(target)?))).collect()
    }

    pub fn failing_count(&self) -> usize {
        self.targets.values().filter(|target| matches!(target.state, State::Failing(_))).count()
    }

    pub fn len(&self) -> usize {
        self.targets.len()
    }

    fn interval(&self) -> Duration {
        self.judged.policy.probe_interval.min(LONGEST_INTERVAL)
    }
}

/// The instances that the policy wants probed. One that its registry calls failing is out anyway.
fn wanted<'a>(judged: &'a Judged, stale_parts: &[PartId]) -> impl Iterator<Item = (Place, Address, &'a Endpoint)> {
    let live_accounts = judged.service.accounts.iter().filter(|account| !stale_parts.contains(&account.part));
    let vouched_for: HashSet<Place> = match judged.policy.probe {
        policy::Probe::Stale => {
            live_accounts.flat_map(|one| &one.registration.instances).map(|one| one.place()).collect()
        }
        policy::Probe::Always | policy::Probe::Never => HashSet::default(),
    };
    let candidates = judged.endpoints.iter().filter(|one| one.port != 0 && one.passes_checks(judged.policy.health));
    let placed = candidates.filter_map(|one| Some((one.instance.place(), one.address()?, &**one)));
    placed.filter(move |(place, ..)| !vouched_for.contains(place))
}
