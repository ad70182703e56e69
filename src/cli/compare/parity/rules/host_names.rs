//! Rules about nodes and instances whose address is a host name.

use hickory_proto::op::ResponseCode::NoError;
use hickory_proto::rr::RecordType::{A, ANY, CNAME, SRV, TXT};

use super::{Case, Form, Instance, Outcome, Question, Record};

pub fn own_name_as_address(case: &Case, consul: &Outcome) -> Option<Outcome> {
    let self_named = |record: &Record| -> Vec<&Instance> {
        // Asked in the very spelling of the address, Consul falls back to the node by itself.
        let is_at_node = |instance: &Instance| record.kind == SRV && record.target().starts_with(&instance.node_name());
        let is_meant = |instance: &&Instance| {
            record.port().is_none_or(|port| port == instance.port)
                && (is_at_node(instance)
                    || matches!(record.kind, CNAME | SRV) && instance.has_host_name(record.target()))
        };
        case.witness.instances().iter().filter(|instance| instance.is_self_named).filter(is_meant).collect()
    };
    let first = consul.answers.iter().find(|record| !self_named(record).is_empty())?;
    let kind = case.question.kind;
    if kind != SRV {
        let ips = self_named(first).into_iter().flat_map(Instance::ips);
        let addresses = ips.map(|ip| Record::address(&first.owner, first.ttl, ip));
        let answers: Vec<_> = addresses.filter(|record| kind == ANY || kind == record.kind).collect();
        return Some(if answers.is_empty() { case.negative(NoError) } else { Outcome::positive(answers, vec![]) });
    }

    let mut outcome = consul.clone();
    outcome.answers.retain(|srv| self_named(srv).is_empty());
    let is_still_target = outcome.answers.iter().any(|srv| srv.target() == first.target());
    outcome.additional.retain(|record| is_still_target || record.kind == TXT || record.owner != first.target());
    for srv in &consul.answers {
        for instance in self_named(srv) {
            let target = instance.target() + &case.setup.main_domain;
            outcome.answers.push_mut(srv.clone()).set_target(&target);
            outcome.additional.extend(instance.ips().into_iter().map(|ip| Record::address(&target, srv.ttl, ip)));
        }
    }
    Some(outcome)
}

pub fn cname_beside_addresses(case: &Case, consul: &Outcome) -> Option<Outcome> {
    consul.leading_cname()?;
    (case.question.kind != A && case.with_kind(A).leading_cname().is_none()).then(|| case.negative(NoError))
}

pub fn cname_for_every_type(case: &Case, consul: &Outcome) -> Option<Outcome> {
    if case.question.form != Form::Node || case.question.kind == A || !consul.answers.is_empty() {
        return None;
    }
    Some(Outcome::positive(vec![case.with_kind(A).leading_cname()?.clone()], vec![]))
}

pub fn cname_following(case: &Case, consul: &Outcome) -> Option<Outcome> {
    let cname = consul.leading_cname()?.clone();
    let inner = cname.target().strip_suffix(&case.setup.main_domain)?.strip_suffix('.')?;
    let form = inner.rsplit('.').find_map(|label| match label {
        "node" => Some(Form::Node),
        "service" | "query" => Some(Form::Service),
        _ => None,
    })?;
    let domain = case.setup.main_domain.clone();
    let mut outcome = match case.question.kind {
        CNAME => Outcome::bare(NoError),
        _ => case.related(Question { name: cname.target().to_owned(), domain, form, ..case.question.clone() }),
    };
    outcome.answers.insert(0, cname);
    Some(outcome)
}

pub fn host_name_targets(case: &Case, consul: &Outcome) -> Option<Outcome> {
    if case.question.kind != SRV {
        return None;
    }
    let mut outcome = consul.clone();
    outcome.additional.retain(|record| !case.is_host_name(&record.owner));
    Some(outcome)
}
