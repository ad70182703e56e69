//! A service with its policy resolved and its answers selected, once for each change.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use super::cluster::ClusterNames;
use super::combined::Combinations;
use super::endpoint::Setting;
use super::filter::judge;
use super::records::Order;
use super::{Endpoint, Health, Location, Policy, Records, Rules, Snapshot, Verdict, external};
use crate::catalog::{Compiled, Demand, Member, Service, ServiceId, Supply, Text, carry_agent_losses, fold};
use crate::key::DEFAULT_NAMESPACE;

static SERIALS: AtomicU64 = AtomicU64::new(0);

/// What most queries read comes first, since cache misses are most of their cost outside the kernel.
#[repr(C)]
pub struct Prepared {
    pub policy: Arc<Policy>,
    untagged: Selection,
    pub service: Service,
    /// The index of the snapshot in which it last changed.
    pub index: u64,
    /// One for each of the service's members, in index order.
    pub endpoints: Box<[Arc<Endpoint>]>,
    /// Sorted by lower-cased tag. `None` where every instance has the tag, as is usual.
    by_tag: Box<[(Text, Option<Box<Selection>>)]>,
    /// The most labels that any of its tags spans: 2 for `v1.2`.
    pub(super) most_tag_labels: usize,
    pub(super) combinations: Combinations,
    /// Unique, and greater for each one made.
    pub(super) serial: u64,
    pub(super) cluster: Option<Box<ClusterNames>>,
    /// What the external domain gives, if the service is exposed.
    pub(super) external: Option<Box<Records<Location>>>,
    keeps_order: bool,
    expires: Option<Instant>,
}

/// The instances that answer one name.
#[repr(C)]
pub(super) struct Selection {
    pub failed_open: bool,
    pub served: Box<[Arc<Endpoint>]>,
    pub records: Records<Arc<Endpoint>>,
}

impl Compiled for Prepared {
    type Rules = Rules;

    fn compile(service: Service, rules: &Rules, is_local: bool, index: u64) -> Self {
        let policy = rules.policy(&service);
        let id = Arc::clone(&service.id);
        let setting = Setting { rules, policy: &policy, id: &id, is_local, names_nodes: true };
        Self::new(service, Arc::clone(&policy), &setting, index, false)
    }

    fn service(&self) -> &Service {
        &self.service
    }

    fn expires(&self) -> Option<Instant> {
        self.expires
    }
}

impl Prepared {
    /// Prepares fetched instances as if they were mirrored. `None` if the supply holds none.
    pub fn fetched(snapshot: &Snapshot, demand: &Demand, supply: &Supply, previous: Option<&Self>) -> Option<Self> {
        let asked = demand.datacenter.as_deref().or(snapshot.local.name.as_deref());
        let (name, datacenter, instances, keeps_order) = match supply {
            Supply::Instances(instances) => (&demand.name, asked, instances, false),
            Supply::Query { service, datacenter, instances, ordered, .. } => {
                (service, Some(datacenter.as_str()), instances, *ordered)
            }
            Supply::Absent | Supply::Node(_) => return None,
        };
        let datacenter = datacenter.filter(|name| !name.is_empty() && demand.peer.is_none());
        let id = Arc::new(ServiceId::new(datacenter, demand.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE), name));

        let source = snapshot.supplier.0;
        let member = |instance| Member { instance: Arc::clone(instance), source, agent_lost: None };
        let mut members: Vec<Member> = instances.iter().map(member).collect();
        if !keeps_order {
            members.sort_by(|a, b| a.sort_key().cmp(&b.sort_key()));
            carry_agent_losses(&mut members, previous.map_or(&[], |previous| &previous.service.members));
        }
        let service = Service {
            id: Arc::clone(&id),
            members: members.into(),
            sources: source.into(),
            cluster: None,
            route: None,
        };

        let mut policy = snapshot.rules.policy(&service);
        if let Supply::Query { ttl, .. } = supply {
            policy = Arc::new(policy.for_prepared_query(*ttl));
        }
        let is_mirrorable = demand.peer.is_none() && demand.partition.is_none();
        let setting = Setting {
            rules: &snapshot.rules,
            policy: &policy,
            id: &id,
            is_local: demand.peer.is_none() && snapshot.is_local(id.datacenter.as_deref()),
            names_nodes: is_mirrorable,
        };
        Some(Self::new(service, Arc::clone(&policy), &setting, snapshot.index, keeps_order))
    }

    fn new(service: Service, policy: Arc<Policy>, setting: &Setting<'_>, index: u64, keeps_order: bool) -> Self {
        let now = Instant::now();
        let grace_end = |member: &Member| member.agent_lost?.checked_add(policy.grace).filter(|end| *end > now);
        let endpoints: Box<[_]> = (service.members.iter())
            .map(|member| Arc::new(Endpoint::new(member, setting, grace_end(member).is_some())))
            .collect();

        let order = Order::new(&policy, keeps_order);
        let mut groups: BTreeMap<Text, Vec<&Arc<Endpoint>>> = BTreeMap::new();
        for endpoint in &endpoints {
            for tag in endpoint.instance.tags.iter() {
                let group = groups.entry(fold(tag)).or_default();
                if !group.last().is_some_and(|last| Arc::ptr_eq(last, endpoint)) {
                    group.push(endpoint);
                }
            }
        }
        let most_tag_labels = groups.keys().map(|tag| tag.split('.').count()).max().unwrap_or_default();
        let untagged_has_all = !endpoints.iter().any(|endpoint| endpoint.instance.by_tag_only);
        let by_tag = groups.into_iter().map(|(tag, group)| {
            let is_everything = untagged_has_all && group.len() == endpoints.len();
            let select = || Selection::new(judge(group.into_iter(), std::slice::from_ref(&tag), None, &policy), order);
            let selection = (!is_everything).then(select).map(Box::new);
            (tag, selection)
        });

        let untagged = Selection::new(judge(endpoints.iter(), &[], None, &policy), order);
        Self {
            by_tag: by_tag.collect(),
            most_tag_labels,
            combinations: Combinations::default(),
            serial: SERIALS.fetch_add(1, Ordering::Relaxed),
            cluster: service.cluster.as_deref().map(|cluster| Box::new(ClusterNames::new(&service.id, cluster))),
            external: policy.external.then(|| Box::new(external::records(&endpoints, &policy, order))),
            untagged,
            expires: service.members.iter().filter_map(grace_end).min(),
            service,
            index,
            policy,
            endpoints,
            keeps_order,
        }
    }

    /// Lower-cased and sorted, including those that only unhealthy instances have.
    pub fn tags(&self) -> impl Iterator<Item = &str> {
        self.by_tag.iter().map(|(tag, _)| tag.as_str())
    }

    pub(super) fn untagged(&self) -> &Selection {
        &self.untagged
    }

    /// `None` if no instance has the tag.
    pub(super) fn tagged(&self, tag: &str) -> Option<&Selection> {
        let position = self.by_tag.binary_search_by(|(known, _)| known.as_str().cmp(tag)).ok()?;
        Some(self.by_tag.get(position)?.1.as_deref().unwrap_or(&self.untagged))
    }

    pub(super) fn judge(&self, tags: &[Text], health: Option<Health>) -> Vec<(&Arc<Endpoint>, Verdict)> {
        judge(self.endpoints.iter(), tags, health, &self.policy)
    }

    pub(super) fn order(&self) -> Order {
        Order::new(&self.policy, self.keeps_order)
    }
}

impl Selection {
    pub fn new(verdicts: Vec<(&Arc<Endpoint>, Verdict)>, order: Order) -> Self {
        let failed_open = verdicts.iter().any(|(_, verdict)| *verdict == Verdict::FailedOpen);
        let served = verdicts.into_iter().filter(|(_, verdict)| verdict.is_served());
        let served: Box<[_]> = served.map(|(endpoint, _)| Arc::clone(endpoint)).collect();
        Self { records: Records::new(served.to_vec(), order), served, failed_open }
    }

    pub fn none() -> &'static Self {
        static NONE: LazyLock<Selection> = LazyLock::new(|| Selection::new(Vec::new(), Order::default()));
        &NONE
    }
}
