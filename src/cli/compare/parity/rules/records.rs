//! Rules about the records in a positive answer.

use std::collections::{BTreeMap, BTreeSet};

use hickory_proto::op::ResponseCode::NoError;
use hickory_proto::rr::RecordType::{A, AAAA, ANY, CNAME, SRV, TXT};

use super::{Case, Form, Instance, Outcome, Question, Record};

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
        (SRV, _) if !consul.answers.is_empty() => {
            let mut duals: BTreeMap<u16, Vec<&Instance>> = BTreeMap::new();
            for instance in case.witness.instances().iter().filter(|instance| instance.ips().len() == 2) {
                duals.entry(instance.port).or_default().push(instance);
            }
            for srv in &mut outcome.answers {
                let mut with_port = srv.port().and_then(|port| duals.get(&port)).into_iter().flatten();
                if let Some((instance, domain)) = with_port.find_map(|one| Some((one, one.domain_in(srv)?))) {
                    let target = instance.target() + domain;
                    srv.set_target(&target);
                    outcome
                        .additional
                        .extend(instance.ips().into_iter().map(|ip| Record::address(&target, srv.ttl, ip)));
                }
            }
            let [before, now] = [&consul.answers, &outcome.answers]
                .map(|answers| BTreeSet::from_iter(answers.iter().map(Record::target)));
            outcome.additional.retain(|record| {
                record.kind == TXT || now.contains(&*record.owner) || !before.contains(&*record.owner)
            });
        }
        _ => return None,
    }
    no_repeats(case, &outcome.sorted())
}

pub fn alt_domain_targets(case: &Case, consul: &Outcome) -> Option<Outcome> {
    let (asked, main) = (&case.question.domain, &case.setup.main_domain);
    if asked == main || case.question.kind != SRV {
        return None;
    }
    // One domain may lie inside the other, and newer Consuls have moved their targets already.
    let is_moved = |name: &str| asked.len() > main.len() && name.ends_with(&format!(".{asked}"));
    let moved = |name: &str| match name.strip_suffix(&format!(".{main}")) {
        Some(inner) if !is_moved(name) && !case.is_host_name(name) => format!("{inner}.{asked}"),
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

/// Consul gives nothing to go by, so keyway's reply stands if it shows why Consul is silent.
pub fn long_text(case: &Case, consul: &Outcome) -> Option<Outcome> {
    if consul.code.is_some() {
        return None;
    }
    let mut records = case.actual.answers.iter().chain(&case.actual.additional);
    if records.any(|record| record.kind == TXT && record.data.contains("\" \"")) {
        return Some(case.actual.clone());
    }
    // Consul also adds a node's meta to a reply without answers, where keyway has none to show.
    let text = Question { kind: TXT, ..case.question.clone() };
    let is_nodata = case.question.form == Form::Node
        && matches!(case.question.kind, A | AAAA)
        && *case.actual == case.negative(NoError);
    (is_nodata && case.witness.ask_consul(&text).code.is_none()).then(|| case.actual.clone())
}

/// As for [`long_text`].
pub fn long_node_name(case: &Case, consul: &Outcome) -> Option<Outcome> {
    if consul.code.is_some() {
        return None;
    }
    let mut on_long_nodes = case.witness.instances().iter().filter(|instance| instance.has_long_node_name());
    let is_given = |instance: &Instance| case.actual.answers.iter().any(|record| instance.gives(record));
    on_long_nodes.any(is_given).then(|| case.actual.clone())
}
