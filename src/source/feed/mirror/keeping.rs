//! What a follower keeps of its old data. A gateway that restarts during an outage knows less than its
//! followers, so they keep what it still waits for, as stale: a whole part if the gateway names that
//! part's source, and otherwise the services that it has not mentioned.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::time::Instant;

use super::{LEFTOVERS, Mirror, Provenance, Published, spellings};
use crate::catalog::{Contents, Extent, PartName, ServiceId, Topology};
use crate::source::feed::standing::{PartState, Report};

impl Mirror {
    /// Every part that the catalog should hold now.
    pub(super) fn parts_after(
        &self,
        mut arrived: Option<BTreeMap<PartName, Contents>>,
    ) -> BTreeMap<PartName, Published> {
        let reports = &self.connection.reports;
        let mut next = BTreeMap::new();
        for (name, Report { topology, state }) in reports {
            let held = || self.published.get(name).filter(|held| held.provenance == Provenance::ThisConnection);
            let contents = match (state, &mut arrived) {
                (PartState::NoData { .. }, _) => None,
                (_, Some(arrived)) => arrived.remove(name),
                (_, None) => held().map(|held| held.contents.clone()),
            };
            let contents = Contents { topology: Arc::clone(topology), ..contents.unwrap_or_default() };
            next.insert(
                name.clone(),
                Published { contents, state: state.clone(), provenance: Provenance::ThisConnection },
            );
        }

        let awaited = || reports.iter().filter(|(_, report)| report.is_awaited());
        let is_whole_source = |name: &PartName| matches!(name.extent, Extent::Main | Extent::Missing);
        if let Some((_, report)) = awaited().find(|(name, _)| is_whole_source(name)) {
            next.extend(
                self.leftovers(&next, arrived.is_some())
                    .map(|leftovers| (LEFTOVERS, leftovers.kept(&self.connection.feed, report))),
            );
            if let Some(main) = next.get_mut(&PartName::MAIN) {
                Arc::make_mut(&mut main.contents.topology).datacenter = self.local_datacenter();
            }
        }
        for (name, held) in &self.published {
            let Some(name) = &self.present_name(name, held) else { continue };
            let is_beneath =
                |source: &PartName| source.extent == Extent::Main && name.upstream.starts_with(&source.upstream);
            let awaiting = awaited().find(|(source, _)| *source == name || is_beneath(source));
            if let Some((_, report)) = awaiting.filter(|_| !matches!(held.state, PartState::NoData { .. })) {
                let replaced = next.insert(name.clone(), held.clone().kept(&self.connection.feed, report));
                // What is kept may be another source's that had this name, so a miss still proves nothing.
                if let Some(awaited) = replaced.filter(|_| name.extent == Extent::Main) {
                    next.insert(PartName { extent: Extent::Missing, ..name.clone() }, awaited);
                }
            }
        }
        next
    }

    /// What the gateway now calls a part that is held, since an unnamed source's name follows its
    /// position. `None` if its source is gone, and another that is held has taken the name.
    fn present_name(&self, name: &PartName, held: &Published) -> Option<PartName> {
        let fingerprint = |topology: &Topology| topology.upstream.as_ref()?.fingerprint;
        // A part has no fingerprint of its own if the connection broke before the gateway described it.
        let of_its_source = || {
            let main = self.published.get(&PartName { upstream: name.upstream.clone(), extent: Extent::Main })?;
            fingerprint(&main.contents.topology)
        };
        let Some(own) = fingerprint(&held.contents.topology).or_else(of_its_source) else { return Some(name.clone()) };
        let nearer = |name: &PartName| name.upstream.split_last().map(|(_, nearer)| nearer.to_vec());
        let sources = || {
            let siblings = self.connection.reports.iter().filter(|(source, _)| nearer(source) == nearer(name));
            siblings.filter_map(|(source, report)| Some((&source.upstream, fingerprint(&report.topology)?)))
        };
        let same = sources().filter(|(_, other)| *other == own).min_by_key(|(source, _)| **source != name.upstream);
        if let Some((upstream, _)) = same {
            return Some(PartName { upstream: upstream.clone(), extent: name.extent.clone() });
        }
        let is_held = |other| self.published.values().any(|held| fingerprint(&held.contents.topology) == Some(other));
        let is_taken = sources().any(|(source, other)| *source == name.upstream && is_held(other));
        (!is_taken).then(|| name.clone())
    }

    /// The services from earlier connections that belong to no source which the gateway names, and
    /// that it has not mentioned. `None` if there are none.
    fn leftovers(&self, next: &BTreeMap<PartName, Published>, is_new_catalog: bool) -> Option<Published> {
        let is_unclaimed = |name: &PartName| {
            let is_its_source =
                |named: &PartName| !named.upstream.is_empty() && name.upstream.starts_with(&named.upstream);
            !self.connection.reports.keys().any(is_its_source)
        };
        let candidates = self.published.iter().filter(|(name, held)| {
            **name == LEFTOVERS || (held.provenance == Provenance::EarlierConnection && is_unclaimed(name))
        });
        let local = self.local_datacenter();
        let is_mentioned = |id: &ServiceId| {
            spellings(id, local.as_ref()).any(|id| next.values().any(|part| part.contents.services.contains_key(&id)))
        };

        let mut leftovers: Option<Published> = None;
        for (_, held) in candidates {
            let mut held = held.clone();
            if is_new_catalog {
                held.contents.services.retain(|id, _| !is_mentioned(id));
            }
            match &mut leftovers {
                _ if held.contents.services.is_empty() => {}
                Some(first) => {
                    first.contents.services.extend(held.contents.services);
                    first.contents.nodes.extend(held.contents.nodes);
                }
                None => leftovers = Some(held),
            }
        }
        leftovers
    }
}

impl Published {
    /// The same data, stale because the gateway still waits for the part that `report` is of.
    fn kept(self, feed: &str, report: &Report) -> Self {
        let since = if let PartState::Stale { since, .. } = self.state { since } else { Instant::now() };
        let why = if let PartState::NoData { cause: Some(cause) } = &report.state { cause } else { "it is syncing" };
        let cause = format!("{feed} is incomplete, so data from before is kept: {why}");
        Self { state: PartState::Stale { since, cause }, provenance: Provenance::Kept, ..self }
    }
}
