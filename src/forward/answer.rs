//! An upstream's answer, encoded once so that a reply is a copy with its TTLs patched.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hickory_proto::ProtoError;
use hickory_proto::op::{Message, Query, ResponseCode};
use hickory_proto::rr::{RData, Record, RecordType};
use hickory_proto::serialize::binary::{BinDecoder, BinEncodable, BinEncoder};

use super::decode::{Explanation, Response};
use super::question::Request;

const HEADER_LEN: usize = 12;
const POINTER_TO_QUESTION: u16 = 0xC000 | HEADER_LEN as u16;

const MAX_TTL: u32 = 86_400;
const MAX_NEGATIVE_TTL: u32 = 3_600;
/// RFC 8767, section 4.
const STALE_TTL: u32 = 30;
/// More than resolvers follow. It also ends a chain that loops.
const LONGEST_CHAIN: usize = 16;

#[derive(Clone, Debug)]
pub struct Answer {
    /// A blank header, the question, then the records. A client's question has the same length,
    /// so compression pointers hold in its reply too.
    message: Box<[u8]>,
    records_at: usize,
    records: Box<[Span]>,
    /// The sections' sizes upstream. `records` is shorter if they outgrew 64 KiB in our encoding.
    answers: usize,
    authorities: usize,
    /// A reply with fewer records than this is truncated.
    required: usize,
    aliases: Box<[Alias]>,
    code: ResponseCode,
    explanation: Option<Arc<Explanation>>,
    authentic: bool,
    stale: bool,
    received: Instant,
    lifetime: Duration,
}

/// One CNAME of the chain that starts at the question's name.
#[derive(Clone, Debug)]
struct Alias {
    target: Box<[u8]>,
    ttl: u32,
}

/// Where one record lies in the message.
#[derive(Clone, Copy, Debug)]
struct Span {
    ttl: u32,
    ttl_at: u16,
    end: u16,
    /// The next record has another name or type.
    ends_set: bool,
}

/// What [`Answer::write`] appended, for the reply's header.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Written {
    pub answers: u16,
    pub authorities: u16,
    pub additionals: u16,
    pub truncated: bool,
}

impl Answer {
    pub(super) fn new(request: &Request, response: &Response, received: Instant) -> Self {
        let reply = &response.message;
        let (answers, authorities) = (reply.answers.len(), reply.authorities.len());
        let has_soa = has_soa(reply);
        // RFC 2308, section 5: only the SOA can say how long an absence lasts.
        let cacheable = has_soa || answers > 0 && reply.response_code == ResponseCode::NoError;
        // Authority records matter as proof of an absence, or to a validator.
        let needs_authorities = has_soa || request.dnssec_ok;

        let (message, records_at, records) = encode(&request.query, reply);
        let shortest = records.iter().map(|record| record.ttl).min();
        Self {
            message: message.into(),
            records_at,
            records: records.into(),
            answers,
            authorities,
            required: answers + if needs_authorities { authorities } else { 0 },
            aliases: aliases(&request.query, reply).into(),
            code: reply.response_code,
            explanation: response.explanation.clone(),
            authentic: reply.authentic_data,
            stale: false,
            received,
            lifetime: Duration::from_secs(shortest.filter(|_| cacheable).unwrap_or(0).into()),
        }
    }

    /// NOERROR or NXDOMAIN.
    pub fn code(&self) -> u8 {
        self.code.low()
    }

    /// Whether the upstream set AD. Stale signatures may have run out, so those never count.
    pub fn is_authentic(&self) -> bool {
        self.authentic && !self.stale
    }

    pub fn is_stale(&self) -> bool {
        self.stale
    }

    pub fn explanation(&self) -> Option<&Arc<Explanation>> {
        self.explanation.as_ref()
    }

    /// The chain of CNAMEs from the question's name: each target in wire form, with its aged TTL.
    pub fn aliases(&self) -> impl Iterator<Item = (&[u8], u32)> {
        self.aliases.iter().map(|alias| (&*alias.target, self.aged(alias.ttl, self.received.elapsed())))
    }

    /// Appends as many records as keep `reply` within `limit`, with aged TTLs and without OPT.
    /// `reply` holds the header and the client's question, uncompressed.
    pub fn write(&self, reply: &mut Vec<u8>, limit: usize) -> Written {
        // Behind a question of another length the pointers would be wrong.
        let aligned = reply.len() == self.records_at;
        let count = if aligned { self.fitting(limit) } else { 0 };
        let records = self.records.get(..count).unwrap_or_default();
        let end = records.last().map_or(0, |last| usize::from(last.end));
        reply.extend_from_slice(self.message.get(self.records_at..end).unwrap_or_default());

        let age = self.received.elapsed();
        for record in records {
            let rest = reply.get_mut(usize::from(record.ttl_at)..);
            if let Some(ttl) = rest.and_then(|rest| rest.first_chunk_mut()) {
                *ttl = self.aged(record.ttl, age).to_be_bytes();
            }
        }

        // 64 KiB hold fewer than 6,000 records, so the casts are exact.
        let answers = count.min(self.answers);
        let authorities = (count - answers).min(self.authorities);
        Written {
            answers: answers as u16,
            authorities: authorities as u16,
            additionals: (count - answers - authorities) as u16,
            truncated: count < self.required,
        }
    }

    /// The answer section, with aged TTLs.
    pub fn answers(&self) -> Vec<Record> {
        let age = self.received.elapsed();
        let mut decoder = BinDecoder::new(&self.message).clone(self.records_at as u16);
        let spans = self.records.iter().take(self.answers);
        spans
            .map_while(|span| {
                let mut record = super::decode::record(&mut decoder).ok()?;
                record.ttl = self.aged(span.ttl, age);
                Some(record)
            })
            .collect()
    }

    pub(super) fn is_cacheable(&self) -> bool {
        !self.lifetime.is_zero()
    }

    /// How long ago the shortest TTL ran out, if it has.
    pub(super) fn expired_for(&self) -> Option<Duration> {
        self.received.elapsed().checked_sub(self.lifetime)
    }

    pub(super) fn to_stale(&self) -> Self {
        Self { stale: true, ..self.clone() }
    }

    pub(super) fn bytes(&self) -> usize {
        let aliases: usize = self.aliases.iter().map(|alias| size_of::<Alias>() + alias.target.len()).sum();
        let explanation = self.explanation.as_ref().map_or(0, |explanation| explanation.text.len());
        size_of::<Self>() + self.message.len() + size_of_val(&*self.records) + aliases + explanation
    }

    /// How many records fit. Optional ones go a whole set at a time, since without TC a client
    /// would take part of a set for all of it (RFC 2181, section 9).
    fn fitting(&self, limit: usize) -> usize {
        let fit = (self.records).partition_point(|record| usize::from(record.end) <= limit);
        match self.records.get(self.required..fit) {
            Some(optional) => fit - optional.iter().rev().take_while(|r| !r.ends_set).count(),
            None => fit,
        }
    }

    fn aged(&self, ttl: u32, age: Duration) -> u32 {
        if self.stale { ttl.min(STALE_TTL) } else { ttl.saturating_sub(age.as_secs().try_into().unwrap_or(u32::MAX)) }
    }
}

pub(super) fn has_soa(reply: &Message) -> bool {
    let mut types = reply.authorities.iter().map(Record::record_type);
    types.any(|record_type| record_type == RecordType::SOA)
}

fn aliases(query: &Query, reply: &Message) -> Vec<Alias> {
    let mut owner = &query.name;
    let next = || {
        let (target, record) = reply.answers.iter().find_map(|record| match &record.data {
            RData::CNAME(target) if record.name == *owner => Some((&target.0, record)),
            _ => None,
        })?;
        owner = target;
        Some(Alias { target: target.to_bytes().ok()?.into(), ttl: bounded_ttl(record) })
    };
    std::iter::from_fn(next).take(LONGEST_CHAIN).collect()
}

/// The message, the offset of its first record, and the records that 64 KiB could hold.
fn encode(query: &Query, reply: &Message) -> (Vec<u8>, usize, Vec<Span>) {
    let mut message = Vec::new();
    let mut encoder = BinEncoder::new(&mut message);
    let mut spans = Vec::new();
    let started = (encoder.emit_vec(&[0; HEADER_LEN])).and_then(|()| query.emit(&mut encoder));
    let records_at = encoder.offset();

    let answers = reply.answers.iter().map(|r| (r, bounded_ttl(r)));
    let others = reply.authorities.iter().chain(&reply.additionals);
    let mut records = answers
        .chain(others.map(|record| match &record.data {
            RData::SOA(soa) => {
                let negative_ttl = soa.minimum.min(MAX_NEGATIVE_TTL);
                (record, bounded_ttl(record).min(negative_ttl))
            }
            _ => (record, bounded_ttl(record)),
        }))
        .peekable();
    while started.is_ok()
        && let Some((record, ttl)) = records.next()
        && let Ok(ttl_at) = emit(&mut encoder, query, record)
        && let (Ok(ttl_at), Ok(end)) = (ttl_at.try_into(), encoder.offset().try_into())
    {
        let ends_set = records
            .peek()
            .is_none_or(|(next, _)| next.name != record.name || next.record_type() != record.record_type());
        spans.push(Span { ttl, ttl_at, end, ends_set });
    }
    (message, records_at, spans)
}

/// Encodes a record with a blank TTL, and returns the TTL's offset.
fn emit(encoder: &mut BinEncoder<'_>, query: &Query, record: &Record) -> Result<usize, ProtoError> {
    // hickory compresses only the first 120 names, and only where the case matches. The pointer
    // also gives owners the client's own spelling, which HAProxy compares byte for byte.
    if record.name == query.name && !query.name.is_root() {
        encoder.emit_u16(POINTER_TO_QUESTION)?;
    } else {
        record.name.emit(encoder)?;
    }
    record.record_type().emit(encoder)?;
    record.dns_class.emit(encoder)?;
    let ttl_at = encoder.offset();
    encoder.emit_u32(0)?;
    let length = encoder.place::<u16>()?;
    record.data.emit(encoder)?;
    let data_len = encoder.len_since_place(&length) as u16;
    length.replace(encoder, data_len)?;
    Ok(ttl_at)
}

fn bounded_ttl(record: &Record) -> u32 {
    record.ttl.min(MAX_TTL)
}
