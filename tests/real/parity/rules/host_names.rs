//! Rules about nodes and instances whose address is a host name.

use super::Case;
use crate::parity::catalog::{LOCAL, SELF_NAMED_SERVICE};
use crate::parity::outcome::{Outcome, Record};
use crate::parity::question::{DOMAIN, Form, Question, hex};
use crate::support::*;

fn leading_cname(outcome: &Outcome) -> Option<&Record> {
    outcome.answers.first().filter(|first| first.kind == CNAME)
}

pub fn own_name_as_address(case: &Case, consul: &Outcome) -> Option<Outcome> {
    let own_name = format!("{SELF_NAMED_SERVICE}.service.{DOMAIN}");
    let mut record = consul.answers.first().filter(|first| first.target() == own_name)?.clone();
    let ip = case.catalog.first_entry(SELF_NAMED_SERVICE).node.addresses.plain.parse().unwrap();
    Some(match case.question.kind {
        A | ANY => Outcome::positive(vec![Record::address(&record.owner, record.ttl, ip)], vec![]),
        SRV => {
            record.set_target(&format!("{}.addr.{LOCAL}.{DOMAIN}", hex(ip)));
            let address = Record::address(record.target(), record.ttl, ip);
            Outcome::positive(vec![record], vec![address])
        }
        _ => case.negative(NoError),
    })
}

pub fn cname_beside_addresses(case: &Case, consul: &Outcome) -> Option<Outcome> {
    leading_cname(consul)?;
    (case.question.kind != A && leading_cname(&case.with_kind(A)).is_none()).then(|| case.negative(NoError))
}

pub fn cname_for_every_type(case: &Case, consul: &Outcome) -> Option<Outcome> {
    if case.question.form != Form::Node || case.question.kind == A || !consul.answers.is_empty() {
        return None;
    }
    Some(Outcome::positive(vec![leading_cname(&case.with_kind(A))?.clone()], vec![]))
}

pub fn cname_following(case: &Case, consul: &Outcome) -> Option<Outcome> {
    let cname = leading_cname(consul)?.clone();
    let form = match cname.target() {
        target if target.ends_with(".node.consul.") => Form::Node,
        target if target.ends_with(".service.consul.") => Form::Service,
        _ => return None,
    };
    let mut outcome = match case.question.kind {
        CNAME => Outcome::bare(NoError),
        _ => case.related(Question { name: cname.target().to_owned(), form, ..case.question.clone() }),
    };
    outcome.answers.insert(0, cname);
    Some(outcome)
}

pub fn host_name_targets(case: &Case, consul: &Outcome) -> Option<Outcome> {
    let mut outcome = consul.clone();
    outcome.additional.retain(|record| !case.catalog.is_host_name(&record.owner));
    (case.question.kind == SRV).then_some(outcome)
}
