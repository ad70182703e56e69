//! Reads of Consul's key-value store, from Consul or through a gateway. Callers who wait on the
//! same read share one watch.

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use foldhash::HashMap;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::cursor::{Cursor, Step};
use super::remote::{Request, is_tidy, segment};
use super::{Attempt, Fault, Kv, KvRead, KvReply, repeat};

const MAX_WATCHES: usize = 1024;
const MAX_REPLY: u64 = 32 << 20;
const POLL_INTERVAL: Duration = Duration::from_secs(2);
const LONGEST_QUEUE: Duration = Duration::from_secs(5);

/// `None` until the first read has ended.
type Latest = Option<Result<KvReply, Fault>>;

/// How a source sends one read.
pub trait KvReader: Send + Sync + 'static {
    /// How many reads that do not block may be under way.
    const READS: usize;

    /// `request` is the read as Consul spells it. Blocks unless `index` is 0. `None` if a blocking
    /// read was only interrupted.
    fn send(
        &self,
        read: &KvRead,
        request: Request,
        index: u64,
    ) -> impl Future<Output = Result<Option<KvReply>, Fault>> + Send;

    /// A permit for one blocking query. Without one the read is polled.
    fn watch_permit(&self) -> Option<OwnedSemaphorePermit>;
}

pub struct Store<R> {
    shared: Arc<Shared<R>>,
    stop: DropGuard,
}

struct Shared<R> {
    reader: R,
    reads: Semaphore,
    watches: Mutex<HashMap<KvRead, watch::Sender<Latest>>>,
}

/// One blocking query after another, for all who wait on one read.
struct SharedWatch<R> {
    shared: Arc<Shared<R>>,
    read: KvRead,
    latest: watch::Sender<Latest>,
    cursor: Cursor,
}

impl<R: KvReader> Store<R> {
    pub fn new(reader: R) -> Self {
        let shared = Arc::new(Shared { reader, reads: Semaphore::new(R::READS), watches: Mutex::default() });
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
impl<R: KvReader> Kv for Store<R> {
    async fn read(&self, read: &KvRead) -> Result<KvReply, Fault> {
        self.shared.fetch(read, 0).await?.ok_or_else(|| Fault::new("the read was interrupted"))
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

impl<R: KvReader> Shared<R> {
    async fn fetch(&self, read: &KvRead, index: u64) -> Result<Option<KvReply>, Fault> {
        if !read.key.is_empty() && !is_tidy(&read.key) {
            return Ok(Some(KvReply::own(400, "a key cannot have an empty segment, or one that is . or ..")));
        }
        let busy = |_| Fault::new("too many KV reads are waiting for Consul; ask again");
        let _permit =
            if index == 0 { Some(timeout(LONGEST_QUEUE, self.reads.acquire()).await.map_err(busy)?) } else { None };
        let path: Vec<String> = read.key.split('/').map(|part| segment(part).to_string()).collect();
        let request = Request::get(format!("/v1/kv/{}", path.join("/"))).limit(MAX_REPLY);
        let request = read.parameters.iter().fold(request, |request, (name, value)| request.query(name, value));
        self.reader.send(read, request, index).await
    }
}

impl<R> SharedWatch<R> {
    /// Under the lock, so that nobody subscribes to a watch that is ending.
    fn leave_if_unused(&self) -> bool {
        let mut watches = self.shared.watches.lock().unwrap_or_else(PoisonError::into_inner);
        self.latest.receiver_count() == 0 && watches.remove(&self.read).is_some()
    }
}

impl<R: KvReader> Attempt for SharedWatch<R> {
    async fn attempt(&mut self) -> Result<ControlFlow<()>, Fault> {
        let mut permit = None;
        if self.cursor.step() == Step::Watch {
            permit = self.shared.reader.watch_permit();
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
        let Some(reply) = self.shared.fetch(&self.read, self.cursor.index()).await? else {
            self.cursor.poll();
            return Ok(ControlFlow::Continue(()));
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
