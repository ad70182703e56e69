//! A part of a source: some contents that are current, or not, all together.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{Contents, ServiceId, Text};

/// After this long, a stale part's instances may give way to live ones.
pub const YIELDS_AFTER: Duration = Duration::from_mins(5);

/// Unique within a source. The default is the source's main part.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PartName {
    /// For a part that came over a feed: the source on each gateway, the nearest first.
    pub upstream: Vec<Text>,
    pub extent: Extent,
}

/// Which of a source's data a part holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Extent {
    /// All that is in no other part.
    #[default]
    Main,
    /// A remote datacenter that is mirrored.
    Datacenter(Text),
    /// One service that cannot be read.
    Service(ServiceId),
    /// The last good definitions of a broken file.
    File(Text),
    /// Whatever a feed lacks when it says only that it is incomplete. It never has data.
    Missing,
    /// The services that a follower held before its feed became incomplete.
    Leftovers,
    /// What `hold_removals` keeps of a source that has lost most of its instances.
    Removed,
}

/// Stays the same for as long as the part exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PartId(pub(super) u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    /// No data yet, and no fault either.
    Syncing,
    Live,
    /// Its last data is being served.
    Stale,
    /// Nothing to serve: it never synced, or it is past `max_stale`.
    Failed,
}

#[derive(Clone, Debug)]
pub struct Part {
    pub id: PartId,
    pub name: PartName,
    /// Before the first sync, only the topology may be filled in. Kept past `max_stale`.
    pub contents: Contents,
    pub(super) instance_count: usize,
    pub has_synced: bool,
    pub fault: Option<Arc<str>>,
    /// When its own updates stopped being current.
    pub(super) interrupted_at: Option<Instant>,

    // The rest follows from the fields above, by `settle`.
    pub standing: Standing,
    /// When its data was last known to be current, if it no longer is.
    pub stale_since: Option<Instant>,
    /// Stale for longer than [`YIELDS_AFTER`].
    pub is_long_stale: bool,
    /// Whether listings and empty services must wait for its data.
    pub is_required: bool,
}

/// A part as it is kept across a reload or restart.
#[derive(Clone, Debug)]
pub struct Saved {
    pub part: PartName,
    pub contents: Contents,
    /// How long ago `contents` was last known to be current.
    pub age: Duration,
    /// False for a part that was known to exist, but had nothing to serve.
    pub has_synced: bool,
}

impl PartName {
    pub const MAIN: Self = Self::own(Extent::Main);

    pub const fn own(extent: Extent) -> Self {
        Self { upstream: Vec::new(), extent }
    }

    /// What a follower calls this part of `source`.
    pub fn behind(&self, source: &Text) -> Self {
        Self { upstream: [source].into_iter().chain(&self.upstream).cloned().collect(), extent: self.extent.clone() }
    }
}

impl Standing {
    pub const ALL: [Self; 4] = [Self::Syncing, Self::Live, Self::Stale, Self::Failed];

    pub fn has_data(self) -> bool {
        matches!(self, Self::Live | Self::Stale)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Syncing => "syncing",
            Self::Live => "live",
            Self::Stale => "stale",
            Self::Failed => "failed",
        }
    }
}

impl Part {
    pub(super) fn new(id: PartId, name: PartName) -> Self {
        Self {
            id,
            name,
            contents: Contents::default(),
            instance_count: 0,
            has_synced: false,
            fault: None,
            interrupted_at: None,
            standing: Standing::Syncing,
            stale_since: None,
            is_long_stale: false,
            is_required: true,
        }
    }

    /// What it contributes to answers.
    pub fn served(&self) -> Option<&Contents> {
        self.standing.has_data().then_some(&self.contents)
    }

    /// Zero while it is live, `None` before it has any data.
    pub fn age(&self) -> Option<Duration> {
        self.has_synced.then(|| self.stale_since.map_or(Duration::ZERO, |since| since.elapsed()))
    }

    pub fn saved(&self) -> Saved {
        let (part, contents, has_synced) = (self.name.clone(), self.contents.clone(), self.has_synced);
        Saved { part, contents, age: self.age().unwrap_or_default(), has_synced }
    }

    /// Derives the standing. `source_interrupted_at` is the main part's: when contact with a whole
    /// source is lost, none of its parts is current. Returns when time alone will change the result.
    pub(super) fn settle(
        &mut self,
        source_interrupted_at: Option<Instant>,
        max_stale: Option<Duration>,
        now: Instant,
    ) -> Option<Instant> {
        let earliest = self.interrupted_at.into_iter().chain(source_interrupted_at).min();
        self.stale_since = earliest.filter(|_| self.has_synced);
        let after = |limit: Duration| self.stale_since?.checked_add(limit);
        let (yields_at, expires_at) = (after(YIELDS_AFTER), max_stale.and_then(after));

        self.is_long_stale = yields_at.is_some_and(|at| at <= now);
        self.standing = if !self.has_synced {
            if self.fault.is_some() { Standing::Failed } else { Standing::Syncing }
        } else if expires_at.is_some_and(|at| at <= now) {
            Standing::Failed
        } else if self.stale_since.is_some() {
            Standing::Stale
        } else {
            Standing::Live
        };
        yields_at.into_iter().chain(expires_at).filter(|at| *at > now).min()
    }
}

/// As `/status` and the metrics show it: `datacenter dc2`, or `source consul, datacenter dc2`.
impl fmt::Display for PartName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sources = self.upstream.iter().map(|source| format!("source {source}"));
        let extent = (self.extent != Extent::Main).then(|| self.extent.to_string());
        f.write_str(&sources.chain(extent).collect::<Vec<_>>().join(", "))
    }
}

impl fmt::Display for Extent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Main => f.write_str("the main part"),
            Self::Datacenter(name) => write!(f, "datacenter {}", name.escape_debug()),
            Self::Service(id) => write!(f, "service {}", id.name.escape_debug()),
            Self::File(path) => write!(f, "file {}", path.escape_debug()),
            Self::Missing => f.write_str("the rest of the catalog"),
            Self::Leftovers => f.write_str("services from before"),
            Self::Removed => f.write_str("removed instances"),
        }
    }
}

/// The moment that an age points to. It is on the monotonic clock, so setting the time does not move it.
pub fn ago(age: Duration) -> Instant {
    const OLDEST: Duration = Duration::from_hours(24 * 365 * 50);
    let now = Instant::now();
    now.checked_sub(age.min(OLDEST)).unwrap_or(now)
}
