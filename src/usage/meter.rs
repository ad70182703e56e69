//! What is counted of one service. Counting runs on the answering threads, so it seldom takes a lock.

use std::hash::BuildHasher;
use std::net::IpAddr;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use smallvec::SmallVec;

use super::ranking::Trend;
use crate::catalog::ServiceId;
use crate::moment::Moment;

/// For each service. The one that asked longest ago makes room.
pub const MOST_CLIENTS: usize = 32;
/// A service notes this many clients a second one by one, and after that only a sample.
const EXACT_NOTES: u32 = 100;
const NOTE_SAMPLE: u64 = 64;
/// An ask after this long a silence is an awakening.
const DORMANT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Face {
    Dns,
    Http,
    #[cfg_attr(not(any(feature = "xds", test)), expect(dead_code, reason = "its count is still kept and shown"))]
    Xds,
}

/// One question about a service.
#[derive(Clone, Copy, Debug)]
pub struct Ask {
    pub face: Face,
    /// `None` on a unix socket.
    pub client: Option<IpAddr>,
    pub at: Moment,
}

/// What every ask touches comes first, so that it shares a cache line.
#[repr(C)]
pub struct Meter {
    /// By face.
    counts: [AtomicU64; 3],
    /// In microseconds; 0 if never.
    last_asked: AtomicU64,
    /// A hash of the client that was noted last, and of the second in which that was.
    last_noted: AtomicU64,
    notes_this_second: AtomicU32,
    watchers: AtomicU32,
    /// The most recent first.
    clients: Mutex<SmallVec<[Client; 1]>>,
    trend: Mutex<Trend>,
    pub id: Arc<ServiceId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Client {
    pub address: IpAddr,
    pub last_asked: Moment,
}

/// A meter at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    pub dns: u64,
    pub http: u64,
    pub xds: u64,
    /// Blocking queries, watches and xDS streams that are open.
    pub watchers: usize,
    /// The present, while it has a watcher.
    pub last_asked: Option<Moment>,
    /// The most recent first.
    pub clients: Vec<Client>,
}

/// Marks a service as watched for as long as it is held.
pub struct Watch {
    meter: Arc<Meter>,
    client: Option<IpAddr>,
}

impl Ask {
    pub fn now(face: Face, client: Option<IpAddr>) -> Self {
        Self { face, client, at: Moment::now() }
    }
}

impl Meter {
    pub(super) fn new(id: Arc<ServiceId>, Reading { dns, http, xds, last_asked, clients, .. }: Reading) -> Self {
        Self {
            counts: [dns, http, xds].map(AtomicU64::new),
            last_asked: last_asked.map_or(0, Moment::micros).into(),
            last_noted: 0.into(),
            notes_this_second: 0.into(),
            watchers: 0.into(),
            clients: Mutex::new(clients.into_iter().take(MOST_CLIENTS).collect()),
            trend: Mutex::new(Trend::after(dns.saturating_add(http).saturating_add(xds))),
            id,
        }
    }

    /// Returns whether the service was dormant until now.
    #[inline]
    pub(super) fn count(&self, Ask { face, client, at }: Ask) -> bool {
        let number = self.counts[face as usize].fetch_add(1, Relaxed);
        let before = Moment::from_micros(self.last_asked.load(Relaxed));
        self.last_asked.store(at.micros(), Relaxed);
        if before.second() != at.second() {
            self.notes_this_second.store(0, Relaxed);
        }
        if let Some(address) = client {
            let mark = foldhash::fast::FixedState::default().hash_one((address, at.second()));
            if self.last_noted.load(Relaxed) != mark {
                self.note_other_client(Client { address, last_asked: at }, mark, number);
            }
        }
        at.since(before) >= DORMANT
    }

    /// A busy service would otherwise have every thread fight over its list.
    fn note_other_client(&self, client: Client, mark: u64, number: u64) {
        let clients = match self.notes_this_second.fetch_add(1, Relaxed) {
            ..EXACT_NOTES => Some(self.clients()),
            // Scrambled, or a client that takes strict turns with others might never be the sample.
            _ if foldhash::quality::FixedState::default().hash_one(number).is_multiple_of(NOTE_SAMPLE) => {
                self.clients.try_lock().ok()
            }
            _ => None,
        };
        if let Some(mut clients) = clients {
            put_first(&mut clients, client);
            self.last_noted.store(mark, Relaxed);
        }
    }

    pub(super) fn watch(self: &Arc<Self>, client: Option<IpAddr>) -> Watch {
        self.watchers.fetch_add(1, Relaxed);
        Watch { meter: Arc::clone(self), client }
    }

    pub(super) fn total(&self) -> u64 {
        self.counts.iter().map(|count| count.load(Relaxed)).fold(0, u64::saturating_add)
    }

    /// Gives the asks a second of late.
    pub(super) fn advance_trend(&self, elapsed: Duration) -> f32 {
        self.trend.lock().unwrap_or_else(PoisonError::into_inner).advance(self.total(), elapsed)
    }

    pub(super) fn watchers(&self) -> usize {
        self.watchers.load(Relaxed) as usize
    }

    pub(super) fn last_asked(&self, now: Moment) -> Option<Moment> {
        match self.last_asked.load(Relaxed) {
            _ if self.watchers() > 0 => Some(now),
            0 => None,
            micros => Some(Moment::from_micros(micros)),
        }
    }

    pub(super) fn read(&self, now: Moment) -> Reading {
        let [dns, http, xds] = self.counts.each_ref().map(|count| count.load(Relaxed));
        let clients = self.clients().to_vec();
        Reading { dns, http, xds, watchers: self.watchers(), last_asked: self.last_asked(now), clients }
    }

    pub(super) fn clients(&self) -> MutexGuard<'_, SmallVec<[Client; 1]>> {
        self.clients.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn put_first(clients: &mut SmallVec<[Client; 1]>, client: Client) {
    let client = Client { address: client.address.to_canonical(), ..client };
    clients.retain(|known| known.address != client.address);
    clients.truncate(MOST_CLIENTS - 1);
    clients.insert(0, client);
}

impl Reading {
    pub fn count(&self) -> u64 {
        self.dns.saturating_add(self.http).saturating_add(self.xds)
    }
}

/// A watcher has used the service until the moment that it leaves.
impl Drop for Watch {
    fn drop(&mut self) {
        let now = Moment::now();
        self.meter.last_asked.store(now.micros(), Relaxed);
        if let Some(address) = self.client {
            put_first(&mut self.meter.clients(), Client { address, last_asked: now });
        }
        self.meter.watchers.fetch_sub(1, Relaxed);
    }
}
