//! All documents as one catalog, short of the results of its checks. It is made in three steps:
//! the datacenter is named, each instance is placed on a node, and its checks are gathered.

mod checks;
mod datacenter;
mod placement;

use std::path::Path;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use self::checks::{Gathering, PlannedCheck};
use self::placement::Placement;
use super::Surroundings;
use super::agent::Agent;
use super::check::{Results, Trial};
use super::document::Document;
use crate::catalog::{Instance, Map, Node, NodeId, ServiceId, Status, Text};
use crate::source::Host;

const MAX_WARNINGS: usize = 20;

#[derive(Default)]
pub struct Plan {
    /// The local datacenter, if the files name it.
    pub datacenter: Option<Text>,
    pub services: HashMap<ServiceId, Vec<Planned>>,
    pub nodes: Map<NodeId, Arc<Node>>,
    /// What cannot work as the files together have it.
    pub warnings: Vec<String>,
}

pub struct Planned {
    pub file: Arc<Path>,
    instance: Arc<Instance>,
    checks: Vec<PlannedCheck>,
}

/// The documents under one of the source's paths, which are read as one agent's.
pub type Folder<'a> = Vec<&'a Document>;

impl Plan {
    pub fn new(folders: &[Folder<'_>], host: &Host, surroundings: &Surroundings) -> Self {
        let mut warnings = Vec::new();
        let datacenter = datacenter::local(folders, surroundings, &mut warnings);
        let agents: Vec<_> =
            folders.iter().map(|folder| Agent::new(folder.iter().flat_map(|document| &document.agent), host)).collect();
        let folders = || folders.iter().zip(&agents);

        let local = datacenter.as_ref().or(surroundings.datacenter.as_ref());
        let placement = Placement::new(folders(), local, &mut warnings);
        let checks = Gathering::new(&placement, folders(), surroundings, &mut warnings).finish();

        let mut services: HashMap<ServiceId, Vec<Planned>> = HashMap::default();
        for (placed, gathered) in placement.instances.into_iter().zip(checks) {
            let instance = Arc::new(Instance { unchecked: gathered.is_incomplete, ..placed.instance });
            services.entry(placed.service).or_default().push(Planned::new(
                Arc::clone(placed.file),
                instance,
                gathered.checks,
            ));
        }
        let nodes = placement.nodes.into_iter();
        let nodes = nodes.map(|((datacenter, name), node)| (NodeId::new(datacenter.as_deref(), &name), node)).collect();
        warnings.truncate(MAX_WARNINGS);
        Self { datacenter, services, nodes, warnings }
    }

    pub fn trials(&self) -> HashSet<Arc<Trial>> {
        let checks = self.services.values().flatten().flat_map(|planned| &planned.checks);
        checks.flat_map(PlannedCheck::trials).cloned().collect()
    }
}

impl Planned {
    fn new(file: Arc<Path>, instance: Arc<Instance>, checks: Vec<PlannedCheck>) -> Self {
        let planned = Self { file, instance, checks };
        // With nothing to run, the instance is made once and not at every change.
        let is_constant = planned.checks.iter().all(|check| check.trials().next().is_none());
        match planned.with(&Results::default()).filter(|_| is_constant) {
            Some(instance) => Self { instance, checks: Vec::new(), ..planned },
            None => planned,
        }
    }

    /// `None` while a check has no result, unless another has failed already.
    pub fn with(&self, results: &Results) -> Option<Arc<Instance>> {
        if self.checks.is_empty() {
            return Some(Arc::clone(&self.instance));
        }
        let checks: Box<[_]> = self.checks.iter().filter_map(|check| check.result(results)).collect();
        let is_decided =
            checks.len() == self.checks.len() || checks.iter().any(|check| check.status == Status::Critical);
        is_decided.then(|| Arc::new(Instance { checks, ..Instance::clone(&self.instance) }))
    }
}
