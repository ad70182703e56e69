//! The data of a name's records, deduplicated and ordered, so that a reply only copies it.

use std::net::{Ipv4Addr, Ipv6Addr};

use foldhash::HashSet;
use smallvec::{Array, SmallVec};

use super::Policy;
use crate::catalog::Meta;
use crate::key::{Addresses, DEFAULT_NAMESPACE, Domain, Kind, Scope, is_host_name, wire_labels};

/// In the order of use; see [`super::Prepared`].
#[repr(C)]
pub struct Records<T> {
    /// Some target stands in several SRV records, so its addresses would be repeated.
    pub shares_targets: bool,
    pub has_node_meta: bool,
    /// The registry sorted these by nearness.
    pub keeps_order: bool,
    /// This and `v6` hold the best priority only.
    pub v4: Family<[Ipv4Addr; 6]>,
    /// By priority, then rank, unless `keeps_order`.
    pub srv: Box<[T]>,
    /// How many of `srv` have the best priority.
    pub best: usize,
    pub v6: Family<[Ipv6Addr; 1]>,
}

/// As many addresses as the array holds need no allocation of their own, nor a cache miss to reach it.
pub struct Family<A: Array> {
    pub addresses: SmallVec<A>,
    /// The running total of weights. Empty unless the policy is `weighted`.
    pub weight_totals: Box<[u64]>,
}

/// One SRV record, and the addresses of its target.
#[derive(Clone)]
pub struct Location {
    pub target: Target,
    pub addresses: Addresses,
    pub port: u16,
    pub priority: u16,
    pub weight: u16,
    /// Its place in the order that cut answers follow: the same on every replica.
    pub rank: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Target {
    /// Labels in wire form, to be followed by the domain that was asked.
    InZone(SmallVec<[u8; 24]>),
    /// A whole name in wire form.
    Host(Box<[u8]>),
    /// The instance has no address that DNS can express.
    None,
}

pub trait Located {
    fn location(&self) -> &Location;

    /// Its node's name and meta, if there is any to give as TXT records.
    fn node_meta(&self) -> Option<(&Target, &Meta)> {
        None
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Order {
    #[default]
    Even,
    Weighted,
    AsGiven,
}

impl Order {
    pub fn new(policy: &Policy, keeps_order: bool) -> Self {
        match (keeps_order, policy.weighted) {
            (true, _) => Self::AsGiven,
            (false, true) => Self::Weighted,
            (false, false) => Self::Even,
        }
    }
}

impl<T: Located> Records<T> {
    pub(super) fn new(mut all: Vec<T>, order: Order) -> Self {
        all.retain(|one| match one.location() {
            Location { target: Target::InZone(_), addresses, .. } => !addresses.is_empty(),
            Location { target, .. } => *target != Target::None,
        });
        all.sort_by_key(|one| one.location().priority);

        let with_ip = || all.iter().map(T::location).filter(|location| !location.addresses.is_empty());
        let best_with_ip = with_ip().next().map(|location| location.priority);
        let best = || with_ip().take_while(|location| Some(location.priority) == best_with_ip);
        let v4 = Family::new(best().filter_map(|one| Some((one.addresses.v4?, one.weight))), order);
        let v6 = Family::new(best().filter_map(|one| Some((one.addresses.v6?, one.weight))), order);

        let mut pairs = HashSet::with_capacity_and_hasher(all.len(), Default::default());
        let is_new: Vec<bool> = all.iter().map(T::location).map(|one| pairs.insert((&one.target, one.port))).collect();
        let shares_targets = pairs.iter().map(|(target, _)| target).collect::<HashSet<_>>().len() < pairs.len();
        let mut srv: Vec<T> = all.into_iter().zip(is_new).filter_map(|(one, is_new)| is_new.then_some(one)).collect();
        if order != Order::AsGiven {
            srv.sort_by_key(|one| (one.location().priority, one.location().rank));
        }
        let best_priority = srv.first().map(|one| one.location().priority);
        Self {
            v4,
            v6,
            best: srv.partition_point(|one| Some(one.location().priority) == best_priority),
            has_node_meta: srv.iter().any(|one| one.node_meta().is_some()),
            srv: srv.into(),
            shares_targets,
            keeps_order: order == Order::AsGiven,
        }
    }

    /// Keeps their addresses, but not their SRV records. All must have one priority.
    pub(super) fn drop_portless(&mut self) {
        let all = std::mem::take(&mut self.srv).into_iter();
        self.srv = all.filter(|one| one.location().port != 0).collect();
        self.best = self.srv.len();
    }

    pub fn is_empty(&self) -> bool {
        self.v4.addresses.is_empty() && self.v6.addresses.is_empty() && self.srv.is_empty()
    }

    /// Without any IP the name is a CNAME, since that may not stand beside other records.
    pub fn is_alias(&self) -> bool {
        self.v4.addresses.is_empty() && self.v6.addresses.is_empty() && !self.srv.is_empty()
    }
}

impl<A: Copy + Eq + std::hash::Hash, Inline: Array<Item = A>> Family<Inline> {
    fn new(weighted: impl Iterator<Item = (A, u16)>, order: Order) -> Self {
        let mut positions = foldhash::HashMap::default();
        let mut unique: Vec<(A, u64)> = Vec::new();
        for (address, weight) in weighted {
            let position = *positions.entry(address).or_insert_with(|| {
                unique.push((address, 0));
                unique.len() - 1
            });
            unique[position].1 += u64::from(weight);
        }
        let totals = unique.iter().scan(0, |total, (_, weight)| {
            *total += weight;
            Some(*total)
        });
        Self {
            weight_totals: if order == Order::Weighted { totals.collect() } else { Box::default() },
            addresses: SmallVec::from_vec(unique.iter().map(|(address, _)| *address).collect()),
        }
    }
}

impl Location {
    pub(super) fn new(target: Target, addresses: Addresses, port: u16, priority: u16, weight: u16) -> Self {
        let rank = Self::rank_of(&[target.wire(), &port.to_be_bytes()]);
        Self { target, addresses, port, priority, weight, rank }
    }

    /// A hash that never varies between processes or releases, since replicas must agree on it.
    pub fn rank_of(parts: &[&[u8]]) -> u32 {
        let mut checksum = crc32fast::Hasher::new();
        parts.iter().for_each(|part| checksum.update(part));
        // A CRC is linear, so neighbouring addresses need stirring to spread evenly.
        let stirred = u64::from(checksum.finalize()).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        ((stirred ^ stirred >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
    }
}

impl Located for Location {
    fn location(&self) -> &Location {
        self
    }
}

impl Target {
    /// What is left of a name's 255 bytes beside the longest domain.
    const MAX_IN_ZONE: usize = 255 - (Domain::MAX_LEN + 2);

    pub(super) fn host(name: &str) -> Self {
        let name = name.strip_suffix('.').unwrap_or(name);
        if is_host_name(name) { Self::Host(wire_labels(name).chain([0]).collect()) } else { Self::None }
    }

    /// `<subject>.<kind>.<datacenter>`, if DNS can spell that.
    pub(super) fn in_zone(subject: &str, kind: Kind, datacenter: Option<&str>) -> Option<Self> {
        if datacenter.is_some_and(|name| name.contains('.')) {
            return None;
        }
        let scope = Scope::new(datacenter, DEFAULT_NAMESPACE);
        let mut labels: SmallVec<[&str; 4]> = scope.labels().chain([kind.keyword(), subject]).collect();
        labels.reverse();
        Self::from_labels(&labels)
    }

    pub(super) fn from_labels(labels: &[&str]) -> Option<Self> {
        let wire: SmallVec<_> = labels.iter().flat_map(|label| wire_labels(label)).collect();
        (labels.iter().all(|label| is_host_name(label)) && wire.len() <= Self::MAX_IN_ZONE)
            .then_some(Self::InZone(wire))
    }

    pub(super) fn addr(addresses: Addresses, datacenter: Option<&str>) -> Self {
        let hex = compact_str::format_compact!("{addresses}");
        let named = |datacenter| Self::in_zone(&hex, Kind::Addr, datacenter);
        named(datacenter).or_else(|| named(None)).unwrap_or(Self::None)
    }

    pub fn wire(&self) -> &[u8] {
        match self {
            Self::InZone(labels) => labels,
            Self::Host(name) => name,
            Self::None => &[],
        }
    }
}
