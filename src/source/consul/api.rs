//! Requests to Consul's HTTP API, and what its headers say of a reply.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

use super::budget::Budget;
use super::datacenters::Datacenters;
use super::ledger::Ledger;
use super::waits::{Interruption, SHORTEST_WAIT, Waits};
use crate::catalog::Instance;
use crate::source::remote::{Remote, Reply, Request, is_tidy};
use crate::source::{Context, Fault, FaultKind};

/// Short, because a blocking query keeps its slot at the agent even after it is cancelled.
pub const WAIT: Duration = Duration::from_mins(1);
/// A follower that has not heard from the leader for this long is as good as leaderless.
const MAX_LAG_MILLIS: u64 = 10_000;
/// Larger bodies are parsed off the async threads.
const INLINE_PARSE: usize = 128 << 10;
const PROBE_TIMEOUT: Duration = Duration::from_secs(4);
/// Encoded, a name of this many bytes still fits the request line that proxies usually allow.
const LONGEST_NAME: usize = 2048;

pub struct Api {
    pub remote: Remote,
    pub context: Context,
    pub budget: Budget,
    pub datacenters: Datacenters,
    pub ledger: Arc<Ledger>,
    pub learns_servers: bool,
    pub waits: Mutex<Waits>,
    /// Some reply has come from an agent's view of a stream.
    pub is_streaming: AtomicBool,
    pub started: Instant,
}

/// Lower-cased. `None` means the source's own.
#[derive(Clone, Copy, Default)]
pub struct Scope<'a> {
    pub datacenter: Option<&'a str>,
    pub namespace: Option<&'a str>,
    pub partition: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Any server may answer.
    Stale,
    /// The leader answers, once it has made sure that it still leads.
    Consistent,
    Watch {
        index: u64,
        wait: Duration,
    },
}

pub struct Read<T> {
    pub value: T,
    pub stamp: Stamp,
}

/// What the request and the headers say of a reply.
#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    /// At least 1.
    pub index: u64,
    /// The data is no older than this, but for the lag of a follower.
    pub asked: Instant,
    pub is_consistent: bool,
    /// It comes from the agent's view of a stream, which may have stalled.
    pub is_streamed: bool,
    /// The agent gives other datacenters' WAN addresses in place of their own.
    pub translates: bool,
}

impl Api {
    pub fn request(&self, path: &str, scope: Scope<'_>, mode: Mode) -> Request {
        let datacenter = scope.datacenter.map(|name| self.datacenters.spelling(name));
        let own = self.datacenters.to_send();
        let qualifiers = [
            ("dc", datacenter.as_deref()),
            ("ns", scope.namespace.or(own.namespace.as_deref())),
            ("partition", scope.partition.or(own.partition.as_deref())),
        ];
        let mut request = Request::get(path);
        for (name, value) in qualifiers {
            if let Some(value) = value {
                request = request.query(name, value);
            }
        }
        match mode {
            Mode::Stale => request.query("stale", ""),
            Mode::Consistent => request.query("consistent", ""),
            Mode::Watch { index, wait } => request.query("stale", "").blocking(index, wait.min(self.longest_wait())),
        }
    }

    /// A successful reply from a server that has a leader.
    pub async fn fetch(&self, path: &str, scope: Scope<'_>, mode: Mode) -> Result<Read<Bytes>, Fault> {
        let asked = Instant::now();
        let reply = self.remote.send(&self.request(path, scope, mode)).await?;
        // Boxed, so that the thousands of watches that are still waiting have no room for it.
        Box::pin(async move {
            let reply = success(reply).await?;
            let stamp = Stamp::of(&reply, asked, mode)?;
            Ok(Read { value: reply.bytes().await?, stamp })
        })
        .await
    }

    /// Whether the source's own names are in another Enterprise namespace than the default one.
    pub fn has_namespace(&self) -> bool {
        self.datacenters.own().namespace.is_some()
    }

    pub fn longest_wait(&self) -> Duration {
        self.waits().longest(Instant::now())
    }

    /// Tells whether a request that failed was a watch that was only interrupted, and learns from that.
    pub fn interruption(&self, fault: &Fault, mode: Mode, asked: Instant) -> Option<Interruption> {
        let (source, lasted) = (self.context.sink.source(), asked.elapsed());
        let how = Interruption::of(fault, lasted).filter(|_| matches!(mode, Mode::Watch { .. }))?;
        tracing::debug!(source, "a watch was interrupted: {fault}");
        match how {
            Interruption::Refused => self.budget.note_refusal(source, fault),
            Interruption::CutOff => {
                if let Some(wait) = self.waits().note_cut(Instant::now(), lasted) {
                    tracing::info!(
                        source,
                        "idle requests to Consul are cut off after {lasted:.0?}, so watches now wait for {wait:.1?}"
                    );
                }
            }
        }
        Some(how)
    }

    /// Only a blocking query shows whether the agent streams. With index 1 it answers at once, unless
    /// its stream is out of order, so no proper answer counts as a yes.
    pub async fn probe_streaming(&self, scope: Scope<'_>) -> Result<bool, Fault> {
        let probe = self.fetch("/v1/health/service/consul", scope, Mode::Watch { index: 1, wait: SHORTEST_WAIT });
        let is_streaming = match tokio::time::timeout(PROBE_TIMEOUT, probe).await {
            Ok(Ok(read)) => read.stamp.is_streamed,
            Ok(Err(fault)) if Interruption::of(&fault, Duration::ZERO).is_none() => return Err(fault),
            Ok(Err(_)) | Err(_) => true,
        };
        self.is_streaming.fetch_or(is_streaming, Ordering::Relaxed);
        Ok(is_streaming)
    }

    fn waits(&self) -> MutexGuard<'_, Waits> {
        self.waits.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Offers the cluster's servers as further addresses, if the settings ask for that.
    pub fn learn(&self, servers: &[Arc<Instance>]) {
        if self.learns_servers && !servers.is_empty() {
            self.remote.learn(servers.iter().filter_map(|server| server.plain_address()?.ip()).collect());
        }
    }

    pub async fn decode<T: Send + 'static>(
        &self,
        body: Bytes,
        parser: impl FnOnce(&[u8], &Context) -> serde_json::Result<T> + Send + 'static,
    ) -> Result<T, Fault> {
        let parsed = if body.len() <= INLINE_PARSE {
            parser(&body, &self.context)
        } else {
            let context = self.context.clone();
            tokio::task::spawn_blocking(move || parser(&body, &context)).await.map_err(Fault::new)?
        };
        parsed.map_err(|error| {
            let (line, column) = (error.line(), error.column());
            Fault::new(format!(
                "Consul sent a reply that is not the expected JSON (line {line}, column {column}); check the address"
            ))
        })
    }
}

impl Stamp {
    pub fn of(reply: &Reply, asked: Instant, mode: Mode) -> Result<Self, Fault> {
        if !has_leader(reply) {
            return Err(no_leader());
        }
        Ok(Self {
            index: index(reply).max(1),
            asked,
            is_consistent: mode == Mode::Consistent,
            is_streamed: is_streamed(reply),
            translates: translates(reply),
        })
    }
}

/// 0 if the reply has none.
pub fn index(reply: &Reply) -> u64 {
    reply.number("x-consul-index").unwrap_or_default()
}

pub fn translates(reply: &Reply) -> bool {
    reply.header("x-consul-translate-addresses") == Some("true")
}

pub fn is_streamed(reply: &Reply) -> bool {
    reply.header("x-consul-query-backend") == Some("streaming")
}

pub fn has_leader(reply: &Reply) -> bool {
    // An agent that answers from its own view of a stream fills these headers with nothing.
    is_streamed(reply)
        || (reply.header("x-consul-knownleader") != Some("false")
            && reply.number("x-consul-lastcontact").is_none_or(|millis| millis <= MAX_LAG_MILLIS))
}

pub async fn success(reply: Reply) -> Result<Reply, Fault> {
    reply.success().await.map_err(|fault| if fault.kind() == FaultKind::NoLeader { no_leader() } else { fault })
}

pub fn no_leader() -> Fault {
    let message = "Consul has no leader; check that most of its servers are running and can reach each other";
    Fault::of(FaultKind::NoLeader, message)
}

/// Whether a service, node or query can be asked for. Consul refuses a path with a control character.
pub fn is_addressable(name: &str) -> bool {
    name.len() <= LONGEST_NAME && is_tidy(name) && !name.contains(char::is_control)
}
