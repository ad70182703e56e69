//! Tells the gateway whose feed is being followed which services are in use, so that it follows those
//! closely, and learns from its replies how far behind it may be.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use foldhash::{HashMap, HashSet};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::endpoint::Endpoint;
use crate::catalog::ServiceId;
use crate::feed::{INTEREST_INTERVAL, InterestReply, InterestRequest, MOST_PASSED_UP, PassedUp, Subset};
use crate::lag::Lag;
use crate::source::interest::Subscription;
use crate::source::remote::Request;
use crate::source::{Attempt, Fault, Interest, Shift, Sought};

/// A list with a new service in it is sent after this long.
const LIST_INTERVAL: Duration = Duration::from_secs(1);
const REQUEST_INTERVAL: Duration = Duration::from_millis(25);
/// A gateway that has no such route, or a proxy that blocks it, is asked again after this long.
const UNSUPPORTED_PAUSE: Duration = Duration::from_mins(1);
const LARGEST_REPLY: u64 = 64 << 10;

pub struct Messenger {
    endpoints: Arc<[Endpoint]>,
    followed: watch::Receiver<usize>,
    subset: Subset,
    interest: Subscription,
    id: u32,
    ranking: Vec<Sought>,
    woken: Vec<Sought>,
    /// The last list that was sent, and when.
    sent: (HashSet<Arc<ServiceId>>, Instant),
    list_due: Instant,
    /// Nothing is sent to this gateway before then.
    paused_until: Instant,
    pub lag: Arc<GatewayLag>,
}

/// What the gateway last said.
#[derive(Default)]
pub struct GatewayLag(ArcSwapOption<Report>);

struct Report {
    asked: Instant,
    of_any: Option<Duration>,
    services: HashMap<Arc<ServiceId>, Duration>,
}

impl Messenger {
    /// `None` if no address can be a keyway's.
    pub fn new(
        endpoints: Arc<[Endpoint]>,
        followed: watch::Receiver<usize>,
        subset: Subset,
        interest: &Interest,
    ) -> Option<Self> {
        endpoints.iter().find_map(Endpoint::gateway)?;
        let now = Instant::now();
        Some(Self {
            endpoints,
            followed,
            subset,
            interest: interest.subscribe(),
            id: fastrand::u32(..),
            ranking: Vec::new(),
            woken: Vec::new(),
            sent: (HashSet::default(), now),
            list_due: now + LIST_INTERVAL,
            paused_until: now,
            lag: Arc::default(),
        })
    }

    async fn wait_until_due(&mut self) {
        loop {
            let due = if self.woken.is_empty() { self.list_due } else { Instant::now() }.max(self.paused_until);
            tokio::select! {
                biased;
                Ok(()) = self.followed.changed() => {
                    (self.list_due, self.paused_until) = (Instant::now(), Instant::now());
                    self.lag.0.store(None);
                }
                () = sleep_until(due) => return,
                shift = self.interest.next() => self.take(shift),
            }
        }
    }

    fn take(&mut self, shift: Shift) {
        match shift {
            Shift::Ranked(ranking) => {
                let followed = ranking.iter().filter(|sought| self.subset.includes(&sought.id.name));
                self.ranking = followed.take(MOST_PASSED_UP).cloned().collect();
                let (listed, sent) = &self.sent;
                if self.ranking.iter().any(|sought| !listed.contains(&sought.id)) {
                    self.list_due = self.list_due.min(*sent + LIST_INTERVAL);
                }
            }
            Shift::Woken(sought) if self.subset.includes(&sought.id.name) => {
                if self.woken.len() >= MOST_PASSED_UP {
                    self.woken.remove(0);
                }
                self.woken.push(sought);
            }
            Shift::Woken(_) => {}
        }
    }

    async fn send(&self, request: &InterestRequest) -> Result<InterestReply, Fault> {
        let gateway = self.endpoints.get(*self.followed.borrow()).and_then(Endpoint::gateway);
        let gateway = gateway.ok_or_else(|| Fault::new("the feed in use is not a keyway's, over HTTP"))?;
        let request = Request::post("/feed/interest", serde_json::to_vec(request).map_err(Fault::new)?);
        gateway.send(&request.limit(LARGEST_REPLY).extra()).await?.success().await?.json().await
    }
}

impl Attempt for Messenger {
    async fn attempt(&mut self) -> Result<ControlFlow<()>, Fault> {
        self.wait_until_due().await;
        let asked = Instant::now();
        let has_list = self.list_due <= asked;
        if has_list {
            self.sent = (self.ranking.iter().map(|sought| Arc::clone(&sought.id)).collect(), asked);
            self.list_due = asked + INTEREST_INTERVAL;
        }
        let request = InterestRequest {
            follower: self.id,
            services: has_list.then(|| self.ranking.iter().map(passed_up).collect()),
            woken: std::mem::take(&mut self.woken).iter().map(passed_up).collect(),
        };
        // A gateway that has frozen must not keep the list from the next one.
        let mut followed = self.followed.clone();
        let reply = tokio::select! {
            reply = self.send(&request) => reply?,
            Ok(()) = followed.changed() => return Ok(ControlFlow::Continue(())),
        };
        if has_list {
            let each = self.ranking.iter().zip(reply.services_behind_ms);
            let each = each.filter_map(|(sought, ms)| Some((Arc::clone(&sought.id), Duration::from_millis(ms?))));
            let report = Report { asked, of_any: reply.behind_ms.map(Duration::from_millis), services: each.collect() };
            self.lag.0.store(Some(Arc::new(report)));
        }
        Ok(ControlFlow::Continue(()))
    }

    /// It is no fault of the source's, whose feed goes on without it.
    async fn failed(&mut self, fault: Fault) {
        tracing::debug!("cannot tell the gateway which services are in use: {fault}");
        if matches!(fault.status(), Some(403..=405 | 501)) {
            self.paused_until = Instant::now() + UNSUPPORTED_PAUSE;
        }
    }

    fn interval(&self) -> Duration {
        REQUEST_INTERVAL
    }
}

impl Lag for GatewayLag {
    fn behind(&self, service: Option<&ServiceId>) -> Option<Duration> {
        let report = self.0.load_full().filter(|report| report.asked.elapsed() < INTEREST_INTERVAL * 3)?;
        let behind = service.and_then(|id| report.services.get(id).copied()).or(report.of_any)?;
        // A gateway that was behind may have gone on falling behind.
        Some(if behind.is_zero() { behind } else { behind.saturating_add(report.asked.elapsed()) })
    }
}

fn passed_up(Sought { id, weight, hops }: &Sought) -> PassedUp {
    let ServiceId { datacenter, namespace, name } = ServiceId::clone(id);
    PassedUp { name, namespace, datacenter, weight: *weight, hops: *hops }
}
