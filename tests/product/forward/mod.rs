//! Forwarding of names outside keyway's zones.

mod encrypted;
mod failures;
mod host_names;
mod isolation;
mod own_names;
mod replies;
mod resolv_conf;
mod setup;
mod upstream;

use crate::support::keyway::Builder;
use crate::support::*;
use upstream::Upstream;

const LOCAL: &str = "web.service.consul";

/// A keyway that has one local service.
fn with_service() -> Builder {
    let web = json!({"name": "web", "address": "10.0.0.1", "port": 80});
    Keyway::builder().catalog(json!({"services": [web]}))
}

fn forwarding_to(upstream: &Upstream) -> Builder {
    with_service().args(["--forward", &upstream.address.to_string()])
}

/// The value of `keyway_forward_<name>_total`.
#[track_caller]
fn counter(keyway: &Keyway, name: &str) -> u64 {
    let prefix = format!("keyway_forward_{name}_total ");
    let metrics = keyway.get("/metrics").ok().body;
    let value = metrics.lines().find_map(|line| line.strip_prefix(&prefix));
    value.expect(&prefix).parse().unwrap()
}
