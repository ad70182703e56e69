//! Shares out the connections. An agent allows a client 200, and other programs on the host draw
//! on the same number, so a source stays under 100.
//!
//! | Over HTTP/1.1                                 | Connections |
//! |-----------------------------------------------|-------------|
//! | Service watches, less 7 a further datacenter  | 50          |
//! | The local mirror's lists, heartbeat and reads | 9           |
//! | On-demand names                               | 12 + 6      |
//! | KV                                            | 10 + 4      |
//! | The list of datacenters, the probe, idle ones | 1 + 1 + 4   |

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::source::remote::Remote;

const SERVICE_WATCHES: usize = 50;
/// Four list watches and the heartbeat.
const MIRROR_WATCHES: usize = 5;
pub const LOCAL_READS: usize = 4;
pub const REMOTE_READS: usize = 2;
pub const ON_DEMAND_READS: usize = 6;
pub const KV_READS: usize = 4;
pub const MAX_MIRRORED_DATACENTERS: usize = SERVICE_WATCHES / (MIRROR_WATCHES + REMOTE_READS);

pub struct Budget {
    pub services: Pool,
    pub on_demand: Pool,
    pub kv: Pool,
}

/// Permits for blocking queries: one set for HTTP/1.1, and a far larger one for HTTP/2.
pub struct Pool {
    remote: Remote,
    connections: (usize, Arc<Semaphore>),
    streams: (usize, Arc<Semaphore>),
}

impl Budget {
    pub fn new(remote: &Remote, mirrored_datacenters: usize) -> Self {
        let permits = |count| (count, Arc::new(Semaphore::new(count)));
        let pool = |connections, streams| Pool {
            remote: remote.clone(),
            connections: permits(connections),
            streams: permits(streams),
        };
        let spare = SERVICE_WATCHES.saturating_sub(mirrored_datacenters * (MIRROR_WATCHES + REMOTE_READS));
        // All the streams together fit in 57 connections.
        Self { services: pool(spare, 12_000), on_demand: pool(12, 1024), kv: pool(10, 512) }
    }
}

impl Pool {
    pub fn capacity(&self) -> usize {
        self.in_force().0
    }

    pub fn spare(&self) -> usize {
        self.in_force().1.available_permits()
    }

    pub fn take(&self) -> Option<OwnedSemaphorePermit> {
        Arc::clone(&self.in_force().1).try_acquire_owned().ok()
    }

    fn in_force(&self) -> &(usize, Arc<Semaphore>) {
        if self.remote.is_multiplexed() { &self.streams } else { &self.connections }
    }
}
