//! A catalog that is too large to watch whole over plain HTTP, in a rolling deploy: how soon changes
//! show for the services in use, and what that costs Consul.

use std::thread::sleep;
use std::time::{Duration, Instant};

use super::freshness::{Change, Observer, Trials};
use crate::lab::Lab;
use crate::load::clients::{self, BUSY, OCCASIONAL};
use crate::machine::{CpuMeter, peak_megabytes, resident_megabytes, settle};
use crate::report::{Finding, Target, rounded};
use crate::rounds::{compare, interleave, median, millis, quantile};
use crate::servers::{Registry, Server, keyway};

/// Between two registrations, those that are timed included.
const BEAT: Duration = Duration::from_millis(333);
/// For keyway to see which services are in use.
const LEARNING: Duration = Duration::from_secs(3);
/// A mirror that was quiet starts with a burst of dumps, which is over by then.
const BURST: Duration = Duration::from_secs(12);
/// Over which Consul's processor time is taken.
const COST_TURNS: u32 = 12;
const CHANGES: [Change; 2] = [Change::Removal, Change::NewInstance];

pub fn medium(lab: &Lab) -> Vec<Finding> {
    measure(lab, &lab.medium(), "2,000 services")
}

pub fn large(lab: &Lab) -> Vec<Finding> {
    measure(lab, lab.large(), "10,000 services")
}

fn measure(lab: &Lab, registry: &Registry, size: &str) -> Vec<Finding> {
    let dump = time_dump(registry);
    let window = lab.options.turn * COST_TURNS;
    let mut deploy = Deploy { trials: Trials::new(registry), next_beat: Instant::now(), beats: 0 };
    let writes_alone = deploy.load_on_consul(window / 3);

    let keyway = keyway::mirroring(lab, registry);
    let (mut findings, ours) = clients::during(keyway.place.dns, registry.fleet, || {
        let started = Instant::now();
        deploy.go_on_for(LEARNING);
        let mut findings = vec![deploy.busy(lab, &keyway, size)];
        deploy.go_on_for(BURST.saturating_sub(started.elapsed()));
        findings.extend(deploy.others(lab, &keyway, dump));
        (findings, deploy.load_on_consul(window) - writes_alone)
    });
    let [resident, peak] = [resident_megabytes(keyway.pid()), peak_megabytes(keyway.pid())].map(rounded);
    drop(keyway);

    let theirs = lab.options.baseline.as_deref().map(|program| {
        let baseline = keyway::other_build(program, registry);
        clients::during(baseline.place.dns, registry.fleet, || {
            deploy.go_on_for(BURST);
            deploy.load_on_consul(window) - writes_alone
        })
    });
    deploy.trials.undo();
    let work = "Consul's processor time for keyway meanwhile";
    let cost = match theirs {
        Some(theirs) => compare(work, "% of a core", &[ours], ("baseline", &[theirs]), Target::AtMost(2.0)),
        None => Finding::new(work, format!("{} % of a core", rounded(ours))).note("--baseline gives it a peer"),
    };
    findings.push(cost.note(format!("keyway has {resident} MB resident, {peak} MB at the peak")));
    findings
}

/// In milliseconds: the median of three, or of as many as begin within 3 s.
fn time_dump(registry: &Registry) -> f64 {
    let started = Instant::now();
    let took = median((0..3).take_while(|_| started.elapsed() < Duration::from_secs(3)).map(|_| {
        let asked = Instant::now();
        let mut reply =
            registry.consul.api.request(reqwest::Method::GET, "/v1/internal/ui/nodes?stale").send().unwrap();
        assert!(reply.status().is_success() && reply.copy_to(&mut std::io::sink()).unwrap() > 0);
        millis(asked.elapsed())
    }));
    settle(&[registry.pid()]);
    took
}

/// Makes one registration or deregistration at each beat.
struct Deploy<'a> {
    trials: Trials<'a>,
    next_beat: Instant,
    beats: u32,
}

impl Deploy<'_> {
    fn wait_for_beat(&mut self) {
        sleep(self.next_beat.saturating_duration_since(Instant::now()));
        self.next_beat = self.next_beat.max(Instant::now() - BEAT) + BEAT;
    }

    /// Gives the last service, which nobody asks for, one new port after another.
    fn go_on_for(&mut self, length: Duration) {
        let (registry, started) = (self.trials.registry, Instant::now());
        let instance = registry.fleet.instance(registry.fleet.services - 1, 0);
        while started.elapsed() < length {
            self.wait_for_beat();
            self.beats += 1;
            registry.consul.register(&instance.clone().field("Port", self.beats));
        }
        self.trials.note(registry.fleet.services - 1, Change::Port);
    }

    /// In percent of a core.
    fn load_on_consul(&mut self, length: Duration) -> f64 {
        let meter = CpuMeter::start(self.trials.registry.pid());
        self.go_on_for(length);
        meter.busy() * 100.0
    }

    fn busy(&mut self, lab: &Lab, keyway: &Server, size: &str) -> Finding {
        // Each service is changed once, and both observers of a round see the same kind of change.
        let mut samples = BUSY.zip(CHANGES.into_iter().flat_map(|change| [change; 2]).cycle());
        let rounds = (lab.options.rounds * 3).min(BUSY.len() as u16 / 2);
        let [ours, direct] = interleave(rounds, &[Observer::Keyway(keyway), Observer::BlockingQuery], |&observer| {
            let (service, change) = samples.next().unwrap();
            self.wait_for_beat();
            self.trials.time_of(service, change, observer)
        });
        let work = format!("Removal or addition, the 40 names most in use of {size}, plain HTTP");
        compare(&work, "ms", &ours, ("blocking query", &direct), Target::AtMost(3.0)).note(slowest(&ours))
    }

    fn others(&mut self, lab: &Lab, keyway: &Server, dump: f64) -> [Finding; 2] {
        let mut samples = (0..).zip(CHANGES.into_iter().flat_map(|change| [change; 2]).cycle());
        let rounds = lab.options.rounds.min(OCCASIONAL.len() as u16 / 4);
        let [unused, occasional] = interleave(rounds, &[true, false], |&is_unused| {
            let (number, change) = samples.next().unwrap();
            self.wait_for_beat();
            if is_unused {
                self.trials.time_from_first_ask(OCCASIONAL.end + number, change, keyway)
            } else {
                // The first to be asked for may have got the spare watches.
                self.trials.time_of(OCCASIONAL.end - 1 - number, change, Observer::Keyway(keyway))
            }
        });
        [
            ("The same for an unused name, from its first ask", unused),
            ("The same for 100 other names in use", occasional),
        ]
        .map(|(work, ours)| {
            compare(work, "ms", &ours, ("one dump", &vec![dump; ours.len()]), Target::AtMost(1.0)).note(slowest(&ours))
        })
    }
}

fn slowest(delays: &[f64]) -> String {
    format!("slowest {} ms", rounded(quantile(delays.iter().copied(), 1.0)))
}
