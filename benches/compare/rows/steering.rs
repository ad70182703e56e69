//! What zones and aliases cost, beside a keyway that has neither.

use std::fmt::Write;

use crate::fleet::{self, Fleet, RARER_TAG};
use crate::lab::Lab;
use crate::load::dns::Pipe;
use crate::load::{Mix, Queries};
use crate::report::Finding;
use crate::rounds::race;
use crate::servers::keyway;

pub fn rates(lab: &Lab) -> Vec<Finding> {
    let registry = lab.standard();
    let fleet = registry.fleet;
    let plain = keyway::mirroring(lab, &registry);
    let [zoned, aliased] =
        [zones(fleet), aliases(fleet)].map(|settings| keyway::with_settings(lab, &registry, settings));
    let contenders = [
        ("standard", &plain, Mix::Standard),
        ("zoned", &zoned, Mix::Zoned),
        ("aliases", &aliased, Mix::Aliased("corp.internal")),
        ("wildcard", &aliased, Mix::Aliased("apps.internal")),
        ("splits", &aliased, Mix::Split("split.internal")),
    ]
    .map(|(name, server, mix)| server.answering(name, Queries::new(fleet, mix), Pipe::Udp));
    let [standard, zoned, aliases, wildcard, splits] = race(&lab.options, contenders);
    vec![
        zoned.at_least(0.9, &standard, "Zoned answers"),
        aliases.at_least(0.9, &standard, "An alias for each service"),
        wildcard.at_least(0.9, &standard, "One wildcard alias"),
        splits.at_least(0.75, &standard, "A split for each service"),
    ]
}

/// The client shares its zone with the instances that have the rarer tag.
fn zones(fleet: Fleet) -> String {
    let networks = |is_near: bool| {
        let nodes = (0..fleet.nodes()).filter(|node| (node % fleet.size < fleet.tagged()) == is_near);
        nodes.map(|node| format!("'{}'", fleet::address(node))).collect::<Vec<_>>().join(", ")
    };
    format!("defaults.prefer = 'zone'\nzones.a = ['127.0.0.0/8', {}]\nzones.b = [{}]", networks(true), networks(false))
}

fn aliases(fleet: Fleet) -> String {
    let mut text = "[aliases]\n'*.apps.internal' = '*.service.consul'\n".to_owned();
    for service in 0..fleet.services {
        let (name, target) = (fleet::service_name(service), fleet::domain_name(service));
        writeln!(text, "'{name}.corp.internal' = '{target}'").unwrap();
        writeln!(text, "'{name}.split.internal' = {{ '{RARER_TAG}.{target}' = 95, 'v2.{target}' = 5 }}").unwrap();
    }
    text
}
