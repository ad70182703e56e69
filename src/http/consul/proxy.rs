//! The keys outside the tree, which are read from Consul with the caller's token.
//!
//! The last reply to each read is held, and served while Consul is down. confd gives up on a
//! template if any one read fails, so without that an outage would also hide service changes.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::http::{StatusCode, header};
use axum::response::Response;
use bytes::Bytes;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use tokio::time::{Instant, sleep_until};

use super::contact::{Lag, with_contact};
use crate::fault::Fault;
use crate::http::failure::Failure;
use crate::http::replies::{JSON, with_index};
use crate::kv::{Kv, KvRead, KvReply};

const HELD_BYTES: u64 = 32 * 1024 * 1024;
/// How long Consul may take over a read for which there is a held reply.
const PATIENCE: Duration = Duration::from_secs(2);
const WATCH_TIME: Duration = Duration::from_mins(1);
/// The least time between watches that bring nothing new.
const PAUSE: Duration = Duration::from_secs(1);

pub struct KvProxy {
    consul: Mutex<Option<Arc<dyn Kv>>>,
    /// By token too, so that no caller sees what another was allowed to read.
    held: Cache<KvRead, (KvReply, Instant)>,
}

pub struct Proxied {
    pub reply: KvReply,
    pub lag: Lag,
}

impl Proxied {
    pub fn into_response(self, is_raw: bool) -> Response {
        let Self { reply: KvReply { status, index, body }, lag } = self;
        let status = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY);
        let content_type = if status == StatusCode::OK && !is_raw { JSON } else { "text/plain; charset=utf-8" };
        // A stored value must never run as a page of this origin.
        let headers = [(header::CONTENT_TYPE, content_type), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
        with_contact(with_index((status, headers, body), index.max(1)), lag)
    }
}

impl Default for KvProxy {
    fn default() -> Self {
        let held = Cache::builder().max_capacity(HELD_BYTES).eviction_policy(EvictionPolicy::lru()).weigher(weigh);
        Self { consul: Mutex::default(), held: held.build() }
    }
}

impl KvProxy {
    pub fn set(&self, consul: Option<Arc<dyn Kv>>) {
        *self.consul() = consul;
    }

    pub async fn read(&self, read: &KvRead) -> Result<Proxied, Failure> {
        let Some(consul) = self.consul().clone() else {
            let reply = KvReply { status: StatusCode::NOT_FOUND.as_u16(), index: 1, body: Bytes::new() };
            return Ok(Proxied { reply, lag: None });
        };
        let must_be_current = read.parameters.iter().any(|(name, _)| name == "consistent");
        let Some((held, at)) = self.held.get(read).filter(|_| !must_be_current) else {
            return self.accept(read, consul.read(read).await);
        };
        let fresh = tokio::time::timeout(PATIENCE, consul.read(read)).await.ok();
        let fresh = fresh.and_then(|result| self.accept(read, result).ok());
        Ok(fresh.unwrap_or_else(|| Proxied { reply: held, lag: Some(at.elapsed()) }))
    }

    /// Waits until Consul's reply is no longer `seen`, through any outage.
    pub async fn changed(&self, read: &KvRead, seen: &KvReply) -> Proxied {
        loop {
            let started = Instant::now();
            let consul = self.consul().clone();
            if let Some(consul) = consul
                && let Ok(answer) = self.accept(read, consul.watch(read, seen.index, WATCH_TIME).await)
                && (answer.reply.index, answer.reply.status) != (seen.index, seen.status)
            {
                return answer;
            }
            sleep_until(started + PAUSE).await;
        }
    }

    fn accept(&self, read: &KvRead, result: Result<KvReply, Fault>) -> Result<Proxied, Failure> {
        let fail = |cause: &dyn std::fmt::Display| {
            Failure::cannot_tell(format_args!("keys outside _consul/ are read from Consul, which failed: {cause}"))
        };
        let reply = result.map_err(|fault| fail(&fault))?;
        match reply.status {
            200 | 404 => self.held.insert(read.clone(), (reply.clone(), Instant::now())),
            429 | 500.. => {
                return Err(fail(&format_args!("{} {}", reply.status, String::from_utf8_lossy(&reply.body))));
            }
            // A token that has lost its rights must not regain them in an outage.
            _ => self.held.invalidate(read),
        }
        Ok(Proxied { reply, lag: None })
    }

    fn consul(&self) -> MutexGuard<'_, Option<Arc<dyn Kv>>> {
        self.consul.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn weigh(read: &KvRead, (reply, _): &(KvReply, Instant)) -> u32 {
    let parameters: usize = read.parameters.iter().map(|(name, value)| name.len() + value.len()).sum();
    let token = read.token.as_ref().map_or(0, |token| token.expose().len());
    u32::try_from(512 + read.key.len() + parameters + token + reply.body.len()).unwrap_or(u32::MAX)
}
