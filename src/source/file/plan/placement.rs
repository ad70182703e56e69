//! Gives each definition its node, its address and its ID, and each sidecar its port.

use std::borrow::Cow;
use std::net::Ipv4Addr;
use std::sync::Arc;

use compact_str::format_compact;
use foldhash::{HashMap, HashSet};

use super::index::Found;
use super::setting::Setting;
use crate::catalog::{Address, Instance, Map, Node, NodeId, ServiceId, Status, Text};
use crate::source::file::check::Definition;
use crate::source::file::document::Service;
use crate::source::file::mesh::{self, SIDECAR_SUFFIX, Sidecar};

/// Of one group of definitions.
pub struct Placement<'a> {
    /// In the order of the files.
    pub instances: Vec<Placed<'a>>,
    /// Those of all definitions.
    pub nodes: &'a Map<NodeId, Arc<Node>>,
    setting: &'a Setting,
    /// How often an ID has been given to a service on a node.
    repeats: HashMap<(NodeId, ServiceId, Text), usize>,
    used_ports: HashMap<NodeId, HashSet<u16>>,
}

pub struct Placed<'a> {
    pub origin: Found<'a>,
    pub is_sidecar: bool,
    pub service: ServiceId,
    pub node: NodeId,
    /// The ID that a check's `service_id` knows it by, which has no number for a repeat.
    pub written_id: Text,
    pub instance: Instance,
    pub status: Option<Status>,
    pub checks: Cow<'a, [Definition]>,
}

impl<'a> Placement<'a> {
    pub fn new(setting: &'a Setting, nodes: &'a Map<NodeId, Arc<Node>>) -> Self {
        let (instances, repeats, used_ports) = Default::default();
        Self { instances, nodes, setting, repeats, used_ports }
    }

    /// Places the next definition, which is written as `service`. An error is a warning about its sidecar.
    pub fn add(&mut self, origin: Found<'a>, service: &'a Service) -> Result<(), String> {
        let placed = self.place(service, service.instance_id().clone(), origin);
        let id = placed.instance.id.clone();
        self.push(placed);
        let Some(sidecar) = &service.sidecar else { return Ok(()) };
        let placed = self.place_sidecar(sidecar, &id, origin).ok_or_else(|| {
            format!(
                "the sidecar of {id:?} is left out, as no port is free for it: give it a `port`, \
                 or widen `ports.sidecar_min_port` and `ports.sidecar_max_port`"
            )
        })?;
        self.push(Placed { is_sidecar: true, ..placed });
        Ok(())
    }

    fn place(&mut self, service: &'a Service, written_id: Text, origin: Found<'a>) -> Placed<'a> {
        let agent = origin.agent;
        let node = self.setting.node_id(service.id.datacenter.as_ref(), &service.node, agent);
        let id = self.setting.service_id(service.id.clone());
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
            origin,
            is_sidecar: false,
            service: id,
            node,
            written_id,
            instance,
            status: service.status,
            checks: (&service.checks).into(),
        }
    }

    /// `None` if it needs a port and none is free.
    fn place_sidecar(&mut self, sidecar: &'a Sidecar, service_id: &Text, origin: Found<'a>) -> Option<Placed<'a>> {
        let agent = origin.agent;
        let mut placed = self.place(&sidecar.service, format_compact!("{service_id}{SIDECAR_SUFFIX}"), origin);
        if placed.instance.port == 0 {
            let (first, last) = agent.sidecar_ports;
            let used = self.used_ports.entry(placed.node.clone()).or_default();
            placed.instance.port = (first..=last).find(|port| !used.contains(port)).filter(|_| first != 0)?;
        }
        if placed.checks.is_empty() {
            let is_here = placed.node.name.eq_ignore_ascii_case(&agent.node.name);
            let of_node = if is_here { None } else { placed.instance.address.clone() };
            let address =
                sidecar.service.instance.address.clone().or(of_node).or_else(|| sidecar.local_address.clone());
            let address = address.unwrap_or(Address::Ip(Ipv4Addr::LOCALHOST.into()));
            placed.checks = mesh::default_checks(address, placed.instance.port, service_id).to_vec().into();
        }
        Some(placed)
    }

    fn push(&mut self, placed: Placed<'a>) {
        let (first, last) = placed.origin.agent.sidecar_ports;
        if (first..=last).contains(&placed.instance.port) {
            self.used_ports.entry(placed.node.clone()).or_default().insert(placed.instance.port);
        }
        self.instances.push(placed);
    }
}
