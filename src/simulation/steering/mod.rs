//! A gateway that probes, and its follower, go through outages, deaths, drains and a registry that
//! comes back empty. After each step, every answer for every zone must be what a plain model gives.

mod answers;
mod events;
mod model;

use std::collections::BTreeSet;

use self::events::Simulation;
use super::past::Past;
use super::setting;

const USUAL_STEPS: u64 = 400;

#[tokio::test(start_paused = true)]
async fn each_client_gets_the_instances_that_the_model_gives() {
    let (steps, seed) = (setting("KEYWAY_SIMULATION_STEPS", USUAL_STEPS), setting("KEYWAY_SIMULATION_SEED", 13));
    let mut simulation = Simulation::start(seed).await;
    let (mut seen, mut past) = (BTreeSet::new(), Past::default());
    for step in 0..steps {
        simulation.step().await;
        if let Err(violation) = simulation.check(&mut seen).await {
            panic!("seed {seed}, step {step}: {violation}\n{}", simulation.describe());
        }
        simulation.note_model(&mut past);
    }
    past.assert_is_history_of(&simulation.gateway);
    assert_eq!(seen, BTreeSet::from(model::SITUATIONS), "the run never met some situation");
}
