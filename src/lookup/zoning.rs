//! `prefer = "zone"`: narrows a selection to the client's zone, while that has enough healthy instances.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use super::found::Makeup;
use super::policy::{Prefer, Whereabouts, Zones};
use super::selection::Selected;
use super::selector::Asked;
use super::verdict::Verdicts;
use super::{Found, Selection, Tally, View};
use crate::catalog::{Text, fold};

/// A zone's selection holds the whole one again, for SRV. So only this many are kept with the whole,
/// and the others go to the bounded cache.
const ZONES_KEPT: usize = 8;

/// What the client's zone did to an answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Zoning {
    /// The answer is the same for every client.
    #[default]
    Off,
    ClientHasNoZone,
    /// With what its zone has.
    Narrowed(Tally),
    Spilled(Tally),
}

/// The zones of one selection's instances, sorted by name.
pub(super) struct ZoneIndex(Box<[Zone]>);

struct Zone {
    /// Lower-cased.
    name: Text,
    tally: Tally,
    selection: OnceLock<Box<Selection>>,
}

impl ZoneIndex {
    /// Standbys do not count, since no zone may send traffic to them while a better priority is served.
    fn new(whole: &Selection, verdicts: &Verdicts<'_>, zones: &Zones) -> Self {
        let best = whole.best_priority();
        let mut tallies: BTreeMap<Text, Tally> = BTreeMap::new();
        for (endpoint, verdict) in verdicts.iter().filter(|(endpoint, _)| Some(endpoint.priority) == best) {
            if let Some(zone) = zones.of_instance(&endpoint.instance) {
                tallies.entry(fold(zone)).or_default().count(verdict);
            }
        }
        Self(tallies.into_iter().map(|(name, tally)| Zone { name, tally, selection: OnceLock::new() }).collect())
    }

    fn position(&self, name: &str) -> Option<usize> {
        let folded = || name.bytes().map(|byte| byte.to_ascii_lowercase());
        self.0.binary_search_by(|zone| zone.name.bytes().cmp(folded())).ok()
    }
}

impl<'a> View<'a> {
    #[inline]
    pub(super) fn narrow(self, found: &mut Found<'a>, client: Whereabouts<'_>) {
        if found.policy().prefer == Prefer::Zone {
            found.zoning = match self.snapshot.zone_of(client) {
                Some((zone, _)) => self.narrow_to(found, zone),
                None => Zoning::ClientHasNoZone,
            };
        }
    }

    fn narrow_to(self, found: &mut Found<'a>, name: &str) -> Zoning {
        let (zones, min_healthy) = (&self.snapshot.rules.zones, found.service.policy.min_healthy);
        let Makeup::Selected { selector, selected } = &mut found.makeup else { return Zoning::Off };
        if selected.served.is_empty() {
            return Zoning::Spilled(Tally::default());
        }
        let new_index = || Box::new(ZoneIndex::new(selected, &selector.judge_candidates(&found.services), zones));
        let index = selected.zones.get_or_init(new_index);
        let Some(position) = index.position(name) else { return Zoning::Spilled(Tally::default()) };
        let (zone, tally) = (&index.0[position], index.0[position].tally);
        if tally.healthy < min_healthy.of(tally.registered) {
            return Zoning::Spilled(tally);
        }

        let make = || in_zone(selected, zone, zones);
        let kept = match *selected {
            Selected::OfService(whole) if position < ZONES_KEPT => whole.zones.get(),
            _ => None,
        };
        *selected = match kept {
            Some(index) => Selected::OfService(index.0[position].selection.get_or_init(|| Box::new(make()))),
            None => {
                Selected::recent((Asked(selector, &found.services), &zone.name), [selected.serial].into_iter(), make)
            }
        };
        Zoning::Narrowed(tally)
    }
}

fn in_zone(whole: &Selection, zone: &Zone, zones: &Zones) -> Selection {
    let best = whole.best_priority();
    let (near, farther): (Vec<_>, Vec<_>) = whole.served.iter().cloned().partition(|endpoint| {
        let own = zones.of_instance(&endpoint.instance);
        Some(endpoint.priority) == best && own.is_some_and(|own| own.eq_ignore_ascii_case(&zone.name))
    });
    Selection { farther: farther.into(), ..Selection::of(near.into(), zone.tally, whole.order) }
}
