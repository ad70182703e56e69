//! Mirrors one datacenter: a whole read, then watches, and after any fault a whole read again.
//!
//! A service has a watch of its own while the budget allows. The others follow the lists of
//! failing checks for their health, and a survey of everything for their instances.

mod failing;
mod follow;
mod model;
mod outlet;
mod rereads;
mod site;
mod survey;
mod sync;
#[cfg(test)]
mod tests;
mod watch;
mod watches;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use self::failing::Failing;
use self::model::Model;
use self::outlet::Outlet;
pub use self::outlet::Role;
use self::rereads::Rereads;
pub use self::site::Site;
use self::site::{Names, SERVERS};
use self::watch::Inbox;
use self::watches::Watches;
use super::api::Api;
use crate::catalog::{Contents, Node, Text};
use crate::secret::Secret;
use crate::source::pacer::Pacer;
use crate::source::{Attempt, Fault};

/// Under sustained churn a costly read is followed by a pause, so that it takes a tenth of the time.
const READ_PRICE: u32 = 10;
const READ_BURST: Duration = Duration::from_secs(50);

pub struct Mirror {
    site: Arc<Site>,
    outlet: Outlet,
    inbox: Inbox,
    watches: Watches,
    model: Model,
    failing: Failing,
    rereads: Rereads,
    names: Names,
    /// 0 until the first sync.
    names_index: u64,
    nodes: Arc<[Arc<Node>]>,
    nodes_index: u64,
    /// Some service has no watch.
    is_bulk: bool,
    /// An index has fallen since the last sync.
    is_rewound: bool,
    synced_from: Instant,
    /// The one that the last sync used. Another may see other things.
    token: Option<Secret>,
    survey_due: Instant,
    survey_allowance: Pacer,
    /// Kept apart, so that churn before an outage does not delay the recovery.
    sync_allowance: Pacer,
}

impl Mirror {
    /// `datacenter` is `None` for the local one. What is `held` of it is the measure of a mass removal.
    pub fn new(api: &Arc<Api>, role: Role, datacenter: Option<Text>, held: &Contents) -> Self {
        let held_as = datacenter.clone().or_else(|| held.topology.datacenter.clone());
        let mut model = Model::default();
        for (id, registration) in held.services.iter().filter(|(id, _)| id.datacenter == held_as) {
            model.set(&id.name, model::sort(registration.instances.clone()));
        }
        model.take_changes();
        let outlet = Outlet::new(Arc::clone(api), role, held_as.clone().unwrap_or_default());
        outlet.learn(&model.registration(SERVERS));

        let site = Arc::new(Site::new(Arc::clone(api), datacenter));
        let (outbox, inbox) = watch::mailbox(Arc::clone(&site));
        Self {
            site,
            outlet,
            inbox,
            watches: Watches::new(outbox),
            failing: Failing::default(),
            rereads: Rereads::default(),
            names: model.services().map(|(name, _)| (name.clone(), 0)).collect(),
            model,
            names_index: 0,
            nodes: held
                .nodes
                .iter()
                .filter(|(id, _)| id.datacenter == held_as)
                .map(|(_, node)| Arc::clone(node))
                .collect(),
            nodes_index: 0,
            is_bulk: false,
            is_rewound: false,
            synced_from: Instant::now(),
            token: None,
            survey_due: Instant::now(),
            survey_allowance: Pacer::new(READ_BURST),
            sync_allowance: Pacer::new(READ_BURST),
        }
    }
}

impl Attempt for Mirror {
    async fn attempt(&mut self) -> Result<ControlFlow<()>, Fault> {
        self.sync().await?;
        self.follow().await.map(ControlFlow::Continue)
    }

    async fn failed(&mut self, fault: Fault) {
        self.outlet.send_fault(fault).await;
    }
}
