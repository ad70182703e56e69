//! The last reply to each read of Consul's keys, which only the token that made the read can find.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use crate::catalog::ago;
use crate::kv::{KvRead, KvReply};

pub const HELD_BYTES: u64 = 32 * 1024 * 1024;
/// What an entry costs beside its body.
const OVERHEAD: usize = 256;

/// A digest of a read and its token, so that the token itself is never stored.
pub type ReadId = [u8; 32];

pub struct Held {
    /// With the time at which Consul last gave each.
    replies: Cache<ReadId, (KvReply, Instant)>,
    has_changed: AtomicBool,
}

impl Default for Held {
    fn default() -> Self {
        let weigh = |_: &ReadId, (reply, _): &(KvReply, Instant)| {
            u32::try_from(OVERHEAD + reply.body.len()).unwrap_or(u32::MAX)
        };
        let replies = Cache::builder().max_capacity(HELD_BYTES).eviction_policy(EvictionPolicy::lru()).weigher(weigh);
        Self { replies: replies.build(), has_changed: AtomicBool::new(false) }
    }
}

impl Held {
    /// Its lag is its age.
    pub fn get(&self, read: &KvRead) -> Option<KvReply> {
        self.replies.get(&id(read)).map(aged)
    }

    pub fn keep(&self, read: &KvRead, reply: &KvReply) {
        let id = id(read);
        let is_known = |(old, _): (KvReply, Instant)| {
            (old.status, old.index) == (reply.status, reply.index) && old.body == reply.body
        };
        let is_new = !self.replies.get(&id).is_some_and(is_known);
        self.restore(id, reply.clone());
        self.has_changed.fetch_or(is_new, Ordering::AcqRel);
    }

    pub fn forget(&self, read: &KvRead) {
        let was_held = self.replies.remove(&id(read)).is_some();
        self.has_changed.fetch_or(was_held, Ordering::AcqRel);
    }

    pub fn restore(&self, id: ReadId, reply: KvReply) {
        let read_at = ago(reply.lag.unwrap_or(Duration::ZERO));
        self.replies.insert(id, (reply, read_at));
    }

    /// Whether more than the replies' ages has changed since this was last asked.
    pub fn take_change(&self) -> bool {
        self.has_changed.swap(false, Ordering::AcqRel)
    }

    pub fn all(&self) -> Vec<(ReadId, KvReply)> {
        self.replies.run_pending_tasks();
        self.replies.iter().map(|(id, held)| (*id, aged(held))).collect()
    }
}

fn aged((reply, read_at): (KvReply, Instant)) -> KvReply {
    KvReply { lag: Some(read_at.elapsed()), ..reply }
}

/// How current a reply had to be is no part of it: consul-template repeats a `?stale` read without
/// that parameter when the reply is old. It is stored, so it must stay the same in every version.
fn id(read: &KvRead) -> ReadId {
    let token = read.token.as_ref().map_or("", |token| token.expose());
    let parameters = read.parameters.iter().filter(|(name, _)| !matches!(name.as_str(), "stale" | "consistent"));
    let mut digest = Sha256::new();
    for text in [token, &read.key].into_iter().chain(parameters.flat_map(|(name, value)| [name.as_str(), value])) {
        digest.update((text.len() as u64).to_be_bytes());
        digest.update(text);
    }
    digest.finalize().into()
}
