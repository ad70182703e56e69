//! The external domain: exposed services only, and of those only their public addresses.

use std::net::IpAddr;
use std::sync::Arc;

use super::endpoint::tagged;
use super::filter::judge;
use super::records::Order;
use super::{Doubt, Endpoint, Location, Named, Policy, Records, Target, Verdict, View};
use crate::catalog::{Address, TaggedAddress};
use crate::key::{Addresses, DEFAULT_NAMESPACE, Labels};

impl<'a> View<'a> {
    /// `labels` is what stands left of the external domain.
    pub fn external(self, labels: Labels<'_>) -> Named<'a> {
        let name = match (labels.get(0), labels.get(1), labels.len()) {
            (Some("addr"), Some(hex), 2) => {
                let public = Addresses::parse(hex).filter(|addresses| addresses.iter().all(is_public));
                return public.map_or(Named::Unknown, Named::Addr);
            }
            (Some("_tcp"), Some(service), 2) => service.strip_prefix('_').unwrap_or_default(),
            (Some(service), None, _) => service,
            (None, ..) => return Named::Parent,
            _ => return Named::Unknown,
        };
        let snapshot = self.snapshot;
        let service = snapshot.local.service(DEFAULT_NAMESPACE, name);
        match service.and_then(|service| Some((service, service.external.as_deref()?))) {
            Some((service, records)) if !records.is_empty() => {
                let stale = service.service.sources.intersects(snapshot.stale);
                Named::Records { records, policy: &service.policy, stale }
            }
            _ if matches!(labels.as_str(), "addr" | "_tcp") => Named::Parent,
            Some((service, _)) if snapshot.lacks_required() || snapshot.is_withheld(&service.service.id) => {
                Named::CannotTell(Doubt::Sources(snapshot))
            }
            // Decided by the settings alone, or the reply would tell which hidden services exist.
            None if !snapshot.unavailable.is_empty() && snapshot.rules.operator_policy(name).external => {
                Named::CannotTell(Doubt::Sources(snapshot))
            }
            _ => Named::Unknown,
        }
    }
}

pub(super) fn records(endpoints: &[Arc<Endpoint>], policy: &Policy, order: Order) -> Records<Location> {
    let verdicts = judge(endpoints.iter(), &[], None, policy).into_iter();
    // Which host keyway runs on means nothing to a client outside.
    let mut served = verdicts.filter(|(_, verdict)| verdict.is_served() || *verdict == Verdict::OnOtherNode);
    if policy.external_addresses.is_empty() {
        return Records::new(served.filter_map(|(endpoint, _)| wan_location(endpoint)).collect(), order);
    }
    let fixed = served.next().iter().flat_map(|_| &policy.external_addresses).map(fixed_location).collect();
    let mut records = Records::new(fixed, Order::Even);
    if !records.is_alias() {
        records.drop_portless();
    }
    records
}

/// The port behind the operator's address is unknown, so it gets no SRV record.
fn fixed_location(address: &Address) -> Location {
    let (target, addresses) = match address {
        Address::Ip(ip) => (Target::addr((*ip).into(), None), (*ip).into()),
        Address::Host(host) => (Target::host(host), Addresses::default()),
    };
    Location::new(target, addresses, 0, 1, 1)
}

fn wan_location(endpoint: &Endpoint) -> Option<Location> {
    let instance = &endpoint.instance;
    let mut addresses = public_wan(&instance.tagged_addresses);
    // An instance with an address of its own, such as a container's, is not reached at its node's.
    if addresses.is_empty() && (instance.address.is_none() || instance.address == instance.node.address) {
        addresses = public_wan(&instance.node.tagged_addresses);
    }
    let wan_port = tagged(&instance.tagged_addresses, "wan").map(|wan| wan.port).filter(|port| *port != 0);
    let Location { priority, weight, .. } = endpoint.location;
    let port = wan_port.unwrap_or(instance.port);
    (!addresses.is_empty()).then(|| Location::new(Target::addr(addresses, None), addresses, port, priority, weight))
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
