//! Joins registrations, allocations and check results into instances. It does no I/O.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::checks::{Poll, Polled};
use super::tables::Change;
use super::wire::{Allocation, Finding, ServiceRegistration};
use crate::catalog::{Check, Contents, Instance, Node, Registration, ServiceId, Status, Text, Update, fold};
use crate::source::Fault;

/// The ID of the check that says why an instance without a failing check of its own is not served.
const OWN_CHECK: &str = "nomad:allocation";

#[derive(Default)]
pub struct Mirror {
    services: HashMap<ServiceId, Vec<ServiceRegistration>>,
    allocations: HashMap<Text, Allocation>,
    old_clients: HashSet<Text>,
    /// By allocation.
    results: HashMap<Text, Results>,
    /// The allocations whose last poll failed.
    failing: HashMap<Text, Fault>,
    /// By ID, what was served before a restart. It stands in until the first poll succeeds.
    held: HashMap<Text, Arc<Instance>>,
    changed_services: HashSet<ServiceId>,
    changed_allocations: HashSet<Text>,
}

#[derive(PartialEq)]
enum Results {
    Read {
        findings: Vec<Finding>,
        may_have_stopped: bool,
    },
    /// Holds for this version of the job.
    NoneDeclared(u64),
    NeverRead(Fault),
}

impl Mirror {
    pub fn new(held: Option<&Contents>) -> Self {
        let instances = held.iter().flat_map(|held| held.services.values()).flat_map(|service| &service.instances);
        let judged = instances.filter(|instance| instance.checks.iter().all(|check| check.id != OWN_CHECK));
        Self { held: judged.map(|instance| (instance.id.clone(), Arc::clone(instance))).collect(), ..Self::default() }
    }

    /// Whether the leader must confirm it: a server that is behind, or a token that has just lost
    /// its rights, gives too little without saying so.
    pub fn doubts(&self, change: &Change) -> bool {
        match change {
            Change::Registrations(registrations) => {
                let remaining: HashSet<&Text> = registrations.iter().map(|registration| &registration.id).collect();
                let lost = self.registrations().filter(|registration| !remaining.contains(&registration.id)).count();
                let known: HashSet<&Text> = self.registrations().map(|registration| &registration.namespace).collect();
                let may_lack_rights = |registration: &ServiceRegistration| {
                    !known.contains(&registration.namespace) && !self.allocations.contains_key(&registration.allocation)
                };
                (lost > 0 && lost * 2 >= self.registrations().count()) || registrations.iter().any(may_lack_rights)
            }
            Change::Allocations(allocations) => {
                let remaining: HashSet<&Text> = allocations.iter().map(|allocation| &allocation.id).collect();
                self.registrations().any(|registration| {
                    self.running(registration).is_some() && !remaining.contains(&registration.allocation)
                })
            }
            Change::OldClients(_) => false,
            Change::WentBack => true,
        }
    }

    pub fn apply(&mut self, change: Change) {
        match change {
            Change::Registrations(mut registrations) => {
                registrations.sort_by(|a, b| a.id.cmp(&b.id));
                let mut services: HashMap<ServiceId, Vec<ServiceRegistration>> = HashMap::default();
                for registration in registrations {
                    let datacenter = Some(registration.datacenter.as_str()).filter(|name| !name.is_empty());
                    let id = ServiceId::new(datacenter, &registration.namespace, &registration.service_name);
                    services.entry(id).or_default().push(registration);
                }
                replace(&mut self.services, services, &mut self.changed_services);
                let ids: HashSet<&Text> =
                    self.services.values().flatten().map(|registration| &registration.id).collect();
                self.held.retain(|id, _| ids.contains(id));
            }
            Change::Allocations(allocations) => {
                let allocations = allocations.into_iter().map(|one| (one.id.clone(), one)).collect();
                replace(&mut self.allocations, allocations, &mut self.changed_allocations);
                self.results.retain(|id, _| self.allocations.get(id).is_some_and(Allocation::is_running));
                self.failing.retain(|id, _| self.results.contains_key(id));
            }
            Change::OldClients(clients) if clients != self.old_clients => {
                self.old_clients = clients;
                self.changed_services.extend(self.services.keys().cloned());
            }
            Change::OldClients(_) | Change::WentBack => {}
        }
    }

    pub fn record(&mut self, id: Text, polled: Polled) {
        let Some(allocation) = self.allocations.get(&id).filter(|allocation| allocation.is_running()) else { return };
        match &polled {
            Polled::Failed(fault) => self.failing.insert(id.clone(), fault.clone()),
            _ => self.failing.remove(&id),
        };
        let results = match (polled, self.results.get_mut(&id)) {
            // A stopped allocation also has no results, and must not pass for healthy before its
            // state arrives. So the checks count as removed only the second time.
            (Polled::Findings(now), Some(Results::Read { findings, may_have_stopped: doubt @ false }))
                if now.is_empty() && !findings.is_empty() =>
            {
                *doubt = true;
                return;
            }
            (Polled::Findings(findings), _) => Results::Read { findings, may_have_stopped: false },
            (Polled::NoneDeclared, _) => Results::NoneDeclared(allocation.job_version),
            (Polled::Failed(fault), None | Some(Results::NeverRead(_))) => Results::NeverRead(fault),
            (Polled::Failed(_), Some(_)) => return,
        };
        if self.results.get(&id) != Some(&results) {
            self.changed_allocations.insert(id.clone());
            self.results.insert(id, results);
        }
    }

    /// The allocations to poll, by client.
    pub fn polls(&self, only_new: bool) -> HashMap<Text, Vec<Poll>> {
        let mut polls: HashMap<Text, Vec<Poll>> = HashMap::default();
        let mut seen = HashSet::default();
        for registration in self.registrations().filter(|registration| !self.old_clients.contains(&registration.node)) {
            let Some(allocation) = self.running(registration) else { continue };
            let is_unknown = match self.results.get(&allocation.id) {
                Some(_) if only_new => continue,
                Some(Results::NoneDeclared(version)) if *version == allocation.job_version => continue,
                results => !matches!(results, Some(Results::Read { .. })),
            };
            if seen.insert(&allocation.id) {
                polls
                    .entry(registration.node.clone())
                    .or_default()
                    .push(Poll { allocation: allocation.id.clone(), is_unknown });
            }
        }
        polls
    }

    /// A fault if polls are due and the last of each has failed, so that no health is known.
    pub fn blindness(&self) -> Option<Fault> {
        if self.failing.is_empty() {
            return None;
        }
        let polled = self.registrations().filter(|registration| {
            self.running(registration).is_some() && !self.old_clients.contains(&registration.node)
        });
        let due = polled.filter(|registration| {
            !matches!(self.results.get(&registration.allocation), Some(Results::NoneDeclared(_)))
        });
        let causes: Option<Vec<&Fault>> = due.map(|registration| self.failing.get(&registration.allocation)).collect();
        let cause = *causes?.first()?;
        Some(Fault::new(format!(
            "no allocation's check results can be read; check that Nomad can reach its clients. For one of them: {cause}"
        )))
    }

    /// What has changed since the last call.
    pub fn updates(&mut self) -> Vec<Update> {
        let allocations = std::mem::take(&mut self.changed_allocations);
        let mut changed = std::mem::take(&mut self.changed_services);
        if !allocations.is_empty() {
            let is_touched = |registrations: &[ServiceRegistration]| {
                registrations.iter().any(|registration| allocations.contains(&registration.allocation))
            };
            changed.extend(self.services.iter().filter(|(_, all)| is_touched(all)).map(|(id, _)| id.clone()));
        }
        let update = |id: ServiceId| match self.services.get(&id) {
            Some(registrations) => Update::Upsert(id, self.service(registrations)),
            None => Update::Remove(id),
        };
        changed.into_iter().map(update).collect()
    }

    /// Everything, without a topology. Later updates start from here.
    pub fn contents(&mut self) -> Contents {
        self.changed_allocations.clear();
        self.changed_services.clear();
        let services = self.services.iter().map(|(id, registrations)| (id.clone(), self.service(registrations)));
        Contents { services: services.collect(), ..Contents::default() }
    }

    pub fn datacenter_of(&self, node: &str) -> Option<Text> {
        let is_there = |registration: &&ServiceRegistration| {
            self.running(registration).is_some_and(|one| one.node_name.eq_ignore_ascii_case(node))
        };
        self.registrations().find(is_there).map(|registration| fold(&registration.datacenter))
    }

    pub fn datacenters(&self) -> HashSet<&Text> {
        self.services.keys().filter_map(|id| id.datacenter.as_ref()).collect()
    }

    fn registrations(&self) -> impl Iterator<Item = &ServiceRegistration> {
        self.services.values().flatten()
    }

    fn running(&self, registration: &ServiceRegistration) -> Option<&Allocation> {
        self.allocations.get(&registration.allocation).filter(|allocation| allocation.is_running())
    }

    fn service(&self, registrations: &[ServiceRegistration]) -> Arc<Registration> {
        Arc::new(
            registrations.iter().map(|registration| Arc::new(self.instance(registration))).collect::<Vec<_>>().into(),
        )
    }

    fn instance(&self, registration: &ServiceRegistration) -> Instance {
        let name =
            self.allocations.get(&registration.allocation).map(|one| &one.node_name).filter(|name| !name.is_empty());
        let node =
            Node { name: name.unwrap_or(&registration.node).clone(), id: registration.node.clone(), ..Node::default() };
        let checks = self.checks(registration);
        Instance {
            id: registration.id.clone(),
            service: registration.service_name.clone(),
            node: Arc::new(node),
            address: Some(registration.address.clone()),
            port: registration.port,
            tags: registration.tags.clone().unwrap_or_default().into(),
            unchecked: checks.is_none(),
            checks: checks.unwrap_or_default(),
            ..Instance::default()
        }
    }

    /// `None` if Nomad cannot check it.
    fn checks(&self, registration: &ServiceRegistration) -> Option<Box<[Check]>> {
        let withheld =
            |reason: &str| Some([Check::new(OWN_CHECK, "Nomad allocation", Status::Critical, reason)].into());
        let allocation = match self.allocations.get(&registration.allocation) {
            None => return withheld("Nomad does not list its allocation"),
            Some(one) if !one.is_running() => {
                return withheld(&format!("its allocation is not running, but {}", one.client_status));
            }
            Some(_) if self.old_clients.contains(&registration.node) => return None,
            Some(allocation) => allocation,
        };
        match (self.results.get(&allocation.id), self.held.get(&registration.id)) {
            (Some(Results::Read { findings, .. }), _) => {
                let own = findings.iter().filter(|finding| finding.concerns(registration, allocation));
                Some(own.map(|finding| finding.check.clone()).collect())
            }
            (Some(Results::NoneDeclared(_)), _) => None,
            (_, Some(held)) => (!held.unchecked).then(|| held.checks.clone()),
            (Some(Results::NeverRead(cause)), None) => withheld(&format!("its check results cannot be read: {cause}")),
            (None, None) => withheld("its check results have not been read yet"),
        }
    }
}

fn replace<K: Clone + Eq + std::hash::Hash, V: PartialEq>(
    old: &mut HashMap<K, V>,
    new: HashMap<K, V>,
    changed: &mut HashSet<K>,
) {
    changed.extend(new.iter().filter(|(key, value)| old.get(key) != Some(value)).map(|(key, _)| key.clone()));
    changed.extend(old.keys().filter(|key| !new.contains_key(key)).cloned());
    *old = new;
}
