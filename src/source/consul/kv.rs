//! Consul's key-value store, read with the caller's token alone. Callers who wait on the same
//! read share one watch.

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use foldhash::HashMap;
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::api::{self, Api, Mode, WAIT};
use super::budget::KV_READS;
use crate::source::cursor::{Cursor, Step};
use crate::source::remote::{Request, segment};
use crate::source::{Attempt, Fault, Kv, KvRead, KvReply, repeat};

const MAX_WATCHES: usize = 1024;
const MAX_REPLY: u64 = 32 << 20;
const POLL_INTERVAL: Duration = Duration::from_secs(2);
const LONGEST_QUEUE: Duration = Duration::from_secs(5);

/// `None` until the first read has ended.
type Latest = Option<Result<KvReply, Fault>>;

pub struct Store {
    shared: Arc<Shared>,
    stop: DropGuard,
}

struct Shared {
    api: Arc<Api>,
    reads: Semaphore,
    watches: Mutex<HashMap<KvRead, watch::Sender<Latest>>>,
}

/// One blocking query after another, for all who wait on one read.
struct SharedWatch {
    shared: Arc<Shared>,
    read: KvRead,
    latest: watch::Sender<Latest>,
    cursor: Cursor,
}

impl Store {
    pub fn new(api: Arc<Api>) -> Self {
        let shared = Arc::new(Shared { api, reads: Semaphore::new(KV_READS), watches: Mutex::default() });
        Self { shared, stop: CancellationToken::new().drop_guard() }
    }

    fn subscribe(&self, read: &KvRead) -> Result<watch::Receiver<Latest>, Fault> {
        let mut watches = self.shared.watches.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(latest) = watches.get(read) {
            return Ok(latest.subscribe());
        }
        if watches.len() >= MAX_WATCHES {
            return Err(Fault::new(format!(
                "{MAX_WATCHES} different KV reads are being watched already; watch a prefix instead"
            )));
        }
        let (latest, receiver) = watch::channel(None);
        watches.insert(read.clone(), latest.clone());
        let watch =
            SharedWatch { shared: Arc::clone(&self.shared), read: read.clone(), latest, cursor: Cursor::default() };
        tokio::spawn(self.stop.token().clone().run_until_cancelled_owned(repeat(watch)));
        Ok(receiver)
    }
}

#[async_trait]
impl Kv for Store {
    async fn read(&self, read: &KvRead) -> Result<KvReply, Fault> {
        self.shared.fetch(read, 0).await
    }

    async fn watch(&self, read: &KvRead, index: u64, wait: Duration) -> Result<KvReply, Fault> {
        if index == 0 {
            return self.read(read).await;
        }
        let mut latest = self.subscribe(read)?;
        // The caller may have read more recently than the shared watch, so a lower index is news
        // only if a read of its own agrees.
        let moved = async {
            loop {
                let seen = latest.borrow_and_update().clone();
                match seen {
                    Some(Ok(reply)) if reply.index > index => return Some(Ok(reply)),
                    Some(Ok(reply)) if reply.index == index => {}
                    Some(_) => match self.read(read).await {
                        Ok(reply) if reply.index == index => {}
                        other => return Some(other),
                    },
                    None => {}
                }
                latest.changed().await.ok()?;
            }
        };
        let moved = timeout(wait, moved).await.ok().flatten();
        let unchanged = || latest.borrow().clone().filter(|seen| seen.as_ref().is_ok_and(|reply| reply.index == index));
        match moved.or_else(unchanged) {
            Some(outcome) => outcome,
            None => self.read(read).await,
        }
    }
}

impl Shared {
    async fn fetch(&self, read: &KvRead, index: u64) -> Result<KvReply, Fault> {
        if !read.key.is_empty() && !api::is_tidy(&read.key) {
            let body = Bytes::from_static(b"a key cannot have an empty segment, or one that is . or ..");
            return Ok(KvReply { status: 400, index: 0, body });
        }
        let busy = |_| Fault::new("too many KV reads are waiting for Consul; ask again");
        let _permit =
            if index == 0 { Some(timeout(LONGEST_QUEUE, self.reads.acquire()).await.map_err(busy)?) } else { None };
        let path: Vec<String> = read.key.split('/').map(|part| segment(part).to_string()).collect();
        let request = Request::get(format!("/v1/kv/{}", path.join("/"))).on_behalf_of(read.token.clone());
        let request = read.parameters.iter().fold(request, |request, (name, value)| request.query(name, value));
        let reply =
            self.api.remote.send(&request.blocking(index, WAIT.min(self.api.longest_wait())).limit(MAX_REPLY)).await?;
        let (status, index) = match reply.status() {
            status @ (200 | 404) => (status, api::index(&reply)),
            // Such a reply may carry an index that means nothing.
            status @ (400 | 401 | 403) => (status, 0),
            // Consul 1.22 reports this mistake of the caller's as its own.
            500 if read.key.trim() != read.key => {
                let body = Bytes::from_static(b"a key cannot begin or end with a space");
                return Ok(KvReply { status: 400, index: 0, body });
            }
            _ => return Err(reply.fault().await),
        };
        Ok(KvReply { status, index, body: reply.bytes().await? })
    }
}

impl SharedWatch {
    /// Under the lock, so that nobody subscribes to a watch that is ending.
    fn leave_if_unused(&self) -> bool {
        let mut watches = self.shared.watches.lock().unwrap_or_else(PoisonError::into_inner);
        self.latest.receiver_count() == 0 && watches.remove(&self.read).is_some()
    }
}

impl Attempt for SharedWatch {
    async fn attempt(&mut self) -> Result<ControlFlow<()>, Fault> {
        let mut permit = None;
        if self.cursor.step() == Step::Watch {
            permit = self.shared.api.budget.kv.take();
            if permit.is_none() {
                self.cursor.poll();
            }
        }
        if self.cursor.step() == Step::Poll {
            sleep(POLL_INTERVAL).await;
        }
        if self.leave_if_unused() {
            return Ok(ControlFlow::Break(()));
        }
        let (index, asked) = (self.cursor.index(), Instant::now());
        let reply = match self.shared.fetch(&self.read, index).await {
            Err(fault)
                if index > 0
                    && self.shared.api.interruption(&fault, Mode::Watch { index, wait: WAIT }, asked).is_some() =>
            {
                self.cursor.poll();
                return Ok(ControlFlow::Continue(()));
            }
            reply => reply?,
        };
        drop(permit);
        self.cursor.advance(reply.index);
        self.latest.send_replace(Some(Ok(reply)));
        Ok(ControlFlow::Continue(()))
    }

    async fn failed(&mut self, fault: Fault) {
        self.cursor.restart();
        self.latest.send_replace(Some(Err(fault)));
    }
}
