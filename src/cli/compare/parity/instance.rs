//! What some rules must know of an instance, because Consul's DNS does not show it.

use std::collections::BTreeMap;
use std::net::IpAddr;

use hickory_proto::rr::RecordType::{CNAME, SRV};

use super::Record;

/// A plain address, which a service may leave empty, and tagged ones.
#[derive(Clone, Default)]
pub struct Addresses {
    pub plain: String,
    pub tagged: BTreeMap<String, String>,
}

#[derive(Clone)]
pub struct Instance {
    pub node: String,
    pub datacenter: String,
    /// Whether its WAN addresses apply.
    pub is_translated: bool,
    pub addresses: Addresses,
    /// Whether its address is the DNS name of its own service.
    pub is_self_named: bool,
    pub node_addresses: Addresses,
    /// The one that SRV gives.
    pub port: u16,
}

impl Addresses {
    /// What Consul's A (or AAAA) rule picks from these.
    fn ip(&self, v6: bool, is_translated: bool) -> Option<IpAddr> {
        let (lan, wan) = if v6 { ("lan_ipv6", "wan_ipv6") } else { ("lan_ipv4", "wan_ipv4") };
        let translated = |key: &str| self.tagged.get(key).filter(|_| is_translated);
        let chosen = translated(wan).or(self.tagged.get(lan)).or(translated("wan")).unwrap_or(&self.plain);
        chosen.parse().ok().filter(|ip: &IpAddr| ip.is_ipv6() == v6)
    }
}

impl Instance {
    /// At most one of each family, IPv4 first.
    pub fn ips(&self) -> Vec<IpAddr> {
        let has_own = !self.addresses.plain.is_empty() && !self.is_self_named;
        let addresses = if has_own { &self.addresses } else { &self.node_addresses };
        [false, true].into_iter().filter_map(|v6| addresses.ip(v6, self.is_translated)).collect()
    }

    /// keyway's SRV target for it, without the domain.
    pub(super) fn target(&self) -> String {
        let ips = self.ips();
        let is_at_node = self.addresses.plain.is_empty() && !self.has_long_node_name();
        if is_at_node && ips.iter().any(|ip| ip.to_string() == self.node_addresses.plain) {
            self.node_name()
        } else {
            self.addr_name(&ips)
        }
    }

    /// Without the domain.
    pub(super) fn node_name(&self) -> String {
        format!("{}.node.{}.", self.node, self.datacenter)
    }

    fn addr_name(&self, ips: &[IpAddr]) -> String {
        let hex = |ip: &IpAddr| match ip {
            IpAddr::V4(ip) => format!("{:08x}", ip.to_bits()),
            IpAddr::V6(ip) => format!("{:032x}", ip.to_bits()),
        };
        format!("{}.addr.{}.", String::from_iter(ips.iter().map(hex)), self.datacenter)
    }

    /// If this SRV record of either server stands for the instance by a name in the zone: that name's domain.
    pub(super) fn domain_in<'r>(&self, srv: &'r Record) -> Option<&'r str> {
        if srv.port() != Some(self.port) {
            return None;
        }
        let of_one_address = self.ips().into_iter().map(|ip| self.addr_name(&[ip]));
        let of_node = self.addresses.plain.is_empty().then(|| self.node_name());
        of_one_address.chain(of_node).chain([self.target()]).find_map(|name| srv.target().strip_prefix(&name))
    }

    /// Whether this answer record of either server can stand for the instance.
    pub fn gives(&self, record: &Record) -> bool {
        let is_named = |name| self.has_host_name(name) || is_same_name(name, &self.node_addresses.plain);
        match record.kind {
            SRV => self.domain_in(record).is_some() || record.port() == Some(self.port) && is_named(record.target()),
            CNAME => is_named(record.target()),
            _ => record.data.parse().is_ok_and(|ip| self.ips().contains(&ip)),
        }
    }

    /// Whether its address is this host name, given with the final dot.
    pub(super) fn has_host_name(&self, name: &str) -> bool {
        is_same_name(name, &self.addresses.plain)
    }

    pub(super) fn has_long_node_name(&self) -> bool {
        self.node.split('.').any(|label| label.len() > 63)
    }
}

fn is_same_name(one: &str, other: &str) -> bool {
    one.trim_end_matches('.').eq_ignore_ascii_case(other.trim_end_matches('.'))
}
