//! The deliberate differences. Each rule turns what Consul said into exactly what keyway must say,
//! and has a row in docs/consul-differences.md under the same name.

mod host_names;
mod names;
mod packets;
mod records;

use std::net::IpAddr;

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::RecordType;

use super::{Form, Instance, Outcome, Packet, Question, Record};

/// Gives the new expectation, or `None` if the rule does not concern this question.
type Rule = fn(&Case, &Outcome) -> Option<Outcome>;

/// Host-name addresses can point at each other in a loop.
const MAX_DEPTH: u8 = 6;

/// Applied in this order, each to the result of the one before.
pub const RULES: &[(&str, Rule)] = &[
    ("parent-names", names::parent_names),
    ("unknown-datacenter", names::unknown_datacenter),
    ("unknown-remote-query", names::unknown_remote_query),
    ("outside-the-zone", names::outside_the_zone),
    ("short-srv-form", names::short_srv_form),
    ("udp-label", names::udp_label),
    ("newer-spellings", names::newer_spellings),
    ("several-tags", names::several_tags),
    ("all-datacenters", names::all_datacenters),
    ("name-server", names::name_server),
    ("apex-records", names::apex_records),
    ("wrong-type", names::wrong_type),
    ("absent-for-any-type", names::absent_for_any_type),
    ("negative-replies", names::negative_replies),
    ("addr-owner", names::addr_owner),
    ("own-name-as-address", host_names::own_name_as_address),
    ("cname-beside-addresses", host_names::cname_beside_addresses),
    ("cname-for-every-type", host_names::cname_for_every_type),
    ("cname-following", host_names::cname_following),
    ("host-name-targets", host_names::host_name_targets),
    ("no-repeats", records::no_repeats),
    ("both-families", records::both_families),
    ("alt-domain-targets", records::alt_domain_targets),
    ("long-text", records::long_text),
    ("long-node-name", records::long_node_name),
    ("whole-udp-answers", packets::whole_udp_answers),
    ("edns", packets::edns),
    ("class-and-opcode", packets::class_and_opcode),
];

/// What holds for every question to a pair of servers.
pub struct Setup {
    /// Consul's `domain`, with the final dot.
    pub main_domain: String,
    /// Consul's `node_ttl`.
    pub node_ttl: u32,
    /// The address at which keyway is asked.
    pub keyway_ip: IpAddr,
}

/// Where the rules learn more than one reply says.
pub trait Witness {
    fn ask_consul(&self, question: &Question) -> Outcome;

    /// At least those that stand behind the name in question.
    fn instances(&self) -> &[Instance];
}

#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub question: &'a Question,
    pub setup: &'a Setup,
    pub witness: &'a dyn Witness,
    /// keyway's reply, for the rules under which it may choose among right answers, or Consul gives none.
    pub actual: &'a Outcome,
    /// How many questions led to this one: 0 for the one that was asked.
    pub depth: u8,
}

impl Case<'_> {
    /// What keyway must say, and the rules that made it differ from what Consul said.
    pub fn expected(&self, mut outcome: Outcome) -> (Outcome, Vec<&'static str>) {
        let mut applied = Vec::new();
        for (name, rule) in RULES {
            let changed = rule(self, &outcome).map(Outcome::sorted);
            if let Some(changed) = changed.filter(|changed| *changed != outcome) {
                outcome = changed;
                applied.push(*name);
            }
        }
        (outcome, applied)
    }

    /// What keyway must say to a related question.
    fn related(&self, question: Question) -> Outcome {
        let question = &Question { packet: Packet::Tcp, ..question };
        let consul = self.witness.ask_consul(question);
        if self.depth == MAX_DEPTH {
            return consul;
        }
        Case { question, depth: self.depth + 1, ..*self }.expected(consul).0
    }

    fn with_kind(&self, kind: RecordType) -> Outcome {
        self.related(Question { kind, ..self.question.clone() })
    }

    /// The answer for another name, given without its domain, as if it were for this one.
    fn with_name(&self, name: &str) -> Outcome {
        let name = format!("{name}.{}", self.question.domain);
        let mut outcome = self.related(Question { name: name.clone(), form: Form::Service, ..self.question.clone() });
        for record in outcome.answers.iter_mut().filter(|record| record.owner == name) {
            record.owner = self.question.name.clone();
        }
        outcome
    }

    fn is_host_name(&self, name: &str) -> bool {
        self.witness.instances().iter().any(|instance| instance.has_host_name(name))
    }

    fn negative(&self, code: ResponseCode) -> Outcome {
        Outcome { soa: Some(self.question.domain.clone()), ..Outcome::bare(code) }
    }
}
