//! The records of a name that was found, and the SOA of one that was not. Shared by all zones.

use super::{Answering, End, Owner, Pending};
use crate::dns::client::Face;
use crate::dns::encode::{Records, Section, SrvOptions};
use crate::dns::wire::{Code, ExtendedError, Type, flag, seconds};
use crate::key::{Addresses, Domain, Labels, NameBuffer};
use crate::lookup::{Gap, Policy, is_public};

const MAX_CNAMES: u8 = 4;
const NAME_SERVER: &[u8] = b"\x02ns";
const MAILBOX: &[u8] = b"\x0ahostmaster";

impl<'a> Answering<'a, '_> {
    pub(super) fn addresses(
        &mut self,
        owner: Owner<'_>,
        domain: &Domain,
        records: &Records,
        policy: &Policy,
        ttl: u32,
    ) -> End<'a> {
        if records.is_cname() {
            let position = if records.keeps_order { 0 } else { self.rng.usize(..records.best) };
            return self.cname(owner, records.srv[position].target.wire(), ttl);
        }
        let before = self.reply.len();
        let mut cap = if policy.max_addresses == 0 { usize::MAX } else { policy.max_addresses.into() };
        let is_shuffled = !records.keeps_order;
        if self.asked().covers(Type::A) {
            cap -= self.reply.family(owner.pointer(), &records.v4, ttl, cap, is_shuffled.then_some(self.rng));
        }
        if self.asked().covers(Type::AAAA) {
            self.reply.family(owner.pointer(), &records.v6, ttl, cap, is_shuffled.then_some(self.rng));
        }
        self.written_since(before, owner, domain)
    }

    pub(super) fn srv(&mut self, owner: Owner<'_>, domain: &Domain, records: &Records, ttl: u32) -> End<'a> {
        let before = self.reply.len();
        let options = SrvOptions {
            owner: owner.pointer(),
            domain: domain.wire(),
            ttl,
            client: self.client.ip,
            with_node_meta: self.inputs.config.settings.node_meta_txt,
        };
        self.reply.srv(records, &options, self.rng, self.seen);
        self.written_since(before, owner, domain)
    }

    pub(super) fn fixed_addresses(
        &mut self,
        owner: Owner<'_>,
        domain: &Domain,
        addresses: Addresses,
        ttl: u32,
    ) -> End<'a> {
        let before = self.reply.len();
        self.reply.addresses(Section::Answer, &[&owner.pointer()], addresses, self.asked(), ttl);
        self.written_since(before, owner, domain)
    }

    pub(super) fn node_ttl(&self) -> u32 {
        seconds(self.inputs.config.settings.node_ttl)
    }

    /// The reply to a lookup that gave nothing.
    pub(super) fn gap(&mut self, owner: Owner<'_>, domain: &Domain, gap: Gap<'a>) -> End<'a> {
        match gap {
            Gap::Unknown(_, certainty) => {
                self.reply.note_stale(certainty.is_stale());
                self.no_such_name(owner, domain)
            }
            Gap::CannotTell(doubt) => End::CannotTell(doubt),
            Gap::NeedsFetch(demands) => End::Wait(Pending::Fetch(demands)),
            Gap::NeedsRelay => self.relay(owner),
            Gap::NotListable => self.no_data(owner, domain),
        }
    }

    /// A CNAME, then whatever its target has of the type that was asked.
    pub(super) fn cname(&mut self, owner: Owner<'_>, target: &[u8], ttl: u32) -> End<'a> {
        self.reply.set_flag(flag::AUTHORITATIVE, true);
        if owner.cnames_followed == MAX_CNAMES {
            return End::Failed(
                Code::SERV_FAIL,
                ExtendedError::Other,
                &"host-name addresses point at each other in a loop",
            );
        }
        let is_written = self.reply.record(Section::Answer, &[&owner.pointer()], Type::CNAME, ttl, &[target]);
        match NameBuffer::default().load(target) {
            Some(labels) if is_written && self.asked() != Type::CNAME => {
                let at = self.reply.len() - target.len();
                self.name(
                    Owner { wire: target, at, cnames_followed: owner.cnames_followed + 1, alias_zone: None },
                    labels,
                )
            }
            _ => End::Code(Code::NO_ERROR),
        }
    }

    /// The apex, and the name server that its SOA and NS records name.
    pub(super) fn zone_itself(&mut self, owner: Owner<'_>, domain: &Domain, labels: Labels<'_>) -> Option<End<'a>> {
        if labels.len() > 1 {
            return None;
        }
        let config = self.inputs.config;
        let is_external = self.client.face == Face::External;
        let named_servers = if is_external { &config.external_name_servers[..] } else { &[] };
        let local = Some(self.client.local).filter(|ip| !ip.is_unspecified() && (!is_external || is_public(*ip)));
        let own_addresses: Addresses = local.into_iter().collect();
        if labels.len() == 1 {
            let is_server = labels.as_str() == "ns" && named_servers.is_empty();
            return is_server.then(|| self.fixed_addresses(owner, domain, own_addresses, self.node_ttl()));
        }

        let (before, asked, apex) = (self.reply.len(), self.asked(), owner.pointer());
        let ttl = seconds(config.settings.node_ttl);
        if asked.covers(Type::SOA) {
            self.soa(Section::Answer, apex, &apex);
        }
        if asked.covers(Type::NS) || asked == Type::SOA {
            let section = if asked == Type::SOA { Section::Authority } else { Section::Answer };
            for server in named_servers {
                self.reply.record(section, &[&apex], Type::NS, ttl, &[server.wire()]);
            }
            if named_servers.is_empty() {
                self.reply.record(section, &[&apex], Type::NS, ttl, &[NAME_SERVER, &apex]);
                self.reply.addresses(Section::Additional, &[NAME_SERVER, &apex], own_addresses, Type::ANY, ttl);
            }
        }
        Some(self.written_since(before, owner, domain))
    }

    /// NODATA, unless something was written after `before` or was too big to be.
    pub(super) fn written_since(&mut self, before: usize, owner: Owner<'_>, domain: &Domain) -> End<'a> {
        if self.reply.len() == before && !self.reply.is_cut() {
            return self.no_data(owner, domain);
        }
        self.reply.set_flag(flag::AUTHORITATIVE, true);
        End::Code(Code::NO_ERROR)
    }

    pub(super) fn no_data(&mut self, owner: Owner<'_>, domain: &Domain) -> End<'a> {
        let apex = owner.apex(domain);
        self.soa(Section::Authority, apex, &apex);
        End::Code(Code::NO_ERROR)
    }

    /// Behind a CNAME the code stays NOERROR, as in Consul.
    pub(super) fn no_such_name(&mut self, owner: Owner<'_>, domain: &Domain) -> End<'a> {
        let end = self.no_data(owner, domain);
        if self.reply.has_answers() { end } else { End::Missed }
    }

    /// `domain` is where the name server and the mailbox are.
    pub(super) fn soa(&mut self, section: Section, apex: [u8; 2], domain: &[u8]) {
        let config = self.inputs.config;
        let settings = &config.settings;
        let changed_at = (self.inputs.view.snapshot.index / 1_000_000) as u32;
        let ttl = seconds(settings.negative_ttl);
        let numbers =
            [changed_at, seconds(settings.soa.refresh), seconds(settings.soa.retry), seconds(settings.soa.expire), ttl];
        let numbers = numbers.map(u32::to_be_bytes);
        let server: [&[u8]; 2] = match config.external_name_servers.first() {
            Some(named) if self.client.face == Face::External => [named.wire(), &[]],
            _ => [NAME_SERVER, domain],
        };
        self.reply.set_flag(flag::AUTHORITATIVE, true);
        self.reply.record(
            section,
            &[&apex],
            Type::SOA,
            ttl,
            &[server[0], server[1], MAILBOX, domain, numbers.as_flattened()],
        );
    }
}
