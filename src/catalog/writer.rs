//! The one writer: applies updates to what each source holds, and rebuilds only the services
//! that they touch.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use foldhash::{HashMap, HashSet};

use super::merge::merge;
use super::{
    Compiled, Contents, Coverage, Datacenter, Layout, ServiceId, Snapshot, Source, SourceId, SourceSet, State,
    Supplies, Text, Update, fold, index_now,
};

/// The local datacenter when no source can name one.
const DEFAULT_DATACENTER: &str = "dc1";

pub(super) struct Writer<S: Compiled> {
    next: Snapshot<S>,
    configured_datacenter: Option<Text>,
    dirty: Dirty,
    /// Services that time alone will change.
    expiries: HashMap<ServiceId, Instant>,
    sources_expire: Option<Instant>,
}

#[derive(Default)]
struct Dirty {
    services: HashSet<ServiceId>,
    nodes: bool,
    sources: bool,
    everything: bool,
}

/// What a new snapshot changed.
pub struct Change<S: Compiled> {
    pub snapshot: Arc<Snapshot<S>>,
    /// Added, altered or removed.
    pub services: Vec<ServiceId>,
    /// Something else did too: a source's state, a datacenter, a node or the rules.
    pub is_wide: bool,
}

impl<S: Compiled> Writer<S> {
    pub fn new(layout: Layout<S>) -> Self {
        let mut writer = Self {
            next: Snapshot::empty(),
            configured_datacenter: None,
            dirty: Dirty { everything: true, ..Dirty::default() },
            expiries: HashMap::default(),
            sources_expire: None,
        };
        writer.configure(layout);
        writer
    }

    pub fn configure(&mut self, layout: Layout<S>) {
        let old = std::mem::take(&mut self.next.sources);
        self.dirty.everything |=
            *self.next.rules != layout.rules || !old.iter().map(|source| &*source.spec).eq(&layout.sources);
        for spec in layout.sources.into_iter().take(SourceId::LIMIT).map(Arc::new) {
            self.next.sources.push(match old.iter().find(|source| source.spec.name == spec.name) {
                Some(kept) => Source { spec, ..kept.clone() },
                None => Source::new(spec),
            });
        }
        self.next.rules = Arc::new(layout.rules);
        self.configured_datacenter = layout.datacenter.as_deref().map(fold);
    }

    pub fn apply(&mut self, source: &str, update: Update) {
        let dirty = &mut self.dirty;
        let Some(source) = self.next.sources.iter_mut().find(|known| known.spec.name == source) else { return };
        match (update, &mut source.contents) {
            (Update::Reset(contents), held) => {
                dirty.replace(held, contents);
                (source.stale_since, source.error) = (None, None);
            }
            (Update::Restore(contents, current_at), held) => {
                dirty.replace(held, contents);
                source.stale_since = Some(current_at);
            }
            (Update::Fault(cause), held) => {
                dirty.sources |= source.error.as_deref() != Some(&cause);
                source.error = Some(cause.into());
                if held.is_some() {
                    source.stale_since.get_or_insert_with(SystemTime::now);
                }
            }
            // Part of a catalog must never pass for the whole of it.
            (_, None) => {}
            (Update::Live, Some(_)) => (source.stale_since, source.error) = (None, None),
            (Update::Upsert(id, registration), Some(held)) => {
                if held.services.get(&id) != Some(&registration) {
                    held.services.insert(id.clone(), registration);
                    dirty.services.insert(id);
                }
            }
            (Update::Remove(id), Some(held)) => dirty.services.extend(held.services.remove(&id).map(|_| id)),
            (Update::Nodes(datacenter, nodes), Some(held)) => {
                if held.nodes.get(&datacenter) != Some(&nodes) {
                    held.nodes.insert(datacenter, nodes);
                    dirty.nodes = true;
                }
            }
            (Update::Topology(topology), Some(held)) => {
                dirty.sources |= *held.topology != topology;
                held.topology = Arc::new(topology);
            }
        }
    }

    /// When to publish again even without updates.
    pub fn deadline(&self) -> Option<Instant> {
        self.expiries.values().copied().chain(self.sources_expire).min()
    }

    /// Makes a snapshot of what was applied. `None` if nothing changed.
    pub fn publish(&mut self) -> Option<Change<S>> {
        let index = (self.next.index + 1).max(index_now());
        self.settle_sources();
        let mut services = self.settle_local_datacenter();
        services.extend(self.rebuild_services(index));

        let dirty = std::mem::take(&mut self.dirty);
        if dirty.nodes || dirty.everything {
            self.rebuild_nodes();
        }
        let is_wide = self.rebuild_datacenters() || dirty.sources || dirty.nodes || dirty.everything;
        if services.is_empty() && !is_wide {
            return None;
        }
        if is_wide || services.iter().any(|id| self.next.service(id).is_none()) {
            self.next.structure_index = index;
        }
        self.next.index = index;
        Some(Change { snapshot: Arc::new(self.next.clone()), services, is_wide })
    }

    fn settle_sources(&mut self) {
        let mut soonest = None;
        for source in &mut self.next.sources {
            let before = (source.state, source.yields);
            soonest = soonest.into_iter().chain(source.settle()).min();
            if before != (source.state, source.yields) {
                // Its rank in every merge has changed.
                self.dirty.services.extend(source.contents.iter().flat_map(|held| held.services.keys().cloned()));
                (self.dirty.sources, self.dirty.nodes) = (true, true);
            }
        }
        self.sources_expire = soonest.and_then(|wait| Instant::now().checked_add(wait));

        let sources = || SourceId::all().zip(&self.next.sources);
        let those = |test: fn(&Source) -> bool| -> SourceSet {
            sources().filter(|(_, source)| test(source)).map(|(id, _)| id).collect()
        };
        self.next.stale = those(|source| source.state == State::Stale);
        self.next.unavailable = those(|source| source.served().is_none_or(|held| held.topology.incomplete.is_some()));
        self.next.cluster_sources = those(|source| {
            source.spec.is_cluster || source.contents.as_ref().is_some_and(|held| held.topology.cluster)
        });
        self.next.supplier = sources()
            .filter_map(|(id, source)| Some((id, source.served()?.topology.supplies)))
            .find(|(_, supplies)| *supplies != Supplies::Nothing)
            .unwrap_or_default();
    }

    /// Starts afresh if the local datacenter has another name now. Returns the services dropped.
    fn settle_local_datacenter(&mut self) -> Vec<ServiceId> {
        let sources = &self.next.sources;
        let learned = || sources.iter().find_map(|source| source.contents.as_ref()?.topology.datacenter.clone());
        let is_partial =
            |source: &Source| source.contents.as_ref().is_none_or(|held| held.topology.incomplete.is_some());
        let is_awaited = sources.iter().any(|source| source.spec.names_datacenter && is_partial(source));
        let name = (self.configured_datacenter.clone())
            .or_else(learned)
            .or_else(|| (!is_awaited).then(|| DEFAULT_DATACENTER.into()));
        if name == self.next.local.name {
            return Vec::new();
        }
        let dropped = self.next.services().map(|service| ServiceId::clone(&service.service().id)).collect();
        self.next.local = Datacenter::new(name);
        self.next.remote.clear();
        self.next.by_address.clear();
        self.expiries.clear();
        self.dirty.everything = true;
        dropped
    }

    /// Returns the services that changed.
    fn rebuild_services(&mut self, index: u64) -> Vec<ServiceId> {
        let next = &mut self.next;
        let mut ids = std::mem::take(&mut self.dirty.services);
        if self.dirty.everything {
            ids.extend(next.services().map(|service| ServiceId::clone(&service.service().id)));
            ids.extend(served(&next.sources).flat_map(|held| held.services.keys().cloned()));
        }
        let now = Instant::now();
        let expired: HashSet<ServiceId> = self.expiries.extract_if(|_, at| *at <= now).map(|(id, _)| id).collect();
        let local = next.local.name.clone();
        let placed = |id: ServiceId| ServiceId { datacenter: id.datacenter.or_else(|| local.clone()), ..id };
        let ids: HashSet<ServiceId> = ids.into_iter().map(placed).chain(expired.iter().cloned()).collect();

        let mut changed = Vec::new();
        for id in ids {
            let is_local = next.is_local(id.datacenter.as_deref());
            let old = next.service(&id).map(|old| old.service());
            let new = merge(&next.sources, &id, is_local, old);
            let is_forced = old.is_some() && (self.dirty.everything || expired.contains(&id));
            if old == new.as_ref() && !is_forced {
                continue;
            }
            let new = new.map(|service| Arc::new(S::compile(service, &next.rules, is_local, index)));
            match new.as_ref().and_then(|new| new.expires()) {
                Some(at) => self.expiries.insert(id.clone(), at),
                None => self.expiries.remove(&id),
            };
            next.replace(&id, new);
            changed.push(id);
        }
        changed
    }

    fn rebuild_nodes(&mut self) {
        let sources = self.next.sources.clone();
        let mut lists: BTreeMap<Option<Text>, Vec<_>> =
            self.next.datacenters().map(|datacenter| (datacenter.name.clone(), Vec::new())).collect();
        for (datacenter, nodes) in served(&sources).flat_map(|held| &held.nodes) {
            let name = datacenter.clone().or_else(|| self.next.local.name.clone());
            lists.entry(name).or_default().extend(nodes.iter());
        }
        for (name, nodes) in lists {
            self.next.datacenter_mut(name.as_deref()).nodes.set_listed(nodes.into_iter());
        }
    }

    /// Returns whether the list of datacenters, or how one is covered, changed.
    fn rebuild_datacenters(&mut self) -> bool {
        let mut known: BTreeMap<Text, Coverage> = BTreeMap::new();
        for held in served(&self.next.sources) {
            let with_nodes = held.nodes.iter().filter(|(_, nodes)| !nodes.is_empty());
            let implied = with_nodes.filter_map(|(name, _)| name.as_ref()).chain(&held.topology.datacenter);
            for (name, coverage) in implied.map(|name| (name, &Coverage::Mirrored)).chain(&held.topology.datacenters) {
                let merged = known.entry(name.clone()).or_default();
                *merged = (*merged).max(*coverage);
            }
        }
        let outline = |next: &Snapshot<S>| -> Vec<_> {
            next.datacenters().map(|datacenter| (datacenter.name.clone(), datacenter.coverage)).collect()
        };
        let before = outline(&self.next);
        for name in known.keys() {
            self.next.datacenter_mut(Some(name));
        }
        let coverage = |datacenter: &Datacenter<S>| datacenter.name.as_ref().and_then(|name| known.get(name)).copied();
        self.next.remote.retain(|datacenter| coverage(datacenter).is_some() || datacenter.has_services());
        for datacenter in std::iter::once(&mut self.next.local).chain(&mut self.next.remote) {
            datacenter.coverage = coverage(datacenter).unwrap_or_default();
        }
        before != outline(&self.next)
    }
}

fn served(sources: &[Source]) -> impl Iterator<Item = &Contents> {
    sources.iter().filter_map(Source::served)
}

impl Dirty {
    fn replace(&mut self, held: &mut Option<Contents>, mut new: Contents) {
        let old = held.take().unwrap_or_default();
        for (id, registration) in new.services.iter_mut() {
            match old.services.get(id) {
                // Snapshots already point into the old copy, so keeping the new one would hold both.
                Some(same) if same == registration => *registration = Arc::clone(same),
                _ => drop(self.services.insert(id.clone())),
            }
        }
        self.services.extend(old.services.keys().filter(|id| !new.services.contains_key(*id)).cloned());
        self.nodes |= old.nodes != new.nodes;
        self.sources |= old.topology != new.topology;
        *held = Some(new);
    }
}
