//! Asks both servers one question, and decides whether the replies are the same, differ as documented, or differ.

use hickory_proto::op::ResponseCode::ServFail;
use hickory_proto::rr::RecordType::{A, AAAA, ANY, SRV};

use super::api::Api;
use super::difference::{self, Code, Difference, Symptom};
use super::domains::Domains;
use super::exchange::{Reply, Resolver, Server, Side};
use super::expectation::Expectation;
use super::form::form_of;
use super::listing::Listing;
use super::parity::{Packet, Question, Record, Setup};
use super::partial::{self, is_given_by};

/// With fewer SRV records than this, Consul's reply over TCP cannot have run out of room.
const MANY_RECORDS: usize = 32;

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

impl Probe {
    pub fn of(question: Question) -> Self {
        Self { question, is_a_guess: false }
    }
}

impl Pair<'_> {
    pub fn comparable(&self, question: &Question, reply: Reply) -> Reply {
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
        let mut expected = Expectation::new(self.pair, &mut self.consul, question, consul, keyway)?;
        if expected.differences.is_empty() {
            return Ok(Verdict::Documented(expected.rules));
        }

        let is_consul_full = consul.is_full || expected.is_from_full_reply;
        if !is_consul_full && !keyway.is_full && self.are_addresses_limited(question, &expected, keyway)? {
            let counts = [&expected.outcome, &keyway.outcome].map(|outcome| outcome.answers.len());
            expected.compare_in_part(keyway.outcome.clone(), true, true);
            if counts[0] != counts[1] {
                let stricter = if counts[0] < counts[1] { Side::Consul } else { Side::Keyway };
                let symptom = Symptom::Limit { stricter, count: counts[0].min(counts[1]) };
                expected.differences.push(Difference::without_records(symptom));
            }
        } else {
            let is_consul_partial = is_consul_full || self.is_consul_choosing(question, consul, &expected)?;
            if is_consul_partial || keyway.is_full {
                expected.compare_in_part(keyway.outcome.clone(), is_consul_partial, keyway.is_full);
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
        let again = self.pair.comparable(question, self.consul.ask(question)?).outcome.answers;
        Ok(!again.is_empty() && again != consul.outcome.answers)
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
        let is_healthy_address = |record: &Record| matches!(record.kind, A | AAAA) && is_given_by(&healthy, record);
        if !expected.outcome.answers.iter().chain(&keyway.outcome.answers).all(is_healthy_address) {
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
