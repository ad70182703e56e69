//! Ranks the services by how much they are in use, for the sources that cannot follow all equally closely.
//!
//! A plain count would let one busy client push out the services of all the others. So a service's
//! weight has a part from each client, who has only so much to give, and one from the traffic as a
//! whole, which counts as one more client.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

use super::Usage;
use super::meter::Client;
use crate::catalog::ServiceId;
use crate::lookup::Snapshot;

/// The weight of an ask falls by a factor of e in this many seconds.
const MEMORY: f32 = 15.0;
/// The rate that one ask leaves after ten minutes. Below it, a service is no longer in use.
const FAINTEST: f32 = 3e-19;
/// A watcher counts as this many asks a second, and no client counts as more for one service.
const STEADY_USE: f32 = 1.0;
/// All that one client has to give.
const CLIENT_SHARE: f32 = 2.0;
/// A follower passes up what its clients and its traffic gave.
const FOLLOWER_SHARE: f32 = 2.0 * CLIENT_SHARE;
/// A service's asks are put down to the clients that asked within this long of the last.
const RECENT: Duration = Duration::from_mins(1);
const MOST_RANKED: usize = 4096;

#[derive(Clone, Debug, PartialEq)]
pub struct Ranked {
    /// As the catalog has it.
    pub id: Arc<ServiceId>,
    pub weight: f32,
    /// How many keyways have passed it up, by the shortest way. 0 if it is in use here.
    pub hops: u8,
}

/// How often a service has been asked for lately.
#[derive(Default)]
pub struct Trend {
    /// Of all asks, when the rate was last brought up to date.
    count: u64,
    /// A second.
    rate: f32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Voter {
    /// `None` is a unix socket.
    Client(Option<IpAddr>),
    Follower(Option<IpAddr>),
    Traffic,
}

#[derive(Default)]
struct Ballot {
    votes: Vec<(Voter, Ranked)>,
    given: HashMap<Voter, f32>,
}

impl Trend {
    pub(super) fn after(count: u64) -> Self {
        Self { count, rate: 0.0 }
    }

    pub(super) fn advance(&mut self, count: u64, elapsed: Duration) -> f32 {
        let asks = count.saturating_sub(std::mem::replace(&mut self.count, count));
        let rate = self.rate * (-elapsed.as_secs_f32() / MEMORY).exp() + asks as f32 / MEMORY;
        self.rate = if rate < FAINTEST { 0.0 } else { rate };
        self.rate
    }
}

impl Usage {
    /// The mirrored services in use, the heaviest first. `elapsed` is the time since the last call.
    pub fn rank(&self, snapshot: &Snapshot, elapsed: Duration) -> Vec<Ranked> {
        let mut ballot = Ballot::default();
        let mut following: HashMap<Arc<ServiceId>, usize> = HashMap::default();
        self.followers.for_each(|address, ranked| {
            *following.entry(Arc::clone(&ranked.id)).or_default() += 1;
            ballot.cast(Voter::Follower(address), ranked.clone());
        });
        for meter in self.all() {
            let rate = meter.advance_trend(elapsed);
            let is_in_use = rate > 0.0 || meter.watchers() > 0;
            let Some(judged) = is_in_use.then(|| snapshot.service(&meter.id)).flatten() else { continue };
            let id = &judged.service.id;
            // Followers are among the watchers, and have voted.
            let watchers = meter.watchers().saturating_sub(following.get(id).copied().unwrap_or_default());
            // Copied, since the answering threads take that lock.
            let clients = meter.clients().clone();
            ballot.cast_for_clients(id, rate + watchers as f32 * STEADY_USE, &clients);
        }
        ballot.count()
    }
}

impl Ballot {
    /// `clients` has the most recent first.
    fn cast_for_clients(&mut self, id: &Arc<ServiceId>, rate: f32, clients: &[Client]) {
        if rate == 0.0 {
            return;
        }
        let vote = |weight| Ranked { id: Arc::clone(id), weight, hops: 0 };
        self.cast(Voter::Traffic, vote(rate));
        let Some(last) = clients.first() else { return self.cast(Voter::Client(None), vote(rate.min(STEADY_USE))) };
        let recent = clients.iter().filter(|client| last.last_asked.since(client.last_asked) <= RECENT);
        let each = (rate / recent.clone().count() as f32).min(STEADY_USE);
        recent.for_each(|client| self.cast(Voter::Client(Some(client.address)), vote(each)));
    }

    fn cast(&mut self, voter: Voter, vote: Ranked) {
        *self.given.entry(voter).or_default() += vote.weight;
        self.votes.push((voter, vote));
    }

    fn count(self) -> Vec<Ranked> {
        let mut sums: HashMap<Arc<ServiceId>, (f32, u8)> = HashMap::default();
        for (voter, Ranked { id, weight, hops }) in self.votes {
            let share = if matches!(voter, Voter::Follower(_)) { FOLLOWER_SHARE } else { CLIENT_SHARE };
            let given = self.given.get(&voter).copied().unwrap_or_default();
            let (sum, fewest_hops) = sums.entry(id).or_insert((0.0, hops));
            *sum += weight * share / given.max(share);
            *fewest_hops = hops.min(*fewest_hops);
        }
        let mut ranking: Vec<_> = sums.into_iter().map(|(id, (weight, hops))| Ranked { id, weight, hops }).collect();
        ranking.sort_unstable_by(|a, b| b.weight.total_cmp(&a.weight).then_with(|| a.id.cmp(&b.id)));
        ranking.truncate(MOST_RANKED);
        ranking
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::moment::Moment;

    fn id(name: &str) -> Arc<ServiceId> {
        Arc::new(ServiceId::new(Some("dc1"), "default", name))
    }

    fn client(number: u8) -> Client {
        Client { address: [10, 0, 0, number].into(), last_asked: Moment::default() }
    }

    fn first(ballot: Ballot, count: usize) -> Vec<String> {
        ballot.count().iter().take(count).map(|ranked| ranked.id.name.to_string()).collect()
    }

    #[test]
    fn neither_a_busy_client_nor_a_follower_pushes_out_a_quiet_clients_services() {
        let mut ballot = Ballot::default();
        for number in 0..100 {
            ballot.cast_for_clients(&id(&format!("busy-{number}")), 5000.0, &[client(1)]);
            let passed_up = Ranked { id: id(&format!("passed-{number}")), weight: 1000.0, hops: 1 };
            ballot.cast(Voter::Follower(None), passed_up);
        }
        ballot.cast_for_clients(&id("shared"), 5000.0, &[client(1), client(2)]);
        ballot.cast_for_clients(&id("quiet"), 0.1, &[client(2)]);
        assert_eq!(first(ballot, 2), ["shared", "quiet"]);
    }

    #[test]
    fn one_clients_services_are_in_the_order_of_their_rates() {
        let mut ballot = Ballot::default();
        for (name, rate) in [("a", 0.01), ("b", 900.0), ("c", 0.5), ("d", 300.0)] {
            ballot.cast_for_clients(&id(name), rate, &[client(1)]);
        }
        assert_eq!(first(ballot, 4), ["b", "d", "c", "a"]);
    }

    #[test]
    fn one_ask_keeps_a_service_in_use_for_ten_minutes() {
        let (mut trend, second) = (Trend::after(70), Duration::from_secs(1));
        assert_eq!(trend.advance(70, second), 0.0);
        let seconds = (0..).take_while(|_| trend.advance(71, second) > 0.0).count();
        assert!((595..=605).contains(&seconds), "{seconds}");
    }
}
