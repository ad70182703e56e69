//! Turns a feed's messages into catalog updates, so that no break or resync ever shows as a gap.
//! The follower holds one part for each of the gateway's.

mod keeping;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokio::time::Instant;

use super::held::Held;
use super::standing::{PartState, Reports, reports};
use crate::catalog::{
    Contents, Extent, KeywayId, Node, NodeId, PartName, RING, Registration, Saved, ServiceId, Source, Supplies, Text,
    Topology, Update, ago,
};
use crate::feed::{Condition, Kept, Message, Parsed, SharedNodes, Subset, VERSION};
use crate::format;

/// Services, instances and nodes together.
const MAX_ENTRIES: usize = 2_000_000;
const LEFTOVERS: PartName = PartName::own(Extent::Leftovers);

pub struct Mirror {
    pub nodes: SharedNodes,
    subset: Subset,
    keyway: KeywayId,
    connection: Connection,
    /// What the catalog holds.
    published: BTreeMap<PartName, Published>,
    /// When the last line came. What was live then has been stale since, if the connection broke.
    last_heard: Instant,
}

#[derive(Default)]
struct Connection {
    /// What messages call the feed.
    feed: String,
    /// Whether it can be asked for on-demand names.
    can_supply: bool,
    is_packed: bool,
    /// What was offered to the gateway, until it has answered.
    offered: Option<Arc<Held>>,
    /// The catalog that is arriving, between a reset and its `synced`.
    arriving: Option<BTreeMap<PartName, Contents>>,
    /// The size of the catalog that messages now go to.
    entries: usize,
    topology: format::Topology,
    condition: Condition,
    reports: Reports,
    /// The parts that came from this keyway in the first place.
    ringed: BTreeSet<PartName>,
}

#[derive(Clone)]
struct Published {
    contents: Contents,
    state: PartState,
    provenance: Provenance,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Provenance {
    ThisConnection,
    /// It will be replaced, kept or dropped when this connection has a catalog.
    EarlierConnection,
    /// The gateway lacks it, so no message applies to it.
    Kept,
}

impl Mirror {
    pub fn new(held: Vec<Saved>, subset: Subset, keyway: KeywayId) -> Self {
        let (mut nodes, mut published) = (SharedNodes::default(), BTreeMap::new());
        for Saved { part, mut contents, age, has_synced } in held {
            contents.services.retain(|id, _| subset.includes(&id.name));
            for instance in contents.services.values().flat_map(|service| &service.instances) {
                nodes.share(Arc::clone(&instance.node));
            }
            let state = match has_synced {
                true => PartState::Stale { since: ago(age), cause: String::new() },
                false => PartState::NoData { cause: None },
            };
            published.insert(part, Published { contents, state, provenance: Provenance::EarlierConnection });
        }
        Self { nodes, subset, keyway, connection: Connection::default(), published, last_heard: Instant::now() }
    }

    /// Every connection starts a new catalog, whether or not it says `reset`.
    pub fn connect(&mut self, feed: String, can_supply: bool) {
        self.connection = Connection { feed, can_supply, arriving: Some(BTreeMap::new()), ..Connection::default() };
        self.nodes.listed = None;
        for published in self.published.values_mut() {
            published.provenance = Provenance::EarlierConnection;
            if published.state == PartState::Live {
                published.state = PartState::Stale { since: self.last_heard, cause: String::new() };
            }
        }
    }

    /// Says that the new connection is packed, and was opened with an offer of `held`.
    pub fn expect_packed(&mut self, held: Arc<Held>) {
        (self.connection.is_packed, self.connection.offered) = (true, Some(held));
    }

    pub fn held(&self) -> Held {
        Held::new(self.published.iter().map(|(name, part)| (name.clone(), part.contents.clone())).collect())
    }

    pub fn is_synced(&self) -> bool {
        self.connection.arriving.is_none()
    }

    pub fn is_sound(&self) -> bool {
        !self.is_synced() || self.connection.condition.is_sound()
    }

    /// Says that a new catalog is taking so long to arrive that the last one is no longer current.
    pub fn fall_behind(&mut self, since: Instant) -> Vec<Update> {
        let mut updates = Vec::new();
        for (name, published) in &mut self.published {
            let since = match &published.state {
                PartState::Live => since,
                // After a move to another feed, the catalog has not been told of this.
                PartState::Stale { since, cause } if cause.is_empty() => *since,
                PartState::Stale { .. } | PartState::NoData { .. } => continue,
            };
            let cause = format!("{} is slow to send its new catalog; check its load", self.connection.feed);
            published.state = PartState::Stale { since, cause };
            updates.extend(published.updates(name));
        }
        updates
    }

    /// An error says what the feed did that makes it useless.
    pub fn apply(&mut self, parsed: Parsed) -> Result<Vec<Update>, String> {
        self.last_heard = Instant::now();
        if parsed.is_fatal {
            return Err("sent a packed catalog that does not fit together; see the log for the line".into());
        }
        if let Some(id) = parsed.spoiled.filter(|_| !self.is_synced()) {
            self.keep_last_good(id);
        }
        let updates = match parsed.message {
            Some(Message::Reset { version, .. }) if version != VERSION => {
                return Err(format!("speaks version {version} of the protocol, and this keyway {VERSION}; upgrade"));
            }
            Some(Message::Reset { .. }) => {
                let connection = &mut self.connection;
                (connection.arriving, connection.entries) = (Some(BTreeMap::new()), 0);
                connection.topology = format::Topology::default();
                self.nodes.listed = connection.is_packed.then(Default::default);
                Vec::new()
            }
            Some(Message::Kept(kept)) => {
                self.keep(&kept)?;
                Vec::new()
            }
            Some(Message::Synced(condition)) => self.settle(condition),
            Some(Message::Heartbeat(condition)) if self.is_synced() => self.settle(condition),
            Some(Message::Topology(topology)) => self.set_topology(topology),
            Some(Message::Nodes { datacenter, part, upsert, remove }) => {
                self.set_nodes(datacenter, &part, upsert, remove)
            }
            Some(Message::Upsert { id, accounts }) => self.set_service(id, accounts),
            Some(Message::Remove(id)) => self.set_service(id, Vec::new()),
            Some(Message::Heartbeat(_)) | None => Vec::new(),
        };
        if self.connection.entries > MAX_ENTRIES {
            return Err(format!("holds over {MAX_ENTRIES} services, instances and nodes; follow a subset"));
        }
        if self.connection.arriving.as_ref().map_or(self.published.len(), BTreeMap::len) > Source::MAX_PARTS {
            return Err(format!("has over {} parts", Source::MAX_PARTS));
        }
        Ok(if self.is_synced() { updates } else { Vec::new() })
    }

    /// Starts the arriving catalog with what the gateway need not send.
    fn keep(&mut self, kept: &Kept) -> Result<(), String> {
        let offered = self.connection.offered.take().filter(|_| self.connection.entries == 0);
        let parts = offered.and_then(|offered| offered.kept(kept));
        let parts = parts.ok_or("mistook what this keyway holds; the whole catalog is read instead")?;
        for Contents { services, nodes, .. } in parts.values() {
            self.connection.entries +=
                nodes.len() + services.values().map(|one| one.instances.len() + 1).sum::<usize>();
            if let Some(listed) = &mut self.nodes.listed {
                listed.extend(nodes.iter().map(|(id, node)| (id.clone(), Arc::clone(node))));
            }
        }
        self.connection.arriving = Some(parts);
        Ok(())
    }

    /// A line that cannot be read must not make its service vanish from the arriving catalog.
    fn keep_last_good(&mut self, id: ServiceId) {
        let held = self.published.iter().filter_map(|(name, published)| {
            let name = if *name == LEFTOVERS { PartName::MAIN } else { name.clone() };
            Some((name, Arc::clone(published.contents.services.get(&id)?)))
        });
        self.set_service(id.clone(), held.collect());
    }

    fn set_topology(&mut self, topology: format::Topology) -> Vec<Update> {
        self.connection.topology = topology;
        // A feed with parts follows it with their condition. The last one would drop any new part.
        if !self.is_synced() || !self.connection.condition.parts.is_empty() {
            return Vec::new();
        }
        let mut condition = self.connection.condition.clone();
        if let Some(PartState::Stale { since, .. }) = self.published.get(&PartName::MAIN).map(|main| &main.state) {
            condition.stale_seconds = Some(since.elapsed().as_secs_f64());
        }
        self.settle(condition)
    }

    /// The contents that messages now go to, for each part. Adds `wanted` if it is new.
    fn current<'a>(
        &'a mut self,
        wanted: impl Iterator<Item = &'a PartName>,
        updates: &mut Vec<Update>,
    ) -> Vec<(&'a PartName, &'a mut Contents)> {
        let Connection { arriving, ringed, .. } = &mut self.connection;
        if let Some(arriving) = arriving {
            for name in wanted {
                arriving.entry(name.clone()).or_default();
            }
            return arriving.iter_mut().collect();
        }
        for name in wanted.filter(|name| !ringed.contains(*name)) {
            // The next condition will say how it stands. Until then it must not pass for live.
            self.published.entry(name.clone()).or_insert_with(|| {
                let state = PartState::Stale { since: Instant::now(), cause: "its state is not known yet".into() };
                let new = Published { contents: Contents::default(), state, provenance: Provenance::ThisConnection };
                updates.extend(new.updates(name));
                new
            });
        }
        let current =
            self.published.iter_mut().filter(|(_, published)| published.provenance == Provenance::ThisConnection);
        current.map(|(name, published)| (name, &mut published.contents)).collect()
    }

    fn set_nodes(
        &mut self,
        datacenter: Option<Text>,
        part: &PartName,
        upsert: Vec<Arc<Node>>,
        remove: Vec<Text>,
    ) -> Vec<Update> {
        let id = |name: &str| NodeId::new(datacenter.as_deref(), name);
        let upserts = upsert.into_iter().map(|node| (id(&node.name), Some(node)));
        let changes: Vec<_> = upserts.chain(remove.iter().map(|name| (id(name), None))).collect();

        if let Some(listed) = &mut self.nodes.listed {
            for (id, node) in &changes {
                match node {
                    Some(node) => listed.insert(id.clone(), Arc::clone(node)),
                    None => listed.remove(id),
                };
            }
        }

        let (mut updates, mut entries) = (Vec::new(), self.connection.entries);
        for (name, contents) in self.current([part].into_iter(), &mut updates) {
            let mut in_part = Vec::new();
            for (id, node) in &changes {
                let node = node.clone().filter(|_| name == part);
                let old = match &node {
                    Some(node) => contents.nodes.insert(id.clone(), Arc::clone(node)),
                    None => contents.nodes.remove(id),
                };
                entries = (entries + usize::from(node.is_some())).saturating_sub(usize::from(old.is_some()));
                in_part.extend((old != node).then(|| Update::Node(id.clone(), node)));
            }
            updates.extend((!in_part.is_empty()).then(|| Update::InPart(name.clone(), in_part)));
        }
        self.connection.entries = entries;
        updates
    }

    /// The parts that have no account of the service no longer know it.
    fn set_service(&mut self, id: ServiceId, mut accounts: Vec<(PartName, Arc<Registration>)>) -> Vec<Update> {
        if !self.subset.includes(&id.name) {
            return Vec::new();
        }
        for (name, registration) in &mut accounts {
            // Keeping the copy that is already in memory spares a resync from holding everything twice.
            let held = self.published.get(name).and_then(|published| published.contents.services.get(&id));
            if let Some(same) = held.filter(|held| *held == registration) {
                *registration = Arc::clone(same);
            }
        }
        let (mut updates, mut entries) = (self.supersede_leftover(&id), self.connection.entries);
        for (name, contents) in self.current(accounts.iter().map(|(name, _)| name), &mut updates) {
            let new = accounts.iter().find(|(part, _)| part == name).map(|(_, registration)| registration);
            let (old, update) = match new {
                Some(new) => {
                    (contents.services.insert(id.clone(), Arc::clone(new)), Update::Upsert(id.clone(), Arc::clone(new)))
                }
                None => (contents.services.remove(&id), Update::Remove(id.clone())),
            };
            let size = |registration: Option<&Arc<Registration>>| registration.map_or(0, |one| one.instances.len() + 1);
            entries = (entries + size(new)).saturating_sub(size(old.as_ref()));
            updates.extend((old.as_ref() != new).then(|| Update::InPart(name.clone(), vec![update])));
        }
        self.connection.entries = entries;
        updates
    }

    fn supersede_leftover(&mut self, id: &ServiceId) -> Vec<Update> {
        let local = self.local_datacenter();
        let leftovers = self.published.get_mut(&LEFTOVERS).filter(|_| self.connection.arriving.is_none());
        let Some(leftovers) = leftovers else { return Vec::new() };
        let removed = spellings(id, local.as_ref()).filter(|id| leftovers.contents.services.remove(id).is_some());
        removed.map(|id| Update::InPart(LEFTOVERS, vec![Update::Remove(id)])).collect()
    }

    /// What the feed calls local, or else called local before.
    fn local_datacenter(&self) -> Option<Text> {
        let held = || self.published.get(&PartName::MAIN)?.contents.topology.datacenter.clone();
        self.connection.topology.datacenter.as_deref().map(crate::catalog::fold).or_else(held)
    }

    /// Publishes the arriving catalog if there is one, and whatever the condition changes.
    fn settle(&mut self, condition: Condition) -> Vec<Update> {
        let mut updates = Vec::from_iter(self.read_condition(condition));
        let arrived = self.connection.arriving.take();
        (self.connection.offered, self.nodes.listed) = (None, None);
        let is_new_catalog = arrived.is_some();
        let next = self.parts_after(arrived);

        let gone = self.published.keys().filter(|name| !next.contains_key(*name));
        updates.extend(gone.cloned().map(Update::DropPart));
        for (name, new) in &next {
            let is_same = |old: &Published| old.state == new.state && old.contents.topology == new.contents.topology;
            if is_new_catalog || !self.published.get(name).is_some_and(is_same) {
                updates.extend(new.updates(name));
            }
        }
        self.published = next;
        updates
    }

    /// Leaves out the parts that came from this keyway, since their data would go round for ever.
    /// Returns the update that tells the operator of them, if that is news.
    fn read_condition(&mut self, condition: Condition) -> Option<Update> {
        let connection = &mut self.connection;
        let mut reports = reports(&connection.feed, &condition, &connection.topology, &connection.reports);
        let has_been_here =
            |topology: &Topology| topology.upstream.iter().any(|one| one.through.contains(&self.keyway));
        let ringed: BTreeSet<_> =
            reports.extract_if(.., |_, report| has_been_here(&report.topology)).map(|(name, _)| name).collect();
        if !connection.can_supply {
            reports.values_mut().for_each(|report| Arc::make_mut(&mut report.topology).supplies = Supplies::Nothing);
        }
        let is_news = connection.arriving.is_some() || ringed.is_empty() != connection.ringed.is_empty();
        let text = (!ringed.is_empty()).then(|| {
            let feed = &connection.feed;
            format!("{feed} follows this keyway in turn, which makes a ring; our own data is ignored in it, so remove one of the feeds")
        });
        (connection.condition, connection.reports, connection.ringed) = (condition, reports, ringed);
        is_news.then(|| Update::Warning { about: RING.into(), text })
    }
}

impl Published {
    /// What makes the catalog hold this part.
    fn updates(&self, name: &PartName) -> Vec<Update> {
        let contents = self.contents.clone();
        let in_part = |updates| Update::InPart(name.clone(), updates);
        match self.state.clone() {
            PartState::Live => vec![in_part(vec![Update::Reset(contents)])],
            PartState::Stale { since, cause } => {
                vec![in_part(vec![Update::Restore(contents, since.elapsed()), Update::Fault(cause)])]
            }
            PartState::NoData { cause } => {
                let updates =
                    [Update::Topology(Topology::clone(&contents.topology))].into_iter().chain(cause.map(Update::Fault));
                vec![Update::DropPart(name.clone()), in_part(updates.collect())]
            }
        }
    }
}

/// A gateway names its datacenter only once it has learned it, so a local service has two IDs.
fn spellings(id: &ServiceId, local: Option<&Text>) -> impl Iterator<Item = ServiceId> + use<> {
    let other = match &id.datacenter {
        None => local.map(|_| id.in_datacenter(local)),
        named => (named.as_ref() == local).then(|| id.in_datacenter(None)),
    };
    [id.clone()].into_iter().chain(other)
}
