//! A plain model of one Consul server's catalog, with the indexes that Consul 1.7 gives.

use std::collections::BTreeMap;
use std::sync::Arc;

use compact_str::format_compact;
use fastrand::Rng;

use crate::catalog::{Address, Check, Instance, Node, Status, Text};
use crate::source::consul::mirror::{FailingList, Instances, Names, Nodes, Topic};
use crate::source::consul::wire::WireCheck;

const NODES: u8 = 12;

#[derive(Clone, Default)]
pub struct Catalog {
    /// The index of the last write.
    pub index: u64,
    nodes: BTreeMap<Text, NodeRow>,
    /// By node and ID.
    instances: BTreeMap<(Text, Text), InstanceRow>,
    names_index: u64,
    nodes_index: u64,
    checks_index: u64,
    service_indexes: BTreeMap<Text, u64>,
}

#[derive(Clone)]
struct NodeRow {
    address: u8,
    check: CheckRow,
}

#[derive(Clone)]
struct InstanceRow {
    service: Text,
    port: u16,
    check: CheckRow,
}

#[derive(Clone, Copy)]
struct CheckRow {
    status: Status,
    modify_index: u64,
}

impl Catalog {
    /// It holds only its own server.
    pub fn new() -> Self {
        let mut catalog = Self::default();
        catalog.register("server".into(), "consul".into(), "consul".into(), 8300, Status::Passing);
        catalog
    }

    pub fn register_at_random(&mut self, rng: &mut Rng, services: usize) {
        let service = format_compact!("s{}", rng.usize(..services));
        self.register(random_node(rng), service.clone(), service, rng.u16(1..), random_status(rng));
    }

    pub fn add_to(&mut self, service: &str) {
        self.register("server".into(), format_compact!("added-{}", self.index), service.into(), 1, Status::Passing);
    }

    pub fn write_at_random(&mut self, rng: &mut Rng, services: usize) {
        let others = self.instances.keys().filter(|(node, _)| node != "server");
        let Some((node, id)) = rng.choice(others.cloned().collect::<Vec<_>>()) else {
            return self.register_at_random(rng, services);
        };
        match rng.u8(..20) {
            0..5 => self.register_at_random(rng, services),
            5..11 => self.set_status(node, id, random_status(rng)),
            11..14 => self.deregister(node, id),
            14..17 => self.set_node_status(&node, random_status(rng)),
            17 => self.move_node(&node, rng.u8(..)),
            18 => self.register(node, id, format_compact!("s{}", rng.usize(..services)), 1, random_status(rng)),
            _ => self.remove_node(&node),
        }
    }

    /// Fails an instance that passes, and gives its service, node and ID.
    pub fn fail_at_random(&mut self, rng: &mut Rng) -> Option<(Text, Text, Text)> {
        let passing =
            self.instances.iter().filter(|((node, _), row)| node != "server" && row.check.status == Status::Passing);
        let (service, node, id) = rng.choice(
            passing.map(|((node, id), row)| (row.service.clone(), node.clone(), id.clone())).collect::<Vec<_>>(),
        )?;
        self.set_status(node.clone(), id.clone(), Status::Critical);
        Some((service, node, id))
    }

    pub fn index_of(&self, topic: &Topic) -> u64 {
        match topic {
            Topic::Names => self.names_index,
            Topic::Nodes => self.nodes_index,
            Topic::Failing(_) => self.checks_index,
            Topic::Service(name) => self.service_indexes.get(name).copied().unwrap_or(1),
        }
    }

    pub fn dump_index(&self) -> u64 {
        self.names_index.max(self.nodes_index).max(self.checks_index)
    }

    pub fn last_modified(&self) -> u64 {
        let checks = self.nodes.values().map(|row| row.check).chain(self.instances.values().map(|row| row.check));
        checks.map(|check| check.modify_index).max().unwrap_or_default()
    }

    pub fn names(&self) -> Names {
        self.instances.values().map(|row| (row.service.clone(), 0)).collect()
    }

    pub fn nodes(&self) -> Nodes {
        self.nodes.iter().map(|(name, row)| (name.clone(), Arc::new(row.to_node(name)))).collect()
    }

    pub fn service(&self, name: &str) -> Instances {
        let own = self.instances.iter().filter(|(_, row)| row.service == name);
        own.map(|((node, id), row)| {
            let host = &self.nodes[node];
            let node = Arc::new(Node { checks: [host.check.to_check("node")].into(), ..host.to_node(node) });
            let checks = [row.check.to_check(id)].into();
            Arc::new(Instance {
                id: id.clone(),
                service: name.into(),
                node,
                port: row.port,
                checks,
                ..Instance::default()
            })
        })
        .collect()
    }

    pub fn failing(&self, status: Status) -> FailingList {
        let of_nodes = self.nodes.iter().map(|(node, row)| (node, "node", "", "", row.check));
        let of_instances = self
            .instances
            .iter()
            .map(|((node, id), row)| (node, id.as_str(), id.as_str(), row.service.as_str(), row.check));
        let listed = of_nodes.chain(of_instances).filter(|(.., check)| check.status == status);
        listed
            .map(|(node, id, service_id, service, check)| WireCheck {
                node: node.clone(),
                id: id.into(),
                status: status.as_str().into(),
                service_id: service_id.into(),
                service_name: service.into(),
                modify_index: check.modify_index,
                ..WireCheck::default()
            })
            .collect()
    }

    /// Giving an ID to another service does not move the index of the one that had it.
    fn register(&mut self, node: Text, id: Text, service: Text, port: u16, status: Status) {
        self.index += 1;
        let check = CheckRow { status, modify_index: self.index };
        if !self.nodes.contains_key(&node) {
            self.nodes
                .insert(node.clone(), NodeRow { address: 1, check: CheckRow { status: Status::Passing, ..check } });
            self.nodes_index = self.index;
        }
        self.service_indexes.insert(service.clone(), self.index);
        self.instances.insert((node, id), InstanceRow { service, port, check });
        (self.names_index, self.checks_index) = (self.index, self.index);
    }

    pub fn deregister(&mut self, node: Text, id: Text) {
        self.index += 1;
        let row = self.instances.remove(&(node, id)).unwrap();
        self.service_indexes.insert(row.service, self.index);
        (self.names_index, self.checks_index) = (self.index, self.index);
    }

    fn set_status(&mut self, node: Text, id: Text, status: Status) {
        self.index += 1;
        let row = self.instances.get_mut(&(node, id)).unwrap();
        row.check = CheckRow { status, modify_index: self.index };
        self.service_indexes.insert(row.service.clone(), self.index);
        self.checks_index = self.index;
    }

    fn set_node_status(&mut self, node: &Text, status: Status) {
        self.touch_node(node);
        self.nodes.get_mut(node).unwrap().check = CheckRow { status, modify_index: self.index };
        self.checks_index = self.index;
    }

    pub fn move_node(&mut self, node: &Text, address: u8) {
        self.touch_node(node);
        self.nodes.get_mut(node).unwrap().address = address;
        self.nodes_index = self.index;
    }

    fn remove_node(&mut self, node: &Text) {
        self.touch_node(node);
        self.nodes.remove(node);
        self.instances.retain(|(host, _), _| host != node);
        (self.names_index, self.nodes_index, self.checks_index) = (self.index, self.index, self.index);
    }

    fn touch_node(&mut self, node: &Text) {
        self.index += 1;
        for (_, row) in self.instances.iter().filter(|((host, _), _)| host == node) {
            self.service_indexes.insert(row.service.clone(), self.index);
        }
    }
}

impl NodeRow {
    fn to_node(&self, name: &Text) -> Node {
        Node { name: name.clone(), address: Some(Address::Ip([10, 0, 0, self.address].into())), ..Node::default() }
    }
}

impl CheckRow {
    fn to_check(self, id: &str) -> Check {
        Check::new(id, "", self.status, "")
    }
}

fn random_node(rng: &mut Rng) -> Text {
    format_compact!("n{}", rng.u8(..NODES))
}

fn random_status(rng: &mut Rng) -> Status {
    [Status::Passing, Status::Passing, Status::Warning, Status::Critical][rng.usize(..4)]
}
