//! Consul's key-value store, read with the caller's token alone.

use std::sync::Arc;

use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;

use super::api::{self, Api, Mode, WAIT};
use super::budget::KV_READS;
use crate::source::kv::KvReader;
use crate::source::remote::Request;
use crate::source::{Fault, KvRead, KvReply};

pub struct Keys(pub Arc<Api>);

impl KvReader for Keys {
    const READS: usize = KV_READS;

    async fn send(&self, read: &KvRead, request: Request, index: u64) -> Result<Option<KvReply>, Fault> {
        let (api, asked) = (&self.0, Instant::now());
        let request = request.on_behalf_of(read.token.clone()).blocking(index, WAIT.min(api.longest_wait()));
        match self.fetch(read, &request).await {
            Err(fault) if index > 0 && api.interruption(&fault, Mode::Watch { index, wait: WAIT }, asked).is_some() => {
                Ok(None)
            }
            reply => reply.map(Some),
        }
    }

    fn watch_permit(&self) -> Option<OwnedSemaphorePermit> {
        self.0.budget.kv.take()
    }
}

impl Keys {
    async fn fetch(&self, read: &KvRead, request: &Request) -> Result<KvReply, Fault> {
        let reply = self.0.remote.send(request).await?;
        let (status, index) = match reply.status() {
            status @ (200 | 404) => (status, api::index(&reply)),
            // Such a reply may carry an index that means nothing.
            status @ (400 | 401 | 403) => (status, 0),
            // Consul 1.22 reports this mistake of the caller's as its own.
            500 if read.key.trim() != read.key => {
                return Ok(KvReply::own(400, "a key cannot begin or end with a space"));
            }
            _ => return Err(reply.fault().await),
        };
        Ok(KvReply { status, index, body: reply.bytes().await?, lag: None })
    }
}
