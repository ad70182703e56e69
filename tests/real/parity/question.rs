//! One question, and how it is put to a server.

use std::net::IpAddr;
use std::time::Duration;

use hickory_proto::op::OpCode;
use hickory_proto::rr::DNSClass;

use super::outcome::Outcome;
use crate::support::*;

pub const DOMAIN: &str = "consul.";
pub const ALT_DOMAIN: &str = "alt.example.";
pub const UNKNOWN_DATACENTER: &str = "nowhere";

/// What a name was built to be. Rules go by this, so that they need no parser of their own.
#[derive(Clone, Debug, PartialEq)]
pub enum Form {
    /// `.service`, `.connect` or `.query`.
    Service,
    /// `_<service>._<tag>` without `.service`.
    ShortService,
    Node,
    Addr,
    /// `.addr` with a wrong number of digits.
    BadAddr,
    Reverse,
    Apex,
    NameServer,
    /// A name with nothing of its own, above this one.
    ParentOf(String),
    /// A spelling that this Consul lacks, of the name given.
    NewSpelling(String),
    /// `_udp`, where no instance has that tag; the name given has `_tcp`.
    Udp(String),
    /// Several tags; the names given have one each.
    SeveralTags([String; 2]),
    /// The datacenter `all`; the names given have one datacenter each.
    AllDatacenters([String; 2]),
    Nonsense,
    Outside,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Packet {
    Tcp,
    Udp,
    Edns,
    DnssecOk,
    EdnsVersion1,
    ChaosClass,
    Notify,
    /// Over UDP, with little patience: Consul is known to stay silent.
    Unanswered,
}

#[derive(Clone, Debug)]
pub struct Question {
    pub name: String,
    pub kind: RecordType,
    pub form: Form,
    pub packet: Packet,
}

impl Question {
    pub fn domain(&self) -> &'static str {
        if self.name.to_lowercase().ends_with(ALT_DOMAIN) { ALT_DOMAIN } else { DOMAIN }
    }

    pub fn ask(&self, server: Dns) -> Outcome {
        let client = match self.packet {
            Packet::Tcp => server.tcp(),
            Packet::Udp => server,
            _ => server.edns(8192),
        };
        let mut message = client.query(&self.name, self.kind);
        match (self.packet, &mut message.edns) {
            (Packet::DnssecOk, Some(edns)) => _ = edns.set_dnssec_ok(true),
            (Packet::EdnsVersion1, Some(edns)) => _ = edns.set_version(1),
            (Packet::ChaosClass, _) => message.queries[0].query_class = DNSClass::CH,
            (Packet::Notify, _) => message.metadata.op_code = OpCode::Notify,
            _ => {}
        }
        let reply = client.raw(&message.to_vec().unwrap());
        reply.map(|bytes| Outcome::of(&Reply::parse(bytes))).unwrap_or_default()
    }

    pub fn ask_consul(&self, consul: Dns) -> Outcome {
        match self.packet {
            Packet::Unanswered => self.ask(consul.timeout(Duration::from_millis(500))),
            _ => self.ask(consul),
        }
    }
}

/// An address as it is written in an `.addr` name.
pub fn hex(ip: IpAddr) -> String {
    match ip {
        IpAddr::V4(ip) => format!("{:08x}", ip.to_bits()),
        IpAddr::V6(ip) => format!("{:032x}", ip.to_bits()),
    }
}
