//! Joins registrations, allocations and check results into instances. It does no I/O.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::poll::{Health, Poll};
use super::tables::{Change, Services};
use super::wire::{Allocation, ServiceRegistration};
use crate::catalog::{
    Address, Check, Contents, Details, Few, Instance, Meta, Node, Registration, ServiceId, Status, Text, Update, fold,
};
use crate::source::Fault;
use crate::source::service_parts::Unreadable;

/// The ID of the check that says why an instance without a failing check of its own is not served.
const OWN_CHECK: &str = "nomad:allocation";

#[derive(Default)]
pub struct Mirror {
    services: HashMap<ServiceId, Vec<ServiceRegistration>>,
    /// What `services` has of these is from their last successful read.
    unreadable: Unreadable,
    allocations: HashMap<Text, Allocation>,
    old_clients: HashSet<Text>,
    /// By allocation.
    health: HashMap<Text, Health>,
    /// The allocations whose last poll failed.
    failing: HashMap<Text, Fault>,
    /// By ID, what was served before a restart. It stands in until the first poll succeeds.
    held: HashMap<Text, Arc<Instance>>,
    changed_services: HashSet<ServiceId>,
    changed_allocations: HashSet<Text>,
}

/// What a registration lacks, and only its job and client tell.
#[derive(Default)]
struct Described {
    meta: Meta,
    client_meta: Meta,
    details: Option<Box<Details>>,
}

/// Which allocations to poll.
#[derive(Clone, Copy)]
pub enum Due {
    /// Those with a registration that no poll has covered.
    New,
    All,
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
            Change::Services(Services { registrations, unreadable }) => {
                let remaining: HashSet<&Text> = registrations.iter().map(|registration| &registration.id).collect();
                let lost = self
                    .registrations()
                    .filter(|one| !remaining.contains(&one.id) && !unreadable.contains_key(&one.name()))
                    .count();
                let known: HashSet<&Text> = self.registrations().map(|registration| &registration.namespace).collect();
                let may_lack_rights = |registration: &ServiceRegistration| {
                    !known.contains(&registration.namespace) && !self.allocations.contains_key(&registration.allocation)
                };
                (lost > 0 && lost * 2 >= self.registrations().count()) || registrations.iter().any(may_lack_rights)
            }
            Change::Allocations(allocations) => {
                let remaining: HashSet<&Text> = allocations.iter().map(|allocation| &allocation.id).collect();
                self.registrations().any(|registration| {
                    self.in_service(registration).is_some() && !remaining.contains(&registration.allocation)
                })
            }
            Change::OldClients(_) => false,
            Change::WentBack => true,
        }
    }

    pub fn apply(&mut self, change: Change) {
        match change {
            Change::Services(services) => self.replace_services(services),
            Change::Allocations(allocations) => {
                let allocations = allocations.into_iter().map(|one| (one.id.clone(), one)).collect();
                replace(&mut self.allocations, allocations, &mut self.changed_allocations);
                let is_in_service = |id: &Text| self.allocations.get(id).is_some_and(Allocation::is_in_service);
                self.health.retain(|id, _| is_in_service(id));
                self.failing.retain(|id, _| is_in_service(id));
            }
            Change::OldClients(clients) if clients != self.old_clients => {
                self.old_clients = clients;
                self.changed_services.extend(self.services.keys().cloned());
            }
            Change::OldClients(_) | Change::WentBack => {}
        }
    }

    fn replace_services(&mut self, Services { mut registrations, unreadable }: Services) {
        let mut faults = Unreadable::default();
        for ((namespace, name), fault) in &unreadable {
            faults.insert(ServiceId::new(None, namespace, name), fault.clone());
        }
        for registration in self.registrations() {
            if let Some(fault) = unreadable.get(&registration.name()) {
                // Now that its datacenters are known, the stand-in for the local one is not needed.
                faults.remove(&ServiceId::new(None, &registration.namespace, &registration.service_name));
                faults.insert(registration.service_id(), fault.clone());
                registrations.push(registration.clone());
            }
        }
        replace(&mut self.unreadable, faults, &mut self.changed_services);

        registrations.sort_by(|a, b| a.id.cmp(&b.id));
        let mut services: HashMap<ServiceId, Vec<ServiceRegistration>> = HashMap::default();
        for registration in registrations {
            services.entry(registration.service_id()).or_default().push(registration);
        }
        replace(&mut self.services, services, &mut self.changed_services);
        let ids: HashSet<&Text> = self.services.values().flatten().map(|registration| &registration.id).collect();
        self.held.retain(|id, _| ids.contains(id));
    }

    pub fn unreadable(&self) -> &Unreadable {
        &self.unreadable
    }

    /// A failed poll leaves the last health in force.
    pub fn record(&mut self, id: Text, polled: Result<Health, Fault>) {
        if !self.allocations.get(&id).is_some_and(Allocation::is_in_service) {
            return;
        }
        let has_changed = match polled {
            Ok(health) => {
                let has_changed = self.failing.remove(&id).is_some() || self.health.get(&id) != Some(&health);
                self.health.insert(id.clone(), health);
                has_changed
            }
            Err(fault) => self.failing.insert(id.clone(), fault.clone()) != Some(fault),
        };
        if has_changed {
            self.changed_allocations.insert(id);
        }
    }

    /// The allocations to poll, by client.
    pub fn polls(&self, due: Due) -> HashMap<Text, Vec<Poll>> {
        let mut by_allocation: HashMap<&Text, Vec<&ServiceRegistration>> = HashMap::default();
        for registration in self.checkable() {
            by_allocation.entry(&registration.allocation).or_default().push(registration);
        }
        let mut polls: HashMap<Text, Vec<Poll>> = HashMap::default();
        for (id, registrations) in by_allocation {
            let (Some(allocation), Some(first)) = (self.allocations.get(id), registrations.first()) else { continue };
            let health = self.health.get(id);
            let of_this_version = health.filter(|health| health.job_version == allocation.job_version);
            let has_new_registration = registrations.iter().any(|one| self.polled_checks(one).is_none());
            let is_due = match due {
                Due::New => has_new_registration && !self.failing.contains_key(id),
                Due::All => has_new_registration || !of_this_version.is_some_and(|health| health.is_unchecked),
            };
            if is_due {
                polls.entry(first.node.clone()).or_default().push(Poll {
                    allocation: allocation.clone(),
                    registrations: registrations.into_iter().cloned().collect(),
                    declaration: of_this_version.and_then(|health| health.declaration.clone()),
                    has_given_results: health.is_some_and(|health| !health.is_unchecked),
                });
            }
        }
        polls
    }

    /// A fault if polls are due and the last of each has failed, so that no health is known.
    pub fn blindness(&self) -> Option<Fault> {
        if self.failing.is_empty() {
            return None;
        }
        let due = self.checkable().filter(|one| !self.health.get(&one.allocation).is_some_and(|it| it.is_unchecked));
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
            self.in_service(registration).is_some_and(|one| one.node_name.eq_ignore_ascii_case(node))
        };
        self.registrations().find(is_there).map(|registration| fold(&registration.datacenter))
    }

    pub fn datacenters(&self) -> HashSet<&Text> {
        self.services.keys().filter_map(|id| id.datacenter.as_ref()).collect()
    }

    fn registrations(&self) -> impl Iterator<Item = &ServiceRegistration> {
        self.services.values().flatten()
    }

    fn in_service(&self, registration: &ServiceRegistration) -> Option<&Allocation> {
        self.allocations.get(&registration.allocation).filter(|allocation| allocation.is_in_service())
    }

    fn service(&self, registrations: &[ServiceRegistration]) -> Arc<Registration> {
        Arc::new(
            registrations.iter().map(|registration| Arc::new(self.instance(registration))).collect::<Vec<_>>().into(),
        )
    }

    fn instance(&self, registration: &ServiceRegistration) -> Instance {
        let name =
            self.allocations.get(&registration.allocation).map(|one| &one.node_name).filter(|name| !name.is_empty());
        let Described { meta, client_meta, details } = self.described(registration);
        let (name, id) = (name.unwrap_or(&registration.node).clone(), registration.node.clone());
        let node = Node { name, id, meta: client_meta, ..Node::default() };
        let checks = self.checks(registration);
        Instance {
            id: registration.id.clone(),
            service: registration.service_name.as_str().into(),
            node: Arc::new(node),
            address: Address::parse(&registration.address),
            port: registration.port,
            tags: registration.tags.clone().unwrap_or_default().into(),
            unchecked: checks.is_none(),
            checks: checks.unwrap_or_default(),
            meta,
            details,
            ..Instance::default()
        }
    }

    fn described(&self, registration: &ServiceRegistration) -> Described {
        let Some(job) = self.health.get(&registration.allocation).and_then(|health| health.declaration.as_ref()) else {
            let as_held = |held: &Arc<Instance>| Described {
                meta: held.meta.clone(),
                client_meta: held.node.meta.clone(),
                details: held.details.clone(),
            };
            return self.held.get(&registration.id).map(as_held).unwrap_or_default();
        };
        let service = job.service_of(registration);
        let ports = service.and_then(|service| service.named_port(registration.port)).into_iter().collect();
        Described {
            meta: service.map(|service| service.meta.clone()).unwrap_or_default(),
            client_meta: job.client_meta.clone().unwrap_or_default(),
            details: Details { ports, ..Details::default() }.boxed(),
        }
    }

    /// `None` if Nomad cannot check it.
    fn checks(&self, registration: &ServiceRegistration) -> Option<Few<Check>> {
        let withheld =
            |reason: &str| Some([Check::new(OWN_CHECK, "Nomad allocation", Status::Critical, reason)].into());
        let Some(allocation) = self.allocations.get(&registration.allocation) else {
            return withheld("Nomad does not list its allocation");
        };
        if allocation.is_told_to_stop() {
            return withheld("its allocation has been told to stop");
        }
        if !allocation.is_in_service() {
            return withheld(&format!("its allocation is not running, but {}", allocation.client_status));
        }
        if registration.address.trim().is_empty() {
            return withheld("its address is empty; give the service a port or an address");
        }
        if self.old_clients.contains(&registration.node) {
            return None;
        }
        if let Some((health, checks)) = self.polled_checks(registration) {
            return (!health.is_unchecked).then(|| checks.iter().cloned().collect());
        }
        match (self.held.get(&registration.id), self.failing.get(&allocation.id)) {
            (Some(held), _) => (!held.unchecked).then(|| held.checks.clone()),
            (None, Some(cause)) => withheld(&format!("its check results cannot be read: {cause}")),
            (None, None) => withheld("its check results have not been read yet"),
        }
    }

    /// `None` until a poll that knew of the registration has succeeded.
    fn polled_checks(&self, registration: &ServiceRegistration) -> Option<(&Health, &[Check])> {
        let health = self.health.get(&registration.allocation)?;
        Some((health, health.checks.get(&registration.id)?))
    }

    /// The registrations whose health must be polled.
    fn checkable(&self) -> impl Iterator<Item = &ServiceRegistration> {
        self.registrations().filter(|one| self.in_service(one).is_some() && !self.old_clients.contains(&one.node))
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
