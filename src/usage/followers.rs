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
    services: Vec<(Ranked, Watch)>,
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
        let former = lists.remove(&follower).into_iter().flat_map(|list| list.services);
        let mut watches: HashMap<_, _> = former.map(|(ranked, watch)| (ranked.id, watch)).collect();
        let services = known.into_values().filter_map(|(judged, ranked)| {
            let new = || Some(self.meter_for(snapshot, judged)?.watch(follower.0));
            let watch = watches.remove(&ranked.id).or_else(new)?;
            Some((ranked, watch))
        });
        let services: Vec<_> = services.collect();
        if !services.is_empty() {
            make_room(&mut lists);
            lists.insert(follower, List { heard: Instant::now(), services });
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
        for ((address, _), list) in self.lists().iter() {
            list.services.iter().for_each(|(ranked, _)| visit(*address, ranked));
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
