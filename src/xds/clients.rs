//! The open streams, as `/status` and the metrics show them.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::metrics::{counter, gauge};
use crate::roster::Roster;

#[derive(Debug, Default)]
pub struct Clients {
    pub streams: Arc<Roster<ClientStatus>>,
    pub(super) encodings: AtomicU64,
    pub(super) updates: AtomicU64,
    pub(super) rejections: AtomicU64,
    pub(super) refusals: AtomicU64,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct ClientStatus {
    /// The ID of the node in its bootstrap file.
    #[serde(rename = "ID")]
    pub id: String,
    pub address: String,
    /// Such as `envoy`.
    pub user_agent: String,
    pub zone: Option<String>,
    /// Whether it speaks the incremental protocol, and not state of the world.
    pub incremental: bool,
    /// How many resources it has subscribed to by name.
    pub names: usize,
    pub rejections: u64,
    /// The reason that it gave.
    pub last_rejection: Option<String>,
}

impl Collector for Clients {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let streams = self.streams.count();
        gauge(&mut encoder, "xds_streams", "Open xDS streams.", streams as f64)?;
        let counters = [
            ("xds_encodings", "Changes to a name that were encoded, however many clients got them.", &self.encodings),
            ("xds_updates", "Updates sent to xDS clients.", &self.updates),
            ("xds_rejections", "Updates that an xDS client rejected.", &self.rejections),
            ("xds_refusals", "xDS connections and streams turned away by a bound, allow or the token.", &self.refusals),
        ];
        counters.into_iter().try_for_each(|(name, help, count)| counter(&mut encoder, name, help, count.load(Relaxed)))
    }
}
