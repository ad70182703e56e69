//! The zones whose names are not keys: `cluster.local`, the external domain, and reverse names.

use super::{Answering, End, Owner};
use crate::dns::encode::Section;
use crate::dns::wire::{Code, Type, flag, seconds};
use crate::key::{Domain, Labels};
use crate::lookup::{Named, Pointer};

/// What pods are used to from CoreDNS; it applies unless the policy sets a TTL.
const CLUSTER_TTL: u32 = 5;
/// The version of the Kubernetes DNS specification, as a TXT string.
const CLUSTER_SCHEMA: &[u8] = b"\x051.1.0";
const CLUSTER_SCHEMA_TTL: u32 = 28800;

impl<'a> Answering<'a, '_> {
    pub(super) fn cluster(&mut self, owner: Owner<'_>, domain: &Domain, labels: Labels<'_>) -> End<'a> {
        if labels.as_str() == "dns-version" {
            let before = self.reply.len();
            if self.asked().covers(Type::TXT) {
                self.reply.record(
                    Section::Answer,
                    &[&owner.pointer()],
                    Type::TXT,
                    CLUSTER_SCHEMA_TTL,
                    &[CLUSTER_SCHEMA],
                );
            }
            return self.written_since(before, owner, domain);
        }
        let named = self.inputs.view.cluster(labels);
        self.zone_itself(owner, domain, labels).unwrap_or_else(|| self.named(owner, domain, named, CLUSTER_TTL))
    }

    pub(super) fn external(&mut self, owner: Owner<'_>, domain: &Domain, labels: Labels<'_>) -> End<'a> {
        let named = self.inputs.view.external(labels);
        self.zone_itself(owner, domain, labels).unwrap_or_else(|| self.named(owner, domain, named, 0))
    }

    fn named(&mut self, owner: Owner<'_>, domain: &Domain, named: Named<'a>, default_ttl: u32) -> End<'a> {
        match named {
            Named::Records { records, policy, stale } => {
                self.reply.note_stale(stale);
                let ttl = if policy.ttl.is_zero() { default_ttl } else { seconds(policy.ttl) };
                if self.asked() == Type::SRV && !records.is_alias() {
                    self.srv(owner, domain, records, ttl)
                } else {
                    self.addresses(owner, domain, records, policy, ttl)
                }
            }
            Named::Addr(addresses) => self.fixed_addresses(owner, domain, addresses),
            Named::Parent => self.no_data(owner, domain),
            Named::Unknown => self.no_such_name(owner, domain),
            Named::CannotTell(doubt) => End::CannotTell(doubt),
        }
    }

    /// `None` unless the name is that of an address in the catalog. Each such name is a zone of
    /// its own, since the addresses around it belong to others.
    pub(super) fn reverse(&mut self, owner: Owner<'_>, labels: Labels<'_>) -> Option<End<'a>> {
        let view = self.inputs.view;
        let rules = &view.snapshot.rules;
        let (target, domain, ttl) = match view.pointer(labels.reverse_address()?)? {
            Pointer::Key(target) => (target, rules.domains.first()?, 0),
            Pointer::Cluster(target) => (target, rules.cluster_domain.as_ref()?, CLUSTER_TTL),
        };
        self.reply.note_stale(!view.snapshot.stale.is_empty());
        if self.asked().covers(Type::PTR) {
            self.reply.set_flag(flag::AUTHORITATIVE, true);
            self.reply.record(Section::Answer, &[&owner.pointer()], Type::PTR, ttl, &[target.wire(), domain.wire()]);
        } else {
            let section = if self.asked() == Type::SOA { Section::Answer } else { Section::Authority };
            self.soa(section, owner.pointer(), domain.wire());
        }
        Some(End::Code(Code::NO_ERROR))
    }
}
