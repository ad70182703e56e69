//! Turns a feed's messages into catalog updates, so that no break or resync ever shows as a gap.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use foldhash::HashSet;

use crate::catalog::{Contents, Node, Registration, ServiceId, Supplies, Text, Topology, Update, fold};
use crate::feed::{Condition, Message, Parsed, SharedNodes, Subset, VERSION};

/// Services, instances and nodes together.
const MAX_ENTRIES: usize = 2_000_000;
const MAX_CAUSE: usize = 500;
/// Ages arrive with the network's delay, so the time that they point to wavers.
const AGE_TOLERANCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Mirror {
    pub nodes: SharedNodes,
    subset: Subset,
    /// What messages call the feed in use, and whether it can be asked for on-demand names.
    feed: String,
    can_supply: bool,
    /// What the catalog holds.
    published: Contents,
    /// The catalog that is arriving, between a reset and its `synced`.
    pending: Option<Contents>,
    /// The size of the one that messages now go to.
    entries: usize,
    /// Services from before this connection that it has not mentioned. They go only once it has
    /// a whole catalog: a gateway that restarts during an outage must not empty its followers.
    leftovers: HashSet<ServiceId>,
    /// The source is being held stale for their sake.
    has_published_leftovers: bool,
    condition: Condition,
    /// Since when the feed's own data is stale.
    stale_since: Option<SystemTime>,
}

impl Mirror {
    pub fn new(held: Option<Contents>, subset: Subset) -> Self {
        let mut mirror = Self { published: held.unwrap_or_default(), subset, ..Self::default() };
        for instance in mirror.published.services.values().flat_map(|service| &service.instances) {
            mirror.nodes.share(Arc::clone(&instance.node));
        }
        mirror
    }

    /// Every connection starts a new catalog, whether or not it says `reset`.
    pub fn connect(&mut self, feed: String, can_supply: bool) {
        (self.feed, self.can_supply) = (feed, can_supply);
        self.leftovers = self.published.services.keys().filter(|id| self.subset.includes(&id.name)).cloned().collect();
        self.reset();
    }

    pub fn is_synced(&self) -> bool {
        self.pending.is_none()
    }

    pub fn is_sound(&self) -> bool {
        !self.is_synced() || self.condition.is_sound()
    }

    /// An error says what the feed did that makes it useless.
    pub fn apply(&mut self, parsed: Parsed) -> Result<Vec<Update>, String> {
        if let (Some(id), Some(pending)) = (parsed.spoiled, &mut self.pending)
            && let Some(last_good) = self.published.services.get(&id).filter(|_| self.subset.includes(&id.name))
        {
            self.leftovers.remove(&id);
            self.entries += size(last_good);
            self.entries -= pending.services.insert(id, Arc::clone(last_good)).as_deref().map_or(0, size);
        }
        let changes = match parsed.message {
            Some(Message::Reset { version, .. }) if version != VERSION => {
                return Err(format!("speaks version {version} of the protocol, and this keyway {VERSION}; upgrade"));
            }
            Some(Message::Reset { .. }) => {
                self.reset();
                Vec::new()
            }
            Some(Message::Synced(condition)) => return Ok(self.settle(condition)),
            Some(Message::Heartbeat(condition)) if self.is_synced() => return Ok(self.settle(condition)),
            Some(Message::Topology(topology)) => vec![self.set_topology(topology)],
            Some(Message::Nodes { datacenter, upsert, remove }) => vec![self.set_nodes(datacenter, upsert, &remove)],
            Some(Message::Upsert { id, registration }) => self.set_service(id, Some(registration)),
            Some(Message::Remove(id)) => self.set_service(id, None),
            Some(Message::Heartbeat(_)) | None => Vec::new(),
        };
        if self.entries > MAX_ENTRIES {
            return Err(format!("holds over {MAX_ENTRIES} services, instances and nodes; follow a subset"));
        }
        Ok(if self.is_synced() { changes } else { Vec::new() })
    }

    fn reset(&mut self) {
        (self.pending, self.entries) = (Some(Contents::default()), 0);
    }

    fn current(&mut self) -> &mut Contents {
        self.pending.as_mut().unwrap_or(&mut self.published)
    }

    fn set_topology(&mut self, mut topology: Topology) -> Update {
        if !self.can_supply {
            topology.supplies = Supplies::Nothing;
        }
        topology.incomplete = self.current().topology.incomplete.clone();
        self.current().topology = Arc::new(topology.clone());
        Update::Topology(topology)
    }

    fn set_nodes(&mut self, datacenter: Option<Text>, upsert: Vec<Arc<Node>>, remove: &[Text]) -> Update {
        let old = self.current().nodes.get(&datacenter).cloned().unwrap_or_default();
        let mut by_name: BTreeMap<Text, Arc<Node>> =
            old.iter().cloned().chain(upsert).map(|node| (fold(&node.name), node)).collect();
        remove.iter().for_each(|name| drop(by_name.remove(&fold(name))));
        let nodes: Arc<[_]> = by_name.into_values().collect();
        self.entries = (self.entries + nodes.len()).saturating_sub(old.len());
        self.current().nodes.insert(datacenter.clone(), Arc::clone(&nodes));
        Update::Nodes(datacenter, nodes)
    }

    fn set_service(&mut self, id: ServiceId, registration: Option<Registration>) -> Vec<Update> {
        if !self.subset.includes(&id.name) {
            return Vec::new();
        }
        let superseded = self.supersede_leftover(&id);
        // Keeping the copy that is already in memory spares a resync from holding everything twice.
        let same = self.published.services.get(&id).filter(|held| Some(&***held) == registration.as_ref());
        let new = same.cloned().or_else(|| registration.map(Arc::new));
        let old = match &new {
            Some(new) => self.current().services.insert(id.clone(), Arc::clone(new)),
            None => self.current().services.remove(&id),
        };
        self.entries = (self.entries + new.as_deref().map_or(0, size)).saturating_sub(old.as_deref().map_or(0, size));
        let update = match new {
            Some(new) => Update::Upsert(id, new),
            None => Update::Remove(id),
        };
        superseded.into_iter().chain([update]).collect()
    }

    /// A gateway names its datacenter only once it has learned it, so a leftover may be the same
    /// service under the other spelling.
    fn supersede_leftover(&mut self, id: &ServiceId) -> Option<Update> {
        self.leftovers.remove(id);
        let named = |contents: &Contents| contents.topology.datacenter.clone();
        let local = self.pending.as_ref().and_then(named).or_else(|| named(&self.published))?;
        let datacenter = match &id.datacenter {
            None => Some(local),
            Some(name) if *name == local => None,
            Some(_) => return None,
        };
        let twin = self.leftovers.take(&ServiceId { datacenter, ..id.clone() })?;
        self.current().services.remove(&twin);
        Some(Update::Remove(twin))
    }

    /// Publishes the pending catalog if there is one, and the feed's condition if that has changed.
    fn settle(&mut self, mut condition: Condition) -> Vec<Update> {
        let now = SystemTime::now();
        let was_stale_since = self.stale_since.filter(|_| self.is_synced());
        let stale_since = condition.is_stale().then(|| match condition.stale_seconds.take() {
            Some(age) => since(now, age, was_stale_since),
            None => was_stale_since.unwrap_or(now),
        });
        // From here on only whether it is stale counts, since the age differs on every line.
        condition.stale_seconds = stale_since.map(|_| 0.0);
        let is_rid_of_leftovers = self.has_published_leftovers && self.leftovers.is_empty();
        if self.is_synced() && (&condition, stale_since) == (&self.condition, self.stale_since) && !is_rid_of_leftovers
        {
            return Vec::new();
        }

        let cause: String = (condition.error.as_deref().unwrap_or("it gave no reason").chars().take(MAX_CAUSE))
            .map(|letter| if letter.is_control() { ' ' } else { letter })
            .collect();
        let before = self.published.clone();
        let mut contents = self.pending.take().unwrap_or_else(|| before.clone());
        Arc::make_mut(&mut contents.topology).incomplete = condition.incomplete.then(|| cause.as_str().into());
        if condition.incomplete {
            self.keep_leftovers(&mut contents);
        } else {
            std::mem::take(&mut self.leftovers).iter().for_each(|id| drop(contents.services.remove(id)));
        }
        (self.published, self.condition, self.stale_since) = (contents.clone(), condition, stale_since);

        let feed = &self.feed;
        self.has_published_leftovers = !self.leftovers.is_empty();
        if self.has_published_leftovers {
            // Unlike a reset, these leave the source as stale as it has been since the break.
            let fault = Update::Fault(format!("{feed} is incomplete, so services from before are kept: {cause}"));
            return differences(&before, &contents).chain([fault]).collect();
        }
        match stale_since {
            Some(since) => vec![Update::Restore(contents, since), Update::Fault(format!("{feed} is stale: {cause}"))],
            None => vec![Update::Reset(contents)],
        }
    }

    /// Adds the leftovers, with the nodes and datacenters that their names depend on.
    fn keep_leftovers(&self, contents: &mut Contents) {
        if self.leftovers.is_empty() {
            return;
        }
        let held = &self.published;
        let kept = held.services.iter().filter(|(id, _)| self.leftovers.contains(*id));
        contents.services.extend(kept.map(|(id, registration)| (id.clone(), Arc::clone(registration))));
        for (datacenter, nodes) in &held.nodes {
            contents.nodes.entry(datacenter.clone()).or_insert_with(|| Arc::clone(nodes));
        }
        let (topology, old) = (Arc::make_mut(&mut contents.topology), &held.topology);
        topology.datacenter = topology.datacenter.take().or_else(|| old.datacenter.clone());
        topology.datacenters = old.datacenters.clone().into_iter().chain(topology.datacenters.clone()).collect();
        topology.supplies = topology.supplies.max(old.supplies);
        topology.cluster |= old.cluster;
    }
}

fn size(registration: &Registration) -> usize {
    registration.instances.len() + 1
}

/// The time that an age points to, or `last` if that is as good as the same.
fn since(now: SystemTime, age: f64, last: Option<SystemTime>) -> SystemTime {
    let age = Duration::try_from_secs_f64(age.max(0.0)).unwrap_or(Duration::MAX);
    let time = now.checked_sub(age).unwrap_or(UNIX_EPOCH).max(UNIX_EPOCH);
    let is_near =
        |last: &SystemTime| time.duration_since(*last).unwrap_or_else(|early| early.duration()) < AGE_TOLERANCE;
    last.filter(is_near).unwrap_or(time)
}

/// The catalog drops those that change nothing.
fn differences<'a>(old: &'a Contents, new: &'a Contents) -> impl Iterator<Item = Update> + 'a {
    let removed = old.services.keys().filter(|id| !new.services.contains_key(*id)).cloned().map(Update::Remove);
    let services = new.services.iter().map(|(id, service)| Update::Upsert(id.clone(), Arc::clone(service)));
    let nodes = new.nodes.iter().map(|(datacenter, nodes)| Update::Nodes(datacenter.clone(), Arc::clone(nodes)));
    removed.chain(services).chain(nodes).chain([Update::Topology(Topology::clone(&new.topology))])
}
