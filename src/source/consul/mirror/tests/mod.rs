//! The mirror against a model of Consul, with no sockets and a virtual clock.
//!
//! `MIRROR_SEEDS=5000 cargo test --lib consul::mirror` runs for longer.

mod catalog;
mod in_use;
mod merging;
mod simulation;

use std::time::Duration;

use self::simulation::{Agent, Setup, Simulation};

const ROUNDS: usize = 6;
const STEPS_PER_ROUND: usize = 25;

fn simulate(setup: Setup) {
    let seeds = std::env::var("MIRROR_SEEDS").map_or(8, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let mut simulation = Simulation::new(seed, setup);
        for _ in 0..ROUNDS {
            (0..STEPS_PER_ROUND).for_each(|_| simulation.random_step());
            simulation.require_convergence();
        }
    }
}

#[test]
fn follows_with_a_watch_for_each_service() {
    simulate(Setup { services: 8, watch_capacity: 50, ..Setup::default() });
}

#[test]
fn follows_a_catalog_that_outgrows_its_watches() {
    simulate(Setup { services: 9, watch_capacity: 7, ..Setup::default() });
}

#[test]
fn follows_in_bulk_from_the_dump() {
    simulate(Setup { services: 70, has_dump: true, ..Setup::default() });
}

#[test]
fn follows_while_the_services_in_use_keep_changing() {
    let dump_time = Duration::from_secs(1);
    for agent in [Agent::Forwards, Agent::Stalls, Agent::Interrupts] {
        let setup = Setup { services: 70, watch_capacity: 10, has_dump: true, dump_time, agent, ..Setup::default() };
        simulate(Setup { has_clients: true, ..setup });
    }
    simulate(Setup { services: 9, watch_capacity: 7, has_clients: true, ..Setup::default() });
}

#[test]
fn follows_in_bulk_without_a_dump() {
    simulate(Setup { services: 6, ..Setup::default() });
}

#[test]
fn follows_while_the_agents_streams_stall() {
    simulate(Setup { services: 8, watch_capacity: 50, agent: Agent::Stalls, ..Setup::default() });
}

#[test]
fn follows_while_watches_are_refused_or_cut_off() {
    simulate(Setup { services: 8, watch_capacity: 50, agent: Agent::Interrupts, ..Setup::default() });
}

#[test]
fn follows_a_dump_whose_index_is_too_high() {
    simulate(Setup { services: 70, watch_capacity: 40, has_dump: true, has_peers: true, ..Setup::default() });
}

#[test]
fn a_service_that_cannot_be_read_harms_no_other() {
    for watch_capacity in [0, 3, 50] {
        let setup = Setup { services: 6, watch_capacity, has_unreadable_service: true, ..Setup::default() };
        simulate(Setup { has_clients: watch_capacity == 3, ..setup });
    }
}

#[test]
fn a_new_instance_follows_a_node_that_moves_while_the_dump_is_on_its_way() {
    let setup = Setup { services: 70, has_dump: true, dump_time: Duration::from_secs(4), ..Setup::default() };
    let mut simulation = Simulation::new(0, setup);
    simulation.run_for(Duration::from_mins(2));
    simulation.add_to("s1");
    simulation.run_for(Duration::from_secs(2));
    simulation.move_node_of_added();
    simulation.run_for(Duration::from_secs(30));
    assert!(simulation.shows_all_of("s1"));
}

#[test]
fn a_late_reply_from_the_leader_does_not_bring_a_removed_service_back() {
    let mut simulation = Simulation::new(0, Setup { services: 8, watch_capacity: 50, ..Setup::default() });
    simulation.add_to("s1");
    simulation.run_for(Duration::from_secs(10));
    assert!(simulation.has("s1"));
    let late = simulation.remove_after_a_read("s1");
    simulation.run_for(Duration::from_secs(5));
    simulation.handle(late);
    simulation.run_for(Duration::from_secs(5));
    assert!(!simulation.has("s1"));
}
