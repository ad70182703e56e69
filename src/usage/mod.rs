//! Who asks for each service, and when they last did. The faces count; `/usage` and the sources read.

mod file;
mod followers;
mod meter;
mod ranking;
#[cfg(test)]
mod tests;
mod upkeep;

use std::any::Any;
use std::cmp::Reverse;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use foldhash::HashMap;
use smallvec::SmallVec;
use tokio::sync::broadcast;
use tokio::time::Instant;

use self::followers::Followers;
use self::meter::Meter;
pub use self::meter::{Ask, Face, Reading, Watch};
pub use self::ranking::Ranked;
pub use self::upkeep::Upkeep;
use crate::catalog::ServiceId;
use crate::lookup::{Judged, Snapshot, Used};
use crate::moment::Moment;

/// Of the services that are not in the catalog, those that were asked for last are kept.
const MOST_ABSENT: usize = 10_000;
/// Clients can make up names that are fetched on demand. Those get no meter while there are this many.
const FULL: usize = 200_000;
/// Past this, the shortest is forgotten.
const MOST_PAUSES: usize = 100;
const AWAKENINGS_KEPT: usize = 1024;

pub struct Usage {
    /// The local datacenter is `None` in these IDs.
    meters: Mutex<HashMap<Arc<ServiceId>, Arc<Meter>>>,
    /// What earlier runs watched, and when this one began to.
    watched: Mutex<(Watched, Instant)>,
    pauses: OnceLock<Vec<Pause>>,
    awakenings: broadcast::Sender<Arc<ServiceId>>,
    pub followers: Followers,
}

/// How long keyway has been counting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Watched {
    pub since: Moment,
    /// Less than the time since then, if keyway has not run throughout.
    pub total: Duration,
}

/// From one run's last save to the next one's start.
type Pause = (Moment, Moment);

/// The meters of the services behind one answer, for a face that gives the answer again without a lookup.
#[derive(Clone, Default)]
pub struct Meters(SmallVec<[Arc<Meter>; 1]>);

impl Default for Usage {
    fn default() -> Self {
        Self {
            meters: Mutex::default(),
            watched: Mutex::new((Watched { since: Moment::now(), total: Duration::ZERO }, Instant::now())),
            pauses: OnceLock::new(),
            awakenings: broadcast::Sender::new(AWAKENINGS_KEPT),
            followers: Followers::default(),
        }
    }
}

impl Usage {
    /// Takes no lock, once the service has been asked for by this client in this second.
    #[inline]
    pub fn count(&self, snapshot: &Snapshot, service: &Judged, ask: Ask) {
        if let Some(meter) = self.slot(snapshot, service).and_then(|slot| slot.downcast_ref()) {
            self.count_on(meter, ask);
        }
    }

    pub fn meters(&self, snapshot: &Snapshot, used: Used<'_>) -> Meters {
        let meter = |service| Arc::clone(self.slot(snapshot, service)?).downcast().ok();
        Meters(used.into_iter().filter_map(meter).collect())
    }

    pub fn count_all(&self, meters: &Meters, ask: Ask) {
        meters.0.iter().for_each(|meter| self.count_on(meter, ask));
    }

    /// `None` if it has never been asked for.
    pub fn read(&self, id: &ServiceId) -> Option<Reading> {
        let meter = Arc::clone(self.lock().get(id)?);
        Some(meter.read(Moment::now()))
    }

    /// Every service that has been asked for, in no order.
    pub fn read_all(&self) -> Vec<(Arc<ServiceId>, Reading)> {
        let now = Moment::now();
        self.all().iter().map(|meter| (Arc::clone(&meter.id), meter.read(now))).collect()
    }

    /// Each service as it is asked for after ten seconds or more of silence. A slow reader loses some.
    pub fn awakenings(&self) -> broadcast::Receiver<Arc<ServiceId>> {
        self.awakenings.subscribe()
    }

    pub fn watched(&self) -> Watched {
        let (earlier, started) = *self.watched.lock().unwrap_or_else(PoisonError::into_inner);
        Watched { total: earlier.total.saturating_add(started.elapsed()), ..earlier }
    }

    /// How long keyway has been stopped between its runs, from this moment on.
    pub fn stopped_since(&self, since: Moment) -> Duration {
        let lengths = self.pauses.get().into_iter().flatten().map(|(from, to)| to.since(since.max(*from)));
        lengths.fold(Duration::ZERO, Duration::saturating_add)
    }

    #[inline]
    fn count_on(&self, meter: &Meter, ask: Ask) {
        if meter.count(ask) {
            // Fails only when nobody subscribes.
            self.awakenings.send(Arc::clone(&meter.id)).ok();
        }
    }

    #[inline]
    fn slot<'j>(&self, snapshot: &Snapshot, service: &'j Judged) -> Option<&'j Arc<dyn Any + Send + Sync>> {
        service.meter.get().or_else(|| {
            let meter = self.meter_for(snapshot, service)?;
            Some(service.meter.get_or_init(|| meter))
        })
    }

    #[cold]
    fn meter_for(&self, snapshot: &Snapshot, service: &Judged) -> Option<Arc<Meter>> {
        let id = &service.service.id;
        let is_of_peer = id.datacenter.is_none() && snapshot.local.name.is_some();
        if is_of_peer {
            return None;
        }
        let (id, mut meters) = (Arc::new(snapshot.relative(id)), self.lock());
        if service.is_fetched() && meters.len() >= FULL {
            return meters.get(&id).cloned();
        }
        let new = || Arc::new(Meter::new(Arc::clone(&id), Reading::default()));
        Some(Arc::clone(meters.entry(Arc::clone(&id)).or_insert_with(new)))
    }

    /// Takes over what an earlier run counted. It must come before any counting.
    fn restore(&self, watched: Watched, readings: Vec<(Arc<ServiceId>, Reading)>) {
        self.watched.lock().unwrap_or_else(PoisonError::into_inner).0 = watched;
        let entry = |(id, reading): (Arc<ServiceId>, _)| (Arc::clone(&id), Arc::new(Meter::new(id, reading)));
        *self.lock() = readings.into_iter().map(entry).collect();
    }

    fn restore_pauses(&self, mut pauses: Vec<Pause>) {
        pauses.sort_by_key(|(from, to)| Reverse(to.since(*from)));
        pauses.truncate(MOST_PAUSES);
        self.pauses.get_or_init(|| pauses);
    }

    /// A service that has gone keeps its counts, since it may come back, but not for ever.
    fn forget_some_absent(&self, snapshot: &Snapshot) {
        let now = Moment::now();
        let absent = self.all().into_iter().filter(|meter| snapshot.service(&meter.id).is_none());
        let mut absent: Vec<_> = absent.map(|meter| (meter.last_asked(now), Arc::clone(&meter.id))).collect();
        absent.sort_unstable_by(|a, b| b.cmp(a));
        let mut meters = self.lock();
        for (_, id) in absent.iter().skip(MOST_ABSENT) {
            if meters.get(id).is_some_and(|meter| Arc::strong_count(meter) == 1) {
                meters.remove(id);
            }
        }
    }

    /// Copied, so that the lock is not held for long against a thread that answers.
    fn all(&self) -> Vec<Arc<Meter>> {
        self.lock().values().cloned().collect()
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<Arc<ServiceId>, Arc<Meter>>> {
        self.meters.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Starts to load what counting will touch, so that the wait for memory overlaps with writing the reply.
#[inline]
pub fn prefetch(service: &Judged) {
    std::hint::black_box(meter_of(service).map(|meter| (meter.total(), meter.watchers())));
}

fn meter_of(service: &Judged) -> Option<&Meter> {
    service.meter.get()?.downcast_ref()
}

/// Whether the service is watched, or has been asked for since `asks_seen` was last brought up to date here.
pub fn is_used_since(service: &Judged, asks_seen: &mut u64) -> bool {
    meter_of(service)
        .is_some_and(|meter| std::mem::replace(asks_seen, meter.total()) != *asks_seen || meter.watchers() > 0)
}

impl Meters {
    pub fn watch(&self, client: Option<IpAddr>) -> Vec<Watch> {
        self.0.iter().map(|meter| meter.watch(client)).collect()
    }
}

impl PartialEq for Meters {
    fn eq(&self, other: &Self) -> bool {
        self.0.iter().map(Arc::as_ptr).eq(other.0.iter().map(Arc::as_ptr))
    }
}
