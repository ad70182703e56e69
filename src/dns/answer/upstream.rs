//! Names that another server answers: forwarded ones, and those relayed to Consul's own DNS.

use std::sync::Arc;

use hickory_proto::serialize::binary::{BinEncodable, BinEncoder, NameEncoding};

use super::{Answering, End, Owner, Pending};
use crate::dns::config::Config;
use crate::dns::wire::{Code, ExtendedError, Type, flag};
use crate::forward::{Answer, Error, Forwarder, Question};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Upstream {
    Resolver,
    ConsulDns,
}

/// A question that outlives the packet it came in.
pub struct UpstreamQuestion {
    upstream: Upstream,
    name: Vec<u8>,
    rest: Question<'static>,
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
    pub async fn ask(&self, config: &Config) -> Result<Arc<Answer>, Error> {
        self.upstream.forwarder(config).resolve(Question { name: &self.name, ..self.rest }).await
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
        if !forwarder.covers(name) {
            return None;
        }

        let is_direct = owner.aliases_followed == 0;
        let dnssec_ok = self.query.edns.is_some_and(|edns| edns.dnssec_ok);
        let rest = Question {
            name: &[],
            // Many resolvers refuse ANY, and whoever asks it of a service wants addresses.
            record_type: if self.asked() == Type::ANY && !is_direct { Type::A.0 } else { self.asked().0 },
            dnssec_ok: dnssec_ok && is_direct,
            checking_disabled: self.query.has_flag(flag::CHECKING_DISABLED),
        };
        let answer = match self.inputs.upstream {
            Some(Ok(answer)) => Arc::clone(answer),
            Some(Err(error)) => return Some(End::Failed(Code::SERV_FAIL, ExtendedError::NoReachableAuthority, error)),
            None => match forwarder.cached(Question { name, ..rest }) {
                Some(answer) => answer,
                None => {
                    let question = UpstreamQuestion { upstream, name: name.to_vec(), rest };
                    return Some(End::Wait(Pending::Upstream(Box::new(question))));
                }
            },
        };
        if !is_direct {
            self.append_target(&answer);
            return Some(End::Code(Code::NO_ERROR));
        }
        // nginx drops a reply with AD, so only those who ask for it get it (RFC 6840, 5.8).
        let wants_authentic = dnssec_ok || self.query.has_flag(flag::AUTHENTIC_DATA);
        self.reply.set_flag(flag::AUTHENTIC_DATA, wants_authentic && answer.is_authentic());
        self.reply.set_flag(flag::AUTHORITATIVE, upstream == Upstream::ConsulDns);
        self.reply.relay(&answer);
        Some(End::Code(Code(answer.code())))
    }

    fn append_target(&mut self, answer: &Answer) {
        self.reply.note_stale(answer.is_stale());
        for record in answer.answers() {
            let mut bytes = Vec::new();
            let mut encoder = BinEncoder::new(&mut bytes);
            encoder.set_name_encoding(NameEncoding::Uncompressed);
            if record.emit(&mut encoder).is_ok() && !self.reply.is_cut() {
                self.reply.encoded_answer(&bytes);
            }
        }
    }
}
