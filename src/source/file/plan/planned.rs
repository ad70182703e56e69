//! One instance, short of the results of its checks.

use std::sync::Arc;

use foldhash::HashSet;

use super::checks::PlannedCheck;
use super::index::Spot;
use crate::catalog::{Few, Instance, Status};
use crate::source::file::check::{Results, Trial};

pub struct Planned {
    pub(super) spot: Spot,
    pub(super) instance: Arc<Instance>,
    /// `None` if there is nothing to run, and the instance is complete.
    running: Option<Box<Running>>,
}

struct Running {
    checks: Box<[PlannedCheck]>,
}

impl Planned {
    /// If `earlier` has an equal instance, that one is used, since the catalog holds it already.
    pub(super) fn new(
        spot: Spot,
        mut instance: Instance,
        mut checks: Vec<PlannedCheck>,
        earlier: &HashSet<Arc<Instance>>,
    ) -> Self {
        // With nothing to run, the instance is made once and not at every change.
        if checks.iter().all(|check| check.trials().next().is_none()) {
            instance.checks = checks.drain(..).filter_map(|check| check.result(&Results::default())).collect();
        }
        let instance = earlier.get(&instance).cloned().unwrap_or_else(|| Arc::new(instance));
        Self { spot, instance, running: (!checks.is_empty()).then(|| Box::new(Running { checks: checks.into() })) }
    }

    pub fn trials(&self) -> impl Iterator<Item = &Arc<Trial>> {
        self.running.iter().flat_map(|running| &running.checks).flat_map(PlannedCheck::trials)
    }

    /// `None` while a check has no result, unless another has failed already.
    pub fn with(&self, results: &Results) -> Option<Arc<Instance>> {
        let Some(running) = &self.running else { return Some(Arc::clone(&self.instance)) };
        let checks: Few<_> = running.checks.iter().filter_map(|check| check.result(results)).collect();
        let is_decided =
            checks.len() == running.checks.len() || checks.iter().any(|check| check.status == Status::Critical);
        is_decided.then(|| Arc::new(Instance { checks, ..Instance::clone(&self.instance) }))
    }
}
