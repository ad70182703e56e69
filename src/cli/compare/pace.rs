//! A bound on the rate of requests, shared by threads.

use std::num::NonZeroU32;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

pub struct Pace {
    interval: Duration,
    next: Mutex<Instant>,
}

impl Pace {
    pub fn new(per_second: NonZeroU32) -> Self {
        Self { interval: Duration::from_secs(1) / per_second.get(), next: Mutex::new(Instant::now()) }
    }

    /// Idle time is not saved up, so there is never a burst.
    pub fn wait(&self) {
        let now = Instant::now();
        let own = {
            let mut next = self.next.lock().unwrap_or_else(PoisonError::into_inner);
            let own = now.max(*next);
            *next = own + self.interval;
            own
        };
        std::thread::sleep(own - now);
    }
}
