//! Offers the core to other threads at short intervals.
//!
//! The kernel may let a running thread finish a time slice of some milliseconds before one that has
//! just woken, whatever their nice values. The idle scheduling class does not, but it would leave
//! watchers without news on a busy host.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// About the longest that a DNS query waits for a core that is doing background work.
const INTERVAL: Duration = Duration::from_micros(50);
/// After others have had the core, a thread keeps it for this fraction of their time, so that it cannot starve.
const LEAST_SHARE: u32 = 3;

thread_local! {
    static IS_IN_JOB: Cell<bool> = const { Cell::new(false) };
    static NEXT_YIELD: Cell<Instant> = Cell::new(Instant::now());
}

/// For each step of a loop that may be long. It does nothing outside a background job.
pub fn give_way() {
    if IS_IN_JOB.get() {
        yield_if_due();
    }
}

pub(super) fn as_job<T>(job: impl FnOnce() -> T) -> T {
    IS_IN_JOB.set(true);
    let result = job();
    IS_IN_JOB.set(false);
    result
}

pub(super) fn yield_if_due() {
    let before = Instant::now();
    if before >= NEXT_YIELD.get() {
        std::thread::yield_now();
        let after = Instant::now();
        NEXT_YIELD.set(after + INTERVAL.max((after - before) / LEAST_SHARE));
    }
}
