//! What the files say that bears on every definition: the local datacenter, and each folder's agent.

use std::sync::Arc;

use super::Folder;
use crate::catalog::{Node, NodeId, ServiceId, Text, fold};
use crate::source::Host;
use crate::source::file::agent::Agent;
use crate::source::file::stored::Stored;

#[derive(Default, PartialEq)]
pub struct Setting {
    local: Option<Text>,
    /// One for each folder.
    pub agents: Vec<Agent>,
}

impl Setting {
    pub fn new(folders: &[Folder<'_>], host: &Host, local: Option<Text>) -> Self {
        let agent = |folder: &Folder<'_>| Agent::new(folder.iter().flat_map(|document| &document.agent), host);
        Self { local, agents: folders.iter().map(agent).collect() }
    }

    /// The local datacenter is `None`, whether or not a file spells it out.
    pub fn service_id(&self, written: ServiceId) -> ServiceId {
        ServiceId { datacenter: self.datacenter(written.datacenter.as_ref()), ..written }
    }

    /// `name` is empty for the agent's own.
    pub fn node_id(&self, datacenter: Option<&Text>, name: &str, agent: &Agent) -> NodeId {
        let name = if name.is_empty() { &agent.node.name } else { name };
        NodeId { datacenter: self.datacenter(datacenter), name: fold(name) }
    }

    /// The nodes that exist even without services.
    pub fn described_nodes(&self) -> impl Iterator<Item = NodeId> {
        self.agents.iter().filter(|agent| agent.describes_node).map(|agent| NodeId::new(None, &agent.node.name))
    }

    /// The node with this ID, if it is an agent's. Such a node is as its settings say.
    pub fn host(&self, id: &NodeId) -> Option<&Node> {
        let agents = || self.agents.iter().filter(|agent| agent.node.name.eq_ignore_ascii_case(&id.name));
        agents().rfind(|agent| agent.describes_node).or_else(|| agents().next()).map(|agent| &agent.node)
    }

    fn datacenter(&self, written: Option<&Text>) -> Option<Text> {
        written.filter(|name| Some(*name) != self.local.as_ref()).cloned()
    }
}

/// A node that is no agent's has the address of its first service that has one. `None` without services.
pub fn node_of<'a>(services: impl Iterator<Item = (Stored<'a>, &'a Agent)>) -> Option<Arc<Node>> {
    let mut services = services.peekable();
    let (first, agent) = *services.peek()?;
    let address = services.find_map(|(service, _)| service.written().instance.address);
    let address = address.or_else(|| agent.node.address.clone());
    Some(Arc::new(Node { name: first.node().clone(), address, ..Node::default() }))
}
