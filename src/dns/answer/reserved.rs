//! Names that a resolver must not send on: `localhost` and `invalid` (RFC 6761), and `onion` (RFC 7686).

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::{Answering, End, Owner};
use crate::dns::encode::Section;
use crate::dns::wire::{Code, flag, pointer};

const ROOT: &[u8] = b"\0";
const LOCALHOST: &[u8] = b"\x09localhost\0";
const NEVER_EXIST: [&[u8]; 2] = [b"\x07invalid\0", b"\x05onion\0"];
const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
const LOOPBACK_TTL: u32 = 3600;

impl<'a> Answering<'a, '_> {
    /// `None` unless the name is reserved, and would go to the general upstreams. A zone in the
    /// settings overrides this, as for a Tor proxy's DNS port.
    pub(super) fn reserved(&mut self, owner: Owner<'_>) -> Option<End<'a>> {
        let top_level = last_label(owner.wire);
        let zone = NEVER_EXIST.into_iter().chain([LOCALHOST]).find(|zone| zone.eq_ignore_ascii_case(top_level))?;
        let resolver = &self.inputs.config.upstreams.resolver;
        if !resolver.covers(owner.wire) || resolver.has_zone_inside(ROOT, owner.wire) {
            return None;
        }

        self.reply.set_flag(flag::AUTHORITATIVE, true);
        let (before, asked) = (self.reply.len(), self.asked());
        if zone == LOCALHOST {
            let addresses = LOOPBACK.into_iter().collect();
            self.reply.addresses(Section::Answer, &[&owner.pointer()], addresses, asked, LOOPBACK_TTL);
        }
        if self.reply.len() == before {
            let apex = pointer(owner.at + owner.wire.len() - zone.len());
            self.soa(Section::Authority, apex, &apex);
        }
        let exists = zone == LOCALHOST || self.reply.has_answers();
        Some(End::Code(if exists { Code::NO_ERROR } else { Code::NX_DOMAIN }))
    }
}

/// With its length and the root byte.
fn last_label(mut name: &[u8]) -> &[u8] {
    while let Some(parent) = name.first().and_then(|&length| name.get(1 + usize::from(length)..))
        && parent.len() > ROOT.len()
    {
        name = parent;
    }
    name
}
