//! A selection in DNS's form: deduplicated, ordered and with names on the wire, so that a reply only
//! copies it. It is made for the first query after a change, and kept with the selection.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::{Arc, LazyLock};

use foldhash::HashSet;
use smallvec::{Array, SmallVec};

use crate::catalog::{Meta, Node, Text};
use crate::dns::wire::Type;
use crate::key::{Addresses, DEFAULT_NAMESPACE, Domain, Kind, Scope, is_host_name, wire_labels};
use crate::lookup::{Location, Locations, Order, Scale, Selection, Target};

/// In the order of use, since cache misses are most of a query's cost outside the kernel.
#[repr(C)]
pub struct Records {
    /// Some target stands in several SRV records, so its addresses would be repeated.
    pub shares_targets: bool,
    /// The registry sorted these by nearness.
    pub keeps_order: bool,
    /// This and `v6` hold the best priority only.
    pub v4: Family<[Ipv4Addr; 6]>,
    /// By priority, then rank, unless `keeps_order`.
    pub srv: Box<[SrvRecord]>,
    /// How many of `srv` have the best priority.
    pub best: usize,
    pub has_node_meta: bool,
    pub v6: Family<[Ipv6Addr; 1]>,
}

/// As many addresses as the array holds need no allocation of their own, nor a cache miss to reach it.
pub struct Family<A: Array> {
    pub addresses: SmallVec<A>,
    /// The running total of weights. Empty unless the policy is `weighted`.
    pub weight_totals: Box<[u64]>,
}

/// One SRV record, and the addresses of its target.
pub struct SrvRecord {
    pub target: WireName,
    pub addresses: Addresses,
    pub port: u16,
    pub priority: u16,
    pub weight: u16,
    /// Its place in the order that truncated answers follow: the same on every replica.
    pub rank: u32,
    /// Its node's name, if the node has meta to give as TXT records.
    node: Option<Box<(WireName, Arc<Node>)>>,
}

/// A whole name if it ends in the root, and else labels that the domain that was asked must follow.
/// Every byte of a host name is ASCII, and `Text` keeps an SRV record within one cache line.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WireName(Text);

impl Records {
    pub fn of_selection(selection: &Selection) -> &Self {
        let render = || {
            let near = selection.served.iter().map(|endpoint| endpoint.location());
            let farther = selection.farther.iter().map(|endpoint| endpoint.location());
            let demote = |location: Location| Location { priority: location.priority.saturating_add(1), ..location };
            let mut records = Self::new(near.chain(farther.map(demote)), selection.order);
            if !selection.farther.is_empty() {
                records.borrow_missing_family(selection);
            }
            records
        };
        selection.rendered.get_or_render(render).unwrap_or_else(Self::none)
    }

    pub fn of_locations(locations: &Locations) -> &Self {
        let render = || {
            let mut records = Self::new(locations.list.iter().cloned(), locations.order);
            if locations.has_portless && !records.is_cname() {
                records.drop_portless();
            }
            records
        };
        locations.rendered.get_or_render(render).unwrap_or_else(Self::none)
    }

    fn none<'a>() -> &'a Self {
        static NONE: LazyLock<Records> = LazyLock::new(|| Records::new(std::iter::empty(), Order::Even));
        &NONE
    }

    fn new(locations: impl Iterator<Item = Location>, order: Order) -> Self {
        let locations: Vec<Location> = locations.collect();
        let scale = Scale::fitting(locations.iter().map(|location| location.weight));
        let mut all: Vec<SrvRecord> =
            locations.into_iter().filter_map(|location| SrvRecord::new(location, scale)).collect();
        all.sort_by_key(|one| one.priority);

        let with_ip = || all.iter().filter(|one| !one.addresses.is_empty());
        let best_with_ip = with_ip().next().map(|one| one.priority);
        let best = || with_ip().take_while(|one| Some(one.priority) == best_with_ip);
        let v4 = Family::new(best().filter_map(|one| Some((one.addresses.v4?, one.weight))), order);
        let v6 = Family::new(best().filter_map(|one| Some((one.addresses.v6?, one.weight))), order);

        let mut pairs = HashSet::with_capacity_and_hasher(all.len(), Default::default());
        let is_new: Vec<bool> = all.iter().map(|one| pairs.insert((&one.target, one.port))).collect();
        let shares_targets = pairs.iter().map(|(target, _)| target).collect::<HashSet<_>>().len() < pairs.len();
        let mut srv: Vec<_> = all.into_iter().zip(is_new).filter_map(|(one, is_new)| is_new.then_some(one)).collect();
        if order != Order::AsGiven {
            srv.sort_by_key(|one| (one.priority, one.rank));
        }
        let best_priority = srv.first().map(|one| one.priority);
        Self {
            v4,
            v6,
            best: srv.partition_point(|one| Some(one.priority) == best_priority),
            has_node_meta: srv.iter().any(|one| one.node.is_some()),
            // Shrinking in place could keep the allocation of the larger locations.
            srv: srv.drain(..).collect(),
            shares_targets,
            keeps_order: order == Order::AsGiven,
        }
    }

    /// Keeping a client in its zone must not cost it an address family that the other zones have.
    fn borrow_missing_family(&mut self, selection: &Selection) {
        let next_best = selection.best_priority().map(|best| best.saturating_add(1));
        let others = || self.srv.iter().filter(|one| Some(one.priority) == next_best);
        if self.v4.addresses.is_empty() {
            self.v4 = Family::new(others().filter_map(|one| Some((one.addresses.v4?, one.weight))), selection.order);
        }
        if self.v6.addresses.is_empty() {
            self.v6 = Family::new(others().filter_map(|one| Some((one.addresses.v6?, one.weight))), selection.order);
        }
    }

    /// Whether an address query of this type would get an answer.
    pub fn answers(&self, asked: Type) -> bool {
        let has_v4 = asked.covers(Type::A) && !self.v4.addresses.is_empty();
        has_v4 || (asked.covers(Type::AAAA) && !self.v6.addresses.is_empty()) || self.is_cname()
    }

    /// Keeps their addresses, but not their SRV records. All must have one priority.
    fn drop_portless(&mut self) {
        self.srv = std::mem::take(&mut self.srv).into_iter().filter(|one| one.port != 0).collect();
        self.best = self.srv.len();
    }

    /// Without any IP the name is a CNAME, since that may not stand beside other records.
    pub fn is_cname(&self) -> bool {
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

impl SrvRecord {
    /// `None` if it has no address that DNS can express.
    fn new(location: Location, scale: Scale) -> Option<Self> {
        let Location { addresses, port, priority, .. } = location;
        let weight = scale.apply(location.weight);
        let datacenter = location.datacenter.as_deref();
        let node_name = || WireName::of_key(Kind::Node, &location.node.as_ref()?.name, datacenter);
        let addr_name = || {
            let hex = compact_str::format_compact!("{addresses}");
            WireName::of_key(Kind::Addr, &hex, datacenter).or_else(|| WireName::of_key(Kind::Addr, &hex, None))
        };
        let target = match &location.target {
            Target::Host(host) => WireName::host(host)?,
            _ if addresses.is_empty() => return None,
            Target::Node => node_name().or_else(addr_name)?,
            Target::Addr => addr_name()?,
            Target::Cluster(name) => WireName::in_zone(name)?,
        };
        let with_meta = location.node.clone().filter(|node| !node.meta.is_empty() && node.address.is_some());
        let node = with_meta.and_then(|node| Some(Box::new((node_name()?, node))));
        let rank = Self::rank_of(&[target.wire(), &port.to_be_bytes()]);
        Some(Self { target, addresses, port, priority, weight, rank, node })
    }

    pub fn node_meta(&self) -> Option<(&WireName, &Meta)> {
        self.node.as_deref().map(|(name, node)| (name, &node.meta))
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

impl WireName {
    /// What is left of a name's 255 bytes beside the longest domain.
    const MAX_IN_ZONE: usize = 255 - (Domain::MAX_LEN + 2);

    pub fn host(name: &str) -> Option<Self> {
        let name = name.strip_suffix('.').unwrap_or(name);
        is_host_name(name).then(|| Self(wire_labels(name).chain([0]).map(char::from).collect()))
    }

    pub fn in_zone(name: &str) -> Option<Self> {
        (is_host_name(name) && name.len() < Self::MAX_IN_ZONE)
            .then(|| Self(wire_labels(name).map(char::from).collect()))
    }

    fn of_key(kind: Kind, subject: &str, datacenter: Option<&str>) -> Option<Self> {
        Self::in_zone(&Scope::new(datacenter, DEFAULT_NAMESPACE).name_of(kind, subject)?)
    }

    pub fn wire(&self) -> &[u8] {
        self.0.as_bytes()
    }

    pub fn is_in_zone(&self) -> bool {
        self.wire().last() != Some(&0)
    }
}
