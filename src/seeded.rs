//! Settings that make a property test the same on every run.

use proptest::test_runner::{Config, RngSeed};

pub fn cases(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(53), failure_persistence: None, ..Config::default() }
}
