//! DNS rates and latency on the standard catalog.

use crate::fleet::Fleet;
use crate::lab::Lab;
use crate::load::dns::{self, Pipe};
use crate::load::{Mix, Queries};
use crate::machine::Core;
use crate::report::{Finding, Target};
use crate::rounds::{compare, faults, interleave, median, quantile, race};
use crate::servers::{agent, echo, keyway, knot, unbound};

pub fn standard(lab: &Lab) -> Vec<Finding> {
    let registry = lab.standard();
    let (consul, knot) = (agent::start(&registry), knot::start(Core::Server, registry.fleet, "consul"));
    let (keyway, echo) = (keyway::mirroring(lab, &registry), echo::start());
    let contenders = [
        ("keyway", &keyway, Mix::Standard),
        ("Knot", &knot, Mix::Standard),
        ("echo", &echo, Mix::Echoed),
        ("Consul", &consul, Mix::Standard),
    ]
    .map(|(name, server, mix)| server.answering(name, Queries::new(registry.fleet, mix), Pipe::Udp));
    let [keyway, knot, echo, consul] = race(&lab.options, contenders);
    [(1.35, knot), (0.85, echo), (10.0, consul)]
        .map(|(least, peer)| keyway.at_least(least, &peer, "Standard UDP"))
        .into()
}

pub fn variants(lab: &Lab) -> Vec<Finding> {
    let registry = lab.standard();
    let keyway = keyway::mirroring(lab, &registry);
    let asking = |name, mix| keyway.answering(name, Queries::new(registry.fleet, mix), Pipe::Udp);
    let one_service = Fleet { services: 1, size: 2_000 };
    let with_one_service = keyway::serving(lab, one_service, None);
    let contenders = [
        asking("standard", Mix::Standard),
        asking("random case", Mix::RandomCase),
        asking("tags", Mix::Tags),
        asking("misses", Mix::Misses),
        with_one_service.answering("2,000 instances", Queries::new(one_service, Mix::Oversized), Pipe::Udp),
        with_one_service.answering("pairs of tags", Queries::new(one_service, Mix::TagPairs), Pipe::Udp),
    ];
    let [standard, case, tags, misses, oversized, pairs] = race(&lab.options, contenders);
    vec![
        case.at_least(0.9, &standard, "Random letter case"),
        tags.at_least(0.9, &standard, "Tags"),
        misses.at_least(0.9, &standard, "NXDOMAIN and NODATA"),
        oversized.at_least(0.5, &standard, "A for a service of 2,000, at size 1232"),
        pairs.at_least(0.8, &standard, "The same for ten pairs of tags"),
    ]
}

pub fn latency(lab: &Lab) -> Vec<Finding> {
    let registry = lab.standard();
    let (keyway, knot) = (keyway::mirroring(lab, &registry), knot::start(Core::Server, registry.fleet, "consul"));
    let (queries, turn) = (Queries::new(registry.fleet, Mix::Standard), lab.options.turn);
    let servers = [("keyway", keyway.place.dns), ("Knot", knot.place.dns)];
    servers.iter().for_each(|&(_, server)| dns::warm_up(server, &queries));
    let rate = median([(); 3].map(|()| dns::flood(knot.place.dns, &queries, Pipe::Udp, turn).rate())) / 2.0;

    let [ours, theirs] = interleave(lab.options.rounds, &servers, |&(name, server)| {
        let (tally, delays) = dns::paced(server, &queries, rate, turn);
        let [p50, p99] = [0.5, 0.99].map(|share| quantile(delays.iter().copied(), share));
        eprintln!("  {name:<16} p50 {p50:>6.0} µs  p99 {p99:>6.0} µs  {} wrong  {} lost", tally.wrong, tally.lost);
        (tally, p99)
    });
    let [our_p99, their_p99] = [&ours, &theirs].map(|turns| turns.iter().map(|turn| turn.1).collect::<Vec<_>>());
    let finding = compare("p99 at half of Knot's top rate", "µs", &our_p99, ("Knot", &their_p99), Target::AtMost(1.0))
        .note(format!("at {:.0} k/s", rate / 1e3));
    let finding = faults(finding, "keyway", ours.iter().map(|turn| &turn.0));
    vec![faults(finding, "Knot", theirs.iter().map(|turn| &turn.0))]
}

pub fn tcp(lab: &Lab) -> Vec<Finding> {
    let registry = lab.standard();
    let (keyway, knot) = (keyway::mirroring(lab, &registry), knot::start(Core::Server, registry.fleet, "consul"));
    let contenders = [("keyway", &keyway), ("Knot", &knot)]
        .map(|(name, server)| server.answering(name, Queries::new(registry.fleet, Mix::Standard), Pipe::Tcp));
    let [keyway, knot] = race(&lab.options, contenders);
    vec![keyway.at_least(1.0, &knot, "Pipelined TCP")]
}

pub fn forward(lab: &Lab) -> Vec<Finding> {
    const DOMAIN: &str = "corp.example";
    let fleet = lab.standard_fleet();
    let upstream = knot::start(Core::Registry, fleet, DOMAIN);
    let keyway = keyway::serving(lab, fleet, Some(upstream.place.dns));
    let unbound = unbound::start(upstream.place.dns, &format!("ns.{DOMAIN}"));
    let contenders = [("keyway", &keyway), ("Unbound", &unbound)]
        .map(|(name, server)| server.answering(name, Queries::new(fleet, Mix::Addresses(DOMAIN)), Pipe::Udp));
    // From here on, only a cache can give a correct answer.
    drop(upstream);
    let [keyway, unbound] = race(&lab.options, contenders);
    vec![keyway.at_least(1.0, &unbound, "Cached forwarded answers")]
}
