//! The names of other datacenters, and `all`, beside a plain name.

use crate::fleet::Fleet;
use crate::lab::Lab;
use crate::load::dns::Pipe;
use crate::load::{Mix, Queries};
use crate::machine::{Core, settle};
use crate::report::Finding;
use crate::rounds::race;
use crate::servers::keyway;
use crate::support::{Consul, eventually_eq};

/// Few enough that each can be fetched on demand at the first try.
const FLEET: Fleet = Fleet { services: 100, size: 5 };

pub fn rates(lab: &Lab) -> Vec<Finding> {
    let (local, remote) = Core::Registry.launch(|| Consul::federation(""));
    // The local datacenter has only some instances, so `all` is right only if it has joined both.
    let some = |service| (0..FLEET.tagged()).map(move |index| FLEET.instance(service, index));
    local.seed((0..FLEET.services).flat_map(some));
    remote.seed(FLEET.instances());
    let source = format!("[[source]]\ntype = 'consul'\naddresses = ['{}']\n", local.url());
    let [fetching, mirroring] =
        ["", "mirror_datacenters = ['dc2']"].map(|more| keyway::configured(lab, FLEET, format!("{source}{more}")));
    for keyway in [&fetching, &mirroring] {
        for name in (0..FLEET.services).map(crate::fleet::service_name) {
            eventually_eq(&name, || keyway.count_addresses(&format!("{name}.service.dc2.consul")), Some(FLEET.size));
        }
    }
    settle(&[local.pid(), remote.pid()]);

    let contenders = [
        ("plain", &fetching, Mix::FewerAddresses("consul")),
        ("dc2, on demand", &fetching, Mix::Addresses("dc2.consul")),
        ("all, on demand", &fetching, Mix::Addresses("all.consul")),
        ("dc2, mirrored", &mirroring, Mix::Addresses("dc2.consul")),
        ("all, mirrored", &mirroring, Mix::Addresses("all.consul")),
    ]
    .map(|(name, server, mix)| server.answering(name, Queries::new(FLEET, mix), Pipe::Udp));
    let [plain, remote, all, mirrored_remote, mirrored_all] = race(&lab.options, contenders);
    vec![
        remote.at_least(0.8, &plain, "Another datacenter's name, fetched on demand"),
        all.at_least(0.8, &plain, "`all`, with that datacenter"),
        mirrored_remote.at_least(0.8, &plain, "Another datacenter's name, mirrored"),
        mirrored_all.at_least(0.8, &plain, "`all`, with that datacenter"),
    ]
}
