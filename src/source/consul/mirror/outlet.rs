//! Turns a mirror's changes into catalog updates. The local datacenter's state is the source's;
//! another's is only its own coverage.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::model::Model;
use super::site::SERVERS;
use crate::catalog::{Contents, Coverage, Extent, Node, NodeId, PartName, Registration, ServiceId, Text, Update};
use crate::key::DEFAULT_NAMESPACE;
use crate::source::Fault;
use crate::source::consul::api::Api;

pub enum Role {
    Local {
        /// Until the first sync: what is held of other datacenters, and who waits to mirror them.
        start: Option<(Contents, oneshot::Sender<()>)>,
        learns_servers: bool,
    },
    Remote {
        last_fault: Option<Fault>,
    },
}

pub struct Outlet {
    api: Arc<Api>,
    role: Role,
    /// Lower-cased. Empty until the local one's name is known.
    datacenter: Text,
    sent_nodes: Arc<[Arc<Node>]>,
}

impl Outlet {
    pub fn new(api: Arc<Api>, role: Role, datacenter: Text) -> Self {
        Self { api, role, datacenter, sent_nodes: Arc::default() }
    }

    /// After a sync: all that it changed, and that the data is current, as one batch.
    pub async fn send_whole(&mut self, datacenter: Text, model: &mut Model, nodes: &Arc<[Arc<Node>]>) {
        let former = std::mem::replace(&mut self.datacenter, datacenter);
        let before = Arc::clone(&self.sent_nodes);
        let (api, mut updates) = (Arc::clone(&self.api), self.changes(model, nodes));
        let services = || model.services().filter(|(_, held)| !held.instances.is_empty());
        let here = self.datacenter.clone();
        match &mut self.role {
            Role::Local { start: start @ Some(_), .. } => {
                let Some((mut contents, started)) = start.take() else { return };
                contents.services.retain(|id, _| id.datacenter.as_ref() != Some(&here));
                contents.services.extend(services().map(|(name, held)| (id(&here, name), Arc::clone(held))));
                nodes.iter().for_each(|node| contents.add_node(Some(&here), Arc::clone(node)));
                let reset = |topology| vec![Update::Reset(Contents { topology: Arc::new(topology), ..contents })];
                api.datacenters.send(&api.context.sink, reset).await;
                started.send(()).ok();
                return;
            }
            Role::Local { .. } => updates.push(Update::Live),
            Role::Remote { last_fault } => {
                *last_fault = None;
                tracing::info!(source = api.context.sink.source(), datacenter = here.as_str(), "mirrored a datacenter");
                api.datacenters.set_coverage(&here, Coverage::Mirrored);
                updates.push(Update::DropPart(PartName::own(Extent::Datacenter(here.clone()))));
            }
        }
        if former != here {
            let removed =
                updates.iter().filter_map(|update| if let Update::Remove(id) = update { Some(&id.name) } else { None });
            let moved: Vec<_> = removed.chain(services().map(|(name, _)| name)).map(|name| id(&former, name)).collect();
            updates.extend(moved.into_iter().map(Update::Remove));
            updates.extend(services().map(|(name, held)| Update::Upsert(id(&here, name), Arc::clone(held))));
            updates.extend(before.iter().map(|node| Update::Node(NodeId::new(Some(&former), &node.name), None)));
            updates.extend(nodes.iter().map(|node| listing(&here, node)));
        }
        let with_topology = |topology| updates.into_iter().chain([Update::Topology(topology)]).collect();
        api.datacenters.send(&api.context.sink, with_topology).await;
    }

    pub async fn send_changes(&mut self, model: &mut Model, nodes: &Arc<[Arc<Node>]>) {
        let updates = self.changes(model, nodes);
        if !updates.is_empty() {
            self.api.context.sink.send(updates).await;
        }
    }

    pub async fn send_fault(&mut self, fault: Fault) {
        let Api { context, remote, .. } = &*self.api;
        match &mut self.role {
            Role::Local { .. } => {
                remote.try_another(&fault);
                context.report(&fault).await;
            }
            Role::Remote { last_fault } if last_fault.as_ref() == Some(&fault) => {}
            Role::Remote { last_fault } => {
                let (source, datacenter) = (context.sink.source(), self.datacenter.as_str());
                tracing::warn!(source, datacenter, "cannot mirror a datacenter: {fault}");
                let stale =
                    vec![Update::Restore(Contents::default(), Default::default()), Update::Fault(fault.to_string())];
                context.sink.send([Update::InPart(PartName::own(Extent::Datacenter(datacenter.into())), stale)]).await;
                *last_fault = Some(fault);
            }
        }
    }

    /// Offers the cluster's servers as further addresses, if the settings ask for that.
    pub fn learn(&self, servers: &Registration) {
        if let Role::Local { learns_servers: true, .. } = self.role {
            self.api.remote.learn(servers.instances.iter().filter_map(|server| server.plain_address()?.ip()).collect());
        }
    }

    fn changes(&mut self, model: &mut Model, nodes: &Arc<[Arc<Node>]>) -> Vec<Update> {
        let mut updates = Vec::new();
        for (name, registration) in model.take_changes() {
            if let Some(servers) = registration.as_ref().filter(|_| name == SERVERS) {
                self.learn(servers);
            }
            let id = id(&self.datacenter, &name);
            updates.push(match registration {
                Some(registration) => Update::Upsert(id, registration),
                None => Update::Remove(id),
            });
        }
        if !Arc::ptr_eq(&self.sent_nodes, nodes) {
            let old = std::mem::replace(&mut self.sent_nodes, Arc::clone(nodes));
            updates.extend(old.iter().map(|node| Update::Node(NodeId::new(Some(&self.datacenter), &node.name), None)));
            updates.extend(nodes.iter().map(|node| listing(&self.datacenter, node)));
        }
        updates
    }
}

fn id(datacenter: &str, name: &str) -> ServiceId {
    ServiceId::new(Some(datacenter), DEFAULT_NAMESPACE, name)
}

fn listing(datacenter: &str, node: &Arc<Node>) -> Update {
    Update::Node(NodeId::new(Some(datacenter), &node.name), Some(Arc::clone(node)))
}
