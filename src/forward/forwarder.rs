//! Decides how a question is answered: from the cache, by a forward that is shared with identical
//! questions, or with stale data.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Context;
use hickory_proto::rr::RecordType;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::cache::{Cache, Cached};
use super::question::{CacheKey, Request, wire_name};
use super::route::Route;
use super::servers::servers;
use super::settings::Zone;
use super::{Answer, Error, Question, Settings, Stats, lock, probe};

/// How long a refresh may keep clients from a stale answer: time enough for a second upstream.
const STALE_AFTER: Duration = Duration::from_secs(1);

type Resolution = Result<Arc<Answer>, Error>;

pub struct Forwarder {
    /// The longest zone first.
    routes: Vec<Arc<Route>>,
    cache: Cache,
    flights: Mutex<HashMap<CacheKey, Flight>>,
    max_in_flight: usize,
    timeout: Duration,
    stats: Arc<Stats>,
    dropped: CancellationToken,
}

/// A forward in progress. It runs as a task of its own, so it fills the cache even when every
/// client has left or taken a stale answer.
#[derive(Clone)]
struct Flight {
    started: Instant,
    outcome: watch::Receiver<Option<Resolution>>,
}

impl Flight {
    async fn outcome(mut self) -> Resolution {
        let landed = self.outcome.wait_for(Option::is_some).await;
        (landed.ok().and_then(|outcome| outcome.clone())).unwrap_or(Err(Error::Stopped))
    }
}

impl Forwarder {
    /// Reads resolv.conf files, but sends nothing. `own` holds our DNS listeners.
    pub fn new(settings: &Settings, own: &[SocketAddr], stats: Arc<Stats>) -> anyhow::Result<Arc<Self>> {
        settings.validate()?;
        let mut routes = Vec::new();
        for (zone, upstreams) in &settings.zones {
            let servers = servers(upstreams, own).with_context(|| format!("forward.zones.\"{zone}\""))?;
            routes.push(Route::new(zone.clone(), servers));
        }
        if !settings.upstreams.is_empty() {
            anyhow::ensure!(
                !settings.zones.contains_key(&Zone::root()),
                "forward.upstreams and forward.zones.\".\" both cover every name: keep one"
            );
            routes.push(Route::new(Zone::root(), servers(&settings.upstreams, own)?));
        }
        routes.sort_by_key(|route| Reverse(route.zone.wire().len()));
        Ok(Arc::new(Self {
            routes: routes.into_iter().map(Arc::new).collect(),
            cache: Cache::new(settings),
            flights: Mutex::default(),
            max_in_flight: settings.max_in_flight,
            timeout: settings.timeout,
            stats,
            dropped: CancellationToken::new(),
        }))
    }

    /// Call once the listeners are up. The probes end when the forwarder is dropped.
    pub fn start_loop_probes(self: &Arc<Self>) {
        for route in &self.routes {
            for peer in &route.peers {
                let probing = probe::keep_probing(peer.clone(), route.zone.clone(), self.timeout);
                tokio::spawn(self.dropped.clone().run_until_cancelled_owned(probing));
            }
        }
    }

    pub fn is_enabled(&self) -> bool {
        self.routes.iter().any(|route| !route.peers.is_empty())
    }

    /// For example `10.0.0.2:53, 10.0.0.3:53; 10.1.0.2:53 for corp.example`.
    pub fn describe(&self) -> String {
        let describe = |route: &Arc<Route>| {
            let servers: Vec<_> = route.peers.iter().map(|p| p.address.to_string()).collect();
            match (servers.join(", "), &route.zone) {
                (servers, zone) if servers.is_empty() => format!("none for {zone}"),
                (servers, zone) if *zone == Zone::root() => servers,
                (servers, zone) => format!("{servers} for {zone}"),
            }
        };
        let routes: Vec<_> = self.routes.iter().rev().map(describe).collect();
        routes.join("; ")
    }

    pub fn covers(&self, name: &[u8]) -> bool {
        self.route(name).is_some()
    }

    /// A fresh answer, without waiting.
    pub fn cached(&self, question: Question<'_>) -> Option<Arc<Answer>> {
        let Cached::Fresh(answer) = self.cache.get(&question.key()) else {
            return None;
        };
        self.stats.hits.inc();
        Some(answer)
    }

    pub async fn resolve(self: &Arc<Self>, question: Question<'_>) -> Resolution {
        let route = self.route(question.name).ok_or(Error::NoUpstream)?;
        probe::check(route, question.name, &self.stats)?;

        let key = question.key();
        let (expired, refresh) = match self.cache.get(&key) {
            Cached::Fresh(answer) => {
                self.stats.hits.inc();
                return Ok(answer);
            }
            Cached::Expired(answer) => (Some(answer), true),
            Cached::Resting(answer) => (Some(answer), false),
            Cached::Nothing => (None, true),
        };
        self.stats.misses.inc();
        let Some(expired) = expired else {
            return self.join(route, key, question)?.outcome().await;
        };

        let was_down = route.is_down();
        if refresh
            && let Ok(flight) = self.join(route, key, question)
            && !was_down
            && let patience = STALE_AFTER.saturating_sub(flight.started.elapsed())
            && let Ok(Ok(answer)) = tokio::time::timeout(patience, flight.outcome()).await
        {
            return Ok(answer);
        }
        self.stats.stale_answers.inc();
        Ok(Arc::new(expired.to_stale()))
    }

    /// A host's addresses, IPv4 first. The list is never empty.
    pub async fn addresses(self: &Arc<Self>, host: &str) -> Result<Vec<IpAddr>, Error> {
        let name = wire_name(host).ok_or(Error::InvalidName)?;
        let ask = |record_type: RecordType| self.resolve(Question::plain(&name, record_type));
        let (v4, v6) = tokio::join!(ask(RecordType::A), ask(RecordType::AAAA));
        let addresses: Vec<_> = (v4.iter().chain(&v6))
            .flat_map(|answer| answer.answers())
            .filter_map(|record| record.data.ip_addr())
            .collect();
        if addresses.is_empty() {
            v4.and(v6)?;
            return Err(Error::NoAddress(host.into()));
        }
        Ok(addresses)
    }

    fn route(&self, name: &[u8]) -> Option<&Arc<Route>> {
        let route = self.routes.iter().find(|route| route.zone.contains(name));
        route.filter(|route| !route.peers.is_empty())
    }

    /// The flight for this question, started if there is none and there is room.
    fn join(self: &Arc<Self>, route: &Arc<Route>, key: CacheKey, question: Question<'_>) -> Result<Flight, Error> {
        let request = question.to_request()?;
        let mut flights = lock(&self.flights);
        if let Some(flight) = flights.get(&key) {
            return Ok(flight.clone());
        }
        if flights.len() >= self.max_in_flight {
            self.stats.refusals.inc();
            return Err(Error::Busy);
        }
        let (sender, outcome) = watch::channel(None);
        let started = Instant::now();
        let flight = Flight { started, outcome };
        flights.insert(key.clone(), flight.clone());
        drop(flights);

        let (guard, route) = (FlightGuard(Arc::clone(self), key), Arc::clone(route));
        tokio::spawn(async move {
            let outcome = guard.0.fetch(&route, &guard.1, &request).await;
            // Freed first, so that a client's next question cannot join a flight that is over.
            drop(guard);
            sender.send_replace(Some(outcome));
        });
        Ok(flight)
    }

    async fn fetch(&self, route: &Route, key: &[u8], request: &Request) -> Resolution {
        let reply = route.ask(request, self.timeout, &self.stats).await;
        let reply = reply.inspect_err(|_| self.cache.note_failed_refresh(key))?;
        let answer = Arc::new(Answer::new(request, &reply, Instant::now()));
        self.cache.store(key, &answer);
        Ok(answer)
    }
}

impl Drop for Forwarder {
    fn drop(&mut self) {
        self.dropped.cancel();
    }
}

/// A flight's place in the table, which is given up however its task ends.
struct FlightGuard(Arc<Forwarder>, CacheKey);

impl Drop for FlightGuard {
    fn drop(&mut self) {
        lock(&self.0.flights).remove(&self.1);
    }
}
