//! Minutes of overload and churn: does memory stay flat, and does latency come back?

use std::net::SocketAddr;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use crate::fleet::{self, Fleet};
use crate::lab::Lab;
use crate::load::churn::Churn;
use crate::load::dns::{self, Pipe};
use crate::load::{Mix, Queries, Tally};
use crate::machine::{Core, resident_megabytes, settle};
use crate::report::{Finding, Target, rounded};
use crate::rounds::{faults, median, millis, quantile};
use crate::servers::{Registry, Server, keyway, knot};
use crate::support::{A, Dns, Http, Instance};

const FORWARDED: &str = "corp.example";
const OVERLOAD: f64 = 2.0;
/// Busy loops on keyway's core. Without them one client core could not offer twice what it takes.
const RIVALS: usize = 3;
const QUIET_RATE: f64 = 10_000.0;

/// A tenth of the soak, and at most a minute.
struct Period {
    flood: Tally,
    alongside: Tally,
    /// Of the probes that were answered, in milliseconds.
    delays: Vec<f64>,
    megabytes: f64,
}

pub fn overload(lab: &Lab) -> Vec<Finding> {
    let registry = lab.standard();
    let upstream = knot::start(Core::Registry, registry.fleet, FORWARDED);
    let keyway = keyway::mirroring_and_forwarding(lab, &registry, upstream.place.dns);
    let (server, queries) = (keyway.place.dns, Queries::new(registry.fleet, Mix::Churning));
    let quiet_p99 = || {
        settle(&[keyway.pid(), registry.pid()]);
        let p99 = |_| quantile(dns::paced(server, &queries, QUIET_RATE, lab.options.turn).1, 0.99);
        median((0..lab.options.rounds).map(p99))
    };
    dns::warm_up(server, &queries);
    let before = quiet_p99();
    let trial = lab.options.turn * 3;
    let capacity = with_rivals(trial, || dns::flood(server, &queries, Pipe::DeepUdp, trial).rate());

    let count = lab.options.minutes.max(10);
    let length = Duration::from_mins(lab.options.minutes.into()) / count;
    let (mut churn, mut newest) = (Churn::new(&registry), 0);
    let period = |number: u32| {
        let (flood, alongside, delays) = churn.during(|| {
            scope(|scope| {
                scope.spawn(|| replace_services(&registry, &mut newest, length));
                let alongside = scope.spawn(|| ask_alongside(&keyway, registry.fleet, length));
                let delays = scope.spawn(|| probe(server, length));
                let flood = with_rivals(length, || dns::offer(server, &queries, capacity * OVERLOAD, length));
                (flood, alongside.join().unwrap(), delays.join().unwrap())
            })
        });
        let period = Period { flood, alongside, delays, megabytes: resident_megabytes(keyway.pid()) };
        let (offered, served, megabytes) = (offered(&flood) / 1e3, flood.rate() / 1e3, period.megabytes);
        eprintln!("  {:>6.0?}  {megabytes:.1} MB  {offered:.0} k/s offered, {served:.0} served", length * number);
        period
    };
    let periods: Vec<_> = (1..=count).map(period).collect();
    churn.undo();
    report(&periods, before, quiet_p99())
}

fn report(periods: &[Period], before: f64, after: f64) -> Vec<Finding> {
    let offered = median(periods.iter().map(|period| offered(&period.flood))) / 1e3;
    let served = median(periods.iter().map(|period| period.flood.rate())) / 1e3;
    let wrong: u64 = periods.iter().map(|period| period.flood.wrong).sum();
    let load = Finding::new("Soak: UDP offered", format!("{offered:.0} k/s"))
        .beside(format!("served {served:.0} k/s"), offered / served, Target::AtLeast(1.5))
        .void_if(wrong > 0, format!("{wrong} wrong"));

    let others = || periods.iter().map(|period| &period.alongside);
    let (correct, lost) = others().fold((0, 0), |(correct, lost), tally| (correct + tally.correct, lost + tally.lost));
    let alongside = Finding::bounded("Soak: TCP, forwards and HTTP unanswered", lost as f64, 0.0, "requests")
        .note(format!("{correct} answered"));

    let most = |periods: &[Period]| quantile(periods.iter().map(|period| period.megabytes), 1.0);
    let third = periods.len() / 3;
    let (early, late) = (most(&periods[..third]), most(&periods[periods.len() - third..]));
    let memory = Finding::new("Soak: resident memory in the last third", format!("{late:.1} MB")).beside(
        format!("first third {early:.1} MB"),
        late / early,
        Target::AtMost(1.1),
    );

    let during = quantile(periods.iter().flat_map(|period| &period.delays).copied(), 0.99);
    let latency = Finding::new("Soak: p99 afterwards", format!("{} µs", rounded(after)))
        .beside(format!("before {} µs", rounded(before)), after / before, Target::AtMost(2.0))
        .note(format!("{} ms during it, of the queries that were answered", rounded(during)));
    vec![load, faults(alongside, "alongside", others()), memory, latency]
}

fn offered(tally: &Tally) -> f64 {
    (tally.correct + tally.wrong + tally.lost) as f64 / tally.elapsed.as_secs_f64()
}

fn with_rivals<T>(length: Duration, work: impl FnOnce() -> T) -> T {
    let end = Instant::now() + length;
    scope(|scope| {
        for _ in 0..RIVALS {
            scope.spawn(|| Core::Server.launch(|| while Instant::now() < end {}));
        }
        work()
    })
}

/// Ticks until `length` has passed, resting between ticks.
fn ticks(length: Duration, rest: Duration) -> impl Iterator<Item = u32> {
    let end = Instant::now() + length;
    (0..).inspect(move |_| sleep(rest)).take_while(move |_| Instant::now() < end)
}

/// Services come and go under names that never return, so whatever is kept for one would add up.
fn replace_services(registry: &Registry, newest: &mut u32, length: Duration) {
    let short_lived = |number| Instance::new(&format!("job-{number}"), "10.1.0.1", 80);
    for _ in ticks(length, Duration::from_millis(200)) {
        registry.consul.register(&short_lived(*newest + 10));
        registry.consul.deregister(&short_lived(*newest));
        *newest += 1;
    }
}

/// Over TCP, since UDP is meant to lose queries: a service, a forwarded name, one that no cache keeps, and HTTP.
fn ask_alongside(keyway: &Server, fleet: Fleet, length: Duration) -> Tally {
    let (dns, http) = (Dns::new(keyway.place.dns).tcp(), Http::new(&keyway.url()));
    let mut tally = Tally::default();
    for _ in ticks(length, Duration::from_millis(20)) {
        let service = fastrand::u32(..fleet.services);
        let (name, last) = (fleet::service_name(service), fleet.size - 1);
        let address = fleet::address(fleet.first_node(service) + last).to_string();
        let resolves = |name: String| dns.try_ask(&name, A).ok().map(|reply| reply.addresses().contains(&address));
        let verdicts = [
            resolves(fleet::domain_name(service)),
            resolves(format!("{name}.service.{FORWARDED}")),
            dns.try_ask(&format!("{}.{FORWARDED}", fastrand::u64(..)), A).ok().map(|reply| reply.is_nxdomain()),
            http.try_get(&format!("/_consul/service/{name}")).ok().map(|reply| reply.body.contains(&address)),
        ];
        for verdict in verdicts {
            match verdict {
                Some(true) => tally.correct += 1,
                Some(false) => tally.wrong += 1,
                None => tally.lost += 1,
            }
        }
    }
    tally
}

fn probe(server: SocketAddr, length: Duration) -> Vec<f64> {
    let (dns, name) = (Dns::new(server).timeout(Duration::from_secs(1)), fleet::domain_name(0));
    let delay = |_| {
        let asked = Instant::now();
        dns.try_ask(&name, A).ok().map(|_| millis(asked.elapsed()))
    };
    ticks(length, Duration::from_millis(10)).filter_map(delay).collect()
}
