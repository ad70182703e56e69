//! Endpoints under the `consul` names.

use super::server::{Cluster, endpoint, service, slice};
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
        slice
    };
    cluster.apply(&shop);
    cluster.apply(&endpoints(true));
    wait_for_addresses(keyway.dns(), NAME, &["192.0.2.101", "192.0.2.102"]);
    assert_eq!(keyway.ask(NAME, SRV).ports(), [8080, 8080]);
    assert_eq!(keyway.ask(&format!("admin.{NAME}"), SRV).ports(), [9090, 9090]);
    assert!(keyway.ask("shop.service.consul", A).is_nxdomain());

    cluster.apply(&endpoints(false));
    wait_for_addresses(keyway.dns(), NAME, &["192.0.2.101"]);
    assert_eq!(keyway.json("/_consul/ns/store/service/shop/0")["Node"]["Node"], "worker-1");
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
