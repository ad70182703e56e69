//! What the page shows of a node: its checks, and the instances that run on it.

use std::cmp::Reverse;
use std::sync::Arc;

use serde::Serialize;

use super::condition::Fitness;
use super::detail::Narrowing;
use super::needle::Needle;
use super::paged::{Offset, Paged};
use super::target::key_of_service;
use crate::catalog::{Address, Coverage, Instance, Node, ServiceId, Text, fold};
use crate::http::background::give_way;
use crate::http::unanswered::Unanswered;
use crate::http::views::{CheckView, NodeView};
use crate::key::{DEFAULT_NAMESPACE, Key, Scope, Subject};
use crate::lookup::reasons::reason;
use crate::lookup::{Datacenter, FoundNode, Gap, Outcome, Snapshot, View};

/// A node in the results of a search.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct NodeRow {
    name: Text,
    path: String,
    address: Option<Address>,
    /// Null for the local one.
    datacenter: Option<Text>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct NodeDetail {
    #[serde(flatten)]
    node: NodeView,
    /// Null if they could not be read.
    checks: Option<Vec<CheckView>>,
    /// The worst first. Null if they could not be read.
    instances: Option<Paged<InstanceRow>>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct InstanceRow {
    service: Text,
    path: String,
    #[serde(rename = "ID")]
    id: Text,
    address: Option<Address>,
    port: u16,
    tags: Vec<String>,
    fitness: Fitness,
    /// Under the service's name without tags. Both are null in a datacenter that is not mirrored.
    served: Option<bool>,
    reason: Option<String>,
    checks: Vec<CheckView>,
}

/// An instance on the node.
struct Hosted<'a> {
    instance: &'a Arc<Instance>,
    row: InstanceRow,
}

/// `datacenter` is `None` for the local one.
pub fn path_of_node(datacenter: Option<&str>, name: &str) -> String {
    let subject = Subject::Node(fold(name).to_string().into());
    Key { scope: Scope::new(datacenter, DEFAULT_NAMESPACE), subject }.to_string()
}

/// The mirrored nodes whose name or address matches, the closest first. An empty search lists none.
pub fn search(snapshot: &Snapshot, needle: &Needle) -> Paged<NodeRow> {
    let mut matches = Vec::new();
    for datacenter in snapshot.datacenters().filter(|_| !matches!(needle, Needle::Anything)) {
        let remote = datacenter.name.as_ref().filter(|_| !datacenter.is_local);
        for node in datacenter.nodes.names().filter_map(|name| datacenter.nodes.get(name)) {
            give_way();
            let closeness = needle.closeness(&node.name);
            if closeness.is_some() || needle.is_in_address_of(node) {
                matches.push(((closeness.is_none(), closeness), remote, node));
            }
        }
    }
    matches.sort_unstable_by_key(|&(rank, remote, node)| (rank, &node.name, remote));
    Offset::default().page(matches, |(_, remote, node)| NodeRow {
        name: node.name.clone(),
        path: path_of_node(remote.map(Text::as_str), &node.name),
        address: node.address.clone(),
        datacenter: remote.cloned(),
    })
}

pub fn detail(view: View<'_>, found: &FoundNode<'_>, narrowing: &Narrowing) -> Result<NodeDetail, Unanswered> {
    let (datacenter, name) = (found.datacenter, &found.node.name);
    let hosted = match datacenter.coverage {
        Coverage::Mirrored => Some(mirrored(view.snapshot, datacenter, name)),
        Coverage::OnDemand => once_fetched(listed(view, datacenter, name))?,
    };
    // A mirror learns of a node's checks through its instances, so without any they are fetched.
    let checks = match hosted.as_deref().filter(|hosted| !hosted.is_empty()) {
        Some(hosted) => Some(checks_known_to(hosted)),
        None => once_fetched(fetched_checks(view, found))?,
    };
    Ok(NodeDetail::new(found.node, datacenter, checks, hosted, narrowing))
}

/// For a node that has no DNS name because no source lists it. `None` if nothing runs on it either.
pub fn detail_of_unlisted(view: View<'_>, scope: &Scope<'_>, name: &str, narrowing: &Narrowing) -> Option<NodeDetail> {
    let datacenter = view.snapshot.datacenter(scope.datacenter())?;
    let hosted = mirrored(view.snapshot, datacenter, name);
    let node = &hosted.first()?.instance.node;
    Some(NodeDetail::new(node, datacenter, Some(checks_known_to(&hosted)), Some(hosted), narrowing))
}

/// Each source has its own version of the node, and they may disagree. The worst state of each check counts.
fn checks_known_to(hosted: &[Hosted<'_>]) -> Vec<CheckView> {
    let versions = hosted.iter().map(|one| &*one.instance.node);
    let mut checks: Vec<_> = versions.flat_map(|node| node.checks.iter().map(move |check| (node, check))).collect();
    checks.sort_by_key(|(_, check)| (&check.id, Reverse(check.status)));
    checks.dedup_by_key(|(_, check)| &check.id);
    checks.into_iter().map(|(node, check)| CheckView::new(node, check)).collect()
}

/// `None` if keyway cannot tell.
fn once_fetched<T>(outcome: Outcome<'_, T>) -> Result<Option<T>, Unanswered> {
    match outcome {
        Err(Gap::NeedsFetch(demands)) => Err(Unanswered::Needs(demands)),
        outcome => Ok(outcome.ok()),
    }
}

fn mirrored<'a>(snapshot: &Snapshot, datacenter: &'a Datacenter, node: &str) -> Vec<Hosted<'a>> {
    let is_here = |instance: &Instance| {
        give_way();
        instance.node.name.eq_ignore_ascii_case(node)
    };
    let services = datacenter.namespaces().flat_map(|namespace| datacenter.services(namespace));
    let mut hosted = Vec::new();
    for judged in services.filter(|judged| judged.endpoints.iter().any(|endpoint| is_here(&endpoint.instance))) {
        for (endpoint, verdict) in judged.verdicts().into_iter().filter(|(endpoint, _)| is_here(&endpoint.instance)) {
            let row = InstanceRow {
                address: endpoint.address(),
                port: endpoint.port,
                fitness: Fitness::of(endpoint, &verdict),
                served: Some(verdict.is_served()),
                reason: Some(reason(endpoint, &verdict, judged.policy.health)),
                ..InstanceRow::new(snapshot, &judged.service.id, &endpoint.instance)
            };
            hosted.push(Hosted { instance: &endpoint.instance, row });
        }
    }
    hosted
}

fn listed<'a>(view: View<'a>, datacenter: &Datacenter, node: &str) -> Outcome<'a, Vec<Hosted<'a>>> {
    let inventory = view.inventory(&Scope::new(datacenter.name.as_deref(), DEFAULT_NAMESPACE))?;
    let instances = inventory.instances().inspect(|_| give_way()).map(|stocked| stocked.instance);
    let hosted = instances.filter(|instance| instance.node.name.eq_ignore_ascii_case(node)).map(|instance| {
        let id = ServiceId::new(datacenter.name.as_deref(), DEFAULT_NAMESPACE, &instance.service);
        Hosted { instance, row: InstanceRow::new(view.snapshot, &id, instance) }
    });
    Ok(hosted.collect())
}

fn fetched_checks<'a>(view: View<'a>, found: &FoundNode<'_>) -> Outcome<'a, Vec<CheckView>> {
    let inventory = view.inventory(&Scope::new(found.datacenter.name.as_deref(), DEFAULT_NAMESPACE))?;
    let checked = inventory.checked_nodes()?;
    let node = checked.iter().map(|placed| placed.item).find(|node| node.name == found.node.name);
    Ok(CheckView::of_node(node.unwrap_or(found.node)).collect())
}

impl NodeDetail {
    fn new(
        node: &Node,
        datacenter: &Datacenter,
        checks: Option<Vec<CheckView>>,
        hosted: Option<Vec<Hosted<'_>>>,
        Narrowing { needle, offset }: &Narrowing,
    ) -> Self {
        let page = |hosted: Vec<Hosted<'_>>| {
            let mut rows: Vec<_> = hosted.into_iter().map(|hosted| hosted.row).collect();
            rows.retain(|row| needle.is_in(&row.service) || needle.is_in(&row.id));
            rows.sort_by(|a, b| (a.fitness, &a.path, &a.id).cmp(&(b.fitness, &b.path, &b.id)));
            offset.page(rows, |row| row)
        };
        Self { node: NodeView::new(node, datacenter.name.as_deref()), checks, instances: hosted.map(page) }
    }
}

impl InstanceRow {
    /// As its registry has it, with no policy applied.
    fn new(snapshot: &Snapshot, service: &ServiceId, instance: &Instance) -> Self {
        Self {
            service: Text::clone(&instance.service),
            path: key_of_service(snapshot, service).to_string(),
            id: instance.id.clone(),
            address: instance.plain_address().cloned(),
            port: instance.port,
            tags: instance.tags.iter().map(|tag| tag.to_string()).collect(),
            fitness: Fitness::of_status(instance.status()),
            served: None,
            reason: None,
            checks: instance.checks.iter().map(|check| CheckView::own(instance, check)).collect(),
        }
    }
}
