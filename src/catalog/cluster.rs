//! What Kubernetes and Knative say of a service beyond its instances.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::Text;

/// What `cluster.local` serves for a Kubernetes Service.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ClusterService {
    ClusterIp {
        ips: Vec<IpAddr>,
        ports: Vec<ClusterPort>,
        /// The ready endpoints, which have names beneath the Service's.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        hosts: Vec<ClusterHost>,
    },
    /// The ready endpoints only.
    Headless(Vec<ClusterHost>),
    ExternalName(Text),
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct ClusterHost {
    /// The endpoint's `hostname`. Without one, its label is made from its address.
    pub hostname: Option<Text>,
    pub ip: IpAddr,
    pub ports: Vec<ClusterPort>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct ClusterPort {
    /// Empty for an unnamed port.
    pub name: Text,
    pub protocol: Text,
    pub port: u16,
}

/// The host names of a ready Knative Route.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Route {
    pub internal: Option<Text>,
    /// `None` for a cluster-local Route.
    pub external: Option<Text>,
}

impl ClusterService {
    /// The addresses that have a PTR record.
    pub fn ips(&self) -> impl Iterator<Item = IpAddr> {
        let (ips, hosts): (&[IpAddr], &[ClusterHost]) = match self {
            Self::ClusterIp { ips, .. } => (ips, &[]),
            Self::Headless(hosts) => (&[], hosts),
            Self::ExternalName(_) => (&[], &[]),
        };
        ips.iter().copied().chain(hosts.iter().map(|host| host.ip))
    }
}
