//! Finds the definitions that bear on each other, so that a change plans only those again.
//!
//! Names are indexed by a short hash. Two names that share one are planned together, which costs a
//! little time and changes no result.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;

use super::Folder;
use super::setting::Setting;
use crate::catalog::{NodeId, ServiceId, fold};
use crate::source::file::agent::Agent;
use crate::source::file::check::Definition;
use crate::source::file::document::Document;
use crate::source::file::stored::Stored;

/// Stays the same while the document is in the index, whatever comes and goes around it.
pub type FileNumber = u32;

/// Where a definition stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Spot {
    pub file: FileNumber,
    position: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Mark(u32);

/// Definitions that must be planned together, and need no others.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    /// Those with one ID on one node, which are numbered.
    Repeats {
        id: Mark,
        node: Mark,
    },
    /// All on a node that has a sidecar or an alias, since those look at their neighbours.
    Node(Mark),
    /// All on the nodes that aliases lead from or to.
    JoinedNodes,
    Everything,
}

/// How far the aliases that stand outside any service may lead. They may belong to any instance.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    #[default]
    Nowhere,
    OwnNode,
    AnyNode,
}

#[derive(Default)]
pub struct Index {
    /// These two may change only while the index is empty.
    pub setting: Setting,
    pub reach: Reach,
    files: Vec<Option<Filed>>,
    free_numbers: Vec<FileNumber>,
    hasher: RandomState,
    by_id: BTreeSet<(Mark, Mark, Spot)>,
    by_node: BTreeSet<(Mark, Spot)>,
    /// For each node, the number of reasons for it to be in a [`Group::Node`], or in [`Group::JoinedNodes`].
    whole_nodes: HashMap<Mark, isize>,
    joined_nodes: HashMap<Mark, isize>,
}

struct Filed {
    document: Arc<Document>,
    folder: usize,
    /// Its place in the order of all files.
    rank: usize,
}

/// A definition, found by its spot.
#[derive(Clone, Copy)]
pub struct Found<'a> {
    pub spot: Spot,
    pub service: Stored<'a>,
    pub agent: &'a Agent,
}

impl Spot {
    const FIRST: Self = Self { file: 0, position: 0 };
    const LAST: Self = Self { file: u32::MAX, position: u32::MAX };
}

impl Index {
    pub fn documents(&self) -> impl Iterator<Item = (FileNumber, &Arc<Document>)> {
        (0..).zip(&self.files).filter_map(|(number, filed)| Some((number, &filed.as_ref()?.document)))
    }

    pub fn document(&self, file: FileNumber) -> Option<&Arc<Document>> {
        self.filed(file).map(|filed| &filed.document)
    }

    /// Adds the documents that are new, and returns their numbers. Those that are gone must have been removed.
    pub fn fill(&mut self, folders: &[Folder<'_>]) -> Vec<FileNumber> {
        let known: HashMap<_, _> = self.documents().map(|(number, document)| (Arc::as_ptr(document), number)).collect();
        let documents = folders.iter().enumerate().flat_map(|(folder, all)| all.iter().map(move |one| (folder, *one)));
        let mut added = Vec::new();
        for (rank, (folder, document)) in documents.enumerate() {
            let number = known.get(&Arc::as_ptr(document)).copied().unwrap_or_else(|| {
                let number = self.free_number();
                added.push(number);
                number
            });
            self.files[number as usize] = Some(Filed { document: Arc::clone(document), folder, rank });
        }
        let marked: Vec<_> = added.iter().flat_map(|file| self.marked(*file)).collect();
        insert_all(&mut self.by_node, marked.iter().map(|(_, node, spot)| (*node, *spot)));
        insert_all(&mut self.by_id, marked.into_iter());
        added.iter().for_each(|file| self.count_links(*file, 1));
        added
    }

    pub fn remove(&mut self, file: FileNumber) {
        for (id, node, spot) in Vec::from_iter(self.marked(file)) {
            self.by_id.remove(&(id, node, spot));
            self.by_node.remove(&(node, spot));
        }
        self.count_links(file, -1);
        self.files[file as usize] = None;
        self.free_numbers.push(file);
    }

    pub fn find(&self, spot: Spot) -> Option<Found<'_>> {
        let filed = self.filed(spot.file)?;
        let service = filed.document.services.get(spot.position as usize)?;
        Some(Found { spot, service, agent: self.setting.agents.get(filed.folder)? })
    }

    pub fn in_file(&self, file: FileNumber) -> impl Iterator<Item = Found<'_>> {
        (0..).map_while(move |position| self.find(Spot { file, position }))
    }

    /// In no order, and perhaps with some others.
    pub fn with_id(&self, id: &str) -> impl Iterator<Item = Found<'_>> + use<'_> {
        let id = self.mark(id);
        let entries = self.by_id.range((id, Mark(0), Spot::FIRST)..=(id, Mark(u32::MAX), Spot::LAST));
        entries.filter_map(|(.., spot)| self.find(*spot))
    }

    /// In no order, and in any datacenter. `name` must be lower-cased.
    pub fn on_node<'a>(&'a self, name: &'a str) -> impl Iterator<Item = Found<'a>> {
        let found = self.spots_on(self.mark(name)).filter_map(|spot| self.find(spot));
        found.filter(move |found| self.node_id(*found).name == name)
    }

    pub fn group_of(&self, found: Found<'_>) -> Group {
        let (id, node) = self.marks(found);
        match self.reach {
            Reach::AnyNode => Group::Everything,
            _ if self.joined_nodes.contains_key(&node) => Group::JoinedNodes,
            Reach::OwnNode => Group::Node(node),
            Reach::Nowhere if self.whole_nodes.contains_key(&node) => Group::Node(node),
            Reach::Nowhere => Group::Repeats { id, node },
        }
    }

    /// In the order of the files.
    pub fn members(&self, group: Group) -> Vec<Found<'_>> {
        let mut spots: Vec<Spot> = match group {
            Group::Repeats { id, node } => {
                self.by_id.range((id, node, Spot::FIRST)..=(id, node, Spot::LAST)).map(|(.., spot)| *spot).collect()
            }
            Group::Node(node) => self.spots_on(node).collect(),
            Group::JoinedNodes => self.joined_nodes.keys().flat_map(|node| self.spots_on(*node)).collect(),
            Group::Everything => self.by_node.iter().map(|(_, spot)| *spot).collect(),
        };
        spots.sort_by_key(|spot| self.order(*spot));
        spots.into_iter().filter_map(|spot| self.find(spot)).collect()
    }

    /// Sorts spots into the order of the files.
    pub fn order(&self, spot: Spot) -> (Option<usize>, u32) {
        (self.filed(spot.file).map(|filed| filed.rank), spot.position)
    }

    pub fn node_id(&self, found: Found<'_>) -> NodeId {
        self.setting.node_id(found.service.datacenter(), found.service.node(), found.agent)
    }

    /// Its own, and its sidecar's.
    pub fn service_ids(&self, found: Found<'_>) -> impl Iterator<Item = ServiceId> + use<'_> {
        let of_sidecar = found.service.sidecar().map(|sidecar| sidecar.service.id.clone());
        [found.service.service_id()].into_iter().chain(of_sidecar).map(|id| self.setting.service_id(id))
    }

    /// A file's entries in `by_id`.
    fn marked(&self, file: FileNumber) -> impl Iterator<Item = (Mark, Mark, Spot)> {
        self.in_file(file).map(|found| {
            let (id, node) = self.marks(found);
            (id, node, found.spot)
        })
    }

    /// Counts a file's sidecars and aliases in with a step of 1, and out with -1.
    fn count_links(&mut self, file: FileNumber, step: isize) {
        let (mut whole, mut joined) = (Vec::new(), Vec::new());
        for found in self.in_file(file) {
            let node = || self.mark(&self.node_id(found).name);
            let of_sidecar = found.service.sidecar().into_iter().flat_map(|sidecar| &sidecar.service.checks);
            whole.extend(found.service.sidecar().map(|_| node()));
            for alias in found.service.checks().iter().chain(of_sidecar).filter_map(Definition::alias) {
                match alias.node.is_empty() {
                    true => whole.push(node()),
                    false => joined.extend([node(), self.mark(&fold(&alias.node))]),
                }
            }
        }
        for (counts, nodes) in [(&mut self.whole_nodes, whole), (&mut self.joined_nodes, joined)] {
            for node in nodes {
                let count = counts.remove(&node).unwrap_or(0) + step;
                counts.extend((count > 0).then_some((node, count)));
            }
        }
    }

    fn free_number(&mut self) -> FileNumber {
        self.free_numbers.pop().unwrap_or_else(|| {
            self.files.push(None);
            self.files.len() as FileNumber - 1
        })
    }

    fn filed(&self, file: FileNumber) -> Option<&Filed> {
        self.files.get(file as usize)?.as_ref()
    }

    fn spots_on(&self, node: Mark) -> impl Iterator<Item = Spot> {
        self.by_node.range((node, Spot::FIRST)..=(node, Spot::LAST)).map(|(_, spot)| *spot)
    }

    /// Of its ID and its node.
    fn marks(&self, found: Found<'_>) -> (Mark, Mark) {
        (self.mark(&found.service.instance_id()), self.mark(&self.node_id(found).name))
    }

    fn mark(&self, name: &str) -> Mark {
        Mark(self.hasher.hash_one(name) as u32)
    }
}

/// A set that is built at once takes a third less memory than one that has grown.
fn insert_all<T: Ord>(set: &mut BTreeSet<T>, new: impl ExactSizeIterator<Item = T>) {
    if new.len() > set.len() {
        set.append(&mut new.collect());
    } else {
        set.extend(new);
    }
}
