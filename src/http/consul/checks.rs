//! The reads of checks across services: those of one node, and those in one state.

use std::cmp::Reverse;
use std::hash::BuildHasher;
use std::sync::Arc;

use compact_str::format_compact;
use foldhash::HashSet;

use super::entries::{CheckRow, Shape, array, registration_digest};
use super::narrowing::Narrowing;
use super::request::ApiRequest;
use super::whole::{PlacedNode, WholeRead, find_node, instances, instances_on};
use crate::catalog::{Check, Status, Text, fold};
use crate::http::background::give_way;
use crate::http::failure::Failure;
use crate::http::parameters::invalid;
use crate::http::replies::{Document, Fragment};
use crate::http::unanswered::Unanswered;
use crate::lookup::{Gap, Inventory, Snapshot, Stocked};

#[derive(Hash)]
pub struct NodeChecks {
    name: Text,
    narrowing: Narrowing,
}

#[derive(Hash)]
pub struct StateChecks {
    /// `None` for any.
    status: Option<Status>,
    narrowing: Narrowing,
}

impl NodeChecks {
    pub fn new(request: &ApiRequest, name: &str) -> Result<Self, Failure> {
        Ok(Self { name: fold(name), narrowing: Narrowing::of_filter::<CheckRow>(request)? })
    }
}

impl WholeRead for NodeChecks {
    const SHOWS_NODE_CHECKS: bool = true;

    fn document(&self, inventory: &Inventory<'_>, snapshot: &Snapshot) -> Result<Document, Unanswered> {
        let mut rows = Vec::new();
        if let Some(node) = find_node(inventory, &self.name) {
            let instances = instances_on(inventory, node);
            rows = checks_of(&instances);
            if !instances.iter().any(is_in_consul) {
                // Without its checks, a dead node would pass for a healthy one.
                rows.extend(idle_checks(inventory, [node]).map_err(|gap| match gap {
                    Gap::CannotTell(doubt) => Failure::cannot_tell(doubt),
                    _ => Failure::cannot_tell("the node's checks have not been fetched yet"),
                })?);
            }
        }
        let rows = self.narrowing.apply(in_order(rows), snapshot)?;
        if rows.is_empty() {
            inventory.confirm_nothing().map_err(Failure::cannot_tell)?;
        }
        Ok(array(rows))
    }
}

impl StateChecks {
    pub fn new(request: &ApiRequest, state: &str) -> Result<Self, Failure> {
        let status = match state {
            "any" => None,
            "passing" => Some(Status::Passing),
            "warning" => Some(Status::Warning),
            "critical" => Some(Status::Critical),
            _ => return Err(invalid("state", state, "any, passing, warning or critical")),
        };
        Ok(Self { status, narrowing: Narrowing::of::<CheckRow>(request)? })
    }
}

impl WholeRead for StateChecks {
    const SHOWS_NODE_CHECKS: bool = true;

    fn document(&self, inventory: &Inventory<'_>, snapshot: &Snapshot) -> Result<Document, Unanswered> {
        let instances: Vec<_> = instances(inventory).collect();
        let mut rows = checks_of(&instances);
        rows.extend(instances.iter().filter_map(stand_in));
        // Load balancers read this list, and an outage must not take it from them over nodes that
        // serve nothing. The reply is marked as stale.
        rows.extend(idle_checks(inventory, idle_nodes(inventory, &instances)).unwrap_or_default());

        let in_state =
            in_order(rows).into_iter().filter(|row| self.status.is_none_or(|status| row.check.status == status));
        let rows = self.narrowing.apply(in_state, snapshot)?;
        if rows.is_empty() {
            inventory.confirm_nothing().map_err(Failure::cannot_tell)?;
        }
        // Traefik and APISIX learn of a new port or address only from a change to the whole list.
        let is_whole = self.status.is_none() && self.narrowing.keeps_all();
        let unshown = Fragment::Unshown(if is_whole { places_digest(&instances) } else { 0 });
        Ok(Document::list(
            vec![unshown, Fragment::Fixed("[")],
            rows.into_iter().map(|row| [row.into_fragment()]),
            "]\n",
        ))
    }
}

/// Their own checks and their nodes', in no order.
fn checks_of(instances: &[Stocked<'_>]) -> Vec<CheckRow> {
    let (mut rows, mut seen) = (Vec::new(), HashSet::default());
    for Stocked { instance, .. } in instances {
        give_way();
        rows.extend(CheckRow::of_instance(instance));
        if seen.insert(Arc::as_ptr(&instance.node)) {
            rows.extend(CheckRow::of_node(&instance.node, &instance.node.checks));
        }
    }
    rows
}

/// In a service that other registries have too, only the agent's check tells Consul's instances apart.
fn is_in_consul(Stocked { instance, is_consuls, .. }: &Stocked<'_>) -> bool {
    *is_consuls || instance.node.checks.iter().any(Check::is_agent)
}

/// A passing check for an instance of another registry that has none. Fabio routes only to
/// instances that it finds in this list, and Traefik sees a change only if the list differs.
fn stand_in(stocked: &Stocked<'_>) -> Option<CheckRow> {
    let instance = stocked.instance;
    let is_needed = instance.checks.is_empty() && !is_in_consul(stocked);
    is_needed.then(|| {
        let id = format_compact!("keyway:registered:{}:{}", instance.service, instance.id);
        let check = Check::new(&id, "Registered", Status::Passing, "");
        CheckRow { node: Arc::clone(&instance.node), instance: Some(Arc::clone(instance)), check }
    })
}

/// The listed nodes on which Consul has no instance, so that no instance brings their checks.
fn idle_nodes<'a>(inventory: &Inventory<'a>, instances: &[Stocked<'a>]) -> impl Iterator<Item = PlacedNode<'a>> {
    let of_consul = instances.iter().inspect(|_| give_way()).filter(|one| is_in_consul(one));
    let hosting: HashSet<_> = of_consul.map(|one| (&one.datacenter.name, fold(&one.instance.node.name))).collect();
    inventory.listed_nodes().filter(move |node| !hosting.contains(&(&node.datacenter.name, fold(&node.item.name))))
}

fn idle_checks<'a>(
    inventory: &Inventory<'a>,
    nodes: impl IntoIterator<Item = PlacedNode<'a>>,
) -> Result<Vec<CheckRow>, Gap<'a>> {
    let id = |node: &PlacedNode<'a>| (&node.datacenter.name, fold(&node.item.name));
    let checked: foldhash::HashMap<_, _> =
        inventory.checked_nodes()?.iter().map(|node| (id(node), node.item)).collect();
    let rows =
        nodes.into_iter().filter_map(|node| Some(CheckRow::of_node(node.item, &checked.get(&id(&node))?.checks)));
    Ok(rows.flatten().collect())
}

/// By node and ID. Services hear of their node's checks one after another, and until they agree the
/// worst state counts.
fn in_order(mut rows: Vec<CheckRow>) -> Vec<CheckRow> {
    fn identity(row: &CheckRow) -> (&str, &str, Option<(&str, &str)>) {
        (
            &row.node.name,
            &row.check.id,
            row.instance.as_ref().map(|instance| (instance.service.as_str(), &*instance.id)),
        )
    }
    rows.sort_unstable_by(|a, b| {
        give_way();
        (identity(a), Reverse(a.check.status), &*a.check.output).cmp(&(
            identity(b),
            Reverse(b.check.status),
            &*b.check.output,
        ))
    });
    rows.dedup_by(|later, first| identity(later) == identity(first));
    rows
}

fn places_digest(instances: &[Stocked<'_>]) -> u64 {
    let digest = |Stocked { instance, .. }: &Stocked<'_>| {
        give_way();
        foldhash::quality::FixedState::default().hash_one((registration_digest(instance), &instance.node.address))
    };
    instances.iter().map(digest).fold(0, u64::wrapping_add)
}
