//! What happens in one step.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;

use super::checks::Asked;
use super::follower::Follower;
use super::gateway::{Gateway, policy};
use super::keyway::Keyway;
use super::world::{Registered, Registry, SERVICES, SLOTS, World};

const EVENTS_SHOWN: usize = 40;

pub struct Simulation {
    pub world: Arc<Mutex<World>>,
    pub gateway: Gateway,
    /// The first follows the gateway, and the second follows the first.
    pub followers: [Follower; 2],
    /// Whether every reply and line has been delivered.
    pub is_settled: bool,
    /// For each keyway, what it last answered.
    pub asked: [Asked; 3],
    random: Rng,
    events: VecDeque<String>,
}

impl Simulation {
    pub async fn start(seed: u64) -> Self {
        let world = Arc::new(Mutex::new(World::new()));
        let (gateway, followers) = (
            Gateway::start(Arc::clone(&world)).await,
            [Follower::start(policy(0)).await, Follower::start(policy(0)).await],
        );
        Self {
            world,
            gateway,
            followers,
            is_settled: false,
            asked: Default::default(),
            random: Rng::with_seed(seed),
            events: VecDeque::new(),
        }
    }

    /// The gateway is tier 0.
    pub fn keyway(&self, tier: usize) -> &Keyway {
        if tier == 0 { &self.gateway.keyway } else { &self.followers[tier - 1].keyway }
    }

    /// The last events, and how each keyway stands.
    pub fn describe(&self) -> String {
        let mut lines = Vec::from_iter(self.events.iter().cloned());
        for tier in 0..self.asked.len() {
            for (source, part) in self.keyway(tier).directory.catalog.load().parts() {
                let (name, services) =
                    (source.name(), Vec::from_iter(part.contents.services.keys().map(|id| &id.name)));
                lines.push(format!(
                    "tier {tier}: {name} {}: {:?} for {:?}, {services:?}",
                    part.name,
                    part.standing,
                    part.age()
                ));
            }
        }
        lines.join("\n")
    }

    pub async fn step(&mut self) {
        self.is_settled = false;
        let event = match self.random.u8(..100) {
            0..26 => self.change_an_instance(),
            26..37 => self.switch_a_registry(),
            37..57 => format!("a reply arrives: {}", self.gateway.deliver_one(&mut self.random).await),
            57..73 => self.deliver_lines().await,
            73..77 => self.switch_a_link().await,
            77..84 => self.let_time_pass().await,
            84..87 => self.restart().await,
            87..89 => self.reload().await,
            _ => self.settle().await,
        };
        self.events.push_back(event);
        self.events.drain(..self.events.len().saturating_sub(EVENTS_SHOWN));
    }

    /// Registers, changes or removes one.
    fn change_an_instance(&mut self) -> String {
        let random = &mut self.random;
        let (registry, service, slot) =
            (random.choice(Registry::ALL).unwrap(), random.usize(..SERVICES.len()), random.usize(..SLOTS));
        let new = random.bool().then(|| Registered {
            is_primary: random.bool(),
            is_v1: random.bool(),
            is_passing: random.u8(..4) > 0,
        });
        let mut world = self.world.lock().unwrap();
        let mut version = *world.truth(registry);
        version[service][slot] = new;
        world.set(registry, version);
        drop(world);
        self.gateway.notice(registry, service);
        format!("{registry:?} {} {slot} becomes {new:?}", SERVICES[service])
    }

    /// Registries come back more readily than they go, so that all are up now and then.
    fn switch_a_registry(&mut self) -> String {
        let (registry, is_up) = (self.random.choice(Registry::ALL).unwrap(), self.random.u8(..10) < 7);
        if self.world.lock().unwrap().is_up(registry) != is_up {
            self.world.lock().unwrap().set_up(registry, is_up);
            self.gateway.resync(registry);
        }
        format!("{registry:?} is up: {is_up}")
    }

    async fn deliver_lines(&mut self) -> String {
        let (follower, count) = (self.random.usize(..2), self.random.usize(1..20));
        let above = Arc::clone(&self.keyway(follower).http);
        self.followers[follower].receive(&above, count).await;
        format!("tier {} reads up to {count} lines", follower + 1)
    }

    async fn switch_a_link(&mut self) -> String {
        let (follower, is_cut_off) = (self.random.usize(..2), self.random.u8(..4) == 0);
        self.followers[follower].is_cut_off = is_cut_off;
        self.followers[follower].disconnect().await;
        format!("the link of tier {} breaks, and stays cut: {is_cut_off}", follower + 1)
    }

    async fn let_time_pass(&mut self) -> String {
        let seconds = self.random.choice([1, 70, 400]).unwrap();
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        format!("{seconds} s pass")
    }

    async fn restart(&mut self) -> String {
        let (tier, keeps_state) = (self.random.usize(..3), self.random.bool());
        match tier {
            0 => self.gateway.restart(keeps_state).await,
            _ => self.followers[tier - 1].restart(keeps_state).await,
        }
        if let Some(below) = self.followers.get_mut(tier) {
            below.disconnect().await;
        }
        if tier == 0 && !keeps_state {
            self.world.lock().unwrap().allow_empty(Registry::Cluster);
        }
        self.asked = Default::default();
        format!("tier {tier} restarts, with its state file: {keeps_state}")
    }

    async fn reload(&mut self) -> String {
        self.gateway.reload(&mut self.random).await;
        let settings = &self.gateway.keyway.settings;
        let order: Vec<_> = settings.sources.iter().map(|source| &source.identity.reads).collect();
        format!("the gateway reloads: {order:?}, datacenter {:?}", settings.datacenter)
    }

    /// Delivers everything, and saves every state file.
    async fn settle(&mut self) -> String {
        while self.gateway.deliver_one(&mut self.random).await {}
        for follower in 0..self.followers.len() {
            let above = Arc::clone(&self.keyway(follower).http);
            // The first turn may end with a connection that the gateway has cut off meanwhile, and the
            // last one brings a heartbeat with current ages.
            for _ in 0..2 {
                self.followers[follower].receive(&above, usize::MAX).await;
                tokio::time::sleep(Duration::from_millis(1100)).await;
            }
            self.followers[follower].receive(&above, usize::MAX).await;
        }
        self.gateway.keyway.save();
        self.followers.iter_mut().for_each(|follower| follower.keyway.save());

        let mut world = self.world.lock().unwrap();
        for registry in Registry::ALL {
            if world.is_reachable(registry) && self.followers.iter().all(Follower::is_connected) {
                world.forget_older(registry);
            }
        }
        self.is_settled = true;
        "everything is delivered".to_owned()
    }
}
