//! The reads that mirroring makes of one datacenter.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use serde_json::value::RawValue;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::model::{Instances, sort};
use crate::catalog::{Node, Text, fold};
use crate::source::consul::api::{Api, Mode, Read, Scope, is_addressable, no_leader, success};
use crate::source::consul::budget::{LOCAL_READS, REMOTE_READS};
use crate::source::consul::wire::{self, Entry, WireNode};
use crate::source::remote::segment;
use crate::source::{Context, Fault};

pub const NAMES_PATH: &str = "/v1/catalog/services";
pub const NODES_PATH: &str = "/v1/catalog/nodes";
/// The service under which Consul's servers register themselves.
pub const SERVERS: &str = "consul";
/// An agent can be well while the servers behind it are frozen.
const PULSE_TIMEOUT: Duration = Duration::from_secs(9);

pub struct Site {
    pub api: Arc<Api>,
    /// Lower-cased. `None` is the local one.
    pub datacenter: Option<Text>,
    /// For reads that do not block.
    pub reads: Semaphore,
}

/// Lower-cased service names, each with a digest of its spellings and tags.
pub type Names = HashMap<Text, u64>;

pub struct Nodes {
    /// Sorted by name, and without their checks.
    pub list: Arc<[Arc<Node>]>,
    /// The datacenter that they say they are in.
    pub datacenter: Option<Text>,
}

pub struct Outline {
    pub names: Read<Names>,
    pub nodes: Read<Nodes>,
}

pub fn service_path(name: &str) -> String {
    format!("/v1/health/service/{}", segment(name))
}

impl Site {
    pub fn new(api: Arc<Api>, datacenter: Option<Text>) -> Self {
        let reads = Semaphore::new(if datacenter.is_none() { LOCAL_READS } else { REMOTE_READS });
        Self { api, datacenter, reads }
    }

    pub fn scope(&self) -> Scope<'_> {
        Scope { datacenter: self.datacenter.as_deref(), ..Scope::default() }
    }

    pub async fn fetch(&self, path: &str, mode: Mode) -> Result<Read<Bytes>, Fault> {
        let _turn = if matches!(mode, Mode::Watch { .. }) { None } else { self.reads.acquire().await.ok() };
        self.api.fetch(path, self.scope(), mode).await
    }

    /// Any other read would be held for seconds in the hope of an election.
    pub async fn require_leader(&self) -> Result<(), Fault> {
        let request = self.api.request("/v1/status/leader", self.scope(), Mode::Stale);
        let leader: Text =
            promptly(async { success(self.api.remote.send(&request).await?).await?.json().await }).await?;
        if leader.is_empty() { Err(no_leader()) } else { Ok(()) }
    }

    /// Shows what no watch wakes for: a lost leader, a revoked token. Gives whether the servers are visible.
    pub async fn pulse(&self) -> Result<bool, Fault> {
        let read = promptly(self.api.fetch(&service_path(SERVERS), self.scope(), Mode::Stale)).await?;
        Ok(!self.decode_service(SERVERS, read).await?.value.is_empty())
    }

    pub async fn outline(&self, mode: Mode) -> Result<Outline, Fault> {
        let names = self.decode_names(self.fetch(NAMES_PATH, mode).await?).await?;
        let nodes = self.decode_nodes(self.fetch(NODES_PATH, mode).await?).await?;
        Ok(Outline { names, nodes })
    }

    pub async fn service(&self, name: &str, mode: Mode) -> Result<Read<Instances>, Fault> {
        self.decode_service(name, self.fetch(&service_path(name), mode).await?).await
    }

    /// The leader's word on a service.
    pub async fn confirm(&self, name: &str) -> Result<Read<Instances>, Fault> {
        self.require_rights().await?;
        let read = self.service(name, Mode::Consistent).await?;
        if read.value.is_empty() {
            self.require_rights().await?;
        }
        Ok(read)
    }

    /// A token that has lost its rights is told that a name is empty, so that counts only if
    /// something else can be seen both before the read and after it.
    pub async fn require_rights(&self) -> Result<(), Fault> {
        if self.service(SERVERS, Mode::Stale).await?.value.is_empty() {
            self.outline(Mode::Consistent).await?.require_visible()?;
        }
        Ok(())
    }

    pub async fn decode_service(&self, name: &str, read: Read<Bytes>) -> Result<Read<Instances>, Fault> {
        let (name, is_translated) = (Text::from(name), self.is_translated(&read));
        self.decode(read, move |body, context| {
            let entries = wire::list::<Entry>(body, context)?;
            Ok(sort(wire::instances(
                entries.filter(|entry| entry.service.service.eq_ignore_ascii_case(&name)),
                is_translated,
            )))
        })
        .await
    }

    pub async fn decode_names(&self, read: Read<Bytes>) -> Result<Read<Names>, Fault> {
        self.decode(read, |body, context| {
            let digest = |text: &str| foldhash::fast::FixedState::default().hash_one(text);
            let mut names = Names::default();
            for (name, tags) in serde_json::from_slice::<HashMap<Text, &RawValue>>(body)? {
                if !is_addressable(&name) {
                    context.skipped(format_args!("the service {name:?}, whose name cannot be part of a URL"));
                    continue;
                }
                let tags: Option<Vec<Text>> = serde_json::from_str(tags.get()).unwrap_or_default();
                // A sum, because the order of both varies between reads.
                let sum = names.entry(fold(&name)).or_default();
                *sum = tags.iter().flatten().chain([&name]).fold(*sum, |sum, text| sum.wrapping_add(digest(text)));
            }
            Ok(names)
        })
        .await
    }

    pub async fn decode_nodes(&self, read: Read<Bytes>) -> Result<Read<Nodes>, Fault> {
        let is_translated = self.is_translated(&read);
        self.decode(read, move |body, context| {
            let (mut list, mut datacenter) = (Vec::new(), None);
            for mut node in wire::list::<WireNode>(body, context)? {
                if is_translated {
                    node.untranslate();
                }
                list.push(Arc::new(node.to_node(&[])));
                datacenter = datacenter.or(Some(node.datacenter).filter(|name| !name.is_empty()));
            }
            list.sort_by(|a, b| a.name.cmp(&b.name));
            Ok(Nodes { list: list.into(), datacenter })
        })
        .await
    }

    fn is_translated(&self, read: &Read<Bytes>) -> bool {
        read.stamp.translates && self.datacenter.is_some()
    }

    pub async fn decode<T: Send + 'static>(
        &self,
        read: Read<Bytes>,
        parser: impl FnOnce(&[u8], &Context) -> serde_json::Result<T> + Send + 'static,
    ) -> Result<Read<T>, Fault> {
        Ok(Read { value: self.api.decode(read.value, parser).await?, stamp: read.stamp })
    }
}

impl Outline {
    /// A working cluster always lists its own servers, and ACLs hide things without an error.
    pub fn require_visible(&self) -> Result<(), Fault> {
        let (unseen, rights) = match (self.names.value.is_empty(), self.nodes.value.list.is_empty()) {
            (false, false) => return Ok(()),
            (false, true) => ("no nodes", "node:read"),
            (true, false) => ("no services", "service:read"),
            (true, true) => ("no services and no nodes", "service:read and node:read"),
        };
        Err(Fault::new(format!("Consul shows {unseen} to keyway; give it an ACL token with {rights} on every name")))
    }
}

async fn promptly<T>(read: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    timeout(PULSE_TIMEOUT, read).await.unwrap_or_else(|_| {
        let seconds = PULSE_TIMEOUT.as_secs();
        Err(Fault::new(format!(
            "Consul's servers did not answer within {seconds} s; check that they are not frozen or cut off"
        )))
    })
}
