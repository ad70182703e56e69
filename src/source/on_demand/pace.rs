//! Spaces reads out, so that no pattern of questions can flood a registry.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

pub(super) struct Pace {
    interval: Duration,
    /// When the turns given out so far will have been paid for.
    paid_until: Mutex<Instant>,
}

impl Pace {
    /// After a pause, this much time's worth of turns may be taken at once.
    const BURST: Duration = Duration::from_secs(2);

    pub fn per_second(turns: u32) -> Self {
        Self { interval: Duration::from_secs(1) / turns, paid_until: Mutex::new(Instant::now()) }
    }

    /// Books a turn and gives the time until it, unless that would be longer than `patience`.
    pub fn book(&self, patience: Duration) -> Option<Duration> {
        let now = Instant::now();
        let mut paid_until = self.paid_until.lock().unwrap_or_else(PoisonError::into_inner);
        let wait = paid_until.saturating_duration_since(now + Self::BURST);
        (wait <= patience).then(|| {
            *paid_until = (*paid_until).max(now) + self.interval;
            wait
        })
    }
}
