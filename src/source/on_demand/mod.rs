//! Names that are fetched on first use, watched while in use, and dropped when idle.

mod cached;
mod refresher;
mod shares;
mod supplier;
#[cfg(test)]
mod tests;

use tokio::sync::OwnedSemaphorePermit;

pub use supplier::OnDemand;

use super::Fault;
use crate::catalog::{Demand, Supply};

/// How a source reads one name.
pub trait Reader: Send + Sync + 'static {
    /// With index 0 it answers at once. With another, once the name's index has moved or about a
    /// minute has passed. `held` is what is being served for the name.
    fn read(
        &self,
        demand: &Demand,
        index: u64,
        held: Option<&Supply>,
    ) -> impl Future<Output = Result<Reading, Fault>> + Send;

    /// A permit for one blocking query. Without one the name is polled.
    fn watch_permit(&self) -> Option<OwnedSemaphorePermit>;

    /// Whether the name exists, from a recent list that many questions share. `None` if no list can tell.
    fn is_listed(&self, _demand: &Demand) -> impl Future<Output = Option<bool>> + Send {
        async { None }
    }
}

pub struct Reading {
    pub supply: Supply,
    /// 0 if the name cannot be watched.
    pub index: u64,
    /// The registry itself cannot vouch for it.
    pub stale: bool,
}
