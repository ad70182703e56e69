//! Which watches a mirror has: its lists always, and one for each service while the budget allows.
//! Watches outlast a sync. One that fails ends, and the mirror retries on behalf of them all, so
//! that an outage is not met by thousands of retries.

use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::HashMap;

use super::failing::STATUSES;
use super::{Action, Mirror, News, Report, State, Stop, Topic, Watch, WatchId};
use crate::catalog::Text;
use crate::source::consul::api::WAIT;
use crate::source::cursor::Cursor;

/// Waits grow with the number of watches, so that renewing them costs the same at any size.
const WAIT_PER_SERVICE: Duration = Duration::from_millis(60);
/// The most that Consul allows.
const LONGEST_WAIT: Duration = Duration::from_mins(10);
/// Each new watch makes a server run its query, so thousands must not start at once.
const START_INTERVAL: Duration = Duration::from_micros(250);

#[derive(Default)]
pub struct Watches {
    /// Some service has no watch.
    pub is_bulk: bool,
    running: HashMap<Topic, WatchId>,
    last_id: WatchId,
    /// The latest report of each watch that spoke while the mirror was not following.
    deferred: BTreeMap<WatchId, Report>,
}

impl Watches {
    /// Whether a watch of its own keeps the service current.
    pub fn covers(&self, service: &Text) -> bool {
        self.running.contains_key(&Topic::Service(service.clone()))
    }
}

impl Mirror {
    pub(super) fn take_report(&mut self, report: Report) -> Result<(), Stop> {
        if self.watches.running.get(&report.topic) != Some(&report.id) {
            return Ok(());
        }
        let is_following = matches!(self.state, State::Following);
        let predates_sync = report.arrived < self.sync_began;
        match report.news {
            News::Failed(fault) => {
                self.stop_watch(&report.topic);
                match (is_following, predates_sync) {
                    (true, false) => return Err(Stop::Fault(fault)),
                    (true, true) => self.start_watches(),
                    (false, _) => {}
                }
            }
            // A sync that is under way may have read what came before the restore, so it too starts over.
            News::WentBack if !std::mem::replace(&mut self.has_gone_back, true) => return Err(Stop::Resync),
            News::WentBack => {}
            _ if !is_following => {
                self.watches.deferred.insert(report.id, report);
            }
            // A sync reads everything again but the lists of failing checks.
            News::Names(_) | News::Nodes(_) | News::Service(_) if predates_sync => {}
            news => self.take_news(report.topic, news)?,
        }
        Ok(())
    }

    pub(super) fn take_deferred_reports(&mut self) -> Result<(), Stop> {
        while let Some((_, report)) = self.watches.deferred.pop_first() {
            self.take_report(report)?;
        }
        Ok(())
    }

    /// After a sync: stops the watches of services that are gone, or all if their indexes no longer mean anything.
    pub(super) fn prune_watches(&mut self) {
        let has_gone_back = std::mem::take(&mut self.has_gone_back);
        let is_gone = |topic: &Topic| matches!(topic, Topic::Service(name) if !self.names.contains_key(name));
        let topics = self.watches.running.keys().filter(|topic| has_gone_back || is_gone(topic));
        for topic in topics.cloned().collect::<Vec<_>>() {
            self.stop_watch(&topic);
        }
        self.failing.retain(|status| self.watches.running.contains_key(&Topic::Failing(status)));
    }

    pub(super) fn start_watches(&mut self) {
        self.watch_list(Topic::Names, Cursor::after(self.names_index));
        self.watch_list(Topic::Nodes, Cursor::after(self.nodes_index));
        // A catalog that cannot be watched whole leaves the connections to others.
        if self.names.len() <= self.conditions.watch_capacity {
            self.watch_services();
        }
        self.watches.is_bulk = self.names.keys().any(|name| !self.watches.covers(name));
        if self.watches.is_bulk {
            for status in STATUSES {
                self.watch_list(Topic::Failing(status), Cursor::default());
            }
        }
    }

    pub(super) fn unwatch(&mut self, service: &Text) {
        self.stop_watch(&Topic::Service(service.clone()));
    }

    fn watch_list(&mut self, topic: Topic, cursor: Cursor) {
        if !self.watches.running.contains_key(&topic) {
            self.start_watch(topic, cursor, WAIT, Duration::ZERO);
        }
    }

    fn watch_services(&mut self) {
        let wait = (WAIT_PER_SERVICE * self.names.len() as u32).clamp(WAIT, LONGEST_WAIT);
        let unwatched = self.names.keys().filter(|name| !self.watches.covers(name));
        let chosen: Vec<Text> = unwatched.take(self.conditions.spare_permits).cloned().collect();
        self.conditions.spare_permits -= chosen.len();
        for (name, place) in chosen.into_iter().zip(0..) {
            let cursor = Cursor::after(self.services.stamp(&name).map_or(0, |stamp| stamp.index));
            self.start_watch(Topic::Service(name), cursor, wait, START_INTERVAL * place);
        }
    }

    fn start_watch(&mut self, topic: Topic, cursor: Cursor, wait: Duration, delay: Duration) {
        self.watches.last_id.0 += 1;
        let id = self.watches.last_id;
        self.watches.running.insert(topic.clone(), id);
        self.actions.push(Action::Watch(Watch { id, topic, cursor, wait, delay }));
    }

    fn stop_watch(&mut self, topic: &Topic) {
        if let Some(id) = self.watches.running.remove(topic) {
            self.watches.deferred.remove(&id);
            self.actions.push(Action::Unwatch(id));
        }
    }
}
