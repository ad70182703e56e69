//! Turns a mirror's changes into catalog updates. The local datacenter is the source's main part,
//! and each other datacenter is a part of its own, which goes stale alone. So is each service that
//! is set aside.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use foldhash::HashMap;
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::catalog::{Contents, Extent, NodeId, PartName, Registration, ServiceId, Text, Update};
use crate::key::DEFAULT_NAMESPACE;
use crate::source::Fault;
use crate::source::consul::api::Api;
use crate::source::consul::mirror::{Changes, Note, ServiceChange, is_about_the_name};

/// Anyone who may register services can make up names that Consul refuses, and a source has few
/// parts. Past this many in a datacenter, such a service is skipped.
const MOST_REFUSED_NAMES: usize = 12;

pub struct Publisher {
    api: Arc<Api>,
    part: PartName,
    /// Lower-cased. Empty until the first sync.
    datacenter: Text,
    /// The services that have parts of their own, and since when.
    set_aside: HashMap<ServiceId, Instant>,
    /// Told of the first sync.
    waiting: Option<oneshot::Sender<()>>,
}

impl Publisher {
    /// `set_aside` is the services for which the catalog has parts already.
    pub fn local(api: Arc<Api>, set_aside: Vec<ServiceId>, waiting: oneshot::Sender<()>) -> Self {
        Self { waiting: Some(waiting), ..Self::new(api, set_aside, PartName::MAIN) }
    }

    pub fn remote(api: Arc<Api>, set_aside: Vec<ServiceId>, datacenter: &Text) -> Self {
        Self::new(api, set_aside, PartName::own(Extent::Datacenter(datacenter.clone())))
    }

    fn new(api: Arc<Api>, set_aside: Vec<ServiceId>, part: PartName) -> Self {
        let set_aside = set_aside.into_iter().map(|id| (id, Instant::now())).collect();
        Self { api, part, datacenter: Text::default(), set_aside, waiting: None }
    }

    pub(super) async fn synced(&mut self, datacenter: Text, is_whole: bool, changes: Changes) {
        if self.datacenter != datacenter {
            self.api.ledger.forget(&self.datacenter);
        }
        self.datacenter = datacenter;
        let mut updates = if is_whole { self.reset(changes) } else { self.updates(changes) };
        updates.push(Update::Live);
        let Api { datacenters, context, .. } = &*self.api;
        if self.part == PartName::MAIN {
            datacenters.set_local(&self.datacenter);
            // One list can serve a whole fleet, so `mirror_datacenters` may name the local datacenter too.
            let duplicate = Update::DropPart(PartName::own(Extent::Datacenter(self.datacenter.clone())));
            updates.push(duplicate);
            datacenters.send_with_topology(&context.sink, updates).await;
        } else {
            updates.push(Update::Topology(datacenters.topology_of(&self.datacenter)));
            self.send(updates).await;
        }
        if let Some(waiting) = self.waiting.take() {
            waiting.send(()).ok();
        }
    }

    pub(super) async fn changed(&mut self, changes: Changes) {
        let updates = self.updates(changes);
        self.send(updates).await;
    }

    pub(super) fn note(&self, note: Note) {
        self.api.ledger.note(&self.datacenter, note);
    }

    /// Whether the service is one that this mirror could have.
    pub(super) fn speaks_for(&self, id: &ServiceId) -> bool {
        id.datacenter.as_ref() == Some(&self.datacenter) && id.namespace == DEFAULT_NAMESPACE
    }

    pub(super) async fn failed(&mut self, fault: Fault) {
        if self.part == PartName::MAIN {
            self.api.remote.try_another(&fault);
        }
        self.api.context.stats.errors.fetch_add(1, Ordering::Relaxed);
        self.send(vec![Update::Fault(fault.to_string())]).await;
    }

    async fn send(&self, updates: Vec<Update>) {
        self.api.context.sink.send([Update::InPart(self.part.clone(), updates)]).await;
    }

    /// Replaces all that the catalog has of the datacenter.
    fn reset(&mut self, changes: Changes) -> Vec<Update> {
        let mut updates: Vec<Update> = self.set_aside.drain().map(|(id, _)| Update::DropPart(part_of(id))).collect();
        let mut contents = Contents::default();
        self.for_each_update(changes, |update| match update {
            Update::Upsert(id, registration) => drop(contents.services.insert(id, registration)),
            Update::Node(id, Some(node)) => drop(contents.nodes.insert(id, node)),
            update => updates.push(update),
        });
        updates.push(Update::Reset(contents));
        updates
    }

    fn updates(&mut self, changes: Changes) -> Vec<Update> {
        let mut updates = Vec::new();
        self.for_each_update(changes, |update| updates.push(update));
        updates
    }

    fn for_each_update(&mut self, changes: Changes, mut take: impl FnMut(Update)) {
        for ServiceChange { name, registration, fault } in changes.services {
            let id = ServiceId::new(Some(&self.datacenter), DEFAULT_NAMESPACE, &name);
            if let Some(fault) = fault {
                take(Update::Remove(id.clone()));
                self.set_aside(id, registration, &fault).into_iter().for_each(&mut take);
                continue;
            }
            if self.set_aside.remove(&id).is_some() {
                take(Update::DropPart(part_of(id.clone())));
            }
            take(match registration {
                Some(registration) => Update::Upsert(id, registration),
                None => Update::Remove(id),
            });
        }
        for (name, node) in changes.nodes {
            take(Update::Node(NodeId::new(Some(&self.datacenter), &name), node));
        }
    }

    fn set_aside(&mut self, id: ServiceId, held: Option<Arc<Registration>>, fault: &Fault) -> Option<Update> {
        if is_about_the_name(fault) && self.set_aside.len() >= MOST_REFUSED_NAMES && !self.set_aside.contains_key(&id) {
            self.api.context.skipped(format_args!("the service {:?}: {fault}", id.name));
            return None;
        }
        let age = self.set_aside.entry(id.clone()).or_insert_with(Instant::now).elapsed();
        let contents = |held| Contents { services: [(id.clone(), held)].into_iter().collect(), ..Contents::default() };
        let restore = held.map(|held| Update::Restore(contents(held), age));
        Some(Update::InPart(part_of(id), restore.into_iter().chain([Update::Fault(fault.to_string())]).collect()))
    }
}

fn part_of(id: ServiceId) -> PartName {
    PartName::own(Extent::Service(id))
}
