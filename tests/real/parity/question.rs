//! How a question is put to a server, and how its reply is shown.

use std::net::IpAddr;
use std::time::Duration;

use super::catalog::{LONG_META_NODE, LONG_NODE_SERVICE};
use super::shared::{Instance, Outcome, Packet, Question, Record, Witness};
use crate::support::{Dns, Reply, ResponseCode};

pub const DOMAIN: &str = "consul.";
pub const ALT_DOMAIN: &str = "alt.example.";

/// Consul's DNS, and the catalog that it was given.
pub struct Original {
    pub dns: Dns,
    pub instances: Vec<Instance>,
}

impl Witness for Original {
    fn ask_consul(&self, question: &Question) -> Outcome {
        let stays_silent = [LONG_META_NODE, LONG_NODE_SERVICE].iter().any(|name| question.name.starts_with(name));
        ask(if stays_silent { self.dns.timeout(Duration::from_millis(500)) } else { self.dns }, question)
    }

    fn instances(&self) -> &[Instance] {
        &self.instances
    }
}

pub fn ask(server: Dns, question: &Question) -> Outcome {
    let client = if question.packet == Packet::Tcp { server.tcp() } else { server };
    let reply = client.raw(&question.message().unwrap().to_vec().unwrap());
    reply.map(|bytes| Outcome::of(&Reply::parse(bytes))).unwrap_or_default()
}

pub fn show(outcome: &Outcome) -> String {
    let Some(code) = outcome.code.map(<ResponseCode as From<u16>>::from) else {
        return "no reply\n".to_owned();
    };
    let mut text = format!("{code:?} tc={} do={} soa={:?}\n", outcome.truncated, outcome.dnssec_ok, outcome.soa);
    for (section, records) in [("answer", &outcome.answers), ("additional", &outcome.additional)] {
        for Record { owner, kind, data, ttl } in records {
            text += &format!("    {section}: {owner} {ttl} {kind} {data}\n");
        }
    }
    text
}

/// An address as it is written in an `.addr` name.
pub fn hex(ip: IpAddr) -> String {
    match ip {
        IpAddr::V4(ip) => format!("{:08x}", ip.to_bits()),
        IpAddr::V6(ip) => format!("{:032x}", ip.to_bits()),
    }
}
