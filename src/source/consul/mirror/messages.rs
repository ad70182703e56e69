//! What the mirror is told, and what it asks for. Names of services and nodes are lower-cased.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

use super::{FailingList, Span};
use crate::catalog::{Instance, Node, Registration, Status, Text};
use crate::source::consul::api::{Mode, Read};
use crate::source::consul::waits::Interruption;
use crate::source::cursor::Cursor;
use crate::source::{Fault, FaultKind};

pub enum Event {
    /// Begins a sync. No query from before it may be answered afterwards.
    Start,
    Answered(Answer),
    /// A query failed.
    Failed(Fault),
    Watch(Report),
    /// The services in use with their weights, the heaviest first.
    Ranked(Vec<(Text, f32)>),
    /// A service is asked for after a quiet spell.
    Woken(Text),
    /// The time of [`Mirror::deadline`](super::Mirror::deadline) has come.
    Timer,
}

/// What holds at the time of an event.
#[derive(Clone, Copy)]
pub struct Conditions {
    pub now: Instant,
    /// The most services that may have watches.
    pub watch_capacity: usize,
    /// How many of those are for this mirror's services in use, if it cannot watch them all.
    pub watch_share: usize,
    /// How many more watches on services can be started now.
    pub spare_permits: usize,
    /// The time between the starts of two watches on services.
    pub start_interval: Duration,
}

pub enum Action {
    Ask(Query),
    Watch(Watch),
    Unwatch(WatchId),
    /// A sync has ended, so the data is current. With `is_whole`, the changes replace everything.
    Synced {
        datacenter: Text,
        is_whole: bool,
        changes: Changes,
    },
    Publish(Changes),
    Note(Note),
    /// The mirror is idle until the next [`Event::Start`]. Its watches run on.
    Stop(Stop),
}

/// What tells how far behind the mirror may be.
pub enum Note {
    /// The changes that no scan has read yet.
    Unread(Option<Span>),
    /// The service has all the changes from before this time.
    Read(Text, Instant),
    /// The service has a watch because it is in use.
    Watched(Text),
    Unwatched(Text),
}

/// How many watches on services a mirror has a use for.
#[derive(Clone, Copy)]
pub enum Claim {
    Whole(usize),
    InUse(usize),
}

pub enum Stop {
    /// The watches said something that only a sync can settle.
    Resync,
    Fault(Fault),
}

/// A read that does not block. Each has the [`Answer`] of the same name, unless it says otherwise.
pub enum Query {
    /// Fails if there is no leader.
    Cluster,
    Lists(Mode),
    /// With what is held, which the answer shares where nothing has changed.
    Dump(Held, Arc<Nodes>, Mode),
    /// One service, for a scan that has no dump.
    Scan(Text, Mode),
    /// One service from any server. Its answer is [`Answer::Service`].
    Reread(Text),
    /// One service in use, ahead of the scan.
    Refresh(Text),
    /// One service from the leader, between two checks of the token's rights. Its answer is [`Answer::Service`].
    Confirm(Text),
    /// Fails if the token can see nothing.
    Rights,
    /// Shows what wakes no watch: a lost leader, or a revoked token.
    Heartbeat,
    /// Whether the agent answers watches on services from a stream.
    Streaming,
}

pub enum Answer {
    Cluster(Cluster),
    Lists(Lists),
    /// `None` if this server has no dump that can be used.
    Dump(Option<Read<Dump>>),
    Scan(Text, Result<Read<Instances>, Fault>),
    Service(Text, Result<Read<Instances>, Fault>),
    Refresh(Text, Result<Read<Instances>, Fault>),
    Rights,
    Streaming(bool),
    Heartbeat {
        sees_servers: bool,
    },
}

/// One blocking query after another, until one fails or [`Action::Unwatch`] comes.
pub struct Watch {
    pub id: WatchId,
    pub topic: Topic,
    pub cursor: Cursor,
    pub wait: Duration,
    /// Before the first request.
    pub delay: Duration,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WatchId(pub(super) u64);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Topic {
    Names,
    Nodes,
    Failing(Checks),
    Service(Text),
}

/// One list of failing checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Checks {
    pub status: Status,
    /// The checks on nodes are in the default namespace, so a mirror of another one needs that list too.
    pub of_nodes_only: bool,
}

pub struct Report {
    pub id: WatchId,
    pub topic: Topic,
    pub arrived: Instant,
    pub news: News,
}

pub enum News {
    Names(Read<Names>),
    Nodes(Read<NodeList>),
    Failing(FailingList),
    Service(Read<Instances>),
    /// A list's index fell, as it does when a snapshot is restored.
    WentBack,
    /// The watch has ended, but Consul may be well.
    Interrupted(Interruption),
    /// The watch has ended.
    Failed(Fault),
}

#[derive(Default)]
pub struct Changes {
    pub services: Vec<ServiceChange>,
    /// `None` is a removal.
    pub nodes: Vec<(Text, Option<Arc<Node>>)>,
}

#[derive(Debug, PartialEq)]
pub struct ServiceChange {
    pub name: Text,
    /// `None` if it has no instances.
    pub registration: Option<Arc<Registration>>,
    /// Why it is set aside. Its registration is then only the last that is known.
    pub fault: Option<Fault>,
}

#[derive(Default)]
pub struct Dump {
    pub services: HashMap<Text, Instances>,
    /// The highest `ModifyIndex` of its services and checks.
    pub last_modified: u64,
}

#[derive(Default)]
pub struct Cluster {
    /// The datacenters that the one being mirrored could be, the nearest first.
    pub datacenters: Vec<Text>,
    /// Whether the token can see the service `consul`.
    pub sees_servers: bool,
    /// Whether what is mirrored is another Enterprise namespace than the default one.
    pub has_namespace: bool,
}

pub struct Lists {
    pub names: Read<Names>,
    pub nodes: Read<NodeList>,
}

#[derive(Default)]
pub struct NodeList {
    pub nodes: Nodes,
    /// The datacenter that the nodes say they are in.
    pub datacenter: Option<Text>,
}

/// The services, each with a digest of its spellings and tags.
pub type Names = HashMap<Text, u64>;
/// Without their checks.
pub type Nodes = HashMap<Text, Arc<Node>>;
/// In the order that [`sort`](super::sort) gives.
pub type Instances = Vec<Arc<Instance>>;
/// What the catalog holds of each service.
pub type Held = HashMap<Text, Arc<Registration>>;

impl Checks {
    /// Consul indexes checks by status, whereas a filter would have it scan them all on every change.
    pub fn all(has_namespace: bool) -> impl Iterator<Item = Self> {
        let kinds = [false].into_iter().chain(has_namespace.then_some(true));
        kinds.flat_map(|of_nodes_only| [Status::Warning, Status::Critical].map(|status| Self { status, of_nodes_only }))
    }
}

impl Lists {
    /// A working cluster always lists its own servers, and ACLs hide things without an error.
    pub fn require_visible(&self) -> Result<(), Fault> {
        let (unseen, rights) = match (self.names.value.is_empty(), self.nodes.value.nodes.is_empty()) {
            (false, false) => return Ok(()),
            (false, true) => ("no nodes", "node:read on every name"),
            (true, false) => ("no services", "service:read on every name, and node:read on the nodes that they run on"),
            (true, true) => ("no services and no nodes", "service:read and node:read on every name"),
        };
        let message = format!("Consul shows {unseen} to keyway; give it an ACL token with {rights}");
        Err(Fault::of(FaultKind::Denied, message))
    }
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}
