//! The one lookup behind DNS and HTTP: a pure function from a snapshot and a key to an outcome.

mod cluster;
mod combined;
mod endpoint;
mod external;
mod fetched;
mod filter;
#[cfg(any(test, fuzzing))]
pub mod fixture;
mod instances;
mod outcome;
mod parents;
pub mod policy;
mod prepared;
mod records;
mod reverse;
mod tags;
#[cfg(test)]
mod tests;

pub use endpoint::Endpoint;
pub use external::is_public;
pub use fetched::{Fetch, Fetched};
pub use filter::{Filter, Verdict};
pub use outcome::{Doubt, Found, FoundNode, Miss, Named, Outcome};
pub use parents::is_parent;
pub use policy::{Health, Policy, Rules};
pub use prepared::Prepared;
pub use records::{Family, Located, Location, Records, Target};
pub use reverse::Pointer;

use crate::catalog::{self, Coverage, Demand, Supplies, Text, Wanted};
use crate::key::{ALL_DATACENTERS, ANY_DATACENTER, DEFAULT_NAMESPACE, Key, Qualifier, Scope, Subject};

pub type Snapshot = catalog::Snapshot<Prepared>;
pub type Datacenter = catalog::Datacenter<Prepared>;
pub type Catalog = catalog::Catalog<Prepared>;

/// The only partition of a community Consul, and of every other registry.
const DEFAULT_PARTITION: &str = "default";

/// Everything that a lookup may read. If the outcome is [`Outcome::NeedsFetch`], add those names
/// to `fetched` and look again.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub snapshot: &'a Snapshot,
    pub fetched: &'a Fetched,
}

/// The datacenters that a key speaks of.
#[derive(Clone, Copy)]
pub enum Reach<'a> {
    One(&'a Datacenter),
    All,
}

impl<'a> View<'a> {
    /// A view of the mirrored names alone.
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self { snapshot, fetched: Fetched::NONE }
    }

    /// An index in the key is left to the caller, who counts in [`Found::served`].
    pub fn lookup(self, key: &Key<'_>, filter: Filter<'_>) -> Outcome<'a> {
        let scope = &key.scope;
        if let Subject::Addr(addresses) = key.subject {
            return Outcome::Addr(addresses);
        }
        let is_dns_only = scope.get(Qualifier::SamenessGroup).is_some() || scope.get(Qualifier::Port).is_some();
        let Some(reach) = self.reach(scope) else {
            return self.miss(Miss::Datacenter);
        };
        match &key.subject {
            Subject::Virtual(_) => Outcome::NeedsRelay,
            Subject::Instances { .. } | Subject::Node(_) if is_dns_only => Outcome::NeedsRelay,
            Subject::Instances { group, name, tags, .. } => self.instances(reach, scope, *group, name, tags, filter),
            Subject::Node(name) => self.node(reach, scope, name),
            Subject::Datacenters(Some(name)) if self.snapshot.datacenter(Some(name)).is_none() => {
                self.miss(Miss::Datacenter)
            }
            _ if !self.may_have_namespace(reach, scope) => self.miss(Miss::Namespace),
            _ => Outcome::Folder(reach),
        }
    }

    fn reach(self, scope: &Scope<'_>) -> Option<Reach<'a>> {
        let named = self.snapshot.datacenter(scope.datacenter()).map(Reach::One);
        named.or_else(|| matches!(scope.datacenter(), Some(ALL_DATACENTERS | ANY_DATACENTER)).then_some(Reach::All))
    }

    fn may_have_namespace(self, reach: Reach<'a>, scope: &Scope<'_>) -> bool {
        self.snapshot.supplier.1 == Supplies::Namespaces
            || reach.datacenters(self.snapshot).any(|datacenter| datacenter.has_namespace(scope.namespace()))
    }

    fn node(self, reach: Reach<'a>, scope: &Scope<'_>, name: &str) -> Outcome<'a> {
        let Reach::One(datacenter) = reach else {
            return Outcome::Unknown(Miss::Node);
        };
        let found = |node, stale| Outcome::Node(FoundNode::new(self.snapshot, datacenter, node, stale));
        if let Some(node) = datacenter.nodes.get(name).filter(|_| is_mirrorable(scope)) {
            return found(node, !self.snapshot.stale.is_empty() || datacenter.coverage == Coverage::Stale);
        }
        let Some(demand) = self.demand(datacenter, scope, Wanted::Node, name) else {
            return self.miss(Miss::Node);
        };
        match self.fetched.get(&demand) {
            None => Outcome::NeedsFetch(vec![demand]),
            Some(Fetch::Node { node, stale }) => found(node, *stale),
            Some(Fetch::Failed(cause)) => Outcome::CannotTell(Doubt::Fetch(cause)),
            Some(_) => self.miss(Miss::Node),
        }
    }

    /// What to fetch for this name, if the mirror does not hold all of it and a source can.
    fn demand(self, datacenter: &Datacenter, scope: &Scope<'_>, wanted: Wanted, name: &str) -> Option<Demand> {
        let namespace = Some(scope.namespace()).filter(|name| *name != DEFAULT_NAMESPACE && wanted != Wanted::Node);
        let partition = partition(scope);
        let peer = scope.get(Qualifier::Peer);
        let is_unmirrored = !matches!(wanted, Wanted::Service | Wanted::Node)
            || datacenter.coverage == Coverage::OnDemand
            || peer.is_some();
        let needs = match (namespace.or(partition), is_unmirrored) {
            (Some(_), _) => Supplies::Namespaces,
            (None, true) => Supplies::Names,
            (None, false) => return None,
        };
        // The source's own datacenter is mirrored, even where the settings give it another name.
        let is_own = datacenter.coverage != Coverage::OnDemand && self.snapshot.is_local(datacenter.name.as_deref());
        (self.snapshot.supplier.1 >= needs).then(|| Demand {
            wanted,
            name: name.into(),
            datacenter: datacenter.name.clone().filter(|_| !is_own),
            namespace: namespace.map(Text::from),
            partition: partition.map(Text::from),
            peer: peer.map(Text::from),
        })
    }

    /// A miss counts only if every source has had its say.
    fn miss(self, miss: Miss) -> Outcome<'a> {
        if self.snapshot.unavailable.is_empty() {
            Outcome::Unknown(miss)
        } else {
            Outcome::CannotTell(Doubt::Sources(self.snapshot))
        }
    }
}

impl<'a> Reach<'a> {
    pub fn datacenters(self, snapshot: &'a Snapshot) -> impl Iterator<Item = &'a Datacenter> {
        let (first, rest) = match self {
            Self::One(datacenter) => (datacenter, &[][..]),
            Self::All => (&snapshot.local, &snapshot.remote[..]),
        };
        std::iter::once(first).chain(rest)
    }
}

fn partition<'s>(scope: &'s Scope<'_>) -> Option<&'s str> {
    scope.get(Qualifier::Partition).filter(|name| *name != DEFAULT_PARTITION)
}

/// Peers and other partitions are never mirrored.
fn is_mirrorable(scope: &Scope<'_>) -> bool {
    scope.get(Qualifier::Peer).is_none() && partition(scope).is_none()
}
