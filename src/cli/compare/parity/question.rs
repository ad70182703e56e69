//! One question, with what the rules must know of it.

use hickory_proto::op::{Edns, Message, OpCode, Query};
use hickory_proto::rr::{DNSClass, Name, RecordType};

const EDNS_SIZE: u16 = 8192;

/// What a name is meant as. Rules go by this, so that they need no parser of their own.
/// The names inside it are given without their domain.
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
    /// A keyword or a datacenter with nothing in front of it.
    Folder,
    /// A name with nothing of its own, above this one.
    ParentOf(String),
    /// A spelling that older Consuls lack, of the name given.
    NewSpelling(String),
    /// `_udp`, where no instance has that tag; the name given has `_tcp`.
    Udp(String),
    /// Several tags; the names given have one each.
    SeveralTags(Vec<String>),
    /// The datacenter `all`; the names given have one datacenter each.
    AllDatacenters(Vec<String>),
    UnknownDatacenter,
    /// A prepared query that another datacenter does not have.
    UnknownRemoteQuery,
    Nonsense,
    Outside,
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(dead_code, reason = "only the parity test sends unusual packets")]
pub enum Packet {
    Tcp,
    Udp,
    /// Over UDP, with EDNS but no more room than without.
    SmallEdns,
    Edns,
    DnssecOk,
    EdnsVersion1,
    ChaosClass,
    Notify,
}

#[derive(Clone, Debug)]
pub struct Question {
    /// With the final dot. A label may hold any byte but a dot.
    pub name: String,
    /// The served domain that holds the name, or else the main one. In lower case, with the final dot.
    pub domain: String,
    pub kind: RecordType,
    pub form: Form,
    pub packet: Packet,
}

impl Question {
    /// `None` if DNS has no room for the name.
    pub fn message(&self) -> Option<Message> {
        let name = Name::from_labels(self.name.split_terminator('.').map(str::as_bytes)).ok()?;
        let (mut message, mut query, mut edns) = (Message::query(), Query::query(name, self.kind), Edns::new());
        message.metadata.recursion_desired = true;
        edns.set_max_payload(EDNS_SIZE);
        match self.packet {
            Packet::SmallEdns => _ = edns.set_max_payload(512),
            Packet::DnssecOk => _ = edns.set_dnssec_ok(true),
            Packet::EdnsVersion1 => _ = edns.set_version(1),
            Packet::ChaosClass => query.query_class = DNSClass::CH,
            Packet::Notify => message.metadata.op_code = OpCode::Notify,
            Packet::Tcp | Packet::Udp | Packet::Edns => {}
        }
        message.add_query(query);
        if !matches!(self.packet, Packet::Tcp | Packet::Udp) {
            message.set_edns(edns);
        }
        Some(message)
    }
}
