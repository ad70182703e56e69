//! 100,000 instances: rate, memory, the cost of health changes, and the time to start.

use std::thread::sleep;
use std::time::Instant;

use tempfile::TempDir;

use crate::fleet;
use crate::lab::Lab;
use crate::load::churn::{CHANGES_A_SECOND, Churn};
use crate::load::dns::{self, Pipe};
use crate::load::{Mix, Queries};
use crate::machine::{CpuMeter, peak_megabytes, program_megabytes, resident_megabytes, settle};
use crate::report::{Finding, Target};
use crate::rounds::{Contender, compare, interleave, millis, race};
use crate::servers::{Registry, Server, keyway};
use crate::support::eventually_eq;

/// A cold sync takes many seconds.
const MOST_RESTARTS: u16 = 3;

pub fn quiet(lab: &Lab) -> Vec<Finding> {
    let (large, small) = (lab.large(), lab.tenth_of_large());
    let (of_large, of_small) = (keyway::mirroring(lab, large), keyway::mirroring(lab, &small));
    let contenders = [("100,000", &of_large, large), ("a tenth", &of_small, &small)]
        .map(|(name, keyway, registry)| keyway.answering(name, Queries::new(registry.fleet, Mix::Standard), Pipe::Udp));
    let [large, small] = race(&lab.options, contenders);
    vec![
        large.at_least(0.85, &small, "100,000 instances in 10,000 services"),
        Finding::bounded("Resident memory, the same", resident_megabytes(of_large.pid()), 70.0, "MB")
            .note(format!("{:.0} MB for a tenth", resident_megabytes(of_small.pid())))
            .note(format!("{:.0} MB are the program", program_megabytes(of_large.pid()))),
        Finding::bounded("Peak memory in the first sync", peak_megabytes(of_large.pid()), 140.0, "MB"),
    ]
}

pub fn churning(lab: &Lab) -> Vec<Finding> {
    let (large, small) = (lab.large(), lab.tenth_of_large());
    let (of_large, of_small) = (keyway::mirroring(lab, large), keyway::mirroring(lab, &small));
    vec![rate_under_churn(lab, large, &of_large), cost_of_a_change(lab, [(large, &of_large), (&small, &of_small)])]
}

fn rate_under_churn(lab: &Lab, registry: &Registry, keyway: &Server) -> Finding {
    let mut churn = Churn::new(registry);
    let queries = Queries::new(registry.fleet, Mix::Churning);
    dns::warm_up(keyway.place.dns, &queries);
    let flood = |length| dns::flood(keyway.place.dns, &queries, Pipe::DeepUdp, length);
    let mut slowest = 0.0_f64;
    let under_churn = |length| {
        let tally = churn.during(|| flood(length));
        slowest = slowest.max(catch_up(&churn, registry, keyway));
        tally
    };
    let contenders = [Contender::new("churn", keyway.pid(), under_churn), Contender::new("quiet", keyway.pid(), flood)];
    let [busy, quiet] = race(&lab.options, contenders);
    let rate = f64::from(churn.written) / churn.spent.as_secs_f64();
    churn.undo();
    busy.at_least(0.8, &quiet, "The same under 500 health changes a second")
        .note(format!("the last change showed within {slowest:.0} ms"))
        .void_if(rate < CHANGES_A_SECOND * 0.95, format!("Consul took only {rate:.0} changes a second"))
}

/// Were the cost to follow the catalog, the ratio would be 10.
fn cost_of_a_change(lab: &Lab, mirrors: [(&Registry, &Server); 2]) -> Finding {
    let [large, small] = interleave(lab.options.rounds, &mirrors, |&(registry, keyway)| {
        let mut churn = Churn::new(registry);
        settle(&[keyway.pid(), registry.pid()]);
        let meter = CpuMeter::start(keyway.pid());
        churn.during(|| sleep(lab.options.turn));
        catch_up(&churn, registry, keyway);
        let micros = millis(meter.used()) * 1e3 / f64::from(churn.written);
        eprintln!("  {} services: {micros:.0} µs for each of {} changes", registry.fleet.services, churn.written);
        churn.undo();
        micros
    });
    compare("Processor time for one health change", "µs", &large, ("a tenth", &small), Target::AtMost(2.0))
}

/// Proves that keyway followed the changes, and gives the milliseconds that the last one took.
fn catch_up(churn: &Churn<'_>, registry: &Registry, keyway: &Server) -> f64 {
    let (started, name) = (Instant::now(), fleet::domain_name(churn.newest_failure()));
    eventually_eq("the last health change", || keyway.count_addresses(&name), Some(registry.fleet.size - 1));
    millis(started.elapsed())
}

pub fn restart(lab: &Lab) -> Vec<Finding> {
    let registry = lab.large();
    let round = |_| {
        let folder = TempDir::new().unwrap();
        let [cold, warm] = ["cold", "from state"].map(|name| {
            settle(&[registry.pid()]);
            let started = Instant::now();
            let mut keyway = keyway::with_state(lab, registry, folder.path());
            let took = millis(started.elapsed());
            eprintln!("  {name:<16} {took:>8.0} ms");
            dns::warm_up(keyway.place.dns, &Queries::new(registry.fleet, Mix::Standard));
            assert!(keyway.process.stop().success(), "keyway did not stop cleanly");
            took
        });
        (cold, warm)
    };
    let (cold, warm): (Vec<_>, Vec<_>) = (0..lab.options.rounds.min(MOST_RESTARTS)).map(round).unzip();
    let work = "Start from the state file, 100,000 instances";
    vec![compare(work, "ms", &warm, ("cold sync", &cold), Target::AtMost(0.2))]
}
