//! The mirror of one datacenter, as a state machine: events go in and actions come out. It does no
//! I/O and reads no clock; `driver` does both for it.
//!
//! ```text
//! Idle --Start--> Syncing --all read--> Following
//!  ^-----------------+----------------------+   a fault, or a reason to distrust the watches
//! ```
//!
//! While it follows, a service has a watch of its own if the budget allows. The others are followed
//! in bulk: their health from the lists of failing checks, and their instances from scans. Those
//! that are in use do not wait for a scan: the heaviest get the watches, and the rest are refreshed.

mod admission;
mod failing;
mod follow;
mod in_use;
mod messages;
mod refreshes;
mod rereads;
mod scan;
mod services;
mod set_aside;
mod streaming;
mod sync;
#[cfg(test)]
mod tests;
mod unread;
mod watches;

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use self::failing::Failing;
pub use self::failing::FailingList;
use self::in_use::InUse;
pub use self::in_use::MOST_IN_USE;
pub use self::messages::*;
use self::refreshes::Refreshes;
use self::rereads::Rereads;
use self::scan::Scan;
use self::services::Services;
pub use self::services::{find, sort};
use self::set_aside::Retry;
pub use self::set_aside::is_about_the_name;
use self::streaming::Streaming;
use self::sync::Stage;
pub use self::unread::Span;
use self::unread::Unread;
use self::watches::Watches;
use crate::catalog::{Node, Text, fold};
use crate::source::pacer::Pacer;

/// Under sustained churn, a costly read is followed by a pause of nine times its length.
pub const READ_PRICE: u32 = 10;
/// Five seconds of such reading need no pause, so that a burst of changes is not delayed.
pub const READ_BURST: Duration = Duration::from_secs(50);

pub struct Mirror {
    state: State,
    /// As of the event that is being handled.
    conditions: Conditions,
    actions: Vec<Action>,

    /// What the last sync learnt of the cluster.
    cluster: Cluster,
    /// The name under which the catalog has this datacenter. `None` until the first sync.
    datacenter: Option<Text>,
    names: Names,
    names_index: u64,
    /// When the list of names last changed while following.
    names_taken: Instant,
    nodes: Arc<Nodes>,
    nodes_index: u64,
    services: Services,
    failing: Failing,
    /// Those that the catalog has not been told of.
    changed_nodes: Vec<(Text, Option<Arc<Node>>)>,

    watches: Watches,
    streaming: Streaming,
    /// An index has fallen, so the next sync asks the leader and starts every watch anew.
    has_gone_back: bool,
    /// Whatever a watch reported before this is older than what the last sync read.
    sync_began: Instant,
    rereads: Rereads,
    in_use: InUse,
    refreshes: Refreshes,
    /// The scan that is under way while following.
    scan: Option<Scan>,
    /// When the next regular scan is due in bulk mode.
    scan_due: Instant,
    unread: Unread,
    /// As the last [`Note::Unread`] had it.
    noted_unread: Option<Span>,
    retry: Option<Retry>,
    /// `None` while a heartbeat is under way.
    heartbeat_due: Option<Instant>,
    scan_pacer: Pacer,
    /// Apart from the other, so that churn before an outage does not delay the recovery.
    sync_pacer: Pacer,
}

enum State {
    /// Before the first sync, and after [`Action::Stop`].
    Idle,
    /// Reading the datacenter whole. The catalog keeps what it has until that is done.
    Syncing(Box<Stage>),
    Following,
}

impl Mirror {
    /// What the catalog holds already is the measure by which the first sync doubts a removal.
    pub fn new(held: Held, nodes: impl IntoIterator<Item = Arc<Node>>, now: Instant) -> Self {
        let mut services = Services::default();
        for (name, registration) in &held {
            services.set(name, sort(registration.instances.clone()));
        }
        Self {
            state: State::Idle,
            conditions: Conditions {
                now,
                watch_capacity: 0,
                watch_share: 0,
                spare_permits: 0,
                start_interval: Duration::ZERO,
            },
            actions: Vec::new(),
            cluster: Cluster::default(),
            datacenter: None,
            names: held.into_keys().map(|name| (name, 0)).collect(),
            names_index: 0,
            names_taken: now,
            nodes: Arc::new(nodes.into_iter().map(|node| (fold(&node.name), node)).collect()),
            nodes_index: 0,
            services,
            failing: Failing::default(),
            changed_nodes: Vec::new(),
            watches: Watches::default(),
            streaming: Streaming::default(),
            has_gone_back: false,
            sync_began: now,
            rereads: Rereads::default(),
            in_use: InUse::default(),
            refreshes: Refreshes::default(),
            scan: None,
            scan_due: now,
            unread: Unread::default(),
            noted_unread: None,
            retry: None,
            heartbeat_due: None,
            scan_pacer: Pacer::new(READ_BURST),
            sync_pacer: Pacer::new(READ_BURST),
        }
    }

    pub fn handle(&mut self, event: Event, conditions: Conditions) -> Vec<Action> {
        self.conditions = conditions;
        match self.take(event) {
            Ok(()) if matches!(self.state, State::Following) => self.start_what_is_due(),
            Ok(()) => {}
            Err(stop) => {
                self.state = State::Idle;
                self.actions.push(Action::Stop(stop));
            }
        }
        std::mem::take(&mut self.actions)
    }

    /// When to send [`Event::Timer`], if nothing else happens first.
    pub fn deadline(&self) -> Option<Instant> {
        match &self.state {
            State::Idle => None,
            State::Syncing(stage) => stage.deadline(),
            State::Following => {
                [self.heartbeat_due, self.next_scan(), self.refreshes.next_due(self.now())].into_iter().flatten().min()
            }
        }
    }

    fn take(&mut self, event: Event) -> Result<(), Stop> {
        match event {
            Event::Start => self.begin_sync(),
            Event::Failed(fault) => return Err(Stop::Fault(fault)),
            Event::Watch(report) => self.take_report(report)?,
            Event::Ranked(ranking) => self.take_ranking(ranking),
            Event::Woken(name) if self.is_left_to_scans(&name) => self.refreshes.wake(name, self.conditions.now),
            Event::Woken(_) => {}
            Event::Timer if matches!(&self.state, State::Syncing(stage) if stage.deadline().is_some()) => {
                self.end_pause();
            }
            Event::Timer => {}
            Event::Answered(answer) => match std::mem::replace(&mut self.state, State::Following) {
                State::Idle => self.state = State::Idle,
                State::Syncing(stage) => self.continue_sync(*stage, answer)?,
                State::Following => self.take_answer(answer)?,
            },
        }
        Ok(())
    }

    fn now(&self) -> Instant {
        self.conditions.now
    }

    fn ask(&mut self, query: Query) {
        self.actions.push(Action::Ask(query));
    }

    fn note(&mut self, note: Note) {
        self.actions.push(Action::Note(note));
    }

    /// Takes a new list of nodes, and gives the names of those that changed or left.
    fn replace_nodes(&mut self, mut nodes: Nodes, index: u64) -> Vec<Text> {
        let mut altered = Vec::new();
        for name in self.nodes.keys().filter(|name| !nodes.contains_key(*name)) {
            self.changed_nodes.push((name.clone(), None));
            altered.push(name.clone());
        }
        for (name, node) in &mut nodes {
            match self.nodes.get(name) {
                // The catalog has this allocation, so keeping the new one would make two.
                Some(old) if old == node => *node = Arc::clone(old),
                old => {
                    self.changed_nodes.push((name.clone(), Some(Arc::clone(node))));
                    altered.extend(old.map(|_| name.clone()));
                }
            }
        }
        (self.nodes, self.nodes_index) = (Arc::new(nodes), index);
        altered
    }

    fn take_changes(&mut self) -> Changes {
        Changes { services: self.services.take_changes(), nodes: std::mem::take(&mut self.changed_nodes) }
    }

    /// All that is held, as changes to nothing.
    fn take_everything(&mut self) -> Changes {
        self.services.forget_changes();
        self.changed_nodes = Vec::new();
        let all = self.services.iter().map(|(name, _)| self.services.as_change(name));
        Changes {
            services: all.filter(|change| change.registration.is_some() || change.fault.is_some()).collect(),
            nodes: self.nodes.iter().map(|(name, node)| (name.clone(), Some(Arc::clone(node)))).collect(),
        }
    }
}

/// Whether more than half is gone. Only the leader's word is taken for that.
fn is_mass_removal(before: usize, left: usize) -> bool {
    left * 2 < before
}
