//! The one rule for whether an answer is sure, stale, or cannot be given. `docs/certainty.md` is its
//! specification.

use std::fmt;
use std::time::Duration;

use tokio::time::Instant;

use super::{Datacenter, Judged, Reach, Snapshot};
use crate::catalog::{ClusterZone, Coverage, Extent, Part, Source, Standing};

/// How far an answer that is given can be trusted. One that cannot be given is a [`Doubt`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Certainty {
    #[default]
    Sure,
    /// `since` is `None` for a name that was fetched on demand.
    Stale { since: Option<Instant> },
}

/// Why keyway cannot tell. Prints as the cause, without allocating.
#[derive(Clone, Copy)]
pub enum Doubt<'a> {
    /// Some part of a source has nothing to serve.
    Sources(&'a Snapshot),
    Fetch(&'a str),
}

/// Where a question points.
#[derive(Clone, Copy)]
pub(super) enum Area<'a> {
    In(Reach<'a>),
    /// The catalog as a whole, as for the list of datacenters.
    Everywhere,
    /// `cluster.local`.
    Cluster,
}

/// What an answer would tell the client.
#[derive(Clone, Copy)]
pub(super) enum Claim<'q> {
    /// These services have instances to serve.
    Served(&'q [&'q Judged]),
    /// These services exist, but have nothing to serve.
    Empty(&'q [&'q Judged]),
    /// No source has this service, or the tag that was asked for.
    NoService { namespace: &'q str, name: &'q str },
    /// This node or address exists.
    Exists,
    /// These are the entries of a listing.
    Listed,
    /// There is no such node, namespace or datacenter, or a listing has no entries.
    Nothing,
    /// The name is none of ours, so an upstream may answer it.
    Foreign,
}

pub(super) fn certainty<'a>(snapshot: &'a Snapshot, area: Area<'_>, claim: Claim<'_>) -> Result<Certainty, Doubt<'a>> {
    if snapshot.is_all_live {
        return Ok(Certainty::Sure);
    }
    if !claim.is_positive() && local_may_be_misplaced(snapshot, area) {
        return Err(Doubt::Sources(snapshot));
    }
    let mut certainty = Certainty::Sure;
    for (source, part) in snapshot.parts() {
        if part.standing == Standing::Live || !area.concerns(source, part) || !claim.concerns(part) {
            continue;
        }
        if part.standing == Standing::Stale {
            if claim.rests_on(part) {
                certainty = certainty.and(Certainty::Stale { since: part.stale_since });
            }
        } else if claim.must_wait_for(part) {
            return Err(Doubt::Sources(snapshot));
        }
    }
    Ok(certainty)
}

/// While the local datacenter has no name, a source that has named its own may turn out to be local.
fn local_may_be_misplaced(snapshot: &Snapshot, area: Area<'_>) -> bool {
    matches!(area, Area::In(Reach::One(datacenter)) if datacenter.name.is_none())
        && snapshot.sources.iter().any(|source| source.main().contents.topology.datacenter.is_some())
}

/// An optional source that has failed may stay away for good.
fn is_expected(part: &Part) -> bool {
    part.is_required || part.standing == Standing::Syncing
}

impl Area<'_> {
    fn concerns(self, source: &Source, part: &Part) -> bool {
        match self {
            Self::In(Reach::One(datacenter)) => speaks_for(part, datacenter),
            Self::In(Reach::All) | Self::Everywhere => {
                part.standing.has_data() || !matches!(part.name.extent, Extent::Datacenter(_))
            }
            // Search lists make misses routine here, so another registry's failure must not touch them.
            Self::Cluster => match source.cluster_zone(part) {
                ClusterZone::Yes => true,
                ClusterZone::Perhaps => is_expected(part),
                ClusterZone::No => false,
            },
        }
    }
}

/// Whether a part could hold names in this datacenter.
fn speaks_for(part: &Part, datacenter: &Datacenter) -> bool {
    let topology = &part.contents.topology;
    let is_fetched = datacenter.coverage == Coverage::OnDemand;
    match &part.name.extent {
        // Until its mirror has data, a remote datacenter is fetched on demand.
        Extent::Datacenter(name) => datacenter.name.as_ref() == Some(name) && !is_fetched,
        Extent::Service(id) => id.datacenter == datacenter.name || (id.datacenter.is_none() && datacenter.is_local),
        _ if !topology.is_authority() => true,
        _ => match datacenter.name.as_ref().and_then(|name| topology.coverage(name)) {
            Some(Coverage::Mirrored) => true,
            // A source with data is asked for each name, and the reply says whether it is stale.
            Some(Coverage::OnDemand) => is_fetched && !part.standing.has_data(),
            None => !datacenter.has_authority && !is_fetched,
        },
    }
}

impl Claim<'_> {
    /// Whether it says that something is there. No missing source can make that wrong.
    fn is_positive(self) -> bool {
        matches!(self, Self::Served(_) | Self::Exists | Self::Foreign)
    }

    /// A part that holds one service bears on that service alone.
    fn concerns(self, part: &Part) -> bool {
        let Extent::Service(id) = &part.name.extent else { return true };
        let is_it = |namespace: &str, name: &str| id.namespace == namespace && id.name == name;
        match self {
            Self::Served(services) | Self::Empty(services) => {
                services.iter().any(|judged| is_it(&judged.service.id.namespace, &judged.service.id.name))
            }
            Self::NoService { namespace, name } => is_it(namespace, name),
            Self::Listed => part.standing.has_data(),
            Self::Exists | Self::Nothing | Self::Foreign => false,
        }
    }

    /// Whether a stale part makes the answer stale.
    fn rests_on(self, part: &Part) -> bool {
        match self {
            Self::Served(services) => {
                let covers_them = matches!(part.name.extent, Extent::Datacenter(_) | Extent::Service(_));
                covers_them || services.iter().any(|judged| judged.service.is_known_to(part.id))
            }
            Self::Foreign => false,
            _ => true,
        }
    }

    /// Whether a part without data keeps the answer from being given.
    fn must_wait_for(self, part: &Part) -> bool {
        match self {
            Self::Served(_) | Self::Exists => false,
            Self::Empty(services) => part.is_required || services.iter().any(|judged| may_withhold(part, judged)),
            Self::Listed => part.is_required && !matches!(part.name.extent, Extent::File(_)),
            Self::NoService { .. } | Self::Nothing => true,
            Self::Foreign => is_expected(part),
        }
    }
}

/// Whether a part had instances of this service before `max_stale` took them away.
fn may_withhold(part: &Part, judged: &Judged) -> bool {
    let (id, held) = (&judged.service.id, &part.contents);
    matches!(part.name.extent, Extent::Service(_))
        || held.topology.upstream.as_ref().is_some_and(|upstream| upstream.is_withheld)
        || held.services.contains_key(&**id)
        || held.services.contains_key(&id.in_datacenter(None))
}

impl Certainty {
    pub const STALE_FETCH: Self = Self::Stale { since: None };

    pub fn is_stale(self) -> bool {
        self != Self::Sure
    }

    /// How long the oldest data behind the answer has been stale. `None` if none is.
    pub fn age(self) -> Option<Duration> {
        match self {
            Self::Sure => None,
            Self::Stale { since } => Some(since.map_or(Duration::ZERO, |since| since.elapsed())),
        }
    }

    /// That of an answer which rests on both.
    pub(super) fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Sure, either) | (either, Self::Sure) => either,
            (Self::Stale { since: one }, Self::Stale { since: two }) => {
                Self::Stale { since: one.into_iter().chain(two).min() }
            }
        }
    }
}

impl fmt::Display for Doubt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MOST_NAMED: usize = 8;
        let snapshot = match self {
            Self::Fetch(cause) => return f.write_str(cause),
            Self::Sources(snapshot) => snapshot,
        };
        // When a whole source is missing, its other parts add nothing to the cause.
        let lacking = snapshot.parts().filter(|(source, part)| {
            !part.standing.has_data() && (part.id == source.main().id || source.main().standing.has_data())
        });
        for (position, (source, part)) in lacking.take(MOST_NAMED).enumerate() {
            f.write_str(if position == 0 { "" } else { "; " })?;
            write!(f, "source {}", source.name())?;
            for upstream in &part.name.upstream {
                write!(f, " is incomplete: source {upstream}")?;
            }
            let upstream = part.contents.topology.upstream.as_ref();
            let is_expired = part.has_synced || upstream.is_some_and(|upstream| upstream.is_withheld);
            let state = if is_expired { "is past max_stale" } else { "has not synced yet" };
            match &part.name.extent {
                Extent::Main => write!(f, " {state}")?,
                Extent::Missing => f.write_str(" is incomplete")?,
                extent => write!(f, " is incomplete: {extent} {state}")?,
            }
            if let Some(fault) = &part.fault {
                write!(f, ": {fault}")?;
            }
        }
        Ok(())
    }
}
