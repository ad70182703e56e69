//! The external domain: exposed services only, and of those only their public addresses.

use std::net::IpAddr;
use std::sync::Arc;

use super::certainty::{Area, Claim, certainty};
use super::endpoint::tagged;
use super::{
    Certainty, Endpoint, Gap, Location, Locations, Miss, Named, Order, Outcome, Policy, Reach, Target, Verdict, View,
};
use crate::catalog::{Address, TaggedAddress};
use crate::key::{Addresses, DEFAULT_NAMESPACE, Labels};

/// What the external domain gives for one service.
pub(super) struct Exposure {
    locations: Locations,
    /// What its SRV targets spell, those of unhealthy instances included.
    pub targets: Box<[Addresses]>,
}

impl<'a> View<'a> {
    /// `labels` is what stands left of the external domain.
    pub fn external(self, labels: Labels<'_>) -> Outcome<'a, Named<'a>> {
        const HIDDEN: Gap<'static> = Gap::Unknown(Miss::Service, Certainty::Sure);
        let snapshot = self.snapshot;
        let area = Area::In(Reach::One(&snapshot.local));
        let name = match (labels.get(0), labels.get(1), labels.len()) {
            (Some("addr"), Some(hex), 2) => {
                // Any other address would give its owner a host name in the operator's domain.
                return match Addresses::parse(hex).filter(|addresses| addresses.iter().all(is_public)) {
                    Some(addresses) if snapshot.is_exposed(addresses) => Ok(Named::Addr(addresses)),
                    Some(_) => Err(self.miss(Miss::Node, area, Claim::Nothing)),
                    None => Err(HIDDEN),
                };
            }
            (Some("_tcp"), Some(service), 2) => service.strip_prefix('_').unwrap_or_default(),
            (Some(service), None, _) => service,
            (None, ..) => return Ok(Named::Parent),
            _ => return Err(HIDDEN),
        };
        let service = snapshot.local.service(DEFAULT_NAMESPACE, name).map(|service| &**service);
        match service.and_then(|service| Some((service, &service.exposure.as_ref()?.locations))) {
            Some((service, locations)) if !locations.list.is_empty() => {
                let certainty = certainty(snapshot, area, Claim::Served(&[service]))?;
                Ok(Named::Locations { locations, service, certainty })
            }
            _ if matches!(labels.as_str(), "addr" | "_tcp") => Ok(Named::Parent),
            Some((service, _)) => Err(self.miss(Miss::Service, area, Claim::Empty(&[service]))),
            // Decided by the settings alone, or the reply would tell which hidden services exist.
            None if snapshot.rules.operator_policy(name).external => {
                Err(self.miss(Miss::Service, area, Claim::NoService { namespace: DEFAULT_NAMESPACE, name }))
            }
            None => Err(HIDDEN),
        }
    }
}

impl Exposure {
    pub fn new(verdicts: &[(&Arc<Endpoint>, Verdict)], policy: &Policy, order: Order) -> Self {
        // Which host keyway runs on means nothing to a client outside.
        let mut served = verdicts.iter().filter(|(_, verdict)| verdict.is_served() || *verdict == Verdict::OnOtherNode);
        if policy.external_addresses.is_empty() {
            let list = served.filter_map(|(endpoint, _)| wan_location(endpoint)).collect();
            let targets = verdicts.iter().filter_map(|(endpoint, _)| Some(wan_location(endpoint)?.addresses)).collect();
            return Self { locations: Locations { list, order, ..Locations::default() }, targets };
        }
        let is_any_served = served.next().is_some();
        let list =
            if is_any_served { policy.external_addresses.iter().map(fixed_location).collect() } else { Vec::new() };
        let targets = policy.external_addresses.iter().filter_map(Address::ip).map(Addresses::from).collect();
        Self { locations: Locations { list, has_portless: true, ..Locations::default() }, targets }
    }
}

/// The port behind the operator's address is unknown, so it gets no SRV record.
fn fixed_location(address: &Address) -> Location {
    let (target, addresses) = match address {
        Address::Ip(ip) => (Target::Addr, (*ip).into()),
        Address::Host(host) => (Target::Host(host.clone()), Addresses::default()),
    };
    Location { target, addresses, priority: 1, weight: 1, ..Location::default() }
}

fn wan_location(endpoint: &Endpoint) -> Option<Location> {
    let instance = &endpoint.instance;
    let mut addresses = public_wan(&instance.tagged_addresses);
    // An instance with an address of its own, such as a container's, is not reached at its node's.
    if addresses.is_empty() && (instance.address.is_none() || instance.address == instance.node.address) {
        addresses = public_wan(&instance.node.tagged_addresses);
    }
    let wan_port = tagged(&instance.tagged_addresses, "wan").map(|wan| wan.port).filter(|port| *port != 0);
    let (port, priority, weight) = (wan_port.unwrap_or(instance.port), endpoint.priority, endpoint.weight);
    (!addresses.is_empty()).then(|| Location { addresses, port, priority, weight, ..Location::default() })
}

fn public_wan(all: &[TaggedAddress]) -> Addresses {
    let ips = ["wan_ipv4", "wan_ipv6", "wan"].into_iter().filter_map(|tag| tagged(all, tag)?.address.ip());
    ips.filter(|ip| is_public(*ip)).collect()
}

/// Consul's agents copy their private address into the WAN tags unless told otherwise.
pub fn is_public(ip: IpAddr) -> bool {
    let is_internal = match ip.to_canonical() {
        IpAddr::V4(v4) => {
            let is_shared = matches!(v4.octets(), [100, 64..=127, ..]);
            v4.is_private() || v4.is_link_local() || v4.is_broadcast() || is_shared || v4.octets()[0] == 0
        }
        IpAddr::V6(v6) => v6.is_unique_local() || v6.is_unicast_link_local() || v6.is_unspecified(),
    };
    !(is_internal || ip.to_canonical().is_loopback() || ip.is_multicast())
}
