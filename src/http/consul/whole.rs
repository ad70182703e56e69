//! What the reads that go through a whole datacenter share: getting its inventory, and finding nodes in it.

use std::hash::Hash;
use std::sync::Arc;

use axum::http::HeaderMap;
use axum::response::Response;
use foldhash::HashMap;

use super::contact::{add_contact, add_translation};
use super::request::{ApiRequest, unanswered};
use crate::catalog::{Demand, Node, Wanted, fold};
use crate::directory::OwnedView;
use crate::http::background::give_way;
use crate::http::failure::Failure;
use crate::http::replies::{Document, Resource};
use crate::http::unanswered::Unanswered;
use crate::key::{Key, Kind, Subject};
use crate::lookup::{Inventory, Placed, Snapshot, Stocked};

pub type PlacedNode<'a> = Placed<'a, &'a Arc<Node>>;

pub trait WholeRead: Hash + Send + Sync + 'static {
    const SHOWS_NODE_CHECKS: bool = false;

    fn document(&self, inventory: &Inventory<'_>, snapshot: &Snapshot) -> Result<Document, Unanswered>;
}

#[derive(Hash)]
struct Whole<R> {
    /// The datacenter's folder of services.
    key: Key<'static>,
    read: R,
}

pub async fn answer_whole(request: &ApiRequest, read: impl WholeRead) -> Result<Response, Failure> {
    request
        .answer(Whole { key: Key { scope: request.scope.clone(), subject: Subject::Folder(Kind::SERVICE) }, read })
        .await
}

impl<R: WholeRead> Resource for Whole<R> {
    fn key(&self) -> Option<&Key<'static>> {
        None
    }

    fn listings(&self, owned: &OwnedView) -> Vec<Demand> {
        let wanted = [Wanted::Listing].into_iter().chain(R::SHOWS_NODE_CHECKS.then_some(Wanted::NodeChecks));
        wanted.flat_map(|wanted| owned.view().demands_for(&self.key.scope, wanted)).collect()
    }

    fn add_headers(&self, owned: &OwnedView, headers: &mut HeaderMap) {
        let certainty = match owned.view().inventory(&self.key.scope) {
            Ok(inventory) if R::SHOWS_NODE_CHECKS => inventory.certainty_of_checks(),
            Ok(inventory) => inventory.certainty,
            Err(_) => owned.view().certainty(None),
        };
        add_contact(headers, certainty.age());
        add_translation(headers, owned);
    }

    fn document(&self, owned: &OwnedView) -> Result<Document, Unanswered> {
        let inventory = owned.view().inventory(&self.key.scope).map_err(unanswered(&self.key))?;
        self.read.document(&inventory, &owned.snapshot)
    }
}

/// The instances that a service's name gives without a tag. A client that met another one here
/// would look it up by that name, and not find it.
pub fn instances<'a>(inventory: &Inventory<'a>) -> impl Iterator<Item = Stocked<'a>> {
    inventory.instances().inspect(|_| give_way()).filter(|one| !one.instance.by_tag_only)
}

/// Sorted by ID.
pub fn instances_on<'a>(inventory: &Inventory<'a>, node: PlacedNode<'_>) -> Vec<Stocked<'a>> {
    let is_on_it = |one: &Stocked<'_>| {
        one.instance.node.name.eq_ignore_ascii_case(&node.item.name) && one.datacenter.name == node.datacenter.name
    };
    let mut found: Vec<_> = instances(inventory).filter(is_on_it).collect();
    found.sort_by_key(|one| (&one.instance.id, one.instance.service.as_str()));
    found
}

/// Each once, sorted by name.
pub fn nodes<'a>(inventory: &Inventory<'a>) -> Vec<PlacedNode<'a>> {
    let mut by_name = HashMap::default();
    for node in mentioned_nodes(inventory) {
        by_name.entry((fold(&node.item.name), &node.datacenter.name)).or_insert(node);
    }
    let mut nodes: Vec<_> = by_name.into_iter().collect();
    nodes.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
    nodes.into_iter().map(|(_, node)| node).collect()
}

/// By its lower-cased name, else by a start of its ID that no other has, as in Consul.
pub fn find_node<'a>(inventory: &Inventory<'a>, name: &str) -> Option<PlacedNode<'a>> {
    let named = mentioned_nodes(inventory).find(|node| node.item.name.eq_ignore_ascii_case(name));
    named.or_else(|| {
        let mut with_id = inventory.listed_nodes().filter(|node| name.len() >= 2 && node.item.id.starts_with(name));
        with_id.next().filter(|_| with_id.next().is_none())
    })
}

/// The listed ones, whose version counts, and then each instance's.
fn mentioned_nodes<'a>(inventory: &Inventory<'a>) -> impl Iterator<Item = PlacedNode<'a>> {
    let hosting = instances(inventory).map(|one| Placed { datacenter: one.datacenter, item: &one.instance.node });
    inventory.listed_nodes().inspect(|_| give_way()).chain(hosting).filter(|node| !node.item.name.is_empty())
}
