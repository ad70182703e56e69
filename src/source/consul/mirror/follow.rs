//! Keeps a synced datacenter current, from what its watches report and the reads that this calls for.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::scan::Scan;
use super::services::{Verdict, find};
use super::set_aside::is_about_one_service;
use super::unread::Unread;
use super::{
    Action, Answer, Instances, Mirror, Names, News, Nodes, Note, Query, READ_PRICE, State, Stop, Topic, is_mass_removal,
};
use crate::catalog::{Instance, Text, fold};
use crate::source::Fault;
use crate::source::consul::api::{Mode, Read};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(2);
/// Watches tend to end together, and one heartbeat can serve them all.
const HEARTBEAT_AFTER_GAP: Duration = Duration::from_millis(100);
/// Catches what no list shows, such as a new passing check or a status that Consul does not define.
const SCAN_INTERVAL: Duration = Duration::from_mins(15);

impl Mirror {
    pub(super) fn begin_following(&mut self) {
        self.state = State::Following;
        self.heartbeat_due = Some(self.now() + HEARTBEAT_INTERVAL);
        (self.scan_due, self.unread) = (self.now() + SCAN_INTERVAL, Unread::default());
        self.streaming.restart(self.names_index);
        self.start_watches();
    }

    /// Runs after every event, so that a steady stream of news cannot put anything off.
    pub(super) fn start_what_is_due(&mut self) {
        let now = self.now();
        while let Some(query) = self.rereads.next() {
            self.ask(query);
        }
        self.start_refreshes();
        if self.heartbeat_due.take_if(|due| *due <= now).is_some() {
            self.ask(Query::Heartbeat);
        }
        if self.next_scan().is_some_and(|due| due <= now) {
            (self.scan_due, self.refreshes.cost) = (now + SCAN_INTERVAL, Duration::ZERO);
            self.unread.begin_scan();
            let (nodes, index) = (Arc::clone(&self.nodes), self.names_index.max(self.nodes_index));
            self.scan = Some(self.begin_scan(Scan::names(&self.names), nodes, index, Mode::Stale));
        }
        let changes = self.take_changes();
        if !changes.services.is_empty() || !changes.nodes.is_empty() {
            self.actions.push(Action::Publish(changes));
        }
        if self.scan.is_none() && !self.watches.is_bulk {
            // Only bulk mode repeats a scan that came from a server that was behind.
            self.unread.end_scan();
        }
        let unread = self.unread.span();
        if std::mem::replace(&mut self.noted_unread, unread) != unread {
            self.note(Note::Unread(unread));
        }
    }

    /// Something has changed that only a scan can find.
    pub(super) fn want_scan(&mut self) {
        self.unread.add(self.now());
        self.refreshes.look_again();
    }

    pub(super) fn next_scan(&self) -> Option<Instant> {
        let allowed = self.now() + self.scan_pacer.delay(self.now());
        match self.scan {
            Some(_) => None,
            None if self.unread.needs_scan() => Some(allowed),
            None => self.watches.is_bulk.then(|| self.scan_due.max(allowed)),
        }
    }

    pub(super) fn repeat_scan_if(&mut self, is_behind: bool) {
        if is_behind {
            self.scan_due = self.now() + HEARTBEAT_INTERVAL;
        } else {
            self.unread.end_scan();
        }
    }

    /// Something lacks a watch. Brings forward the heartbeat, after which watches are started.
    pub(super) fn note_gap(&mut self) {
        self.watches.has_gap = true;
        self.heartbeat_due = self.heartbeat_due.map(|due| due.min(self.now() + HEARTBEAT_AFTER_GAP));
    }

    pub(super) fn take_answer(&mut self, answer: Answer) -> Result<(), Stop> {
        match answer {
            Answer::Service(name, read) => {
                self.rereads.answered();
                match read {
                    Ok(read) => self.take_own_read(&name, read),
                    Err(fault) => self.take_service_fault(&name, fault)?,
                }
            }
            Answer::Refresh(name, read) => self.take_refresh(&name, read),
            Answer::Streaming(true) => self.distrust_watches(),
            Answer::Streaming(false) => {}
            // The token's rights have changed.
            Answer::Heartbeat { sees_servers } if sees_servers != self.cluster.sees_servers => {
                return Err(Stop::Resync);
            }
            Answer::Heartbeat { .. } => {
                self.heartbeat_due = Some(self.now() + HEARTBEAT_INTERVAL);
                // In bulk mode every registration has led to a scan already.
                if self.streaming.has_missed_a_registration(self.names_index) && !self.watches.is_bulk {
                    self.want_scan();
                }
                self.retry_set_aside();
                // In bulk mode, permits come free as the watches of former services end.
                if self.watches.is_bulk || self.watches.has_gap {
                    self.start_watches();
                }
            }
            answer => {
                if let Some(scan) = &mut self.scan {
                    scan.take(answer, &mut self.actions)?;
                }
                if let Some(scan) = self.scan.take_if(|scan| scan.is_done()) {
                    self.take_scan(scan)?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn take_news(&mut self, topic: Topic, news: News) -> Result<(), Stop> {
        match (topic, news) {
            (_, News::Names(read)) => self.take_names(read)?,
            (_, News::Nodes(read)) => self.take_nodes(read.value.nodes, read.stamp.index)?,
            (Topic::Service(name), News::Service(read)) => {
                self.streaming.note_report(read.stamp.index);
                if read.stamp.is_streamed {
                    self.distrust_watches();
                }
                self.take_service(&name, read);
            }
            (Topic::Failing(checks), News::Failing(list)) => {
                for name in self.failing.replace(checks, list, &self.services, self.now()) {
                    self.apply_failing_checks(&name);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn take_scan(&mut self, scan: Scan) -> Result<(), Stop> {
        if scan.is_mass_removal(&self.services) {
            return Err(Stop::Resync);
        }
        // The refreshes have a price of their own, and must not put off the next scan.
        let took = self.now() - scan.began;
        self.scan_pacer.charge(scan.began, (took - self.refreshes.cost.min(took / READ_PRICE)) * READ_PRICE);
        self.refreshes.forget_before(scan.began);
        for (name, read) in scan.services {
            if self.services.may_be_undone_by(&name, &read) {
                self.rereads.confirm(&name);
            } else {
                self.take_service(&name, read);
            }
        }
        for (name, fault) in scan.unreadable {
            self.take_service_fault(&name, fault)?;
        }
        self.repeat_scan_if(scan.is_behind);
        Ok(())
    }

    /// From now on the lists of failing checks count for the services that have watches too.
    fn distrust_watches(&mut self) {
        if !std::mem::replace(&mut self.streaming.is_in_use, true) {
            self.start_watches();
            for name in Scan::names(&self.names) {
                self.apply_failing_checks(&name);
            }
        }
    }

    pub(super) fn take_service_fault(&mut self, name: &Text, fault: Fault) -> Result<(), Stop> {
        // No read of the service can confirm that it is gone, but the leader's list can.
        if !self.names.contains_key(name) && is_about_one_service(&fault) {
            return Err(Stop::Resync);
        }
        self.set_aside(name, fault)
    }

    fn take_names(&mut self, Read { value: names, stamp }: Read<Names>) -> Result<(), Stop> {
        if stamp.index < self.names_index {
            return Ok(());
        }
        if stamp.index == self.names_index {
            // Other names at the same index mean other rights.
            let is_same = names.len() == self.names.len() && names.keys().all(|name| self.names.contains_key(name));
            return if is_same { Ok(()) } else { Err(Stop::Resync) };
        }
        if is_mass_removal(self.names.len(), names.len()) {
            return Err(Stop::Resync);
        }
        let old = std::mem::replace(&mut self.names, names);
        (self.names_index, self.names_taken) = (stamp.index, self.now());
        self.start_watches();
        for (name, digest) in &self.names {
            if old.get(name) != Some(digest) && !self.is_covered(name) {
                self.rereads.add(name);
            }
        }
        // A read can find a service that came and went between two lists, so those that are held count too.
        for name in old.keys().chain(self.services.iter().map(|(name, _)| name)) {
            if !self.names.contains_key(name) {
                self.rereads.confirm(name);
            }
        }
        // The list does not say which service has a new port or another instance.
        if self.watches.is_bulk {
            self.want_scan();
        }
        Ok(())
    }

    fn take_nodes(&mut self, nodes: Nodes, index: u64) -> Result<(), Stop> {
        if index < self.nodes_index {
            return Ok(());
        }
        if index == self.nodes_index {
            // Other nodes at the same index mean other rights.
            return if nodes == *self.nodes { Ok(()) } else { Err(Stop::Resync) };
        }
        if is_mass_removal(self.nodes.len(), nodes.len()) {
            return Err(Stop::Resync);
        }
        for node in self.replace_nodes(nodes, index) {
            for name in self.services.on_node(&node) {
                if !self.is_covered(name) {
                    self.rereads.add(name);
                }
            }
        }
        Ok(())
    }

    /// For a plain read of this service alone.
    pub(super) fn take_own_read(&mut self, name: &Text, read: Read<Instances>) {
        let asked = read.stamp.asked;
        self.take_service(name, read);
        if self.services.stamp(name).is_some_and(|held| held.asked == asked) {
            self.note(Note::Read(name.clone(), asked));
        }
    }

    fn take_service(&mut self, name: &Text, read: Read<Instances>) {
        // The service may have gone since, and neither a watch nor a list would say so. Only the leader
        // can overrule the list, and only if it was asked after that came.
        let overrules_list = read.stamp.is_consistent && read.stamp.asked > self.names_taken;
        let is_unlisted = !read.value.is_empty() && !overrules_list && !self.names.contains_key(name);
        match self.services.judge(name, &read) {
            Verdict::Outdated => {}
            Verdict::Doubtful => self.rereads.confirm(name),
            Verdict::Accept if is_unlisted => self.rereads.confirm(name),
            Verdict::Accept => {
                for former_owner in self.services.former_owners(name, &read.value) {
                    self.rereads.confirm(&former_owner);
                }
                if !self.is_covered(name) && self.brings_an_unlisted_version_of_a_node(name, &read.value) {
                    self.rereads.add(name);
                }
                self.accept(name, read);
            }
        }
    }

    /// A change to a node leads to a read of the services that are held on it. One whose first
    /// instance there was still on its way is not among them, and may bring the node as it was before.
    fn brings_an_unlisted_version_of_a_node(&self, name: &str, instances: &[Arc<Instance>]) -> bool {
        let held = self.services.instances(name);
        let mut arrivals = instances.iter().filter(|instance| find(held, instance).is_none());
        arrivals.any(|instance| {
            self.nodes.get(&fold(&instance.node.name)).is_some_and(|listed| !instance.node.is_as_listed(listed))
        })
    }

    pub(super) fn accept(&mut self, name: &Text, read: Read<Instances>) {
        let is_gone = read.value.is_empty() && !self.names.contains_key(name);
        if self.services.is_set_aside(name) {
            self.note_gap();
        }
        self.services.accept(name, read, self.now());
        if is_gone {
            self.services.forget(name);
            self.unwatch(name);
        } else {
            self.apply_failing_checks(name);
        }
    }

    fn apply_failing_checks(&mut self, name: &Text) {
        if !self.is_covered(name) && self.failing.apply(name, &mut self.services).needs_read {
            self.rereads.add(name);
        }
    }
}
