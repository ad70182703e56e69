//! The messages that describe a name of instances to a client. No I/O.

mod endpoints;
mod routing;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use envoy_types::pb::google::protobuf::Any;
use envoy_types::util::pack_any;
use sha2::{Digest, Sha256};

pub use self::endpoints::{HostAddresses, Ranking};
pub use self::routing::{cluster, listener, route};
use crate::catalog::Text;
use crate::key::{Key, Subject};
use crate::lookup::Rules;

/// The name that stands for all resources of a type.
pub const WILDCARD: &str = "*";

/// In the order in which a change is best sent, so that nothing refers to what is still to come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Cluster,
    Endpoints,
    Listener,
    Route,
}

#[derive(PartialEq)]
pub struct Resource {
    pub name: Text,
    pub version: Version,
    pub message: Any,
}

/// What one name, or the wildcard, stands for.
#[derive(Default, PartialEq)]
pub struct Resources {
    pub by_name: BTreeMap<Text, Arc<Resource>>,
    /// An optional source has no data, so a client must keep whatever else it holds.
    pub may_lack_some: bool,
}

/// A digest of content, and so the same on every replica.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Version(u64);

/// `None` unless it is a name of instances.
pub fn key_of(rules: &Rules, name: &str) -> Option<Key<'static>> {
    let names_instances = |key: &Key<'_>| matches!(key.subject, Subject::Instances { .. } | Subject::Alias { .. });
    rules.key_of(name).filter(|key| names_instances(key) && key.index().is_none())
}

pub fn all(resources: impl IntoIterator<Item = Resource>) -> Resources {
    let by_name = resources.into_iter().map(|resource| (resource.name.clone(), Arc::new(resource))).collect();
    Resources { by_name, may_lack_some: false }
}

impl Kind {
    pub fn of(type_url: &str) -> Option<Self> {
        [Self::Cluster, Self::Endpoints, Self::Listener, Self::Route]
            .into_iter()
            .find(|kind| kind.type_url() == type_url)
    }

    pub fn type_url(self) -> &'static str {
        match self {
            Self::Cluster => "type.googleapis.com/envoy.config.cluster.v3.Cluster",
            Self::Endpoints => "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment",
            Self::Listener => "type.googleapis.com/envoy.config.listener.v3.Listener",
            Self::Route => "type.googleapis.com/envoy.config.route.v3.RouteConfiguration",
        }
    }

    /// Whether the protocol lets a client ask for all of them.
    pub fn has_wildcard(self) -> bool {
        matches!(self, Self::Cluster | Self::Listener)
    }
}

impl Resource {
    fn new(name: &str, message: impl prost::Name) -> Self {
        let message = pack_any(message);
        let digest = Sha256::digest(&message.value);
        let version = Version(digest.iter().take(8).fold(0, |bits, byte| bits << 8 | u64::from(*byte)));
        Self { name: name.into(), version, message }
    }
}

impl Version {
    /// Stands for whatever a client holds that did not come from a keyway.
    pub const UNKNOWN: Self = Self(0);

    pub fn parse(text: &str) -> Self {
        u64::from_str_radix(text, 16).map_or(Self::UNKNOWN, Self)
    }

    pub fn of_all(versions: impl Iterator<Item = Self>) -> Self {
        Self(versions.map(|version| version.0).fold(0, u64::wrapping_add))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}
