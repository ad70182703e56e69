//! The one lookup behind every face: a pure function from a snapshot and a key to an outcome.

mod aliasing;
mod certainty;
mod cluster;
mod endpoint;
mod external;
mod fetched;
#[cfg(any(test, fuzzing))]
pub mod fixture;
mod found;
mod hold_down;
mod ids;
mod input_index;
mod instances;
mod inventory;
mod joining;
mod judged;
mod leased;
mod listing;
mod location;
mod outcome;
mod parents;
pub mod policy;
pub mod reasons;
mod reverse;
mod selection;
mod selector;
#[cfg(feature = "xds")]
mod standbys;
mod tags;
#[cfg(test)]
mod tests;
mod used;
mod verdict;
mod weights;
mod zoning;

pub use certainty::{Certainty, Doubt};
pub use cluster::ClusterPods;
pub use endpoint::Endpoint;
pub use external::is_public;
pub use fetched::{Fetch, Fetched};
pub use found::Found;
pub use inventory::{Inventory, Placed, Stocked};
pub use judged::Judged;
pub use leased::Leased;
pub use listing::{Child, Content, Role};
pub use location::{Location, Locations, Order, Rendered, Target};
pub use outcome::{FoundNode, Gap, Hit, Miss, Named, Outcome};
pub use parents::is_parent;
pub use policy::{Health, Policy, Rules, Whereabouts};
pub use reverse::Pointer;
pub use selection::{Selection, Tally};
pub use used::Used;
pub use verdict::Verdict;
pub use weights::Scale;
pub use zoning::Zoning;

use tokio::time::Instant;

use self::certainty::{Area, Claim, certainty};
use self::instances::Question;
use crate::catalog::{self, Coverage, Demand, Supplies, Text, Wanted};
use crate::key::{ALL_DATACENTERS, ANY_DATACENTER, DEFAULT_NAMESPACE, Group, Key, Qualifier, Scope, Subject};

pub type Snapshot = catalog::Snapshot<Judged>;
pub type Datacenter = catalog::Datacenter<Judged>;
pub type Catalog = catalog::Catalog<Judged>;

/// The only partition of a community Consul, and of every other registry.
const DEFAULT_PARTITION: &str = "default";

/// Everything that a lookup may read.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub snapshot: &'a Snapshot,
    pub fetched: &'a Fetched,
    /// Stands in for what `fetched` lacks, at the time that is given.
    pub leased: Option<&'a (&'a Leased, Instant)>,
}

/// Who is asking: what they want beyond the key.
#[derive(Clone, Copy, Debug, Default)]
pub struct Asker<'a> {
    /// Replaces the policy's `health`, and with it `grace`, `hold_down` and `fail_open`.
    pub health: Option<Health>,
    /// Literal tags, in any case, that must all be there too.
    pub tags: &'a [String],
    pub client: Whereabouts<'a>,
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
        Self { snapshot, fetched: Fetched::NONE, leased: None }
    }

    /// An index in the key is left to the caller, who counts in [`Found::served`].
    pub fn lookup(self, key: &Key<'_>, asker: Asker<'_>) -> Outcome<'a> {
        match self.snapshot.rules.aliases.find(key) {
            Some(matched) => self.through_alias(&matched, asker),
            None => self.lookup_unaliased(key, asker),
        }
    }

    /// What a key means in the catalog, even if an alias shadows it.
    pub fn lookup_unaliased(self, key: &Key<'_>, asker: Asker<'_>) -> Outcome<'a> {
        let scope = &key.scope;
        match key.subject {
            Subject::Addr(addresses) => return Ok(Hit::Addr(addresses)),
            // What looks like a datacenter may be a peer here.
            Subject::Virtual(_) => return Err(Gap::NeedsRelay),
            Subject::Alias { .. } => return Err(Gap::Unknown(Miss::Service, Certainty::Sure)),
            _ => {}
        }
        let no_datacenter = || self.miss(Miss::Datacenter, Area::Everywhere, Claim::Nothing);
        let reach = self.reach(scope).ok_or_else(no_datacenter)?;
        let has_sameness_group = scope.get(Qualifier::SamenessGroup).is_some();
        match &key.subject {
            Subject::Instances { .. } | Subject::Node(_) if has_sameness_group => Err(Gap::NeedsRelay),
            Subject::Node(_) if scope.get(Qualifier::Port).is_some() => Err(Gap::NeedsRelay),
            Subject::Instances { group, name, tags, .. } => {
                let wanted = match group {
                    Group::Service | Group::Instance => Wanted::Service,
                    Group::Query => Wanted::Query,
                    Group::Connect => Wanted::Connect,
                    Group::Ingress => Wanted::Ingress,
                };
                let question = Question { scope, wanted, name, tags, id: None, asker };
                match group {
                    Group::Instance => self.instance(reach, question),
                    _ => self.instances(reach, question).map(Hit::Instances),
                }
            }
            Subject::Node(name) => self.node(reach, scope, name).map(Hit::Node),
            Subject::Datacenters(Some(name)) if self.snapshot.datacenter(Some(name)).is_none() => Err(no_datacenter()),
            _ if !self.may_have_namespace(reach, scope) => {
                Err(self.miss(Miss::Namespace, Area::In(reach), Claim::Nothing))
            }
            _ => Ok(Hit::Folder(reach)),
        }
    }

    /// The labels in place of tags are an ID. Without any, the key is the folder of the service's IDs.
    fn instance(self, reach: Reach<'a>, question: Question<'_>) -> Outcome<'a> {
        if question.tags.is_empty() {
            return self.within(reach, question).map(|_| Hit::Folder(reach));
        }
        let id = tags::join(question.tags);
        self.within(reach, Question { tags: &[], id: Some(&id), ..question }).map(Hit::Instances)
    }

    fn reach(self, scope: &Scope<'_>) -> Option<Reach<'a>> {
        let named = self.snapshot.datacenter(scope.datacenter()).map(Reach::One);
        named.or_else(|| matches!(scope.datacenter(), Some(ALL_DATACENTERS | ANY_DATACENTER)).then_some(Reach::All))
    }

    fn may_have_namespace(self, reach: Reach<'a>, scope: &Scope<'_>) -> bool {
        let mut datacenters = reach.datacenters(self.snapshot);
        datacenters.any(|one| one.supplies() == Supplies::Namespaces || one.has_namespace(scope.namespace()))
    }

    fn node(self, reach: Reach<'a>, scope: &Scope<'_>, name: &str) -> Outcome<'a, FoundNode<'a>> {
        let Reach::One(datacenter) = reach else {
            return Err(Gap::Unknown(Miss::Node, Certainty::Sure));
        };
        let found = |node, certainty| Ok(FoundNode::new(self.snapshot, datacenter, node, certainty));
        let miss = || Err(self.miss(Miss::Node, Area::In(reach), Claim::Nothing));
        if let Some(node) = datacenter.nodes.get(name).filter(|_| is_mirrorable(scope)) {
            return found(node, certainty(self.snapshot, Area::In(reach), Claim::Exists)?);
        }
        let Some(demand) = self.demand(datacenter, scope, Wanted::Node, name) else { return miss() };
        match self.fetch_of(&demand) {
            None => Err(Gap::NeedsFetch(vec![demand])),
            Some(Fetch::Node { node, certainty }) => found(node, *certainty),
            Some(Fetch::Failed(cause)) => Err(Doubt::Fetch(cause).into()),
            Some(Fetch::Absent | Fetch::Instances { .. } | Fetch::Listing { .. }) => miss(),
        }
    }

    fn fetch_of(self, demand: &Demand) -> Option<&'a Fetch> {
        self.fetched
            .get(demand)
            .or_else(|| self.leased.and_then(|(leased, now)| leased.get(demand, self.snapshot, *now)))
    }

    /// What to fetch for this name, if the mirror does not hold all of it.
    fn demand(self, datacenter: &Datacenter, scope: &Scope<'_>, wanted: Wanted, name: &str) -> Option<Demand> {
        let (namespace, partition) = tenancy(datacenter, scope);
        let (namespace, peer) = (namespace.filter(|_| wanted != Wanted::Node), scope.get(Qualifier::Peer));
        let is_fetched = if namespace.or(partition).is_some() {
            datacenter.supplies() == Supplies::Namespaces
        } else if !matches!(wanted, Wanted::Service | Wanted::Node) || peer.is_some() {
            datacenter.supplies() >= Supplies::Names
        } else {
            // Even if no source can fetch from it: its names then fail, and do not pass for absent.
            datacenter.coverage == Coverage::OnDemand
        };
        is_fetched.then(|| Demand {
            wanted,
            name: name.into(),
            datacenter: datacenter.name.clone().filter(|_| !datacenter.is_local),
            namespace: namespace.map(Text::from),
            partition: partition.map(Text::from),
            peer: peer.map(Text::from),
        })
    }

    /// Something is absent only if every source that could hold it has been heard.
    fn miss(self, miss: Miss, area: Area<'_>, claim: Claim<'_>) -> Gap<'a> {
        match certainty(self.snapshot, area, claim) {
            Ok(certainty) => Gap::Unknown(miss, certainty),
            Err(doubt) => Gap::CannotTell(doubt),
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

/// The namespace and partition that a key names, unless they are the ones that a source gives unasked.
fn tenancy<'s>(datacenter: &Datacenter, scope: &'s Scope<'_>) -> (Option<&'s str>, Option<&'s str>) {
    let (namespace, partition) = (scope.get(Qualifier::Namespace), scope.get(Qualifier::Partition));
    (
        namespace.filter(|name| *name != DEFAULT_NAMESPACE || datacenter.has_other_default_namespace),
        partition.filter(|name| *name != DEFAULT_PARTITION || datacenter.has_other_default_partition),
    )
}

/// Peers and other partitions are never mirrored.
fn is_mirrorable(scope: &Scope<'_>) -> bool {
    scope.get(Qualifier::Peer).is_none() && scope.get(Qualifier::Partition).is_none_or(|name| name == DEFAULT_PARTITION)
}
