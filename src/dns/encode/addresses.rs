//! A and AAAA records.

use std::net::{Ipv4Addr, Ipv6Addr};

use fastrand::Rng;
use smallvec::{Array, SmallVec};

use super::records::Family;
use super::reply::{Reply, Section, record_head};
use crate::dns::wire::Type;
use crate::key::Addresses;

/// With `weighted`, this many places are drawn by weight. Clients hardly look further.
const WEIGHTED_PLACES: usize = 8;

pub trait Ip: Copy {
    const TYPE: Type;
    const LEN: usize;

    fn write(self, data: &mut [u8]);
}

impl Ip for Ipv4Addr {
    const TYPE: Type = Type::A;
    const LEN: usize = 4;

    fn write(self, data: &mut [u8]) {
        data.copy_from_slice(&self.octets());
    }
}

impl Ip for Ipv6Addr {
    const TYPE: Type = Type::AAAA;
    const LEN: usize = 16;

    fn write(self, data: &mut [u8]) {
        data.copy_from_slice(&self.octets());
    }
}

impl Reply<'_> {
    /// Answers with as many of a family's addresses as fit, up to `cap`, from a random start.
    /// Without `rng` they keep their order. Returns how many it wrote.
    pub fn family<A: Ip>(
        &mut self,
        owner: [u8; 2],
        family: &Family<impl Array<Item = A>>,
        ttl: u32,
        cap: usize,
        rng: Option<&mut Rng>,
    ) -> usize {
        let all = &*family.addresses;
        let record_len = 12 + A::LEN;
        let allowed = all.len().min(cap);
        let count = allowed.min(self.room() / record_len);
        if count < allowed {
            self.note_cut();
        }
        if count == 0 {
            return 0;
        }

        let head = record_head(owner, A::TYPE, ttl, A::LEN);
        let start = self.bytes.len();
        self.bytes.resize(start + count * record_len, 0);
        let mut records = self.bytes[start..].chunks_exact_mut(record_len);
        let mut fill = |addresses: &[A]| {
            for (address, record) in addresses.iter().zip(&mut records) {
                record[..12].copy_from_slice(&head);
                address.write(&mut record[12..]);
            }
        };
        match rng {
            None => fill(all),
            Some(rng) if family.weight_totals.is_empty() => {
                let (tail, front) = all.split_at(rng.usize(..all.len()));
                fill(front);
                fill(tail);
            }
            Some(rng) => {
                let drawn = draw_by_weight(&family.weight_totals, count.min(WEIGHTED_PLACES), rng);
                let from = rng.usize(..all.len());
                let others = (from..all.len()).chain(0..from).filter(|position| !drawn.contains(position));
                drawn.iter().copied().chain(others).take(count).for_each(|position| fill(&all[position..=position]));
            }
        }
        self.count(Section::Answer, count);
        count
    }

    /// Adds those of one name's addresses that `asked` covers.
    pub fn addresses(&mut self, section: Section, owner: &[&[u8]], addresses: Addresses, asked: Type, ttl: u32) {
        if let Some(v4) = addresses.v4.filter(|_| asked.covers(Type::A)) {
            self.record(section, owner, Type::A, ttl, &[&v4.octets()]);
        }
        if let Some(v6) = addresses.v6.filter(|_| asked.covers(Type::AAAA)) {
            self.record(section, owner, Type::AAAA, ttl, &[&v6.octets()]);
        }
    }
}

/// Draws positions without replacement, until `count` are drawn or only weight 0 is left.
fn draw_by_weight(totals: &[u64], count: usize, rng: &mut Rng) -> SmallVec<[usize; WEIGHTED_PLACES]> {
    let floor = |position: usize| position.checked_sub(1).map_or(0, |before| totals[before]);
    let weight = |position: usize| totals[position] - floor(position);
    let mut drawn = SmallVec::new();
    let mut ascending: SmallVec<[usize; WEIGHTED_PLACES]> = SmallVec::new();
    let mut left = totals.last().copied().unwrap_or_default();
    while drawn.len() < count && left > 0 {
        // A point among the weights that are left, moved past each one that is taken.
        let skip = |point, taken: &usize| if point >= floor(*taken) { point + weight(*taken) } else { point };
        let point = ascending.iter().fold(rng.u64(..left), skip);
        let position = totals.partition_point(|total| *total <= point);
        left -= weight(position);
        drawn.push(position);
        ascending.insert(ascending.partition_point(|taken| *taken < position), position);
    }
    drawn
}
