//! Waiting for a condition, with a deadline generous enough for a loaded machine.

use std::fmt::Debug;
use std::time::{Duration, Instant};

pub const DEADLINE: Duration = Duration::from_secs(45);

/// Polls until `attempt` gives a value, or `limit` has passed.
pub fn within<T>(limit: Duration, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    let mut pause = Duration::from_millis(5);
    loop {
        if let Some(value) = attempt() {
            return Some(value);
        }
        if start.elapsed() > limit {
            return None;
        }
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(100));
    }
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    eventually_some(what, || holds().then_some(()));
}

#[track_caller]
pub fn eventually_some<T>(what: &str, attempt: impl FnMut() -> Option<T>) -> T {
    match within(DEADLINE, attempt) {
        Some(value) => value,
        None => panic!("waited {DEADLINE:?} in vain for: {what}"),
    }
}

/// Like [`eventually`], but a failure shows the last value seen.
#[track_caller]
pub fn eventually_eq<T, E>(what: &str, mut read: impl FnMut() -> T, expected: E)
where
    T: PartialEq<E> + Debug,
    E: Debug,
{
    if within(DEADLINE, || (read() == expected).then_some(())).is_none() {
        assert_eq!(read(), expected, "waited {DEADLINE:?} in vain for: {what}");
    }
}
