//! The rate of plain reads over HTTP.

use crate::fleet;
use crate::lab::Lab;
use crate::load::wrk;
use crate::report::Finding;
use crate::rounds::{Contender, race};
use crate::servers::{agent, keyway, nginx};

const HEALTH: &str = "/v1/health/service/%s";

pub fn service(lab: &Lab) -> Vec<Finding> {
    let registry = lab.standard();
    let (consul, keyway) = (agent::start(&registry), keyway::mirroring(lab, &registry));
    let paths = (0..registry.fleet.services).map(|service| HEALTH.replace("%s", &fleet::service_name(service)));
    let nginx = nginx::start(&keyway, &Vec::from_iter(paths));
    let contenders = [
        ("keyway", &keyway, "/_consul/service/%s"),
        ("Consul", &consul, "/v1/health/service/%s?cached"),
        ("keyway, /v1", &keyway, HEALTH),
        ("nginx", &nginx, HEALTH),
    ]
    .map(|(name, server, path)| {
        let load = move |length| wrk::flood(&server.url(), path, registry.fleet, length);
        // Fills each one's cache.
        load(lab.options.turn);
        Contender::new(name, server.pid(), load)
    });
    let [tree, consul, health, nginx] = race(&lab.options, contenders);
    vec![
        tree.at_least(10.0, &consul, "`GET /_consul/service/<svc>`"),
        health.at_least(0.9, &nginx, "`GET /v1/health/service/<svc>`"),
    ]
}
