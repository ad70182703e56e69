//! keyway with its default settings, and each of the sources that the rows need.

use std::ffi::OsStr;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use super::{Place, Registry, Server};
use crate::fleet::{self, Fleet};
use crate::lab::Lab;
use crate::machine::{Core, settle};
use crate::support::process::isolated;
use crate::support::{Value, json};

const LONGEST_SYNC: Duration = Duration::from_mins(3);

pub fn mirroring(lab: &Lab, registry: &Registry) -> Server {
    mirroring_at(lab, registry, &registry.consul.url())
}

pub fn mirroring_at(lab: &Lab, registry: &Registry, url: &str) -> Server {
    settled(&lab.options.keyway, Place::new(), registry, &["--consul", url])
}

pub fn other_build(program: &Path, registry: &Registry) -> Server {
    settled(program, Place::new(), registry, &["--consul", &registry.consul.url()])
}

/// With a state folder, so that all that a build saves is part of its cost.
pub fn saving(program: &Path, registry: &Registry) -> Server {
    settled(program, Place::new(), registry, &["--consul", &registry.consul.url(), "--state-dir", "state"])
}

/// The settings name its sources.
pub fn configured(lab: &Lab, fleet: Fleet, settings: String) -> Server {
    let place = Place::new();
    place.write("keyway.toml", settings);
    start(&lab.options.keyway, place, fleet, |command| _ = command.args(["--config", "keyway.toml"]))
}

pub fn with_settings(lab: &Lab, registry: &Registry, settings: String) -> Server {
    let place = Place::new();
    place.write("keyway.toml", settings);
    settled(&lab.options.keyway, place, registry, &["--consul", &registry.consul.url(), "--config", "keyway.toml"])
}

/// Also gives where it serves xDS.
#[cfg(feature = "xds")]
pub fn with_xds(lab: &Lab, registry: &Registry) -> (Server, SocketAddr) {
    let address = crate::support::free_addr();
    (with_settings(lab, registry, format!("xds.listen = ['{address}']")), address)
}

/// Returns once keyway serves the fleet, and both it and Consul are quiet.
fn settled(program: &Path, place: Place, registry: &Registry, arguments: &[&str]) -> Server {
    let keyway = start(program, place, registry.fleet, |command| {
        command.args(arguments).env("CONSUL_CACERT", &registry.ca.cert);
    });
    settle(&[keyway.pid(), registry.pid()]);
    keyway
}

pub fn mirroring_and_forwarding(lab: &Lab, registry: &Registry, upstream: SocketAddr) -> Server {
    start(&lab.options.keyway, Place::new(), registry.fleet, |command| {
        command.args(["--consul", &registry.consul.url(), "--forward", &upstream.to_string()]);
    })
}

/// Returns the moment that keyway serves the fleet.
pub fn with_state(lab: &Lab, registry: &Registry, folder: &Path) -> Server {
    start(&lab.options.keyway, Place::new(), registry.fleet, |command| {
        command.args(["--consul", &registry.consul.url(), "--state-dir"]).arg(folder);
    })
}

/// Returns the moment that keyway serves the fleet from the source that this flag names.
pub fn with_source(lab: &Lab, fleet: Fleet, flag: &str, source: impl AsRef<OsStr>) -> Server {
    start(&lab.options.keyway, Place::new(), fleet, |command| {
        command.arg(flag).arg(source);
    })
}

/// From a catalog file, with an upstream for other names if one is given.
pub fn serving(lab: &Lab, fleet: Fleet, upstream: Option<SocketAddr>) -> Server {
    let services = fleet.instances().map(|instance| {
        let (node, service) = (&instance.node, &instance.service);
        let (name, address) = (&service["Service"], &node["Address"]);
        json!({"name": name, "id": service["ID"], "port": service["Port"], "address": address, "tags": fleet::PAIRED_TAGS})
    });
    let place = Place::new();
    place.write("catalog.json", json!({"services": services.collect::<Value>()}).to_string());
    start(&lab.options.keyway, place, fleet, |command| {
        command.args(["--file", "catalog.json"]).args(upstream.map(|address| format!("--forward={address}")));
    })
}

fn start(program: &Path, place: Place, fleet: Fleet, add_source: impl FnOnce(&mut Command)) -> Server {
    let mut command = isolated(std::path::absolute(program).unwrap());
    command.args(["serve", "--dns", &place.dns.to_string(), "--http", &place.http.to_string()]);
    add_source(&mut command);
    let mut keyway = place.spawn(Core::Server, &mut command);
    let (started, last) = (Instant::now(), fleet::domain_name(fleet.services - 1));
    while keyway.count_addresses(&last) <= Some(0) {
        assert!(keyway.process.is_running() && started.elapsed() < LONGEST_SYNC, "keyway never served {last}");
        // Often enough to time a start within a hundredth, and seldom enough not to slow it.
        std::thread::sleep(Duration::from_millis(1).max(started.elapsed() / 100));
    }
    keyway
}
