//! The services of one datacenter as they were last read. The catalog shares these very
//! allocations, so this is no second copy.

use std::ops::Deref;
use std::sync::Arc;

use foldhash::HashMap;
use tokio::time::Instant;

use super::{Instances, ServiceChange};
use crate::catalog::{Instance, Node, Registration, SharedText, Text};
use crate::source::Fault;
use crate::source::consul::api::{Read, Stamp};
use crate::source::consul::wire;

#[derive(Default)]
pub struct Services {
    services: HashMap<Text, Service>,
    /// By lower-cased node name.
    hosts: HashMap<Text, Host>,
    /// The services that were touched since the last [`Self::take_changes`], as they were then.
    /// `None` if the service was set aside or taken back, which is a change in any case.
    touched: HashMap<Text, Option<Arc<Registration>>>,
    set_aside: HashMap<Text, Fault>,
}

#[derive(Default)]
struct Service {
    registration: Arc<Registration>,
    /// The read that it came from, and when that was taken in. `None` for data from before the start.
    read: Option<(Stamp, Instant)>,
}

struct Host {
    /// The latest version, for instances to share.
    node: Arc<Node>,
    /// Once for each instance.
    services: Vec<SharedText>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Accept,
    Outdated,
    /// It empties the service, or changes it without a higher index. Only the leader can settle that.
    Doubtful,
}

fn key(instance: &Instance) -> (&str, &str) {
    (&instance.node.name, &instance.id)
}

pub fn sort(mut instances: Instances) -> Instances {
    instances.sort_by(|a, b| key(a).cmp(&key(b)));
    instances.dedup_by(|a, b| key(a) == key(b));
    instances.shrink_to_fit();
    instances
}

/// The instance with the same node and ID.
pub fn find<'a>(instances: &'a [Arc<Instance>], like: &Instance) -> Option<&'a Arc<Instance>> {
    instances.get(instances.binary_search_by(|instance| key(instance).cmp(&key(like))).ok()?)
}

impl Services {
    pub fn instances(&self, name: &str) -> &[Arc<Instance>] {
        self.services.get(name).map_or(&[], |service| &service.registration.instances)
    }

    pub fn registration(&self, name: &str) -> Arc<Registration> {
        self.services.get(name).map(|service| Arc::clone(&service.registration)).unwrap_or_default()
    }

    pub fn stamp(&self, name: &str) -> Option<Stamp> {
        self.services.get(name)?.read.map(|(stamp, _)| stamp)
    }

    /// Empty ones included.
    pub fn iter(&self) -> impl Iterator<Item = (&Text, &Arc<Registration>)> {
        self.services.iter().map(|(name, service)| (name, &service.registration))
    }

    pub fn has_instance(&self, name: &str, node: &str, id: &str) -> bool {
        self.instances(name).binary_search_by(|instance| key(instance).cmp(&(node, id))).is_ok()
    }

    pub fn on_node(&self, node: &str) -> impl Iterator<Item = &Text> + use<'_> {
        self.hosts.get(&wire::key(node)).into_iter().flat_map(|host| &host.services).map(Deref::deref)
    }

    /// Replies overtake each other, and after a restore or a renaming the index misleads.
    pub fn judge(&self, name: &str, read: &Read<Instances>) -> Verdict {
        let (new, held) = (read.stamp, self.instances(name));
        let last = self.services.get(name).and_then(|service| service.read);
        let is_not_newer = last.is_some_and(|(old, _)| new.index <= old.index);
        if is_not_newer && last.is_some_and(|(old, _)| new.asked < old.asked) {
            return Verdict::Outdated;
        }
        // A service that has never been read holds nothing, which is not to say that it has nothing.
        if read.value.is_empty() && !new.is_consistent && self.is_set_aside(name) {
            return Verdict::Doubtful;
        }
        if read.value == held {
            return Verdict::Accept;
        }
        let is_doubtful = if is_not_newer {
            // The leader settles it only if it was asked after the held data came.
            !new.is_consistent || last.is_some_and(|(_, taken)| new.asked < taken)
        } else {
            !new.is_consistent && read.value.is_empty()
        };
        if is_doubtful { Verdict::Doubtful } else { Verdict::Accept }
    }

    /// Whether a scan's read differs from one that was asked for later, yet has a higher index. A dump
    /// has the index of the whole catalog, and a service's own does not move with every change.
    pub fn may_be_undone_by(&self, name: &str, scanned: &Read<Instances>) -> bool {
        let is_overtaken = |held: Stamp| scanned.stamp.asked < held.asked && scanned.stamp.index > held.index;
        self.stamp(name).is_some_and(is_overtaken) && scanned.value != self.instances(name)
    }

    /// The other services that hold an instance which is new to this one. Consul wakes no watch
    /// on the service that an instance is renamed away from.
    pub fn former_owners(&self, name: &str, instances: &[Arc<Instance>]) -> Vec<Text> {
        let held = self.instances(name);
        let arrivals = instances.iter().filter(|instance| find(held, instance).is_none());
        let owners = arrivals.flat_map(|instance| {
            let neighbours = self.on_node(&instance.node.name);
            neighbours.filter(|neighbour| find(self.instances(neighbour), instance).is_some())
        });
        owners.cloned().collect()
    }

    pub fn accept(&mut self, name: &Text, read: Read<Instances>, now: Instant) {
        self.set(name, read.value);
        if self.set_aside.remove(name).is_some() {
            self.touched.insert(name.clone(), None);
        }
        self.services.entry(name.clone()).or_default().read = Some((read.stamp, now));
    }

    /// Sets the service aside, until a read of it is accepted.
    pub fn fail(&mut self, name: &Text, fault: Fault) {
        self.services.entry(name.clone()).or_default();
        if self.set_aside.insert(name.clone(), fault.clone()) != Some(fault) {
            self.touched.insert(name.clone(), None);
        }
    }

    pub fn set_aside(&self) -> impl Iterator<Item = (&Text, &Fault)> {
        self.set_aside.iter()
    }

    pub fn is_set_aside(&self, name: &str) -> bool {
        self.set_aside.contains_key(name)
    }

    /// As [`Self::accept`], for instances that do not come from a read of the service.
    pub fn set(&mut self, name: &Text, mut instances: Instances) {
        let service = self.services.entry(name.clone()).or_default();
        let old = Arc::clone(&service.registration);
        if old.instances == instances {
            return;
        }
        let shared_name = SharedText::from(name.clone());
        for instance in &mut instances {
            match find(&old.instances, instance) {
                Some(held) if held == instance => *instance = Arc::clone(held),
                held => self.host(instance).extend(held.is_none().then(|| shared_name.clone())),
            }
        }
        for gone in old.instances.iter().filter(|held| find(&instances, held).is_none()) {
            self.unhost(name, &gone.node.name);
        }
        self.services.entry(name.clone()).or_default().registration = Arc::new(instances.into());
        self.touched.entry(name.clone()).or_insert(Some(old));
    }

    /// For a service that is empty and no longer listed.
    pub fn forget(&mut self, name: &str) {
        self.services.remove(name);
    }

    /// For when everything is published anyway.
    pub fn forget_changes(&mut self) {
        self.touched = HashMap::default();
    }

    /// The services that differ from when this was last called.
    pub fn take_changes(&mut self) -> Vec<ServiceChange> {
        let mut touched = std::mem::take(&mut self.touched);
        touched.retain(|name, before| before.as_ref().is_none_or(|before| before.instances != self.instances(name)));
        touched.keys().map(|name| self.as_change(name)).collect()
    }

    pub fn as_change(&self, name: &Text) -> ServiceChange {
        let registration = Some(self.registration(name)).filter(|held| !held.instances.is_empty());
        ServiceChange { name: name.clone(), registration, fault: self.set_aside.get(name).cloned() }
    }

    /// Makes the instance share its node with the others there, and gives their services.
    fn host(&mut self, instance: &mut Arc<Instance>) -> &mut Vec<SharedText> {
        let new = || Host { node: Arc::clone(&instance.node), services: Vec::new() };
        let host = self.hosts.entry(wire::key(&instance.node.name)).or_insert_with(new);
        if host.node != instance.node {
            host.node = Arc::clone(&instance.node);
        } else if let Some(unshared) = Arc::get_mut(instance) {
            unshared.node = Arc::clone(&host.node);
        }
        // Doubling would leave a third of every node's list unused.
        host.services.reserve_exact(usize::from(host.services.len() == host.services.capacity()) * 4);
        &mut host.services
    }

    fn unhost(&mut self, name: &str, node: &str) {
        let node = wire::key(node);
        let Some(host) = self.hosts.get_mut(&node) else { return };
        if let Some(position) = host.services.iter().position(|hosted| **hosted == name) {
            host.services.swap_remove(position);
        }
        if host.services.is_empty() {
            self.hosts.remove(&node);
        }
    }
}
