//! A service as all sources together know it.

use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::{ClusterService, Instance, Route, SourceId, SourceSet, Text, fold};

/// Lower-cased throughout.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize, Serialize)]
pub struct ServiceId {
    /// `None` is the local datacenter. In a snapshot it remains only until that name is known.
    pub datacenter: Option<Text>,
    pub namespace: Text,
    pub name: Text,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Service {
    pub id: Arc<ServiceId>,
    /// Sorted by node name, then instance ID.
    pub members: Box<[Member]>,
    /// Every source that knows the service, with or without instances.
    pub sources: SourceSet,
    pub cluster: Option<Arc<ClusterService>>,
    pub route: Option<Arc<Route>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub instance: Arc<Instance>,
    pub source: SourceId,
    /// When its node's agent was seen to go from alive to failing. `None` if it was failing
    /// from the first, since it may have been gone for days.
    pub agent_lost: Option<Instant>,
}

/// The form in which readers want a service. The writer makes it once for each change, so that
/// readers do no work that depends on a service's size, and the catalog need not know theirs.
pub trait Compiled: Send + Sync + 'static {
    type Rules: Default + PartialEq + Send + Sync + 'static;

    /// `index` is that of the snapshot in which it first appears.
    fn compile(service: Service, rules: &Self::Rules, is_local: bool, index: u64) -> Self;

    fn service(&self) -> &Service;

    /// When it must be compiled again even if nothing changes.
    fn expires(&self) -> Option<Instant>;
}

impl ServiceId {
    pub fn new(datacenter: Option<&str>, namespace: &str, name: &str) -> Self {
        Self { datacenter: datacenter.map(fold), namespace: fold(namespace), name: fold(name) }
    }
}

impl Member {
    /// The order that an index key counts in.
    pub fn sort_key(&self) -> (&str, &str, u16) {
        (&self.instance.node.name, &self.instance.id, self.instance.port)
    }
}
