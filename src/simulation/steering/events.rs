//! What happens in one step, to the model and to the keyways alike.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use tokio::time::{Instant, sleep, sleep_until};

use super::model::{HOLD_REMOVALS, POLICY, SLOTS, Slot, address_of, slot_of, tag_of};
use crate::catalog::{Address, Backlog, Drained, InstanceFilter, Observation, ServiceId, SourceSpec, Status, Update};
use crate::lookup::{Catalog, Judged, fixture};
use crate::probes::{Contact, Schedule, TICK};
use crate::simulation::follower::Follower;
use crate::simulation::keyway::{Keyway, Settings};

const SOURCE: &str = "registry";
/// Two probe intervals.
const WHILE: Duration = Duration::from_secs(10);
/// A loss is judged against the second before it, so every step takes a little longer than that.
const STEP: Duration = Duration::from_millis(1100);
const EVENTS_SHOWN: usize = 30;

pub struct Simulation {
    pub slots: [Slot; SLOTS],
    pub gateway: Keyway,
    pub follower: Follower,
    schedule: Schedule,
    backlog: Backlog<Judged>,
    is_registry_up: bool,
    is_cut_off: bool,
    /// When `hold_removals` lets go.
    hold_ends: Option<Instant>,
    random: Rng,
    events: VecDeque<String>,
}

impl Simulation {
    pub async fn start(seed: u64) -> Self {
        let source = SourceSpec { hold_removals: HOLD_REMOVALS, ..fixture::layout(&[SOURCE], "").sources.remove(0) };
        let gateway =
            Keyway::start(Settings { sources: vec![source], datacenter: None, policy: POLICY.into() }, None).await;
        let mut simulation = Self {
            slots: Default::default(),
            backlog: gateway.directory.catalog.backlog(),
            gateway,
            follower: Follower::start(POLICY.into()).await,
            schedule: Schedule::new(64),
            is_registry_up: true,
            is_cut_off: false,
            hold_ends: None,
            random: Rng::with_seed(seed),
            events: VecDeque::new(),
        };
        simulation.report().await;
        simulation.deliver().await;
        simulation
    }

    pub fn describe(&self) -> String {
        let slots = self.slots.iter().enumerate().map(|(number, slot)| format!("{number}: {slot:?}"));
        Vec::from_iter(self.events.iter().cloned().chain(slots)).join("\n")
    }

    pub async fn step(&mut self) {
        let slot = self.random.usize(..SLOTS);
        let event = match self.random.u8(..100) {
            0..40 => self.register(slot).await,
            40..52 => {
                self.slots[slot].is_dead = self.random.u8(..3) == 0;
                format!("{slot} is dead: {}", self.slots[slot].is_dead)
            }
            52..55 => {
                self.is_cut_off = self.random.u8(..3) == 0;
                format!("the gateway is cut off from all backends: {}", self.is_cut_off)
            }
            55..65 => self.drain(slot).await,
            65..73 => self.switch_registry().await,
            73..75 => self.empty_registry().await,
            _ => self.probe_for_a_while().await,
        };
        self.events.push_back(event);
        self.events.drain(..self.events.len().saturating_sub(EVENTS_SHOWN));
        sleep(STEP).await;
        self.end_hold_if_due().await;
        self.deliver().await;
    }

    fn catalog(&self) -> &Catalog {
        &self.gateway.directory.catalog
    }

    async fn register(&mut self, slot: usize) -> String {
        self.slots[slot].registered = (self.random.u8(..8) > 0).then(|| self.random.u8(..5) > 0);
        self.report().await;
        format!("{slot} registers as {:?}", self.slots[slot].registered)
    }

    async fn drain(&mut self, slot: usize) -> String {
        self.slots[slot].is_drained = self.random.u8(..5) == 0;
        let drained = (0..SLOTS).filter(|slot| self.slots[*slot].is_drained).map(|slot| Drained {
            service: ServiceId::new(None, "default", "web"),
            instances: InstanceFilter::new(&address_of(slot).to_string()),
            output: String::new(),
        });
        self.catalog().observe(vec![Observation::Drains(drained.collect())]).await;
        self.deliver().await;
        format!("{slot} is drained: {}", self.slots[slot].is_drained)
    }

    async fn switch_registry(&mut self) -> String {
        self.is_registry_up = self.random.bool();
        self.report().await;
        format!("the registry is up: {}", self.is_registry_up)
    }

    async fn empty_registry(&mut self) -> String {
        self.slots.iter_mut().for_each(|slot| slot.registered = None);
        self.report().await;
        "the registry loses everything".to_owned()
    }

    /// Tells the gateway what the registry holds, or that it is down.
    async fn report(&mut self) {
        if !self.is_registry_up {
            return self.catalog().sink(SOURCE).publish([Update::Fault("down".into())]).await;
        }
        let instances = self.slots.iter().enumerate().filter_map(|(number, slot)| {
            let status = if slot.registered? { Status::Passing } else { Status::Critical };
            Some(
                fixture::at("web", &address_of(number).to_string(), 80)
                    .tagged(&[tag_of(number)])
                    .checked("check", status),
            )
        });
        let (before, started) = (self.slots, Instant::now());
        self.catalog().sink(SOURCE).publish([Update::Reset(fixture::contents(None, instances))]).await;

        let had = self.slots.iter().filter(|slot| slot.heard.is_some()).count();
        let has = self.slots.iter().filter(|slot| slot.registered.is_some()).count();
        let is_mass_removal = has * 2 < had && had - has >= 3;
        self.hold_ends = is_mass_removal.then(|| started + HOLD_REMOVALS).or(self.hold_ends);
        for slot in &mut self.slots {
            let held = if is_mass_removal { slot.known() } else { slot.held };
            (slot.heard, slot.held) = (slot.registered, held.filter(|_| slot.registered.is_none()));
            slot.fails_probes &= slot.held.is_some();
        }
        self.follow().await;
        self.deliver().await;
        self.note_recoveries(&before, started);
    }

    /// Waits out a hold that is about to end, so that no check or event falls near its end. That is
    /// up to a second later than the model's, since it counts from the last change in the second of the loss.
    async fn end_hold_if_due(&mut self) {
        if let Some(ends) = self.hold_ends.take_if(|ends| *ends <= Instant::now() + STEP) {
            sleep_until(ends + STEP).await;
            for slot in self.slots.iter_mut().filter(|slot| slot.held.is_some()) {
                (slot.held, slot.fails_probes, slot.recovered) = (None, false, None);
            }
            self.follow().await;
        }
    }

    /// The follower reads all along, so that it sees each recovery when the gateway does.
    async fn probe_for_a_while(&mut self) -> String {
        let (before, started) = (self.slots, Instant::now());
        while started.elapsed() < WHILE {
            for probe in self.schedule.start(Instant::now()) {
                let Address::Ip(std::net::IpAddr::V4(address)) = probe.address else { unreachable!() };
                let is_reached = !self.is_cut_off && !self.slots[slot_of(address)].is_dead;
                let contact = if is_reached { Contact::Made } else { Contact::Failed("refused".into()) };
                self.schedule.finish(probe, contact, Instant::now());
            }
            if self.follow().await {
                self.deliver().await;
            }
            sleep(TICK * 5).await;
        }
        for slot in &mut self.slots {
            let is_probed = slot.known() == Some(true) && (!self.is_registry_up || slot.held.is_some());
            slot.fails_probes = is_probed && (slot.is_dead || self.is_cut_off);
        }
        self.note_recoveries(&before, started);
        "two probe intervals pass".to_owned()
    }

    /// Returns whether the probes had something new to say.
    async fn follow(&mut self) -> bool {
        let (snapshot, changed) = self.backlog.take();
        self.schedule.follow(&snapshot, changed, Instant::now());
        let observations = self.schedule.take_observations();
        let has_news = !observations.is_empty();
        if has_news {
            self.catalog().observe(observations).await;
        }
        has_news
    }

    async fn deliver(&mut self) {
        self.follower.receive(&Arc::clone(&self.gateway.http), usize::MAX).await;
    }

    fn note_recoveries(&mut self, before: &[Slot], started: Instant) {
        for (slot, before) in self.slots.iter_mut().zip(before) {
            if slot.known().is_none() || slot.is_failing() {
                slot.recovered = None;
            } else if before.is_failing() && !before.is_drained {
                slot.recovered = Some((started, Instant::now()));
            }
        }
    }
}
