//! Reads an upstream's reply, and looks inside a record only where it must. Other data passes
//! byte for byte (RFC 3597): signatures stay valid, and a record that hickory would reject does
//! not cost the client its answer.

use std::sync::Arc;

use hickory_proto::op::{Header, Message, Query};
use hickory_proto::rr::rdata::NULL;
use hickory_proto::rr::{DNSClass, Name, RData, Record, RecordType};
use hickory_proto::serialize::binary::{BinDecodable, BinDecoder, DecodeError};

const OPTION_EXTENDED_ERROR: u16 = 15;
const MAX_EXPLANATION_CHARS: usize = 200;

pub(super) struct Response {
    /// The header and the records, without the question and OPT.
    pub message: Message,
    pub explanation: Option<Arc<Explanation>>,
}

/// An upstream's Extended DNS Error (RFC 8914).
#[derive(Debug, PartialEq)]
pub struct Explanation {
    pub code: u16,
    pub text: String,
}

pub(super) fn response(bytes: &[u8]) -> Result<Response, DecodeError> {
    let (mut message, mut explanation) = (message(bytes)?, None);
    for opt in message.additionals.extract_if(.., |record| record.record_type() == RecordType::OPT) {
        message.metadata.merge_response_code((opt.ttl >> 24) as u8);
        if let RData::Unknown { rdata, .. } = &opt.data {
            explanation = first_explanation(&rdata.anything).map(Arc::new);
        }
    }
    Ok(Response { message, explanation })
}

fn first_explanation(options: &[u8]) -> Option<Explanation> {
    let mut decoder = BinDecoder::new(options);
    loop {
        let option = decoder.read_u16().ok()?.unverified();
        let length = decoder.read_u16().ok()?.unverified();
        let data = decoder.read_slice(length.into()).ok()?.unverified();
        if option == OPTION_EXTENDED_ERROR {
            let (code, text) = data.split_first_chunk()?;
            let text = String::from_utf8_lossy(text).chars().take(MAX_EXPLANATION_CHARS).collect();
            return Some(Explanation { code: u16::from_be_bytes(*code), text });
        }
    }
}

/// The header and the records, without the question. OPT stays among the additional records.
pub fn message(bytes: &[u8]) -> Result<Message, DecodeError> {
    let mut decoder = BinDecoder::new(bytes);
    let Header { metadata, counts } = Header::read(&mut decoder)?;
    for _ in 0..counts.queries {
        Query::read(&mut decoder)?;
    }
    let mut reply = Message::response(metadata.id, metadata.op_code);
    reply.metadata = metadata;
    for (section, count) in [
        (&mut reply.answers, counts.answers),
        (&mut reply.authorities, counts.authorities),
        (&mut reply.additionals, counts.additionals),
    ] {
        for _ in 0..count {
            section.push(record(&mut decoder)?);
        }
    }
    Ok(reply)
}

pub(super) fn record(decoder: &mut BinDecoder<'_>) -> Result<Record, DecodeError> {
    use RecordType::{A, AAAA, CNAME, MX, NAPTR, NS, PTR, SOA, SRV};

    let name = Name::read(decoder)?;
    let code = RecordType::read(decoder)?;
    let class = DNSClass::from(decoder.read_u16()?.unverified());
    let ttl = decoder.read_u32()?.unverified();
    let length = decoder.read_u16()?;
    let data = match code {
        // Addresses, and the types whose names may be compressed.
        A | AAAA | CNAME | MX | NAPTR | NS | PTR | SOA | SRV => RData::read(decoder, code, length)?,
        _ => {
            let anything = decoder.read_vec(length.unverified().into())?.unverified();
            let rdata = if anything.is_empty() { NULL::new() } else { NULL::with(anything) };
            RData::Unknown { code, rdata }
        }
    };
    let mut record = Record::from_rdata(name, ttl, data);
    record.dns_class = class;
    Ok(record)
}
