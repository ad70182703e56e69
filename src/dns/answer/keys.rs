//! Names under our own domains: each is a key, and this renders its lookup's outcome.

use super::{Answering, End, Owner, Pending, Upstream};
use crate::dns::encode::Section;
use crate::dns::wire::{Code, ExtendedError, Type, flag, seconds};
use crate::key::{Domain, Key, Labels, NameForm, is_host_name, wire_labels};
use crate::lookup::{Filter, FoundNode, Outcome, is_parent};

impl<'a> Answering<'a, '_> {
    pub(super) fn key(&mut self, owner: Owner<'_>, domain: &Domain, labels: Labels<'_>) -> End<'a> {
        if let Some(end) = self.zone_itself(owner, domain, labels) {
            return end;
        }
        let Some((key, form)) = Key::from_labels(labels) else {
            return self.no_such_name(owner, domain);
        };
        let view = self.inputs.view;
        let outcome = view.lookup(&key, Filter::default());
        self.reply.note_stale(match &outcome {
            Outcome::Found(found) | Outcome::Empty(found) => found.stale,
            Outcome::Node(found) => found.stale,
            Outcome::Unknown(_) => !view.snapshot.stale.is_empty(),
            _ => false,
        });
        match outcome {
            Outcome::Found(_) if form == NameForm::SrvOnly && !self.asked().covers(Type::SRV) => {
                self.no_data(owner, domain)
            }
            Outcome::Found(found) if form == NameForm::SrvOnly || self.asked() == Type::SRV => {
                self.srv(owner, domain, found.records(), seconds(found.policy().ttl))
            }
            Outcome::Found(found) => {
                self.addresses(owner, domain, found.records(), found.policy(), seconds(found.policy().ttl))
            }
            Outcome::Node(found) => self.node(owner, domain, &found),
            Outcome::Addr(addresses) => self.fixed_addresses(owner, domain, addresses),
            Outcome::Folder(_) => self.no_data(owner, domain),
            Outcome::Empty(_) | Outcome::Unknown(_) if is_parent(view, &key) => self.no_data(owner, domain),
            Outcome::Empty(_) | Outcome::Unknown(_) => self.no_such_name(owner, domain),
            Outcome::CannotTell(doubt) => End::CannotTell(doubt),
            Outcome::NeedsFetch(demands) => End::Wait(Pending::Fetch(demands)),
            Outcome::NeedsRelay => self.relay(owner),
        }
    }

    fn node(&mut self, owner: Owner<'_>, domain: &Domain, found: &FoundNode<'_>) -> End<'a> {
        let settings = &self.inputs.config.settings;
        let (ttl, asked) = (seconds(settings.node_ttl), self.asked());
        if let Some(host) = found.host.map(|host| host.trim_end_matches('.')).filter(|host| is_host_name(host)) {
            let target: smallvec::SmallVec<[u8; 256]> = wire_labels(host).chain([0]).collect();
            return self.alias(owner, &target, ttl);
        }
        let before = self.reply.len();
        self.reply.addresses(Section::Answer, &[&owner.pointer()], found.addresses, asked, ttl);
        if asked.covers(Type::TXT) {
            self.reply.node_meta(Section::Answer, &[&owner.pointer()], &found.node.meta, ttl);
        } else if settings.node_meta_txt && self.reply.len() > before && owner.aliases_followed == 0 {
            self.reply.node_meta(Section::Additional, &[&owner.pointer()], &found.node.meta, ttl);
        }
        self.written_since(before, owner, domain)
    }

    fn relay(&mut self, owner: Owner<'_>) -> End<'a> {
        self.ask_upstream(Upstream::ConsulDns, owner).unwrap_or_else(|| {
            self.reply.set_flag(flag::AUTHORITATIVE, true);
            let remedy = &"only Consul's own DNS can answer this form of name; set [dns] consul_dns to its address";
            End::Failed(Code::SERV_FAIL, ExtendedError::NotSupported, remedy)
        })
    }
}
