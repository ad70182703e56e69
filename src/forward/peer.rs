//! What is known of one upstream server: whether it is failing, and whether it loops back.
//!
//! A healthy resolver is slow for some names and fails others, so one missed question is no
//! evidence. Moving it down the order for that would send every name to a server that may know
//! less, such as a public one behind a company's.

use std::net::SocketAddr;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use hickory_proto::rr::Name;

use super::exchange::Failure;
use super::lock;
use crate::problems::{Reporter, Topic};

/// A failing server is asked last for this long. Then one question tries it in its usual place.
const DEMOTION: Duration = Duration::from_secs(10);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

pub(super) struct Peer {
    pub address: SocketAddr,
    history: Mutex<History>,
    failing: Reporter,
    looping: Reporter,
}

#[derive(Default)]
struct History {
    has_answered: bool,
    /// Since its last answer.
    misses: Option<Misses>,
    /// When it was last found to be failing, unless an answer has come since.
    failed: Option<Instant>,
    /// When it was last let in for a trial.
    tried: Option<Instant>,
    warned: Option<Instant>,
    owes_recovery_notice: bool,
    probe: Option<u64>,
    /// The last probe that came back. While there is one, the server is out of use.
    returned_probe: Option<u64>,
}

struct Misses {
    /// Clients ask for several types of a name at once, and those count as one.
    names: u32,
    last_name: Name,
    last_at: Instant,
    last_was_silence: bool,
}

/// Whose fault a missed question seems to be.
#[derive(Clone, Copy)]
pub(super) enum Blame {
    Server,
    /// It sent an error that no other upstream could better.
    Name,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rank {
    Usual,
    Last,
}

fn within(period: Duration, event: Option<Instant>) -> bool {
    event.is_some_and(|at| at.elapsed() < period)
}

impl Blame {
    /// How many names in a row a server must miss to count as failing.
    fn names_to_fail(self) -> u32 {
        match self {
            Self::Server => 3,
            Self::Name => 10,
        }
    }
}

impl Peer {
    pub fn new(address: SocketAddr) -> Self {
        let [failing, looping] = [(); 2].map(|()| Reporter::new(Topic::Upstream, address));
        Self { address, history: Mutex::default(), failing, looping }
    }

    /// Its place for one question, or `None` while it loops.
    pub fn rank(&self) -> Option<Rank> {
        let mut history = lock(&self.history);
        if history.returned_probe.is_some() {
            return None;
        }
        if history.failed.is_some() {
            if within(DEMOTION, history.failed.max(history.tried)) {
                return Some(Rank::Last);
            }
            history.tried = Some(Instant::now());
        }
        Some(Rank::Usual)
    }

    pub fn is_down(&self) -> bool {
        let history = lock(&self.history);
        history.returned_probe.is_some() || within(DEMOTION, history.failed)
    }

    /// Whether a probe could show something new: a loop, an outage, or the end of either.
    pub fn is_in_doubt(&self) -> bool {
        let history = lock(&self.history);
        let is_telling = |misses: &Misses| misses.last_was_silence || misses.last_at.elapsed() < DEMOTION;
        history.returned_probe.is_some() || history.misses.as_ref().is_some_and(is_telling)
    }

    pub fn note_answer(&self) {
        self.recover(&mut lock(&self.history));
    }

    pub fn note_miss(&self, name: &Name, failure: &Failure, blame: Blame) {
        let mut history = lock(&self.history);
        let names = match &history.misses {
            Some(earlier) if earlier.last_name == *name => earlier.names,
            Some(earlier) => earlier.names.saturating_add(1),
            None => 1,
        };
        let (last_name, last_at, last_was_silence) = (name.clone(), Instant::now(), failure.is_silence());
        history.misses = Some(Misses { names, last_name, last_at, last_was_silence });

        let was_trusted = history.has_answered && history.failed.is_none();
        if !was_trusted || matches!(failure, Failure::Unreachable(_)) || names >= blame.names_to_fail() {
            self.fail(&mut history, failure);
        }
    }

    /// A resolver that answers a probe is alive, but may still fail real names.
    pub fn note_probe_answer(&self) {
        let mut history = lock(&self.history);
        if history.misses.as_ref().is_none_or(|misses| misses.last_was_silence) {
            self.recover(&mut history);
        }
    }

    /// A resolver without a way to the root servers answers no probe, so this counts only after a miss.
    pub fn note_probe_timeout(&self) {
        let mut history = lock(&self.history);
        if history.failed.is_none() && history.misses.is_some() {
            self.fail(&mut history, &Failure::Timeout);
        }
    }

    pub fn begin_probe(&self, token: u64) {
        lock(&self.history).probe = Some(token);
    }

    pub fn was_probed_with(&self, token: u64) -> bool {
        lock(&self.history).probe == Some(token)
    }

    /// Takes the server out of use, and says whether that is news.
    pub fn note_returned_probe(&self, token: u64) -> bool {
        let mut history = lock(&self.history);
        self.looping.report(super::Error::Loop(self.address));
        history.returned_probe.replace(token).is_none()
    }

    /// Puts the server back in use unless this probe returned, and says whether that is news.
    pub fn end_probe(&self, token: u64) -> bool {
        let mut history = lock(&self.history);
        let has_healed = history.returned_probe.take_if(|last| *last != token).is_some();
        if has_healed {
            self.looping.clear();
        }
        has_healed
    }

    fn fail(&self, history: &mut History, failure: &Failure) {
        history.failed = Some(Instant::now());
        self.failing.report(format_args!("upstream {} {failure}", self.address));
        if !within(WARNING_INTERVAL, history.warned) {
            history.warned = history.failed;
            history.owes_recovery_notice = true;
            tracing::warn!("upstream {} {failure}", self.address);
        }
    }

    fn recover(&self, history: &mut History) {
        (history.has_answered, history.misses) = (true, None);
        if history.failed.take().is_some() {
            self.failing.clear();
        }
        if std::mem::take(&mut history.owes_recovery_notice) {
            tracing::info!("upstream {} answers again", self.address);
        }
    }
}
