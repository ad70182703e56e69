//! The whole catalog at one moment. Snapshots share everything that did not change between them.

use std::net::IpAddr;
use std::sync::Arc;

use super::reverse::ReverseIndex;
use super::{
    ClusterZone, Compiled, Datacenter, KeywayId, Map, Node, NodeId, Observations, Part, PartId, ServiceId, Source,
    SourceId, Standing, Text,
};
use crate::key::{Addresses, DEFAULT_NAMESPACE};

pub struct Snapshot<S: Compiled> {
    pub index: u64,
    /// When a service last went away, or a source, datacenter or rule changed: the index of
    /// everything that has none of its own.
    pub structure_index: u64,
    pub keyway: KeywayId,
    pub rules: Arc<S::Rules>,
    pub sources: Vec<Source>,
    pub(super) observations: Observations,
    /// Whether every part of every source is live, as is usual.
    pub is_all_live: bool,
    /// Whether some part speaks for Kubernetes, which makes `cluster.local` one of our zones.
    pub has_cluster: bool,
    pub local: Datacenter<S>,
    /// Sorted by name.
    pub remote: Vec<Datacenter<S>>,
    pub(super) by_address: ReverseIndex,
    /// How often each address stands among the local services' exposed ones.
    pub(super) exposed: Map<Addresses, usize>,
}

impl<S: Compiled> Snapshot<S> {
    pub(super) fn empty() -> Self {
        Self {
            index: 0,
            structure_index: 0,
            keyway: KeywayId::random(),
            rules: Arc::default(),
            sources: Vec::new(),
            observations: Observations::default(),
            is_all_live: true,
            has_cluster: false,
            local: Datacenter::new(None, true),
            remote: Vec::new(),
            by_address: ReverseIndex::default(),
            exposed: Map::default(),
        }
    }

    /// The required sources that have nothing to serve. Without any, keyway is ready.
    pub fn awaited_sources(&self) -> impl Iterator<Item = &Source> {
        self.sources.iter().filter(|source| source.spec.required && !source.standing().has_data())
    }

    pub fn is_ready(&self) -> bool {
        self.awaited_sources().next().is_none()
    }

    pub fn source(&self, id: SourceId) -> Option<&Source> {
        self.sources.get(id.position())
    }

    /// Every part of every source, in the order of their rank.
    pub fn parts(&self) -> impl Iterator<Item = (&Source, &Part)> {
        self.sources.iter().flat_map(|source| source.parts().iter().map(move |part| (source, part)))
    }

    pub fn part(&self, id: PartId) -> Option<(&Source, &Part)> {
        self.parts().find(|(_, part)| part.id == id)
    }

    /// `None` asks for the local one.
    pub fn datacenter(&self, name: Option<&str>) -> Option<&Datacenter<S>> {
        if self.is_local(name) {
            return Some(&self.local);
        }
        self.remote.get(self.remote_position(name).ok()?)
    }

    pub fn is_local(&self, datacenter: Option<&str>) -> bool {
        datacenter.is_none() || datacenter == self.local.name.as_deref()
    }

    /// The ID with `None` for the local datacenter, which stays right when that gets a name.
    pub fn relative(&self, id: &ServiceId) -> ServiceId {
        id.in_datacenter(id.datacenter.as_ref().filter(|name| !self.is_local(Some(name))))
    }

    /// The local one first.
    pub fn datacenters(&self) -> impl Iterator<Item = &Datacenter<S>> {
        std::iter::once(&self.local).chain(&self.remote)
    }

    pub fn service(&self, id: &ServiceId) -> Option<&Arc<S>> {
        self.datacenter(id.datacenter.as_deref())?.service(&id.namespace, &id.name)
    }

    /// In no order.
    pub fn services(&self) -> impl Iterator<Item = &Arc<S>> {
        self.datacenters().flat_map(|datacenter| datacenter.namespaces().flat_map(|name| datacenter.services(name)))
    }

    /// The local services that have this address as their own, by namespace and name.
    pub fn services_at(&self, ip: IpAddr) -> impl Iterator<Item = &Arc<S>> {
        self.by_address.services_at(ip).filter_map(|id| self.service(id))
    }

    pub fn is_exposed(&self, addresses: Addresses) -> bool {
        self.exposed.contains_key(&addresses)
    }

    /// Every node that some source lists.
    pub fn node_ids(&self) -> impl Iterator<Item = NodeId> {
        self.datacenters().flat_map(|datacenter| {
            datacenter.nodes.listed().map(|name| NodeId { datacenter: datacenter.name.clone(), name: name.clone() })
        })
    }

    /// The part whose version of a node is served: as in a merge, a live one, then the first.
    pub fn listed_node(&self, id: &NodeId) -> Option<(&Source, &Part, &Arc<Node>)> {
        let unplaced = self.is_local(id.datacenter.as_deref()).then(|| id.in_datacenter(None));
        let versions = self.parts().filter_map(|(source, part)| {
            let nodes = &part.served()?.nodes;
            Some((source, part, nodes.get(id).or_else(|| nodes.get(unplaced.as_ref()?))?))
        });
        versions.min_by_key(|(_, part, _)| part.standing != Standing::Live)
    }

    fn remote_position(&self, name: Option<&str>) -> Result<usize, usize> {
        self.remote.binary_search_by(|datacenter| datacenter.name.as_deref().cmp(&name))
    }

    /// Adds the datacenter if it is new.
    pub(super) fn datacenter_mut(&mut self, name: Option<&str>) -> &mut Datacenter<S> {
        if self.is_local(name) {
            return &mut self.local;
        }
        let position = self.remote_position(name).unwrap_or_else(|position| {
            self.remote.insert(position, Datacenter::new(name.map(Text::from), false));
            position
        });
        &mut self.remote[position]
    }

    pub(super) fn replace(&mut self, id: &ServiceId, new: Option<Arc<S>>) {
        let datacenter = self.datacenter_mut(id.datacenter.as_deref());
        let old = datacenter.replace(id, new.clone());
        if datacenter.is_local {
            self.by_address.replace(old.as_deref().map(S::service), new.as_deref().map(S::service));
            if id.namespace == DEFAULT_NAMESPACE {
                self.reindex_exposed(old.as_deref().map_or(&[], S::exposed), new.as_deref().map_or(&[], S::exposed));
            }
        }
    }

    fn reindex_exposed(&mut self, old: &[Addresses], new: &[Addresses]) {
        new.iter().for_each(|addresses| *self.exposed.entry(*addresses).or_default() += 1);
        for addresses in old {
            if let Some(count @ 2..) = self.exposed.remove(addresses) {
                self.exposed.insert(*addresses, count - 1);
            }
        }
    }
}

impl Source {
    /// Whether this part of the source speaks for `cluster.local`.
    pub fn cluster_zone(&self, part: &Part) -> ClusterZone {
        let topology = &part.contents.topology;
        match &topology.upstream {
            _ if topology.cluster => ClusterZone::Yes,
            Some(upstream) if upstream.may_be_cluster => ClusterZone::Perhaps,
            _ if self.spec.cluster == ClusterZone::Perhaps && self.main().has_synced => ClusterZone::No,
            _ => self.spec.cluster,
        }
    }
}

// A derived clone would needlessly demand `S: Clone`.
impl<S: Compiled> Clone for Snapshot<S> {
    fn clone(&self) -> Self {
        Self {
            rules: Arc::clone(&self.rules),
            sources: self.sources.clone(),
            observations: self.observations.clone(),
            local: self.local.clone(),
            remote: self.remote.clone(),
            by_address: self.by_address.clone(),
            exposed: self.exposed.clone(),
            ..*self
        }
    }
}
