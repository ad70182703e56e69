//! The xDS face, message by message. `tests/real` has Envoy and gRPC.

mod access;
mod endpoints;
mod protocol;

use crate::dns::{catalog, instance};
use crate::support::xds::*;
use crate::support::*;

const WEB: &str = "web.service.consul";

fn with_xds() -> keyway::Builder {
    Keyway::builder().args(["--xds", "127.0.0.1:0"])
}

fn client(keyway: &Keyway) -> Client {
    Client::to(keyway.addr("xds"))
}

/// A service of each name, with one instance on that port.
fn on_ports(services: &[(&str, u16)]) -> Value {
    catalog(services.iter().map(|(name, port)| instance(name, "10.0.0.1", *port, json!({}))))
}

fn metric(keyway: &Keyway, name: &str) -> f64 {
    let text = keyway.get("/metrics").body;
    text.lines().find_map(|line| line.strip_prefix(&format!("keyway_xds_{name} "))?.parse().ok()).expect(name)
}
