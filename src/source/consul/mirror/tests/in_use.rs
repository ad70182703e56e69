//! What the services in use get, in a catalog whose scans are minutes apart.

use std::time::Duration;

use super::simulation::{Setup, Simulation};
use crate::source::consul::mirror::Event;

const SOON: Duration = Duration::from_secs(5);

/// With three watches, and with the next dump put off by those that it has just read.
fn between_dumps() -> Simulation {
    let dump_time = Duration::from_secs(30);
    let mut simulation =
        Simulation::new(1, Setup { services: 70, watch_capacity: 3, has_dump: true, dump_time, ..Setup::default() });
    (0..70).for_each(|number| simulation.add_to(&format!("s{number}")));
    simulation.run_for(dump_time + SOON);
    simulation.add_to("s69");
    simulation.run_for(dump_time + SOON);
    assert!(simulation.shows_all_of("s69") && simulation.dumps == 2);
    simulation
}

fn rank(simulation: &mut Simulation, weights: &[(&str, f32)]) {
    simulation.handle(Event::Ranked(weights.iter().map(|(name, weight)| ((*name).into(), *weight)).collect()));
}

#[test]
fn watches_go_to_the_heaviest_and_change_hands_only_for_a_clear_gain() {
    let mut simulation = between_dumps();
    rank(&mut simulation, &[("absent", 9.0), ("s1", 3.0), ("s2", 2.0), ("s3", 1.0), ("s4", 0.9)]);
    assert_eq!(simulation.watched(), ["s1", "s2", "s3"].into());
    rank(&mut simulation, &[("s1", 3.0), ("s2", 2.0), ("s4", 1.1), ("s3", 1.0)]);
    assert_eq!(simulation.watched(), ["s1", "s2", "s3"].into());
    rank(&mut simulation, &[("s5", 4.0), ("s1", 3.0), ("s2", 2.0), ("s4", 1.5), ("s3", 1.0)]);
    simulation.run_for(SOON);
    assert_eq!(simulation.watched(), ["s1", "s2", "s5"].into());
    rank(&mut simulation, &[("s2", 2.0)]);
    assert_eq!(simulation.watched(), ["s2"].into());
}

#[test]
fn a_watch_that_fails_is_no_fault_and_comes_back_though_the_ranking_stands_still() {
    let mut simulation = between_dumps();
    rank(&mut simulation, &[("s1", 2.0), ("s2", 1.0)]);
    simulation.fail_watch("s1");
    simulation.run_for(SOON);
    assert_eq!((simulation.watched(), simulation.dumps), (["s2"].into(), 2));
    simulation.run_for(Duration::from_secs(90));
    assert_eq!(simulation.watched(), ["s1", "s2"].into());
}

#[test]
fn a_service_in_use_does_not_wait_for_a_dump_and_any_other_only_until_it_is_asked_for() {
    let mut simulation = between_dumps();
    rank(&mut simulation, &[("s1", 4.0), ("s2", 3.0), ("s3", 2.0), ("s4", 1.0)]);
    simulation.run_for(SOON);
    assert_eq!(simulation.refreshes, 0, "nothing has changed");

    let shown = |simulation: &Simulation| ["s1", "s4", "s5"].map(|name| simulation.shows_all_of(name));
    ["s1", "s4", "s5"].into_iter().for_each(|name| simulation.add_to(name));
    simulation.run_for(SOON);
    assert_eq!(shown(&simulation), [true, true, false]);
    simulation.handle(Event::Woken("s5".into()));
    simulation.run_for(SOON);
    assert_eq!((shown(&simulation), simulation.refreshes, simulation.dumps), ([true; 3], 2, 2));
}

#[test]
fn a_flood_of_awakenings_leaves_the_ranked_services_their_turns() {
    let mut simulation = between_dumps();
    rank(&mut simulation, &[("s1", 4.0), ("s2", 3.0), ("s3", 2.0), ("s4", 1.0)]);
    simulation.add_to("s4");
    for _ in 0..30 {
        simulation.add_to("s69");
        (10..70).for_each(|number| simulation.handle(Event::Woken(format!("s{number}").into())));
        simulation.run_for(Duration::from_millis(100));
    }
    assert!(simulation.shows_all_of("s4") && simulation.refreshes > 10);
}
