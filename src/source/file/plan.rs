//! All documents as one catalog, short of the results of its checks.

use std::collections::BTreeMap;
use std::sync::Arc;

use compact_str::format_compact;
use foldhash::{HashMap, HashSet};

use super::check::{Definition, Probe, Target};
use super::document::{Document, Service};
use super::probe::Results;
use crate::catalog::{Address, Check, Instance, Node, Registration, ServiceId, Text, fold};
use crate::source::Host;

#[derive(Default)]
pub struct Plan {
    pub services: HashMap<ServiceId, Vec<Planned>>,
    pub nodes: BTreeMap<Option<Text>, Arc<[Arc<Node>]>>,
}

pub struct Planned {
    instance: Arc<Instance>,
    checks: Vec<PlannedCheck>,
}

struct PlannedCheck {
    id: Text,
    name: Text,
    probe: Arc<Probe>,
}

/// The datacenter, and the node's lower-cased name.
type NodeKey = (Option<Text>, Text);

impl Plan {
    pub fn new(documents: &[&Document], host: &Host) -> Self {
        let services = || documents.iter().flat_map(|document| &document.services);
        let node_key = |service: &Service| (service.id.datacenter.clone(), fold(node_name(service, host)));
        let nodes = nodes(services().map(|service| (node_key(service), service)), host);
        let mut outside: HashMap<&str, Vec<&Definition>> = HashMap::default();
        for check in documents.iter().flat_map(|document| &document.checks) {
            outside.entry(&check.service_id).or_default().push(check);
        }

        let mut plan = Self::default();
        let mut repeats: HashMap<(NodeKey, &ServiceId, &Text), usize> = HashMap::default();
        for service in services() {
            let key = node_key(service);
            let mut instance = service.instance.clone();
            instance.node = nodes.get(&key).cloned().unwrap_or_default();
            instance.address = instance.address.or_else(|| instance.node.address.clone());
            let id = service.instance_id();
            // Consul would keep only the last of one ID, but whoever lists three wants three.
            instance.id = match *repeats.entry((key, &service.id, id)).and_modify(|count| *count += 1).or_insert(1) {
                1 => id.clone(),
                count => format_compact!("{id}-{count}"),
            };
            let is_here = instance.node.name.eq_ignore_ascii_case(&host.node);
            let others =
                [Some(id.as_str()), is_here.then_some("")].into_iter().flatten().filter_map(|id| outside.get(id));
            let checks: Vec<_> = service.checks.iter().chain(others.flatten().copied()).collect();
            plan.services.entry(service.id.clone()).or_default().push(Planned::new(instance, service, &checks));
        }

        let mut lists: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for ((datacenter, _), node) in nodes {
            lists.entry(datacenter).or_default().push(node);
        }
        plan.nodes = lists.into_iter().map(|(datacenter, nodes)| (datacenter, nodes.into())).collect();
        plan
    }

    pub fn probes(&self) -> HashSet<Arc<Probe>> {
        self.services
            .values()
            .flatten()
            .flat_map(|planned| &planned.checks)
            .map(|check| Arc::clone(&check.probe))
            .collect()
    }
}

fn node_name<'a>(service: &'a Service, host: &'a Host) -> &'a Text {
    if service.node.is_empty() { &host.node } else { &service.node }
}

/// A node's address is that of its first service that has one, unless it is this host.
fn nodes<'a>(services: impl Iterator<Item = (NodeKey, &'a Service)>, host: &Host) -> BTreeMap<NodeKey, Arc<Node>> {
    let mut nodes: BTreeMap<NodeKey, Node> = BTreeMap::new();
    for (key, service) in services {
        let name = node_name(service, host);
        let node = nodes.entry(key).or_insert_with(|| Node { name: name.clone(), ..Node::default() });
        if node.address.is_none() && !name.eq_ignore_ascii_case(&host.node) {
            node.address = service.instance.address.clone();
        }
    }
    let placed = |node: Node| Arc::new(Node { address: node.address.or(Some(Address::Ip(host.ip))), ..node });
    nodes.into_iter().map(|(key, node)| (key, placed(node))).collect()
}

impl Planned {
    fn new(mut instance: Instance, service: &Service, definitions: &[&Definition]) -> Self {
        let default_id = format_compact!("service:{}", instance.id);
        if let Some(status) = service.status {
            instance.checks =
                [Check::new(&default_id, "fixed status", status, "set by `status` in the catalog")].into();
            return Self { instance: Arc::new(instance), checks: Vec::new() };
        }
        let checks = definitions.iter().zip(1..).filter_map(|(definition, number)| {
            let probe = definition.probe.clone()?;
            let id = match (definition.id.is_empty(), definitions.len()) {
                (false, _) => definition.id.clone(),
                (true, 1) => default_id.clone(),
                (true, _) => format_compact!("{default_id}:{number}"),
            };
            let kind = if matches!(probe.target, Target::Tcp(..)) { "tcp" } else { "http" };
            let name = if definition.name.is_empty() { kind.into() } else { definition.name.clone() };
            Some(PlannedCheck { id, name, probe })
        });
        let checks: Vec<_> = checks.collect();
        instance.unchecked = checks.is_empty() && !definitions.is_empty();
        Self { instance: Arc::new(instance), checks }
    }

    fn with(&self, results: &Results) -> Option<Arc<Instance>> {
        if self.checks.is_empty() {
            return Some(Arc::clone(&self.instance));
        }
        let checks = self.checks.iter().map(|check| {
            let result = results.get(&check.probe)?;
            Some(Check::new(&check.id, &check.name, result.status, &result.output))
        });
        Some(Arc::new(Instance { checks: checks.collect::<Option<_>>()?, ..Instance::clone(&self.instance) }))
    }
}

/// `None` until every check of the service has a result.
pub fn registration(instances: &[Planned], results: &Results) -> Option<Arc<Registration>> {
    let instances: Option<Vec<_>> = instances.iter().map(|planned| planned.with(results)).collect();
    Some(Arc::new(instances?.into()))
}
