//! What `[defaults]`, `[services]` and a service's own settings do to answers.

use std::collections::BTreeMap;

use super::{WEB, catalog, instance, webs};
use crate::support::*;

fn serving(policy: &str, instances: impl IntoIterator<Item = Value>) -> Keyway {
    Keyway::builder().catalog(catalog(instances)).settings(policy).start()
}

fn firsts<T: Ord>(tries: usize, first: impl Fn() -> T) -> BTreeMap<T, usize> {
    let mut counts = BTreeMap::new();
    (0..tries).for_each(|_| *counts.entry(first()).or_default() += 1);
    counts
}

#[test]
fn each_instance_comes_first_equally_often() {
    let keyway = serving("", webs(4));
    for kind in [A, SRV] {
        let counts = firsts(1000, || keyway.ask(WEB, kind).answers[0].data.to_string());
        // Seven standard deviations around 250.
        assert!(counts.len() == 4 && counts.values().all(|count| (154..=346).contains(count)), "{counts:?}");
    }
}

#[test]
fn weights_order_addresses_and_scale_in_srv() {
    let weighing = |last: u8, weight| {
        instance("web", &format!("10.0.0.{last}"), 80, json!({"weights": {"passing": weight, "warning": 1}}))
    };
    let policy = "defaults = { weighted = true, weight_scale = 256 }";
    let keyway = serving("defaults.weighted = true", [weighing(1, 10000), weighing(2, 10000), weighing(3, 1)]);
    let counts = firsts(500, || keyway.ask(WEB, A).first_address().unwrap());
    assert!(counts["10.0.0.1"] > 150 && counts["10.0.0.2"] > 150 && counts.get("10.0.0.3") <= Some(&5), "{counts:?}");
    assert_eq!(keyway.addresses(WEB).len(), 3);

    let scaled = serving(policy, [weighing(1, 3), weighing(2, 1000)]);
    assert_eq!(scaled.ask(WEB, SRV).srv().iter().map(|srv| srv.1).collect::<Vec<_>>(), [197, 65535]);
}

#[test]
fn max_addresses_caps_addresses_only_and_without_tc() {
    let keyway = serving("defaults.max_addresses = 2", webs(5));
    let reply = keyway.ask(WEB, A);
    assert_eq!((reply.addresses().len(), reply.truncated()), (2, false));
    assert_eq!(firsts(200, || keyway.ask(WEB, A).first_address()).len(), 5);
    assert_eq!(keyway.ask(WEB, SRV).srv().len(), 5);
}

#[test]
fn services_tables_beat_a_service_which_beats_defaults() {
    let own = || json!({"meta": {"keyway-ttl": "2s"}});
    let keyway = serving(
        "defaults.ttl = '1s'\nservices.'db*'.ttl = '3s'\nservices.db2.ttl = '4.9s'",
        [
            ("plain", json!({})),
            ("own", own()),
            ("tag", json!({"tags": ["keyway-ttl=5s"]})),
            ("db1", own()),
            ("db2", own()),
        ]
        .map(|(name, more)| instance(name, "10.0.0.1", 80, more)),
    );
    for (name, ttl) in [("plain", 1), ("own", 2), ("db1", 3), ("db2", 4), ("tag", 5)] {
        let reply = keyway.ask(&format!("{name}.service.consul"), SRV);
        assert_eq!((reply.answers[0].ttl, reply.additionals[0].ttl), (ttl, ttl), "{name}");
    }
}

#[test]
fn addresses_come_from_the_best_priority_that_is_healthy() {
    let ranked = |last: u8, priority: &str, status: &str| {
        instance("web", &format!("10.0.0.{last}"), 80, json!({"meta": {"keyway-priority": priority}, "status": status}))
    };
    let keyway = serving("", [ranked(1, "1", "critical"), ranked(2, "5", "passing"), ranked(3, "9", "passing")]);
    assert_eq!(keyway.addresses(WEB), ["10.0.0.2"]);
    assert_eq!(keyway.ask(WEB, SRV).srv().iter().map(|srv| srv.0).collect::<Vec<_>>(), [5, 9]);
}

#[test]
fn prefer_node_gives_this_hosts_instance_while_it_is_healthy() {
    let collectors = |status: &str| {
        [("10.0.0.1", "Here", status), ("10.0.0.2", "there", "passing")]
            .map(|(address, node, status)| instance("collector", address, 80, json!({"node": node, "status": status})))
    };
    let keyway = serving("node = 'here'\ndefaults.prefer = 'node'", collectors("passing"));
    assert_eq!(keyway.addresses("collector.service.consul"), ["10.0.0.1"]);
    keyway.write_catalog(catalog(collectors("critical")));
    eventually_eq("the other node's", || keyway.addresses("collector.service.consul"), ["10.0.0.2"]);
}

#[test]
fn failover_comes_before_failing_open() {
    let placed = |name: &str, last: u8, datacenter: &str, status: &str| {
        instance(name, &format!("10.0.0.{last}"), 80, json!({"datacenter": datacenter, "status": status}))
    };
    let keyway = serving(
        "defaults = { failover = ['dc2', 'dc3'], fail_open = true }",
        [
            placed("web", 1, "dc1", "critical"),
            placed("web", 2, "dc2", "critical"),
            placed("web", 3, "dc3", "passing"),
            placed("db", 4, "dc1", "critical"),
            placed("db", 5, "dc2", "critical"),
            placed("far", 6, "dc2", "passing"),
        ],
    );
    assert_eq!(keyway.ask(WEB, SRV).srv()[0].3, "0a000003.addr.dc3.consul.");
    assert_eq!(keyway.addresses("web.service.dc1.consul"), ["10.0.0.1"], "a named datacenter is never left");
    assert_eq!(keyway.addresses("web.service.all.consul"), ["10.0.0.3"]);
    assert_eq!(keyway.addresses("db.service.consul"), ["10.0.0.4"]);
    assert_eq!(keyway.addresses("far.service.consul"), ["10.0.0.6"]);
}
