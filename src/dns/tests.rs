//! The fast parser and encoder, held to hickory's.

use std::collections::BTreeSet;
use std::net::IpAddr;

use hickory_proto::op::Message;
use hickory_proto::rr::{Name, RData, Record, RecordType};
use proptest::prelude::*;

use super::fixture::{Fixture, Transport, question};
use crate::catalog::{Instance, Node};
use crate::lookup::fixture::at;
use crate::seeded;

fn instances() -> impl Strategy<Value = Vec<Instance>> {
    let address = prop_oneof![
        4 => (0..40u8, any::<u8>()).prop_map(|(third, last)| format!("10.0.{third}.{last}")),
        1 => (1..500u16).prop_map(|last| format!("fd00::{last:x}")),
        1 => "[a-z]{1,40}\\.example",
    ];
    let one =
        (address, 1..4u16, proptest::option::of("[ -~]{0,300}"), 1..3u8).prop_map(|(address, port, note, priority)| {
            let meta = note.map(|note| ("note", note)).into_iter().collect();
            let node = Node { name: format!("n{port}").into(), meta, ..Node::default() };
            at("web", &address, port).on(node).tagged(&[&format!("keyway-priority={priority}")])
        });
    prop_oneof![6 => proptest::collection::vec(one.clone(), 1..40), 1 => proptest::collection::vec(one, 300..900)]
}

fn ip(record: &Record) -> Option<IpAddr> {
    record.data.ip_addr()
}

/// What a target stands for: the address that it spells, or the host name that it is.
fn meaning(target: &Name) -> String {
    let first = String::from_utf8_lossy(target.iter().next().unwrap()).into_owned();
    match target.to_ascii().strip_suffix(".addr.dc1.consul.") {
        Some(_) if first.len() == 8 => IpAddr::from(u32::from_str_radix(&first, 16).unwrap().to_be_bytes()).to_string(),
        Some(_) => IpAddr::from(u128::from_str_radix(&first, 16).unwrap().to_be_bytes()).to_string(),
        None => format!("{first}.example"),
    }
}

proptest! {
    #![proptest_config(seeded::cases(48))]

    #[test]
    fn hickory_reads_what_the_catalog_holds(
        instances in instances(),
        name in "[wW][eE][bB]\\.service\\.[cC]onsul\\.",
        size in proptest::option::of(prop_oneof![0..1500u16, any::<u16>()]),
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let fixture = runtime.block_on(Fixture::serving(instances.clone()));
        let place = |one: &Instance| (one.address.as_ref().unwrap().to_string(), one.port);
        let places: BTreeSet<_> = instances.iter().map(place).collect();
        let with_ip = || instances.iter().filter_map(|one| Some((&*one.tags, one.address.as_ref()?.ip()?)));
        let best = with_ip().map(|(priority, _)| priority).min();
        let best_v4: BTreeSet<_> = with_ip().filter(|(priority, ip)| Some(*priority) == best && ip.is_ipv4()).map(|(_, ip)| ip).collect();

        for (transport, limit) in [(Transport::Udp, size.unwrap_or(0).clamp(512, 8192)), (Transport::Tcp, u16::MAX)] {
            for kind in [RecordType::A, RecordType::SRV] {
                let bytes = fixture.reply(&question(&name, kind, size), transport).unwrap();
                let reply = Message::from_vec(&bytes).unwrap();
                prop_assert!(bytes.len() <= limit.into());
                prop_assert_eq!(reply.edns.is_some(), size.is_some());
                prop_assert!(reply.answers.iter().all(|record| record.name.to_ascii() == name));
                let lines: BTreeSet<_> = reply.all_sections().map(ToString::to_string).collect();
                let glue = || reply.additionals.iter().filter(|record| ip(record).is_some());
                prop_assert!(lines.len() >= reply.answers.len() + glue().count(), "a record is repeated");

                let is_whole = if kind == RecordType::A {
                    let given: BTreeSet<_> = reply.answers.iter().filter_map(ip).collect();
                    prop_assert!(given.is_subset(&best_v4));
                    given == best_v4
                } else {
                    let srv = |record: &Record| match &record.data {
                        RData::SRV(srv) => (meaning(&srv.target), srv.port),
                        other => panic!("{other} is not an SRV record"),
                    };
                    let given: BTreeSet<_> = reply.answers.iter().map(srv).collect();
                    prop_assert!(given.is_subset(&places));
                    prop_assert!(glue().all(|record| ip(record).unwrap().to_string() == meaning(&record.name)));
                    given == places
                };
                prop_assert_eq!(reply.metadata.truncation, !is_whole && transport == Transport::Udp);
                prop_assert!(is_whole || bytes.len() + 80 > limit.into(), "another answer would have fitted");
            }
        }
    }
}
