//! Makes one selection of several: a datacenter and those that it spills into, or the sides of a split.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use super::found::Makeup;
use super::selection::Selected;
use super::selector::Asked;
use super::{Endpoint, Found, Order, Scale, Selection, Tally, Zoning};
use crate::catalog::Address;

pub struct Side<'a> {
    pub found: Found<'a>,
    /// Its part of a split.
    pub weight: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Manner {
    /// Each instance keeps its own weight.
    Spill,
    /// Each side's instances together get that side's weight.
    Split,
}

pub(super) struct Joined<'a> {
    pub sides: Vec<Side<'a>>,
    pub manner: Manner,
    /// Made on first use, since an address query of a split needs only one side.
    pub selected: OnceLock<Selected<'a>>,
}

/// The instances that share traffic: those of one priority, in the client's zone or not.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Tier {
    is_farther: bool,
    /// How much worse its priority is than its side's best.
    steps_down: u16,
}

/// An instance with its exact part of its tier's traffic.
struct Share<'e> {
    endpoint: &'e Endpoint,
    weight: f64,
}

impl Joined<'_> {
    pub fn tally(&self) -> Tally {
        self.sides.iter().map(|side| side.found.tally()).fold(Tally::default(), |sum, one| Tally {
            healthy: sum.healthy + one.healthy,
            registered: sum.registered + one.registered,
        })
    }

    pub fn selection(&self) -> &Selection {
        let serials = self.sides.iter().map(|side| side.found.selection().serial);
        self.selected.get_or_init(|| Selected::recent(self, serials, || self.join()))
    }

    /// Every side's best instances get one priority, or a side with a worse one would get no traffic.
    fn join(&self) -> Selection {
        let best =
            self.sides.iter().filter_map(|side| side.found.selection().best_priority()).min().unwrap_or_default();
        let (mut served, mut farther) = (Vec::new(), Vec::new());
        for (tier, shares) in self.shares() {
            let scale = Scale::filling(shares.iter().map(|share| share.weight));
            let placed = shares.iter().map(|Share { endpoint, weight }| {
                let mut endpoint = Endpoint::clone(endpoint);
                endpoint.priority = best.saturating_add(tier.steps_down);
                if self.manner == Manner::Split {
                    endpoint.weight = scale.apply(*weight).into();
                }
                Arc::new(endpoint)
            });
            if tier.is_farther { &mut farther } else { &mut served }.extend(placed);
        }
        let order =
            if self.sides[0].found.selection().order == Order::Weighted { Order::Weighted } else { Order::Even };
        Selection { farther: farther.into(), ..Selection::of(served.into(), self.tally(), order) }
    }

    fn shares(&self) -> BTreeMap<Tier, Vec<Share<'_>>> {
        let mut tiers: BTreeMap<Tier, Vec<Share<'_>>> = BTreeMap::new();
        for side in &self.sides {
            for (tier, endpoints) in tiers_of(side.found.selection()) {
                let total: f64 = endpoints.iter().map(|endpoint| f64::from(endpoint.weight)).sum();
                let part = |endpoint: &Endpoint| match total > 0.0 {
                    true => f64::from(endpoint.weight) / total,
                    false => 1.0 / endpoints.len() as f64,
                };
                let share = |&endpoint| Share { endpoint, weight: f64::from(side.weight) * part(endpoint) };
                tiers.entry(tier).or_default().extend(endpoints.iter().map(share));
            }
        }
        tiers.values_mut().for_each(add_up_repeats);
        tiers
    }
}

/// Alike for every version of the sides.
impl Hash for Joined<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.manner.hash(state);
        for Side { found, weight } in &self.sides {
            weight.hash(state);
            match &found.makeup {
                Makeup::Selected { selector, .. } => Asked(selector, &found.services).hash(state),
                Makeup::Joined(joined) => joined.hash(state),
            }
            // Each zone needs an entry of its own.
            matches!(found.zoning, Zoning::Narrowed(_)).then(|| found.selection().serial).hash(state);
        }
    }
}

fn tiers_of(selection: &Selection) -> BTreeMap<Tier, Vec<&Endpoint>> {
    let best = selection.best_priority().unwrap_or_default();
    let mut tiers: BTreeMap<Tier, Vec<&Endpoint>> = BTreeMap::new();
    for (is_farther, endpoints) in [(false, &selection.served), (true, &selection.farther)] {
        for endpoint in endpoints {
            tiers
                .entry(Tier { is_farther, steps_down: endpoint.priority.saturating_sub(best) })
                .or_default()
                .push(endpoint);
        }
    }
    tiers
}

/// DNS gives an address and port once, so one that is on two sides must carry both weights.
fn add_up_repeats(shares: &mut Vec<Share<'_>>) {
    let mut positions: HashMap<(Option<Address>, u16), usize> = HashMap::default();
    for share in std::mem::take(shares) {
        let position = *positions.entry((share.endpoint.address(), share.endpoint.port)).or_insert(shares.len());
        match shares.get_mut(position) {
            Some(first) => first.weight += share.weight,
            None => shares.push(share),
        }
    }
}
