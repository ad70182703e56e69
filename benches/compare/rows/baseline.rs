//! This build beside another one, in the same run.

use crate::lab::Lab;
use crate::load::dns::Pipe;
use crate::load::{Mix, Queries};
use crate::machine::resident_megabytes;
use crate::report::{Finding, Target};
use crate::rounds::{compare, race};
use crate::servers::{Registry, Server, keyway};

pub fn both_sizes(lab: &Lab) -> Vec<Finding> {
    let (standard, _) = side_by_side(lab, &lab.standard(), "Standard UDP");
    let (large, servers) = side_by_side(lab, lab.large(), "100,000 instances in 10,000 services");
    let [ours, theirs] = servers.map(|server| [resident_megabytes(server.pid())]);
    let memory = compare("Resident memory, the same", "MB", &ours, ("baseline", &theirs), Target::AtMost(1.05));
    vec![standard, large, memory]
}

fn side_by_side(lab: &Lab, registry: &Registry, work: &str) -> (Finding, [Server; 2]) {
    let baseline = lab.options.baseline.as_deref().expect("this row needs --baseline");
    let servers = [&*lab.options.keyway, baseline].map(|program| keyway::saving(program, registry));
    let contenders = [("keyway", &servers[0]), ("baseline", &servers[1])]
        .map(|(name, server)| server.answering(name, Queries::new(registry.fleet, Mix::Standard), Pipe::Udp));
    let [ours, theirs] = race(&lab.options, contenders);
    (ours.at_least(0.97, &theirs, work), servers)
}
