//! The part of a reply that is compared, in a form that ignores the order of records.

use std::fmt;
use std::net::IpAddr;

use hickory_proto::rr::Record as WireRecord;

use crate::support::*;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Record {
    pub owner: String,
    pub kind: RecordType,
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
        let line = dns::line(record);
        let mut words: Vec<_> = line.split(' ').skip(4).collect();
        if record.record_type() == SOA {
            words[2] = "<serial>";
        }
        Self::new(&record.name.to_ascii(), record.ttl, record.record_type(), words.join(" "))
    }

    /// Of an SRV record.
    pub fn port(&self) -> u16 {
        self.data.split(' ').nth(2).unwrap().parse().unwrap()
    }

    /// Of an SRV, CNAME or NS record.
    pub fn target(&self) -> &str {
        self.data.rsplit(' ').next().unwrap()
    }

    pub fn set_target(&mut self, target: &str) {
        self.data.truncate(self.data.len() - self.target().len());
        self.data.push_str(target);
    }
}

#[derive(Clone, Default, PartialEq)]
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
    pub fn of(reply: &Reply) -> Self {
        let soa = reply.authorities.iter().find(|record| record.record_type() == SOA);
        Self {
            truncated: reply.truncated(),
            dnssec_ok: reply.edns.as_ref().is_some_and(|edns| edns.flags().dnssec_ok),
            answers: reply.answers.iter().map(Record::from_wire).collect(),
            soa: soa.map(|record| record.name.to_ascii().to_lowercase()),
            additional: reply.additionals.iter().map(Record::from_wire).collect(),
            ..Self::bare(reply.code())
        }
        .sorted()
    }

    /// A reply without any record.
    pub fn bare(code: ResponseCode) -> Self {
        Self { code: Some(code.into()), ..Self::default() }
    }

    pub fn positive(answers: Vec<Record>, additional: Vec<Record>) -> Self {
        Self { answers, additional, ..Self::bare(NoError) }
    }

    pub fn is(&self, code: ResponseCode) -> bool {
        self.code == Some(code.into())
    }

    /// Leading CNAMEs keep their places, since clients depend on that order.
    pub fn sorted(mut self) -> Self {
        let aliases = self.answers.iter().take_while(|record| record.kind == CNAME).count();
        self.answers[aliases..].sort();
        self.additional.sort();
        self
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(code) = self.code else {
            return writeln!(f, "no reply");
        };
        let code: ResponseCode = code.into();
        writeln!(f, "{code:?} tc={} do={} soa={:?}", self.truncated, self.dnssec_ok, self.soa)?;
        for (section, records) in [("answer", &self.answers), ("additional", &self.additional)] {
            for Record { owner, kind, data, ttl } in records {
                writeln!(f, "    {section}: {owner} {ttl} {kind} {data}")?;
            }
        }
        Ok(())
    }
}
