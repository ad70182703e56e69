//! A seeded random catalog for two datacenters, plus the odd entries that chance would not produce.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::shared::{self, Addresses};
use crate::support::{Consul, Instance, Value, json};

pub const LOCAL: &str = "dc1";
pub const REMOTE: &str = "dc2";
pub const TAGS: [&str; 6] = ["primary", "replica", "QA", "v1.2", "eu.west.a", "snake_tag"];
/// Too many instances for a plain UDP reply.
pub const LARGE_SERVICE: &str = "large";
pub const LONG_META_NODE: &str = "long-meta";
pub const LONG_META_SIZE: usize = 300;
/// Its only node has a name that is too long for a label.
pub const LONG_NODE_SERVICE: &str = "on-long-node";
/// Its address is its own DNS name.
pub const SELF_NAMED_SERVICE: &str = "itself";

#[rustfmt::skip]
const SERVICES: [&str; 16] = [
    "web", "web-admin", "api", "api-v2", "db", "cache", "my_app", "Mixed", "MIXED", "service", "node",
    "query", "dc2", "7up", "queue", "x",
];

fn only(plain: &str) -> Addresses {
    Addresses { plain: plain.to_owned(), tagged: BTreeMap::new() }
}

#[derive(Clone, Default)]
pub struct Node {
    pub datacenter: &'static str,
    pub name: String,
    pub id: String,
    pub addresses: Addresses,
    meta: BTreeMap<&'static str, String>,
    /// The ID and status of a check on the whole node.
    check: Option<(&'static str, &'static str)>,
}

#[derive(Clone, Default)]
pub struct Entry {
    pub node: Node,
    pub service: String,
    pub tags: Vec<&'static str>,
    pub addresses: Addresses,
    /// Even, and unique to the entry unless it is a deliberate copy. The WAN port is one higher.
    pub port: u16,
    weights: Option<(u16, u16)>,
    status: &'static str,
    in_maintenance: bool,
    proxy_for: Option<&'static str>,
}

/// Who made the entries, which decides how their tagged addresses can look.
#[derive(Clone, Copy, PartialEq)]
pub enum Registrar {
    /// The catalog API takes any mixture.
    Api,
    /// An agent repeats the plain address as `lan`, and under its family's LAN tag.
    Agent,
}

pub struct Catalog {
    pub nodes: Vec<Node>,
    pub entries: Vec<Entry>,
    registrar: Registrar,
    rng: Rng,
    serial: u16,
}

impl Catalog {
    pub fn generate(seed: u64, registrar: Registrar) -> Self {
        let mut catalog =
            Self { nodes: Vec::new(), entries: Vec::new(), registrar, rng: Rng::with_seed(seed), serial: 0 };
        for datacenter in [LOCAL, REMOTE] {
            catalog.add_random(datacenter);
        }
        catalog.add_oddities();
        catalog
    }

    /// As a Consul in the local datacenter that translates addresses sees them.
    pub fn instances(&self) -> Vec<shared::Instance> {
        let instance = |Entry { node, service, addresses, port, .. }: &Entry| {
            let is_translated = node.datacenter != LOCAL;
            shared::Instance {
                is_self_named: service == SELF_NAMED_SERVICE,
                node: node.name.clone(),
                datacenter: node.datacenter.to_owned(),
                is_translated,
                addresses: addresses.clone(),
                node_addresses: node.addresses.clone(),
                port: port + u16::from(is_translated && addresses.tagged.contains_key("wan")),
            }
        };
        self.entries.iter().map(instance).collect()
    }

    fn add_random(&mut self, datacenter: &'static str) {
        let nodes: Vec<_> = (0..24).map(|n| self.random_node(datacenter, n)).collect();
        self.nodes.extend(nodes.clone());
        for service in SERVICES {
            for _ in 0..self.rng.usize(1..7) {
                let entry = self.random_entry(service, &nodes);
                self.entries.push(entry);
            }
        }
        for destination in ["web", "web", "web", "db", "db"] {
            let entry = self.random_entry(&format!("{destination}-proxy"), &nodes);
            self.entries.push(Entry { proxy_for: Some(destination), ..entry });
        }
    }

    fn random_node(&mut self, datacenter: &'static str, n: usize) -> Node {
        let name = match n % 4 {
            0 => format!("Host-{n}"),
            1 => format!("host-{n}.rack.example"),
            _ => format!("host-{n}"),
        };
        let meta = [("rack", "r1"), ("note", "a `b` \"c\"=d"), ("rfc1035-spf", "v=spf1 -all"), ("empty", "")];
        let check = match self.rng.u8(..14) {
            0 => Some(("disk", "critical")),
            1 => Some(("_node_maintenance", "critical")),
            2 | 3 => Some(("disk", "warning")),
            4 => Some(("disk", "passing")),
            _ => None,
        };
        Node {
            datacenter,
            name,
            id: format!("{:08x}-0000-4000-8000-{:012x}", self.rng.u32(..), n),
            addresses: self.random_addresses(),
            meta: meta.into_iter().filter(|_| self.chance(20)).map(|(key, value)| (key, value.to_owned())).collect(),
            check,
        }
    }

    fn random_entry(&mut self, service: &str, nodes: &[Node]) -> Entry {
        let node = self.rng.choice(nodes).unwrap().clone();
        let addresses = match self.rng.u8(..10) {
            0..3 => self.random_addresses(),
            3 => only(&node.addresses.plain),
            _ => Addresses::default(),
        };
        Entry {
            node,
            service: service.to_owned(),
            tags: TAGS.into_iter().filter(|_| self.chance(35)).collect(),
            addresses,
            port: self.next_port(),
            weights: self.chance(40).then(|| (self.rng.u16(1..), self.rng.u16(..3))),
            status: self.rng.choice(["passing", "passing", "passing", "passing", "warning", "critical"]).unwrap(),
            in_maintenance: self.chance(5),
            proxy_for: None,
        }
    }

    fn random_addresses(&mut self) -> Addresses {
        let v6 = self.chance(15);
        let mut addresses = only(&self.next_ip(v6));
        for (tag, percent) in
            [("lan", 10), ("lan_ipv4", 15), ("lan_ipv6", 20), ("wan", 25), ("wan_ipv4", 20), ("wan_ipv6", 10)]
        {
            if self.chance(percent) {
                addresses.tagged.insert(tag.to_owned(), self.next_ip(tag.ends_with('6')));
            }
        }
        if self.registrar == Registrar::Agent {
            for tag in ["lan", if v6 { "lan_ipv6" } else { "lan_ipv4" }] {
                addresses.tagged.insert(tag.to_owned(), addresses.plain.clone());
            }
        }
        addresses
    }

    fn add_oddities(&mut self) {
        let [one, two] = ["plain-1", "plain-2"].map(|name| self.add_node(name, None));
        let named = self.add_node("named", Some("named.example.com"));
        let long_name = self.add_node(&"n".repeat(70), None);
        self.add_node(LONG_META_NODE, None);
        self.nodes.last_mut().unwrap().meta.insert("k", "v".repeat(LONG_META_SIZE - 2));

        for (service, node, address) in [
            ("outside", &one, "db.example.com"),
            ("on-named-node", &named, ""),
            ("to-node", &one, "plain-2.node.consul"),
            ("to-service", &one, "same-node.service.consul"),
            (SELF_NAMED_SERVICE, &one, "itself.service.consul"),
            ("partly-named", &one, "db.example.com"),
            ("partly-named", &two, ""),
            ("same-node", &one, ""),
            ("same-node", &one, ""),
            (LONG_NODE_SERVICE, &long_name, ""),
        ] {
            self.add_entry(service, node, address);
        }
        self.add_entry("syslog", &one, "").tags.push("udp");
        self.add_entry("syslog", &two, "");
        self.add_entry("down", &one, "").status = "critical";
        let copy = self.add_entry("floating", &one, "10.200.0.1").clone();
        self.entries.push(Entry { node: two, ..copy });
        let remote = Node { datacenter: REMOTE, ..one.clone() };
        self.add_entry("down", &remote, "10.200.0.2");
        self.nodes.push(remote);
        for _ in 0..40 {
            let address = self.next_ip(false);
            self.add_entry(LARGE_SERVICE, &one, &address);
        }
    }

    fn add_node(&mut self, name: &str, address: Option<&str>) -> Node {
        let addresses = only(address.unwrap_or(&self.next_ip(false)));
        let node = Node { datacenter: LOCAL, name: name.to_owned(), addresses, ..Node::default() };
        self.nodes.push(node.clone());
        node
    }

    fn add_entry(&mut self, service: &str, node: &Node, address: &str) -> &mut Entry {
        let port = self.next_port();
        self.entries.push_mut(Entry {
            node: node.clone(),
            service: service.to_owned(),
            addresses: only(address),
            port,
            status: "passing",
            ..Entry::default()
        })
    }

    fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    fn next_ip(&mut self, v6: bool) -> String {
        self.serial += 1;
        let [high, low] = self.serial.to_be_bytes();
        if v6 { format!("fd00::{:x}", self.serial) } else { format!("10.0.{high}.{low}") }
    }

    fn next_port(&mut self) -> u16 {
        self.serial += 1;
        20_000 + 2 * self.serial
    }

    pub fn register(&self, consul: &Consul, datacenter: &str) {
        for node in self.nodes.iter().filter(|node| node.datacenter == datacenter) {
            consul.api.put("/v1/catalog/register", &node.to_json()).ok();
            if let Some((id, status)) = node.check {
                consul.set_node_check(&node.name, id, status);
            }
        }
        for entry in self.entries.iter().filter(|entry| entry.node.datacenter == datacenter) {
            entry.register(consul);
        }
        for (name, mut query) in prepared_queries() {
            query["Name"] = name.into();
            consul.api.post("/v1/query", &query).ok();
        }
    }
}

impl Node {
    fn to_json(&self) -> Value {
        json!({
            "ID": self.id,
            "Node": self.name,
            "Address": self.addresses.plain,
            "TaggedAddresses": self.addresses.tagged,
            "NodeMeta": self.meta,
        })
    }
}

impl Entry {
    /// A copy on a port of its own.
    pub fn sibling(&self, port: u16, status: &'static str) -> Self {
        Self { port, status, in_maintenance: false, ..self.clone() }
    }

    pub fn deregister(&self, consul: &Consul) {
        let body = json!({"Node": self.node.name, "ServiceID": format!("{}-{}", self.service, self.port)});
        consul.api.put("/v1/catalog/deregister", &body).ok();
    }

    pub fn register(&self, consul: &Consul) {
        let id = format!("{}-{}", self.service, self.port);
        let mut service = json!({
            "ID": id,
            "Service": self.service,
            "Tags": self.tags,
            "Address": self.addresses.plain,
            "Port": self.port,
        });
        for (tag, address) in &self.addresses.tagged {
            service["TaggedAddresses"][tag] = json!({"Address": address, "Port": self.port + 1});
        }
        if let Some((passing, warning)) = self.weights {
            service["Weights"] = json!({"Passing": passing, "Warning": warning});
        }
        if let Some(destination) = self.proxy_for {
            service["Kind"] = "connect-proxy".into();
            service["Proxy"] = json!({"DestinationServiceName": destination});
        }
        let mut registration = self.node.to_json();
        consul.register(&Instance { node: registration.clone(), service, status: self.status.to_owned() });
        if self.in_maintenance {
            let check_id = format!("_service_maintenance:{id}");
            registration["Check"] =
                json!({"CheckID": check_id, "Name": "maintenance", "ServiceID": id, "Status": "critical"});
            consul.api.put("/v1/catalog/register", &registration).ok();
        }
    }
}

pub fn prepared_queries() -> [(&'static str, Value); 7] {
    [
        ("plain", json!({"Service": {"Service": "web"}})),
        ("dotted.name", json!({"Service": {"Service": "api"}, "DNS": {"TTL": "42s"}})),
        ("passing", json!({"Service": {"Service": "db", "OnlyPassing": true}})),
        ("tagged", json!({"Service": {"Service": "cache", "Tags": ["!replica"]}})),
        ("nothing", json!({"Service": {"Service": "absent"}})),
        ("failover", json!({"Service": {"Service": "down", "Failover": {"Datacenters": [REMOTE]}}})),
        ("any-", json!({"Template": {"Type": "name_prefix_match"}, "Service": {"Service": "${name.suffix}"}})),
    ]
}
