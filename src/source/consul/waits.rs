//! How long a blocking query may wait. Proxies, and some versions of Consul, end a request that is
//! idle for too long, so the limit is learnt from the requests that they end.

use std::time::Duration;

use tokio::time::Instant;

use crate::source::{Fault, FaultKind};

/// The most that Consul allows.
pub const LONGEST_WAIT: Duration = Duration::from_mins(10);
pub const SHORTEST_WAIT: Duration = Duration::from_secs(1);
/// After this long the limit is tried again, in case it has been lifted.
const REMEMBERED_FOR: Duration = Duration::from_hours(1);

pub struct Waits {
    /// The `max_wait` setting.
    setting: Duration,
    /// With the time that it was learnt.
    learnt: Option<(Duration, Instant)>,
    /// When the last watch was cut off, and how long it had lasted.
    last_cut: Option<(Instant, Duration)>,
}

/// The ways in which a blocking query can fail while plain reads still work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interruption {
    /// It was ended while it waited.
    CutOff,
    /// The agent has no stream or connection for it, or limits reads.
    Refused,
}

impl Interruption {
    /// `None` if the fault is Consul's own, and not just this query's.
    pub fn of(fault: &Fault, lasted: Duration) -> Option<Self> {
        let is_broken_off =
            fault.kind() == FaultKind::Interrupted || matches!(fault.status(), Some(408 | 502 | 504 | 524));
        match (fault.kind(), fault.status()) {
            _ if is_broken_off && lasted >= SHORTEST_WAIT => Some(Self::CutOff),
            _ if is_broken_off => Some(Self::Refused),
            (FaultKind::Limited, _) | (FaultKind::Other, Some(500..)) => Some(Self::Refused),
            _ => None,
        }
    }
}

impl Waits {
    pub fn new(setting: Duration) -> Self {
        Self { setting, learnt: None, last_cut: None }
    }

    pub fn longest(&self, now: Instant) -> Duration {
        let learnt = self.learnt.filter(|(_, at)| now < *at + REMEMBERED_FOR);
        learnt.map_or(self.setting, |(wait, _)| wait.min(self.setting))
    }

    /// A connection that breaks once says nothing of a limit. Two watches in a row that are cut off
    /// after about the same time do. Gives the new longest wait if it has fallen.
    pub fn note_cut(&mut self, now: Instant, lasted: Duration) -> Option<Duration> {
        if self.last_cut.is_some_and(|(ended, _)| now < ended + lasted) {
            return None;
        }
        let (_, earlier) = self.last_cut.replace((now, lasted))?;
        // Consul adds up to a sixteenth to a wait, and the reply needs time too.
        let wait = (lasted.min(earlier) * 3 / 4).max(SHORTEST_WAIT);
        let is_limit = lasted.abs_diff(earlier) <= lasted / 4;
        if !is_limit || wait >= self.longest(now) {
            return None;
        }
        self.learnt = Some((wait, now));
        Some(wait)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_repeated_cuts_shorten_the_wait_and_only_for_a_while() {
        let (mut waits, start, seconds) = (Waits::new(LONGEST_WAIT), Instant::now(), Duration::from_secs);
        // A proxy restarts, which ends many watches at once.
        for lasted in [5, 5, 6, 40] {
            assert_eq!(waits.note_cut(start + seconds(100), seconds(lasted)), None);
        }
        assert_eq!(waits.note_cut(start + seconds(200), seconds(30)), None);
        let learnt = Duration::from_millis(22_500);
        assert_eq!(waits.note_cut(start + seconds(231), seconds(30)), Some(learnt));
        assert_eq!(waits.longest(start + seconds(300)), learnt);
        assert_eq!(waits.longest(start + seconds(231) + REMEMBERED_FOR), LONGEST_WAIT);
    }
}
