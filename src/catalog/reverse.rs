//! Which services have an address as their own, for PTR records.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use imbl::OrdSet;

use super::{Service, ServiceId};

/// An entry without a service never exists; it is where a search starts.
type Entries<A> = OrdSet<(A, Option<Arc<ServiceId>>)>;

/// The families are kept apart, which halves the size of an entry for IPv4.
#[derive(Clone, Debug, Default)]
pub struct ReverseIndex {
    v4: Entries<Ipv4Addr>,
    v6: Entries<Ipv6Addr>,
}

impl ReverseIndex {
    /// By namespace and name.
    pub fn services_at(&self, ip: IpAddr) -> Box<dyn Iterator<Item = &Arc<ServiceId>> + '_> {
        match ip {
            IpAddr::V4(v4) => Box::new(entries_at(&self.v4, v4)),
            IpAddr::V6(v6) => Box::new(entries_at(&self.v6, v6)),
        }
    }

    /// Follows one service from `old` to `new`.
    pub fn replace(&mut self, old: Option<&Service>, new: Option<&Service>) {
        let (before, after) = (own_addresses(old), own_addresses(new));
        let id = |service: Option<&Service>| service.map(|service| Arc::clone(&service.id));
        for gone in before.iter().filter(|ip| after.binary_search(ip).is_err()) {
            match *gone {
                IpAddr::V4(v4) => drop(self.v4.remove(&(v4, id(old)))),
                IpAddr::V6(v6) => drop(self.v6.remove(&(v6, id(old)))),
            }
        }
        for added in after.iter().filter(|ip| before.binary_search(ip).is_err()) {
            match *added {
                IpAddr::V4(v4) => drop(self.v4.insert((v4, id(new)))),
                IpAddr::V6(v6) => drop(self.v6.insert((v6, id(new)))),
            }
        }
    }
}

fn entries_at<A: Copy + Ord>(entries: &Entries<A>, ip: A) -> impl Iterator<Item = &Arc<ServiceId>> {
    entries.range((ip, None)..).take_while(move |(found, _)| *found == ip).filter_map(|(_, id)| id.as_ref())
}

/// Sorted.
fn own_addresses(service: Option<&Service>) -> Vec<IpAddr> {
    let Some(service) = service else { return Vec::new() };
    // In Kubernetes a pod behind a cluster IP has no PTR record, and must not hide a headless one.
    let mut ips: Vec<IpAddr> = match service.cluster() {
        Some(cluster) => cluster.ips().collect(),
        None => service.members.iter().filter_map(|member| member.instance.address.as_ref()?.ip()).collect(),
    };
    ips.sort_unstable();
    ips
}
