//! A service with its policy resolved and each instance's health known, made once for each change.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use tokio::time::Instant;

use super::cluster::ClusterNames;
use super::endpoint::Surroundings;
use super::external::Exposure;
use super::hold_down::HoldDowns;
use super::ids::IdIndex;
use super::selector::Selector;
use super::tags::TagIndex;
use super::verdict::judge;
use super::{Endpoint, Order, Policy, Rules, Selection, Snapshot, Verdict};
use crate::catalog::{
    Compiled, DRAIN_CHECK, Demand, Few, Instance, Member, PROBE_CHECK, Precedence, Service, ServiceId, ServiceKind,
    SourceId, Supply, Text, agent_losses, copy_check, fold,
};
use crate::key::{Addresses, DEFAULT_NAMESPACE};

/// What most queries read comes first, since cache misses are most of their cost outside the kernel.
#[repr(C)]
pub struct Judged {
    pub policy: Arc<Policy>,
    /// Where usage keeps its count of the service. Each version inherits it.
    pub meter: OnceLock<Arc<dyn Any + Send + Sync>>,
    /// What the name without tags gives.
    pub(super) plain: Selection,
    /// Made on first use, so that a change costs nothing for tags that nobody asks about.
    tag_index: OnceLock<TagIndex>,
    pub service: Service,
    /// The index of the snapshot in which it last changed.
    pub index: u64,
    /// One for each of the service's members, in index order.
    pub endpoints: Box<[Arc<Endpoint>]>,
    id_index: OnceLock<Box<IdIndex>>,
    pub(super) hold_downs: HoldDowns,
    pub(super) cluster: Option<Box<ClusterNames>>,
    /// Set if the external domain serves it.
    pub(super) exposure: Option<Box<Exposure>>,
    /// Facts about the endpoints that a query must not have to search them for.
    pub(super) has_tag_only_instances: bool,
    pub(super) has_named_ports: bool,
    pub(super) has_connect_native: bool,
    expires: Option<Instant>,
}

impl Compiled for Judged {
    type Rules = Rules;

    fn compile(service: Service, previous: Option<&Self>, rules: &Rules, is_local: bool, index: u64) -> Self {
        let policy = rules.policy(&service);
        Self::new(
            service,
            previous,
            &Surroundings { rules, policy, is_local, names_nodes: true, keeps_order: false },
            index,
        )
    }

    fn service(&self) -> &Service {
        &self.service
    }

    fn exposed(&self) -> &[Addresses] {
        self.exposure.as_ref().map_or(&[], |exposure| &exposure.targets)
    }

    fn expires(&self) -> Option<Instant> {
        self.expires
    }
}

impl Judged {
    /// Judges fetched instances as if they were mirrored. `None` if the supply is not of instances.
    pub fn fetched(
        snapshot: &Snapshot,
        demand: &Demand,
        (source, supply): (SourceId, &Supply),
        previous: Option<&Self>,
    ) -> Option<Self> {
        let asked = demand.datacenter.as_deref().or(snapshot.local.name.as_deref());
        let (name, datacenter, keeps_order) = match supply {
            Supply::Instances(_) => (&demand.name, asked, false),
            Supply::Query { service, datacenter, ordered, .. } => (service, Some(datacenter.as_str()), *ordered),
            Supply::Absent | Supply::Node(_) | Supply::Listing(_) => return None,
        };
        // A query that failed over to a peer names no datacenter.
        let is_of_peer = demand.peer.is_some() || datacenter.is_some_and(str::is_empty);
        let datacenter = datacenter.filter(|_| !is_of_peer);
        let id = Arc::new(ServiceId::new(datacenter, demand.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE), name));

        let mut members: Vec<_> = supply.instances().iter().map(|one| Member::new(Arc::clone(one), source)).collect();
        if !keeps_order {
            members.sort_by(|a, b| a.sort_key().cmp(&b.sort_key()));
        }
        let agent_losses = agent_losses(&members, previous.filter(|_| !keeps_order).map(Self::service));
        if let Some(mirrored) = snapshot.service(&id).filter(|_| !is_of_peer && demand.partition.is_none()) {
            members.iter_mut().for_each(|member| mirrored.share_observations(member));
        }
        let service = Service { id, members: members.into(), accounts: Few::default(), agent_losses };

        let mut policy = snapshot.rules.policy(&service);
        if let Supply::Query { ttl, .. } = supply {
            policy = Arc::new(policy.for_prepared_query(*ttl));
        }
        let surroundings = Surroundings {
            rules: &snapshot.rules,
            policy,
            is_local: !is_of_peer && snapshot.is_local(datacenter),
            names_nodes: !is_of_peer && demand.partition.is_none(),
            keeps_order,
        };
        Some(Self::new(service, previous, &surroundings, snapshot.index))
    }

    /// A prepared query gives mirrored instances, and must not bring back one that is drained or dead.
    fn share_observations(&self, fetched: &mut Member) {
        if let Some(position) = self.service.position_of(fetched) {
            for id in [DRAIN_CHECK, PROBE_CHECK] {
                copy_check(id, &self.service.members[position].instance, &mut fetched.instance);
            }
        }
    }

    fn new(service: Service, previous: Option<&Self>, surroundings: &Surroundings<'_>, index: u64) -> Self {
        let (policy, now) = (Arc::clone(&surroundings.policy), Instant::now());
        let grace_end = |lost: Instant| lost.checked_add(policy.grace).filter(|end| *end > now);
        let is_in_grace = |position| service.agent_lost(position).and_then(grace_end).is_some();
        let endpoint = |(position, member)| Endpoint::new(member, &service.id, surroundings, is_in_grace(position));
        let mut endpoints: Vec<_> = service.members.iter().enumerate().map(endpoint).collect();
        let first_grace_end = service.agent_losses.iter().filter_map(|loss| grace_end(loss.at)).min();
        let hold_downs = HoldDowns::apply(&service, &mut endpoints, &policy, previous);
        // Drained, since collecting in place would keep the larger allocation.
        let endpoints: Box<[_]> = endpoints.drain(..).map(Arc::new).collect();

        let order = Order::new(&policy, surroundings.keeps_order);
        let verdicts = judge(endpoints.iter(), &Selector::default(), &policy);
        // A prepared query may give another service than it did before.
        let same_service = previous.filter(|previous| previous.service.id == service.id);
        let any = |test: fn(&Instance) -> bool| service.members.iter().any(|member| test(&member.instance));
        Self {
            has_tag_only_instances: any(|instance| instance.by_tag_only),
            has_named_ports: any(|instance| !instance.details().ports.is_empty()),
            has_connect_native: any(|instance| instance.details().kind == ServiceKind::ConnectNative),
            exposure: policy.external.then(|| Box::new(Exposure::new(&verdicts, &policy, order))),
            plain: Selection::new(verdicts, order),
            tag_index: OnceLock::new(),
            id_index: OnceLock::new(),
            meter: same_service.map(|previous| previous.meter.clone()).unwrap_or_default(),
            cluster: service.cluster().map(|cluster| Box::new(ClusterNames::new(&service.id, cluster))),
            expires: first_grace_end.into_iter().chain(hold_downs.first_end(&policy)).min(),
            hold_downs,
            service,
            index,
            policy,
            endpoints,
        }
    }

    /// Lower-cased and sorted, including those that only unhealthy instances have.
    pub fn tags(&self) -> impl Iterator<Item = &str> {
        self.tag_index().names()
    }

    pub(super) fn tag_index(&self) -> &TagIndex {
        self.tag_index.get_or_init(|| TagIndex::new(self))
    }

    pub(super) fn id_index(&self) -> &IdIndex {
        self.id_index.get_or_init(|| Box::new(IdIndex::new(&self.endpoints)))
    }

    /// Unique to this version of the service.
    pub fn serial(&self) -> u64 {
        self.plain.serial
    }

    pub fn is_fetched(&self) -> bool {
        self.service.accounts.is_empty()
    }

    /// Every instance, and why the name without tags gives it or not.
    pub fn verdicts(&self) -> Vec<(&Arc<Endpoint>, Verdict)> {
        Selector::default().explain(&[self])
    }

    /// Whether the name without tags has instances, and gives at most those that fail.
    pub fn has_nothing_healthy(&self) -> bool {
        self.plain.tally.healthy == 0 && self.plain.tally.registered > 0
    }

    /// Whether stale instances yield to live ones under the name without tags.
    pub fn has_yielded(&self) -> bool {
        self.plain.has_yielded
    }

    /// The instances that do not yield under every one of their names. These are what a reader
    /// gets that knows nothing of each source's standing.
    pub fn unyielding(&self) -> impl Iterator<Item = &Arc<Endpoint>> {
        let yields_under = |tag: &Text| self.tagged(&fold(tag)).is_some_and(|selection| selection.has_yielded);
        let always_yields = move |endpoint: &Endpoint| {
            endpoint.precedence == Precedence::LongStale
                && self.has_yielded()
                && endpoint.instance.tags.iter().all(yields_under)
        };
        self.endpoints.iter().filter(move |endpoint| !always_yields(endpoint))
    }

    /// `None` if no instance has the tag.
    pub(super) fn tagged(&self, tag: &str) -> Option<&Selection> {
        let known = self.tag_index().get(tag)?;
        if known.selects_as_plain {
            return Some(&self.plain);
        }
        Some(known.selection.get_or_init(|| Box::new(Selector::of_tag(tag).select(&[self]))))
    }
}
