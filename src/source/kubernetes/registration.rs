//! From a Service with its slices and Route to its registration in the catalog.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use compact_str::format_compact;

use super::objects::{Endpoint, Exposure, Object, Service, Slice};
use crate::catalog::{
    Address, Check, ClusterHost, ClusterPort, ClusterService, Details, Instance, Locality, NamedPort, Registration,
    Status, Text,
};

/// Stands in where there are no ports, so that the addresses are still served.
static NO_PORT: [ClusterPort; 1] = [ClusterPort { name: Text::const_new(""), protocol: Text::const_new(""), port: 0 }];

/// `None` without the Service itself.
pub fn registration<'a>(name: &Text, objects: impl Iterator<Item = &'a Object>) -> Option<Registration> {
    let (mut service, mut slices, mut route) = (None, Vec::new(), None);
    for object in objects {
        match object {
            Object::Service(found) => service = Some(found),
            Object::Slice(found) => slices.push(found),
            Object::Route(found) => route = Some(Arc::clone(&found.hosts)),
        }
    }
    let service = service?;
    let (instances, cluster) = match &service.exposure {
        Exposure::ClusterIps(ips) => (
            instances(name, service, &slices),
            ClusterService::ClusterIp { ips: ips.clone(), ports: service.ports.clone(), hosts: hosts(&slices) },
        ),
        Exposure::Headless => (instances(name, service, &slices), ClusterService::Headless(hosts(&slices))),
        Exposure::ExternalName(host) => {
            let all =
                offers(service, &service.ports).map(|offer| instance(name, service, host.clone().into(), "", offer));
            (all.map(Arc::new).collect(), ClusterService::ExternalName(host.clone()))
        }
    };
    Some(Registration {
        instances,
        cluster: Some(Arc::new(cluster)),
        route,
        meta: service.meta.clone(),
        is_remembered: false,
    })
}

/// One port of a slice or Service. Each gives an instance for every address.
#[derive(Clone, Copy)]
struct Offer<'a> {
    port: &'a ClusterPort,
    /// All ports of the same slice or Service.
    all: &'a [ClusterPort],
    /// Whether it is served without a tag.
    is_default: bool,
}

fn offers<'a>(service: &'a Service, ports: &'a [ClusterPort]) -> impl Iterator<Item = Offer<'a>> {
    let ports = if ports.is_empty() { &NO_PORT } else { ports };
    // A slice written by hand may share no port with its Service.
    let is_related = ports.iter().any(|port| service.ports.iter().any(|own| own.name == port.name));
    let default = if is_related { service.default_port.as_ref() } else { ports.first().map(|port| &port.name) };
    ports.iter().map(move |port| Offer { port, all: ports, is_default: Some(&port.name) == default })
}

/// An endpoint may be in several slices while it moves between them. It is ready if any says so.
fn instances(name: &Text, service: &Service, slices: &[&Slice]) -> Vec<Arc<Instance>> {
    let mut unique: BTreeMap<(IpAddr, &Text, u16), (&Endpoint, Offer<'_>)> = BTreeMap::new();
    for slice in slices {
        for offer in offers(service, &slice.ports) {
            for endpoint in &slice.endpoints {
                // Only the first address has a defined meaning.
                let Some(ip) = endpoint.addresses.first() else { continue };
                let kept = unique.entry((*ip, &offer.port.name, offer.port.port)).or_insert((endpoint, offer));
                if endpoint.is_ready && !kept.0.is_ready {
                    *kept = (endpoint, offer);
                }
            }
        }
    }
    let mut instances = Vec::new();
    let mut previous = None;
    for ((ip, port_name, number), (endpoint, offer)) in unique {
        let reason = if endpoint.is_terminating { "the endpoint is terminating" } else { "the endpoint is not ready" };
        let check = (!endpoint.is_ready).then(|| Check::new("kubernetes:ready", "Readiness", Status::Critical, reason));
        let mut plain = instance(name, service, Address::Ip(ip), &endpoint.zone, offer);
        // Pods on a host's network can share an address, with different numbers for one port name.
        if previous.replace((ip, port_name)) == Some((ip, port_name)) {
            plain.id = format_compact!("{}-{number}", plain.id);
        }
        instances.push(Arc::new(Instance {
            node: Arc::clone(&endpoint.node),
            checks: check.into_iter().collect(),
            ..plain
        }));
    }
    instances
}

fn instance(name: &Text, service: &Service, address: Address, zone: &str, offer: Offer<'_>) -> Instance {
    let Offer { port, all, is_default } = offer;
    // A question for a named port has no tag, so it reaches only the default port's instance.
    let named = all.iter().filter(|port| is_default && !port.name.is_empty() && port.port != 0);
    let details = Details {
        ports: named.map(|port| NamedPort { name: port.name.clone(), port: port.port }).collect(),
        locality: Locality { zone: zone.into(), ..Locality::default() },
        ..Details::default()
    };
    let tag = Some(&port.name).filter(|tag| !tag.is_empty());
    Instance {
        id: tag.map_or_else(|| format_compact!("{address}"), |tag| format_compact!("{address}-{tag}")),
        service: name.as_str().into(),
        address: Some(address),
        port: port.port,
        tags: tag.into_iter().cloned().collect(),
        meta: service.meta.clone(),
        by_tag_only: !is_default,
        details: details.boxed(),
        ..Instance::default()
    }
}

/// Every address of every ready endpoint, as CoreDNS serves them.
fn hosts(slices: &[&Slice]) -> Vec<ClusterHost> {
    let mut unique: BTreeMap<(IpAddr, &Option<Text>), Vec<ClusterPort>> = BTreeMap::new();
    for slice in slices {
        for endpoint in slice.endpoints.iter().filter(|endpoint| endpoint.is_ready) {
            for ip in &endpoint.addresses {
                let ports = unique.entry((*ip, &endpoint.hostname)).or_default();
                for port in slice.ports.iter().filter(|port| port.port != 0) {
                    if !ports.contains(port) {
                        ports.push(port.clone());
                    }
                }
            }
        }
    }
    unique.into_iter().map(|((ip, hostname), ports)| ClusterHost { hostname: hostname.clone(), ip, ports }).collect()
}
