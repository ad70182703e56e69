//! The file source, and the demo catalog.

mod agent;
mod broken;
mod changes;
mod check_types;
mod checks;
mod definitions;
mod size;

use crate::support::*;

const WEB: &str = "web.service.consul";

fn web(address: &str) -> Value {
    json!({"name": "web", "id": address, "address": address, "port": 80})
}

/// A slow check does not keep keyway from being ready, so this waits for the first result of each.
fn checking(services: Value) -> Keyway {
    let keyway = Keyway::serving(services);
    eventually("every check's first result", || source(&keyway)["Partial"] == false);
    keyway
}

fn source(keyway: &Keyway) -> Value {
    keyway.json("/status")["Sources"][0].take()
}

#[test]
fn the_demo_has_tags_two_datacenters_ipv6_and_a_failing_instance() {
    let keyway = Keyway::builder().arg("--demo").start();
    assert_eq!(source(&keyway)["Name"], "demo");
    assert_eq!(keyway.addresses(WEB), ["10.0.0.11", "10.0.0.12"]);
    assert_eq!(keyway.ask(WEB, AAAA).addresses(), ["fd00::14"]);
    assert_eq!(keyway.addresses("v1.web.service.consul"), ["10.0.0.11"]);
    assert_eq!(keyway.addresses("primary.db.service.dc1.consul"), ["10.0.0.21"]);
    assert_eq!(keyway.addresses("web.service.dc2.consul"), ["10.2.0.11"]);
    assert_eq!(keyway.json("/_consul/service/web/2?health=any")["Status"], "critical");
}
