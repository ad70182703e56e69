//! The schedule's bounds and fairness, at sizes that real sockets would make slow.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::{Contact, Probe, Schedule, TICK};
use crate::catalog::{Instance, Observation, ProbeResult, Status};
use crate::key::DEFAULT_NAMESPACE;
use crate::lookup::Catalog;
use crate::lookup::fixture::{at, catalog};
use crate::usage::{Ask, Face, Usage};

const ALWAYS: &str = "defaults.probe = 'always'";

fn fleet(service: &str, size: u16) -> impl Iterator<Item = Instance> {
    (1..=size).map(move |port| at(service, "10.0.0.1", port))
}

fn following(catalog: &Catalog, most_running: usize) -> Schedule {
    let mut schedule = Schedule::new(most_running);
    schedule.follow(&catalog.snapshot(), None, Instant::now());
    schedule
}

fn ask_for(catalog: &Catalog, service: &str) {
    let snapshot = catalog.load();
    let service = snapshot.local.service(DEFAULT_NAMESPACE, service).unwrap();
    Usage::default().count(&snapshot, service, Ask::now(Face::Dns, None));
}

/// Runs for so many seconds from `start`, and counts the probes by service.
fn run(
    schedule: &mut Schedule,
    start: Instant,
    seconds: u32,
    contact: impl Fn(&Probe) -> Contact,
) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for now in (0..seconds * 20).map(|tick| start + TICK * tick) {
        for probe in schedule.start(now) {
            *counts.entry(probe.service.name.to_string()).or_default() += 1;
            let contact = contact(&probe);
            schedule.finish(probe, contact, now);
        }
    }
    counts
}

#[tokio::test(start_paused = true)]
async fn a_hundred_thousand_instances_get_500_probes_a_second_and_those_in_use_get_theirs_in_time() {
    let names: Vec<_> = (0..100).map(|number| format!("idle-{number}")).collect();
    let idle = names.iter().flat_map(|name| fleet(name, 800));
    let catalog = catalog(ALWAYS, idle.chain(fleet("huge", 20_000)).chain(fleet("web", 10))).await;
    ["huge", "web"].into_iter().for_each(|service| ask_for(&catalog, service));
    let mut schedule = following(&catalog, 512);
    assert_eq!(schedule.counts().probed, 100_010);

    let counts = run(&mut schedule, Instant::now(), 20, |_| Contact::Made);
    assert_eq!(counts.values().sum::<usize>(), 20 * 500);
    assert_eq!((counts["web"], counts["huge"]), (4 * 10, 20 * 400 - 4 * 10));
    assert!(names.iter().all(|name| counts[name] == 20), "{counts:?}");
}

#[tokio::test(start_paused = true)]
async fn instances_that_never_answer_leave_half_the_sockets_to_names_in_use() {
    let catalog = catalog(ALWAYS, fleet("silent", 1000).chain(fleet("web", 1000))).await;
    let mut schedule = following(&catalog, 64);
    let unfinished = |schedule: &mut Schedule| Vec::from_iter((0..20).flat_map(|_| schedule.start(Instant::now())));
    assert_eq!(unfinished(&mut schedule).len(), 32);
    ask_for(&catalog, "web");
    let later = unfinished(&mut schedule);
    assert!(later.len() == 32 && later.iter().all(|probe| probe.service.name == "web"));
}

#[tokio::test(start_paused = true)]
async fn it_takes_two_failures_in_a_row_and_a_shortage_is_neither() {
    let failing = at("web", "10.0.0.2", 80).checked("check", Status::Critical);
    let catalog = catalog(ALWAYS, [at("web", "10.0.0.1", 80), failing, at("web", "10.0.0.3", 0)]).await;
    let mut schedule = following(&catalog, 64);
    let failed = || Contact::Failed("refused".into());
    let steps = [
        (failed(), None),
        (Contact::Made, None),
        (failed(), None),
        (Contact::NotTried, None),
        (failed(), Some(1)),
        (Contact::NotTried, None),
        (failed(), None),
        (Contact::Made, Some(0)),
    ];
    for (step, (contact, failing_now)) in (0..).zip(steps) {
        let now = Instant::now() + Duration::from_secs(5) * step;
        let Ok([probe]) = <[Probe; 1]>::try_from(schedule.start(now)) else { panic!("not one probe at step {step}") };
        schedule.finish(probe, contact, now);
        let count = |observation| match observation {
            Observation::Probes(_, results) => results.values().filter(|one| **one != ProbeResult::Reached).count(),
            Observation::Drains(_) => unreachable!(),
        };
        assert_eq!(schedule.take_observations().pop().map(count), failing_now, "step {step}");
    }
}
