//! Whether keyway is a good neighbour: what it costs at rest, and what it asks of Consul under churn.

use std::ops::Range;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::lab::Lab;
use crate::machine::{CpuMeter, peak_megabytes, resident_megabytes};
use crate::report::{Finding, rounded};
use crate::servers::{Relay, keyway};

/// Long enough, at the default turn, for every blocking query to expire and be made again.
const IDLE_TURNS: u32 = 65;
/// Room for two cycles when a read takes 10 s.
const MOST_BULK_TURNS: u32 = 300;
const SHORTEST_CYCLE: Duration = Duration::from_secs(20);
const CHURN_INTERVAL: Duration = Duration::from_millis(500);

pub fn idle(lab: &Lab) -> Vec<Finding> {
    let registry = lab.large();
    let mirrors = [("plain HTTP", registry.consul.url()), ("TLS", registry.tls_url.clone())]
        .map(|(name, url)| (name, keyway::mirroring_at(lab, registry, &url)));
    let meters = mirrors.each_ref().map(|(name, keyway)| (name, keyway.pid(), CpuMeter::start(keyway.pid())));
    sleep(lab.options.turn * IDLE_TURNS);
    let findings = meters.map(|(name, pid, meter)| {
        let [resident, peak] = [resident_megabytes(pid), peak_megabytes(pid)].map(rounded);
        Finding::bounded(format!("Idle at 100,000 instances, {name}"), meter.busy() * 100.0, 1.0, "% of a core")
            .note(format!("{resident} MB resident, {peak} MB at the peak"))
    });
    findings.into()
}

pub fn bulk(lab: &Lab) -> Vec<Finding> {
    let registry = lab.large();
    let relay = Relay::start(registry.consul.http_addr());
    let keyway = keyway::mirroring_at(lab, registry, &format!("http://{}", relay.address));
    let started = Instant::now();
    let under_churn = || relay.bulk_reads().into_iter().filter(|read| read.start >= started).collect::<Vec<_>>();

    let mut changed = Vec::new();
    while steady_cycle(&under_churn()).is_none() && started.elapsed() < lab.options.turn * MOST_BULK_TURNS {
        let instance = registry.fleet.instance(changed.len() as u32 % registry.fleet.services, 0);
        registry.consul.register(&instance.clone().field("Port", 1 + changed.len()));
        changed.push(instance);
        sleep(CHURN_INTERVAL);
    }
    let (reads, peak) = (under_churn(), peak_megabytes(keyway.pid()));
    drop(keyway);
    changed.iter().for_each(|instance| registry.consul.register(instance));

    for read in &reads {
        eprintln!("  a bulk read after {:.1?} took {:.1?}", read.start - started, read.end - read.start);
    }
    let steady = steady_cycle(&reads);
    let is_unsteady = steady.is_none();
    let Cycle { reading, length } = steady.or(Cycle::of(&reads)).expect("fewer than two bulk reads; raise --seconds");
    let share = reading.div_duration_f64(length) * 100.0;
    vec![
        Finding::bounded("Time in bulk reads under instance churn", share, 12.0, "%")
            .note(format!("{reading:.1?} in {length:.1?}"))
            .note_if(is_unsteady, "the first burst included, as no steady pace was reached"),
        Finding::bounded("Peak memory, the same", peak, 200.0, "MB"),
    ]
}

/// The reads after the first pause, since a client that was quiet may fairly start with a burst.
fn steady_cycle(reads: &[Range<Instant>]) -> Option<Cycle> {
    let is_pause = |pair: &[Range<Instant>]| pair[1].start - pair[0].end > pair[0].end - pair[0].start;
    let first = reads.windows(2).position(is_pause)? + 1;
    Cycle::of(&reads[first..]).filter(|cycle| cycle.length >= SHORTEST_CYCLE)
}

/// From the start of one read to the start of a later one.
struct Cycle {
    reading: Duration,
    length: Duration,
}

impl Cycle {
    fn of(reads: &[Range<Instant>]) -> Option<Self> {
        let (last, whole) = reads.split_last()?;
        let reading = whole.iter().map(|read| read.end - read.start).sum();
        Some(Self { reading, length: last.start - whole.first()?.start })
    }
}
