//! A service as all sources together know it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{ClusterService, Few, Instance, PartId, Registration, Route, SourceId, Text, fold};
use crate::key::{Addresses, Key, Scope};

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
    /// What each part says of it: live parts first, then in the order of the settings. Empty for a
    /// service that was fetched on demand.
    pub accounts: Few<Account>,
    /// By position. Few members have one, so they are kept apart.
    pub agent_losses: Few<AgentLoss>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Account {
    pub part: PartId,
    /// With the checks that stand for observations.
    pub registration: Arc<Registration>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub instance: Arc<Instance>,
    pub source: SourceId,
    pub precedence: Precedence,
}

/// A member whose node's agent was seen to go from alive to failing. One that was failing from the
/// first has none, since it may have been gone for days.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AgentLoss {
    /// Among the service's members.
    pub position: usize,
    pub at: Instant,
}

/// How an instance stands to the others of its service when some of them are long stale.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Precedence {
    /// The service has no such mix, or this instance has been stale for a short time only.
    #[default]
    Equal,
    Live,
    LongStale,
}

/// The form in which readers want a service. The writer makes it once for each change, so that
/// the catalog need not know about policy and health.
pub trait Compiled: Send + Sync + 'static {
    type Rules: Default + PartialEq + Send + Sync + 'static;

    /// `index` is that of the snapshot in which it first appears.
    fn compile(service: Service, previous: Option<&Self>, rules: &Self::Rules, is_local: bool, index: u64) -> Self;

    fn service(&self) -> &Service;

    /// The addresses by which clients outside may reach it.
    fn exposed(&self) -> &[Addresses];

    /// When it must be compiled again even if nothing changes.
    fn expires(&self) -> Option<Instant>;
}

impl ServiceId {
    pub fn new(datacenter: Option<&str>, namespace: &str, name: &str) -> Self {
        Self { datacenter: datacenter.map(fold), namespace: fold(namespace), name: fold(name) }
    }

    /// That of its name without tags.
    pub fn key(&self) -> Key<'_> {
        Key::service(Scope::new(self.datacenter.as_deref(), &self.namespace), &self.name)
    }

    pub fn in_datacenter(&self, datacenter: Option<&Text>) -> Self {
        Self { datacenter: datacenter.cloned(), namespace: self.namespace.clone(), name: self.name.clone() }
    }
}

impl Service {
    pub fn registrations(&self) -> impl Iterator<Item = &Registration> {
        self.accounts.iter().map(|account| &*account.registration)
    }

    pub fn cluster(&self) -> Option<&Arc<ClusterService>> {
        self.registrations().find_map(|registration| registration.cluster.as_ref())
    }

    pub fn route(&self) -> Option<&Arc<Route>> {
        self.registrations().find_map(|registration| registration.route.as_ref())
    }

    /// Where it has the same instance as `member`, which may be of another version of the service.
    pub fn position_of(&self, member: &Member) -> Option<usize> {
        self.members.binary_search_by(|own| own.sort_key().cmp(&member.sort_key())).ok()
    }

    /// When the agent of the member at this position was lost.
    pub fn agent_lost(&self, position: usize) -> Option<Instant> {
        let found = self.agent_losses.binary_search_by_key(&position, |loss| loss.position).ok()?;
        Some(self.agent_losses[found].at)
    }

    pub fn is_known_to(&self, part: PartId) -> bool {
        self.accounts.iter().any(|account| account.part == part)
    }
}

impl Member {
    pub fn new(instance: Arc<Instance>, source: SourceId) -> Self {
        Self { instance, source, precedence: Precedence::Equal }
    }

    /// The order that an index key counts in.
    pub fn sort_key(&self) -> (&str, &str, u16) {
        (&self.instance.node.name, &self.instance.id, self.instance.port)
    }
}
