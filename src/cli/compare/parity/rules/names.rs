//! Rules about which names exist, and which types they have.

use hickory_proto::op::ResponseCode::{NXDomain, NoError, Refused, ServFail};
use hickory_proto::rr::RecordType::{self, A, ANY, CNAME, NS, SOA, SRV, TXT};

use super::{Case, Form, Outcome, Question, Record};

pub fn parent_names(case: &Case, consul: &Outcome) -> Option<Outcome> {
    let has_child = match &case.question.form {
        Form::Apex | Form::Folder => true,
        Form::ParentOf(child) => {
            let name = format!("{child}.{}", case.question.domain);
            case.witness.ask_consul(&Question { name, kind: ANY, ..case.question.clone() }).is(NoError)
        }
        _ => false,
    };
    (has_child && consul.is(NXDomain)).then(|| case.negative(NoError))
}

pub fn unknown_datacenter(case: &Case, consul: &Outcome) -> Option<Outcome> {
    (case.question.form == Form::UnknownDatacenter && consul.is(ServFail)).then(|| case.negative(NXDomain))
}

pub fn unknown_remote_query(case: &Case, consul: &Outcome) -> Option<Outcome> {
    (case.question.form == Form::UnknownRemoteQuery && consul.is(ServFail)).then(|| case.negative(NXDomain))
}

pub fn outside_the_zone(case: &Case, consul: &Outcome) -> Option<Outcome> {
    let outside = matches!(case.question.form, Form::Outside | Form::Reverse);
    // Newer versions deny a reverse name with their own SOA, which no recursor would give.
    let is_denied = consul.is(NXDomain) && consul.soa.as_ref() == Some(&case.setup.main_domain);
    (outside && (consul.is(ServFail) || is_denied)).then(|| Outcome::bare(Refused))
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
    let mut of_each = names.iter().map(|name| case.with_name(name));
    let mut common = of_each.next()?;
    for other in of_each {
        common.answers.retain(|record| other.answers.contains(record));
    }
    let instances = case.witness.instances().iter();
    let left = instances.filter(|instance| common.answers.iter().any(|srv| instance.domain_in(srv).is_some()));
    let nodes: Vec<_> = left.map(|instance| instance.node_name()).collect();
    common.additional.retain(|record| match record.kind {
        TXT => nodes.iter().any(|node| record.owner.starts_with(node)),
        _ => common.answers.iter().any(|srv| srv.target() == record.owner),
    });
    (!common.answers.is_empty()).then_some(common)
}

pub fn all_datacenters(case: &Case, _: &Outcome) -> Option<Outcome> {
    let Form::AllDatacenters(names) = &case.question.form else {
        return None;
    };
    let join = |one: Outcome, two: Outcome| match (one.answers.is_empty() && two.answers.is_empty(), one.is(NXDomain)) {
        (true, true) => two,
        (true, false) => one,
        (false, _) => Outcome::positive([one.answers, two.answers].concat(), [one.additional, two.additional].concat()),
    };
    names.iter().map(|name| case.with_name(name)).reduce(join)
}

pub fn name_server(case: &Case, consul: &Outcome) -> Option<Outcome> {
    let Question { name, kind, form, .. } = case.question;
    // At the apex, names under the domain repeat the question's letter case.
    let (server, ttl) = (format!("ns.{name}"), case.setup.node_ttl);
    let address = |owner| Record::address(owner, ttl, case.setup.keyway_ip);
    match (form, *kind) {
        (Form::NameServer, _) if [address(name).kind, ANY].contains(kind) => {
            Some(Outcome::positive(vec![address(name)], vec![]))
        }
        (Form::NameServer, _) => Some(case.negative(NoError)),
        (Form::Apex, NS) => Some(Outcome::positive(vec![Record::new(name, ttl, NS, &server)], vec![address(&server)])),
        (Form::Apex, SOA) => {
            let soa = consul.answers.iter().find(|record| record.kind == SOA)?;
            let numbers = soa.data.splitn(3, ' ').nth(2)?;
            let data = format!("{server} hostmaster.{name} {numbers}");
            Some(Outcome::positive(vec![Record::new(name, soa.ttl, SOA, data)], vec![address(&server)]))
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
