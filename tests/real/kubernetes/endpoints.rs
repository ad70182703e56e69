//! Endpoints under the `consul` names.

use super::server::{Cluster, endpoint, headless, service, slice};
use super::wait_for_addresses;
use crate::support::*;

pub fn readiness_and_ports_decide_what_is_served(cluster: &Cluster, keyway: &Keyway) {
    const NAME: &str = "shop.service.store.ns.consul";
    cluster.add_namespace("store");
    let mut shop =
        service("shop.store", json!({"ports": [{"name": "http", "port": 80}, {"name": "admin", "port": 81}]}));
    let endpoints = |second_is_ready| {
        let mut slice =
            slice("shop.store", "a", [endpoint("192.0.2.101", true), endpoint("192.0.2.102", second_is_ready)]);
        slice["ports"] = json!([{"name": "admin", "port": 9090}, {"name": "http", "port": 8080}]);
        slice["endpoints"][0]["nodeName"] = "worker-1".into();
        slice["endpoints"][0]["zone"] = "eu-1a".into();
        slice
    };
    cluster.apply(&shop);
    cluster.apply(&endpoints(true));
    wait_for_addresses(keyway.dns(), NAME, &["192.0.2.101", "192.0.2.102"]);
    assert_eq!(keyway.ask(NAME, SRV).ports(), [8080, 8080]);
    assert_eq!(keyway.ask(&format!("admin.{NAME}"), SRV).ports(), [9090, 9090]);
    assert_eq!(keyway.ask("shop.service.admin.port.store.ns.consul", SRV).ports(), [9090, 9090]);
    assert!(keyway.ask("shop.service.consul", A).is_nxdomain());

    cluster.apply(&endpoints(false));
    wait_for_addresses(keyway.dns(), NAME, &["192.0.2.101"]);
    assert_eq!(keyway.json("/_consul/ns/store/service/shop/0")["Node"]["Node"], "worker-1");
    assert_eq!(keyway.json("/_consul/ns/store/service/shop/0")["Zone"], "eu-1a");
    let explained = keyway.get(&format!("/explain/{NAME}")).ok().body;
    assert!(explained.contains("the endpoint is not ready"), "{explained}");

    shop["metadata"]["annotations"] = json!({"keyway-port": "admin", "keyway-ttl": "7s"});
    cluster.apply(&shop);
    eventually_eq("the annotated port", || keyway.ask(NAME, SRV).ports(), [9090]);
    assert_eq!(keyway.ask(NAME, A).answers[0].ttl, 7);

    cluster.apply(&endpoints(true));
    wait_for_addresses(keyway.dns(), NAME, &["192.0.2.101", "192.0.2.102"]);
    cluster.delete(&shop);
    eventually("the name to go with its Service", || keyway.ask(NAME, A).is_nxdomain());
}

pub fn one_address_may_have_two_numbers_for_a_port(cluster: &Cluster, keyway: &Keyway) {
    cluster.apply(&headless("twice"));
    for port in [8081, 8082] {
        let mut slice = slice("twice", &port.to_string(), [endpoint("192.0.2.111", true)]);
        slice["ports"][0]["port"] = port.into();
        cluster.apply(&slice);
    }
    for name in ["twice.service.consul", "http.twice.service.consul", "_http._tcp.twice.default.svc.cluster.local"] {
        eventually_eq(name, || keyway.ask(name, SRV).ports(), [8081, 8082]);
    }
    assert_eq!(keyway.addresses("twice.service.consul"), ["192.0.2.111"]);
}

pub fn a_bad_port_or_address_harms_nothing_else(cluster: &Cluster, keyway: &Keyway) {
    const NAME: &str = "odd.service.consul";
    let mut odd = slice("odd", "a", [endpoint("192.0.2.121", true), endpoint("010.0.0.1", true)]);
    odd["ports"] = json!([{"name": "http", "port": 8080}, {"name": "huge", "port": 70000}]);
    let mut named = slice("odd", "b", [endpoint("db.example.com", true)]);
    named["addressType"] = "FQDN".into();
    for object in [&named, &odd, &headless("odd")] {
        cluster.apply(object);
    }
    wait_for_addresses(keyway.dns(), NAME, &["192.0.2.121"]);
    assert_eq!(keyway.ask(NAME, SRV).ports(), [8080]);
    keyway.wait_for_log("default/odd-a: 70000 is not a port number");
    assert_eq!(keyway.wait_for_state("live"), "");
}

/// NXDOMAIN would tell a resolver that the names beneath are absent too.
pub fn a_name_above_a_live_port_exists(cluster: &Cluster, keyway: &Keyway) {
    cluster.apply(&service("half", json!({"ports": [{"name": "http", "port": 80}, {"name": "admin", "port": 81}]})));
    cluster.apply(&slice("half", "a", [endpoint("192.0.2.131", false)]));
    let mut admin = slice("half", "b", [endpoint("192.0.2.132", true)]);
    admin["ports"] = json!([{"name": "admin", "port": 9090}]);
    cluster.apply(&admin);
    wait_for_addresses(keyway.dns(), "admin.half.service.consul", &["192.0.2.132"]);
    assert!(keyway.ask("half.service.consul", A).is_nodata());

    cluster.delete(&admin);
    eventually("the name to go with its last ready port", || keyway.ask("half.service.consul", A).is_nxdomain());
}
