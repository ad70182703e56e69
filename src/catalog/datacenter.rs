//! One datacenter in a snapshot: its services and nodes, and who answers for the rest.

use std::sync::Arc;

use smallvec::SmallVec;

use super::nodes::Nodes;
use super::{
    Compiled, Coverage, Map, Service, ServiceId, ServiceKind, Source, SourceId, Standing, Supplies, Text, fold,
};
use crate::key::DEFAULT_NAMESPACE;

pub struct Datacenter<S> {
    /// `None` only for the local one, until a source names it.
    pub name: Option<Text>,
    pub is_local: bool,
    pub coverage: Coverage,
    /// Whether a source that is an [authority](super::Topology::is_authority) mirrors it.
    pub has_authority: bool,
    /// Whether a source's own namespace or partition stands in for the one called `default`.
    pub has_other_default_namespace: bool,
    pub has_other_default_partition: bool,
    /// The sources that can fetch its names on demand, and how much each can fetch.
    pub suppliers: SmallVec<[(SourceId, Supplies); 2]>,
    pub nodes: Nodes,
    /// Kept apart from the others, which saves most queries a hash.
    default_namespace: Map<Text, Arc<S>>,
    other_namespaces: Map<Text, Map<Text, Arc<S>>>,
    /// From a service's name to the services that have mesh proxies for it.
    proxies: Map<Text, Vec<Arc<ServiceId>>>,
}

impl<S: Compiled> Datacenter<S> {
    pub(super) fn new(name: Option<Text>, is_local: bool) -> Self {
        Self {
            name,
            is_local,
            coverage: Coverage::Mirrored,
            has_authority: false,
            has_other_default_namespace: false,
            has_other_default_partition: false,
            suppliers: SmallVec::new(),
            nodes: Nodes::default(),
            default_namespace: Map::default(),
            other_namespaces: Map::default(),
            proxies: Map::default(),
        }
    }

    pub fn service(&self, namespace: &str, name: &str) -> Option<&Arc<S>> {
        self.namespace(namespace)?.get(name)
    }

    /// In no order.
    pub fn services<'a>(&'a self, namespace: &str) -> impl Iterator<Item = &'a Arc<S>> + use<'a, S> {
        self.namespace(namespace).into_iter().flat_map(Map::values)
    }

    /// The services that have a mesh proxy for this one.
    pub fn proxies_of(&self, namespace: &str, name: &str) -> impl Iterator<Item = &Arc<S>> {
        let ids = self.proxies.get(name).into_iter().flatten().filter(move |id| id.namespace == namespace);
        ids.filter_map(|id| self.service(&id.namespace, &id.name))
    }

    /// The default one first, then those with services, in no order.
    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        std::iter::once(DEFAULT_NAMESPACE).chain(self.other_namespaces.keys().map(Text::as_str))
    }

    pub fn has_namespace(&self, namespace: &str) -> bool {
        self.namespace(namespace).is_some()
    }

    /// The most that any source can fetch from it.
    pub fn supplies(&self) -> Supplies {
        self.suppliers.iter().map(|(_, supplies)| *supplies).max().unwrap_or_default()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.default_namespace.is_empty() && self.other_namespaces.is_empty() && self.nodes.is_empty()
    }

    fn namespace(&self, namespace: &str) -> Option<&Map<Text, Arc<S>>> {
        match namespace {
            DEFAULT_NAMESPACE => Some(&self.default_namespace),
            other => self.other_namespaces.get(other),
        }
    }

    /// Returns the service that was there.
    pub(super) fn replace(&mut self, id: &ServiceId, new: Option<Arc<S>>) -> Option<Arc<S>> {
        let services = match id.namespace.as_str() {
            DEFAULT_NAMESPACE => &mut self.default_namespace,
            _ => self.other_namespaces.entry(id.namespace.clone()).or_default(),
        };
        let old = match &new {
            Some(new) => services.insert(id.name.clone(), Arc::clone(new)),
            None => services.remove(&id.name),
        };
        if services.is_empty() {
            self.other_namespaces.remove(&id.namespace);
        }
        let (before, after) = (old.as_deref().map(S::service), new.as_deref().map(S::service));
        self.nodes.rehost(before, after);
        self.reindex_proxies(id, before, after);
        old
    }

    fn reindex_proxies(&mut self, id: &ServiceId, before: Option<&Service>, after: Option<&Service>) {
        for destination in before.into_iter().flat_map(destinations) {
            let mut ids = self.proxies.remove(&destination).unwrap_or_default();
            ids.retain(|known| **known != *id);
            if !ids.is_empty() {
                self.proxies.insert(destination, ids);
            }
        }
        let Some(service) = after else { return };
        for destination in destinations(service) {
            let ids = self.proxies.entry(destination).or_default();
            if let Err(position) = ids.binary_search(&service.id) {
                ids.insert(position, Arc::clone(&service.id));
            }
        }
    }

    /// Works out who answers for this datacenter. An authority that mirrors it beats one that only
    /// lists it. Another kind of registry does not, as its services are not the listed ones.
    pub(super) fn assign_sources(&mut self, sources: &[Source]) {
        let (mut mirrors, mut listers) = (SmallVec::<[_; 2]>::new(), SmallVec::<[_; 2]>::new());
        let (mut has_live_mirror, mut is_listed) = (false, false);
        (self.has_other_default_namespace, self.has_other_default_partition) = (false, false);
        for (id, source) in SourceId::all().zip(sources) {
            for part in source.parts().iter().filter(|part| part.standing.has_data()) {
                let topology = &part.contents.topology;
                let coverage = self.name.as_ref().and_then(|name| topology.coverage(name));
                is_listed |= coverage == Some(Coverage::OnDemand);
                self.has_other_default_namespace |= coverage.is_some() && topology.namespace.is_some();
                self.has_other_default_partition |= coverage.is_some() && topology.partition.is_some();
                match coverage.filter(|_| topology.is_authority()) {
                    Some(Coverage::Mirrored) => {
                        has_live_mirror |= part.standing == Standing::Live;
                        mirrors.push((id, topology.supplies));
                    }
                    Some(Coverage::OnDemand) => listers.push((id, topology.supplies)),
                    None => {}
                }
            }
        }
        self.has_authority = !mirrors.is_empty();
        self.coverage = if is_listed && !self.has_authority { Coverage::OnDemand } else { Coverage::Mirrored };

        self.suppliers = mirrors;
        if !has_live_mirror {
            self.suppliers.extend(listers);
        }
        if self.suppliers.is_empty() && self.is_local && self.name.is_some() {
            // The settings give the local datacenter a name that no source knows.
            self.suppliers.extend(first_supplier(sources));
        }
    }
}

fn first_supplier(sources: &[Source]) -> Option<(SourceId, Supplies)> {
    SourceId::all().zip(sources).find_map(|(id, source)| {
        let mut topologies = source.parts().iter().filter_map(|part| Some(&part.served()?.topology));
        topologies.find(|topology| topology.is_authority()).map(|topology| (id, topology.supplies))
    })
}

fn destinations(service: &Service) -> impl Iterator<Item = Text> {
    service.members.iter().filter_map(|member| match &member.instance.details.as_ref()?.kind {
        ServiceKind::ConnectProxy { destination } => Some(fold(destination)),
        _ => None,
    })
}

// A derived clone would needlessly demand `S: Clone`.
impl<S> Clone for Datacenter<S> {
    fn clone(&self) -> Self {
        Self {
            name: self.name.clone(),
            suppliers: self.suppliers.clone(),
            nodes: self.nodes.clone(),
            default_namespace: self.default_namespace.clone(),
            other_namespaces: self.other_namespaces.clone(),
            proxies: self.proxies.clone(),
            ..*self
        }
    }
}
