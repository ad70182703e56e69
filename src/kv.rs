//! Reads of a registry's own key-value store, on a caller's behalf.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use crate::fault::Fault;
use crate::secret::Secret;

/// Marks a read that a follower passes to its gateway, and counts the keyways that it has been through.
pub const HOPS_PARAMETER: &str = "keyway-hops";

#[async_trait]
pub trait Kv: Send + Sync {
    /// Reads with the caller's token and no other credential.
    async fn read(&self, read: &KvRead) -> Result<KvReply, Fault>;

    /// As `read`, once the index has moved from `index` or `wait` has passed. Callers with the
    /// same read share one watch.
    async fn watch(&self, read: &KvRead, index: u64, wait: Duration) -> Result<KvReply, Fault>;
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct KvRead {
    /// Decoded, without a leading slash.
    pub key: String,
    /// Without `index`, `wait` and `token`.
    pub parameters: Vec<(String, String)>,
    pub token: Option<Secret>,
    /// How many followers have passed it on.
    pub hops: u8,
}

/// Consul's own reply, 403 and 404 included.
#[derive(Clone, Debug)]
pub struct KvReply {
    pub status: u16,
    /// 0 if the reply had none.
    pub index: u64,
    pub body: Bytes,
    /// Set if a gateway answered with what it holds: how long ago it last read that.
    pub lag: Option<Duration>,
}

impl KvRead {
    pub fn has(&self, parameter: &str) -> bool {
        self.parameters.iter().any(|(name, _)| name == parameter)
    }
}

impl KvReply {
    /// One that keyway gives in Consul's place.
    pub fn own(status: u16, body: &'static str) -> Self {
        Self { status, index: 0, body: Bytes::from_static(body.as_bytes()), lag: None }
    }
}
