//! The objects that are held, grouped by the Service that they belong to. It does no I/O.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::objects::{Content, Item, Name, Object};
use super::reflector::Scope;
use super::registration::registration;
use crate::catalog::{Contents, Registration, ServiceId, Topology, Update};
use crate::source::Fault;
use crate::source::service_parts::Unreadable;

#[derive(Default)]
pub struct Mirror {
    groups: HashMap<ServiceId, BTreeMap<Name, Object>>,
    /// A slice's label can change, and with it its Service.
    owners: HashMap<Name, ServiceId>,
    unreadable: BTreeMap<Name, (ServiceId, Fault)>,
    changed: HashSet<ServiceId>,
}

impl Mirror {
    pub fn apply(&mut self, Item { name, content }: Item) {
        self.changed.extend(self.unreadable.remove(&name).map(|(owner, _)| owner));
        match content {
            Content::Object(owner, object) => self.store(name, Some((owner, object))),
            Content::None => self.store(name, None),
            // Its last readable version stays.
            Content::Unreadable(owner, fault) => {
                self.changed.insert(owner.clone());
                self.unreadable.insert(name, (owner, fault));
            }
        }
    }

    pub fn unreadable(&self) -> Unreadable {
        self.unreadable.values().cloned().collect()
    }

    fn store(&mut self, name: Name, mut content: Option<(ServiceId, Object)>) {
        // A Route that is not ready keeps its hosts if it was ready before.
        if !self.owners.contains_key(&name) {
            content.take_if(|(_, object)| matches!(object, Object::Route(route) if !route.has_served));
        }
        let held = self.owners.get(&name).and_then(|owner| Some((owner, self.groups.get(owner)?.get(&name)?)));
        if held == content.as_ref().map(|(owner, object)| (owner, object)) {
            return;
        }
        if let Some(owner) = self.owners.remove(&name) {
            if self.groups.get_mut(&owner).is_some_and(|group| group.remove(&name).is_some() && group.is_empty()) {
                self.groups.remove(&owner);
            }
            self.changed.insert(owner);
        }
        if let Some((owner, object)) = content {
            self.groups.entry(owner.clone()).or_default().insert(name.clone(), object);
            self.owners.insert(name, owner.clone());
            self.changed.insert(owner);
        }
    }

    /// Swaps everything in a scope for a new list.
    pub fn replace(&mut self, scope: &Scope, items: Vec<Item>) {
        let listed: HashSet<&Name> = items.iter().map(|item| &item.name).collect();
        let is_gone = |name: &&Name| {
            let is_inside = scope.namespace.as_ref().is_none_or(|namespace| name.namespace == namespace.as_str());
            name.kind == scope.kind && is_inside && !listed.contains(name)
        };
        let gone: Vec<Item> = self
            .owners
            .keys()
            .chain(self.unreadable.keys())
            .filter(is_gone)
            .map(|name| Item { name: name.clone(), content: Content::None })
            .collect();
        gone.into_iter().chain(items).for_each(|item| self.apply(item));
    }

    /// What has changed since the last call.
    pub fn updates(&mut self) -> Vec<Update> {
        let changed = std::mem::take(&mut self.changed);
        let update = |id: ServiceId| match self.registration(&id) {
            Some(registration) => Update::Upsert(id, registration),
            None => Update::Remove(id),
        };
        changed.into_iter().map(update).collect()
    }

    /// Everything. Later updates start from here.
    pub fn contents(&mut self) -> Contents {
        self.changed.clear();
        Contents {
            topology: Arc::new(Topology { cluster: true, ..Topology::default() }),
            services: self.groups.keys().filter_map(|id| Some((id.clone(), self.registration(id)?))).collect(),
            ..Contents::default()
        }
    }

    fn registration(&self, id: &ServiceId) -> Option<Arc<Registration>> {
        let registration = registration(&id.name, self.groups.get(id)?.values())?;
        // With its only slice unreadable, a Service would pass for one without endpoints.
        let is_unknown = registration.instances.is_empty() && self.unreadable.values().any(|(owner, _)| owner == id);
        (!is_unknown).then(|| Arc::new(registration))
    }
}
