//! `cluster.local`, by the Kubernetes DNS specification. Where that is silent, as CoreDNS does.

use std::net::IpAddr;

use compact_str::format_compact;
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::certainty::{Area, Claim, certainty};
use super::{Certainty, Gap, Location, Locations, Miss, Named, Outcome, Target, View};
use crate::catalog::{ClusterHost, ClusterPort, ClusterService, ServiceId, Text, fold};
use crate::key::{Addresses, Labels};

const SERVICES: &str = "svc";
const PODS: &str = "pod";

/// Whether `<dashed address>.<namespace>.pod` resolves. The values are those of CoreDNS's `pods`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ClusterPods {
    #[default]
    Disabled,
    /// Any address resolves, whether or not a pod has it.
    Insecure,
}

/// The names at and beneath `<service>.<namespace>.svc`.
pub(super) struct ClusterNames {
    /// By what stands left of the service's name: nothing, `<host>`, `_<port>._<protocol>`.
    names: HashMap<Text, Locations>,
    pub pointers: HashMap<IpAddr, Text>,
}

/// A name that stands for some addresses, with the ports that it offers.
struct Place<'a> {
    host: Option<Text>,
    addresses: Addresses,
    ports: &'a [ClusterPort],
}

impl<'a> View<'a> {
    /// `labels` is what stands left of the cluster's domain.
    pub fn cluster(self, labels: Labels<'_>) -> Outcome<'a, Named<'a>> {
        let snapshot = self.snapshot;
        let miss = |claim| self.miss(Miss::Service, Area::Cluster, claim);
        let has_namespace = |name| snapshot.datacenters().any(|datacenter| datacenter.has_namespace(name));
        let has_pods = snapshot.rules.cluster_pods == ClusterPods::Insecure;
        match (labels.get(0), labels.get(1), labels.get(2)) {
            (None, ..) | (Some(SERVICES), None, _) => Ok(Named::Parent),
            (Some(SERVICES), Some(namespace), None) => {
                has_namespace(namespace).then_some(Named::Parent).ok_or_else(|| miss(Claim::Nothing))
            }
            (Some(SERVICES), Some(namespace), Some(name)) => {
                let found = snapshot.datacenters().find_map(|datacenter| {
                    let service = datacenter.service(namespace, name)?;
                    Some((&**service, service.cluster.as_ref()?.names.get(labels.skip(3).as_str())?))
                });
                let (service, locations) = found.ok_or_else(|| miss(Claim::NoService { namespace, name }))?;
                let certainty = certainty(snapshot, Area::Cluster, Claim::Served(&[service]))?;
                Ok(Named::Locations { locations, service, certainty })
            }
            // keyway knows only the namespaces that have Services, and a pod may be in another.
            (Some(PODS), _, None) if has_pods => Ok(Named::Parent),
            (Some(PODS), _, Some(dashed)) if has_pods && labels.len() == 3 => {
                let ip = ['.', ':']
                    .into_iter()
                    .find_map(|mark| dashed.replace('-', &mark.to_string()).parse::<IpAddr>().ok());
                ip.map(|ip| Named::Addr(ip.into())).ok_or(Gap::Unknown(Miss::Node, Certainty::Sure))
            }
            _ => Err(Gap::Unknown(Miss::Service, Certainty::Sure)),
        }
    }
}

impl ClusterNames {
    pub fn new(id: &ServiceId, service: &ClusterService) -> Self {
        let mut names = Self { names: HashMap::default(), pointers: HashMap::default() };
        match service {
            ClusterService::ExternalName(host) => {
                names.add(Text::default(), Location { target: Target::Host(host.clone()), ..Location::default() });
            }
            ClusterService::ClusterIp { ips, ports, hosts } => {
                names.add_member(id, &Place { host: None, addresses: ips.iter().copied().collect(), ports });
                places(hosts).iter().for_each(|place| names.add_host(id, place));
            }
            ClusterService::Headless(hosts) => {
                for place in places(hosts) {
                    names.add_member(id, &place);
                    names.add_host(id, &place);
                }
            }
        }
        // `_tcp` stands above `_http._tcp`.
        let protocols: Vec<Text> = names.names.keys().filter_map(|name| Some(name.split_once('.')?.1.into())).collect();
        for protocol in protocols {
            names.names.entry(protocol).or_default();
        }
        names.names.values_mut().for_each(share_weight);
        names
    }

    /// Puts a place under the Service's own name and its named ports, and gives it a PTR record.
    fn add_member(&mut self, id: &ServiceId, place: &Place<'_>) {
        self.add_ports(Text::default(), id, place);
        for port in place.ports.iter().filter(|port| !port.name.is_empty()) {
            self.add(fold(&format!("_{}._{}", port.name, port.protocol)), place.location(id, port.port));
        }
        for ip in place.addresses.iter() {
            self.pointers.entry(ip).or_insert_with(|| place.name(id));
        }
    }

    fn add_host(&mut self, id: &ServiceId, place: &Place<'_>) {
        if let Some(host) = &place.host {
            self.add_ports(host.clone(), id, place);
        }
    }

    fn add_ports(&mut self, name: Text, id: &ServiceId, place: &Place<'_>) {
        // Port 0 carries the addresses of a service that has no ports.
        for port in place.ports.iter().map(|port| port.port).chain([0]) {
            self.add(name.clone(), place.location(id, port));
        }
    }

    fn add(&mut self, name: Text, location: Location) {
        let locations = self.names.entry(name).or_default();
        locations.has_portless = true;
        locations.list.push(location);
    }
}

impl Place<'_> {
    fn name(&self, id: &ServiceId) -> Text {
        let host = self.host.as_ref().map(|host| format_compact!("{host}.")).unwrap_or_default();
        format_compact!("{host}{}.{}.{SERVICES}", id.name, id.namespace)
    }

    fn location(&self, id: &ServiceId, port: u16) -> Location {
        Location { target: Target::Cluster(self.name(id)), addresses: self.addresses, port, ..Location::default() }
    }
}

/// A pod with a `hostname` has one name for both of its families.
fn places(hosts: &[ClusterHost]) -> Vec<Place<'_>> {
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

/// Divides 100 among the SRV records, as CoreDNS does. It counts a dual-stack target twice.
fn share_weight(locations: &mut Locations) {
    let with_port = locations.list.iter().filter(|location| location.port != 0);
    let distinct: HashSet<_> =
        with_port.map(|location| (&location.target, location.port, location.addresses)).collect();
    let shares: usize = distinct.iter().map(|(.., addresses)| addresses.iter().count()).sum();
    if let Some(share) = 100_usize.checked_div(shares) {
        locations.list.iter_mut().for_each(|location| location.weight = share.max(1) as u32);
    }
}
