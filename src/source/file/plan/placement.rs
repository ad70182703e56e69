//! Gives each definition its node, its address and its ID, and each sidecar its port.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;

use compact_str::format_compact;
use foldhash::{HashMap, HashSet};

use super::Folder;
use crate::catalog::{Address, Instance, Node, ServiceId, Status, Text, fold};
use crate::source::file::agent::Agent;
use crate::source::file::check::Definition;
use crate::source::file::document::{Document, Service};
use crate::source::file::mesh::{self, SIDECAR_SUFFIX, Sidecar};

/// The datacenter, and the node's lower-cased name.
pub type NodeKey = (Option<Text>, Text);

pub struct Placement<'a> {
    /// In the order of the files.
    pub instances: Vec<Placed<'a>>,
    pub nodes: BTreeMap<NodeKey, Arc<Node>>,
    local: Option<&'a Text>,
    /// How often an ID has been given to a service on a node.
    repeats: HashMap<(NodeKey, ServiceId, Text), usize>,
    used_ports: HashMap<NodeKey, HashSet<u16>>,
}

pub struct Placed<'a> {
    pub file: &'a Arc<Path>,
    pub service: ServiceId,
    pub node: NodeKey,
    /// The ID that a check's `service_id` knows it by, which has no number for a repeat.
    pub written_id: Text,
    pub instance: Instance,
    pub status: Option<Status>,
    pub checks: Cow<'a, [Definition]>,
    pub agent: &'a Agent,
}

impl<'a> Placement<'a> {
    pub fn new(
        folders: impl Iterator<Item = (&'a Folder<'a>, &'a Agent)> + Clone,
        local: Option<&'a Text>,
        warnings: &mut Vec<String>,
    ) -> Self {
        let (instances, nodes, repeats, used_ports) = Default::default();
        let mut placement = Self { instances, nodes, local, repeats, used_ports };
        let agents: Vec<_> = folders.clone().map(|(_, agent)| agent).collect();
        let services = folders.flat_map(|(folder, agent)| {
            let of_document = move |document: &&'a Document| {
                let file = &document.path;
                document.services.iter().map(move |service| (service, file, agent))
            };
            folder.iter().flat_map(of_document)
        });
        placement.add_nodes(services.clone().map(|(service, _, agent)| (service, agent)), &agents);
        for (service, file, agent) in services {
            let placed = placement.place(service, service.instance_id().clone(), file, agent);
            let id = placed.instance.id.clone();
            placement.add(placed);
            if let Some(sidecar) = &service.sidecar {
                match placement.place_sidecar(sidecar, &id, file, agent) {
                    Some(placed) => placement.add(placed),
                    None => warnings.push(format!(
                        "the sidecar of {id:?} is left out, as no port is free for it: give it a `port`, \
                         or widen `ports.sidecar_min_port` and `ports.sidecar_max_port`"
                    )),
                }
            }
        }
        placement
    }

    /// The local datacenter is `None`, whether or not a file spells it out.
    fn datacenter(&self, service: &Service) -> Option<Text> {
        service.id.datacenter.clone().filter(|name| Some(name) != self.local)
    }

    fn node_key(&self, service: &Service, agent: &Agent) -> NodeKey {
        (self.datacenter(service), fold(if service.node.is_empty() { &agent.node.name } else { &service.node }))
    }

    /// An agent's node is as its settings say. Any other has the address of its first service that has one.
    fn add_nodes(&mut self, services: impl Iterator<Item = (&'a Service, &'a Agent)>, agents: &[&Agent]) {
        let mut hosts: HashMap<Text, &Node> = HashMap::default();
        for agent in agents.iter().filter(|agent| agent.describes_node) {
            hosts.insert(fold(&agent.node.name), &agent.node);
            self.nodes.insert((None, fold(&agent.node.name)), Arc::new(agent.node.clone()));
        }
        for agent in agents {
            hosts.entry(fold(&agent.node.name)).or_insert(&agent.node);
        }
        let mut others: BTreeMap<NodeKey, (Node, &Agent)> = BTreeMap::new();
        for (service, agent) in services {
            let key = self.node_key(service, agent);
            if let Some(host) = hosts.get(&key.1) {
                self.nodes.entry(key).or_insert_with(|| Arc::new(Node::clone(host)));
            } else {
                let named = || (Node { name: service.node.clone(), ..Node::default() }, agent);
                let (node, _) = others.entry(key).or_insert_with(named);
                node.address = node.address.take().or_else(|| service.instance.address.clone());
            }
        }
        for (key, (node, agent)) in others {
            let address = node.address.or_else(|| agent.node.address.clone());
            self.nodes.insert(key, Arc::new(Node { address, ..node }));
        }
    }

    fn place(&mut self, service: &'a Service, written_id: Text, file: &'a Arc<Path>, agent: &'a Agent) -> Placed<'a> {
        let node = self.node_key(service, agent);
        let id = ServiceId { datacenter: self.datacenter(service), ..service.id.clone() };
        let mut instance = service.instance.clone();
        instance.node = self.nodes.get(&node).cloned().unwrap_or_default();
        // An agent leaves the address out, which makes its node's name the target of SRV records.
        if !(agent.describes_node && service.node.is_empty()) {
            instance.address = instance.address.or_else(|| instance.node.address.clone());
        }
        // Consul would keep only the last of one ID, but whoever lists three wants three.
        let count = self.repeats.entry((node.clone(), id.clone(), written_id.clone())).or_default();
        *count += 1;
        instance.id = if *count == 1 { written_id.clone() } else { format_compact!("{written_id}-{count}") };
        Placed {
            file,
            service: id,
            node,
            written_id,
            instance,
            status: service.status,
            checks: (&service.checks).into(),
            agent,
        }
    }

    /// `None` if it needs a port and none is free.
    fn place_sidecar(
        &mut self,
        sidecar: &'a Sidecar,
        service_id: &Text,
        file: &'a Arc<Path>,
        agent: &'a Agent,
    ) -> Option<Placed<'a>> {
        let mut placed = self.place(&sidecar.service, format_compact!("{service_id}{SIDECAR_SUFFIX}"), file, agent);
        if placed.instance.port == 0 {
            let (first, last) = agent.sidecar_ports;
            let used = self.used_ports.entry(placed.node.clone()).or_default();
            placed.instance.port = (first..=last).find(|port| !used.contains(port)).filter(|_| first != 0)?;
        }
        if placed.checks.is_empty() {
            let is_here = placed.node.1.eq_ignore_ascii_case(&agent.node.name);
            let of_node = if is_here { None } else { placed.instance.address.clone() };
            let address =
                sidecar.service.instance.address.clone().or(of_node).or_else(|| sidecar.local_address.clone());
            let address = address.unwrap_or(Address::Ip(Ipv4Addr::LOCALHOST.into()));
            placed.checks = mesh::default_checks(address, placed.instance.port, service_id).to_vec().into();
        }
        Some(placed)
    }

    fn add(&mut self, placed: Placed<'a>) {
        let (first, last) = placed.agent.sidecar_ports;
        if (first..=last).contains(&placed.instance.port) {
            self.used_ports.entry(placed.node.clone()).or_default().insert(placed.instance.port);
        }
        self.instances.push(placed);
    }
}
