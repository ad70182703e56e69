//! The rate of plain reads over HTTP.

use crate::lab::Lab;
use crate::load::wrk;
use crate::report::Finding;
use crate::rounds::{Contender, race};
use crate::servers::{agent, keyway};

pub fn service(lab: &Lab) -> Vec<Finding> {
    let registry = lab.standard();
    let (consul, keyway) = (agent::start(&registry), keyway::mirroring(lab, &registry));
    let contenders = [("keyway", &keyway, "/_consul/service/%s"), ("Consul", &consul, "/v1/health/service/%s?cached")]
        .map(|(name, server, path)| {
            let load = move |length| wrk::flood(&server.url(), path, registry.fleet, length);
            // Fills Consul's cache.
            load(lab.options.turn);
            Contender::new(name, server.pid(), load)
        });
    let [keyway, consul] = race(&lab.options, contenders);
    vec![keyway.at_least(10.0, &consul, "`GET /_consul/service/<svc>`")]
}
