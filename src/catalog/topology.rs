//! What a part speaks for: datacenters, on-demand names and zones.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Fingerprint, Text};

/// Datacenter names are lower-cased.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Topology {
    /// The datacenter that the source calls its own.
    pub datacenter: Option<Text>,
    /// A datacenter that has services and is not listed here counts as mirrored.
    pub datacenters: BTreeMap<Text, Coverage>,
    pub supplies: Supplies,
    /// Whether it speaks for Kubernetes, which makes `cluster.local` one of our zones.
    pub cluster: bool,
    /// The Consul Enterprise namespace and partition that it mirrors, where they are not `default`.
    pub namespace: Option<Text>,
    pub partition: Option<Text>,
    /// Set for a part that came over a feed.
    pub upstream: Option<Upstream>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Coverage {
    #[default]
    Mirrored,
    /// Each name is fetched when it is first asked for.
    OnDemand,
}

/// What a source can fetch on demand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Supplies {
    #[default]
    Nothing,
    /// Other datacenters, peers, prepared queries and mesh names.
    Names,
    /// Those, and other namespaces and partitions, as Consul Enterprise does.
    Namespaces,
}

/// Whether a part speaks for `cluster.local`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum ClusterZone {
    #[default]
    No,
    /// A feed that has not synced yet.
    Perhaps,
    Yes,
}

/// What a gateway knows of one of its parts, which a follower needs to treat it in the same way.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Upstream {
    /// Its position among the gateway's parts.
    pub rank: usize,
    pub is_optional: bool,
    /// It is past the gateway's `max_stale`, so it had services that the feed does not show.
    pub is_withheld: bool,
    /// It is a feed that has not synced yet.
    pub may_be_cluster: bool,
    /// Tells an unnamed source from the others, since its name passes on when they are reordered.
    pub fingerprint: Option<Fingerprint>,
    /// The keyways that it has passed through. One that finds itself here is in a ring.
    pub through: Vec<KeywayId>,
}

/// Tells one running keyway from all others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct KeywayId(u64);

impl Topology {
    /// `None` if it does not know the datacenter.
    pub fn coverage(&self, datacenter: &str) -> Option<Coverage> {
        if self.datacenter.as_deref() == Some(datacenter) {
            return Some(Coverage::Mirrored);
        }
        self.datacenters.get(datacenter).copied()
    }

    /// Consul, or a gateway in front of it, knows every datacenter that it could answer for. Other
    /// registries only add services to a datacenter.
    pub fn is_authority(&self) -> bool {
        self.supplies != Supplies::Nothing
    }
}

impl KeywayId {
    /// Small enough that a JSON reader with floating-point numbers keeps it exact.
    pub fn random() -> Self {
        Self(fastrand::u64(1..1 << 53))
    }
}
