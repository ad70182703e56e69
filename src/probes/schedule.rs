//! Which probes to start, within the bounds on their rate and number. It does no I/O and has no clock.

use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use tokio::time::Instant;

use super::service::{Contact, Probe, Probed, Turn};
use super::stats::Counts;
use crate::catalog::{Changed, Observation, PartId, ServiceId, Standing};
use crate::lookup::{Judged, Snapshot, policy};
use crate::source::Pacer;
use crate::usage;

pub const TICK: Duration = Duration::from_millis(50);
/// That is 500 a second.
const STARTS_PER_TICK: usize = 25;
/// Of those, the names in use leave this many to the others.
const LEFT_TO_UNUSED: usize = 5;
const IN_USE_FOR: Duration = Duration::from_mins(10);
/// The log takes a burst of 30 lines, and then one a second.
const LOG_LINE_PRICE: Duration = Duration::from_secs(1);
const LOG_BURST: Duration = Duration::from_secs(30);

pub struct Schedule {
    services: HashMap<ServiceId, Probed>,
    /// The services whose results the catalog does not have yet.
    unsent: HashSet<ServiceId>,
    /// By service, how many instances fail, as of the last observations.
    failing: HashMap<ServiceId, usize>,
    /// Of the snapshot that was last followed.
    structure_index: u64,
    most_running: usize,
    running: usize,
    running_unused: usize,
    turns: u64,
    log: Pacer,
}

impl Schedule {
    pub fn new(most_running: usize) -> Self {
        Self {
            services: HashMap::default(),
            unsent: HashSet::default(),
            failing: HashMap::default(),
            structure_index: 0,
            most_running,
            running: 0,
            running_unused: 0,
            turns: 0,
            log: Pacer::new(LOG_BURST),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.services.is_empty()
    }

    /// `changed` is `None` if anything may have.
    pub fn follow(&mut self, snapshot: &Snapshot, changed: Option<Changed>, now: Instant) {
        // A part that goes stale changes none of its services.
        let is_same_structure =
            std::mem::replace(&mut self.structure_index, snapshot.structure_index) == snapshot.structure_index;
        let ids: Vec<ServiceId> = match changed {
            _ if !snapshot.rules.has_probes() => self.services.keys().cloned().collect(),
            Some(changed) if is_same_structure => changed.services.into_iter().collect(),
            _ => {
                let wanted = snapshot.services().filter(|judged| stale_parts_if_probed(snapshot, judged).is_some());
                wanted.map(|judged| &*judged.service.id).chain(self.services.keys()).cloned().collect()
            }
        };
        ids.into_iter().for_each(|id| self.follow_service(snapshot, id, now));
    }

    fn follow_service(&mut self, snapshot: &Snapshot, id: ServiceId, now: Instant) {
        let judged = snapshot.service(&id).filter(|judged| *judged.service.id == id);
        let Some((judged, stale_parts)) = judged.and_then(|one| Some((one, stale_parts_if_probed(snapshot, one)?)))
        else {
            if self.services.remove(&id).is_some_and(|probed| !probed.results().is_empty()) {
                self.unsent.insert(id);
            }
            return;
        };
        let is_known = |probed: &Probed| Arc::ptr_eq(&probed.judged, judged) && probed.stale_parts == stale_parts;
        if self.services.get(&id).is_some_and(is_known) {
            return;
        }
        let probed = self.services.entry(id.clone()).or_insert_with(|| Probed::new(Arc::clone(judged)));
        if probed.update(judged, stale_parts, now) {
            self.unsent.insert(id);
        }
    }

    /// The probes of one tick, those of names in use first. Services take turns, so that a large one
    /// cannot starve the others.
    pub fn start(&mut self, now: Instant) -> Vec<Probe> {
        let (mut in_use, mut unused) = (Vec::new(), Vec::new());
        for probed in self.services.values_mut() {
            if usage::is_used_since(&probed.judged, &mut probed.asks_seen) {
                probed.used_at = Some(now);
            }
            if probed.is_due(now) {
                let is_in_use = probed.used_at.is_some_and(|at| now - at < IN_USE_FOR);
                if is_in_use { &mut in_use } else { &mut unused }.push(probed);
            }
        }
        let budget = STARTS_PER_TICK.min(self.most_running - self.running);
        // Instances that never answer hold a socket until the timeout, so unused ones get only half.
        let room_for_unused = self.most_running.div_ceil(2).saturating_sub(self.running_unused);
        let left_to_unused = LEFT_TO_UNUSED.min(unused.len()).min(room_for_unused).min(budget / 2);

        let mut probes = take_turns(in_use, budget - left_to_unused, true, &mut self.turns, now);
        let of_unused = take_turns(unused, room_for_unused.min(budget - probes.len()), false, &mut self.turns, now);
        self.running += probes.len() + of_unused.len();
        self.running_unused += of_unused.len();
        probes.extend(of_unused);
        probes
    }

    pub fn finish(&mut self, probe: Probe, contact: Contact, now: Instant) {
        self.running -= 1;
        self.running_unused -= usize::from(!probe.is_in_use);
        let Some(turn) = self.services.get_mut(&probe.service).and_then(|probed| probed.finish(&probe, contact)) else {
            return;
        };
        self.unsent.insert(ServiceId::clone(&probe.service));
        if self.log.book(now, LOG_LINE_PRICE, Duration::ZERO).is_some() {
            let (service, address, port) = (&probe.service.name, probe.address.to_string(), probe.port);
            match turn {
                Turn::TakenOut(cause) => tracing::warn!(?service, ?address, port, ?cause, "an instance fails probes"),
                Turn::BroughtBack => tracing::info!(?service, ?address, port, "an instance passes probes again"),
            }
        }
    }

    /// The results that have changed since the last call.
    pub fn take_observations(&mut self) -> Vec<Observation> {
        let observation = |id: ServiceId| {
            let probed = self.services.get(&id);
            match probed.map_or(0, Probed::failing_count) {
                0 => self.failing.remove(&id),
                count => self.failing.insert(id.clone(), count),
            };
            Observation::Probes(id, probed.map(Probed::results).unwrap_or_default())
        };
        self.unsent.drain().map(observation).collect()
    }

    pub fn counts(&self) -> Counts {
        Counts { probed: self.services.values().map(Probed::len).sum(), failing: self.failing.values().sum() }
    }
}

/// The stale parts that know a service. `None` if its policy wants no probes now.
fn stale_parts_if_probed(snapshot: &Snapshot, judged: &Judged) -> Option<Vec<PartId>> {
    match judged.policy.probe {
        policy::Probe::Always => Some(Vec::new()),
        policy::Probe::Stale if !snapshot.is_all_live => {
            let is_stale = |id: &PartId| snapshot.part(*id).is_some_and(|(_, part)| part.standing == Standing::Stale);
            let stale: Vec<_> = judged.service.accounts.iter().map(|account| account.part).filter(is_stale).collect();
            (!stale.is_empty()).then_some(stale)
        }
        policy::Probe::Stale | policy::Probe::Never => None,
    }
}

/// Starts up to `budget` probes, one for each service in turn, beginning with those that have waited longest.
fn take_turns(
    mut services: Vec<&mut Probed>,
    budget: usize,
    is_in_use: bool,
    turns: &mut u64,
    now: Instant,
) -> Vec<Probe> {
    if services.len() > budget {
        services.select_nth_unstable_by_key(budget, |probed| probed.last_turn);
        services.truncate(budget);
    }
    let mut probes = Vec::new();
    while probes.len() < budget && !services.is_empty() {
        services.retain_mut(|probed| {
            let Some(probe) = (probes.len() < budget).then(|| probed.start_one(is_in_use, now)).flatten() else {
                return false;
            };
            *turns += 1;
            probed.last_turn = *turns;
            probes.push(probe);
            true
        });
    }
    probes
}
