//! The truth: what each registry holds now, what it has held lately, and whether it can be reached.

use std::net::Ipv4Addr;
use std::sync::Arc;

use crate::catalog::{Address, ClusterService, Contents, Instance, Node, NodeId, Registration, ServiceId, Status};
use crate::lookup::fixture::at;

pub const SERVICES: [&str; 3] = ["web", "db", "api"];
pub const SLOTS: usize = 3;

/// Something that holds instances, and can fail by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Registry {
    /// The first Consul, in `dc1`.
    East,
    /// The second, in `dc2`.
    West,
    /// `dc3`, which the first Consul's source mirrors.
    Mirrored,
    /// `dc4`, which both Consuls fetch on demand.
    Fetched,
    FileA,
    FileB,
    /// An optional source with a `max_stale`.
    Cluster,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Registered {
    pub is_primary: bool,
    pub is_v1: bool,
    pub is_passing: bool,
}

/// One registry's instances at one time, by service and slot.
pub type Version = [[Option<Registered>; SLOTS]; SERVICES.len()];

/// Instances, as one bit each.
pub type Set = u64;

pub struct World {
    /// For each registry, every version that some keyway may still hold. The last is the truth.
    versions: [Vec<Version>; Registry::ALL.len()],
    is_up: [bool; Registry::ALL.len()],
    /// Moves on every change.
    pub epoch: u64,
}

impl Registry {
    pub const ALL: [Self; 7] =
        [Self::East, Self::West, Self::Mirrored, Self::Fetched, Self::FileA, Self::FileB, Self::Cluster];

    pub fn datacenter(self) -> Option<&'static str> {
        match self {
            Self::East => Some("dc1"),
            Self::West => Some("dc2"),
            Self::Mirrored => Some("dc3"),
            Self::Fetched => Some("dc4"),
            Self::FileA | Self::FileB | Self::Cluster => None,
        }
    }

    pub fn address(self, service: usize, slot: usize) -> Ipv4Addr {
        Ipv4Addr::new(10, self as u8, service as u8, slot as u8)
    }

    /// All instances that it could ever have.
    pub fn everything(self) -> Set {
        ((1 << (SERVICES.len() * SLOTS)) - 1) * bit(self.address(0, 0))
    }

    pub fn service_id(self, service: usize) -> ServiceId {
        ServiceId::new(self.datacenter(), "default", SERVICES[service])
    }

    /// `None` without instances.
    pub fn registration(self, version: &Version, service: usize) -> Option<Arc<Registration>> {
        let instance = |(slot, registered): (usize, &Option<Registered>)| {
            let Registered { is_primary, is_v1, is_passing } = (*registered)?;
            let tags = [if is_primary { "primary" } else { "replica" }, if is_v1 { "v1" } else { "v2" }];
            let instance = at(SERVICES[service], &self.address(service, slot).to_string(), 80).tagged(&tags);
            Some(Arc::new(instance.checked("check", if is_passing { Status::Passing } else { Status::Critical })))
        };
        let instances: Vec<Arc<Instance>> = version[service].iter().enumerate().filter_map(instance).collect();
        let cluster_ip =
            ClusterService::ClusterIp { ips: vec![[10, 96, 0, 1].into()], ports: Vec::new(), hosts: Vec::new() };
        let cluster = (self == Self::Cluster && SERVICES[service] == "db").then(|| Arc::new(cluster_ip));
        (!instances.is_empty()).then(|| Arc::new(Registration { cluster, ..instances.into() }))
    }

    /// A registry has one node, which is listed while the first slot of `web` is taken.
    pub fn node(self, version: &Version) -> (NodeId, Option<Arc<Node>>) {
        let node = Node { name: format!("{self:?}").into(), address: Address::parse("10.9.9.9"), ..Node::default() };
        (NodeId::new(self.datacenter(), &node.name), version[0][0].map(|_| Arc::new(node)))
    }

    pub fn add_to(self, version: &Version, contents: &mut Contents) {
        for service in 0..SERVICES.len() {
            let Some(mut registration) = self.registration(version, service) else { continue };
            if let Some(of_other_file) = contents.services.get(&self.service_id(service)) {
                Arc::make_mut(&mut registration).instances.extend(of_other_file.instances.iter().cloned());
            }
            contents.services.insert(self.service_id(service), registration);
        }
        if let (id, Some(node)) = self.node(version) {
            contents.nodes.insert(id, node);
        }
    }
}

pub fn bit(address: Ipv4Addr) -> Set {
    let [_, registry, service, slot] = address.octets().map(usize::from);
    1 << ((registry * SERVICES.len() + service) * SLOTS + slot)
}

pub fn addresses_in(set: Set) -> std::collections::BTreeSet<Ipv4Addr> {
    let slots = || (0..SERVICES.len()).flat_map(|service| (0..SLOTS).map(move |slot| (service, slot)));
    let all = Registry::ALL.into_iter().flat_map(|one| slots().map(move |(service, slot)| one.address(service, slot)));
    all.filter(|address| set & bit(*address) != 0).collect()
}

impl World {
    pub fn new() -> Self {
        Self { versions: Registry::ALL.map(|_| vec![Version::default()]), is_up: Registry::ALL.map(|_| true), epoch: 0 }
    }

    pub fn truth(&self, registry: Registry) -> &Version {
        self.versions[registry as usize].last().unwrap()
    }

    pub fn recent_versions(&self, registry: Registry) -> &[Version] {
        &self.versions[registry as usize]
    }

    pub fn set(&mut self, registry: Registry, version: Version) {
        self.versions[registry as usize].push(version);
        self.epoch += 1;
    }

    /// Every keyway and state file has this registry's truth, so nothing older may ever show again.
    pub fn forget_older(&mut self, registry: Registry) {
        self.versions[registry as usize] = vec![*self.truth(registry)];
    }

    /// An optional source without data does not keep the others from calling a service empty.
    pub fn allow_empty(&mut self, registry: Registry) {
        self.versions[registry as usize].insert(0, Version::default());
    }

    /// Its own switch, whatever stands between it and the gateway.
    pub fn is_up(&self, registry: Registry) -> bool {
        self.is_up[registry as usize]
    }

    pub fn set_up(&mut self, registry: Registry, is_up: bool) {
        self.is_up[registry as usize] = is_up;
        self.epoch += 1;
    }

    pub fn is_reachable(&self, registry: Registry) -> bool {
        self.is_up(registry)
            && match registry {
                Registry::Mirrored => self.is_up(Registry::East),
                Registry::Fetched => self.is_up(Registry::East) || self.is_up(Registry::West),
                _ => true,
            }
    }
}
