//! A service that is in use and has no watch is read by itself whenever something may have changed,
//! without waiting for the scan. These reads get about as much of Consul's time as the scans do.
//!
//! Services that have just woken take turns with those of the ranking, so neither can hold up the other.

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

use super::set_aside::is_about_one_service;
use super::{Instances, Mirror, Query, READ_PRICE, Span};
use crate::catalog::Text;
use crate::source::Fault;
use crate::source::consul::api::Read;
use crate::source::consul::budget::REFRESHES;
use crate::source::pacer::Pacer;

/// About what a server takes to answer. The time that a reply takes would count the network too.
const COST_OF_A_READ: Duration = Duration::from_micros(500);
const COST_OF_AN_INSTANCE: Duration = Duration::from_micros(60);
const BURST: Duration = Duration::from_secs(2);
/// After a read that Consul refused, as it does when it limits them.
const PAUSE: Duration = Duration::from_secs(5);
/// By then a ranking has it.
const WOKEN_FOR: Duration = Duration::from_secs(2);
const MOST_WOKEN: usize = 256;

pub struct Refreshes {
    /// With when each woke, the latest last.
    woken: VecDeque<(Text, Instant)>,
    /// When each was last asked for, whatever came of it.
    asked: HashMap<Text, Instant>,
    unanswered: usize,
    is_turn_of_woken: bool,
    /// The last search found no service to read, and nothing has happened since to change that.
    is_settled: bool,
    pacer: Pacer,
    /// Of the reads since the last scan began, which slow that scan down.
    pub cost: Duration,
}

impl Default for Refreshes {
    fn default() -> Self {
        Self {
            woken: VecDeque::new(),
            asked: HashMap::default(),
            unanswered: 0,
            is_turn_of_woken: true,
            is_settled: true,
            pacer: Pacer::new(BURST),
            cost: Duration::ZERO,
        }
    }
}

impl Refreshes {
    pub fn look_again(&mut self) {
        self.is_settled = false;
    }

    pub fn wake(&mut self, name: Text, now: Instant) {
        if self.woken.len() >= MOST_WOKEN {
            self.woken.pop_front();
        }
        self.woken.push_back((name, now));
        self.look_again();
    }

    /// A scan that began then has read every service.
    pub fn forget_before(&mut self, began: Instant) {
        self.asked.retain(|_, asked| *asked > began);
    }

    pub fn next_due(&self, now: Instant) -> Option<Instant> {
        (!self.is_settled && self.unanswered < REFRESHES).then(|| now + self.pacer.delay(now))
    }
}

impl Mirror {
    pub(super) fn start_refreshes(&mut self) {
        let now = self.now();
        while self.refreshes.next_due(now).is_some_and(|due| due <= now) {
            self.refreshes.woken.retain(|(_, woke)| now < *woke + WOKEN_FOR);
            let Some(name) = self.unread.span().and_then(|unread| self.next_to_refresh(unread)).cloned() else {
                self.refreshes.is_settled = true;
                return;
            };
            let cost = COST_OF_A_READ + COST_OF_AN_INSTANCE * self.services.instances(&name).len() as u32;
            let refreshes = &mut self.refreshes;
            refreshes.pacer.charge(now, cost * READ_PRICE);
            refreshes.cost += cost;
            refreshes.asked.insert(name.clone(), now);
            refreshes.unanswered += 1;
            refreshes.is_turn_of_woken = !refreshes.is_turn_of_woken;
            self.ask(Query::Refresh(name));
        }
    }

    /// A refresh is an extra, so its failure is no fault. The heartbeat shows whether Consul works.
    pub(super) fn take_refresh(&mut self, name: &Text, read: Result<Read<Instances>, Fault>) {
        self.refreshes.unanswered = self.refreshes.unanswered.saturating_sub(1);
        match read {
            Ok(read) => self.take_own_read(name, read),
            Err(fault) if is_about_one_service(&fault) => self.bar(name),
            Err(_) => self.refreshes.pacer.charge(self.conditions.now, BURST + PAUSE),
        }
    }

    fn next_to_refresh(&self, unread: Span) -> Option<&Text> {
        if self.refreshes.is_turn_of_woken {
            self.next_woken(unread).or_else(|| self.next_ranked(unread))
        } else {
            self.next_ranked(unread).or_else(|| self.next_woken(unread))
        }
    }

    /// The latest comes first, so that a client that goes through every name leaves no queue behind.
    fn next_woken(&self, unread: Span) -> Option<&Text> {
        let waiting = self.refreshes.woken.iter().filter_map(|(name, woke)| {
            let since = self.needs_refresh_since(name, unread)?;
            let is_first_read = since < *woke;
            Some((name, (is_first_read, *woke)))
        });
        waiting.max_by_key(|(_, urgency)| *urgency).map(|(name, _)| name)
    }

    /// Turns in proportion to the root of the weight give the fewest outdated answers.
    fn next_ranked(&self, unread: Span) -> Option<&Text> {
        let waiting = self.in_use.ranking.iter().filter_map(|(name, weight)| {
            let waited = self.now() - self.needs_refresh_since(name, unread)?;
            Some((name, weight.sqrt() * (waited + COST_OF_A_READ).as_secs_f32()))
        });
        waiting.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(name, _)| name)
    }

    fn needs_refresh_since(&self, name: &Text, unread: Span) -> Option<Instant> {
        let read = self.services.stamp(name).map(|stamp| stamp.asked).max(self.refreshes.asked.get(name).copied());
        unread.behind_since(read).filter(|_| self.is_left_to_scans(name))
    }
}
