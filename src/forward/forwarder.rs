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
use super::exchange::Failure;
use super::question::{CacheKey, Request, wire_name};
use super::route::Route;
use super::settings::Zone;
use super::upkeep::keep_up;
use super::{Answer, Error, Question, Settings, Stats, lock, probe};
use crate::net::shares::Shares;

/// How long a refresh may keep clients from a stale answer: time enough for a second upstream.
const STALE_AFTER: Duration = Duration::from_secs(1);

type Resolution = Result<Arc<Answer>, Error>;

pub struct Forwarder {
    /// The longest zone first.
    routes: Vec<Arc<Route>>,
    cache: Arc<Cache>,
    flights: Mutex<HashMap<CacheKey, Flight>>,
    /// For flights.
    places: Shares<RouteId>,
    timeout: Duration,
    stats: Arc<Stats>,
    dropped: CancellationToken,
}

/// One of a forwarder's routes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RouteId(usize);

#[derive(Clone, Copy, PartialEq)]
enum Asker {
    Client,
    /// A source or a health check. Their number is bounded, and they are never refused, or a flood
    /// from clients would make healthy instances fail their checks.
    Keyway,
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
            routes.push(Route::new(zone.clone(), upstreams, own).with_context(|| format!("forward.zones.\"{zone}\""))?);
        }
        if !settings.upstreams.is_empty() {
            anyhow::ensure!(
                !settings.zones.contains_key(&Zone::root()),
                "forward.upstreams and forward.zones.\".\" both cover every name: keep one"
            );
            routes.push(Route::new(Zone::root(), &settings.upstreams, own)?);
        }
        routes.sort_by_key(|route| Reverse(route.zone.wire().len()));
        // A holder of shares stops at half of the places, but a route that is alone may have the whole bound.
        let is_alone = routes.iter().filter(|route| route.is_forwarded()).count() == 1;
        let places = if is_alone { settings.max_in_flight.saturating_mul(2) } else { settings.max_in_flight };
        Ok(Arc::new(Self {
            routes: routes.into_iter().map(Arc::new).collect(),
            cache: Arc::new(Cache::new(settings)),
            flights: Mutex::default(),
            places: Shares::new(places),
            timeout: settings.timeout,
            stats,
            dropped: CancellationToken::new(),
        }))
    }

    /// Starts the probes, and follows resolv.conf files, until the forwarder is dropped. Call it once
    /// the listeners are up.
    pub fn start_upkeep(&self) {
        for route in self.routes.iter().filter(|route| route.is_forwarded()) {
            let upkeep = keep_up(Arc::clone(route), Arc::clone(&self.cache), self.timeout);
            tokio::spawn(self.dropped.clone().run_until_cancelled_owned(upkeep));
        }
    }

    pub fn is_enabled(&self) -> bool {
        self.routes.iter().any(|route| route.is_forwarded())
    }

    /// For example `10.0.0.2:53, 10.0.0.3:53; 10.1.0.2:53 for corp.example`.
    pub fn describe(&self) -> String {
        let routes: Vec<_> = self.routes.iter().rev().map(|route| route.describe()).collect();
        routes.join("; ")
    }

    /// `None` if the name is not forwarded.
    pub fn route(&self, name: &[u8]) -> Option<RouteId> {
        let position = self.routes.iter().position(|route| route.zone.contains(name))?;
        self.routes[position].is_forwarded().then_some(RouteId(position))
    }

    pub fn covers(&self, name: &[u8]) -> bool {
        self.route(name).is_some()
    }

    /// Whether `name`, which lies in `domain`, also lies in a more specific zone of the settings.
    #[inline]
    pub fn has_zone_inside(&self, domain: &[u8], name: &[u8]) -> bool {
        let mut longer = self.routes.iter().take_while(|route| route.zone.wire().len() > domain.len());
        longer.any(|route| route.zone.contains(name))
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
        self.resolve_for(Asker::Client, question).await
    }

    async fn resolve_for(self: &Arc<Self>, asker: Asker, question: Question<'_>) -> Resolution {
        let route_id = self.route(question.name).ok_or(Error::NoUpstream)?;
        let route = &self.routes[route_id.0];
        probe::check(route, question.name, &self.stats)?;

        let key = question.key();
        let expired = match self.cache.get(&key) {
            Cached::Fresh(answer) => {
                self.stats.hits.inc();
                return Ok(answer);
            }
            Cached::Expired(answer) => Some(answer),
            Cached::Nothing => None,
        };
        self.stats.misses.inc();
        let Some(expired) = expired else {
            return self.join(asker, route_id, key, question)?.outcome().await;
        };

        let was_down = route.is_down();
        if let Ok(flight) = self.join(asker, route_id, key, question)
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
        let ask = |record_type: RecordType| self.resolve_for(Asker::Keyway, Question::plain(&name, record_type));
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

    /// The flight for this question. One is started if the question has not just failed, and its route has room.
    fn join(
        self: &Arc<Self>,
        asker: Asker,
        route: RouteId,
        key: CacheKey,
        question: Question<'_>,
    ) -> Result<Flight, Error> {
        let request = question.to_request()?;
        let mut flights = lock(&self.flights);
        if let Some(flight) = flights.get(&key) {
            return Ok(flight.clone());
        }
        if let Some(error) = self.cache.recent_failure(&key) {
            return Err(error);
        }
        let place = self.places.take(route);
        if place.is_none() && asker == Asker::Client {
            self.stats.refusals.inc();
            return Err(Error::Busy);
        }
        let (sender, outcome) = watch::channel(None);
        let flight = Flight { started: Instant::now(), outcome };
        flights.insert(key.clone(), flight.clone());
        drop(flights);

        let forwarder = Arc::clone(self);
        tokio::spawn(async move {
            let outcome = forwarder.fetch(&forwarder.routes[route.0], &key, &request).await;
            // Freed first, so that a client's next question cannot join a flight that is over.
            lock(&forwarder.flights).remove(&key);
            drop(place);
            sender.send_replace(Some(outcome));
        });
        Ok(flight)
    }

    async fn fetch(&self, route: &Route, key: &[u8], request: &Request) -> Resolution {
        let generation = self.cache.generation();
        match route.ask(request, self.timeout, &self.stats).await {
            Ok(response) => {
                let answer = Arc::new(Answer::new(request, &response, Instant::now()));
                self.cache.store(key, &answer, generation);
                Ok(answer)
            }
            // No upstream was troubled, so asking again costs nothing.
            Err(error @ (Error::Loop(_) | Error::NoServerYet | Error::Upstream(_, Failure::NoSocket))) => Err(error),
            Err(error) => {
                self.cache.store_failure(key, &error, generation);
                Err(error)
            }
        }
    }
}

impl Drop for Forwarder {
    fn drop(&mut self) {
        self.dropped.cancel();
    }
}
