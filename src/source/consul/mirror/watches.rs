//! Which watches a mirror has: its lists always, and one for each service while the budget allows.
//! `in_use` chooses the services when it does not.
//!
//! Watches outlast a sync. One that fails ends, and the mirror retries on behalf of them all, so
//! that an outage is not met by thousands of retries. One that is only cut off or refused is no
//! fault: it is started again, or replaced by bulk reads, once a heartbeat shows that Consul works.

use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

use super::admission::Admission;
use super::{Action, Checks, Mirror, News, Note, Query, Report, State, Stop, Topic, Watch, WatchId};
use crate::catalog::Text;
use crate::source::Fault;
use crate::source::consul::api::WAIT;
use crate::source::consul::waits::{Interruption, LONGEST_WAIT};
use crate::source::cursor::Cursor;

/// Waits grow with the number of watches, so that renewing them costs the same at any size.
const WAIT_PER_SERVICE: Duration = Duration::from_millis(60);

#[derive(Default)]
pub struct Watches {
    /// Some service has no watch.
    pub is_bulk: bool,
    /// Something has lost its watch since [`Mirror::start_watches`] last ran.
    pub has_gap: bool,
    /// That was a service, so a scan must make up for it if it gets no watch again.
    pub has_lost_a_service: bool,
    running: HashMap<Topic, WatchId>,
    last_id: WatchId,
    admission: Admission,
    /// When the last of the watches that were started together makes its first request.
    starting_until: Option<Instant>,
    /// The latest report of each watch that spoke while the mirror was not following.
    deferred: BTreeMap<WatchId, Report>,
}

impl Watches {
    pub fn has(&self, service: &Text) -> bool {
        self.running.contains_key(&Topic::Service(service.clone()))
    }

    pub fn on_services(&self) -> impl Iterator<Item = &Text> {
        self.running.keys().filter_map(|topic| if let Topic::Service(name) = topic { Some(name) } else { None })
    }
}

impl Mirror {
    /// Whether a watch of its own is enough to keep the service current.
    pub(super) fn is_covered(&self, service: &Text) -> bool {
        !self.streaming.is_in_use && self.fits() && self.watches.has(service)
    }

    pub(super) fn take_report(&mut self, report: Report) -> Result<(), Stop> {
        if self.watches.running.get(&report.topic) != Some(&report.id) {
            return Ok(());
        }
        let is_following = matches!(self.state, State::Following);
        let predates_sync = report.arrived < self.sync_began;
        match report.news {
            News::Failed(fault) if is_following && !predates_sync => self.take_failure(&report.topic, fault)?,
            News::Failed(_) => self.take_interruption(&report.topic, Interruption::CutOff),
            News::Interrupted(how) => self.take_interruption(&report.topic, how),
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

    fn take_failure(&mut self, topic: &Topic, fault: Fault) -> Result<(), Stop> {
        self.stop_watch(topic);
        match topic {
            // Such a watch is an extra. The lists and the heartbeat show whether Consul works.
            Topic::Service(name) if !self.fits() => {
                self.bar(name);
                Ok(())
            }
            Topic::Service(name) => self.take_service_fault(name, fault),
            _ => Err(Stop::Fault(fault)),
        }
    }

    fn take_interruption(&mut self, topic: &Topic, how: Interruption) {
        self.stop_watch(topic);
        self.watches.has_lost_a_service |= matches!(topic, Topic::Service(_)) && self.fits();
        match (topic, how) {
            (_, Interruption::CutOff) => self.note_gap(),
            (Topic::Service(_), Interruption::Refused) => {
                self.watches.admission.note_refusal(self.now());
                let are_starting = self.watches.starting_until.take().is_some_and(|until| self.now() < until);
                if are_starting || self.watches.admission.has_given_up() {
                    self.stop_watches_on_services();
                }
                self.note_gap();
            }
            // The next heartbeat starts it with a plain read, so a list that is always refused is polled.
            (_, Interruption::Refused) => self.watches.has_gap = true,
        }
    }

    /// After a sync: stops the watches of services that are gone, or all if their indexes no longer mean anything.
    pub(super) fn prune_watches(&mut self) {
        let has_gone_back = std::mem::take(&mut self.has_gone_back);
        let is_gone = |topic: &Topic| matches!(topic, Topic::Service(name) if !self.names.contains_key(name));
        let topics = self.watches.running.keys().filter(|topic| has_gone_back || is_gone(topic));
        for topic in topics.cloned().collect::<Vec<_>>() {
            self.stop_watch(&topic);
        }
        self.failing.retain(|checks| self.watches.running.contains_key(&Topic::Failing(checks)));
        (self.watches.has_gap, self.watches.has_lost_a_service) = (false, false);
    }

    pub(super) fn start_watches(&mut self) {
        let has_gap = std::mem::take(&mut self.watches.has_gap);
        let has_lost_a_service = std::mem::take(&mut self.watches.has_lost_a_service);
        for (topic, index) in [(Topic::Names, self.names_index), (Topic::Nodes, self.nodes_index)] {
            let mut cursor = Cursor::after(index);
            if has_gap {
                cursor.restart();
            }
            self.watch_list(topic, cursor);
        }

        if self.watches.on_services().count() > self.conditions.watch_capacity {
            self.stop_watches_on_services();
            self.want_scan();
        }
        if self.fits() {
            self.watch_every_service();
        } else {
            self.watch_services_in_use();
        }
        let is_bulk = !self.fits() || self.unwatched().next().is_some();
        self.watches.is_bulk = is_bulk;
        if !is_bulk {
            self.watches.admission.open();
        } else if has_lost_a_service {
            self.want_scan();
        }

        // A list that was cut off is started again even if it is no longer needed, or it would go out of date.
        if self.watches.is_bulk || self.streaming.is_in_use || self.failing.is_in_use() {
            for checks in Checks::all(self.cluster.has_namespace) {
                self.watch_list(Topic::Failing(checks), Cursor::default());
            }
        }
    }

    pub(super) fn unwatch(&mut self, service: &Text) {
        self.stop_watch(&Topic::Service(service.clone()));
    }

    fn unwatched(&self) -> impl Iterator<Item = &Text> {
        self.names.keys().filter(|name| !self.watches.has(name) && !self.services.is_set_aside(name))
    }

    fn watch_list(&mut self, topic: Topic, cursor: Cursor) {
        if !self.watches.running.contains_key(&topic) {
            self.start_watch(topic, cursor, WAIT, Duration::ZERO);
        }
    }

    fn watch_every_service(&mut self) {
        let wait = (WAIT_PER_SERVICE * self.names.len() as u32).clamp(WAIT, LONGEST_WAIT);
        self.watch_services(self.unwatched().cloned().collect(), wait);
    }

    /// Starts with the first, and goes as far as the permits and the agent allow.
    pub(super) fn watch_services(&mut self, mut chosen: Vec<Text>, wait: Duration) {
        if chosen.is_empty() {
            return;
        }
        chosen.truncate(self.watches.admission.admit(self.now()).min(self.conditions.spare_permits));
        self.conditions.spare_permits -= chosen.len();
        if !chosen.is_empty() && !self.streaming.is_in_use && !std::mem::replace(&mut self.streaming.is_asked, true) {
            self.ask(Query::Streaming);
        }
        for (name, place) in chosen.into_iter().zip(0..) {
            let cursor = Cursor::after(self.services.stamp(&name).map_or(0, |stamp| stamp.index));
            let delay = self.conditions.start_interval * place;
            self.watches.starting_until = self.watches.starting_until.max(Some(self.now() + delay));
            if !self.fits() {
                self.note(Note::Watched(name.clone()));
            }
            self.start_watch(Topic::Service(name), cursor, wait, delay);
        }
    }

    fn start_watch(&mut self, topic: Topic, cursor: Cursor, wait: Duration, delay: Duration) {
        self.watches.last_id.0 += 1;
        let id = self.watches.last_id;
        self.watches.running.insert(topic.clone(), id);
        self.actions.push(Action::Watch(Watch { id, topic, cursor, wait, delay }));
    }

    fn stop_watches_on_services(&mut self) {
        for name in self.watches.on_services().cloned().collect::<Vec<_>>() {
            self.unwatch(&name);
        }
    }

    fn stop_watch(&mut self, topic: &Topic) {
        if let Some(id) = self.watches.running.remove(topic) {
            self.watches.deferred.remove(&id);
            self.actions.push(Action::Unwatch(id));
            if let Topic::Service(name) = topic {
                self.note(Note::Unwatched(name.clone()));
                self.refreshes.look_again();
            }
        }
    }
}
