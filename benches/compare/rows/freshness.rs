//! The delay from the start of a write to Consul until a client sees it.

use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use crate::fleet;
use crate::lab::Lab;
use crate::machine::{peak_megabytes, resident_megabytes, settle};
use crate::report::{Finding, Target, rounded};
use crate::rounds::{compare, interleave, median, millis, quantile};
use crate::servers::{Health, Registry, Server, keyway};
use crate::support::wait::DEADLINE;
use crate::support::{Dns, Instance, SRV};

/// No instance of the fleet has it.
const NEW_PORT: u16 = 40_000;
/// A delay is a few milliseconds and varies much, so a round has several.
const SAMPLES_A_ROUND: u16 = 3;
const POLL: Duration = Duration::from_micros(100);
/// For an observer to be waiting before the write.
const HEAD_START: Duration = Duration::from_millis(20);
/// Between changes that make keyway read everything, so that each is a change by itself, not churn.
const APART: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub enum Change {
    Health,
    Port,
    NewInstance,
    Removal,
}

#[derive(Clone, Copy)]
pub enum Observer<'a> {
    /// Polls its DNS, from the start of the write.
    Keyway(&'a Server),
    /// Has a stream open at this address.
    #[cfg(feature = "xds")]
    Xds(std::net::SocketAddr),
    BlockingQuery,
}

pub fn plain(lab: &Lab) -> Vec<Finding> {
    let registry = lab.standard();
    let mut trials = Trials::new(&registry);
    let alone = trials.baseline(lab, &[Change::Health]);
    let keyway = keyway::mirroring(lab, &registry);
    let health = trials.compare(lab, &keyway, &[Change::Health], "Health change, 1,000 services, plain HTTP", alone);

    let changes = [Change::NewInstance, Change::Port].into_iter().cycle().take(lab.options.rounds.max(2).into());
    let time_apart = |change| {
        sleep(APART);
        trials.time(change, Observer::Keyway(&keyway))
    };
    let delays: Vec<_> = changes.map(time_apart).collect();
    let slowest = quantile(delays.iter().copied(), 1.0);
    let instances = Finding::bounded("New instance or port, the same", slowest, 1000.0, "ms").note(format!(
        "the slowest of {}; median {} ms",
        delays.len(),
        rounded(median(delays))
    ));
    vec![health, instances]
}

pub fn tls(lab: &Lab) -> Vec<Finding> {
    let registry = lab.large();
    let mut trials = Trials::new(registry);
    let kinds: [(_, &[_]); 2] = [
        ("Health change, 10,000 services, TLS", &[Change::Health]),
        ("New instance or port, the same", &[Change::NewInstance, Change::Port]),
    ];
    let kinds = kinds.map(|(work, changes)| (work, changes, trials.baseline(lab, changes)));
    let keyway = keyway::mirroring_at(lab, registry, &registry.tls_url);
    let findings = kinds.map(|(work, changes, alone)| trials.compare(lab, &keyway, changes, work, alone));
    drop(keyway);
    trials.undo();
    findings.into()
}

/// The changes show that every service has its watch by then: one that had none would wait for a dump.
pub fn memory_over_tls(lab: &Lab) -> Vec<Finding> {
    let (registry, changes) = (lab.large(), [Change::Removal, Change::NewInstance]);
    let mut trials = Trials::new(registry);
    let keyway = keyway::mirroring_at(lab, registry, &registry.tls_url);
    let mut changes = changes.into_iter().flat_map(|change| [change; 2]).cycle();
    let observers = [Observer::Keyway(&keyway), Observer::BlockingQuery];
    let [ours, direct] = interleave(lab.options.rounds, &observers, |&observer| {
        settle(&[keyway.pid(), registry.pid()]);
        trials.time(changes.next().unwrap(), observer)
    });
    let (resident, peak) = (resident_megabytes(keyway.pid()), peak_megabytes(keyway.pid()));
    drop(keyway);
    trials.undo();
    vec![
        Finding::bounded("Resident memory at 100,000 instances, TLS", resident, 120.0, "MB")
            .note(format!("{} MB at the peak", rounded(peak))),
        compare("Removal or addition, the same", "ms", &ours, ("blocking query", &direct), Target::AtMost(3.0))
            .note(format!("slowest {} ms", rounded(quantile(ours, 1.0)))),
    ]
}

#[cfg(feature = "xds")]
pub fn xds(lab: &Lab, registry: &Registry) -> Finding {
    let mut trials = Trials::new(registry);
    let (keyway, address) = keyway::with_xds(lab, registry);
    let observers = [Observer::Xds(address), Observer::BlockingQuery];
    let [ours, direct] = interleave(lab.options.rounds * SAMPLES_A_ROUND, &observers, |&observer| {
        settle(&[keyway.pid(), registry.pid()]);
        trials.time(Change::Health, observer)
    });
    compare("Health change to one xDS client", "ms", &ours, ("blocking query", &direct), Target::AtMost(1.5))
}

/// Makes and times changes, at most one to each service.
pub struct Trials<'a> {
    pub registry: &'a Registry,
    made: Vec<(u32, Change)>,
}

impl<'a> Trials<'a> {
    pub fn new(registry: &'a Registry) -> Self {
        Self { registry, made: Vec::new() }
    }

    /// The blocking query's delay before keyway starts, whose own watches may slow Consul down.
    fn baseline(&mut self, lab: &Lab, changes: &[Change]) -> f64 {
        let changes = changes.iter().cycle().take(lab.options.rounds.into());
        median(changes.map(|&change| self.time(change, Observer::BlockingQuery)))
    }

    fn compare(&mut self, lab: &Lab, keyway: &Server, changes: &[Change], work: &str, alone: f64) -> Finding {
        // Both observers of a round see the same kind of change.
        let mut changes = changes.iter().flat_map(|&change| [change; 2]).cycle();
        let observers = [Observer::Keyway(keyway), Observer::BlockingQuery];
        let [ours, direct] = interleave(lab.options.rounds * SAMPLES_A_ROUND, &observers, |&observer| {
            settle(&[keyway.pid(), self.registry.pid()]);
            self.time(changes.next().unwrap(), observer)
        });
        compare(work, "ms", &ours, ("blocking query", &direct), Target::AtMost(3.0))
            .note(format!("slowest {} ms", rounded(quantile(ours, 1.0))))
            .note(format!("the blocking query takes {} ms without keyway running", rounded(alone)))
    }

    /// For a service that nobody has asked for.
    fn time(&mut self, change: Change, observer: Observer<'_>) -> f64 {
        // A prime stride spreads the trials over the catalog, and comes to no service twice.
        let (count, services) = (self.made.len() as u32, self.registry.fleet.services);
        assert!(count < services, "too many rounds for {services} services");
        self.time_of((count + 1) * 7_919 % services, change, observer)
    }

    /// A change that must be undone.
    pub fn note(&mut self, service: u32, change: Change) {
        self.made.push((service, change));
    }

    /// In milliseconds, from the first query after the write.
    pub fn time_from_first_ask(&mut self, service: u32, change: Change, keyway: &Server) -> f64 {
        self.note(service, change);
        self.write(service, change);
        let asked = Instant::now();
        self.poll(service, change, keyway);
        let delay = millis(asked.elapsed());
        eprintln!("  {:<16} {delay:>8.2} ms", "first ask");
        delay
    }

    /// In milliseconds.
    pub fn time_of(&mut self, service: u32, change: Change, observer: Observer<'_>) -> f64 {
        self.note(service, change);
        let (name, delay) = match observer {
            Observer::Keyway(keyway) => ("keyway", self.through_keyway(service, change, keyway)),
            #[cfg(feature = "xds")]
            Observer::Xds(address) => ("xDS", self.through_xds(service, change, address)),
            Observer::BlockingQuery => ("blocking query", self.through_blocking_query(service, change)),
        };
        eprintln!("  {name:<16} {:>8.2} ms", millis(delay));
        millis(delay)
    }

    fn through_keyway(&self, service: u32, change: Change, keyway: &Server) -> Duration {
        self.write_while(service, change, Duration::ZERO, || self.poll(service, change, keyway))
    }

    /// Returns once keyway's answer has the change.
    fn poll(&self, service: u32, change: Change, keyway: &Server) {
        let mut ports = vec![fleet::port(service); self.registry.fleet.size as usize];
        match change {
            Change::Health | Change::Removal => ports.truncate(ports.len() - 1),
            Change::Port => *ports.last_mut().unwrap() = NEW_PORT,
            Change::NewInstance => ports.push(NEW_PORT),
        }
        let (dns, name) = (Dns::new(keyway.place.dns).edns(1232), fleet::domain_name(service));
        let started = Instant::now();
        loop {
            // Seldom enough to leave Consul the core that it may share with this thread.
            sleep(POLL.max(started.elapsed() / 50));
            if dns.ask(&name, SRV).ports() == ports {
                break;
            }
            assert!(started.elapsed() < DEADLINE, "keyway never showed the change to {name}");
        }
    }

    #[cfg(feature = "xds")]
    fn through_xds(&self, service: u32, change: Change, address: std::net::SocketAddr) -> Duration {
        use crate::support::xds::{Client, wait};
        let mut stream = Client::to(address).following(&fleet::domain_name(service));
        let before = wait(stream.next());
        self.write_while(service, change, HEAD_START, || assert_ne!(wait(stream.next()), before))
    }

    fn through_blocking_query(&self, service: u32, change: Change) -> Duration {
        let api = &self.registry.consul.api;
        let path = format!("/v1/health/service/{}?stale", fleet::service_name(service));
        let watch = format!("{path}&wait=30s&index={}", api.get(&path).ok().header("X-Consul-Index").unwrap());
        let shows_it = |body: &str| match change {
            Change::Health => body.contains("\"critical\""),
            Change::Port | Change::NewInstance => body.contains(&format!("\"Port\": {NEW_PORT}")),
            Change::Removal => [0, 1].map(|index| body.contains(&fleet::instance_id(service, index))) == [false, true],
        };
        self.write_while(service, change, HEAD_START, || {
            assert!(shows_it(&api.get(&watch).body), "the blocking query did not show the change");
        })
    }

    /// From the start of the write until `observe`, which is given `head_start`, returns.
    fn write_while(
        &self,
        service: u32,
        change: Change,
        head_start: Duration,
        observe: impl FnOnce() + Send,
    ) -> Duration {
        scope(|scope| {
            let seen = scope.spawn(|| {
                observe();
                Instant::now()
            });
            sleep(head_start);
            let written = Instant::now();
            self.write(service, change);
            seen.join().unwrap() - written
        })
    }

    fn write(&self, service: u32, change: Change) {
        match change {
            Change::Health => self.registry.set_health([(service, Health::Critical)]),
            Change::Port => self.registry.consul.register(&self.first(service).field("Port", NEW_PORT)),
            Change::NewInstance => self.registry.consul.register(&self.added(service)),
            Change::Removal => self.registry.consul.deregister(&self.first(service)),
        }
    }

    fn first(&self, service: u32) -> Instance {
        self.registry.fleet.instance(service, 0)
    }

    fn added(&self, service: u32) -> Instance {
        self.first(service).field("ID", format!("added-{service}")).field("Port", NEW_PORT)
    }

    pub fn undo(self) {
        for &(service, change) in &self.made {
            match change {
                Change::Health | Change::Port | Change::Removal => self.registry.consul.register(&self.first(service)),
                Change::NewInstance => self.registry.consul.deregister(&self.added(service)),
            }
        }
    }
}
