//! Which zone an instance is in, and which a client.

use std::collections::BTreeMap;
use std::net::IpAddr;

use foldhash::HashMap;
use ipnet::IpNet;

use crate::catalog::{Address, Instance, Meta, Node, Text, declaration, fold};
use crate::lookup::Snapshot;
use crate::net::Network;

#[derive(Debug, Default, PartialEq)]
pub struct Zones {
    /// The `zone` setting.
    own: Option<Text>,
    host_ip: Option<IpAddr>,
    /// The `zone_meta` setting.
    meta_key: Text,
    networks: HashMap<IpNet, Text>,
    /// Those that occur in `networks`, the longest first.
    prefix_lengths: Vec<u8>,
}

/// What is known of where a client is.
#[derive(Clone, Copy, Debug, Default)]
pub enum Whereabouts<'a> {
    /// The answer is for no client in particular, so no zone is preferred.
    #[default]
    Anywhere,
    OnThisHost,
    /// Its address, or the subnet that a resolver gives for it.
    In(IpNet),
    InZone(&'a str),
}

/// How a client's zone was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis<'a> {
    Asked,
    Network(IpNet),
    /// The name of the node with its address.
    Node(&'a str),
    ThisHost,
}

impl Whereabouts<'_> {
    pub fn at(ip: IpAddr) -> Self {
        Self::In(ip.to_canonical().into())
    }
}

impl Zones {
    pub fn new(own: Option<&str>, meta_key: &str, table: &BTreeMap<Text, Vec<Network>>, host_ip: IpAddr) -> Self {
        let networks: HashMap<IpNet, Text> =
            table.iter().flat_map(|(zone, all)| all.iter().map(|network| (network.0.trunc(), fold(zone)))).collect();
        let mut prefix_lengths: Vec<u8> = networks.keys().map(IpNet::prefix_len).collect();
        prefix_lengths.sort_unstable_by(|a, b| b.cmp(a));
        prefix_lengths.dedup();
        Self { own: own.map(fold), host_ip: Some(host_ip), meta_key: meta_key.into(), networks, prefix_lengths }
    }

    /// Zones match in any case, and this is spelled as it was found.
    pub fn of_instance<'a>(&'a self, instance: &'a Instance) -> Option<&'a str> {
        declared(instance.declarations())
            .or_else(|| given(&instance.details().locality.zone))
            .or_else(|| given(&instance.node.locality.zone))
            .or_else(|| self.in_meta(&instance.meta))
            .or_else(|| self.of_node(&instance.node))
            .or_else(|| Some(self.of_network(instance.plain_address().and_then(Address::ip)?.into())?.0))
    }

    fn of_node<'a>(&self, node: &'a Node) -> Option<&'a str> {
        let own_word = declared(node.meta.iter().filter_map(declaration));
        own_word.or_else(|| given(&node.locality.zone)).or_else(|| self.in_meta(&node.meta))
    }

    fn in_meta<'a>(&self, meta: &'a Meta) -> Option<&'a str> {
        meta.iter().find(|(key, _)| key.eq_ignore_ascii_case(&self.meta_key)).and_then(|(_, zone)| given(zone))
    }

    /// The smallest network that holds all of `subnet`.
    fn of_network(&self, subnet: IpNet) -> Option<(&str, IpNet)> {
        let lengths = self.prefix_lengths.iter().filter(|length| **length <= subnet.prefix_len());
        let mut candidates = lengths.filter_map(|length| Some(IpNet::new(subnet.addr(), *length).ok()?.trunc()));
        candidates.find_map(|network| Some((self.networks.get(&network)?.as_str(), network)))
    }
}

impl Snapshot {
    pub fn zone_of<'a>(&'a self, client: Whereabouts<'a>) -> Option<(&'a str, Basis<'a>)> {
        let of_this_host = || Some((self.zone_of_this_host()?, Basis::ThisHost));
        match client {
            Whereabouts::Anywhere => None,
            Whereabouts::InZone(zone) => Some((zone, Basis::Asked)),
            Whereabouts::In(subnet) => self.zone_of_subnet(subnet).or_else(of_this_host),
            Whereabouts::OnThisHost => of_this_host(),
        }
    }

    fn zone_of_subnet(&self, subnet: IpNet) -> Option<(&str, Basis<'_>)> {
        let zones = &self.rules.zones;
        if let Some((zone, network)) = zones.of_network(subnet) {
            return Some((zone, Basis::Network(network)));
        }
        let is_one_address = subnet.prefix_len() == subnet.max_prefix_len();
        let node = self.local.nodes.at_address(Some(subnet.addr()).filter(|_| is_one_address)?)?;
        Some((zones.of_node(node)?, Basis::Node(&node.name)))
    }

    fn zone_of_this_host(&self) -> Option<&str> {
        let zones = &self.rules.zones;
        let by_address = || Some(self.zone_of_subnet(zones.host_ip?.into())?.0);
        let by_name = || {
            let node = self.local.nodes.get(&fold(&self.rules.node))?;
            zones.of_node(node).filter(|_| node.name.eq_ignore_ascii_case(&self.rules.node))
        };
        zones.own.as_deref().or_else(by_address).or_else(by_name)
    }
}

fn declared<'a>(mut declarations: impl Iterator<Item = (&'a str, &'a str)>) -> Option<&'a str> {
    declarations.find(|(key, _)| key.eq_ignore_ascii_case("zone")).and_then(|(_, zone)| given(zone))
}

fn given(zone: &str) -> Option<&str> {
    Some(zone.trim()).filter(|zone| !zone.is_empty())
}
