//! From a query to its reply, without waiting, locking or allocating. This file picks the zone.

mod keys;
mod other_zones;
mod records;
mod reserved;
mod upstream;

use std::sync::Arc;

use fastrand::Rng;
use foldhash::HashSet;

pub use upstream::{Destination, Forwarded, Upstream, UpstreamQuestion};

use super::client::{Client, Face, Transport};
use super::config::Config;
use super::encode::{Reply, Summary, Truncation};
use super::query::Query;
use super::wire::{Code, ExtendedError, HEADER_LEN, MIN_UDP_SIZE, Type, flag, pointer};
use crate::catalog::Demand;
use crate::forward;
use crate::key::{Domain, Labels, NameBuffer};
use crate::lookup::{Doubt, Judged, View};
use crate::moment::Moment;
use crate::usage::{self, Ask, Usage};

/// The external listener's cap, which avoids fragments and limits amplification.
const EXTERNAL_UDP_SIZE: u16 = 1232;
/// What IPv4 can carry.
const LARGEST_DATAGRAM: u16 = 65_507;

/// Everything that an answer depends on, apart from the query.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub config: &'a Config,
    pub view: View<'a>,
    /// What upstreams said, once it has been waited for. A chain of CNAMEs can need several questions.
    pub forwarded: &'a [Forwarded],
    pub usage: &'a Usage,
    pub now: Moment,
}

/// Working memory that is reused from one query to the next.
#[derive(Default)]
pub struct Scratch {
    name: NameBuffer,
    pub rng: Rng,
    seen: HashSet<u64>,
}

pub enum Step<'a> {
    /// The reply is written. With NXDOMAIN from one of our zones, the name that was missed.
    Done(Summary, Option<&'a str>),
    Wait(Pending),
}

pub enum Pending {
    Fetch(Vec<Demand>),
    Upstream(Box<UpstreamQuestion>),
}

/// How writing the records ended.
enum End<'a> {
    Code(Code),
    /// With the extended error that an upstream added to its answer.
    Explained(Code, Arc<forward::Explanation>),
    /// No such name in one of our zones.
    Missed,
    CannotTell(Doubt<'a>),
    Failed(Code, ExtendedError, &'a dyn std::fmt::Display),
    Wait(Pending),
}

/// A zone of the internal face.
#[derive(Clone, Copy)]
enum OwnZone {
    Keys,
    Cluster,
}

/// A name that is being answered: the question's, or the target of a CNAME.
#[derive(Clone, Copy)]
struct Owner<'a> {
    wire: &'a [u8],
    /// Where the reply holds it, uncompressed.
    at: usize,
    cnames_followed: u8,
    /// For an alias, which is a zone of its own: the length of that zone's name on the wire.
    alias_zone: Option<usize>,
}

pub struct Answering<'a, 'r> {
    inputs: Inputs<'a>,
    client: &'r Client,
    query: &'r Query<'r>,
    reply: Reply<'r>,
    rng: &'r mut Rng,
    seen: &'r mut HashSet<u64>,
}

impl<'a, 'r> Answering<'a, 'r> {
    /// Writes the reply into `bytes`, or says what must be waited for first.
    pub fn answer<'s: 'r>(
        inputs: Inputs<'a>,
        client: &'r Client,
        query: &'r Query<'r>,
        scratch: &'s mut Scratch,
        bytes: &'r mut Vec<u8>,
    ) -> Step<'s> {
        let Scratch { name, rng, seen } = scratch;
        let reply = empty_reply(inputs.config, client, query, bytes);
        if client.face == Face::Internal && !inputs.config.settings.allow.allows(client.ip) {
            let cause = &"this client is not in [dns] allow";
            return Step::Done(reply.fail(Code::REFUSED, ExtendedError::Prohibited, cause), None);
        }
        let (None, Some(labels)) = (query.rejection, name.load(query.name)) else {
            return Step::Done(reply.finish(query.rejection.unwrap_or(Code::FORM_ERR)), None);
        };

        let mut answering = Answering { inputs, client, query, reply, rng, seen };
        let end =
            answering.name(Owner { wire: query.name, at: HEADER_LEN, cnames_followed: 0, alias_zone: None }, labels);
        let reply = answering.reply;
        let summary = match end {
            End::Code(code) => reply.finish(code),
            End::Explained(code, explanation) => reply.finish_explained(code, &explanation),
            End::Missed => {
                return Step::Done(reply.finish(Code::NX_DOMAIN), query.is_counted().then(|| labels.as_str()));
            }
            // The cause names sources and their addresses.
            End::CannotTell(_) if client.face == Face::External => {
                reply.fail(Code::SERV_FAIL, ExtendedError::NotReady, &"")
            }
            End::CannotTell(doubt @ Doubt::Sources(_)) => reply.fail(Code::SERV_FAIL, ExtendedError::NotReady, &doubt),
            End::CannotTell(doubt) => reply.fail(Code::SERV_FAIL, ExtendedError::NoReachableAuthority, &doubt),
            End::Failed(code, error, cause) => reply.fail(code, error, cause),
            End::Wait(pending) => return Step::Wait(pending),
        };
        Step::Done(summary, None)
    }

    fn name(&mut self, owner: Owner<'_>, labels: Labels<'_>) -> End<'a> {
        if self.client.face == Face::External {
            let domain = self.inputs.view.snapshot.rules.external_domain.as_ref();
            return match domain.and_then(|domain| Some((domain, labels.strip(domain)?))) {
                Some((domain, inner)) => self.external(owner, domain, inner),
                None => self.outside(owner),
            };
        }
        if let Some(stem) = self.inputs.view.snapshot.rules.aliases.stem_for(labels) {
            return self.alias(owner, labels, stem);
        }
        match self.own_zone(owner.wire, labels) {
            Some((OwnZone::Keys, domain, inner)) => self.key(owner, domain, inner),
            Some((OwnZone::Cluster, domain, inner)) => self.cluster(owner, domain, inner),
            None => {
                self.beyond_zones(owner, labels).or_else(|| self.reserved(owner)).unwrap_or_else(|| self.forward(owner))
            }
        }
    }

    /// The zone of ours that holds a name, its domain, and the labels in front of that. Where one zone
    /// lies inside another, the inner one wins, even if it is a forwarded one.
    #[inline]
    fn own_zone<'l>(&self, wire: &[u8], labels: Labels<'l>) -> Option<(OwnZone, &'a Domain, Labels<'l>)> {
        let snapshot = self.inputs.view.snapshot;
        let rules = &*snapshot.rules;
        let within = |domain: &'a Domain| Some((domain, labels.strip(domain)?));
        let cluster = rules.cluster_domain.as_ref().filter(|_| snapshot.has_cluster).and_then(within);
        let keyed = rules.domains.iter().filter_map(within).min_by_key(|(_, inner)| inner.len());
        let (zone, (domain, inner)) = match (keyed, cluster) {
            (Some(keyed), Some(cluster)) if cluster.1.len() < keyed.1.len() => (OwnZone::Cluster, cluster),
            (Some(keyed), _) => (OwnZone::Keys, keyed),
            (None, cluster) => (OwnZone::Cluster, cluster?),
        };
        let is_forwarded = self.inputs.config.upstreams.resolver.has_zone_inside(domain.wire(), wire);
        (!is_forwarded).then_some((zone, domain, inner))
    }

    /// Ends at a name that is neither ours nor forwarded.
    fn outside(&self, owner: Owner<'_>) -> End<'a> {
        match (owner.cnames_followed, self.client.face) {
            (1.., _) => End::Code(Code::NO_ERROR),
            (0, Face::External) => End::Failed(Code::REFUSED, ExtendedError::NotAuthoritative, &""),
            (0, Face::Internal) => {
                End::Failed(Code::REFUSED, ExtendedError::NotAuthoritative, &"no upstream is set for this name")
            }
        }
    }

    /// A query that must wait is answered again, and counts then.
    fn count_use<'j>(&self, services: impl Iterator<Item = &'j Judged>, end: &End<'_>) {
        if self.query.is_counted() && !matches!(end, End::Wait(_)) {
            let Inputs { usage, view, now, .. } = self.inputs;
            let ask = Ask { face: usage::Face::Dns, client: Some(self.client.ip), at: now };
            services.for_each(|service| usage.count(view.snapshot, service, ask));
        }
    }

    fn asked(&self) -> Type {
        self.query.record_type
    }
}

/// A reply with no records yet, and with the limits of this client's transport.
pub fn empty_reply<'r>(config: &Config, client: &Client, query: &Query<'r>, bytes: &'r mut Vec<u8>) -> Reply<'r> {
    let own_size = match client.face {
        Face::Internal => config.settings.max_udp_size.min(LARGEST_DATAGRAM),
        Face::External => config.settings.max_udp_size.min(EXTERNAL_UDP_SIZE),
    };
    let limit = match client.transport {
        Transport::Udp => query.edns.map_or(MIN_UDP_SIZE, |edns| edns.size.min(own_size)),
        Transport::Tcp | Transport::Tls => u16::MAX,
        // hickory encodes these again, and stops compressing owner names after the first 120.
        Transport::Https => (usize::from(u16::MAX) * 15 / (15 + query.name.len())) as u16,
    };
    let truncation = match client.transport {
        Transport::Udp if config.settings.truncate => Truncation::Always,
        Transport::Udp => Truncation::WhenEmpty,
        Transport::Tcp | Transport::Tls | Transport::Https => Truncation::Never,
    };
    let mut reply = Reply::new(bytes, query, limit.max(MIN_UDP_SIZE), own_size, truncation);
    reply.set_flag(flag::RECURSION_AVAILABLE, client.face == Face::Internal && config.is_forwarding);
    reply
}

impl Owner<'_> {
    fn pointer(self) -> [u8; 2] {
        pointer(self.at)
    }

    /// Points at the end of the name, which must be an alias or lie in `domain`.
    fn apex(self, domain: &Domain) -> [u8; 2] {
        pointer(self.at + self.wire.len() - self.alias_zone.unwrap_or(domain.wire().len()))
    }
}
