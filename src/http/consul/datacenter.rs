//! The reads that list a datacenter's services and nodes, or the datacenters themselves.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use axum::http::HeaderMap;
use foldhash::HashSet;

use super::contact::{add_contact, lag};
use super::entries::{CatalogRow, NodeRow, ServiceRow, Shape, Site, array, registration_digest};
use super::narrowing::Narrowing;
use super::request::ApiRequest;
use super::whole::{WholeRead, find_node, instances_on, nodes};
use crate::catalog::{Text, fold};
use crate::directory::OwnedView;
use crate::http::background::give_way;
use crate::http::failure::Failure;
use crate::http::replies::{Document, Fragment, Resource, to_json};
use crate::http::unanswered::Unanswered;
use crate::key::{Key, Scope, Subject};
use crate::lookup::{Asker, Inventory, Snapshot};

#[derive(Hash)]
pub struct Services(Narrowing);

#[derive(Hash)]
pub struct Nodes(Narrowing);

#[derive(Hash)]
pub struct NodeServices {
    name: Text,
    layout: Layout,
    narrowing: Narrowing,
}

/// How a node's instances are given.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Layout {
    Map,
    List,
}

#[derive(Hash)]
pub struct Datacenters;

impl Services {
    pub fn new(request: &ApiRequest) -> Result<Self, Failure> {
        Ok(Self(Narrowing::of::<CatalogRow>(request)?))
    }
}

impl WholeRead for Services {
    fn document(&self, inventory: &Inventory<'_>, snapshot: &Snapshot) -> Result<Document, Unanswered> {
        let rows = inventory.instances().map(|one| CatalogRow {
            site: Site::new(snapshot, one.datacenter.name.as_deref()),
            instance: Arc::clone(one.instance),
        });
        let rows = self.0.apply(rows, snapshot)?;
        if rows.is_empty() {
            inventory.confirm_nothing().map_err(Failure::cannot_tell)?;
        }
        let mut tags_by_name: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
        // Clients wait on this list to learn of any registration, though it shows names and tags only.
        let mut registrations = 0_u64;
        for CatalogRow { instance, .. } in &rows {
            give_way();
            tags_by_name.entry(&instance.service).or_default().extend(instance.tags.iter().map(Text::as_str));
            registrations = registrations.wrapping_add(registration_digest(instance));
        }
        Ok(Document::new([Fragment::json(&tags_by_name), Fragment::Fixed("\n"), Fragment::Unshown(registrations)]))
    }
}

impl Nodes {
    pub fn new(request: &ApiRequest) -> Result<Self, Failure> {
        Ok(Self(Narrowing::of::<NodeRow>(request)?))
    }
}

impl WholeRead for Nodes {
    fn document(&self, inventory: &Inventory<'_>, snapshot: &Snapshot) -> Result<Document, Unanswered> {
        let rows = self.0.apply(nodes(inventory).into_iter().map(|node| NodeRow::new(snapshot, node)), snapshot)?;
        if rows.is_empty() {
            inventory.confirm_nothing().map_err(Failure::cannot_tell)?;
        }
        Ok(array(rows))
    }
}

impl NodeServices {
    pub fn new(request: &ApiRequest, name: &str, layout: Layout) -> Result<Self, Failure> {
        Ok(Self { name: fold(name), layout, narrowing: Narrowing::of_filter::<ServiceRow>(request)? })
    }
}

impl WholeRead for NodeServices {
    fn document(&self, inventory: &Inventory<'_>, snapshot: &Snapshot) -> Result<Document, Unanswered> {
        let Some(node) = find_node(inventory, &self.name) else {
            inventory.confirm_nothing().map_err(Failure::cannot_tell)?;
            let nothing = if self.layout == Layout::Map { "null" } else { r#"{"Node":null,"Services":null}"# };
            return Ok(Document::line(Fragment::Fixed(nothing)));
        };
        let (instances, node) = (instances_on(inventory, node), NodeRow::new(snapshot, node));
        let rows =
            instances.iter().map(|one| ServiceRow { site: node.site.clone(), instance: Arc::clone(one.instance) });
        let rows = self.narrowing.apply(rows, snapshot)?;
        if rows.is_empty() {
            inventory.confirm_nothing().map_err(Failure::cannot_tell)?;
        }
        let open = |services| vec![Fragment::Fixed(r#"{"Node":"#), node.into_fragment(), Fragment::Fixed(services)];
        Ok(match self.layout {
            Layout::List => {
                Document::list(open(r#","Services":["#), rows.into_iter().map(|row| [row.into_fragment()]), "]}\n")
            }
            Layout::Map => Document::list(open(r#","Services":{"#), keyed_by_id(rows), "}}\n"),
        })
    }
}

/// Outside Consul, two services can give one ID to instances on a node. The later one's key then has its
/// service in front.
fn keyed_by_id(rows: Vec<ServiceRow>) -> impl Iterator<Item = [Fragment; 2]> {
    let mut taken = HashSet::default();
    rows.into_iter().map(move |row| {
        let (service, id) = (&row.instance.service, &row.instance.id);
        let key = if taken.insert(id.clone()) { to_json(id) } else { to_json(&format!("{service}:{id}")) };
        [Fragment::Text(key + ":"), row.into_fragment()]
    })
}

impl Resource for Datacenters {
    fn key(&self) -> Option<&Key<'static>> {
        None
    }

    fn add_headers(&self, owned: &OwnedView, headers: &mut HeaderMap) {
        add_contact(headers, lag(owned, None));
    }

    fn document(&self, owned: &OwnedView) -> Result<Document, Unanswered> {
        let key = Key { scope: Scope::default(), subject: Subject::Datacenters(None) };
        // For its verdict on whether the list is whole.
        let view = owned.view();
        view.lookup(&key, Asker::default())
            .and_then(|hit| view.children(&key, &hit))
            .map_err(Unanswered::about(&key))?;
        let names: Vec<_> = owned.snapshot.datacenters().filter_map(|datacenter| datacenter.name.as_ref()).collect();
        Ok(Document::line(Fragment::json(&names)))
    }
}
