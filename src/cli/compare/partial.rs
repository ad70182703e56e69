//! Replies that cannot be compared whole: a server has left records out, or has them from an upstream.

use std::collections::BTreeSet;

use hickory_proto::op::ResponseCode::{NXDomain, NoError};
use hickory_proto::rr::RecordType::{A, CNAME, PTR, TXT};

use super::form::is_reverse;
use super::parity::{Instance, Outcome, Question, Record};

/// Stands for whatever an upstream said.
pub const FORWARDED: &str = "(forwarded)";

/// An upstream's records and TTLs vary from one query to the next, so it only counts whether there are any.
pub fn without_forwarded(question: &Question, mut outcome: Outcome, is_ours: impl Fn(&str) -> bool) -> Outcome {
    let is_own = |record: &Record| {
        is_ours(&record.owner) || record.kind == PTR && is_reverse(&record.owner) && is_ours(record.target())
    };
    let is_answered = outcome.answers.iter().any(|record| record.kind == question.kind && !is_own(record));
    outcome.answers.retain(is_own);
    outcome.additional.retain(is_own);

    let leaves = outcome.answers.iter().any(|record| record.kind == CNAME && !is_ours(record.target()));
    if leaves && outcome.is(NXDomain) {
        outcome.code = Some(NoError.into());
    }
    // Behind a CNAME of its own, Consul asks its recursors for A alone.
    if is_answered && (!leaves || question.kind == A) {
        outcome.answers.push(Record::new(&question.name, 0, question.kind, FORWARDED));
    }
    outcome
}

/// Fills a reply that holds only some of its answers with those that the other server gave, and that it
/// could as well have chosen. They get its own TTL, so that a wrong one still shows.
pub fn fill(partial: &mut Outcome, other: &Outcome, could_give: impl Fn(&Record) -> bool) {
    let given: BTreeSet<_> = partial.answers.iter().map(|record| (record.kind, record.data.clone())).collect();
    let ttl = partial.answers.first().map(|record| record.ttl);
    let lacking = other.answers.iter().filter(|record| !given.contains(&(record.kind, record.data.clone())));
    let chosen = lacking.filter(|record| could_give(record));
    partial.answers.extend(chosen.map(|record| Record { ttl: ttl.unwrap_or(record.ttl), ..record.clone() }));
}

/// Both servers drop additional records for lack of room, so only the names and types that both have count.
pub fn keep_shared_additional(one: &mut Outcome, other: &mut Outcome) {
    let key = |record: &Record| (record.owner.clone(), record.kind);
    let [ones, others] = [&*one, &*other].map(|outcome| BTreeSet::from_iter(outcome.additional.iter().map(key)));
    // A node's meta is several records of one type, and the reply may end among them.
    let is_shared =
        |record: &Record| record.kind != TXT && ones.contains(&key(record)) && others.contains(&key(record));
    one.additional.retain(is_shared);
    other.additional.retain(is_shared);
}

pub fn is_given_by(instances: &[&Instance], record: &Record) -> bool {
    instances.iter().any(|instance| instance.gives(record))
}
