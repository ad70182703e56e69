//! Knot, with the records that Consul gives for the fleet in a zone file.

use std::fmt::Write;

use super::{Place, Server};
use crate::fleet::{self, Fleet};
use crate::machine::Core;
use crate::support::program;

pub fn start(core: Core, fleet: Fleet, domain: &str) -> Server {
    let place = Place::new();
    let (folder, port) = (place.folder.path().display(), place.dns.port());
    // Rotating answers, as keyway does, is left off: Knot is at its fastest.
    let settings = format!(
        "server:
  listen: 127.0.0.1@{port}
  rundir: {folder}
  udp-workers: 1
  tcp-workers: 1
  background-workers: 1
log:
  - target: stderr
    any: warning
database:
  storage: {folder}
zone:
  - domain: {domain}
    file: {folder}/zone
    journal-content: none
"
    );
    place.write("knot.conf", settings);
    place.write("zone", zone(fleet, domain));
    let knot = place.spawn(core, program("knotd").args(["--config", "knot.conf"]));
    let knot = knot.once_it_resolves(&format!("ns.{domain}"));
    // Knot may pin a worker to a core of its own choice.
    core.confine(knot.pid());
    knot
}

fn zone(fleet: Fleet, domain: &str) -> String {
    let mut zone = format!("$ORIGIN {domain}.\n$TTL 86400\n@ SOA ns hostmaster 1 3600 600 86400 0\n");
    zone.push_str("@ NS ns\nns A 127.0.0.1\n");
    for node in 0..fleet.nodes() {
        writeln!(zone, "{}.node.dc1 A {}", fleet::node_name(node), fleet::address(node)).unwrap();
    }
    for service in 0..fleet.services {
        let (name, port) = (fleet::service_name(service), fleet::port(service));
        for node in (0..fleet.size).map(|index| fleet.first_node(service) + index) {
            writeln!(zone, "{name}.service A {}", fleet::address(node)).unwrap();
            writeln!(zone, "{name}.service SRV 1 1 {port} {}.node.dc1", fleet::node_name(node)).unwrap();
        }
    }
    zone
}
