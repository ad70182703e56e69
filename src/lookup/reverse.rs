//! From an address back to a name, for PTR records.

use std::net::IpAddr;

use smallvec::SmallVec;

use super::{Target, View};
use crate::catalog::Address;
use crate::key::{Kind, Scope};

/// Labels in wire form, to be followed by a domain.
pub enum Pointer {
    Key(Target),
    Cluster(Target),
}

impl View<'_> {
    /// A local node's address wins over a service's. Health does not count, as in Consul.
    pub fn pointer(self, ip: IpAddr) -> Option<Pointer> {
        let local = &self.snapshot.local;
        let datacenter = local.name.as_deref();
        let of_node = local.nodes.by_address(ip).and_then(|node| Target::in_zone(&node.name, Kind::Node, datacenter));
        if let Some(name) = of_node {
            return Some(Pointer::Key(name));
        }
        let service = self.snapshot.service_at(ip)?;
        if let Some(cluster) = &service.cluster {
            return cluster.pointers.get(&ip).cloned().map(Pointer::Cluster);
        }
        let mut instances = service.endpoints.iter().map(|endpoint| &endpoint.instance);
        let registered = &instances.find(|instance| instance.address == Some(Address::Ip(ip)))?.service;
        let id = &service.service.id;
        let name = if registered.eq_ignore_ascii_case(&id.name) { registered } else { &id.name };
        let scope = Scope::new(datacenter, &id.namespace);
        let mut labels: SmallVec<[&str; 6]> = scope.labels().chain([Kind::SERVICE.keyword(), name]).collect();
        labels.reverse();
        Target::from_labels(&labels).filter(|_| !name.contains('.')).map(Pointer::Key)
    }
}
