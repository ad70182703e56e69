//! Names under our own domains: each is a key, and this renders its lookup's outcome.

use super::{Answering, End, Owner, Upstream};
use crate::dns::encode::{Records, Section, WireName};
use crate::dns::wire::{Code, ExtendedError, Type, flag, seconds};
use crate::key::{Domain, Key, Labels, NameForm};
use crate::lookup::{Asker, Found, FoundNode, Gap, Hit, is_parent};

impl<'a> Answering<'a, '_> {
    pub(super) fn key(&mut self, owner: Owner<'_>, domain: &Domain, labels: Labels<'_>) -> End<'a> {
        if let Some(end) = self.zone_itself(owner, domain, labels) {
            return end;
        }
        let Some((key, form)) = Key::from_labels(labels) else {
            return self.no_such_name(owner, domain);
        };
        let view = self.inputs.view;
        match view.lookup(&key, Asker::default()) {
            Ok(Hit::Instances(found)) if !found.is_empty() => self.instances(owner, domain, &found, form),
            Ok(Hit::Instances(Found { certainty, .. })) | Err(Gap::Unknown(_, certainty)) => {
                self.reply.note_stale(certainty.is_stale());
                if is_parent(view, &key) { self.no_data(owner, domain) } else { self.no_such_name(owner, domain) }
            }
            Ok(Hit::Node(found)) => self.node(owner, domain, &found),
            Ok(Hit::Addr(addresses)) => self.fixed_addresses(owner, domain, addresses, self.node_ttl()),
            Ok(Hit::Folder(_)) => self.no_data(owner, domain),
            Err(gap) => self.gap(owner, domain, gap),
        }
    }

    fn instances(&mut self, owner: Owner<'_>, domain: &Domain, found: &Found<'_>, form: NameForm) -> End<'a> {
        self.reply.note_stale(found.certainty.is_stale());
        let (records, ttl) = (Records::of_selection(found.selection()), seconds(found.policy().ttl));
        match form {
            NameForm::SrvOnly if self.asked().covers(Type::SRV) => self.srv(owner, domain, records, ttl),
            NameForm::SrvOnly => self.no_data(owner, domain),
            NameForm::Plain if self.asked() == Type::SRV => self.srv(owner, domain, records, ttl),
            NameForm::Plain => self.addresses(owner, domain, records, found.policy(), ttl),
        }
    }

    fn node(&mut self, owner: Owner<'_>, domain: &Domain, found: &FoundNode<'_>) -> End<'a> {
        let settings = &self.inputs.config.settings;
        let (ttl, asked) = (seconds(settings.node_ttl), self.asked());
        self.reply.note_stale(found.certainty.is_stale());
        if let Some(host) = found.host.and_then(WireName::host) {
            return self.alias(owner, host.wire(), ttl);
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

    pub(super) fn relay(&mut self, owner: Owner<'_>) -> End<'a> {
        self.ask_upstream(Upstream::ConsulDns, owner).unwrap_or_else(|| {
            self.reply.set_flag(flag::AUTHORITATIVE, true);
            let remedy = &"only Consul's own DNS can answer this form of name; set [dns] consul_dns to its address";
            End::Failed(Code::SERV_FAIL, ExtendedError::NotSupported, remedy)
        })
    }
}
