//! Names outside our domains that may still be ours: PTR records, and `cluster.local` before any
//! source has said whether it has a cluster.

use std::net::IpAddr;

use smallvec::SmallVec;

use super::certainty::{Area, Claim, certainty};
use super::{Certainty, Doubt, Reach, View};
use crate::catalog::{Address, Text};
use crate::key::{Kind, Scope};

/// What stands left of a domain.
pub enum Pointer {
    Key(String),
    Cluster(Text),
}

impl<'a> View<'a> {
    /// The names of an address. Without any, the question is not ours to answer. A local node's
    /// address wins over a service's. Health does not count, as in Consul.
    pub fn pointers(self, ip: IpAddr) -> Result<(SmallVec<[Pointer; 1]>, Certainty), Doubt<'a>> {
        let mut pointers = SmallVec::from_iter(self.node_pointer(ip));
        for service in self.snapshot.services_at(ip) {
            match &service.cluster {
                // In Kubernetes an address has a name in each headless Service that it backs.
                Some(cluster) if !matches!(pointers.first(), Some(Pointer::Key(_))) => {
                    pointers.extend(cluster.pointers.get(&ip).cloned().map(Pointer::Cluster));
                }
                None if pointers.is_empty() => pointers.extend(self.service_pointer(service, ip)),
                _ => break,
            }
        }
        let claim = if pointers.is_empty() { Claim::Foreign } else { Claim::Exists };
        Ok((pointers, certainty(self.snapshot, Area::In(Reach::One(&self.snapshot.local)), claim)?))
    }

    /// Fails while a source that has not synced may yet make `cluster.local` one of our zones.
    pub fn confirm_no_cluster(self) -> Result<(), Doubt<'a>> {
        certainty(self.snapshot, Area::Cluster, Claim::Foreign).map(drop)
    }

    fn node_pointer(self, ip: IpAddr) -> Option<Pointer> {
        let local = &self.snapshot.local;
        let scope = Scope::new(local.name.as_deref(), crate::key::DEFAULT_NAMESPACE);
        scope.name_of(Kind::Node, &local.nodes.at_address(ip)?.name).map(Pointer::Key)
    }

    fn service_pointer(self, service: &super::Judged, ip: IpAddr) -> Option<Pointer> {
        let mut instances = service.endpoints.iter().map(|endpoint| &endpoint.instance);
        let registered = &instances.find(|instance| instance.address == Some(Address::Ip(ip)))?.service;
        let id = &service.service.id;
        let name = if registered.eq_ignore_ascii_case(&id.name) { registered } else { &id.name };
        let scope = Scope::new(self.snapshot.local.name.as_deref(), &id.namespace);
        scope.name_of(Kind::SERVICE, name).filter(|_| !name.contains('.')).map(Pointer::Key)
    }
}
