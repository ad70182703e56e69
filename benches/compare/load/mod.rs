//! The clients: what they ask, how they send it, and how they check what comes back.

mod check;
pub mod churn;
pub mod clients;
pub mod dns;
mod queries;
pub mod readers;
pub mod streams;
mod transport;
pub mod wrk;

use std::time::Duration;

pub use self::queries::{Mix, Queries};

/// What became of the requests of one turn.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub correct: u64,
    pub wrong: u64,
    pub lost: u64,
    pub elapsed: Duration,
}

impl Tally {
    /// Correct replies a second.
    pub fn rate(&self) -> f64 {
        self.correct as f64 / self.elapsed.as_secs_f64()
    }
}
