//! `cluster.local`, by the Kubernetes DNS specification. Where that is silent, as CoreDNS does.

use std::net::IpAddr;

use foldhash::HashMap;

use super::records::Order;
use super::{Doubt, Location, Named, Records, Target, View};
use crate::catalog::{ClusterHost, ClusterPort, ClusterService, ServiceId, Text, fold};
use crate::key::{Addresses, Labels};

const SERVICES: &str = "svc";

/// The names at and beneath `<service>.<namespace>.svc`.
pub(super) struct ClusterNames {
    /// By what stands left of the service's name: nothing, `<host>`, `_<port>._<protocol>`.
    names: HashMap<Text, Records<Location>>,
    pub pointers: HashMap<IpAddr, Target>,
}

/// A name that stands for some addresses, with the ports that it offers.
struct Place<'a> {
    host: Option<Text>,
    addresses: Addresses,
    ports: &'a [ClusterPort],
}

impl<'a> View<'a> {
    /// `labels` is what stands left of the cluster's domain.
    pub fn cluster(self, labels: Labels<'_>) -> Named<'a> {
        let snapshot = self.snapshot;
        let found = match (labels.get(0), labels.get(1), labels.get(2)) {
            (None, ..) | (Some(SERVICES), None, _) => Some(Named::Parent),
            (Some(SERVICES), Some(namespace), None) => {
                snapshot.datacenters().any(|datacenter| datacenter.has_namespace(namespace)).then_some(Named::Parent)
            }
            (Some(SERVICES), Some(namespace), Some(name)) => snapshot.datacenters().find_map(|datacenter| {
                let service = datacenter.service(namespace, name)?;
                let records = service.cluster.as_ref()?.names.get(labels.skip(3).as_str())?;
                let stale = snapshot.cluster_sources.intersects(snapshot.stale);
                Some(Named::Records { records, policy: &service.policy, stale })
            }),
            _ => return Named::Unknown,
        };
        // Search lists make misses routine here, so another registry's failure must not touch them.
        found.unwrap_or(match snapshot.cluster_sources.intersects(snapshot.unavailable) {
            true => Named::CannotTell(Doubt::Sources(snapshot)),
            false => Named::Unknown,
        })
    }
}

impl ClusterNames {
    pub fn new(id: &ServiceId, service: &ClusterService) -> Self {
        let mut pointers = HashMap::default();
        let mut names: HashMap<Text, Vec<Location>> = HashMap::default();
        let places = match service {
            ClusterService::ExternalName(host) => {
                names.insert(Text::default(), vec![Location::new(Target::host(host), Addresses::default(), 0, 0, 0)]);
                Vec::new()
            }
            ClusterService::ClusterIp { ips, ports } => {
                vec![Place { host: None, addresses: ips.iter().copied().collect(), ports }]
            }
            ClusterService::Headless(hosts) => headless_places(hosts),
        };
        for Place { host, addresses, ports } in places {
            let labels: Vec<&str> = host.as_deref().into_iter().chain([&*id.name, &*id.namespace, SERVICES]).collect();
            let Some(target) = Target::from_labels(&labels) else { continue };
            for ip in addresses.iter() {
                pointers.entry(ip).or_insert_with(|| target.clone());
            }
            let mut add = |name: Text, port| {
                names.entry(name).or_default().push(Location::new(target.clone(), addresses, port, 0, 0));
            };
            for name in [Some(Text::default()), host.clone()].into_iter().flatten() {
                // Port 0 carries the addresses of a service that has no ports.
                ports.iter().map(|port| port.port).chain([0]).for_each(|port| add(name.clone(), port));
            }
            for port in ports.iter().filter(|port| !port.name.is_empty()) {
                add(fold(&format!("_{}._{}", port.name, port.protocol)), port.port);
            }
        }
        let protocols: Vec<Text> = names.keys().filter_map(|name| Some(name.split_once('.')?.1.into())).collect();
        for protocol in protocols {
            names.entry(protocol).or_default();
        }
        Self { names: names.into_iter().map(|(name, locations)| (name, records(locations))).collect(), pointers }
    }
}

/// A pod with a `hostname` has one name for both of its families.
fn headless_places(hosts: &[ClusterHost]) -> Vec<Place<'_>> {
    let label = |host: &ClusterHost| match &host.hostname {
        Some(name) => fold(name),
        None => host.ip.to_string().replace(['.', ':'], "-").into(),
    };
    let mut by_label: HashMap<Text, Addresses> = HashMap::default();
    for host in hosts {
        let known = by_label.entry(label(host)).or_default();
        *known = known.or(host.ip.into());
    }
    let places = hosts.iter().map(|host| {
        let name = label(host);
        let addresses = Addresses::from(host.ip).or(by_label.get(&name).copied().unwrap_or_default());
        Place { host: Some(name), addresses, ports: &host.ports }
    });
    places.collect()
}

fn records(locations: Vec<Location>) -> Records<Location> {
    let mut records = Records::new(locations, Order::Even);
    if !records.is_alias() {
        records.drop_portless();
        // CoreDNS counts a dual-stack target twice.
        let shares: usize = records.srv.iter().map(|location| location.addresses.iter().count()).sum();
        let share = u16::try_from(100 / shares.max(1)).unwrap_or(1).max(1);
        records.srv.iter_mut().for_each(|location| location.weight = share);
    }
    records
}
