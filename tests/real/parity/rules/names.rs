//! Rules about which names exist, and which types they have.

use super::Case;
use crate::parity::NODE_TTL;
use crate::parity::outcome::{Outcome, Record};
use crate::parity::question::{Form, Question, UNKNOWN_DATACENTER};
use crate::support::*;

pub fn parent_names(case: &Case, consul: &Outcome) -> Option<Outcome> {
    let has_child = match &case.question.form {
        Form::Apex => true,
        Form::ParentOf(child) => {
            let name = format!("{child}.{}", case.question.domain());
            Question { name, kind: ANY, ..case.question.clone() }.ask_consul(case.consul).is(NoError)
        }
        _ => false,
    };
    (has_child && consul.is(NXDomain)).then(|| case.negative(NoError))
}

pub fn unknown_datacenter(case: &Case, consul: &Outcome) -> Option<Outcome> {
    let named = case.question.name.to_lowercase().contains(UNKNOWN_DATACENTER);
    (named && consul.is(ServFail)).then(|| case.negative(NXDomain))
}

pub fn unknown_remote_query(case: &Case, consul: &Outcome) -> Option<Outcome> {
    let named = case.question.name.to_lowercase().starts_with("absent.query.dc2.");
    (named && consul.is(ServFail)).then(|| case.negative(NXDomain))
}

pub fn outside_the_zone(case: &Case, consul: &Outcome) -> Option<Outcome> {
    let outside = matches!(case.question.form, Form::Outside | Form::Reverse);
    (outside && consul.is(ServFail)).then(|| Outcome::bare(Refused))
}

pub fn short_srv_form(case: &Case, _: &Outcome) -> Option<Outcome> {
    let Question { kind, form, .. } = case.question;
    (*form == Form::ShortService && *kind != SRV && case.with_kind(SRV).is(NoError)).then(|| case.negative(NoError))
}

pub fn udp_label(case: &Case, _: &Outcome) -> Option<Outcome> {
    let Form::Udp(with_tcp) = &case.question.form else {
        return None;
    };
    Some(case.with_name(with_tcp))
}

pub fn newer_spellings(case: &Case, _: &Outcome) -> Option<Outcome> {
    let Form::NewSpelling(older) = &case.question.form else {
        return None;
    };
    Some(case.with_name(older))
}

pub fn several_tags(case: &Case, _: &Outcome) -> Option<Outcome> {
    let Form::SeveralTags(names) = &case.question.form else {
        return None;
    };
    let [mut both, other] = names.each_ref().map(|name| case.with_name(name));
    both.answers.retain(|record| other.answers.contains(record));
    let entries = both.answers.iter().filter_map(|srv| case.catalog.entry_at(srv.port()));
    let nodes: Vec<_> = entries.map(|entry| format!("{}.node.", entry.node.name)).collect();
    both.additional.retain(|record| match record.kind {
        TXT => nodes.iter().any(|node| record.owner.starts_with(node)),
        _ => both.answers.iter().any(|srv| srv.target() == record.owner),
    });
    (!both.answers.is_empty()).then_some(both)
}

pub fn all_datacenters(case: &Case, _: &Outcome) -> Option<Outcome> {
    let Form::AllDatacenters(names) = &case.question.form else {
        return None;
    };
    let [one, two] = names.each_ref().map(|name| case.with_name(name));
    Some(match (one.answers.is_empty() && two.answers.is_empty(), one.is(NXDomain)) {
        (true, true) => two,
        (true, false) => one,
        (false, _) => Outcome::positive([one.answers, two.answers].concat(), [one.additional, two.additional].concat()),
    })
}

pub fn name_server(case: &Case, _: &Outcome) -> Option<Outcome> {
    let Question { name, kind, form, .. } = case.question;
    // At the apex, names under the domain repeat the question's letter case.
    let server = format!("ns.{name}");
    let address = |owner| vec![Record::new(owner, NODE_TTL, A, "127.0.0.1")];
    match (form, kind) {
        (Form::NameServer, A) => Some(Outcome::positive(address(name), vec![])),
        (Form::Apex, NS) => Some(Outcome::positive(vec![Record::new(name, NODE_TTL, NS, &server)], address(&server))),
        (Form::Apex, SOA) => {
            let data = format!("{server} hostmaster.{name} <serial> 3600 600 86400 0");
            Some(Outcome::positive(vec![Record::new(name, 0, SOA, data)], address(&server)))
        }
        _ => None,
    }
}

/// Below the apex, SOA and NS are types like any other that the name lacks.
pub fn apex_records(case: &Case, _: &Outcome) -> Option<Outcome> {
    let Question { kind, form, .. } = case.question;
    (matches!(kind, SOA | NS) && *form != Form::Apex).then(|| case.with_kind(RecordType::MX))
}

pub fn wrong_type(case: &Case, consul: &Outcome) -> Option<Outcome> {
    let Question { name, kind, form, .. } = case.question;
    let first = consul.answers.first()?;
    if *kind == ANY || first.kind == *kind || first.kind == CNAME {
        return None;
    }
    match form {
        Form::Addr => Some(case.negative(NoError)),
        Form::Service if *kind == TXT => Some(case.negative(NoError)),
        Form::Reverse => Some(Outcome { soa: Some(name.to_lowercase()), ..Outcome::bare(NoError) }),
        _ => None,
    }
}

pub fn absent_for_any_type(case: &Case, consul: &Outcome) -> Option<Outcome> {
    let absent = || match case.question.form {
        Form::BadAddr => true,
        Form::Node => case.question.kind != A && case.with_kind(A).is(NXDomain),
        _ => false,
    };
    (*consul == Outcome::bare(NoError) && absent()).then(|| case.negative(NXDomain))
}

pub fn negative_replies(case: &Case, consul: &Outcome) -> Option<Outcome> {
    let code = [NoError, NXDomain].into_iter().find(|code| consul.is(*code))?;
    (consul.answers.is_empty() && case.question.form != Form::Reverse).then(|| case.negative(code))
}

pub fn addr_owner(case: &Case, consul: &Outcome) -> Option<Outcome> {
    let [record] = &consul.answers[..] else { return None };
    let echoed = Record { owner: case.question.name.clone(), ..record.clone() };
    (case.question.form == Form::Addr).then(|| Outcome { answers: vec![echoed], ..consul.clone() })
}
