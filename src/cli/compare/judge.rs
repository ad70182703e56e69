//! Asks both servers one question, and decides whether the replies are the same, differ as documented, or differ.

use std::cell::RefCell;

use hickory_proto::op::ResponseCode::ServFail;
use hickory_proto::rr::RecordType::{self, A, AAAA, ANY, SOA, SRV};

use super::api::Api;
use super::difference::{self, Clue, Code, Difference, Symptom};
use super::domains::Domains;
use super::exchange::{Reply, Resolver, Server, Side};
use super::form::form_of;
use super::listing::Listing;
use super::parity::{Addresses, Case, Form, Instance, Outcome, Packet, Question, Record, Setup, Witness};
use super::partial::{self, FORWARDED, is_given_by};
use crate::catalog::Status;
use crate::http::InstanceView;

/// With fewer SRV records than this, Consul's reply over TCP cannot have run out of room.
const MANY_RECORDS: usize = 32;
/// Consul's DNS alone knows names with these labels.
const RELAYED_LABELS: [&str; 3] = [".virtual.", ".sg.", ".port."];

/// The two servers, and what is known of them.
pub struct Pair<'a> {
    pub consul: &'a Server,
    pub keyway: &'a Server,
    pub api: Option<&'a Api>,
    pub listing: &'a Listing,
    pub domains: &'a Domains<'a>,
    pub setup: Setup,
}

pub struct Probe {
    pub question: Question,
    /// keyway is asked only if Consul has the name, since it would poll Consul for one that does not exist.
    pub is_a_guess: bool,
}

pub enum Verdict {
    /// A guess that was wrong.
    NotAsked,
    /// Neither server said anything about the name.
    Unanswered,
    Same {
        has_records: bool,
    },
    /// With the rules that account for it.
    Documented(Vec<&'static str>),
    /// Either server gave only some of the records, and those agree.
    SameInPart,
    Different(Vec<Difference>),
}

/// One for each thread.
pub struct Judge<'a> {
    pair: &'a Pair<'a>,
    consul: Resolver<'a>,
    keyway: Resolver<'a>,
}

/// Consul's replies to the related questions that the rules ask.
struct Testimony<'j, 'a> {
    pair: &'a Pair<'a>,
    consul: &'j mut Resolver<'a>,
    heard: Vec<(String, RecordType, Outcome)>,
    is_any_full: bool,
    failure: Option<anyhow::Error>,
}

struct Hearing<'h, 'j, 'a> {
    testimony: &'h RefCell<Testimony<'j, 'a>>,
    instances: &'h [Instance],
}

/// What keyway should have said, if one guess at Consul's settings is right.
struct Expectation {
    outcome: Outcome,
    rules: Vec<&'static str>,
    instances: Vec<Instance>,
    /// In the order of `instances`.
    states: Vec<Status>,
    differences: Vec<Difference>,
}

impl Probe {
    pub fn of(question: Question) -> Self {
        Self { question, is_a_guess: false }
    }
}

impl Pair<'_> {
    fn comparable(&self, question: &Question, reply: Reply) -> Reply {
        let is_ours = |name: &str| self.domains.holding(name).is_some();
        Reply { outcome: partial::without_forwarded(question, reply.outcome, is_ours), ..reply }
    }
}

impl<'a> Judge<'a> {
    pub fn new(pair: &'a Pair<'a>) -> Self {
        Self { pair, consul: pair.consul.resolver(), keyway: pair.keyway.resolver() }
    }

    pub fn judge(&mut self, Probe { question, is_a_guess }: &Probe) -> anyhow::Result<Verdict> {
        let consul = self.pair.comparable(question, self.consul.ask(question)?);
        if *is_a_guess && consul.outcome.answers.is_empty() {
            return Ok(Verdict::NotAsked);
        }
        let keyway = self.pair.comparable(question, self.keyway.ask(question)?);
        if !Code::of(&consul.outcome).is_telling() && !Code::of(&keyway.outcome).is_telling() {
            return Ok(Verdict::Unanswered);
        }
        if difference::between(&consul.outcome, &keyway.outcome).is_empty() {
            return Ok(Verdict::Same { has_records: !consul.outcome.answers.is_empty() });
        }
        let domain = self.pair.domains.holding(&question.name);
        if let Some((domain, lacking)) = domain.and_then(|domain| Some((domain, self.pair.domains.lacking(domain)?))) {
            let symptom = Symptom::Domain { domain: domain.to_owned(), lacking };
            return Ok(Verdict::Different(vec![Difference::without_records(symptom)]));
        }
        let form = form_of(question, self.pair.listing, consul.outcome.is(ServFail));
        self.account_for(&Question { form, ..question.clone() }, &consul, &keyway)
    }

    /// For replies that are not the same.
    fn account_for(&mut self, question: &Question, consul: &Reply, keyway: &Reply) -> anyhow::Result<Verdict> {
        let (mut expected, is_any_full) = self.expect(question, consul, keyway)?;
        if expected.differences.is_empty() {
            return Ok(Verdict::Documented(expected.rules));
        }

        let is_consul_partial =
            consul.is_full || is_any_full || self.is_consul_choosing(question, consul, &expected)?;
        if is_consul_partial || keyway.is_full {
            expected.compare_in_part(keyway.outcome.clone(), is_consul_partial, keyway.is_full);
        } else if self.are_addresses_limited(question, &expected, keyway)? {
            let counts = [&expected.outcome, &keyway.outcome].map(|outcome| outcome.answers.len());
            expected.compare_in_part(keyway.outcome.clone(), true, true);
            if counts[0] != counts[1] {
                let stricter = if counts[0] < counts[1] { Side::Consul } else { Side::Keyway };
                let symptom = Symptom::Limit { stricter, count: counts[0].min(counts[1]) };
                expected.differences.push(Difference::without_records(symptom));
            }
        }
        if expected.differences.is_empty() {
            return Ok(Verdict::SameInPart);
        }
        let mut differences = std::mem::take(&mut expected.differences);
        for difference in &mut differences {
            let found = expected.clue(question, difference, self.pair);
            if let Symptom::Code { clue, .. } | Symptom::Records { clue, .. } = &mut difference.symptom {
                *clue = found;
            }
        }
        Ok(Verdict::Different(differences))
    }

    /// Most rules need no instances, so those are fetched only if the replies still differ. Consul's DNS does not
    /// say whether it translates addresses, so both ways are tried. Also says if a related reply was full.
    fn expect(&mut self, question: &Question, consul: &Reply, keyway: &Reply) -> anyhow::Result<(Expectation, bool)> {
        let pair = self.pair;
        let testimony = RefCell::new(Testimony {
            pair,
            consul: &mut self.consul,
            heard: Vec::new(),
            is_any_full: false,
            failure: None,
        });
        let expect = |views: &[InstanceView], translates: bool| {
            let instances = Vec::from_iter(views.iter().map(|view| instance(view, translates, &pair.listing.local)));
            let witness = &Hearing { testimony: &testimony, instances: &instances };
            let case = Case { question, setup: &pair.setup, witness, actual: &keyway.outcome, depth: 0 };
            let (outcome, rules) = case.expected(consul.outcome.clone());
            let differences = difference::between(&outcome, &keyway.outcome);
            Expectation {
                outcome,
                rules,
                instances,
                states: views.iter().map(|view| view.status).collect(),
                differences,
            }
        };

        let mut best = expect(&[], false);
        let is_only_ttl = best.differences.iter().all(|difference| !difference.may_be_lag());
        if let Some(api) = pair.api.filter(|_| !is_only_ttl && !matches!(question.form, Form::Outside | Form::Reverse))
        {
            let views = api.instances(&question.name)?;
            best = expect(&views, false);
            if best.instances.iter().any(|instance| instance.datacenter != pair.listing.local) {
                best = std::cmp::min_by_key(best, expect(&views, true), Expectation::distance);
            }
        }
        let Testimony { is_any_full, failure, .. } = testimony.into_inner();
        failure.map_or(Ok((best, is_any_full)), Err)
    }

    /// Consul shuffles before it cuts, and sets no flag. So a cut shows only in that the next reply has other records.
    fn is_consul_choosing(
        &mut self,
        question: &Question,
        consul: &Reply,
        expected: &Expectation,
    ) -> anyhow::Result<bool> {
        let may_be_cut =
            !self.pair.consul.has_tcp || question.kind == SRV && consul.outcome.answers.len() >= MANY_RECORDS;
        if !may_be_cut || !expected.differs_in_records() {
            return Ok(false);
        }
        Ok(self.pair.comparable(question, self.consul.ask(question)?).outcome.answers != consul.outcome.answers)
    }

    /// Whether both servers chose addresses from the same instances. Neither limits SRV, so that shows them all.
    fn are_addresses_limited(
        &mut self,
        question: &Question,
        expected: &Expectation,
        keyway: &Reply,
    ) -> anyhow::Result<bool> {
        if !matches!(question.kind, A | AAAA | ANY) || !expected.differs_in_records() {
            return Ok(false);
        }
        let healthy = expected.healthy();
        if !expected.outcome.answers.iter().chain(&keyway.outcome.answers).all(|record| is_given_by(&healthy, record)) {
            return Ok(false);
        }
        Ok(match self.judge(&Probe::of(Question { kind: SRV, packet: Packet::Tcp, ..question.clone() }))? {
            Verdict::Same { .. } | Verdict::Documented(_) => true,
            // With so many instances, only equal numbers show a limit.
            Verdict::SameInPart => expected.outcome.answers.len() == keyway.outcome.answers.len(),
            Verdict::Different(differences) => {
                differences.iter().all(|one| matches!(one.symptom, Symptom::Ttl { .. } | Symptom::Additional { .. }))
            }
            Verdict::NotAsked | Verdict::Unanswered => false,
        })
    }
}

impl Expectation {
    fn distance(&self) -> usize {
        self.differences.iter().map(|difference| 1 + difference.count_records()).sum()
    }

    fn differs_in_records(&self) -> bool {
        self.differences.iter().any(|difference| matches!(difference.symptom, Symptom::Records { .. }))
    }

    fn healthy(&self) -> Vec<&Instance> {
        let all = self.instances.iter().zip(&self.states);
        all.filter(|(_, state)| **state != Status::Critical).map(|(instance, _)| instance).collect()
    }

    fn compare_in_part(&mut self, mut keyway: Outcome, is_consul_partial: bool, is_keyway_partial: bool) {
        let (mut consul, healthy) = (self.outcome.clone(), self.healthy());
        if is_consul_partial && !consul.answers.is_empty() {
            partial::fill(&mut consul, &keyway, |_| true);
        }
        if is_keyway_partial {
            partial::fill(&mut keyway, &consul, |record| is_given_by(&healthy, record));
        }
        partial::keep_shared_additional(&mut consul, &mut keyway);
        self.differences = difference::between(&consul, &keyway);
    }

    fn clue(&self, question: &Question, difference: &Difference, pair: &Pair<'_>) -> Clue {
        let records = || difference.consul.iter().chain(&difference.keyway);
        let name = question.name.to_ascii_lowercase();
        if question.form == Form::Outside || records().any(|record| record.data == FORWARDED) {
            return Clue::Forwarded;
        }
        if RELAYED_LABELS.iter().any(|label| name.contains(label)) {
            return Clue::Relayed;
        }
        if question.kind == SOA && question.form == Form::Apex {
            return Clue::Soa;
        }
        let is_remote =
            |datacenter: &String| *datacenter != pair.listing.local && name.contains(&format!(".{datacenter}."));
        if !difference.consul.is_empty() && !difference.keyway.is_empty() {
            return if pair.listing.datacenters.keys().any(is_remote) { Clue::Remote } else { Clue::None };
        }
        let best_state = |record: &Record| {
            let behind = self.instances.iter().zip(&self.states).filter(|(instance, _)| instance.gives(record));
            behind.map(|(_, state)| *state).min()
        };
        let mut states = records().map(best_state);
        match states.next().filter(|first| states.all(|other| other == *first)) {
            Some(Some(Status::Warning)) => Clue::InWarning,
            Some(Some(Status::Critical)) => Clue::Failing,
            Some(None) if pair.api.is_some() && difference.keyway.is_empty() => Clue::Unlisted,
            _ => Clue::None,
        }
    }
}

impl Witness for Hearing<'_, '_, '_> {
    fn ask_consul(&self, question: &Question) -> Outcome {
        self.testimony.borrow_mut().ask(question)
    }

    fn instances(&self) -> &[Instance] {
        self.instances
    }
}

impl Testimony<'_, '_> {
    /// The rules cannot fail, so a failure is kept until they are done.
    fn ask(&mut self, question: &Question) -> Outcome {
        let known = self.heard.iter().find(|(name, kind, _)| *name == question.name && *kind == question.kind);
        if known.is_some() || self.failure.is_some() {
            return known.map(|(_, _, outcome)| outcome.clone()).unwrap_or_default();
        }
        let reply = self.consul.ask(question).map_err(|error| self.failure = Some(error)).unwrap_or_default();
        let Reply { outcome, is_full } = self.pair.comparable(question, reply);
        self.is_any_full |= is_full;
        self.heard.push((question.name.clone(), question.kind, outcome.clone()));
        outcome
    }
}

fn instance(view: &InstanceView, translates: bool, local: &str) -> Instance {
    let (node, service) = (&view.entry.node, &view.entry.service);
    let datacenter = node.datacenter.to_ascii_lowercase();
    let is_translated = translates && datacenter != local;
    let wan_port = service.tagged_addresses.get("wan").map(|wan| wan.port).filter(|port| is_translated && *port != 0);
    let of_service = service.tagged_addresses.iter().map(|(tag, one)| (tag.clone(), one.address.clone()));
    let of_node = node.tagged_addresses.iter().map(|(tag, address)| (tag.to_string(), address.to_string()));
    Instance {
        service: service.service.clone(),
        node: node.node.clone(),
        datacenter,
        is_translated,
        addresses: Addresses { plain: service.address.clone(), tagged: of_service.collect() },
        node_addresses: Addresses { plain: node.address.clone(), tagged: of_node.collect() },
        port: wan_port.unwrap_or(service.port),
    }
}
