//! What the mirror is told, and what it asks for. Names of services and nodes are lower-cased.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

use super::FailingList;
use crate::catalog::{Instance, Node, Registration, Status, Text};
use crate::source::consul::api::{Mode, Read};
use crate::source::cursor::Cursor;
use crate::source::{Fault, FaultKind};

pub enum Event {
    /// Begins a sync. No query from before it may be answered afterwards.
    Start,
    Answered(Answer),
    /// A query failed.
    Failed(Fault),
    Watch(Report),
    /// The time of [`Mirror::deadline`](super::Mirror::deadline) has come.
    Timer,
}

/// What holds at the time of an event.
#[derive(Clone, Copy)]
pub struct Conditions {
    pub now: Instant,
    /// The most services that may have watches.
    pub watch_capacity: usize,
    /// How many more watches on services can be started now.
    pub spare_permits: usize,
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
    /// The mirror is idle until the next [`Event::Start`]. Its watches run on.
    Stop(Stop),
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
    Dump(Held, Mode),
    /// One service, for a scan that has no dump.
    Scan(Text, Mode),
    /// One service from any server. Its answer is [`Answer::Service`].
    Reread(Text),
    /// One service from the leader, between two checks of the token's rights. Its answer is [`Answer::Service`].
    Confirm(Text),
    /// Fails if the token can see nothing.
    Rights,
    /// Shows what wakes no watch: a lost leader, or a revoked token.
    Heartbeat,
}

pub enum Answer {
    Cluster(Cluster),
    Lists(Lists),
    /// `None` if this server has no dump that can be used.
    Dump(Option<Read<HashMap<Text, Instances>>>),
    Scan(Text, Read<Instances>),
    Service(Text, Read<Instances>),
    Rights,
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
    Failing(Status),
    Service(Text),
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
    /// The watch has ended.
    Failed(Fault),
}

/// `None` is a removal.
#[derive(Default)]
pub struct Changes {
    pub services: Vec<(Text, Option<Arc<Registration>>)>,
    pub nodes: Vec<(Text, Option<Arc<Node>>)>,
}

#[derive(Default)]
pub struct Cluster {
    /// The datacenters that the one being mirrored could be, the nearest first.
    pub datacenters: Vec<Text>,
    /// Whether the token can see the service `consul`.
    pub sees_servers: bool,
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

impl Lists {
    /// A working cluster always lists its own servers, and ACLs hide things without an error.
    pub fn require_visible(&self) -> Result<(), Fault> {
        let (unseen, rights) = match (self.names.value.is_empty(), self.nodes.value.nodes.is_empty()) {
            (false, false) => return Ok(()),
            (false, true) => ("no nodes", "node:read"),
            (true, false) => ("no services", "service:read"),
            (true, true) => ("no services and no nodes", "service:read and node:read"),
        };
        let message = format!("Consul shows {unseen} to keyway; give it an ACL token with {rights} on every name");
        Err(Fault::of(FaultKind::Denied, message))
    }
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}
