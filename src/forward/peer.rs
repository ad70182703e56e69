//! What is known of one upstream server: whether it is failing, and whether it loops back.

use std::net::SocketAddr;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::exchange::Failure;
use super::lock;

/// A failing server is asked last for this long. Then one question tries it in its usual place.
const DEMOTION: Duration = Duration::from_secs(10);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

pub(super) struct Peer {
    pub address: SocketAddr,
    state: Mutex<History>,
}

#[derive(Default)]
struct History {
    /// The last failure, unless an answer has come since.
    failed: Option<Instant>,
    /// When it was last let in for a trial.
    tried: Option<Instant>,
    warned: Option<Instant>,
    owes_recovery_notice: bool,
    probe: Option<u64>,
    /// The last probe that came back. While there is one, the server is out of use.
    returned_probe: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rank {
    Usual,
    Last,
}

fn within(period: Duration, event: Option<Instant>) -> bool {
    event.is_some_and(|at| at.elapsed() < period)
}

impl Peer {
    pub fn new(address: SocketAddr) -> Self {
        Self { address, state: Mutex::default() }
    }

    /// Its place for one question, or `None` while it loops.
    pub fn rank(&self) -> Option<Rank> {
        let mut state = lock(&self.state);
        if state.returned_probe.is_some() {
            return None;
        }
        if state.failed.is_some() {
            if within(DEMOTION, state.failed.max(state.tried)) {
                return Some(Rank::Last);
            }
            state.tried = Some(Instant::now());
        }
        Some(Rank::Usual)
    }

    pub fn is_troubled(&self) -> bool {
        let state = lock(&self.state);
        state.returned_probe.is_some() || within(DEMOTION, state.failed)
    }

    pub fn note_answer(&self) {
        let mut state = lock(&self.state);
        state.failed = None;
        if std::mem::take(&mut state.owes_recovery_notice) {
            drop(state);
            tracing::info!("upstream {} answers again", self.address);
        }
    }

    pub fn note_failure(&self, failure: &Failure) {
        let mut state = lock(&self.state);
        state.failed = Some(Instant::now());
        if !within(WARNING_INTERVAL, state.warned) {
            state.warned = state.failed;
            state.owes_recovery_notice = true;
            drop(state);
            tracing::warn!("upstream {} {failure}", self.address);
        }
    }

    pub fn begin_probe(&self, token: u64) {
        lock(&self.state).probe = Some(token);
    }

    pub fn was_probed_with(&self, token: u64) -> bool {
        lock(&self.state).probe == Some(token)
    }

    /// Takes the server out of use, and says whether that is news.
    pub fn note_returned_probe(&self, token: u64) -> bool {
        lock(&self.state).returned_probe.replace(token).is_none()
    }

    /// Puts the server back in use unless this probe returned, and says whether that is news.
    pub fn end_probe(&self, token: u64) -> bool {
        let mut state = lock(&self.state);
        (state.returned_probe.take_if(|last| *last != token)).is_some()
    }
}
