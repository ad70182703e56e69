//! The zones whose names are not keys: `cluster.local`, the external domain, and reverse names.

use std::net::IpAddr;

use super::{Answering, End, Owner};
use crate::dns::encode::{Records, Section, WireName};
use crate::dns::wire::{Code, Type, flag, seconds};
use crate::key::{Domain, Labels};
use crate::lookup::{Named, Outcome, Pointer};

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
        self.zone_itself(owner, domain, labels)
            .unwrap_or_else(|| self.named(owner, domain, named, CLUSTER_TTL, CLUSTER_TTL))
    }

    pub(super) fn external(&mut self, owner: Owner<'_>, domain: &Domain, labels: Labels<'_>) -> End<'a> {
        let named = self.inputs.view.external(labels);
        self.zone_itself(owner, domain, labels).unwrap_or_else(|| self.named(owner, domain, named, 0, self.node_ttl()))
    }

    /// `service_ttl` applies unless the policy sets one, and `address_ttl` to a name that spells its address.
    fn named(
        &mut self,
        owner: Owner<'_>,
        domain: &Domain,
        named: Outcome<'a, Named<'a>>,
        service_ttl: u32,
        address_ttl: u32,
    ) -> End<'a> {
        match named {
            Ok(Named::Locations { locations, service, certainty }) => {
                let policy = &service.policy;
                self.reply.note_stale(certainty.is_stale());
                let records = Records::of_locations(locations);
                let ttl = if policy.has_ttl { seconds(policy.ttl) } else { service_ttl };
                let end = if self.asked() == Type::SRV && !records.is_cname() {
                    self.srv(owner, domain, records, ttl)
                } else {
                    self.addresses(owner, domain, records, policy, ttl)
                };
                self.count_use(std::iter::once(service), &end);
                end
            }
            Ok(Named::Addr(addresses)) => self.fixed_addresses(owner, domain, addresses, address_ttl),
            Ok(Named::Parent) => self.no_data(owner, domain),
            Err(gap) => self.gap(owner, domain, gap),
        }
    }

    /// For a name in none of our zones. `None` if it is certainly not ours, and so may be forwarded.
    pub(super) fn beyond_zones(&mut self, owner: Owner<'_>, labels: Labels<'_>) -> Option<End<'a>> {
        let view = self.inputs.view;
        if let Some(ip) = labels.reverse_address() {
            return self.reverse(owner, ip);
        }
        labels.strip(view.snapshot.rules.cluster_domain.as_ref()?)?;
        view.confirm_no_cluster().err().map(End::CannotTell)
    }

    /// The name of each address in the catalog is a zone of its own, since the addresses around it
    /// belong to others.
    fn reverse(&mut self, owner: Owner<'_>, ip: IpAddr) -> Option<End<'a>> {
        let view = self.inputs.view;
        let (pointers, certainty) = match view.pointers(ip) {
            Ok(found) => found,
            Err(doubt) => return Some(End::CannotTell(doubt)),
        };
        let rules = &view.snapshot.rules;
        let cluster_ttl =
            Some(rules.default_policy()).filter(|policy| policy.has_ttl).map(|policy| seconds(policy.ttl));
        let mut names = pointers.iter().filter_map(|pointer| match pointer {
            Pointer::Key(name) => Some((WireName::in_zone(name)?, rules.domains.first()?, 0)),
            Pointer::Cluster(name) => {
                Some((WireName::in_zone(name)?, rules.cluster_domain.as_ref()?, cluster_ttl.unwrap_or(CLUSTER_TTL)))
            }
        });
        let first = names.next()?;
        self.reply.note_stale(certainty.is_stale());
        if self.asked().covers(Type::PTR) {
            self.reply.set_flag(flag::AUTHORITATIVE, true);
            for (name, domain, ttl) in [first].into_iter().chain(names) {
                self.reply.record(Section::Answer, &[&owner.pointer()], Type::PTR, ttl, &[name.wire(), domain.wire()]);
            }
        } else {
            let section = if self.asked() == Type::SOA { Section::Answer } else { Section::Authority };
            self.soa(section, owner.pointer(), first.1.wire());
        }
        Some(End::Code(Code::NO_ERROR))
    }
}
