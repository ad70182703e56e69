//! A reply under construction: header, question, whole records within a limit, then OPT.

use std::fmt::{self, Write};

use crate::dns::query::{Edns, Query};
use crate::dns::wire::{
    CLASS_IN, Code, ExtendedError, HEADER_LEN, OPTION_CLIENT_SUBNET, OPTION_EXTENDED_ERROR, Type, flag,
};
use crate::forward;

const OPT_LEN: usize = 11;
const OPTION_HEADER_LEN: usize = 4;
const ERROR_LEN: usize = OPTION_HEADER_LEN + 2;
const MAX_ERROR_TEXT: usize = 200;

/// Sections must be written in this order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Section {
    Answer,
    Authority,
    Additional,
}

/// When leaving out answers sets TC.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Truncation {
    /// On a stream, where clients discard such a reply.
    Never,
    /// Only if no answer fits, since the reply would then read as "no such record".
    WhenEmpty,
    Always,
}

pub struct Reply<'a> {
    pub(super) bytes: &'a mut Vec<u8>,
    /// What records may fill, with room kept for the OPT record.
    limit: usize,
    question_end: usize,
    flags: u16,
    counts: [u16; 3],
    edns: Option<Edns<'a>>,
    /// The UDP size that we announce.
    own_size: u16,
    truncation: Truncation,
    is_cut: bool,
    is_stale: bool,
    is_tailored: bool,
}

/// What the metrics count of a reply.
#[derive(Clone, Copy, Debug, Default)]
pub struct Summary {
    pub code: Code,
    pub is_cut: bool,
    pub is_stale: bool,
}

impl<'a> Reply<'a> {
    /// `limit` must be at least 512, which holds any question with an OPT record.
    pub fn new(bytes: &'a mut Vec<u8>, query: &Query<'a>, limit: u16, own_size: u16, truncation: Truncation) -> Self {
        bytes.clear();
        let [high, low] = query.id;
        bytes.extend_from_slice(&[high, low, 0, 0, 0, u8::from(!query.question.is_empty()), 0, 0, 0, 0, 0, 0]);
        bytes.extend_from_slice(query.question);
        let subnet_len = |edns: Edns<'_>| edns.subnet.map_or(0, |subnet| OPTION_HEADER_LEN + subnet.len());
        Self {
            limit: usize::from(limit) - query.edns.map_or(0, |edns| OPT_LEN + subnet_len(edns)),
            question_end: HEADER_LEN + query.question.len(),
            flags: flag::RESPONSE | query.flags & (flag::OPCODE | flag::RECURSION_DESIRED | flag::CHECKING_DISABLED),
            counts: [0; 3],
            edns: query.edns,
            bytes,
            own_size,
            truncation,
            is_cut: false,
            is_stale: false,
            is_tailored: false,
        }
    }

    pub fn set_flag(&mut self, flag: u16, is_set: bool) {
        self.flags |= if is_set { flag } else { 0 };
    }

    pub fn clear_flag(&mut self, flag: u16) {
        self.flags &= !flag;
    }

    /// Overrides `truncate = false`, for answers of which a part is of no use.
    pub fn signal_any_truncation(&mut self) {
        if self.truncation == Truncation::WhenEmpty {
            self.truncation = Truncation::Always;
        }
    }

    /// Call it before writing the records, which then leave room for the extended error.
    pub fn note_stale(&mut self, is_stale: bool) {
        if is_stale && !self.is_stale && self.edns.is_some() {
            self.limit -= ERROR_LEN;
        }
        self.is_stale |= is_stale;
    }

    /// Notes that a client elsewhere might get another answer.
    pub fn note_tailored(&mut self, is_tailored: bool) {
        self.is_tailored |= is_tailored;
    }

    /// Notes that some answer was left out for lack of room.
    pub fn note_cut(&mut self) {
        self.is_cut = true;
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn has_answers(&self) -> bool {
        self.counts[Section::Answer as usize] > 0
    }

    pub fn is_cut(&self) -> bool {
        self.is_cut
    }

    pub(super) fn room(&self) -> usize {
        self.limit.saturating_sub(self.bytes.len())
    }

    pub(super) fn count(&mut self, section: Section, records: usize) {
        self.counts[section as usize] += records as u16;
    }

    /// Adds a record whose owner and data are given in pieces. `false` if it does not fit.
    pub fn record(&mut self, section: Section, owner: &[&[u8]], kind: Type, ttl: u32, data: &[&[u8]]) -> bool {
        let length = |pieces: &[&[u8]]| pieces.iter().map(|piece| piece.len()).sum::<usize>();
        if !self.has_room(section, length(owner) + 10 + length(data)) {
            return false;
        }
        owner.iter().for_each(|piece| self.bytes.extend_from_slice(piece));
        self.bytes.extend_from_slice(&fixed_fields(kind, ttl, length(data)));
        data.iter().for_each(|piece| self.bytes.extend_from_slice(piece));
        self.count(section, 1);
        true
    }

    /// Adds an answer that is already encoded, without compression.
    pub fn encoded_answer(&mut self, record: &[u8]) {
        if self.has_room(Section::Answer, record.len()) {
            self.bytes.extend_from_slice(record);
            self.count(Section::Answer, 1);
        }
    }

    /// Fills an empty reply with an upstream's records.
    pub fn relay(&mut self, answer: &forward::Answer) {
        self.note_stale(answer.is_stale());
        let written = answer.write(self.bytes, self.limit);
        self.counts = [written.answers, written.authorities, written.additionals];
        self.is_cut = written.truncated;
    }

    pub(super) fn has_room(&mut self, section: Section, length: usize) -> bool {
        let fits = length <= self.room();
        self.is_cut |= !fits && section == Section::Answer;
        fits
    }

    pub fn finish(mut self, code: Code) -> Summary {
        // A CNAME may have filled the reply before its stale target was reached.
        let is_noted = self.is_stale && self.bytes.len() <= self.limit;
        self.close(code, is_noted.then_some((ExtendedError::Stale, &"")))
    }

    /// Passes on an upstream's extended error, if there is room. That the answer is stale matters more.
    pub fn finish_explained(mut self, code: Code, explanation: &forward::Explanation) -> Summary {
        if self.is_stale || self.room() < ERROR_LEN {
            return self.finish(code);
        }
        self.close(code, Some((ExtendedError::PassedOn(explanation.code), &explanation.text)))
    }

    /// Drops any records, and says why in an extended error.
    pub fn fail(mut self, code: Code, error: ExtendedError, cause: &dyn fmt::Display) -> Summary {
        self.bytes.truncate(self.question_end);
        (self.counts, self.is_cut, self.is_stale) = ([0; 3], false, false);
        self.close(code, Some((error, cause)))
    }

    fn close(&mut self, code: Code, error: Option<(ExtendedError, &dyn fmt::Display)>) -> Summary {
        if let Some(edns) = self.edns {
            self.write_opt(edns, code, error);
        }
        if self.is_cut {
            let is_signalled = match self.truncation {
                Truncation::Never => false,
                Truncation::WhenEmpty => !self.has_answers(),
                Truncation::Always => true,
            };
            self.set_flag(flag::TRUNCATED, is_signalled);
        }
        self.put(2, self.flags | u16::from(code.0 & 0xf));
        for (position, count) in self.counts.into_iter().enumerate() {
            self.put(6 + 2 * position, count);
        }
        Summary { code, is_cut: self.is_cut, is_stale: self.is_stale }
    }

    fn write_opt(&mut self, edns: Edns<'_>, code: Code, error: Option<(ExtendedError, &dyn fmt::Display)>) {
        let text_room = self.room().saturating_sub(ERROR_LEN).min(MAX_ERROR_TEXT);
        let [size_high, size_low] = self.own_size.to_be_bytes();
        let flags = u8::from(edns.dnssec_ok) << 7;
        self.bytes.extend_from_slice(&[0, 0, Type::OPT.0 as u8, size_high, size_low, code.0 >> 4, 0, flags, 0, 0, 0]);
        self.count(Section::Additional, 1);
        let options = self.bytes.len();
        if let Some([family_high, family_low, bits, _, address @ ..]) = edns.subnet {
            // Scope 0 lets a resolver share the answer among all its clients.
            let scope = if self.is_tailored { *bits } else { 0 };
            self.option(OPTION_CLIENT_SUBNET, |bytes| {
                bytes.extend_from_slice(&[*family_high, *family_low, *bits, scope]);
                bytes.extend_from_slice(address);
            });
        }
        if let Some((error, cause)) = error {
            self.option(OPTION_EXTENDED_ERROR, |bytes| {
                bytes.extend_from_slice(&error.code().to_be_bytes());
                write!(Bounded { bytes, room: text_room }, "{cause}").ok();
            });
        }
        self.put(options - 2, (self.bytes.len() - options) as u16);
    }

    fn option(&mut self, code: u16, write: impl FnOnce(&mut Vec<u8>)) {
        self.bytes.extend_from_slice(&(u32::from(code) << 16).to_be_bytes());
        let start = self.bytes.len();
        write(self.bytes);
        self.put(start - 2, (self.bytes.len() - start) as u16);
    }

    fn put(&mut self, at: usize, word: u16) {
        self.bytes[at..at + 2].copy_from_slice(&word.to_be_bytes());
    }
}

/// Type, class, TTL and the length of the data.
pub(super) fn fixed_fields(kind: Type, ttl: u32, data_len: usize) -> [u8; 10] {
    let mut fields = [0; 10];
    fields[..2].copy_from_slice(&kind.0.to_be_bytes());
    fields[2..4].copy_from_slice(&CLASS_IN.to_be_bytes());
    fields[4..8].copy_from_slice(&ttl.to_be_bytes());
    fields[8..].copy_from_slice(&(data_len as u16).to_be_bytes());
    fields
}

/// All that precedes the data of a record whose owner is a pointer.
pub(super) fn record_head(owner: [u8; 2], kind: Type, ttl: u32, data_len: usize) -> [u8; 12] {
    let mut head = [0; 12];
    head[..2].copy_from_slice(&owner);
    head[2..].copy_from_slice(&fixed_fields(kind, ttl, data_len));
    head
}

/// Takes text until its room is used up.
struct Bounded<'a> {
    bytes: &'a mut Vec<u8>,
    room: usize,
}

impl Write for Bounded<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let kept = text.floor_char_boundary(self.room);
        self.bytes.extend_from_slice(&text.as_bytes()[..kept]);
        self.room -= kept;
        if kept == text.len() { Ok(()) } else { Err(fmt::Error) }
    }
}
