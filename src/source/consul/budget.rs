//! Shares out the connections. An agent allows a client 200, and other programs on the host draw
//! on the same number, so a source stays at about 100.
//!
//! | Over HTTP/1.1                                 | Connections |
//! |-----------------------------------------------|-------------|
//! | Service watches, less 7 a further datacenter  | 50          |
//! | The local mirror's lists, heartbeat and reads | 9           |
//! | Each mirror's refreshes of services in use    | 2           |
//! | On-demand names                               | 12 + 4      |
//! | Each datacenter that is being asked for them  | 1           |
//! | KV                                            | 10 + 4      |
//! | The list of datacenters, the probe, idle ones | 1 + 1 + 4   |

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use super::claims::Claims;
use crate::source::Fault;
use crate::source::remote::{MOST_STREAMS, Remote};

const SERVICE_WATCHES: usize = 50;
/// Four list watches and the heartbeat.
const MIRROR_WATCHES: usize = 5;
pub const LOCAL_READS: usize = 4;
pub const REMOTE_READS: usize = 2;
/// Apart from the other reads, which must not wait for them.
pub const REFRESHES: usize = 2;
/// For on-demand names, beyond the one that each datacenter has to itself.
pub const COMMON_READS: usize = 4;
/// How many of those one datacenter may have.
pub const BORROWED_READS: usize = 2;
const SERVICE_STREAMS: usize = 12_000;
/// After a refusal, on-demand names are polled for this long.
const REFUSAL_PAUSE: Duration = Duration::from_mins(1);
pub const KV_READS: usize = 4;
pub const MAX_MIRRORED_DATACENTERS: usize = SERVICE_WATCHES / (MIRROR_WATCHES + REMOTE_READS);

pub struct Budget {
    pub services: Pool,
    /// On the permits in `services`.
    pub claims: Claims,
    pub on_demand: Pool,
    pub kv: Pool,
    refused_at: Mutex<Option<Instant>>,
}

/// Permits for blocking queries: one set for HTTP/1.1, and a far larger one for HTTP/2.
pub struct Pool {
    remote: Remote,
    connections: (usize, Arc<Semaphore>),
    streams: (usize, Arc<Semaphore>),
}

impl Budget {
    pub fn new(remote: &Remote, mirrored_datacenters: usize, max_watches: Option<usize>) -> Self {
        let permits = |count| (count, Arc::new(Semaphore::new(count)));
        let pool = |connections, streams| Pool {
            remote: remote.clone(),
            connections: permits(connections),
            streams: permits(streams),
        };
        let spare = SERVICE_WATCHES.saturating_sub(mirrored_datacenters * (MIRROR_WATCHES + REMOTE_READS));
        let most = max_watches.unwrap_or(usize::MAX);
        // All the streams together fit in 57 connections.
        Self {
            services: pool(spare.min(most), SERVICE_STREAMS.min(most)),
            claims: Claims::default(),
            on_demand: pool(12, 1024),
            kv: pool(10, 512),
            refused_at: Mutex::default(),
        }
    }

    pub fn note_refusal(&self, source: &str, fault: &Fault) {
        if !self.was_refused_lately() {
            tracing::warn!(source, "Consul refuses watches, so changes show later: {fault}");
            *self.refused_at.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
        }
    }

    pub fn was_refused_lately(&self) -> bool {
        self.refused_at.lock().unwrap_or_else(PoisonError::into_inner).is_some_and(|at| at.elapsed() < REFUSAL_PAUSE)
    }
}

impl Pool {
    /// Where a connection takes fewer streams there are fewer permits, and not more connections.
    pub fn capacity(&self) -> usize {
        match self.remote.streams_per_connection() {
            Some(streams) => self.streams.0.min(SERVICE_STREAMS * streams / MOST_STREAMS),
            None => self.connections.0,
        }
    }

    pub fn in_use(&self) -> usize {
        let (size, permits) = self.in_force();
        size - permits.available_permits()
    }

    pub fn spare(&self) -> usize {
        self.capacity().saturating_sub(self.in_use())
    }

    pub fn take(&self) -> Option<OwnedSemaphorePermit> {
        (self.spare() > 0).then(|| Arc::clone(&self.in_force().1).try_acquire_owned().ok())?
    }

    fn in_force(&self) -> &(usize, Arc<Semaphore>) {
        if self.remote.is_multiplexed() { &self.streams } else { &self.connections }
    }
}
