//! A name's instances as priorities, localities and endpoints.
//!
//! Clients reject a whole update for a gap in the priorities, a weight of 0, a host name, or an
//! address that occurs twice, so none of these may come out of it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};

use envoy_types::pb::envoy::config::core::v3::socket_address::PortSpecifier;
use envoy_types::pb::envoy::config::core::v3::{self as core, HealthStatus, Locality, SocketAddress};
use envoy_types::pb::envoy::config::endpoint::v3::endpoint::AdditionalAddress;
use envoy_types::pb::envoy::config::endpoint::v3::lb_endpoint::HostIdentifier;
use envoy_types::pb::envoy::config::endpoint::v3::{
    self as wire, ClusterLoadAssignment, LbEndpoint, LocalityLbEndpoints,
};
use envoy_types::pb::google::protobuf::UInt32Value;
use foldhash::{HashMap, HashSet};

use super::Resource;
use crate::catalog::{Address, Text, fold};
use crate::lookup::policy::Zones;
use crate::lookup::{Endpoint, Found, Scale};

/// Envoy rejects a priority above 128, so the worst tiers beyond that are left out.
const MOST_PRIORITIES: usize = 129;

/// By host name. `None` for one that has never been resolved.
pub type HostAddresses = HashMap<Text, Option<Vec<IpAddr>>>;

/// The instances that have a port, by tier.
#[derive(Default)]
pub struct Ranking(BTreeMap<Tier, Vec<Member>>);

/// The instances that share traffic. A client uses a tier only if it cannot reach the earlier ones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Tier {
    /// 0 for what DNS gives, and then each failover datacenter in turn.
    standby: usize,
    priority: u16,
    is_farther: bool,
    is_weightless: bool,
}

struct Member {
    address: Address,
    /// Its address of the other family, if it has both.
    second: Option<IpAddr>,
    port: u16,
    zone: Text,
    weight: u32,
}

/// A member at one IP address.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Socket {
    address: SocketAddr,
    second: Option<SocketAddr>,
    zone: Text,
    weight: u32,
}

impl Ranking {
    /// `answers` are what DNS gives, and then the standbys.
    pub fn new<'a, 'f: 'a>(answers: impl Iterator<Item = &'a Found<'f>>, zones: &Zones) -> Self {
        let mut tiers: BTreeMap<Tier, Vec<Member>> = BTreeMap::new();
        for (standby, selection) in answers.map(Found::selection).enumerate() {
            for (is_farther, endpoints) in [(false, &selection.served), (true, &selection.farther)] {
                for endpoint in endpoints {
                    let Some(member) = Member::new(endpoint, zones) else { continue };
                    let tier =
                        Tier { standby, priority: endpoint.priority, is_farther, is_weightless: member.weight == 0 };
                    tiers.entry(tier).or_default().push(member);
                }
            }
        }
        Self(tiers)
    }

    pub fn host_names(&self) -> BTreeSet<Text> {
        let host = |member: &Member| if let Address::Host(host) = &member.address { Some(fold(host)) } else { None };
        self.0.values().flatten().filter_map(host).collect()
    }

    /// `None` if it would be empty only because some host name cannot be resolved.
    pub fn into_resource(self, name: &str, hosts: &HostAddresses) -> Option<Resource> {
        let mut taken = HashSet::default();
        let tiers = self.0.into_values().map(|members| sockets(&members, hosts, &mut taken));
        let priorities = tiers.filter(|sockets| !sockets.is_empty()).take(MOST_PRIORITIES).zip(0..);
        let endpoints: Vec<_> = priorities.flat_map(|(sockets, priority)| localities(sockets, priority)).collect();
        if endpoints.is_empty() && hosts.values().any(Option::is_none) {
            return None;
        }
        Some(Resource::new(
            name,
            ClusterLoadAssignment { cluster_name: name.to_owned(), endpoints, ..Default::default() },
        ))
    }
}

impl Member {
    fn new(endpoint: &Endpoint, zones: &Zones) -> Option<Self> {
        let address = endpoint.address().filter(|_| endpoint.port != 0)?;
        Some(Self {
            second: endpoint.addresses().iter().find(|ip| Some(*ip) != address.ip()),
            address,
            port: endpoint.port,
            zone: zones.of_instance(&endpoint.instance).map(fold).unwrap_or_default(),
            weight: endpoint.weight,
        })
    }
}

/// Sorted, so that replicas agree, and without the addresses that are `taken`.
fn sockets(members: &[Member], hosts: &HostAddresses, taken: &mut HashSet<SocketAddr>) -> Vec<Socket> {
    let mut sockets = Vec::new();
    for member in members {
        let ips = match &member.address {
            Address::Ip(ip) => std::slice::from_ref(ip),
            Address::Host(host) => hosts.get(&fold(host)).and_then(Option::as_deref).unwrap_or_default(),
        };
        let at_port = |ip: IpAddr| SocketAddr::new(ip.to_canonical(), member.port);
        // A host's addresses share its weight.
        let weight = (member.weight / u32::try_from(ips.len().max(1)).unwrap_or(u32::MAX)).max(1);
        let second = member.second.map(at_port);
        sockets.extend(ips.iter().map(|ip| Socket {
            address: at_port(*ip),
            second,
            zone: member.zone.clone(),
            weight,
        }));
    }
    sockets.sort_unstable();
    sockets.retain(|socket| taken.insert(socket.address));
    sockets.iter_mut().for_each(|socket| socket.second = socket.second.filter(|second| taken.insert(*second)));
    sockets
}

/// gRPC weighs localities and not endpoints. So a zone has a locality for each weight that occurs
/// in it, which weighs as much as its endpoints together. Envoy gets the same shares either way.
fn localities(sockets: Vec<Socket>, priority: u32) -> Vec<LocalityLbEndpoints> {
    let scale = Scale::fitting(sockets.iter().map(|socket| socket.weight));
    let mut zones: BTreeMap<&Text, BTreeMap<u16, Vec<&Socket>>> = BTreeMap::new();
    for socket in &sockets {
        zones.entry(&socket.zone).or_default().entry(scale.apply(socket.weight)).or_default().push(socket);
    }
    // The localities' weights must add up to 32 bits at most.
    let divisor = u32::try_from(sockets.len() / usize::from(u16::MAX) + 1).unwrap_or(u32::MAX);

    let mut localities = Vec::new();
    for (zone, by_weight) in zones {
        for (rank, (weight, sockets)) in by_weight.into_iter().rev().enumerate() {
            let weight = (u32::from(weight) / divisor).max(1);
            let sub_zone = if rank == 0 { String::new() } else { format!("lighter-{rank}") };
            localities.push(LocalityLbEndpoints {
                locality: Some(Locality { zone: zone.to_string(), sub_zone, ..Default::default() }),
                load_balancing_weight: Some(UInt32Value { value: sockets.iter().map(|_| weight).sum() }),
                lb_endpoints: sockets.into_iter().map(|socket| endpoint(socket, weight)).collect(),
                priority,
                ..Default::default()
            });
        }
    }
    localities
}

fn endpoint(socket: &Socket, weight: u32) -> LbEndpoint {
    let second = socket.second.map(|second| AdditionalAddress { address: Some(address(second)) });
    let endpoint = wire::Endpoint {
        address: Some(address(socket.address)),
        additional_addresses: second.into_iter().collect(),
        ..Default::default()
    };
    LbEndpoint {
        host_identifier: Some(HostIdentifier::Endpoint(endpoint)),
        health_status: HealthStatus::Healthy.into(),
        load_balancing_weight: Some(UInt32Value { value: weight }),
        ..Default::default()
    }
}

fn address(socket: SocketAddr) -> core::Address {
    let port_specifier = Some(PortSpecifier::PortValue(socket.port().into()));
    let socket = SocketAddress { address: socket.ip().to_string(), port_specifier, ..Default::default() };
    core::Address { address: Some(core::address::Address::SocketAddress(socket)) }
}
