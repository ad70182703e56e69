//! The requests that mirroring makes of one datacenter.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use serde_json::value::RawValue;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::catalog::{Text, fold};
use crate::key::DEFAULT_NAMESPACE;
use crate::source::consul::api::{Api, Mode, Read, Scope, is_addressable, no_leader, success};
use crate::source::consul::budget::{LOCAL_READS, REMOTE_READS};
use crate::source::consul::mirror::{
    Answer, Checks, Cluster, Instances, Lists, Names, News, NodeList, Nodes, Query, Topic, sort,
};
use crate::source::consul::wire::{self, ServiceEntry, WireCheck, WireNode};
use crate::source::remote::segment;
use crate::source::{Context, Fault, FaultKind};

/// The service under which Consul's servers register themselves.
pub const SERVERS: &Text = &Text::const_new("consul");
/// An agent can be well while the servers behind it are frozen.
const SERVERS_TIMEOUT: Duration = Duration::from_secs(9);
/// How much of a name the log shows.
const MAX_SHOWN: usize = 200;

pub struct DatacenterReader {
    pub api: Arc<Api>,
    /// Lower-cased. `None` is the local one.
    pub datacenter: Option<Text>,
    /// Permits for reads that do not block.
    pub reads: Semaphore,
    has_warned: AtomicBool,
}

impl DatacenterReader {
    pub fn new(api: Arc<Api>, datacenter: Option<Text>) -> Self {
        let reads = Semaphore::new(if datacenter.is_none() { LOCAL_READS } else { REMOTE_READS });
        Self { api, datacenter, reads, has_warned: AtomicBool::new(false) }
    }

    pub async fn answer(&self, query: Query) -> Result<Answer, Fault> {
        Ok(match query {
            Query::Cluster => Answer::Cluster(self.cluster().await?),
            Query::Lists(mode) => Answer::Lists(self.lists(mode).await?),
            Query::Dump(held, nodes, mode) => Answer::Dump(self.dump(held, nodes, mode).await?),
            Query::Scan(name, mode) => Answer::Scan(name.clone(), self.service(&name, mode).await),
            Query::Reread(name) => Answer::Service(name.clone(), self.service(&name, Mode::Stale).await),
            Query::Refresh(name) => Answer::Refresh(name.clone(), self.refresh(&name).await),
            Query::Confirm(name) => {
                self.require_rights().await?;
                let read = self.service(&name, Mode::Consistent).await;
                if read.as_ref().is_ok_and(|read| read.value.is_empty()) {
                    self.require_rights().await?;
                }
                Answer::Service(name, read)
            }
            Query::Rights => self.require_rights().await.map(|()| Answer::Rights)?,
            Query::Streaming => Answer::Streaming(self.api.probe_streaming(self.scope()).await?),
            Query::Heartbeat => Answer::Heartbeat { sees_servers: self.sees_servers().await? },
        })
    }

    /// A token that has lost its rights is told that a name is empty, so that counts only if
    /// something else can be seen both before the read and after it.
    pub async fn require_rights(&self) -> Result<(), Fault> {
        // The servers are in the default namespace, and say nothing of the rights in another.
        if self.api.has_namespace() || self.service(SERVERS, Mode::Stale).await?.value.is_empty() {
            self.lists(Mode::Consistent).await?.require_visible()?;
        }
        Ok(())
    }

    pub fn scope(&self) -> Scope<'_> {
        Scope { datacenter: self.datacenter.as_deref(), ..Scope::default() }
    }

    /// Where the servers and the checks on nodes are.
    pub(super) fn default_namespace(&self) -> Scope<'_> {
        Scope { namespace: self.api.has_namespace().then_some(DEFAULT_NAMESPACE), ..self.scope() }
    }

    pub async fn fetch(&self, topic: &Topic, mode: Mode) -> Result<Read<Bytes>, Fault> {
        let _permit = if matches!(mode, Mode::Watch { .. }) { None } else { self.reads.acquire().await.ok() };
        let of_nodes = matches!(topic, Topic::Failing(checks) if checks.of_nodes_only);
        self.api.fetch(&path(topic), if of_nodes { self.default_namespace() } else { self.scope() }, mode).await
    }

    pub async fn decode_news(&self, topic: &Topic, read: Read<Bytes>) -> Result<News, Fault> {
        Ok(match topic {
            Topic::Names => News::Names(self.decode(read, parse_names).await?),
            Topic::Nodes => News::Nodes(self.decode_nodes(read).await?),
            Topic::Service(name) => News::Service(self.decode_service(name, read).await?),
            &Topic::Failing(Checks { of_nodes_only, .. }) => {
                let counts = move |check: &WireCheck<'_>| !of_nodes_only || check.service_id.is_empty();
                let list =
                    self.decode(read, move |body, context| Ok(wire::list(body, context)?.filter(counts).collect()));
                News::Failing(list.await?.value)
            }
        })
    }

    async fn cluster(&self) -> Result<Cluster, Fault> {
        // Any other read would be held for seconds in the hope of an election.
        let request = self.api.request("/v1/status/leader", self.scope(), Mode::Stale);
        let leader: Text =
            promptly(async { success(self.api.remote.send(&request).await?).await?.json().await }).await?;
        if leader.is_empty() {
            return Err(no_leader());
        }
        let datacenters = match &self.datacenter {
            Some(name) => vec![name.clone()],
            None => self.api.identify().await?,
        };
        let sees_servers = self.sees_servers().await?;
        // The servers are in no partition but the default one.
        if !sees_servers
            && self.api.datacenters.own().partition.is_none()
            && !self.has_warned.swap(true, Ordering::Relaxed)
        {
            tracing::warn!(
                source = self.api.context.sink.source(),
                "the service \"consul\" is not visible, so ACLs may hide others too; give the token service:read on every name"
            );
        }
        Ok(Cluster { datacenters, sees_servers, has_namespace: self.api.has_namespace() })
    }

    /// It takes no permit, so that other reads cannot hold it up.
    async fn sees_servers(&self) -> Result<bool, Fault> {
        let path = path(&Topic::Service(SERVERS.clone()));
        let read = promptly(self.api.fetch(&path, self.default_namespace(), Mode::Stale)).await?;
        let servers = self.decode_service(SERVERS, read).await?.value;
        if self.datacenter.is_none() {
            self.api.learn(&servers);
        }
        Ok(!servers.is_empty())
    }

    pub async fn lists(&self, mode: Mode) -> Result<Lists, Fault> {
        let names = self.decode(self.fetch(&Topic::Names, mode).await?, parse_names).await?;
        let nodes = self.decode_nodes(self.fetch(&Topic::Nodes, mode).await?).await?;
        Ok(Lists { names, nodes })
    }

    pub(super) async fn service(&self, name: &Text, mode: Mode) -> Result<Read<Instances>, Fault> {
        self.decode_service(name, self.fetch(&Topic::Service(name.clone()), mode).await?).await
    }

    /// It takes no permit: the mirror bounds these, and they must not hold up other reads.
    async fn refresh(&self, name: &Text) -> Result<Read<Instances>, Fault> {
        let read = self.api.fetch(&path(&Topic::Service(name.clone())), self.scope(), Mode::Stale).await?;
        self.decode_service(name, read).await
    }

    async fn decode_service(&self, name: &Text, read: Read<Bytes>) -> Result<Read<Instances>, Fault> {
        let (name, is_translated) = (name.clone(), self.is_translated(&read));
        self.decode(read, move |body, context| {
            let entries = wire::list::<ServiceEntry>(body, context)?;
            let own = entries.filter(|entry| entry.service.service.eq_ignore_ascii_case(&name));
            Ok(sort(wire::instances(own, is_translated)))
        })
        .await
    }

    async fn decode_nodes(&self, read: Read<Bytes>) -> Result<Read<NodeList>, Fault> {
        let is_translated = self.is_translated(&read);
        self.decode(read, move |body, context| {
            let (mut nodes, mut datacenter) = (Nodes::default(), None);
            for mut node in wire::long_list::<WireNode>(body, context)? {
                if is_translated {
                    node.untranslate();
                }
                nodes.insert(fold(&node.node), Arc::new(node.to_node(&[])));
                datacenter = datacenter.or(Some(node.datacenter).filter(|name| !name.is_empty()));
            }
            Ok(NodeList { nodes, datacenter })
        })
        .await
    }

    fn is_translated(&self, read: &Read<Bytes>) -> bool {
        read.stamp.translates && self.datacenter.is_some()
    }

    async fn decode<T: Send + 'static>(
        &self,
        read: Read<Bytes>,
        parser: impl FnOnce(&[u8], &Context) -> serde_json::Result<T> + Send + 'static,
    ) -> Result<Read<T>, Fault> {
        Ok(Read { value: self.api.decode(read.value, parser).await?, stamp: read.stamp })
    }
}

fn path(topic: &Topic) -> String {
    match topic {
        Topic::Names => "/v1/catalog/services".to_owned(),
        Topic::Nodes => "/v1/catalog/nodes".to_owned(),
        Topic::Failing(checks) => format!("/v1/health/state/{}", checks.status.as_str()),
        Topic::Service(name) => format!("/v1/health/service/{}", segment(name)),
    }
}

fn parse_names(body: &[u8], context: &Context) -> serde_json::Result<Names> {
    let digest = |text: &str| foldhash::fast::FixedState::default().hash_one(text);
    let mut names = Names::default();
    for (name, tags) in serde_json::from_slice::<HashMap<Text, &RawValue>>(body)? {
        if !is_addressable(&name) {
            let start: String = name.chars().take(MAX_SHOWN).collect();
            context.skipped(format_args!("the service {start:?}, whose name cannot be part of a URL"));
            continue;
        }
        let tags: Option<Vec<Text>> = serde_json::from_str(tags.get()).unwrap_or_default();
        // A sum, because the order of both varies between reads.
        let sum = names.entry(fold(&name)).or_default();
        *sum = tags.iter().flatten().chain([&name]).fold(*sum, |sum, text| sum.wrapping_add(digest(text)));
    }
    Ok(names)
}

async fn promptly<T>(read: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    timeout(SERVERS_TIMEOUT, read).await.unwrap_or_else(|_| {
        let seconds = SERVERS_TIMEOUT.as_secs();
        let message =
            format!("Consul's servers did not answer within {seconds} s; check that they are not frozen or cut off");
        Err(Fault::of(FaultKind::Silent, message))
    })
}
