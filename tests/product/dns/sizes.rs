//! Answers that do not fit.

use std::collections::BTreeSet;

use super::{WEB, catalog, instance, webs};
use crate::support::*;

#[test]
fn without_edns_as_many_as_fit_are_given_and_a_cut_sets_tc() {
    let keyway = Keyway::serving(catalog(webs(10)));
    let (addresses, srv) = (keyway.ask(WEB, A), keyway.ask(WEB, SRV));
    assert_eq!((addresses.answers.len(), addresses.truncated()), (10, false));
    assert_eq!((srv.answers.len(), srv.additionals.len(), srv.truncated()), (10, 2, false));

    keyway.write_catalog(catalog(webs(40)));
    eventually("TC on SRV", || keyway.ask(WEB, SRV).truncated());
    let (addresses, srv) = (keyway.ask(WEB, A), keyway.ask(WEB, SRV));
    assert_eq!((addresses.answers.len(), addresses.truncated(), srv.answers.len()), (29, true, 10));
    assert_eq!(keyway.dns().tcp().ask(WEB, SRV).answers.len(), 40);
}

#[test]
fn udp_honours_the_clients_size_up_to_ours() {
    let keyway = Keyway::builder().catalog(catalog(webs(300))).settings("dns.max_udp_size = 4096").start();
    for (size, limit) in [(100, 512), (1232, 1232), (4096, 4096), (65535, 4096)] {
        let reply = keyway.dns().edns(size).ask(WEB, A);
        assert!(reply.truncated() && (limit - 15..=limit).contains(&reply.bytes.len()), "{size}");
        assert_eq!(reply.edns.as_ref().unwrap().max_payload(), 4096);
    }
    let silent = Keyway::builder().catalog(catalog(webs(300))).settings("dns.truncate = false").start();
    assert!(!silent.ask(WEB, A).truncated());
}

#[test]
fn a_cut_srv_set_is_stable_and_the_same_on_every_replica() {
    let replicas =
        [Keyway::serving(catalog(webs(200))), Keyway::serving(catalog(Vec::from_iter(webs(200)).into_iter().rev()))];
    let ports = |replica: usize, client: &str| -> BTreeSet<u16> {
        replicas[replica].dns().source(client).edns(4096).ask(WEB, SRV).ports().into_iter().collect()
    };
    let first = ports(0, "127.0.0.1");
    assert_eq!(first.len(), 92);
    assert!((0..20).all(|attempt| ports(attempt % 2, "127.0.0.1") == first));
    let reached: BTreeSet<u16> = (1..40).flat_map(|last| ports(0, &format!("127.0.0.{last}"))).collect();
    assert_eq!(reached.len(), 200, "different clients spread over all instances");

    let removed = *first.first().unwrap();
    replicas[0].write_catalog(catalog(webs(200).filter(|one| one["port"] != removed)));
    eventually("the instance is gone", || !ports(0, "127.0.0.1").contains(&removed));
    assert_eq!(ports(0, "127.0.0.1").symmetric_difference(&first).count(), 2);
}

#[test]
fn a_cut_keeps_the_best_priority_whole() {
    let primaries =
        (1..=5).map(|last| instance("web", &format!("10.1.0.{last}"), 1, json!({"tags": ["keyway-priority=0"]})));
    let keyway = Keyway::serving(catalog(webs(100).chain(primaries)));
    let priorities: Vec<u16> = keyway.ask(WEB, SRV).srv().iter().map(|srv| srv.0).collect();
    assert_eq!(priorities, [0, 0, 0, 0, 0, 1, 1, 1, 1, 1]);
}

#[test]
fn over_tcp_a_huge_service_is_cut_without_tc_and_counted() {
    let keyway = Keyway::builder().catalog(catalog(webs(5000))).settings("dns.max_udp_size = 65535").start();
    assert!(keyway.dns().edns(65535).ask(WEB, A).truncated(), "even the largest datagram is sent");
    let reply = keyway.dns().tcp().ask(WEB, SRV);
    assert_eq!((reply.answers.len(), reply.truncated()), (1488, false));
    assert!(keyway.get("/metrics").body.contains("keyway_dns_cut_replies_total{transport=\"tcp\"} 1\n"));
    assert_eq!(keyway.json("/_consul/service/web")["Instances"].as_array().unwrap().len(), 5000);
}
