//! Turns a mirror's changes into catalog updates. The local datacenter is the source's main part,
//! and each other datacenter is a part of its own, which goes stale alone.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use tokio::sync::oneshot;

use crate::catalog::{Contents, Extent, NodeId, PartName, ServiceId, Text, Update};
use crate::key::DEFAULT_NAMESPACE;
use crate::source::Fault;
use crate::source::consul::api::Api;
use crate::source::consul::mirror::Changes;

pub struct Publisher {
    api: Arc<Api>,
    part: PartName,
    /// Lower-cased. Empty until the first sync.
    datacenter: Text,
    /// Told of the first sync.
    waiting: Option<oneshot::Sender<()>>,
}

impl Publisher {
    pub fn local(api: Arc<Api>, waiting: oneshot::Sender<()>) -> Self {
        Self { api, part: PartName::MAIN, datacenter: Text::default(), waiting: Some(waiting) }
    }

    pub fn remote(api: Arc<Api>, datacenter: Text) -> Self {
        Self { api, part: PartName::own(Extent::Datacenter(datacenter.clone())), datacenter, waiting: None }
    }

    pub(super) async fn synced(&mut self, datacenter: Text, is_whole: bool, changes: Changes) {
        self.datacenter = datacenter;
        let mut updates = if is_whole { vec![Update::Reset(self.contents(changes))] } else { self.updates(changes) };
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

    fn contents(&mut self, changes: Changes) -> Contents {
        let mut contents = Contents::default();
        for update in self.updates(changes) {
            match update {
                Update::Upsert(id, registration) => drop(contents.services.insert(id, registration)),
                Update::Node(id, Some(node)) => drop(contents.nodes.insert(id, node)),
                _ => {}
            }
        }
        contents
    }

    fn updates(&mut self, changes: Changes) -> Vec<Update> {
        let mut updates = Vec::new();
        for (name, registration) in changes.services {
            let id = ServiceId::new(Some(&self.datacenter), DEFAULT_NAMESPACE, &name);
            updates.push(match registration {
                Some(registration) => Update::Upsert(id, registration),
                None => Update::Remove(id),
            });
        }
        let nodes = changes.nodes.into_iter();
        updates.extend(nodes.map(|(name, node)| Update::Node(NodeId::new(Some(&self.datacenter), &name), node)));
        updates
    }
}
