//! The services that followers say are in use. Each follower counts as a watcher of those.

use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;
use tokio::sync::broadcast;
use tokio::time::Instant;

use super::{AWAKENINGS_KEPT, Ranked, Usage, Watch};
use crate::catalog::ServiceId;
use crate::feed::{INTEREST_INTERVAL, MOST_PASSED_UP, PassedUp};
use crate::lookup::{Judged, Snapshot};

/// Past this, the address with the most followers loses one.
const MOST_FOLLOWERS: usize = 4096;
/// Keyways that follow each other in a ring would otherwise keep a service in use for ever.
const MOST_HOPS: u8 = 8;
/// Keeps the sums of weights finite.
const HEAVIEST: f32 = 1e6;

/// `None` is a unix socket. The number tells apart the followers at one address.
pub type FollowerId = (Option<IpAddr>, u32);

pub struct Followers {
    lists: Mutex<HashMap<FollowerId, List>>,
    awakenings: broadcast::Sender<Ranked>,
}

struct List {
    heard: Instant,
    services: Arc<[Ranked]>,
    /// One for each of `services`.
    watches: Vec<Watch>,
}

impl Default for Followers {
    fn default() -> Self {
        Self { lists: Mutex::default(), awakenings: broadcast::Sender::new(AWAKENINGS_KEPT) }
    }
}

impl Usage {
    /// Replaces the follower's list. Services that the catalog lacks are left out.
    pub fn take_followers_list(&self, snapshot: &Snapshot, follower: FollowerId, passed_up: &[PassedUp]) {
        let known: HashMap<_, _> = admitted(snapshot, passed_up).map(|one| (&one.0.service.id, one)).collect();
        let mut lists = self.followers.lists();
        let mut watches = HashMap::default();
        if let Some(former) = lists.remove(&follower) {
            watches.extend(former.services.iter().map(|ranked| Arc::clone(&ranked.id)).zip(former.watches));
        }
        let services = known.into_values().filter_map(|(judged, ranked)| {
            let new = || Some(self.meter_for(snapshot, judged)?.watch(follower.0));
            let watch = watches.remove(&ranked.id).or_else(new)?;
            Some((ranked, watch))
        });
        let (services, watches): (Vec<_>, _) = services.unzip();
        if !services.is_empty() {
            make_room(&mut lists);
            lists.insert(follower, List { heard: Instant::now(), services: services.into(), watches });
        }
    }
}

impl Followers {
    pub fn wake(&self, snapshot: &Snapshot, passed_up: &[PassedUp]) {
        for (_, ranked) in admitted(snapshot, passed_up) {
            // Fails only when nobody subscribes.
            self.awakenings.send(ranked).ok();
        }
    }

    /// A slow reader loses some.
    pub fn awakenings(&self) -> broadcast::Receiver<Ranked> {
        self.awakenings.subscribe()
    }

    pub fn forget_silent(&self) {
        self.lists().retain(|_, list| list.heard.elapsed() < INTEREST_INTERVAL * 3);
    }

    pub(super) fn for_each(&self, mut visit: impl FnMut(Option<IpAddr>, &Ranked)) {
        // Copied, since the threads that serve requests take the lock.
        let lists =
            Vec::from_iter(self.lists().iter().map(|((address, _), list)| (*address, Arc::clone(&list.services))));
        for (address, services) in lists {
            services.iter().for_each(|ranked| visit(address, ranked));
        }
    }

    fn lists(&self) -> MutexGuard<'_, HashMap<FollowerId, List>> {
        self.lists.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn admitted<'a>(snapshot: &'a Snapshot, passed_up: &'a [PassedUp]) -> impl Iterator<Item = (&'a Arc<Judged>, Ranked)> {
    passed_up.iter().take(MOST_PASSED_UP).filter(|one| one.hops < MOST_HOPS).filter_map(|one| {
        let judged = snapshot.service(&one.id())?;
        let id: Arc<ServiceId> = Arc::clone(&judged.service.id);
        Some((judged, Ranked { id, weight: one.weight.clamp(0.0, HEAVIEST), hops: one.hops + 1 }))
    })
}

fn make_room(lists: &mut HashMap<FollowerId, List>) {
    if lists.len() < MOST_FOLLOWERS {
        return;
    }
    let mut at_address: HashMap<Option<IpAddr>, usize> = HashMap::default();
    lists.keys().for_each(|(address, _)| *at_address.entry(*address).or_default() += 1);
    let crowded = lists.keys().max_by_key(|(address, _)| at_address.get(address)).copied();
    crowded.and_then(|follower| lists.remove(&follower));
}
