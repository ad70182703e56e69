//! The services in use, and which of them get the watches in a catalog that cannot be watched whole.
//!
//! Such a watch is an extra. The lists and the scans go on covering its service, so nothing is lost
//! when the watch passes to another.

use std::time::Duration;

use foldhash::{HashMap, HashSet};
use tokio::time::Instant;

use super::{Claim, Mirror, State};
use crate::catalog::Text;

/// Beyond the heaviest of this many, a service would have its turn no sooner than the next scan.
pub const MOST_IN_USE: usize = 1024;
/// A service takes over a watch only if it outweighs the holder by this factor, so that services of
/// about the same weight do not keep changing places.
const MARGIN: f32 = 1.25;
/// Short, because a watch that is given up keeps its connection until its wait ends.
const WAIT: Duration = Duration::from_secs(20);
const BARRED_FOR: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct InUse {
    /// With their weights, the heaviest first.
    pub ranking: Vec<(Text, f32)>,
    /// Services whose own reads fail, and until when they are left to the scans.
    barred: HashMap<Text, Instant>,
}

impl Mirror {
    /// Whether there are watches enough for every service.
    pub(super) fn fits(&self) -> bool {
        self.names.len() <= self.conditions.watch_capacity
    }

    /// What this mirror wants of the watches that all of a source's mirrors share.
    pub fn claim(&self) -> Claim {
        if self.fits() { Claim::Whole(self.names.len()) } else { Claim::InUse(self.in_use.ranking.len()) }
    }

    pub(super) fn take_ranking(&mut self, ranking: Vec<(Text, f32)>) {
        let now = self.now();
        let mut former = std::mem::replace(&mut self.in_use.ranking, ranking);
        self.in_use.barred.retain(|_, until| now < *until);
        self.refreshes.look_again();
        if self.fits() {
            return;
        }
        let ranked: HashSet<&Text> = self.in_use.ranking.iter().map(|(name, _)| name).collect();
        former.retain(|(name, _)| !ranked.contains(name));
        for (out_of_use, _) in former {
            self.unwatch(&out_of_use);
        }
        if matches!(self.state, State::Following) && !self.watches.has_gap {
            self.watch_services_in_use();
        }
    }

    pub(super) fn bar(&mut self, name: &Text) {
        self.in_use.barred.insert(name.clone(), self.now() + BARRED_FOR);
    }

    /// Whether the service has no watch, and a watch or a read of its own could help it.
    pub(super) fn is_left_to_scans(&self, name: &Text) -> bool {
        self.names.contains_key(name)
            && !self.watches.has(name)
            && !self.services.is_set_aside(name)
            && self.in_use.barred.get(name).is_none_or(|until| *until <= self.now())
    }

    pub(super) fn watch_services_in_use(&mut self) {
        let share = self.conditions.watch_share.min(self.conditions.watch_capacity);
        let weights: HashMap<&Text, f32> = self.in_use.ranking.iter().map(|(name, weight)| (name, *weight)).collect();
        let weighed = |name: &Text| (name.clone(), weights.get(name).copied().unwrap_or_default());
        let mut holders: Vec<(Text, f32)> = self.watches.on_services().map(weighed).collect();
        holders.sort_by(|a, b| b.1.total_cmp(&a.1));
        let challengers = self.in_use.ranking.iter().filter(|(name, _)| self.is_left_to_scans(name));
        let challengers: Vec<(Text, f32)> = challengers.take(share).cloned().collect();

        let mut losers = holders.split_off(share.min(holders.len()));
        // The first challengers have places already, if only those of watches that are still ending.
        for (_, weight) in challengers.iter().skip(share - holders.len()) {
            losers.extend(holders.pop_if(|(_, lightest)| *lightest * MARGIN < *weight));
        }
        for (name, _) in losers {
            self.unwatch(&name);
        }
        let winners = challengers.into_iter().take(share - holders.len()).map(|(name, _)| name);
        self.watch_services(winners.collect(), WAIT);
    }
}
