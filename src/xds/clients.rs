//! The open streams, as `/status` and the metrics show them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::metrics::{counter, gauge};

#[derive(Debug, Default)]
pub struct Clients {
    /// By stream number.
    streams: Mutex<BTreeMap<u64, ClientStatus>>,
    next_stream: AtomicU64,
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

/// One stream's entry, which is removed on drop.
pub(super) struct Entry {
    clients: Arc<Clients>,
    number: u64,
}

impl Clients {
    /// The oldest first.
    pub fn list(&self) -> Vec<ClientStatus> {
        self.streams().values().cloned().collect()
    }

    pub(super) fn enter(self: &Arc<Self>, status: ClientStatus) -> Entry {
        let number = self.next_stream.fetch_add(1, Relaxed);
        self.streams().insert(number, status);
        Entry { clients: Arc::clone(self), number }
    }

    fn streams(&self) -> MutexGuard<'_, BTreeMap<u64, ClientStatus>> {
        self.streams.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Entry {
    pub fn edit(&self, edit: impl FnOnce(&mut ClientStatus)) {
        self.clients.streams().get_mut(&self.number).map(edit);
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.clients.streams().remove(&self.number);
    }
}

impl Collector for Clients {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let streams = self.streams().len();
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
