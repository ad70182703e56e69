//! The one writer: takes updates, and makes a snapshot that rebuilds only what they touched.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tokio::time::Instant;

use super::apply::{Applying, Dirty};
use super::local::Local;
use super::merge::merge;
use super::removals::Removals;
use super::reverse::ReverseIndex;
use super::{
    Cause, Change, ClusterZone, Compiled, Datacenter, Identity, Layout, NodeId, Observation, Part, PartId, PartName,
    ServiceChange, ServiceId, Snapshot, Source, SourceId, Standing, Text, Update, fold, index_now,
};

pub(super) struct Writer<S: Compiled> {
    next: Snapshot<S>,
    configured_datacenter: Option<Text>,
    dirty: Dirty,
    /// Every service must be compiled again, even if its sources say the same.
    are_rules_new: bool,
    next_part_id: u32,
    removals: Removals,
    /// When time alone will change a service, or the standing of some part.
    services_expire: HashMap<ServiceId, Instant>,
    parts_expire: Option<Instant>,
}

impl<S: Compiled> Writer<S> {
    pub fn new(layout: Layout<S>) -> Self {
        let mut writer = Self {
            next: Snapshot::empty(),
            configured_datacenter: None,
            dirty: Dirty { parts: true, ..Dirty::default() },
            are_rules_new: false,
            next_part_id: 0,
            removals: Removals::default(),
            services_expire: HashMap::default(),
            parts_expire: None,
        };
        writer.configure(layout);
        writer
    }

    pub fn configure(&mut self, mut layout: Layout<S>) {
        layout.sources.truncate(SourceId::LIMIT);
        self.configured_datacenter = layout.datacenter.as_deref().map(fold);
        let old = std::mem::take(&mut self.next.sources);
        let has_new_sources = !old.iter().map(|source| &*source.spec).eq(&layout.sources);

        let old_identities: Vec<_> = old.iter().map(|source| &source.spec.identity).collect();
        let new_identities: Vec<_> = layout.sources.iter().map(|spec| &spec.identity).collect();
        let heirs = Identity::inherit(&old_identities, &new_identities);
        for (spec, inherited) in layout.sources.into_iter().map(Arc::new).zip(heirs) {
            self.next_part_id += 1;
            let main = Part::new(PartId(self.next_part_id), PartName::MAIN);
            self.next.sources.push(match inherited {
                Some(position) => Source { spec, ..old[position].clone() },
                None => Source { spec, parts: vec![main], address: None, warnings: Arc::default(), mass_removals: 0 },
            });
        }
        self.removals.keep_only(&self.next.sources);

        if *self.next.rules != layout.rules {
            (self.next.rules, self.are_rules_new) = (Arc::new(layout.rules), true);
        }
        if has_new_sources || self.are_rules_new {
            old.iter()
                .flat_map(Source::parts)
                .for_each(|part| self.dirty.everything_in(&part.contents, &Cause::Settings));
            self.dirty.parts = true;
        }
    }

    pub fn apply(&mut self, source: &str, update: Update) {
        if let Some(source) = self.next.sources.iter_mut().find(|known| known.name() == source) {
            let mut applying = Applying { source, dirty: &mut self.dirty, next_part_id: &mut self.next_part_id };
            applying.apply(&PartName::MAIN, update);
        }
    }

    pub fn observe(&mut self, observation: Observation) {
        let observations = &mut self.next.observations;
        match observation {
            Observation::Drains(new) => {
                let old = std::mem::replace(&mut observations.drains, Arc::new(new));
                let new = &observations.drains;
                let ended = old.iter().filter(|drained| !new.contains(drained));
                for drained in new.iter().filter(|drained| !old.contains(drained)).chain(ended) {
                    self.dirty.services.insert(drained.service.clone(), Cause::Drain);
                    // A prepared query of any name may give its instances.
                    self.dirty.parts = true;
                }
            }
            Observation::Probes(id, results) => {
                match results.is_empty() {
                    true => observations.probes.remove(&id),
                    false => observations.probes.insert(id.clone(), Arc::new(results)),
                };
                self.dirty.services.entry(id).or_insert(Cause::Probe);
            }
        }
    }

    /// When to publish again even without updates.
    pub fn deadline(&self) -> Option<Instant> {
        self.services_expire.values().copied().chain(self.parts_expire).min()
    }

    /// Makes a snapshot of what was applied. `None` if nothing changed.
    pub fn publish(&mut self) -> Option<Change<S>> {
        let (index, now) = ((self.next.index + super::INDEX_STEP).max(index_now()), Instant::now());
        self.settle_parts(now);
        let mut services = self.settle_local_datacenter();
        let dirty = std::mem::take(&mut self.dirty);
        let datacenter_count = self.next.remote.len();
        services.extend(self.rebuild_services(dirty.services, index, now));
        let nodes = self.rebuild_nodes(dirty.nodes);
        let has_new_datacenter = self.next.remote.len() != datacenter_count;
        let has_lost_datacenter = self.rebuild_datacenters();

        let is_wide = dirty.parts || has_new_datacenter || has_lost_datacenter;
        if services.is_empty() && nodes.is_empty() && !is_wide && !dirty.notes {
            return None;
        }
        if is_wide || services.iter().any(|service| service.after.is_none()) {
            self.next.structure_index = index;
        }
        self.next.index = index;
        Some(Change { snapshot: Arc::new(self.next.clone()), services, nodes, is_wide })
    }

    fn settle_parts(&mut self, now: Instant) {
        self.parts_expire = None;
        for source in &mut self.next.sources {
            let applying = Applying { source, dirty: &mut self.dirty, next_part_id: &mut self.next_part_id };
            self.parts_expire = self.parts_expire.into_iter().chain(self.removals.review(applying, now)).min();

            let (spec, interrupted_at) = (Arc::clone(&source.spec), source.main().interrupted_at);
            if self.dirty.parts {
                let rank = |part: &Part| part.contents.topology.upstream.as_ref().map(|upstream| upstream.rank);
                source.parts[1..].sort_by(|a, b| (rank(a), &a.name).cmp(&(rank(b), &b.name)));
            }
            for part in &mut source.parts {
                let before = (part.standing, part.is_long_stale);
                let expires = part.settle(interrupted_at, spec.max_stale, now);
                self.parts_expire = self.parts_expire.into_iter().chain(expires).min();
                let upstream = part.contents.topology.upstream.as_ref();
                part.is_required = spec.required && !upstream.is_some_and(|upstream| upstream.is_optional);
                if before != (part.standing, part.is_long_stale) {
                    self.dirty.everything_in(&part.contents, &Cause::Standing(spec.identity.name.clone()));
                }
            }
        }
        let is_all_live = self.next.parts().all(|(_, part)| part.standing == Standing::Live);
        let has_cluster = self.next.parts().any(|(source, part)| source.cluster_zone(part) == ClusterZone::Yes);
        (self.next.is_all_live, self.next.has_cluster) = (is_all_live, has_cluster);
    }

    /// Starts afresh if the local datacenter has another name now. Returns the services dropped.
    fn settle_local_datacenter(&mut self) -> Vec<ServiceChange<S>> {
        let local = Local::resolve(self.configured_datacenter.as_ref(), &self.next.sources);
        if local.name() == self.next.local.name.as_ref() {
            return Vec::new();
        }
        let drop = |service: &Arc<S>| ServiceChange {
            id: ServiceId::clone(&service.service().id),
            before: Some(Arc::clone(service)),
            after: None,
            cause: Cause::Datacenter,
        };
        let dropped = self.next.services().map(drop).collect();
        self.next.local = Datacenter::new(local.name().cloned(), true);
        self.next.remote.clear();
        self.next.by_address = ReverseIndex::default();
        self.next.exposed.clear();
        self.services_expire.clear();
        self.next.parts().for_each(|(_, part)| self.dirty.everything_in(&part.contents, &Cause::Datacenter));
        self.dirty.parts = true;
        dropped
    }

    fn rebuild_services(
        &mut self,
        dirty: HashMap<ServiceId, Cause>,
        index: u64,
        now: Instant,
    ) -> Vec<ServiceChange<S>> {
        let next = &mut self.next;
        let are_rules_new = std::mem::take(&mut self.are_rules_new);
        let placed = |id: ServiceId| ServiceId { datacenter: id.datacenter.or_else(|| next.local.name.clone()), ..id };
        let mut causes: HashMap<ServiceId, Cause> = dirty.into_iter().map(|(id, cause)| (placed(id), cause)).collect();
        let expired: HashSet<ServiceId> =
            self.services_expire.extract_if(|_, at| *at <= now).map(|(id, _)| id).collect();
        for id in &expired {
            causes.entry(id.clone()).or_insert(Cause::Time);
        }

        let mut changes = Vec::new();
        for (id, cause) in causes {
            let is_local = next.is_local(id.datacenter.as_deref());
            let before = next.service(&id).cloned();
            let old = before.as_deref().map(S::service);
            let new = merge(next, &id, old);
            let must_compile = old != new.as_ref() || (old.is_some() && (are_rules_new || expired.contains(&id)));
            if !must_compile {
                if matches!(cause, Cause::Report(_)) {
                    changes.push(ServiceChange { id, after: before.clone(), before, cause });
                }
                continue;
            }
            let after =
                new.map(|service| Arc::new(S::compile(service, before.as_deref(), &next.rules, is_local, index)));
            match after.as_ref().and_then(|after| after.expires()) {
                Some(at) => self.services_expire.insert(id.clone(), at),
                None => self.services_expire.remove(&id),
            };
            next.replace(&id, after.clone());
            changes.push(ServiceChange { id, before, after, cause });
        }
        changes
    }

    fn rebuild_nodes(&mut self, dirty: HashSet<NodeId>) -> Vec<NodeId> {
        let next = &mut self.next;
        let placed = |id: NodeId| NodeId { datacenter: id.datacenter.or_else(|| next.local.name.clone()), ..id };
        let ids: Vec<NodeId> = dirty.into_iter().map(placed).collect();
        for id in &ids {
            let node = next.listed_node(id).map(|(.., node)| Arc::clone(node));
            if node.is_some() || next.datacenter(id.datacenter.as_deref()).is_some() {
                next.datacenter_mut(id.datacenter.as_deref()).nodes.set_listed(&id.name, node.as_ref());
            }
        }
        ids
    }

    /// A datacenter exists while a part lists it or has something in it. Returns whether one went.
    fn rebuild_datacenters(&mut self) -> bool {
        let topologies = self.next.parts().filter_map(|(_, part)| Some(&part.served()?.topology));
        let names = topologies.flat_map(|topology| topology.datacenters.keys().chain(&topology.datacenter));
        let listed: HashSet<Text> = names.cloned().collect();
        for name in &listed {
            self.next.datacenter_mut(Some(name));
        }
        let Snapshot { local, remote, sources, .. } = &mut self.next;
        let count = remote.len();
        remote.retain(|datacenter| !datacenter.is_empty() || datacenter.name.iter().any(|name| listed.contains(name)));
        std::iter::once(local).chain(remote.iter_mut()).for_each(|datacenter| datacenter.assign_sources(sources));
        remote.len() != count
    }
}
