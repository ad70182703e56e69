//! A large catalog as a feed's lines or as files, for the rows that need no Consul.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use fastrand::Rng;

use crate::fleet::{self, Fleet};
use crate::servers::Server;
use crate::support::{Dns, SRV, Value, json};

/// How much of the data is random, which decides how well it compresses.
#[derive(Clone, Copy)]
pub enum Style {
    /// The fleet of the other rows.
    Regular,
    /// As a scheduler leaves it: random nodes, ports and container IDs, with checks, meta and nodes' UUIDs.
    Scheduled,
}

pub struct Estate {
    pub fleet: Fleet,
    style: Style,
    /// How often each service has been deployed again.
    deploys: Vec<u16>,
}

impl Estate {
    pub fn new(fleet: Fleet, style: Style) -> Self {
        Self { fleet, style, deploys: vec![0; fleet.services as usize] }
    }

    /// Gives a service other ports. Returns the line that says so.
    pub fn deploy(&mut self, service: u32) -> String {
        self.deploys[service as usize] += 1;
        self.upsert(service)
    }

    /// The whole catalog, to its `synced`.
    pub fn feed(&self) -> String {
        let nodes: Value = (0..self.fleet.nodes()).map(|node| self.node(node)).collect();
        let upserts: String = (0..self.fleet.services).map(|service| self.upsert(service)).collect();
        format!("{}\n{upserts}{}\n", json!({"type": "nodes", "upsert": nodes}), json!({"type": "synced"}))
    }

    /// A catalog file with these services, in the format with this extension.
    pub fn file(&self, extension: &str, services: impl Iterator<Item = u32>) -> String {
        let definition = |(service, instance): (u32, Value)| {
            let (node, name) = (&instance["node"], json!(fleet::service_name(service)));
            let own = ["id", "port", "tags"].map(|key| (key, &instance[key]));
            let keys = [("name", &name), ("node", &node["name"]), ("address", &node["address"])].into_iter().chain(own);
            let lines = keys.clone().map(|(key, value)| format!("{key} = {value}\n"));
            match extension {
                "toml" => format!("[[services]]\n{}", String::from_iter(lines)),
                "hcl" => format!("services {{\n{}}}", String::from_iter(lines)),
                _ => Value::from_iter(keys.map(|(key, value)| (key, value.clone()))).to_string(),
            }
        };
        let instances = services.flat_map(|service| self.instances(service).map(move |instance| (service, instance)));
        let definitions: Vec<_> = instances.map(definition).collect();
        match extension {
            "json" => format!("{{\"services\": [\n{}\n]}}\n", definitions.join(",\n")),
            _ => definitions.join("\n"),
        }
    }

    /// Whether `keyway` gives this service's ports, each as often as it should.
    pub fn is_served(&self, keyway: &Server, service: u32) -> bool {
        let mut expected: Vec<_> = (0..self.fleet.size).map(|index| self.port(service, index)).collect();
        expected.sort_unstable();
        let reply = Dns::new(keyway.place.dns).edns(4096).ask(&fleet::domain_name(service), SRV);
        reply.ports() == expected && reply.extended_error().is_none()
    }

    pub fn check(&self, keyway: &Server) {
        let wrong = (0..self.fleet.services).find(|service| !self.is_served(keyway, *service));
        assert_eq!(wrong, None, "this service is not served as it should be");
    }

    fn upsert(&self, service: u32) -> String {
        let instances: Value = self.instances(service).collect();
        format!("{}\n", json!({"type": "upsert", "service": fleet::service_name(service), "instances": instances}))
    }

    fn port(&self, service: u32, index: u32) -> u16 {
        let deploys = self.deploys[service as usize];
        match self.style {
            Style::Regular => fleet::port(service) + deploys,
            Style::Scheduled => random("port", [service, index, deploys.into()]).u16(20_000..32_000),
        }
    }

    fn instances(&self, service: u32) -> impl Iterator<Item = Value> {
        let (name, deploys) = (fleet::service_name(service), self.deploys[service as usize]);
        let mut random = random("instances", [service, deploys.into()]);
        let version = format!("{}.{}.{}", random.u8(..4), random.u8(..30), random.u8(..10));
        let team = format!("team-{}", random.u8(..40));
        (0..self.fleet.size).map(move |index| {
            let port = self.port(service, index);
            let check = |id: &str| json!([{"id": format!("service:{id}"), "name": "health", "status": "passing"}]);
            if let Style::Regular = self.style {
                let (id, node) =
                    (fleet::instance_id(service, index), self.node(self.fleet.first_node(service) + index));
                let tags = [fleet::COMMON_TAG, if index < self.fleet.tagged() { fleet::RARER_TAG } else { "v2" }];
                return json!({"id": id, "node": node, "port": port, "tags": tags, "checks": check(&id)});
            }
            let id = format!("{name}-{:012x}", random.u64(..1 << 48));
            let mut node = self.node(random.u32(..self.fleet.nodes()));
            node["checks"] = json!([{"id": "serfHealth", "name": "Serf Health Status", "status": "passing"}]);
            json!({"id": id, "address": node["address"], "node": node, "port": port, "tags": ["http", team],
                "meta": {"version": version}, "checks": check(&id)})
        })
    }

    fn node(&self, node: u32) -> Value {
        let (name, address) = (fleet::node_name(node), fleet::address(node));
        if let Style::Regular = self.style {
            return json!({"name": name, "address": address});
        }
        let mut random = random("node", [node]);
        let id = [8, 4, 4, 4, 12].map(|digits| String::from_iter((0..digits).map(|_| random.digit(16)))).join("-");
        let tagged = ["lan", "lan_ipv4", "wan", "wan_ipv4"].map(|tag| json!({"tag": tag, "address": address}));
        let meta = json!({"rack": format!("r{}", random.u8(..200)), "zone": format!("eu-1{}", random.char('a'..='c'))});
        json!({"name": name, "id": id, "address": address, "tagged_addresses": tagged, "meta": meta})
    }
}

/// The same for the same purpose and numbers.
fn random<const N: usize>(purpose: &str, numbers: [u32; N]) -> Rng {
    Rng::with_seed(BuildHasherDefault::<DefaultHasher>::default().hash_one((purpose, numbers)))
}
