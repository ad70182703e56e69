//! Names under our own domains, and aliases: each is a key, and this renders its lookup's outcome.

use super::{Answering, End, Owner, Upstream};
use crate::dns::encode::{Records, Section, WireName};
use crate::dns::wire::{Code, ExtendedError, Type, flag, seconds};
use crate::key::{Domain, Key, Labels, NameForm};
use crate::lookup::{Asker, Certainty, Found, FoundNode, Gap, Hit, Whereabouts, is_parent};

impl<'a> Answering<'a, '_> {
    pub(super) fn key(&mut self, owner: Owner<'_>, domain: &Domain, labels: Labels<'_>) -> End<'a> {
        if let Some(end) = self.zone_itself(owner, domain, labels) {
            return end;
        }
        let Some((key, form)) = Key::from_labels(labels) else {
            return self.no_such_name(owner, domain);
        };
        self.look_up(owner, domain, &key, form)
    }

    /// `stem` is the alias's name, less any `*`. SRV targets are in the primary domain.
    pub(super) fn alias(&mut self, owner: Owner<'_>, labels: Labels<'_>, stem: &str) -> End<'a> {
        let Some(domain) = self.inputs.view.snapshot.rules.domains.first() else { return self.outside(owner) };
        // A label may hold a dot, and then the stem does not start where a label does.
        let mut starts = std::iter::successors(Some(0), |at| Some(at + 1 + usize::from(*owner.wire.get(*at)?)));
        let zone = stem.len() + 2;
        let zone = if starts.any(|at| at + zone == owner.wire.len()) { zone } else { owner.wire.len() };
        self.look_up(Owner { alias_zone: Some(zone), ..owner }, domain, &Key::alias(labels.as_str()), NameForm::Plain)
    }

    fn look_up(&mut self, owner: Owner<'_>, domain: &Domain, key: &Key<'_>, form: NameForm) -> End<'a> {
        let view = self.inputs.view;
        let subnet = self.query.edns.and_then(|edns| edns.client_subnet());
        let client = subnet.map_or_else(|| Whereabouts::at(self.client.ip), Whereabouts::In);
        match view.lookup(key, Asker { client, ..Asker::default() }) {
            Ok(Hit::Instances(found)) => {
                found.consulted().for_each(crate::usage::prefetch);
                let end = match found.is_empty() {
                    false => self.instances(owner, domain, &found, form),
                    true => self.no_instances(owner, domain, key, found.certainty),
                };
                self.count_use(found.consulted(), &end);
                end
            }
            Err(Gap::Unknown(_, certainty)) => self.no_instances(owner, domain, key, certainty),
            Ok(Hit::Node(found)) => self.node(owner, domain, &found),
            Ok(Hit::Addr(addresses)) => self.fixed_addresses(owner, domain, addresses, self.node_ttl()),
            Ok(Hit::Folder(_)) => self.no_data(owner, domain),
            Err(Gap::CannotTell(doubt)) => {
                let end = End::CannotTell(doubt);
                self.count_use(view.used_by(key, &Err(doubt.into())).into_iter(), &end);
                end
            }
            Err(gap) => self.gap(owner, domain, gap),
        }
    }

    fn no_instances(&mut self, owner: Owner<'_>, domain: &Domain, key: &Key<'_>, certainty: Certainty) -> End<'a> {
        self.reply.note_stale(certainty.is_stale());
        if is_parent(self.inputs.view, key) { self.no_data(owner, domain) } else { self.no_such_name(owner, domain) }
    }

    fn instances(&mut self, owner: Owner<'_>, domain: &Domain, found: &Found<'_>, form: NameForm) -> End<'a> {
        self.reply.note_stale(found.certainty.is_stale());
        self.reply.note_tailored(found.depends_on_zone);
        let ttl = seconds(found.ttl());
        match form {
            NameForm::SrvOnly if !self.asked().covers(Type::SRV) => self.no_data(owner, domain),
            NameForm::Plain if self.asked() != Type::SRV => {
                let side = if found.is_split() { self.draw_side(found) } else { found };
                self.addresses(owner, domain, Records::of_selection(side.selection()), side.policy(), ttl)
            }
            _ => self.srv(owner, domain, Records::of_selection(found.selection()), ttl),
        }
    }

    /// Address records have no weights, so each query gets one side of a split. A side without the
    /// family that was asked for would make the name look empty.
    fn draw_side<'f, 's>(&mut self, split: &'f Found<'s>) -> &'f Found<'s> {
        let asked = self.asked();
        let sides = || split.sides().iter().filter(|side| Records::of_selection(side.found.selection()).answers(asked));
        let mut point = self.rng.u64(..sides().map(|side| u64::from(side.weight)).sum::<u64>().max(1));
        for side in sides() {
            match point.checked_sub(side.weight.into()) {
                Some(left) => point = left,
                None => return &side.found,
            }
        }
        split
    }

    fn node(&mut self, owner: Owner<'_>, domain: &Domain, found: &FoundNode<'_>) -> End<'a> {
        let settings = &self.inputs.config.settings;
        let (ttl, asked) = (seconds(settings.node_ttl), self.asked());
        self.reply.note_stale(found.certainty.is_stale());
        if let Some(host) = found.host.and_then(WireName::host) {
            return self.cname(owner, host.wire(), ttl);
        }
        let before = self.reply.len();
        self.reply.addresses(Section::Answer, &[&owner.pointer()], found.addresses, asked, ttl);
        if asked.covers(Type::TXT) {
            self.reply.node_meta(Section::Answer, &[&owner.pointer()], &found.node.meta, ttl);
        } else if settings.node_meta_txt && self.reply.len() > before && owner.cnames_followed == 0 {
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
