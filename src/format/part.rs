//! The parts of a source, and what each speaks for.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{is_default, or_default};
use crate::catalog::{self, Fingerprint, KeywayId, ServiceId, Supplies, Text, fold};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct PartName {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    source: Vec<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    only: Option<Extent>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
enum Extent {
    Datacenter(Text),
    Service(ServiceId),
    File(Text),
    Missing,
    Leftovers,
    Removed,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Topology {
    pub datacenter: Option<Text>,
    pub datacenters: BTreeMap<Text, Coverage>,
    pub supplies: Supplies,
    pub cluster: bool,
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "or_default")]
    pub namespace: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "or_default")]
    pub partition: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "or_default")]
    pub upstream: Option<Upstream>,
    /// Only in version 1 of the state file: why a feed lacked some of its catalog.
    #[serde(skip_serializing, deserialize_with = "or_default")]
    pub incomplete: Option<Text>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Coverage {
    Mirrored,
    /// Mirrored, but the link to it is down. This is for readers that know nothing of parts.
    Stale,
    OnDemand,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Upstream {
    rank: usize,
    #[serde(skip_serializing_if = "is_default")]
    optional: bool,
    #[serde(skip_serializing_if = "is_default")]
    withheld: bool,
    #[serde(skip_serializing_if = "is_default")]
    may_be_cluster: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    fingerprint: Option<Fingerprint>,
    through: Vec<KeywayId>,
}

impl From<catalog::PartName> for PartName {
    fn from(name: catalog::PartName) -> Self {
        let only = match name.extent {
            catalog::Extent::Main => None,
            catalog::Extent::Datacenter(name) => Some(Extent::Datacenter(name)),
            catalog::Extent::Service(id) => Some(Extent::Service(id)),
            catalog::Extent::File(path) => Some(Extent::File(path)),
            catalog::Extent::Missing => Some(Extent::Missing),
            catalog::Extent::Leftovers => Some(Extent::Leftovers),
            catalog::Extent::Removed => Some(Extent::Removed),
        };
        Self { source: name.upstream, only }
    }
}

impl From<PartName> for catalog::PartName {
    fn from(name: PartName) -> Self {
        let extent = match name.only {
            None => catalog::Extent::Main,
            Some(Extent::Datacenter(name)) => catalog::Extent::Datacenter(name),
            Some(Extent::Service(id)) => catalog::Extent::Service(id),
            Some(Extent::File(path)) => catalog::Extent::File(path),
            Some(Extent::Missing) => catalog::Extent::Missing,
            Some(Extent::Leftovers) => catalog::Extent::Leftovers,
            Some(Extent::Removed) => catalog::Extent::Removed,
        };
        Self { upstream: name.source, extent }
    }
}

impl From<catalog::Topology> for Topology {
    fn from(topology: catalog::Topology) -> Self {
        let catalog::Topology { datacenter, datacenters, supplies, cluster, namespace, partition, upstream } = topology;
        let datacenters = datacenters.into_iter().map(|(name, coverage)| match coverage {
            catalog::Coverage::Mirrored => (name, Coverage::Mirrored),
            catalog::Coverage::OnDemand => (name, Coverage::OnDemand),
        });
        let upstream = upstream.map(|upstream| {
            let catalog::Upstream { rank, is_optional, is_withheld, may_be_cluster, fingerprint, through } = upstream;
            Upstream { rank, optional: is_optional, withheld: is_withheld, may_be_cluster, fingerprint, through }
        });
        let datacenters = datacenters.collect();
        Self { datacenter, datacenters, supplies, cluster, namespace, partition, upstream, incomplete: None }
    }
}

impl From<Topology> for catalog::Topology {
    fn from(topology: Topology) -> Self {
        let Topology { datacenter, datacenters, supplies, cluster, namespace, partition, upstream, .. } = topology;
        let datacenters = datacenters.into_iter().map(|(name, coverage)| match coverage {
            Coverage::Mirrored | Coverage::Stale => (fold(&name), catalog::Coverage::Mirrored),
            Coverage::OnDemand => (fold(&name), catalog::Coverage::OnDemand),
        });
        let upstream = upstream.map(|Upstream { rank, optional, withheld, may_be_cluster, fingerprint, through }| {
            catalog::Upstream {
                rank,
                is_optional: optional,
                is_withheld: withheld,
                may_be_cluster,
                fingerprint,
                through,
            }
        });
        let datacenter = datacenter.as_deref().filter(|name| !name.is_empty()).map(fold);
        Self { datacenter, datacenters: datacenters.collect(), supplies, cluster, namespace, partition, upstream }
    }
}
