//! A snapshot's services and nodes with their digests: what a packed catalog is chosen and cut from.

use std::sync::Arc;

use super::encode::{accounts, part_name};
use crate::catalog::{NodeId, PartId, PartName, ServiceId};
use crate::feed::{Digest, Digester, Entry, Kept, Offer, Subset};
use crate::http::background::give_way;
use crate::lookup::{Judged, Snapshot};

/// A page ends after one entry in this many. The entry's name decides, so a change disturbs only its own page.
const USUAL_PAGE: usize = 64;
/// In instances or nodes. A page also ends once it has this many.
const FULL_PAGE: usize = 2000;

#[derive(Default)]
pub struct Manifest {
    /// That of its snapshot.
    pub index: u64,
    part_names: Vec<(PartId, PartName)>,
    /// Both are sorted by ID.
    nodes: Vec<(NodeId, Entry)>,
    services: Vec<Service>,
}

#[derive(Clone)]
struct Service {
    id: Arc<ServiceId>,
    /// At which it last changed.
    index: u64,
    instances: usize,
    entry: Entry,
}

/// Some of a catalog, compressed as one piece.
pub struct Page {
    /// Equal for pages whose lines are equal.
    pub digest: Digest,
    pub contents: PageContents,
}

pub enum PageContents {
    Nodes(Vec<NodeId>),
    Services(Vec<Arc<ServiceId>>),
}

impl Manifest {
    /// Digests only the services that have changed since `previous`.
    pub fn new(snapshot: &Snapshot, previous: &Self) -> Self {
        let part_names: Vec<_> = snapshot.parts().map(|(source, part)| (part.id, part_name(source, part))).collect();
        let known = if part_names == previous.part_names { &previous.services[..] } else { &[] };
        let mut digester = Digester::default();

        let describe = |judged: &Arc<Judged>| {
            give_way();
            let id = &judged.service.id;
            match known.binary_search_by(|known| known.id.cmp(id)).map(|position| &known[position]) {
                Ok(known) if known.index == judged.index => known.clone(),
                _ => {
                    let accounts = accounts(snapshot, judged);
                    let entry = digester.service(id, accounts.iter().map(|(part, registration)| (part, registration)));
                    Service { id: Arc::clone(id), index: judged.index, instances: judged.service.members.len(), entry }
                }
            }
        };
        let mut services: Vec<_> = snapshot.services().map(describe).collect();
        services.sort_unstable_by(|a, b| a.id.cmp(&b.id));

        let describe = |id: NodeId| {
            give_way();
            let (source, part, node) = snapshot.listed_node(&id)?;
            let entry = digester.listed_node(&id, &part_name(source, part), node);
            Some((id, entry))
        };
        let mut nodes: Vec<_> = snapshot.node_ids().filter_map(describe).collect();
        nodes.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        Self { index: snapshot.index, part_names, nodes, services }
    }

    /// What a follower may keep of that which it offers, and the pages that it needs besides.
    pub fn pages_for(&self, subset: &Subset, offer: Option<&Offer>) -> (Option<Kept>, Vec<Page>) {
        let services = || self.services.iter().filter(|service| subset.includes(&service.id.name));
        let node_entries = || self.nodes.iter().map(|(_, entry)| *entry);
        let kept = offer.map(|offer| offer.answer(node_entries().chain(services().map(|service| service.entry))));
        let is_needed =
            |entry: &Entry| !offer.zip(kept.as_ref()).is_some_and(|(offer, kept)| offer.is_kept(kept, entry.position));

        let nodes = self.nodes.iter().filter(|(_, entry)| is_needed(entry));
        let nodes = cut(nodes.map(|(id, entry)| (id.clone(), *entry, 1)));
        let mut pages: Vec<_> =
            nodes.map(|(digest, ids)| Page { digest, contents: PageContents::Nodes(ids) }).collect();

        // A service's line leaves out what the list of nodes says, and so depends on it.
        let of_nodes: Digest = node_entries().map(|entry| entry.digest).sum();
        let services = services().filter(|service| is_needed(&service.entry));
        let services = cut(services.map(|service| (Arc::clone(&service.id), service.entry, service.instances)));
        pages.extend(
            services.map(|(digest, ids)| Page { digest: digest + of_nodes, contents: PageContents::Services(ids) }),
        );
        (kept, pages)
    }
}

/// Takes each ID with its entry and size, and gives each page's digest and IDs.
fn cut<I>(mut entries: impl Iterator<Item = (I, Entry, usize)>) -> impl Iterator<Item = (Digest, Vec<I>)> {
    std::iter::from_fn(move || {
        let (mut digest, mut ids, mut filled) = (Digest::default(), Vec::new(), 0);
        for (id, entry, size) in entries.by_ref() {
            (digest, filled) = (digest + entry.digest, filled + size);
            ids.push(id);
            if filled >= FULL_PAGE || entry.position.among(USUAL_PAGE) == 0 {
                break;
            }
        }
        (!ids.is_empty()).then_some((digest, ids))
    })
}
