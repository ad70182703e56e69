//! All documents as one catalog, short of the results of its checks. It is made in three steps:
//! the datacenter is named, each instance is placed on a node, and its checks are gathered.
//!
//! When some documents change, `update` takes these steps again for the definitions that they bear on.

mod checks;
mod datacenter;
mod index;
mod placement;
mod planned;
mod setting;
mod update;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use self::checks::Outside;
use self::index::{Index, Spot};
pub use self::planned::Planned;
use super::check::Trial;
use super::document::Document;
use crate::catalog::{Map, Node, NodeId, ServiceId, Text};

const MAX_WARNINGS: usize = 20;

#[derive(Default)]
pub struct Plan {
    /// The local datacenter, if the files name it.
    pub datacenter: Option<Text>,
    /// Each in the order of the files.
    pub services: HashMap<ServiceId, Vec<Planned>>,
    pub nodes: Map<NodeId, Arc<Node>>,
    /// What cannot work as the files together have it.
    pub warnings: Vec<String>,
    index: Index,
    /// The definitions that need each trial.
    trials: HashMap<Arc<Trial>, BTreeSet<Spot>>,
    remarks: HashMap<Spot, Vec<Remark>>,
}

/// What an update may have changed.
#[derive(Default)]
pub struct Changes {
    pub services: HashSet<ServiceId>,
    pub nodes: HashSet<NodeId>,
    pub trials: HashSet<Arc<Trial>>,
}

/// What planning one definition showed that bears on the warnings.
enum Remark {
    SidecarLeftOut(String),
    DeadEnd(String),
    /// A check outside any service has this `service_id`, and belongs to it.
    Matches(Text),
}

/// The documents under one of the source's paths, which are read as one agent's.
pub type Folder<'a> = Vec<&'a Arc<Document>>;

impl Plan {
    pub fn needs(&self, trial: &Trial) -> bool {
        self.trials.contains_key(trial)
    }

    pub fn services_that_need(&self, trial: &Trial) -> impl Iterator<Item = ServiceId> {
        let found = self.trials.get(trial).into_iter().flatten().filter_map(|spot| self.index.find(*spot));
        found.flat_map(|found| self.index.service_ids(found))
    }

    pub fn services_in(&self, is_wanted: impl Fn(&Path) -> bool) -> impl Iterator<Item = ServiceId> {
        let files = self.index.documents().filter(move |(_, document)| is_wanted(&document.path));
        files.flat_map(|(file, _)| self.index.in_file(file)).flat_map(|found| self.index.service_ids(found))
    }

    pub fn file_of(&self, planned: &Planned) -> &Path {
        self.index.document(planned.spot.file).map_or(Path::new(""), |document| &document.path)
    }

    /// The sidecars that were left out, in the order of the files, and then the checks that cannot work.
    fn warnings_of_definitions(&self, outside: &Outside<'_>) -> Vec<String> {
        let (mut of_sidecars, mut of_checks, mut matched) = (Vec::new(), BTreeSet::new(), HashSet::default());
        for (spot, remarks) in &self.remarks {
            for remark in remarks {
                match remark {
                    Remark::SidecarLeftOut(warning) => of_sidecars.push((self.index.order(*spot), warning)),
                    Remark::DeadEnd(warning) => drop(of_checks.insert(warning.clone())),
                    Remark::Matches(id) => drop(matched.insert(id.as_str())),
                }
            }
        }
        of_checks.extend(outside.unmatched(&matched, |node| self.index.on_node(node).next().is_some()));
        of_sidecars.sort_unstable();
        of_sidecars.into_iter().map(|(_, warning)| warning.clone()).chain(of_checks).take(MAX_WARNINGS).collect()
    }
}
