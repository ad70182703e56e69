//! Gets on-demand names from the gateway whose feed is being followed.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use super::endpoint::Endpoint;
use crate::catalog::{Demand, Supply};
use crate::feed::DemandReply;
use crate::source::on_demand::{OnDemand, Reader, Reading};
use crate::source::remote::Request;
use crate::source::{Fault, Supplier};

const WAIT: Duration = Duration::from_mins(1);
/// Each takes one of the gateway's watchers, and it has many followers. Further names are polled.
const WATCHES: usize = 64;

struct Gateway {
    endpoints: Arc<[Endpoint]>,
    in_use: watch::Receiver<usize>,
    watches: Arc<Semaphore>,
}

pub fn supplier(endpoints: Arc<[Endpoint]>, in_use: watch::Receiver<usize>) -> Arc<dyn Supplier> {
    Arc::new(OnDemand::new(Gateway { endpoints, in_use, watches: Arc::new(Semaphore::new(WATCHES)) }))
}

impl Gateway {
    async fn ask(&self, position: usize, demand: &Demand, index: u64) -> Result<Reading, Fault> {
        let http = self.endpoints.get(position).and_then(|endpoint| endpoint.http.as_ref());
        let http = http.ok_or_else(|| Fault::new("this name is fetched on demand, which needs a feed over HTTP"))?;
        let query = serde_urlencoded::to_string(demand).map_err(Fault::new)?;
        let request = Request::get(format!("{}/demand?{query}", http.path)).blocking(index, WAIT);
        let DemandReply { version, stale, supply } = http.remote.send(&request).await?.success().await?.json().await?;
        Ok(Reading { supply: supply.into(), index: version.into(), stale })
    }
}

impl Reader for Gateway {
    async fn read(&self, demand: &Demand, index: u64, _: Option<&Supply>) -> Result<Reading, Fault> {
        let mut in_use = self.in_use.clone();
        loop {
            let position = *in_use.borrow_and_update();
            tokio::select! {
                reading = self.ask(position, demand, index) => return reading,
                Ok(()) = in_use.changed() => {}
            }
        }
    }

    fn watch_permit(&self) -> Option<OwnedSemaphorePermit> {
        Arc::clone(&self.watches).try_acquire_owned().ok()
    }
}
