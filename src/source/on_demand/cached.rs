//! What is known of one name, shared between those who ask for it and the task that reads it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::Reading;
use crate::catalog::{Delivery, Lease, Supply};
use crate::source::Fault;

/// How long the outcome of a read stands, failures included, when nothing keeps it current.
const FRESH_FOR: Duration = Duration::from_secs(2);
/// Short enough that a name in use is still asked for here, and so stays followed.
const LEASE: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_millis(1900);
/// Old data at once is worth more to a client than new data after its own timeout.
const PATIENCE_WITH_DATA: Duration = Duration::from_millis(500);

pub(super) struct CachedName(watch::Sender<State>);

struct State {
    supply: Option<Arc<Supply>>,
    /// The last read's, if it failed.
    fault: Option<Fault>,
    is_stale_at_source: bool,
    read_at: Option<Instant>,
    asked_at: Instant,
    task: Task,
    /// Shared with the leases that were given since the answer last changed.
    is_revoked: Arc<AtomicBool>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Task {
    None,
    /// Its first read has been under way since then.
    Starting(Instant),
    Following,
}

impl CachedName {
    pub fn new() -> Self {
        Self(watch::Sender::new(State {
            supply: None,
            fault: None,
            is_stale_at_source: false,
            read_at: None,
            asked_at: Instant::now(),
            task: Task::None,
            is_revoked: Arc::default(),
        }))
    }

    /// Notes a use. True for the one caller who must now start a task, or else call [`Self::release`].
    pub fn claim(&self) -> bool {
        self.0.send_if_modified(|state| {
            state.asked_at = Instant::now();
            let is_due = state.task == Task::None && !state.is_fresh();
            if is_due {
                state.task = Task::Starting(state.asked_at);
            }
            is_due
        })
    }

    pub fn release(&self) {
        self.0.send_modify(|state| {
            state.task = Task::None;
            state.revoke_leases();
        });
    }

    pub async fn answer(&self) -> Result<Delivery, Fault> {
        let mut changes = self.0.subscribe();
        let task = self.0.borrow().task;
        if let Task::Starting(since) = task {
            let patience = if self.holds_something() { PATIENCE_WITH_DATA } else { PATIENCE };
            let read = changes.wait_for(|state| state.task != task);
            timeout(patience.saturating_sub(since.elapsed()), read).await.ok();
        }
        self.0.borrow().answer()
    }

    pub fn supply(&self) -> Option<Arc<Supply>> {
        self.0.borrow().supply.clone()
    }

    pub fn holds_something(&self) -> bool {
        self.0.borrow().supply.as_deref().is_some_and(Supply::is_found)
    }

    pub fn idle_for(&self) -> Duration {
        self.0.borrow().asked_at.elapsed()
    }

    /// Returns whether someone who already has an answer would now get another.
    pub fn record(&self, outcome: Result<Reading, Fault>) -> bool {
        let mut has_changed = false;
        self.0.send_modify(|state| {
            let was_late = matches!(state.task, Task::Starting(since) if since.elapsed() >= PATIENCE_WITH_DATA);
            let (had_outcome, doubts) = (state.read_at.is_some(), state.doubts());
            match outcome {
                Ok(Reading { supply, stale, .. }) => {
                    if state.supply.as_deref() != Some(&supply) {
                        (state.supply, has_changed) = (Some(Arc::new(supply)), true);
                    }
                    (state.fault, state.is_stale_at_source) = (None, stale);
                }
                Err(fault) => state.fault = Some(fault),
            }
            (state.read_at, state.task) = (Some(Instant::now()), Task::Following);
            let is_other_answer = has_changed || doubts != state.doubts();
            if is_other_answer {
                state.revoke_leases();
            }
            has_changed = was_late || (had_outcome && is_other_answer);
        });
        has_changed
    }
}

impl State {
    fn is_fresh(&self) -> bool {
        self.read_at.is_some_and(|at| at.elapsed() < FRESH_FOR)
    }

    fn doubts(&self) -> (bool, bool) {
        (self.fault.is_some(), self.is_stale_at_source)
    }

    fn revoke_leases(&mut self) {
        std::mem::take(&mut self.is_revoked).store(true, Relaxed);
    }

    fn lease(&self) -> Option<Lease> {
        let until = match self.task {
            Task::Following => Instant::now() + LEASE,
            Task::None => self.read_at? + FRESH_FOR,
            Task::Starting(_) => return None,
        };
        Some(Lease { until, is_revoked: Arc::clone(&self.is_revoked) })
    }

    fn answer(&self) -> Result<Delivery, Fault> {
        let is_current = self.fault.is_none() && (self.task == Task::Following || self.is_fresh());
        match &self.supply {
            // That there was nothing a while ago must not pass for an empty service now.
            Some(supply) if is_current || supply.is_found() => {
                let stale = !is_current || self.is_stale_at_source;
                Ok(Delivery { supply: Arc::clone(supply), stale, lease: self.lease() })
            }
            _ => Err(self.fault.clone().unwrap_or_else(|| {
                Fault::new("the registry has not yet answered for this name; ask again, and check its links")
            })),
        }
    }
}
