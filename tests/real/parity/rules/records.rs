//! Rules about the records in a positive answer.

use super::Case;
use crate::parity::catalog::{Entry, LOCAL, LONG_META_NODE, LONG_META_SIZE, LONG_NODE_SERVICE};
use crate::parity::outcome::{Outcome, Record};
use crate::parity::question::{ALT_DOMAIN, DOMAIN, Form, hex};
use crate::parity::{NODE_TTL, SERVICE_TTL};
use crate::support::*;

pub fn no_repeats(_: &Case, consul: &Outcome) -> Option<Outcome> {
    let mut outcome = consul.clone();
    outcome.answers.dedup();
    outcome.additional.dedup();
    Some(outcome)
}

pub fn both_families(case: &Case, consul: &Outcome) -> Option<Outcome> {
    let mut outcome = consul.clone();
    match (case.question.kind, &case.question.form) {
        (ANY, Form::Service | Form::Node) => {
            let of_each = [A, AAAA].into_iter().flat_map(|kind| case.with_kind(kind).answers);
            outcome.answers.extend(of_each.filter(|record| record.kind != CNAME));
        }
        (SRV, _) => {
            for srv in &mut outcome.answers {
                let Some(entry) = case.catalog.entry_at(srv.port()) else {
                    continue;
                };
                if let Some((target, addresses)) = dual_target(entry) {
                    srv.set_target(&target);
                    outcome.additional.extend(addresses.map(|ip| Record::address(&target, srv.ttl, ip)));
                }
            }
            let is_target = |name: &str| outcome.answers.iter().any(|srv| srv.target() == name);
            let was_target = |name: &str| consul.answers.iter().any(|srv| srv.target() == name);
            outcome
                .additional
                .retain(|record| record.kind == TXT || is_target(&record.owner) || !was_target(&record.owner));
        }
        _ => return None,
    }
    no_repeats(case, &outcome.sorted())
}

/// The SRV target of an entry that has an address in each family, and those addresses.
fn dual_target(entry: &Entry) -> Option<(String, [std::net::IpAddr; 2])> {
    let Entry { node, addresses, .. } = entry;
    let of_node = addresses.plain.is_empty();
    let addresses = if of_node { &node.addresses } else { addresses };
    let remote = node.datacenter != LOCAL;
    let ips = [addresses.ip(false, remote)?, addresses.ip(true, remote)?];
    let subject = if of_node && ips.iter().any(|ip| ip.to_string() == addresses.plain) {
        format!("{}.node", node.name)
    } else {
        format!("{}.addr", ips.map(hex).concat())
    };
    Some((format!("{subject}.{}.{DOMAIN}", node.datacenter), ips))
}

pub fn alt_domain_targets(case: &Case, consul: &Outcome) -> Option<Outcome> {
    if case.question.domain() != ALT_DOMAIN || case.question.kind != SRV {
        return None;
    }
    let moved = |name: &str| match name.strip_suffix(DOMAIN) {
        Some(inner) if !case.catalog.is_host_name(name) => format!("{inner}{ALT_DOMAIN}"),
        _ => name.to_owned(),
    };
    let mut outcome = consul.clone();
    for srv in &mut outcome.answers {
        srv.set_target(&moved(srv.target()));
    }
    for record in &mut outcome.additional {
        record.owner = moved(&record.owner);
    }
    Some(outcome)
}

pub fn long_text(case: &Case, consul: &Outcome) -> Option<Outcome> {
    let name = &case.question.name;
    (consul.code.is_none() && name.starts_with(LONG_META_NODE)).then(|| {
        let text = format!("k={}", "v".repeat(LONG_META_SIZE - 2));
        let strings = format!("{:?} {:?}", &text[..255], &text[255..]);
        Outcome::positive(vec![Record::new(name, NODE_TTL, TXT, strings)], vec![])
    })
}

pub fn long_node_name(case: &Case, consul: &Outcome) -> Option<Outcome> {
    let name = &case.question.name;
    (consul.code.is_none() && name.starts_with(LONG_NODE_SERVICE)).then(|| {
        let entry = case.catalog.first_entry(LONG_NODE_SERVICE);
        let ip = entry.node.addresses.plain.parse().unwrap();
        let target = format!("{}.addr.{LOCAL}.consul.", hex(ip));
        let srv = Record::new(name, SERVICE_TTL, SRV, format!("1 1 {} {target}", entry.port));
        Outcome::positive(vec![srv], vec![Record::address(&target, SERVICE_TTL, ip)])
    })
}
