//! What there is to ask for: all that keyway's and Consul's HTTP APIs list, in lower case.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use serde::Deserialize;

#[derive(Default)]
pub struct Listing {
    /// keyway's.
    pub local: String,
    pub datacenters: BTreeMap<String, Datacenter>,
    /// Those of local nodes and instances, which have reverse names.
    pub addresses: BTreeSet<IpAddr>,
    /// Whole names that clients have asked keyway for in vain.
    pub misses: Vec<String>,
}

#[derive(Default)]
pub struct Datacenter {
    /// With their tags.
    pub services: BTreeMap<String, BTreeSet<String>>,
    /// With their IDs, which may be empty.
    pub nodes: BTreeMap<String, String>,
    pub queries: BTreeSet<String>,
}

/// As `/v1/catalog/services` gives them.
pub type Services = BTreeMap<String, Option<Vec<String>>>;

/// As `/v1/catalog/nodes` gives it.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Node {
    #[serde(rename = "ID", default)]
    id: String,
    node: String,
    address: String,
}

impl Listing {
    pub fn datacenter(&mut self, name: &str) -> &mut Datacenter {
        self.datacenters.entry(name.to_ascii_lowercase()).or_default()
    }

    pub fn add(&mut self, datacenter: &str, services: Services, nodes: Vec<Node>) {
        if datacenter.eq_ignore_ascii_case(&self.local) {
            self.addresses.extend(nodes.iter().filter_map(|node| node.address.parse::<IpAddr>().ok()));
        }
        let datacenter = self.datacenter(datacenter);
        for (name, tags) in services {
            let tags = tags.iter().flatten().map(|tag| tag.to_ascii_lowercase());
            datacenter.services.entry(name.to_ascii_lowercase()).or_default().extend(tags);
        }
        datacenter.nodes.extend(nodes.into_iter().map(|node| (node.node.to_ascii_lowercase(), node.id)));
    }
}
