//! Describes snapshots in the feed's terms. A change is encoded once, however many follow it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use crate::catalog::{
    ClusterZone, Coverage, Extent, Fingerprint, Instance, Node, NodeId, Part, PartName, Registration, ServiceId,
    Source, Standing, Text, Topology, Upstream,
};
use crate::feed::{Account, Condition, Effort, Line, PartCondition, pack};
use crate::format;
use crate::lookup::{Doubt, Judged, Snapshot};

/// In bytes. It need only bridge the time between the quickest follower and the slowest.
const CAPACITY: u64 = 16 << 20;
const KEPT_FOR: Duration = Duration::from_secs(5);
const NODES_PER_LINE: usize = 5000;

/// Cheap to clone.
#[derive(Clone)]
pub struct Encoder(moka::sync::Cache<Subject, Bytes>);

#[derive(PartialEq, Eq, Hash)]
enum Subject {
    /// With the index at which it last changed, or a part was renamed.
    Service(Arc<ServiceId>, u64),
    PackedService(Arc<ServiceId>, u64),
    /// Those of the snapshot with this index.
    AllNodes(u64),
}

impl Encoder {
    pub fn new() -> Self {
        let cache = moka::sync::Cache::builder()
            .max_capacity(CAPACITY)
            .eviction_policy(moka::policy::EvictionPolicy::lru())
            .weigher(|_, lines: &Bytes| u32::try_from(lines.len() + size_of::<Subject>()).unwrap_or(u32::MAX))
            .time_to_live(KEPT_FOR);
        Self(cache.build())
    }

    pub fn service(&self, snapshot: &Snapshot, judged: &Judged) -> Bytes {
        let subject = Subject::Service(Arc::clone(&judged.service.id), judged.index.max(snapshot.structure_index));
        self.0.get_with(subject, || lines([upsert(snapshot, judged)]))
    }

    pub fn packed_service(&self, snapshot: &Snapshot, judged: &Judged) -> Bytes {
        let index = judged.index.max(snapshot.structure_index);
        let packed = || pack(&lines([upsert(snapshot, judged)]), Effort::Quick);
        self.0.get_with(Subject::PackedService(Arc::clone(&judged.service.id), index), packed)
    }

    pub fn all_nodes(&self, snapshot: &Snapshot) -> Bytes {
        self.0.get_with(Subject::AllNodes(snapshot.index), || nodes(snapshot, snapshot.node_ids()))
    }
}

pub fn lines(lines: impl IntoIterator<Item = Line>) -> Bytes {
    let mut output = Vec::new();
    lines.into_iter().for_each(|line| line.write(&mut output));
    output.into_boxed_slice().into()
}

/// What a follower is to hold of a service. The instances are sorted, so that gateways agree.
pub fn accounts(snapshot: &Snapshot, judged: &Judged) -> Vec<(PartName, Registration)> {
    let name_of = |part| snapshot.part(part).map(|(source, part)| part_name(source, part)).unwrap_or_default();
    if let [only] = &*judged.service.accounts {
        let instances = judged.unyielding().map(|endpoint| Arc::clone(&endpoint.instance)).collect();
        return vec![(name_of(only.part), Registration { instances, ..Registration::clone(&only.registration) })];
    }
    let mut accounts: Vec<(PartName, Registration)> = Vec::new();
    for account in judged.service.accounts.iter() {
        let part = name_of(account.part);
        match accounts.iter_mut().find(|(earlier, _)| *earlier == part) {
            // A part may hold a local service both with and without the datacenter's name.
            Some((_, earlier)) => earlier.instances.extend(account.registration.instances.iter().cloned()),
            None => accounts.push((part, Registration::clone(&account.registration))),
        }
    }
    for (_, registration) in &mut accounts {
        registration.instances.sort_by(|a, b| (&a.node.name, &a.id, a.port).cmp(&(&b.node.name, &b.id, b.port)));
    }
    accounts
}

fn upsert(snapshot: &Snapshot, judged: &Judged) -> Line {
    let mut line = upsert_of_accounts(snapshot, judged, format::Instance::with_node);
    if let Line::Upsert { merged: merged @ None, .. } = &mut line {
        let (cluster, route) = (judged.service.cluster().cloned(), judged.service.route().cloned());
        let instances = judged.unyielding().map(|endpoint| format::Instance::with_node(&endpoint.instance));
        *merged =
            Some(format::Registration::new(&Registration { cluster, route, ..Registration::default() }, instances));
    }
    line
}

/// For a packed catalog, whose reader knows of parts and has been sent the list of nodes.
pub fn short_upsert(snapshot: &Snapshot, judged: &Judged) -> Line {
    upsert_of_accounts(snapshot, judged, |instance| {
        let id = NodeId::new(judged.service.id.datacenter.as_deref(), &instance.node.name);
        let node = format::Node::beside(&instance.node, snapshot.listed_node(&id).map(|(.., listed)| &**listed));
        format::Instance { node: Some(node), ..format::Instance::without_node(instance) }
    })
}

/// If there are several accounts, it lacks their merge.
fn upsert_of_accounts(
    snapshot: &Snapshot,
    judged: &Judged,
    describe: impl Fn(&Arc<Instance>) -> format::Instance,
) -> Line {
    let id = ServiceId::clone(&judged.service.id);
    let describe = |(part, own): (PartName, Registration)| Account {
        part: part.into(),
        registration: format::Registration::new(&own, own.instances.iter().map(&describe)),
    };
    let mut parts: Vec<Account> = accounts(snapshot, judged).into_iter().map(describe).collect();
    match parts.pop_if(|_| judged.service.accounts.len() == 1) {
        Some(Account { part, registration }) => Line::Upsert { id, merged: Some(registration), part, parts },
        None => Line::Upsert { id, merged: None, part: format::PartName::default(), parts },
    }
}

/// The lines that bring these nodes up to date.
pub fn nodes(snapshot: &Snapshot, ids: impl Iterator<Item = NodeId>) -> Bytes {
    let mut upserts: BTreeMap<(Option<Text>, PartName), Vec<&Node>> = BTreeMap::new();
    let mut removals: BTreeMap<Option<Text>, Vec<Text>> = BTreeMap::new();
    for id in ids {
        match snapshot.listed_node(&id) {
            Some((source, part, node)) => {
                upserts.entry((id.datacenter, part_name(source, part))).or_default().push(node)
            }
            None => removals.entry(id.datacenter).or_default().push(id.name),
        }
    }
    let line = |datacenter: &Option<Text>, part: &PartName, upsert, remove| Line::Nodes {
        datacenter: datacenter.clone(),
        part: part.clone().into(),
        upsert,
        remove,
    };
    let upserts = upserts.iter().flat_map(|((datacenter, part), nodes)| {
        let batches = nodes.chunks(NODES_PER_LINE).map(|nodes| nodes.iter().copied().map(Into::into).collect());
        batches.map(|batch| line(datacenter, part, batch, Vec::new()))
    });
    let removals = removals.iter().flat_map(|(datacenter, names)| {
        names.chunks(NODES_PER_LINE).map(|names| line(datacenter, &PartName::MAIN, Vec::new(), names.to_vec()))
    });
    lines(upserts.chain(removals))
}

pub fn part_name(source: &Source, part: &Part) -> PartName {
    part.name.behind(source.name())
}

/// That of the source which the part first came from.
pub fn fingerprint(source: &Source, part: &Part) -> Option<Fingerprint> {
    match part.name.upstream.is_empty() {
        true => source.spec.identity.fingerprint(),
        false => part.contents.topology.upstream.as_ref()?.fingerprint,
    }
}

/// That of the merged catalog.
pub fn topology(snapshot: &Snapshot) -> format::Topology {
    let is_stale = |name: &Text| {
        let mut parts = snapshot.parts().map(|(_, part)| part).filter(|part| part.standing == Standing::Stale);
        parts.any(|part| matches!(&part.name.extent, Extent::Datacenter(own) if own == name))
    };
    let datacenters = snapshot.datacenters().filter_map(|datacenter| {
        let name = datacenter.name.clone()?;
        let coverage = match datacenter.coverage {
            Coverage::OnDemand => format::Coverage::OnDemand,
            Coverage::Mirrored if is_stale(&name) => format::Coverage::Stale,
            Coverage::Mirrored => format::Coverage::Mirrored,
        };
        Some((name, coverage))
    });
    format::Topology {
        datacenter: snapshot.local.name.clone(),
        datacenters: datacenters.collect(),
        supplies: snapshot.datacenters().map(|datacenter| datacenter.supplies()).max().unwrap_or_default(),
        cluster: snapshot.has_cluster,
        ..format::Topology::default()
    }
}

/// The sum of all parts, for a reader that knows nothing of them: as stale as the stalest. A remote
/// datacenter's state is in the topology instead.
pub fn summary(snapshot: &Snapshot) -> Condition {
    let parts = || snapshot.parts().filter(|(_, part)| !matches!(part.name.extent, Extent::Datacenter(_)));
    let stale = || parts().filter(|(_, part)| part.standing == Standing::Stale);
    let incomplete = parts().any(|(_, part)| !part.standing.has_data());
    let mut why_stale: Vec<String> =
        stale().map(|(source, part)| format!("source {}: {}", source.name(), cause(source, part))).collect();
    why_stale.dedup();
    let causes = incomplete.then(|| Doubt::Sources(snapshot).to_string()).into_iter().chain(why_stale);
    Condition {
        stale_seconds: stale().filter_map(|(_, part)| part.age()).max().map(seconds),
        incomplete,
        error: causes.reduce(|all, next| format!("{all}; {next}")),
        parts: Vec::new(),
    }
}

pub fn condition(snapshot: &Snapshot) -> Condition {
    let describe = |(rank, (source, part)): (usize, (&Source, &Part))| {
        let topology = Topology::clone(&part.contents.topology);
        let earlier = topology.upstream.clone().unwrap_or_default();
        let upstream = Upstream {
            rank,
            is_optional: !part.is_required,
            is_withheld: earlier.is_withheld || (part.has_synced && !part.standing.has_data()),
            may_be_cluster: source.cluster_zone(part) == ClusterZone::Perhaps,
            fingerprint: fingerprint(source, part),
            through: earlier.through.into_iter().chain([snapshot.keyway]).collect(),
        };
        let cluster = source.cluster_zone(part) == ClusterZone::Yes;
        PartCondition {
            part: part_name(source, part).into(),
            state: part.standing,
            stale_seconds: part.age().filter(|_| part.standing == Standing::Stale).map(seconds),
            error: matches!(part.standing, Standing::Stale | Standing::Failed).then(|| cause(source, part).to_owned()),
            topology: Topology { cluster, upstream: Some(upstream), ..topology }.into(),
        }
    };
    Condition { parts: snapshot.parts().enumerate().map(describe).collect(), ..summary(snapshot) }
}

fn cause<'a>(source: &'a Source, part: &'a Part) -> &'a str {
    part.fault.as_deref().or(source.main().fault.as_deref()).unwrap_or("it has not synced since the start")
}

fn seconds(age: Duration) -> f64 {
    age.as_millis() as f64 / 1000.0
}
