//! Describes snapshots in the feed's terms. A change is encoded once, however many follow it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;

use crate::catalog::{Node, Registration, ServiceId, Source, Text, Topology, fold};
use crate::feed::{Condition, Message};
use crate::lookup::{Doubt, Prepared, Snapshot};

/// In bytes. It need only bridge the time between the quickest follower and the slowest.
const CAPACITY: u64 = 16 << 20;
const KEPT_FOR: Duration = Duration::from_secs(5);
const NODES_PER_LINE: usize = 5000;

/// Cheap to clone.
#[derive(Clone)]
pub struct Encoder(moka::sync::Cache<Subject, Bytes>);

#[derive(PartialEq, Eq, Hash)]
enum Subject {
    /// With the index at which it last changed.
    Service(Arc<ServiceId>, u64),
    /// The step from one structure index to another.
    Nodes(Option<u64>, u64),
}

/// By datacenter and lower-cased name.
type NodeTable<'a> = HashMap<(Option<&'a Text>, Text), &'a Arc<Node>>;

impl Encoder {
    pub fn new() -> Self {
        let cache = moka::sync::Cache::builder()
            .max_capacity(CAPACITY)
            .eviction_policy(moka::policy::EvictionPolicy::lru())
            .weigher(|_, lines: &Bytes| u32::try_from(lines.len() + size_of::<Subject>()).unwrap_or(u32::MAX))
            .time_to_live(KEPT_FOR);
        Self(cache.build())
    }

    pub fn service(&self, prepared: &Prepared) -> Bytes {
        let service = &prepared.service;
        self.0.get_with(Subject::Service(Arc::clone(&service.id), prepared.index), || {
            let instances = service.members.iter().map(|member| Arc::clone(&member.instance)).collect();
            let registration = Registration {
                instances,
                cluster: service.cluster.clone(),
                route: service.route.clone(),
                ..Registration::default()
            };
            lines([Message::Upsert { id: ServiceId::clone(&service.id), registration }])
        })
    }

    /// What takes a follower from the nodes of `old`, or from none, to those of `new`.
    pub fn nodes(&self, old: Option<&Snapshot>, new: &Snapshot) -> Bytes {
        let from = old.map(|old| old.structure_index);
        if from == Some(new.structure_index) {
            return Bytes::new();
        }
        self.0.get_with(Subject::Nodes(from, new.structure_index), || {
            if old.is_some_and(|old| {
                lists(old).map(|(_, list)| list.as_ptr()).eq(lists(new).map(|(_, list)| list.as_ptr()))
            }) {
                return Bytes::new();
            }
            lines(node_changes(&old.map(node_table).unwrap_or_default(), &node_table(new)))
        })
    }
}

pub fn lines(messages: impl IntoIterator<Item = Message>) -> Bytes {
    let mut output = Vec::new();
    messages.into_iter().for_each(|message| message.write_line(&mut output));
    output.into_boxed_slice().into()
}

pub fn topology(snapshot: &Snapshot) -> Topology {
    let datacenters = snapshot.datacenters().filter_map(|one| Some((one.name.clone()?, one.coverage)));
    Topology {
        datacenter: snapshot.local.name.clone(),
        datacenters: datacenters.collect(),
        supplies: snapshot.supplier.1,
        cluster: !snapshot.cluster_sources.is_empty(),
        ..Topology::default()
    }
}

/// The feed is as stale as its stalest source.
pub fn condition(snapshot: &Snapshot) -> Condition {
    let stale = || snapshot.sources_in(snapshot.stale);
    let incomplete = !snapshot.unavailable.is_empty();
    let why_stale = |source: &Source| {
        format!(
            "source {}: {}",
            source.spec.name,
            source.error.as_deref().unwrap_or("it has not synced since the start")
        )
    };
    let causes = incomplete.then(|| Doubt::Sources(snapshot).to_string()).into_iter().chain(stale().map(why_stale));
    Condition {
        stale_seconds: stale().filter_map(Source::age).max().map(|age| age.as_millis() as f64 / 1000.0),
        incomplete,
        error: causes.reduce(|all, next| format!("{all}; {next}")),
    }
}

/// Each source's list for each datacenter, in the order of the sources.
fn lists(snapshot: &Snapshot) -> impl Iterator<Item = (Option<&Text>, &[Arc<Node>])> {
    let lists = snapshot.sources.iter().filter_map(Source::served).flat_map(|held| &held.nodes);
    lists.map(|(datacenter, nodes)| (datacenter.as_ref().or(snapshot.local.name.as_ref()), &nodes[..]))
}

/// The first node of each name wins, as it does in the catalog.
fn node_table(snapshot: &Snapshot) -> NodeTable<'_> {
    let mut table = NodeTable::default();
    for (datacenter, nodes) in lists(snapshot) {
        for node in nodes {
            table.entry((datacenter, fold(&node.name))).or_insert(node);
        }
    }
    table
}

fn node_changes(old: &NodeTable, new: &NodeTable) -> Vec<Message> {
    let mut changes: BTreeMap<_, (Vec<Arc<Node>>, Vec<Text>)> = BTreeMap::new();
    for (key, node) in new.iter().filter(|(key, node)| old.get(key) != Some(node)) {
        changes.entry(key.0).or_default().0.push(Arc::clone(node));
    }
    for (datacenter, name) in old.keys().filter(|key| !new.contains_key(key)) {
        changes.entry(*datacenter).or_default().1.push(name.clone());
    }
    let mut messages = Vec::new();
    for (datacenter, (upserts, removals)) in changes {
        let message = |upsert, remove| Message::Nodes { datacenter: datacenter.cloned(), upsert, remove };
        messages.extend(upserts.chunks(NODES_PER_LINE).map(|nodes| message(nodes.to_vec(), Vec::new())));
        messages.extend(removals.chunks(NODES_PER_LINE).map(|names| message(Vec::new(), names.to_vec())));
    }
    messages
}
