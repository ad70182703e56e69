//! A source as the catalog sees it: what it holds, and whether that can be trusted.

use std::ops::BitOr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::{Contents, Text};

/// A source's place in the settings, which is also its rank in a merge.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct SourceId(u8);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SourceSet(u64);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceSpec {
    /// Unique. A source keeps its data across a reload or restart for as long as it keeps its name.
    pub name: Text,
    pub required: bool,
    /// `None` is never.
    pub max_stale: Option<Duration>,
    /// Whether it will say which datacenter is local.
    pub names_datacenter: bool,
    /// Whether `cluster.local` is our zone even before it has synced.
    pub is_cluster: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// No data yet, and no fault either.
    Syncing,
    Live,
    /// Its last data is being served.
    Stale,
    /// Nothing to serve: it never synced, or it is past `max_stale`.
    Failed,
}

#[derive(Clone, Debug)]
pub struct Source {
    pub spec: Arc<SourceSpec>,
    pub state: State,
    pub error: Option<Arc<str>>,
    /// When its data was last known to be current, if it no longer is.
    pub stale_since: Option<SystemTime>,
    /// `None` until the first sync. Kept past `max_stale`, when it is no longer served.
    pub contents: Option<Contents>,
    /// Stale for so long that a live source's healthy instances replace its own.
    pub(super) yields: bool,
}

impl SourceId {
    pub const LIMIT: usize = u64::BITS as usize;

    pub(super) fn all() -> impl Iterator<Item = Self> {
        (0..Self::LIMIT as u8).map(Self)
    }

    pub(super) fn position(self) -> usize {
        usize::from(self.0)
    }
}

impl SourceSet {
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn intersects(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

impl From<SourceId> for SourceSet {
    fn from(id: SourceId) -> Self {
        Self(1 << id.0)
    }
}

impl BitOr for SourceSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl FromIterator<SourceId> for SourceSet {
    fn from_iter<I: IntoIterator<Item = SourceId>>(ids: I) -> Self {
        ids.into_iter().map(Self::from).fold(Self::default(), Self::bitor)
    }
}

impl Source {
    const YIELDS_AFTER: Duration = Duration::from_mins(5);

    pub(super) fn new(spec: Arc<SourceSpec>) -> Self {
        Self { spec, state: State::Syncing, error: None, stale_since: None, contents: None, yields: false }
    }

    /// What it contributes to answers.
    pub fn served(&self) -> Option<&Contents> {
        self.contents.as_ref().filter(|_| self.state != State::Failed)
    }

    /// Zero while it is live, `None` before it has any data.
    pub fn age(&self) -> Option<Duration> {
        let since = self.contents.as_ref().map(|_| self.stale_since)?;
        Some(since.and_then(|since| since.elapsed().ok()).unwrap_or_default())
    }

    /// The numbers of services and of instances.
    pub fn counts(&self) -> (usize, usize) {
        self.served().map_or((0, 0), |contents| {
            let instances = contents.services.values().map(|service| service.instances.len());
            (contents.services.len(), instances.sum())
        })
    }

    /// Derives the state from the facts. Returns how long until time alone will change it.
    pub(super) fn settle(&mut self) -> Option<Duration> {
        let stale_for = self.stale_since.and(self.age());
        let is_past = |limit: Duration| stale_for.is_some_and(|age| age >= limit);
        self.yields = is_past(Self::YIELDS_AFTER);
        self.state = match (&self.contents, &self.error) {
            (None, None) => State::Syncing,
            (None, Some(_)) => State::Failed,
            _ if self.spec.max_stale.is_some_and(is_past) => State::Failed,
            _ if stale_for.is_some() => State::Stale,
            _ => State::Live,
        };
        let limits = [Some(Self::YIELDS_AFTER), self.spec.max_stale].into_iter().flatten();
        limits.filter(|limit| !is_past(*limit)).filter_map(|limit| limit.checked_sub(stale_for?)).min()
    }
}
