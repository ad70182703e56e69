//! The truth about a few instances, and the answers that follow from it by the manual's rules.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::time::Duration;

use tokio::time::Instant;

pub const POLICY: &str = "
    zones = { a = '10.0.0.0/24', b = '10.0.1.0/24', c = '10.0.2.0/24' }
    defaults = { prefer = 'zone', min_healthy = 2, hold_down = '25s', probe = 'stale' }
    [aliases]
    'list.corp' = ['canary.web.service.consul', 'stable.web.service.consul']
    'split.corp' = { 'stable.web.service.consul' = 95, 'canary.web.service.consul' = 5 }";
pub const HOLD_DOWN: Duration = Duration::from_secs(25);
pub const HOLD_REMOVALS: Duration = Duration::from_secs(55);
const MIN_HEALTHY: usize = 2;
pub const ZONES: u8 = 3;
pub const SLOTS: usize = 12;

/// A run that lacks one of these has proved little.
pub const SITUATIONS: [&str; 11] = [
    "drained",
    "fails probes",
    "held down",
    "held after a removal",
    "last resort",
    "own zone",
    "spill",
    "empty",
    "second of a list",
    "both sides of a split",
    "one side of a split",
];

pub type Slots = BTreeSet<usize>;
pub type Seen = BTreeSet<&'static str>;

#[derive(Clone, Copy, Debug, Default)]
pub struct Slot {
    /// Whether it passes, if the registry has it.
    pub registered: Option<bool>,
    /// The same, as the gateway last heard it.
    pub heard: Option<bool>,
    /// The same, if `hold_removals` keeps it.
    pub held: Option<bool>,
    pub is_dead: bool,
    pub fails_probes: bool,
    pub is_drained: bool,
    /// When it last recovered: no sooner than the first, and no later than the second.
    pub recovered: Option<(Instant, Instant)>,
}

/// The instances of one name for one client.
#[derive(Default)]
pub struct Expected {
    /// What A and the tree give.
    pub near: Slots,
    /// What SRV gives.
    pub all: Slots,
    pub is_healthy: bool,
}

pub fn zone_of(slot: usize) -> u8 {
    slot as u8 % ZONES
}

pub fn tag_of(slot: usize) -> &'static str {
    if slot < 9 { "stable" } else { "canary" }
}

pub fn address_of(slot: usize) -> Ipv4Addr {
    Ipv4Addr::new(10, 0, zone_of(slot), slot as u8)
}

pub fn slot_of(address: Ipv4Addr) -> usize {
    address.octets()[3].into()
}

impl Slot {
    /// Whether it passes its registry's checks, if keyway knows it at all.
    pub fn known(&self) -> Option<bool> {
        self.heard.or(self.held)
    }

    pub fn is_failing(&self) -> bool {
        self.known() == Some(false) || self.fails_probes
    }

    /// `None` while the model cannot tell, since a probe's exact moment is not part of it.
    pub fn is_held_down(&self) -> Option<bool> {
        let Some((earliest, latest)) = self.recovered else { return Some(false) };
        let is_held_down = earliest.elapsed() < HOLD_DOWN;
        (is_held_down == (latest.elapsed() < HOLD_DOWN)).then_some(is_held_down)
    }
}

/// Those with the tag that pass their registry's checks and are not drained.
pub fn eligible(slots: &[Slot], tag: Option<&str>) -> Slots {
    let is_eligible = |slot: &usize| slots[*slot].known() == Some(true) && !slots[*slot].is_drained;
    (0..SLOTS).filter(|slot| tag.is_none_or(|tag| tag == tag_of(*slot))).filter(is_eligible).collect()
}

pub fn of_name(slots: &[Slot], tag: Option<&str>, zone: Option<u8>, seen: &mut Seen) -> Expected {
    let eligible = eligible(slots, tag);
    let reachable: Slots = eligible.iter().copied().filter(|slot| !slots[*slot].fails_probes).collect();
    let healthy: Slots = reachable.iter().copied().filter(|slot| slots[*slot].is_held_down() == Some(false)).collect();
    seen.extend((reachable != eligible).then_some("fails probes"));
    seen.extend((healthy != reachable).then_some("held down"));
    seen.extend(eligible.iter().any(|slot| slots[*slot].heard.is_none()).then_some("held after a removal"));
    seen.extend(slots.iter().any(|slot| slot.is_drained && slot.known() == Some(true)).then_some("drained"));

    if healthy.is_empty() {
        let all = if reachable.is_empty() { eligible } else { reachable };
        seen.insert(if all.is_empty() { "empty" } else { "last resort" });
        return Expected { near: all.clone(), all, is_healthy: false };
    }
    let own: Slots = healthy.iter().copied().filter(|slot| Some(zone_of(*slot)) == zone).collect();
    seen.insert(if own.len() >= MIN_HEALTHY { "own zone" } else { "spill" });
    Expected { near: if own.len() >= MIN_HEALTHY { own } else { healthy.clone() }, all: healthy, is_healthy: true }
}

pub fn of_list(canary: Expected, stable: Expected, seen: &mut Seen) -> Expected {
    if canary.is_healthy || (!stable.is_healthy && !canary.all.is_empty()) {
        return canary;
    }
    seen.insert("second of a list");
    stable
}

/// The sides that get traffic.
pub fn of_split(sides: [Expected; 2], seen: &mut Seen) -> Vec<Expected> {
    let is_any_healthy = sides.iter().any(|side| side.is_healthy);
    let kept: Vec<_> =
        sides.into_iter().filter(|side| !side.all.is_empty() && side.is_healthy == is_any_healthy).collect();
    seen.insert(if kept.len() == 2 { "both sides of a split" } else { "one side of a split" });
    kept
}
