//! A sync reads the datacenter whole: at the start, after a fault, and when the watches cannot be
//! trusted. Any server's word is taken, unless it empties a service, says that most is gone, or its
//! index has fallen. Then the leader is asked.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::refreshes::Refreshes;
use super::rereads::Rereads;
use super::scan::{FEW_SERVICES, Scan};
use super::set_aside::is_about_one_service;
use super::{Action, Answer, Lists, Mirror, Query, READ_PRICE, State, Stop, is_mass_removal};
use crate::catalog::{Text, fold};
use crate::source::consul::api::{Mode, Read};
use crate::source::{Fault, FaultKind};

/// Repeated syncs are spaced out, but the data is not current meanwhile.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// What a sync is waiting for, in order.
pub enum Stage {
    AskingCluster,
    Pausing {
        until: Instant,
    },
    ReadingLists(Mode),
    Scanning(Lists, Scan),
    /// Some service was empty, which is also what a token without rights is told.
    CheckingRights(Lists, Scan),
    /// The leader is asked about each service that the scan has emptied. These are still to be asked about.
    Confirming(Lists, Scan, Vec<Text>),
}

impl Stage {
    pub fn deadline(&self) -> Option<Instant> {
        if let Self::Pausing { until } = self { Some(*until) } else { None }
    }
}

impl Mirror {
    pub(super) fn begin_sync(&mut self) {
        (self.rereads, self.refreshes, self.scan) = (Rereads::default(), Refreshes::default(), None);
        self.ask(Query::Cluster);
        self.wait_in(Stage::AskingCluster);
    }

    pub(super) fn continue_sync(&mut self, stage: Stage, answer: Answer) -> Result<(), Stop> {
        match (stage, answer) {
            (Stage::AskingCluster, Answer::Cluster(cluster)) => {
                self.cluster = cluster;
                self.pause_if_costly();
            }
            (Stage::ReadingLists(mode), Answer::Lists(lists)) => self.take_lists(lists, mode)?,
            (Stage::Scanning(lists, mut scan), answer) => {
                scan.take(answer, &mut self.actions)?;
                if scan.is_done() {
                    self.take_first_scan(lists, scan)?;
                } else {
                    self.wait_in(Stage::Scanning(lists, scan));
                }
            }
            (Stage::CheckingRights(lists, scan), Answer::Rights) => self.judge_removals(lists, scan)?,
            (Stage::Confirming(lists, mut scan, emptied), Answer::Service(name, Ok(read))) => {
                scan.services.insert(name, read);
                self.confirm_next(lists, scan, emptied)?;
            }
            // The leader's list says whether such a service is still there.
            (Stage::Confirming(..), Answer::Service(_, Err(fault))) if is_about_one_service(&fault) => {
                self.read_lists(Mode::Consistent);
            }
            (Stage::Confirming(..), Answer::Service(_, Err(fault))) => return Err(Stop::Fault(fault)),
            (stage, _) => self.wait_in(stage),
        }
        Ok(())
    }

    fn wait_in(&mut self, stage: Stage) {
        self.state = State::Syncing(Box::new(stage));
    }

    fn pause_if_costly(&mut self) {
        let pause = self.sync_pacer.delay(self.now()).min(LONGEST_PAUSE);
        if self.names.len() > FEW_SERVICES && !pause.is_zero() {
            self.wait_in(Stage::Pausing { until: self.now() + pause });
        } else {
            self.end_pause();
        }
    }

    pub(super) fn end_pause(&mut self) {
        self.sync_began = self.now();
        self.read_lists(if self.has_gone_back { Mode::Consistent } else { Mode::Stale });
    }

    fn read_lists(&mut self, mode: Mode) {
        self.ask(Query::Lists(mode));
        self.wait_in(Stage::ReadingLists(mode));
    }

    fn take_lists(&mut self, lists: Lists, mode: Mode) -> Result<(), Stop> {
        self.has_gone_back |= lists.names.stamp.index < self.names_index || lists.nodes.stamp.index < self.nodes_index;
        let is_suspect = self.has_gone_back
            || lists.require_visible().is_err()
            || is_mass_removal(self.names.len(), lists.names.value.len())
            || is_mass_removal(self.nodes.len(), lists.nodes.value.nodes.len());
        if is_suspect && mode == Mode::Stale {
            self.read_lists(Mode::Consistent);
            return Ok(());
        }
        lists.require_visible()?;
        let (nodes, index) =
            (Arc::new(lists.nodes.value.nodes.clone()), lists.names.stamp.index.max(lists.nodes.stamp.index));
        let scan = self.begin_scan(Scan::names(&lists.names.value), nodes, index, mode);
        self.wait_in(Stage::Scanning(lists, scan));
        Ok(())
    }

    fn take_first_scan(&mut self, lists: Lists, scan: Scan) -> Result<(), Stop> {
        if self.datacenter.is_some() {
            self.sync_pacer.charge(scan.began, (self.now() - scan.began) * READ_PRICE);
        }
        if let Some(fault) = scan.unreadable.values().next().filter(|_| scan.services.is_empty()) {
            return Err(Stop::Fault(fault.clone()));
        }
        if scan.services.values().all(|read| read.value.is_empty()) {
            let message = "Consul lists services but shows no instance of any; give keyway an ACL token with node:read on every name";
            return Err(Fault::of(FaultKind::Denied, message).into());
        }
        if scan.services.values().any(|read| read.value.is_empty()) {
            self.ask(Query::Rights);
            self.wait_in(Stage::CheckingRights(lists, scan));
            return Ok(());
        }
        self.judge_removals(lists, scan)
    }

    fn judge_removals(&mut self, lists: Lists, scan: Scan) -> Result<(), Stop> {
        if scan.mode == Mode::Consistent {
            return self.finish_sync(lists, scan);
        }
        let emptied = scan.emptied(&self.services);
        if emptied.len() > FEW_SERVICES || scan.is_mass_removal(&self.services) {
            self.read_lists(Mode::Consistent);
            return Ok(());
        }
        self.confirm_next(lists, scan, emptied)
    }

    fn confirm_next(&mut self, lists: Lists, scan: Scan, mut emptied: Vec<Text>) -> Result<(), Stop> {
        let Some(name) = emptied.pop() else { return self.finish_sync(lists, scan) };
        self.ask(Query::Confirm(name));
        self.wait_in(Stage::Confirming(lists, scan, emptied));
        Ok(())
    }

    fn finish_sync(&mut self, Lists { names, nodes }: Lists, mut scan: Scan) -> Result<(), Stop> {
        let datacenter = self.name_datacenter(nodes.value.datacenter)?;
        (self.names, self.names_index) = (names.value, names.stamp.index);
        self.replace_nodes(nodes.value.nodes, nodes.stamp.index);
        self.prune_watches();
        for (name, _) in self.services.iter().filter(|(name, _)| !scan.unreadable.contains_key(*name)) {
            scan.services.entry(name.clone()).or_insert(Read { value: Vec::new(), stamp: names.stamp });
        }
        for (name, read) in scan.services {
            self.accept(&name, read);
        }
        for (name, fault) in scan.unreadable {
            self.set_aside(&name, fault)?;
        }
        self.begin_following();
        self.repeat_scan_if(scan.is_behind);

        let is_whole = self.datacenter.replace(datacenter.clone()).as_ref() != Some(&datacenter);
        let changes = if is_whole { self.take_everything() } else { self.take_changes() };
        self.actions.push(Action::Synced { datacenter, is_whole, changes });
        self.take_deferred_reports()
    }

    /// The list of datacenters is in order of distance, so the nodes' word is needed only to break a tie.
    fn name_datacenter(&self, claimed: Option<Text>) -> Result<Text, Fault> {
        let listed = &self.cluster.datacenters;
        let name = listed.iter().find(|name| Some(*name) == claimed.as_ref()).or(listed.first()).or(claimed.as_ref());
        name.map(|name| fold(name))
            .ok_or_else(|| Fault::new("Consul lists no datacenter; check that its servers are running"))
    }
}
