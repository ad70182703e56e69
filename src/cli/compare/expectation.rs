//! What keyway should have said, by Consul's reply and the documented differences.

use std::cell::RefCell;

use hickory_proto::rr::RecordType::{self, SOA};

use super::difference::{self, Clue, Difference, Symptom};
use super::exchange::{Reply, Resolver};
use super::judge::Pair;
use super::parity::{Addresses, Case, Form, Instance, Outcome, Question, Record, Witness};
use super::partial::{self, FORWARDED, is_given_by};
use crate::catalog::Status;
use crate::http::InstanceView;

/// Consul's DNS alone knows names with these labels.
const RELAYED_LABELS: [&str; 3] = [".virtual.", ".sg.", ".port."];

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

pub struct Expectation {
    pub outcome: Outcome,
    pub rules: Vec<&'static str>,
    instances: Vec<Instance>,
    /// In the order of `instances`.
    states: Vec<Status>,
    /// From what keyway did say.
    pub differences: Vec<Difference>,
    /// Whether it rests on a reply to a related question that had no room for all records.
    pub is_from_full_reply: bool,
}

impl Expectation {
    /// Most rules need no instances, so those are fetched only if the replies still differ. Consul's DNS does not
    /// say whether it translates addresses, so both ways are tried.
    pub fn new<'a>(
        pair: &'a Pair<'a>,
        resolver: &mut Resolver<'a>,
        question: &Question,
        consul: &Reply,
        keyway: &Reply,
    ) -> anyhow::Result<Self> {
        let testimony =
            RefCell::new(Testimony { pair, consul: resolver, heard: Vec::new(), is_any_full: false, failure: None });
        let expect = |views: &[InstanceView], translates: bool| {
            let instances = Vec::from_iter(views.iter().map(|view| instance(view, translates, pair)));
            let witness = &Hearing { testimony: &testimony, instances: &instances };
            let case = Case { question, setup: &pair.setup, witness, actual: &keyway.outcome, depth: 0 };
            let (outcome, rules) = case.expected(consul.outcome.clone());
            let differences = difference::between(&outcome, &keyway.outcome);
            let states = views.iter().map(|view| view.status).collect();
            Self { outcome, rules, instances, states, differences, is_from_full_reply: false }
        };

        let mut best = expect(&[], false);
        let may_need_instances = best.differences.iter().any(Difference::may_be_lag)
            && !matches!(question.form, Form::Outside | Form::Reverse);
        if let Some(api) = pair.api.filter(|_| may_need_instances) {
            let views = api.instances(&question.name)?;
            best = expect(&views, false);
            if best.instances.iter().any(|instance| instance.datacenter != pair.listing.local) {
                best = std::cmp::min_by_key(best, expect(&views, true), Self::distance);
            }
        }
        let Testimony { is_any_full, failure, .. } = testimony.into_inner();
        failure.map_or(Ok(Self { is_from_full_reply: is_any_full, ..best }), Err)
    }

    fn distance(&self) -> usize {
        self.differences.iter().map(|difference| 1 + difference.count_records()).sum()
    }

    pub fn differs_in_records(&self) -> bool {
        self.differences.iter().any(|difference| matches!(difference.symptom, Symptom::Records { .. }))
    }

    pub fn healthy(&self) -> Vec<&Instance> {
        let all = self.instances.iter().zip(&self.states);
        all.filter(|(_, state)| **state != Status::Critical).map(|(instance, _)| instance).collect()
    }

    pub fn compare_in_part(&mut self, mut keyway: Outcome, is_consul_partial: bool, is_keyway_partial: bool) {
        let (mut consul, healthy) = (self.outcome.clone(), self.healthy());
        if is_consul_partial && !consul.answers.is_empty() {
            partial::fill(&mut consul, &keyway, |record| self.instances.is_empty() || is_given_by(&healthy, record));
        }
        if is_keyway_partial {
            partial::fill(&mut keyway, &consul, |record| is_given_by(&healthy, record));
        }
        partial::keep_shared_additional(&mut consul, &mut keyway);
        self.differences = difference::between(&consul, &keyway);
    }

    pub fn clue(&self, question: &Question, difference: &Difference, pair: &Pair<'_>) -> Clue {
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
            Some(None) if pair.api.is_some() && difference.keyway.is_empty() && question.form != Form::Reverse => {
                Clue::Unlisted
            }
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

fn instance(view: &InstanceView, translates: bool, pair: &Pair<'_>) -> Instance {
    let (node, service) = (&view.entry.node, &view.entry.service);
    let datacenter = node.datacenter.to_ascii_lowercase();
    let is_translated = translates && datacenter != pair.listing.local;
    let host = format!("{}.", service.address.trim_end_matches('.')).to_ascii_lowercase();
    let own_name = format!("{}.service.", service.service.to_ascii_lowercase());
    let inner = pair.domains.holding(&host).and_then(|domain| host.strip_suffix(domain));
    let is_self_named = inner.is_some_and(|inner| {
        inner == format!("{own_name}{datacenter}.") || inner == own_name && datacenter == pair.listing.local
    });
    let wan_port = service.tagged_addresses.get("wan").map(|wan| wan.port).filter(|port| is_translated && *port != 0);
    let of_service = service.tagged_addresses.iter().map(|(tag, one)| (tag.clone(), one.address.clone()));
    let of_node = node.tagged_addresses.iter().map(|(tag, address)| (tag.to_string(), address.to_string()));
    Instance {
        is_self_named,
        node: node.node.clone(),
        datacenter,
        is_translated,
        addresses: Addresses { plain: service.address.clone(), tagged: of_service.collect() },
        node_addresses: Addresses { plain: node.address.clone(), tagged: of_node.collect() },
        port: wan_port.unwrap_or(service.port),
    }
}
