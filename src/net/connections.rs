//! A bound on open connections that idle clients cannot use to lock others out: when it is
//! reached, the connection that has been idle longest makes room.

use std::io;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use foldhash::HashMap;
use tokio_util::sync::CancellationToken;

/// Evicted connections whose tasks have not closed them yet. They hold descriptors beyond every bound.
static CLOSING: AtomicUsize = AtomicUsize::new(0);
const MAX_CLOSING: usize = 16;

#[derive(Default)]
pub struct Connections {
    open: Mutex<HashMap<u64, Arc<Slot>>>,
    /// Counts events, and so orders them.
    clock: AtomicU64,
    /// Connections that were closed or turned away for lack of room.
    pub shed: AtomicU64,
}

#[derive(Default)]
struct Slot {
    last_active: AtomicU64,
    requests: AtomicUsize,
    evicted: CancellationToken,
}

/// A connection's place, which is given up on drop.
pub struct Ticket {
    connections: Arc<Connections>,
    id: u64,
    slot: Arc<Slot>,
}

/// A request in progress. While there is one, the connection is not evicted.
pub struct Busy(Arc<Slot>);

impl Connections {
    /// `None` if there are `limit` connections and all are busy.
    pub fn admit(self: &Arc<Self>, limit: usize) -> Option<Ticket> {
        let mut open = self.lock();
        if open.len() >= limit {
            self.shed.fetch_add(1, Relaxed);
            let idle = open.iter().filter(|(_, slot)| slot.requests.load(Relaxed) == 0);
            let oldest = *idle.min_by_key(|(_, slot)| slot.last_active.load(Relaxed))?.0;
            open.remove(&oldest)?.evicted.cancel();
            CLOSING.fetch_add(1, Relaxed);
        }
        let id = self.clock.fetch_add(1, Relaxed);
        let slot = Arc::new(Slot { last_active: id.into(), ..Slot::default() });
        open.insert(id, Arc::clone(&slot));
        Some(Ticket { connections: Arc::clone(self), id, slot })
    }

    pub fn count(&self) -> usize {
        self.lock().len()
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<u64, Arc<Slot>>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Ticket {
    /// Moves the connection to the back of the line for eviction.
    pub fn touch(&self) {
        self.slot.last_active.store(self.connections.clock.fetch_add(1, Relaxed), Relaxed);
    }

    pub fn busy(&self) -> Busy {
        self.touch();
        self.slot.requests.fetch_add(1, Relaxed);
        Busy(Arc::clone(&self.slot))
    }

    pub fn is_busy(&self) -> bool {
        self.slot.requests.load(Relaxed) > 0
    }

    /// Completes when the connection must close to make room.
    pub async fn evicted(&self) {
        self.slot.evicted.cancelled().await;
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let was_evicted = self.connections.lock().remove(&self.id).is_none();
        if was_evicted {
            CLOSING.fetch_sub(1, Relaxed);
        }
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.requests.fetch_sub(1, Relaxed);
    }
}

/// Accepts the next connection. Pauses on errors, since running out of files fails at once for
/// as long as it lasts.
pub async fn accept<T, F: Future<Output = io::Result<T>>>(mut next: impl FnMut() -> F) -> T {
    loop {
        evicted_have_closed().await;
        match next().await {
            Ok(connection) => return connection,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection; raise the limit on open files if this lasts");
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
        }
    }
}

/// Gives up after a while, so that a few connections that are slow to close cannot stop every listener.
async fn evicted_have_closed() {
    const PAUSES: usize = 50;
    for _ in (0..PAUSES).take_while(|_| CLOSING.load(Relaxed) >= MAX_CLOSING) {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_idle_connection_makes_room_and_busy_ones_stay() {
        let connections = Arc::new(Connections::default());
        let [busy, touched, idle] = [(); 3].map(|()| connections.admit(3).unwrap());
        let _request = busy.busy();
        idle.touch();
        touched.touch();

        let newcomer = connections.admit(3).unwrap();
        let evicted = [&busy, &touched, &idle].map(|ticket| ticket.slot.evicted.is_cancelled());
        assert_eq!(evicted, [false, false, true]);

        let _requests = [touched.busy(), newcomer.busy()];
        assert!(connections.admit(3).is_none());
        assert_eq!(connections.count(), 3);
    }
}
