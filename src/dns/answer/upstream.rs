//! Names that another server answers: forwarded ones, and those relayed to Consul's own DNS.

use std::sync::Arc;

use hickory_proto::serialize::binary::{BinEncodable, BinEncoder, NameEncoding};

use super::{Answering, End, Owner, Pending};
use crate::dns::config::Config;
use crate::dns::encode::Section;
use crate::dns::wire::{Code, ExtendedError, Type, flag};
use crate::forward::{Answer, Error, Forwarder, Question, RouteId};
use crate::key::NameBuffer;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Upstream {
    Resolver,
    ConsulDns,
}

/// The forwarder and the route that a question takes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Destination(Upstream, RouteId);

/// A question that outlives the packet it came in.
pub struct UpstreamQuestion {
    pub destination: Destination,
    name: Vec<u8>,
    rest: Question<'static>,
}

/// A question, and what came of it.
pub struct Forwarded {
    question: UpstreamQuestion,
    result: Result<Arc<Answer>, Error>,
}

impl Upstream {
    fn forwarder(self, config: &Config) -> &Arc<Forwarder> {
        match self {
            Self::Resolver => &config.upstreams.resolver,
            Self::ConsulDns => &config.upstreams.consul_dns,
        }
    }
}

impl UpstreamQuestion {
    pub async fn ask(self, config: &Config) -> Forwarded {
        let Destination(upstream, _) = self.destination;
        let result = upstream.forwarder(config).resolve(Question { name: &self.name, ..self.rest }).await;
        Forwarded { question: self, result }
    }
}

impl<'a> Answering<'a, '_> {
    pub(super) fn forward(&mut self, owner: Owner<'_>) -> End<'a> {
        self.ask_upstream(Upstream::Resolver, owner).unwrap_or_else(|| self.outside(owner))
    }

    /// `None` if no server is set for this name.
    pub(super) fn ask_upstream(&mut self, upstream: Upstream, owner: Owner<'_>) -> Option<End<'a>> {
        let mut buffer = [0; 255];
        let name = buffer.get_mut(..owner.wire.len())?;
        name.copy_from_slice(owner.wire);
        name.make_ascii_lowercase();
        let forwarder = upstream.forwarder(self.inputs.config);
        let destination = Destination(upstream, forwarder.route(name)?);

        let is_direct = owner.cnames_followed == 0;
        let dnssec_ok = self.query.edns.is_some_and(|edns| edns.dnssec_ok);
        let rest = Question {
            name: &[],
            // Many resolvers refuse ANY, and whoever asks it of a service wants addresses.
            record_type: if self.asked() == Type::ANY && !is_direct { Type::A.0 } else { self.asked().0 },
            dnssec_ok: dnssec_ok && is_direct,
            checking_disabled: self.query.has_flag(flag::CHECKING_DISABLED),
        };
        let waited_for = self.inputs.forwarded.iter().find(|earlier| earlier.question.name == *name);
        let answer = match waited_for.map(|forwarded| &forwarded.result) {
            Some(Ok(answer)) => Arc::clone(answer),
            Some(Err(error)) => return Some(failure(error)),
            None => match forwarder.cached(Question { name, ..rest }) {
                Some(answer) => answer,
                None => {
                    let question = UpstreamQuestion { destination, name: name.to_vec(), rest };
                    return Some(End::Wait(Pending::Upstream(Box::new(question))));
                }
            },
        };

        if upstream == Upstream::Resolver
            && let Some(end) = self.follow_into_own_zone(owner, &answer)
        {
            return Some(end);
        }
        if !is_direct {
            self.append_target(&answer, Type(rest.record_type));
            return Some(End::Code(Code::NO_ERROR));
        }
        // nginx drops a reply with AD, so only those who ask for it get it (RFC 6840, 5.8).
        let wants_authentic = dnssec_ok || self.query.has_flag(flag::AUTHENTIC_DATA);
        self.reply.set_flag(flag::AUTHENTIC_DATA, wants_authentic && answer.is_authentic());
        match upstream {
            Upstream::ConsulDns => self.reply.set_flag(flag::AUTHORITATIVE, true),
            // `truncate = false` is for instances, of which any few will do.
            Upstream::Resolver => self.reply.signal_any_truncation(),
        }
        self.reply.relay(&answer);
        Some(match answer.explanation() {
            Some(explanation) => End::Explained(Code(answer.code()), Arc::clone(explanation)),
            None => End::Code(Code(answer.code())),
        })
    }

    /// `None` unless the upstream's chain of CNAMEs reaches a name of ours. The upstream cannot know
    /// that name, so all that it said from there on is replaced.
    fn follow_into_own_zone(&mut self, mut owner: Owner<'_>, answer: &Answer) -> Option<End<'a>> {
        if self.asked() == Type::CNAME {
            return None;
        }
        let is_ours = |target: &[u8]| {
            NameBuffer::default().load(target).is_some_and(|labels| self.own_zone(target, labels).is_some())
        };
        let hops_outside = answer.aliases().position(|(target, _)| is_ours(target))?;
        let is_direct = owner.cnames_followed == 0;
        self.reply.note_stale(answer.is_stale());
        for (target, ttl) in answer.aliases().take(hops_outside) {
            if !self.reply.record(Section::Answer, &[&owner.pointer()], Type::CNAME, ttl, &[target]) {
                self.reply.signal_any_truncation();
                return Some(End::Code(Code::NO_ERROR));
            }
            owner.at = self.reply.len() - target.len();
        }
        let (target, ttl) = answer.aliases().nth(hops_outside)?;
        let end = self.cname(owner, target, ttl);
        if is_direct {
            // AA speaks of the name that was asked, which is not ours.
            self.reply.clear_flag(flag::AUTHORITATIVE);
        }
        Some(end)
    }

    /// Adds what the upstream has for the target of one of our CNAMEs.
    fn append_target(&mut self, answer: &Answer, asked: Type) {
        self.reply.note_stale(answer.is_stale());
        let mut has_asked_type = false;
        for record in answer.answers() {
            let mut bytes = Vec::new();
            let mut encoder = BinEncoder::new(&mut bytes);
            encoder.set_name_encoding(NameEncoding::Uncompressed);
            if record.emit(&mut encoder).is_ok() && !self.reply.is_cut() {
                self.reply.encoded_answer(&bytes);
                has_asked_type |= !self.reply.is_cut() && Type(record.record_type().into()) == asked;
            }
        }
        if !has_asked_type {
            self.reply.signal_any_truncation();
        }
    }
}

fn failure(error: &Error) -> End<'_> {
    match error.explanation() {
        Some(given) if given.text.is_empty() => {
            End::Failed(Code::SERV_FAIL, ExtendedError::PassedOn(given.code), error)
        }
        Some(given) => End::Failed(Code::SERV_FAIL, ExtendedError::PassedOn(given.code), &given.text),
        None => End::Failed(Code::SERV_FAIL, ExtendedError::NoReachableAuthority, error),
    }
}
