//! The made-up catalog. Everything follows from a service's number, so checking a reply needs no table.

use std::net::Ipv4Addr;

use crate::support::Instance;

const INSTANCES_A_NODE: u32 = 20;
const FIRST_ADDRESS: u32 = Ipv4Addr::new(10, 0, 0, 1).to_bits();
/// Every instance has this tag.
pub const COMMON_TAG: &str = "ga";
/// The first [`Fleet::tagged`] instances of a service have this one.
pub const RARER_TAG: &str = "v1";
/// Every instance in a catalog file has all of these.
pub const PAIRED_TAGS: [&str; 5] = ["t1", "t2", "t3", "t4", "t5"];

#[derive(Clone, Copy)]
pub struct Fleet {
    pub services: u32,
    /// Instances in each service.
    pub size: u32,
}

impl Fleet {
    pub fn nodes(self) -> u32 {
        self.services.div_ceil(INSTANCES_A_NODE) * self.size
    }

    /// A service's instances are on consecutive nodes, from this one.
    pub fn first_node(self, service: u32) -> u32 {
        service * self.size % self.nodes()
    }

    pub fn tagged(self) -> u32 {
        self.size.div_ceil(2)
    }

    pub fn instance(self, service: u32, index: u32) -> Instance {
        let node = self.first_node(service) + index;
        Instance::new(&service_name(service), &address(node).to_string(), port(service))
            .node(&node_name(node))
            .field("ID", instance_id(service, index))
            .tags(&[COMMON_TAG, if index < self.tagged() { RARER_TAG } else { "v2" }])
    }

    pub fn instances(self) -> impl Iterator<Item = Instance> {
        (0..self.services).flat_map(move |service| (0..self.size).map(move |index| self.instance(service, index)))
    }
}

/// Of one length, as are the tags, so that many queries can go out in one segmented send.
pub fn service_name(service: u32) -> String {
    format!("svc-{service:05}")
}

pub fn domain_name(service: u32) -> String {
    format!("{}.service.consul", service_name(service))
}

pub fn instance_id(service: u32, index: u32) -> String {
    format!("{}-{index}", service_name(service))
}

pub fn port(service: u32) -> u16 {
    20_000 + service as u16
}

pub fn node_name(node: u32) -> String {
    format!("node-{node:05}")
}

pub fn address(node: u32) -> Ipv4Addr {
    Ipv4Addr::from_bits(FIRST_ADDRESS + node)
}

pub fn node_with_address(octets: [u8; 4]) -> u32 {
    u32::from_be_bytes(octets).wrapping_sub(FIRST_ADDRESS)
}

/// The node that an SRV target in wire form names.
pub fn node_with_target(target: &[u8]) -> Option<u32> {
    let digits = target.strip_prefix(b"\x0anode-")?.strip_suffix(b"\x04node\x03dc1\x06consul\0")?;
    digits.iter().try_fold(0, |number, &digit| Some(number * 10 + char::from(digit).to_digit(10)?))
}
