//! The whole catalog at one moment. Snapshots share everything that did not change between them.

use std::net::IpAddr;
use std::sync::Arc;

use super::nodes::Nodes;
use super::{Compiled, Coverage, Map, Service, ServiceId, Source, SourceId, SourceSet, Supplies, Text};
use crate::key::DEFAULT_NAMESPACE;

pub struct Snapshot<S: Compiled> {
    pub index: u64,
    /// When something last went away, or a datacenter or node changed: the index of everything
    /// that has none of its own.
    pub structure_index: u64,
    pub rules: Arc<S::Rules>,
    pub sources: Vec<Source>,
    pub stale: SourceSet,
    /// Sources with nothing to serve. While there is one, a miss proves nothing.
    pub unavailable: SourceSet,
    /// The source that fetches names on demand, and how much it can fetch.
    pub supplier: (SourceId, Supplies),
    /// The sources that speak for Kubernetes.
    pub cluster_sources: SourceSet,
    pub local: Datacenter<S>,
    /// Sorted by name.
    pub remote: Vec<Datacenter<S>>,
    /// For PTR records. An entry without a service never exists; it is where a search starts.
    pub(super) by_address: imbl::OrdSet<(IpAddr, Option<Arc<ServiceId>>)>,
}

pub struct Datacenter<S> {
    /// `None` only for the local one, until a source names it.
    pub name: Option<Text>,
    pub coverage: Coverage,
    pub nodes: Nodes,
    /// Kept apart from the others, which saves most queries a hash.
    default_namespace: Map<Text, Arc<S>>,
    other_namespaces: Map<Text, Map<Text, Arc<S>>>,
}

impl<S: Compiled> Snapshot<S> {
    pub(super) fn empty() -> Self {
        Self {
            index: 0,
            structure_index: 0,
            rules: Arc::default(),
            sources: Vec::new(),
            stale: SourceSet::default(),
            unavailable: SourceSet::default(),
            supplier: Default::default(),
            cluster_sources: SourceSet::default(),
            local: Datacenter::new(None),
            remote: Vec::new(),
            by_address: imbl::OrdSet::new(),
        }
    }

    /// Whether every required source has data to serve.
    pub fn is_ready(&self) -> bool {
        self.sources.iter().all(|source| !source.spec.required || source.served().is_some())
    }

    /// Whether some or all of a required source's data is missing.
    pub fn lacks_required(&self) -> bool {
        self.sources_in(self.unavailable).any(|source| source.spec.required)
    }

    pub fn source(&self, id: SourceId) -> Option<&Source> {
        self.sources.get(id.position())
    }

    pub fn sources_in(&self, set: SourceSet) -> impl Iterator<Item = &Source> {
        let sources = SourceId::all().zip(&self.sources);
        sources.filter(move |(id, _)| set.intersects((*id).into())).map(|(_, source)| source)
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

    /// The local one first.
    pub fn datacenters(&self) -> impl Iterator<Item = &Datacenter<S>> {
        std::iter::once(&self.local).chain(&self.remote)
    }

    pub fn service(&self, id: &ServiceId) -> Option<&Arc<S>> {
        self.datacenter(id.datacenter.as_deref())?.service(&id.namespace, &id.name)
    }

    /// Whether a source that is past `max_stale` knew this service.
    pub fn is_withheld(&self, id: &ServiceId) -> bool {
        let unplaced = self.is_local(id.datacenter.as_deref()).then(|| ServiceId { datacenter: None, ..id.clone() });
        let mut expired = self.sources.iter().filter(|source| source.served().is_none()).flat_map(|one| &one.contents);
        expired.any(|held| unplaced.iter().chain([id]).any(|id| held.services.contains_key(id)))
    }

    /// In no order.
    pub fn services(&self) -> impl Iterator<Item = &Arc<S>> {
        self.datacenters().flat_map(|datacenter| datacenter.namespaces().flat_map(|name| datacenter.services(name)))
    }

    /// The first local service, by namespace and name, that has this address as its own.
    pub fn service_at(&self, ip: IpAddr) -> Option<&Arc<S>> {
        let (_, id) = self.by_address.get_next(&(ip, None)).filter(|(found, _)| *found == ip)?;
        self.service(id.as_ref()?)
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
            self.remote.insert(position, Datacenter::new(name.map(Text::from)));
            position
        });
        &mut self.remote[position]
    }

    pub(super) fn replace(&mut self, id: &ServiceId, new: Option<Arc<S>>) {
        let datacenter = self.datacenter_mut(id.datacenter.as_deref());
        let old = datacenter.replace(id, new.clone());
        let (old, new) = (old.as_deref().map(S::service), new.as_deref().map(S::service));
        datacenter.nodes.rehost(old, new);
        if self.is_local(id.datacenter.as_deref()) {
            let (before, after) = (own_addresses(old), own_addresses(new));
            for gone in before.iter().filter(|ip| after.binary_search(ip).is_err()) {
                self.by_address.remove(&(*gone, old.map(|old| Arc::clone(&old.id))));
            }
            for added in after.iter().filter(|ip| before.binary_search(ip).is_err()) {
                self.by_address.insert((*added, new.map(|new| Arc::clone(&new.id))));
            }
        }
    }
}

/// Sorted.
fn own_addresses(service: Option<&Service>) -> Vec<IpAddr> {
    let Some(service) = service else { return Vec::new() };
    // In Kubernetes a pod behind a cluster IP has no PTR record, and must not hide a headless one.
    let mut ips: Vec<IpAddr> = match &service.cluster {
        Some(cluster) => cluster.ips().collect(),
        None => service.members.iter().filter_map(|member| member.instance.address.as_ref()?.ip()).collect(),
    };
    ips.sort_unstable();
    ips
}

impl<S> Datacenter<S> {
    pub(super) fn new(name: Option<Text>) -> Self {
        Self {
            name,
            coverage: Coverage::Mirrored,
            nodes: Nodes::default(),
            default_namespace: Map::default(),
            other_namespaces: Map::default(),
        }
    }

    pub fn service(&self, namespace: &str, name: &str) -> Option<&Arc<S>> {
        self.namespace(namespace)?.get(name)
    }

    /// In no order.
    pub fn services<'a>(&'a self, namespace: &str) -> impl Iterator<Item = &'a Arc<S>> + use<'a, S> {
        self.namespace(namespace).into_iter().flat_map(Map::values)
    }

    /// The default one first, then those with services, in no order.
    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        std::iter::once(DEFAULT_NAMESPACE).chain(self.other_namespaces.keys().map(Text::as_str))
    }

    pub fn has_namespace(&self, namespace: &str) -> bool {
        self.namespace(namespace).is_some()
    }

    pub(super) fn has_services(&self) -> bool {
        !self.default_namespace.is_empty() || !self.other_namespaces.is_empty()
    }

    fn namespace(&self, namespace: &str) -> Option<&Map<Text, Arc<S>>> {
        match namespace {
            DEFAULT_NAMESPACE => Some(&self.default_namespace),
            other => self.other_namespaces.get(other),
        }
    }

    fn replace(&mut self, id: &ServiceId, new: Option<Arc<S>>) -> Option<Arc<S>> {
        let services = match id.namespace.as_str() {
            DEFAULT_NAMESPACE => &mut self.default_namespace,
            _ => self.other_namespaces.entry(id.namespace.clone()).or_default(),
        };
        let old = match new {
            Some(new) => services.insert(id.name.clone(), new),
            None => services.remove(&id.name),
        };
        if services.is_empty() {
            self.other_namespaces.remove(&id.namespace);
        }
        old
    }
}

// Derived clones would needlessly demand `S: Clone`.
impl<S: Compiled> Clone for Snapshot<S> {
    fn clone(&self) -> Self {
        Self {
            rules: Arc::clone(&self.rules),
            sources: self.sources.clone(),
            local: self.local.clone(),
            remote: self.remote.clone(),
            by_address: self.by_address.clone(),
            ..*self
        }
    }
}

impl<S> Clone for Datacenter<S> {
    fn clone(&self) -> Self {
        Self {
            name: self.name.clone(),
            coverage: self.coverage,
            nodes: self.nodes.clone(),
            default_namespace: self.default_namespace.clone(),
            other_namespaces: self.other_namespaces.clone(),
        }
    }
}
