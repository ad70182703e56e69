//! A scan reads every service of a datacenter: from the node dump, or else one by one.

use std::sync::Arc;

use foldhash::HashMap;
use tokio::time::Instant;

use super::services::Services;
use super::set_aside::is_about_one_service;
use super::{Action, Answer, Dump, Instances, Mirror, Names, Nodes, Query, Stop, is_mass_removal};
use crate::catalog::Text;
use crate::source::Fault;
use crate::source::consul::api::{Mode, Read};

/// Up to this many services, reading each is as quick as the dump.
pub const FEW_SERVICES: usize = 50;
/// Leaves permits for the reads that cannot wait for the end of the scan.
const PARALLEL_READS: usize = 2;

pub struct Scan {
    pub mode: Mode,
    pub began: Instant,
    /// Once the scan is done, it has every service that was listed, if only as an empty one.
    pub services: HashMap<Text, Read<Instances>>,
    /// Those that could not be read, in place of an entry in `services`.
    pub unreadable: HashMap<Text, Fault>,
    /// The dump came from a server that had not caught up with the lists.
    pub is_behind: bool,
    lists_index: u64,
    unread: Vec<Text>,
    unanswered: usize,
}

impl Mirror {
    /// `lists_index` is the highest index of the lists, which were read before.
    pub(super) fn begin_scan(&mut self, unread: Vec<Text>, nodes: Arc<Nodes>, lists_index: u64, mode: Mode) -> Scan {
        let (services, unreadable) = Default::default();
        let mut scan = Scan {
            mode,
            began: self.now(),
            services,
            unreadable,
            is_behind: false,
            lists_index,
            unread,
            unanswered: 0,
        };
        if scan.unread.len() > FEW_SERVICES {
            let held = scan.unread.iter().map(|name| (name.clone(), self.services.registration(name))).collect();
            self.ask(Query::Dump(held, nodes, mode));
            scan.unanswered = 1;
        } else {
            scan.read_more(&mut self.actions);
        }
        scan
    }
}

impl Scan {
    pub fn names(names: &Names) -> Vec<Text> {
        names.keys().cloned().collect()
    }

    pub fn take(&mut self, answer: Answer, actions: &mut Vec<Action>) -> Result<(), Stop> {
        match answer {
            Answer::Dump(Some(Read { value: Dump { services: dumped, last_modified }, mut stamp })) => {
                self.is_behind = stamp.index < self.lists_index;
                // Since Consul 1.13 the index may be that of peers' nodes, which are read later. A check
                // that failed in between would then pass for older than the dump.
                stamp.index = stamp.index.min(last_modified.max(self.lists_index));
                let empty = self.unread.drain(..).map(|name| (name, Vec::new()));
                self.services = empty.chain(dumped).map(|(name, value)| (name, Read { value, stamp })).collect();
            }
            Answer::Dump(None) => {}
            Answer::Scan(name, Ok(read)) => drop(self.services.insert(name, read)),
            Answer::Scan(name, Err(fault)) if is_about_one_service(&fault) => drop(self.unreadable.insert(name, fault)),
            Answer::Scan(_, Err(fault)) => return Err(Stop::Fault(fault)),
            _ => return Ok(()),
        }
        self.unanswered -= 1;
        self.read_more(actions);
        Ok(())
    }

    pub fn is_done(&self) -> bool {
        self.unanswered == 0
    }

    /// The services that have instances in `held`, or may have, and none in this scan.
    pub fn emptied(&self, held: &Services) -> Vec<Text> {
        let with_instances = held.iter().filter(|(name, own)| !own.instances.is_empty() || held.is_set_aside(name));
        let with_instances = with_instances.map(|(name, _)| name);
        with_instances.filter(|name| self.count(name) == 0 && !self.unreadable.contains_key(*name)).cloned().collect()
    }

    /// Whether the scan lacks most of the services that are held, or most of the instances.
    pub fn is_mass_removal(&self, held: &Services) -> bool {
        let (mut services_before, mut services_left, mut instances_before, mut instances_left) = (0, 0, 0, 0);
        for (name, registration) in held.iter().filter(|(name, _)| !self.unreadable.contains_key(*name)) {
            let before = registration.instances.len();
            let left = self.count(name).min(before);
            services_before += usize::from(before > 0);
            services_left += usize::from(left > 0);
            instances_before += before;
            instances_left += left;
        }
        is_mass_removal(services_before, services_left) || is_mass_removal(instances_before, instances_left)
    }

    fn count(&self, name: &str) -> usize {
        self.services.get(name).map_or(0, |read| read.value.len())
    }

    fn read_more(&mut self, actions: &mut Vec<Action>) {
        while self.unanswered < PARALLEL_READS
            && let Some(name) = self.unread.pop()
        {
            actions.push(Action::Ask(Query::Scan(name, self.mode)));
            self.unanswered += 1;
        }
    }
}
