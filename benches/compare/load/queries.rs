//! The workloads, as packets that are built beforehand. A query's ID is its place among them.

use std::ops::Range;

use fastrand::Rng;

use super::check::{Expected, Instances};
use crate::fleet::{self, COMMON_TAG, Fleet, PAIRED_TAGS, RARER_TAG};
use crate::support::{A, AAAA, NXDomain, NoError, RecordType, SRV};

pub const COUNT: usize = 1 << 16;
const EDNS_SIZE: u16 = 1232;
const OPT_LENGTH: usize = 11;
const A_RECORD_LENGTH: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mix {
    /// 70% A and 30% SRV, spread evenly over the services.
    Standard,
    RandomCase,
    /// Half for a tag that all instances have, half for one that some have.
    Tags,
    /// Half NXDOMAIN, half NODATA.
    Misses,
    /// The standard queries, while any service may lack one instance.
    Churning,
    /// The standard queries, to a server that sends them back.
    Echoed,
    /// A only, for services whose addresses do not fit.
    Oversized,
    /// The same, for each of the ten pairs of [`PAIRED_TAGS`].
    TagPairs,
    /// A only, in this domain.
    Addresses(&'static str),
    /// The same, where only the instances with the rarer tag are registered.
    FewerAddresses(&'static str),
    /// The standard queries, where A gives only the instances with the rarer tag.
    Zoned,
    /// The standard queries, for `<service>.<this domain>`.
    Aliased(&'static str),
    /// The same, where A gives either the instances with the rarer tag or the others.
    Split(&'static str),
}

pub struct Queries {
    packets: Vec<u8>,
    expected: Vec<Expected>,
    /// Of every packet.
    pub length: usize,
    /// This many queries from the start name every service.
    pub pass: u32,
}

impl Queries {
    pub fn new(fleet: Fleet, mix: Mix) -> Self {
        let mut rng = Rng::with_seed(1);
        let mut services: Vec<u32> = (0..fleet.services).collect();
        let (mut packets, mut expected) = (Vec::new(), Vec::new());
        for id in 0..COUNT {
            if id % services.len() == 0 {
                rng.shuffle(&mut services);
            }
            let (name, kind, reply) = question(fleet, mix, services[id % services.len()], &mut rng);
            packets.extend(packet(id as u16, &name, kind));
            expected.push(reply);
        }
        Self { length: packets.len() / COUNT, packets, expected, pass: fleet.services }
    }

    pub fn packets(&self, ids: Range<usize>) -> &[u8] {
        &self.packets[ids.start * self.length..ids.end * self.length]
    }

    pub fn is_answered_by(&self, id: usize, reply: &[u8]) -> bool {
        let query = self.packets(id..id + 1);
        self.expected[id].is_met(&query[..query.len() - OPT_LENGTH], reply)
    }
}

fn question(fleet: Fleet, mix: Mix, service: u32, rng: &mut Rng) -> (String, RecordType, Expected) {
    let name = fleet::domain_name(service);
    let kind = if rng.u8(..10) < 7 { A } else { SRV };
    let some = |least: u32, of: u32| {
        let (first_node, port) = (fleet.first_node(service), fleet::port(service));
        Expected::Instances(Instances { first_node, port, least: least as u16, of: of as u16, is_cut: false })
    };
    let all = some(fleet.size, fleet.size);
    match mix {
        Mix::Standard => (name, kind, all),
        Mix::RandomCase => {
            let either = |letter: char| if rng.bool() { letter.to_ascii_uppercase() } else { letter };
            (name.chars().map(either).collect(), kind, all)
        }
        Mix::Tags if rng.bool() => (format!("{COMMON_TAG}.{name}"), kind, all),
        Mix::Tags => (format!("{RARER_TAG}.{name}"), kind, some(fleet.tagged(), fleet.tagged())),
        Mix::Misses if rng.bool() => (name.replace("svc", "not"), kind, Expected::Nothing(NXDomain.low())),
        Mix::Misses => (name, AAAA, Expected::Nothing(NoError.low())),
        Mix::Churning => (name, kind, some(fleet.size - 1, fleet.size)),
        Mix::Echoed => (name, kind, Expected::Echo),
        Mix::Oversized | Mix::TagPairs => {
            let pair = rng.choose_multiple(PAIRED_TAGS, 2).join(".");
            let name = if mix == Mix::TagPairs { format!("{pair}.{name}") } else { name };
            let fitting = (usize::from(EDNS_SIZE) - packet(0, &name, A).len()) / A_RECORD_LENGTH;
            let (first_node, of) = (fleet.first_node(service), fleet.size as u16);
            (name, A, Expected::Instances(Instances { first_node, port: 0, least: fitting as u16, of, is_cut: true }))
        }
        Mix::Addresses(domain) => (name.replace("consul", domain), A, all),
        Mix::FewerAddresses(domain) => (name.replace("consul", domain), A, some(fleet.tagged(), fleet.tagged())),
        Mix::Zoned => (name, kind, if kind == A { some(fleet.tagged(), fleet.tagged()) } else { all }),
        Mix::Aliased(domain) => (name.replace("service.consul", domain), kind, all),
        Mix::Split(domain) => {
            let expected = if kind == A { some(fleet.size - fleet.tagged(), fleet.size) } else { all };
            (name.replace("service.consul", domain), kind, expected)
        }
    }
}

fn packet(id: u16, name: &str, kind: RecordType) -> Vec<u8> {
    const RECURSION_DESIRED: u16 = 0x0100;
    const CLASS_IN: u16 = 1;
    let mut packet = [id, RECURSION_DESIRED, 1, 0, 0, 1].map(u16::to_be_bytes).concat();
    for label in name.split('.').chain([""]) {
        packet.push(label.len() as u8);
        packet.extend(label.bytes());
    }
    packet.extend([kind.into(), CLASS_IN].map(u16::to_be_bytes).concat());
    packet.push(0);
    packet.extend([RecordType::OPT.into(), EDNS_SIZE, 0, 0, 0].map(u16::to_be_bytes).concat());
    packet
}
