//! SRV records and their additional records. When not all fit, the set that is given depends on
//! the client's address alone, because a load balancer drops any backend that one reply omits.

use std::hash::BuildHasher;
use std::net::{IpAddr, Ipv4Addr};

use fastrand::Rng;
use foldhash::HashSet;

use super::records::{Records, SrvRecord, WireName};
use super::reply::{Reply, Section, record_head};
use crate::dns::wire::{POINTER_REACH, Type, pointer};
use crate::key::Addresses;

/// Owner, fixed fields, priority, weight and port.
const BEFORE_TARGET: usize = 18;
/// The smallest additional record, and the usual one.
const A_RECORD_LEN: usize = 16;

pub struct SrvOptions<'a> {
    pub owner: [u8; 2],
    /// In wire form: what follows each in-zone target.
    pub domain: &'a [u8],
    pub ttl: u32,
    pub client: IpAddr,
    pub with_node_meta: bool,
}

/// The records that are given: `whole`, then `partial`, which may wrap around its priority.
struct Chosen<'a> {
    whole: &'a [SrvRecord],
    partial: [&'a [SrvRecord]; 2],
}

impl Reply<'_> {
    /// `seen` is scratch space.
    pub fn srv(&mut self, records: &Records, options: &SrvOptions<'_>, rng: &mut Rng, seen: &mut HashSet<u64>) {
        let chosen = choose(records, options, self.room());
        let count = chosen.whole.len() + chosen.partial[0].len() + chosen.partial[1].len();
        if count < records.srv.len() {
            self.note_cut();
        }
        if count == 0 {
            return;
        }
        let first = if records.keeps_order { 0 } else { rng.usize(..records.best.min(count)) };
        let runs = chosen.rotated(records.best, first);
        let given = || runs.iter().flat_map(|run| run.iter());

        let start = self.len();
        given().for_each(|one| self.srv_record(one, options));
        self.count(Section::Answer, count);

        let mut at = start;
        seen.clear();
        for record in given() {
            let is_repeat = records.shares_targets && !is_new(seen, &record.target);
            if !is_repeat && self.room() >= A_RECORD_LEN {
                match (at + BEFORE_TARGET, record.addresses) {
                    (near @ ..POINTER_REACH, Addresses { v4: Some(v4), v6: None }) => {
                        self.bytes.extend_from_slice(&a_record(pointer(near), v4, options.ttl));
                        self.count(Section::Additional, 1);
                    }
                    (near @ ..POINTER_REACH, _) => self.glue(&[&pointer(near)], record, options.ttl),
                    _ => self.glue(&[record.target.wire(), options.domain], record, options.ttl),
                }
            }
            at += record_len(record, options);
        }
        if options.with_node_meta && records.has_node_meta {
            seen.clear();
            for (node, meta) in given().filter_map(SrvRecord::node_meta).filter(|(node, _)| is_new(seen, node)) {
                if !self.node_meta(Section::Additional, &[node.wire(), options.domain], meta, options.ttl) {
                    break;
                }
            }
        }
    }

    fn srv_record(&mut self, record: &SrvRecord, options: &SrvOptions<'_>) {
        let mut head = [0; BEFORE_TARGET];
        let data_len = record_len(record, options) - 12;
        head[..12].copy_from_slice(&record_head(options.owner, Type::SRV, options.ttl, data_len));
        head[12..14].copy_from_slice(&record.priority.to_be_bytes());
        head[14..16].copy_from_slice(&record.weight.to_be_bytes());
        head[16..].copy_from_slice(&record.port.to_be_bytes());
        self.bytes.extend_from_slice(&head);
        // Never compressed: Go and c-ares reject a compressed target.
        self.bytes.extend_from_slice(record.target.wire());
        self.bytes.extend_from_slice(suffix(record, options));
    }

    /// Both families or neither, so that a client never takes half for the whole.
    fn glue(&mut self, owner: &[&[u8]], record: &SrvRecord, ttl: u32) {
        let head = owner.iter().map(|piece| piece.len()).sum::<usize>() + 10;
        let addresses = record.addresses;
        if addresses.v4.map_or(0, |_| head + 4) + addresses.v6.map_or(0, |_| head + 16) <= self.room() {
            self.addresses(Section::Additional, owner, addresses, Type::ANY, ttl);
        }
    }
}

fn a_record(owner: [u8; 2], address: Ipv4Addr, ttl: u32) -> [u8; A_RECORD_LEN] {
    let mut record = [0; A_RECORD_LEN];
    record[..12].copy_from_slice(&record_head(owner, Type::A, ttl, 4));
    record[12..].copy_from_slice(&address.octets());
    record
}

fn suffix<'a>(record: &SrvRecord, options: &SrvOptions<'a>) -> &'a [u8] {
    if record.target.is_in_zone() { options.domain } else { &[] }
}

fn record_len(record: &SrvRecord, options: &SrvOptions<'_>) -> usize {
    BEFORE_TARGET + record.target.wire().len() + suffix(record, options).len()
}

fn is_new(seen: &mut HashSet<u64>, name: &WireName) -> bool {
    seen.insert(seen.hasher().hash_one(name.wire()))
}

/// Whole priorities while they fit; then, of the next, a run that starts at the client's rank.
fn choose<'a>(records: &'a Records, options: &SrvOptions<'_>, room: usize) -> Chosen<'a> {
    let all = &*records.srv;
    let fitting = |run: &'a [SrvRecord], room: &mut usize| {
        let fits = |one: &&SrvRecord| room.checked_sub(record_len(one, options)).map(|left| *room = left).is_some();
        &run[..run.iter().take_while(fits).count()]
    };
    let from_the_top = fitting(all, &mut room.clone());
    let Some(first_left_out) = all.get(from_the_top.len()).filter(|_| !records.keeps_order) else {
        return Chosen { whole: from_the_top, partial: [&[], &[]] };
    };

    let priority = first_left_out.priority;
    let (whole, rest) = all.split_at(all.partition_point(|one| one.priority < priority));
    let group = &rest[..rest.partition_point(|one| one.priority == priority)];
    let client = match options.client.to_canonical() {
        IpAddr::V4(v4) => SrvRecord::rank_of(&[&v4.octets()]),
        IpAddr::V6(v6) => SrvRecord::rank_of(&[&v6.octets()]),
    };
    let (before, after) = group.split_at(group.partition_point(|one| one.rank < client));
    let mut room = room;
    fitting(whole, &mut room);
    let first = fitting(after, &mut room);
    let second = if first.len() == after.len() { fitting(before, &mut room) } else { &[] };
    Chosen { whole, partial: [first, second] }
}

impl<'a> Chosen<'a> {
    /// The order to write in: the best priority turned so that it starts at `first`, then the rest.
    fn rotated(&self, best: usize, first: usize) -> [&'a [SrvRecord]; 5] {
        let [one, two] = self.partial;
        if !self.whole.is_empty() {
            let (best, rest) = self.whole.split_at(best.min(self.whole.len()));
            [&best[first..], &best[..first], rest, one, two]
        } else if first < one.len() {
            [&one[first..], two, &one[..first], &[], &[]]
        } else {
            let (tail, front) = two.split_at(first - one.len());
            [front, one, tail, &[], &[]]
        }
    }
}
