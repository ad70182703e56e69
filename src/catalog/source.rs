//! A source as the catalog sees it: its parts, and a summary of them for the operator.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{ClusterZone, Extent, Part, PartName, REMOVED, Saved, Standing, Text};

/// What the warning is about when keyways follow each other.
pub const RING: &str = "ring";

/// A source's place in the settings, which is also its rank in a merge.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct SourceId(u8);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceSpec {
    pub identity: Identity,
    pub required: bool,
    /// `None` is never.
    pub max_stale: Option<Duration>,
    pub hold_removals: Duration,
    /// Whether it will say which datacenter is local.
    pub names_datacenter: bool,
    /// What its type says of `cluster.local` before it has synced.
    pub cluster: ClusterZone,
}

/// What ties a source to its data across a reload or restart.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    /// Unique among the sources.
    pub name: Text,
    /// For a source without a `name` key, the addresses or paths that it reads. Its name comes from
    /// its position, and so passes to another source when an earlier one is removed.
    pub reads: Vec<Text>,
}

/// A checksum of what an unnamed source reads, which followers get in place of its addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Fingerprint(u32);

#[derive(Clone, Debug)]
pub struct Source {
    pub spec: Arc<SourceSpec>,
    /// Never empty. The main part is first, and the order is their rank in a merge.
    pub(super) parts: Vec<Part>,
    /// The server that it last reached. `None` before that, and for files.
    pub address: Option<Arc<str>>,
    /// The latest things that it left out or noticed, each with what it is about.
    pub warnings: Arc<Vec<(Text, Arc<str>)>>,
    /// How often it has lost most of its instances at once.
    pub mass_removals: u64,
}

impl SourceId {
    pub const LIMIT: usize = 64;

    pub fn all() -> impl Iterator<Item = Self> {
        (0..Self::LIMIT as u8).map(Self)
    }

    pub(super) fn position(self) -> usize {
        usize::from(self.0)
    }
}

impl Identity {
    pub fn fingerprint(&self) -> Option<Fingerprint> {
        (!self.reads.is_empty()).then(|| Fingerprint(crc32fast::hash(self.reads.join("\n").as_bytes())))
    }

    /// For each of `new`, the position in `old` of the source whose data it takes over.
    pub fn inherit(old: &[&Self], new: &[&Self]) -> Vec<Option<usize>> {
        let is_named_alike = |old: &Self, new: &Self| new.reads.is_empty() && old.name == new.name;
        let reads_the_same = |old: &Self, new: &Self| new.reads.iter().any(|place| old.reads.contains(place));
        let has_moved = |old: &Self, new: &Self| old.name == new.name;

        let mut heirs: Vec<Option<usize>> = vec![None; new.len()];
        for is_match in [is_named_alike, reads_the_same, has_moved] {
            for (position, identity) in new.iter().enumerate() {
                let is_free = |at: &usize| !heirs.contains(&Some(*at));
                let found = (0..old.len()).filter(is_free).find(|at| is_match(old[*at], identity));
                heirs[position] = heirs[position].or(found);
            }
        }
        heirs
    }
}

impl Source {
    pub const MAX_PARTS: usize = 1024;

    pub fn name(&self) -> &Text {
        &self.spec.identity.name
    }

    pub fn main(&self) -> &Part {
        &self.parts[0]
    }

    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    pub fn part(&self, name: &PartName) -> Option<&Part> {
        self.parts.iter().find(|part| part.name == *name)
    }

    /// What its task must take over at a start. The writer alone looks after the removed instances.
    pub fn saved(&self) -> Vec<Saved> {
        self.parts.iter().filter(|part| part.name != REMOVED).map(Part::saved).collect()
    }

    /// The parts, other than the main one, that are not live for a reason of their own.
    pub fn troubled_parts(&self) -> impl Iterator<Item = &Part> {
        self.parts[1..].iter().filter(|part| !part.has_synced || part.interrupted_at.is_some())
    }

    /// The worst standing of any part that has synced. Parts that never did make it partial instead.
    pub fn standing(&self) -> Standing {
        let synced = || self.parts.iter().filter(|part| part.has_synced);
        let is_whole_source = |part: &Part| part.name.extent == Extent::Main && part.is_required;
        if !self.main().standing.has_data() {
            self.main().standing
        } else if synced().any(|part| part.standing == Standing::Failed && is_whole_source(part)) {
            Standing::Failed
        } else if synced().any(|part| part.standing != Standing::Live) {
            Standing::Stale
        } else {
            Standing::Live
        }
    }

    /// Whether it serves some of its parts, and has no data for others.
    pub fn is_partial(&self) -> bool {
        self.main().standing.has_data() && self.parts.iter().any(|part| !part.standing.has_data())
    }

    /// That of its oldest data: zero while it is live, `None` before it has any.
    pub fn age(&self) -> Option<Duration> {
        self.parts.iter().filter_map(Part::age).max()
    }

    /// The main part's fault, else those of the first few other parts.
    pub fn fault(&self) -> Option<String> {
        let describe = |part: &Part| match (&part.fault, part.name.upstream.is_empty() && part.has_synced) {
            (Some(fault), true) if !matches!(part.name.extent, Extent::Datacenter(_)) => fault.to_string(),
            (Some(fault), _) => format!("{}: {fault}", part.name),
            (None, _) => format!("{} has not synced yet", part.name),
        };
        let of_parts = || self.troubled_parts().take(3).map(describe).reduce(|all, next| format!("{all}; {next}"));
        let ring = || self.warnings.iter().find(|(about, _)| about == RING).map(|(_, text)| text.to_string());
        self.main().fault.as_deref().map(str::to_owned).or_else(of_parts).or_else(ring)
    }

    /// The numbers of services and of instances.
    pub fn counts(&self) -> (usize, usize) {
        let services = || self.parts.iter().filter_map(Part::served).flat_map(|contents| &contents.services);
        let names: foldhash::HashSet<_> = services().map(|(id, _)| id).collect();
        (names.len(), services().map(|(_, service)| service.instances.len()).sum())
    }
}
