//! The part of a reply that is compared, in a form that ignores the order of records.

use std::net::IpAddr;

use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::RecordType::{self, A, AAAA, CNAME, SOA, SRV};
use hickory_proto::rr::{Name, RData, Record as WireRecord};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Record {
    pub owner: String,
    pub kind: RecordType,
    /// As in a zone file, but for an SOA's serial number.
    pub data: String,
    pub ttl: u32,
}

impl Record {
    pub fn new(owner: &str, ttl: u32, kind: RecordType, data: impl ToString) -> Self {
        Self { owner: owner.to_owned(), kind, data: data.to_string(), ttl }
    }

    pub fn address(owner: &str, ttl: u32, ip: IpAddr) -> Self {
        Self::new(owner, ttl, if ip.is_ipv6() { AAAA } else { A }, ip)
    }

    fn from_wire(record: &WireRecord) -> Self {
        let data = match &record.data {
            RData::SRV(srv) => format!("{} {} {} {}", srv.priority, srv.weight, srv.port, spell(&srv.target)),
            RData::CNAME(name) => spell(name),
            RData::NS(name) => spell(name),
            RData::PTR(name) => spell(name),
            RData::SOA(soa) => {
                let (server, mailbox) = (spell(&soa.mname), spell(&soa.rname));
                format!("{server} {mailbox} <serial> {} {} {} {}", soa.refresh, soa.retry, soa.expire, soa.minimum)
            }
            RData::TXT(txt) => {
                Vec::from_iter(txt.txt_data.iter().map(|text| format!("{:?}", String::from_utf8_lossy(text)))).join(" ")
            }
            other => other.to_string(),
        };
        Self::new(&spell(&record.name), record.ttl, record.record_type(), data)
    }

    /// Of an SRV record.
    pub fn port(&self) -> Option<u16> {
        self.data.split(' ').nth(2).filter(|_| self.kind == SRV)?.parse().ok()
    }

    /// Of an SRV, CNAME, PTR or NS record.
    pub fn target(&self) -> &str {
        let numbers = if self.kind == SRV { 3 } else { 0 };
        self.data.splitn(numbers + 1, ' ').last().unwrap_or_default()
    }

    pub fn set_target(&mut self, target: &str) {
        self.data.truncate(self.data.len() - self.target().len());
        self.data.push_str(target);
    }
}

/// As a question's name is spelled.
fn spell(name: &Name) -> String {
    name.iter().map(|label| String::from_utf8_lossy(label).into_owned() + ".").collect()
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    /// `None` if there was no reply.
    pub code: Option<u16>,
    pub truncated: bool,
    pub dnssec_ok: bool,
    pub answers: Vec<Record>,
    /// The owner of the SOA in the authority section.
    pub soa: Option<String>,
    pub additional: Vec<Record>,
}

impl Outcome {
    pub fn of(reply: &Message) -> Self {
        let soa = reply.authorities.iter().find(|record| record.record_type() == SOA);
        Self {
            truncated: reply.metadata.truncation,
            dnssec_ok: reply.edns.as_ref().is_some_and(|edns| edns.flags().dnssec_ok),
            answers: reply.answers.iter().map(Record::from_wire).collect(),
            soa: soa.map(|record| spell(&record.name).to_lowercase()),
            additional: reply.additionals.iter().map(Record::from_wire).collect(),
            ..Self::bare(reply.metadata.response_code)
        }
        .sorted()
    }

    /// A reply without any record.
    pub fn bare(code: ResponseCode) -> Self {
        Self { code: Some(code.into()), ..Self::default() }
    }

    pub fn positive(answers: Vec<Record>, additional: Vec<Record>) -> Self {
        Self { answers, additional, ..Self::bare(ResponseCode::NoError) }
    }

    pub fn is(&self, code: ResponseCode) -> bool {
        self.code == Some(code.into())
    }

    pub fn leading_cname(&self) -> Option<&Record> {
        self.answers.first().filter(|first| first.kind == CNAME)
    }

    /// Leading CNAMEs keep their places, since clients depend on that order.
    pub fn sorted(mut self) -> Self {
        let aliases = self.answers.iter().take_while(|record| record.kind == CNAME).count();
        self.answers[aliases..].sort();
        self.additional.sort();
        self
    }
}
