//! Checks every record of a reply, without allocating: the client must stay cheaper than the server.

use crate::fleet;

const HEADER: usize = 12;
const RESPONSE: u8 = 0x80;
const TRUNCATED: u8 = 0x02;
const A: u16 = 1;
const SOA: u16 = 6;
const SRV: u16 = 33;
const OPT: u16 = 41;

#[derive(Clone, Copy)]
pub enum Expected {
    Instances(Instances),
    /// This reply code, no answers, and an SOA.
    Nothing(u8),
    Echo,
}

/// At `least` so many different instances, `of` those on consecutive nodes.
#[derive(Clone, Copy)]
pub struct Instances {
    pub first_node: u32,
    pub port: u16,
    pub least: u16,
    pub of: u16,
    pub is_cut: bool,
}

impl Expected {
    /// `asked` is the query's header and question.
    pub fn is_met(self, asked: &[u8], reply: &[u8]) -> bool {
        let Some((head, rest)) = reply.split_at_checked(asked.len()) else { return false };
        if head[2] & RESPONSE == 0 || head[HEADER..] != asked[HEADER..] {
            return false;
        }
        let (code, is_cut) = (head[3] & 0x0f, head[2] & TRUNCATED != 0);
        let [answers, authorities, additionals] = [6, 8, 10].map(|at| number(head, at));
        let mut records = Records(rest);
        match self {
            Self::Echo => true,
            Self::Nothing(expected) => {
                (code, answers, authorities) == (expected, 0, 1) && matches!(records.next(), Some((SOA, _)))
            }
            Self::Instances(instances) => {
                let kind = number(asked, asked.len() - 4);
                (code, is_cut, authorities) == (0, instances.is_cut, 0)
                    && answers >= instances.least
                    && instances.are_in(records, kind, answers, additionals).is_some()
            }
        }
    }
}

impl Instances {
    fn are_in(self, mut records: Records<'_>, kind: u16, answers: u16, additionals: u16) -> Option<()> {
        // A bit for each instance: an answer sets it, and the address of its SRV target clears it.
        let mut marks = [0_u64; 32];
        let mut flip = |node: u32, was_set: bool| {
            let index = node.checked_sub(self.first_node).filter(|&index| index < self.of.into())? as usize;
            let (word, bit) = (marks.get_mut(index / 64)?, 1 << (index % 64));
            *word ^= bit;
            ((*word & bit == 0) == was_set).then_some(())
        };
        for _ in 0..answers {
            let node = match records.next().filter(|record| record.0 == kind)? {
                (A, data) => fleet::node_with_address(data.try_into().ok()?),
                (SRV, data) if data.get(4..6)? == self.port.to_be_bytes() => fleet::node_with_target(&data[6..])?,
                _ => return None,
            };
            flip(node, false)?;
        }
        let (mut addresses, mut options) = (0, 0);
        for _ in 0..additionals {
            match records.next()? {
                (A, data) => addresses += flip(fleet::node_with_address(data.try_into().ok()?), true).map(|()| 1)?,
                (OPT, _) => options += 1,
                _ => return None,
            }
        }
        let targets = if kind == SRV { answers } else { 0 };
        (addresses == targets && options == 1 && records.0.is_empty()).then_some(())
    }
}

/// The type and data of each record.
struct Records<'a>(&'a [u8]);

impl<'a> Iterator for Records<'a> {
    type Item = (u16, &'a [u8]);

    fn next(&mut self) -> Option<Self::Item> {
        let mut at = 0;
        let owner = loop {
            match *self.0.get(at)? {
                0 => break at + 1,
                0xc0.. => break at + 2,
                length => at += 1 + usize::from(length),
            }
        };
        let (fixed, rest) = self.0.get(owner..)?.split_at_checked(10)?;
        let (data, rest) = rest.split_at_checked(number(fixed, 8).into())?;
        self.0 = rest;
        Some((number(fixed, 0), data))
    }
}

fn number(bytes: &[u8], at: usize) -> u16 {
    u16::from_be_bytes([bytes[at], bytes[at + 1]])
}
