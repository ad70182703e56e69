//! A gateway with four sources, and two tiers of followers, go through random events beside a plain
//! model of the truth. There are no sockets, and the clock is virtual. The catalog, lookup, both
//! faces, the feed and the state file are the real ones; only the registries' clients are stand-ins.
//! `steering/` does the same for probes, drains, holds, zones and aliases.
//!
//! `KEYWAY_SIMULATION_STEPS` and `KEYWAY_SIMULATION_SEED` change the run.

mod checks;
mod events;
mod follower;
mod gateway;
mod keyway;
mod past;
mod question;
mod steering;
mod world;

use std::collections::BTreeMap;

use self::events::Simulation;
use self::past::Past;

const USUAL_STEPS: u64 = 3000;

fn setting(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |text| text.parse().expect(name))
}

#[tokio::test(start_paused = true)]
async fn no_failure_looks_empty_and_no_answer_passes_for_current() {
    let (steps, seed) = (setting("KEYWAY_SIMULATION_STEPS", USUAL_STEPS), setting("KEYWAY_SIMULATION_SEED", 53));
    let mut simulation = Simulation::start(seed).await;
    let mut seen: BTreeMap<&str, u64> = BTreeMap::new();
    let mut past = Past::default();
    for step in 0..steps {
        simulation.step().await;
        if let Err(violation) = simulation.check(&mut seen).await {
            panic!("seed {seed}, step {step}: {violation}\n{}", simulation.describe());
        }
        simulation.note_answers(&mut past);
    }
    past.assert_is_history_of(&simulation.gateway.keyway);
    println!("{steps} steps: {seen:?}");
    for kind in checks::KINDS_OF_ANSWER {
        assert!(seen.contains_key(kind), "the run never gave an answer that is {kind}");
    }
}
