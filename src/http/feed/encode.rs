//! Describes snapshots in the feed's terms. A change is encoded once, however many follow it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use crate::catalog::{
    ClusterZone, Coverage, Extent, Fingerprint, Node, NodeId, Part, PartName, Registration, ServiceId, Source,
    Standing, Text, Topology, Upstream,
};
use crate::feed::{Account, Condition, Line, PartCondition};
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

    pub fn all_nodes(&self, snapshot: &Snapshot) -> Bytes {
        self.0.get_with(Subject::AllNodes(snapshot.index), || nodes(snapshot, snapshot.node_ids()))
    }
}

pub fn lines(lines: impl IntoIterator<Item = Line>) -> Bytes {
    let mut output = Vec::new();
    lines.into_iter().for_each(|line| line.write(&mut output));
    output.into_boxed_slice().into()
}

fn upsert(snapshot: &Snapshot, judged: &Judged) -> Line {
    let service = &judged.service;
    let name_of = |part| snapshot.part(part).map(|(source, part)| part_name(source, part).into()).unwrap_or_default();
    let instances = judged.unyielding().map(|endpoint| format::Instance::with_node(&endpoint.instance));
    let id = ServiceId::clone(&service.id);
    if let [only] = &*service.accounts {
        let merged = format::Registration::new(&only.registration, instances);
        return Line::Upsert { id, merged, part: name_of(only.part), parts: Vec::new() };
    }

    let mut parts: Vec<Account> = Vec::new();
    for account in &service.accounts {
        let (part, own) =
            (name_of(account.part), account.registration.instances.iter().map(format::Instance::with_node));
        match parts.iter_mut().find(|earlier| earlier.part == part) {
            // A part may hold a local service both with and without the datacenter's name.
            Some(earlier) => earlier.registration.instances.extend(own),
            None => parts.push(Account { part, registration: format::Registration::new(&account.registration, own) }),
        }
    }
    let whole = Registration {
        cluster: service.cluster().cloned(),
        route: service.route().cloned(),
        ..Registration::default()
    };
    Line::Upsert { id, merged: format::Registration::new(&whole, instances), part: format::PartName::default(), parts }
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
