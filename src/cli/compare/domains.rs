//! Which domains each server serves, as its DNS shows. All are in lower case, with the final dot.

use std::collections::BTreeMap;

use anyhow::bail;
use hickory_proto::op::ResponseCode::NoError;
use hickory_proto::rr::RecordType::{self, A, ANY, PTR, SOA};

use super::Warnings;
use super::exchange::{Server, Side, question};
use super::form::{is_in, looks_like_consuls, reverse_name};
use super::listing::Listing;
use super::parity::{Record, Setup};
use crate::http::Status;
use crate::key::Domain;

const USUAL_DOMAIN: &str = "consul.";
/// Either server answers this under any of its domains, whatever its catalog holds.
pub const WITNESS: &str = "7f000001.addr";
const ADDRESSES_TRIED: usize = 3;

pub struct Domains<'a> {
    consul: &'a Server,
    keyway: &'a Server,
    /// Consul's `domain`.
    main: String,
    /// Each candidate that has been tried, with the servers that have it.
    tried: BTreeMap<String, Vec<Side>>,
}

impl<'a> Domains<'a> {
    pub fn find(
        consul: &'a Server,
        keyway: &'a Server,
        status: Option<&Status>,
        listing: &Listing,
        warnings: &mut Warnings,
    ) -> anyhow::Result<Self> {
        let mut domains = Self { consul, keyway, main: String::new(), tried: BTreeMap::new() };
        let keyways = status.iter().flat_map(|status| &status.domains).map(String::as_str);
        let by_reverse = domains.named_by_reverse(listing)?;
        // The first that Consul has becomes the main one.
        for candidate in by_reverse.as_deref().into_iter().chain([USUAL_DOMAIN]).chain(keyways) {
            domains.consider(candidate)?;
        }
        let is_answered =
            |own: &String| domains.tried.get(&format!("{own}.")).is_some_and(|by| by.contains(&Side::Keyway));
        if let Some(own) = status.and_then(|status| status.domains.iter().find(|own| !is_answered(own))) {
            bail!(
                "keyway's DNS at {} gives no answer in its own domain {own}; check that this host is in [dns] allow, \
                 and that --dns and --http lead to the same keyway",
                keyway.address
            );
        }
        // Consul has no such name.
        if !domains.main.is_empty() && first(consul, &format!("ns.{}", domains.main), A)?.is_some() {
            warnings.add(format!("what answers at {} is a keyway, and not Consul", consul.address));
        }
        Ok(domains)
    }

    /// A reverse name leads to `<node>.node.<datacenter>.<domain>`, or the same for a service.
    fn named_by_reverse(&self, listing: &Listing) -> anyhow::Result<Option<String>> {
        for ip in listing.addresses.iter().take(ADDRESSES_TRIED) {
            let Some(record) = first(self.consul, &reverse_name(*ip), PTR)? else { continue };
            let target = record.target().to_ascii_lowercase();
            let after_keyword = target.split_once(".node.").or_else(|| target.split_once(".service."));
            if let Some((_, domain)) = after_keyword.and_then(|(_, rest)| rest.split_once('.')) {
                return Ok(Some(domain.to_owned()));
            }
        }
        Ok(None)
    }

    /// Finds out who serves it. Text that is no domain is ignored.
    pub fn consider(&mut self, candidate: &str) -> anyhow::Result<()> {
        let Ok(domain) = candidate.parse::<Domain>().map(|domain| format!("{domain}.")) else { return Ok(()) };
        if self.tried.contains_key(&domain) {
            return Ok(());
        }
        let mut sides = Vec::new();
        for (side, server) in [(Side::Consul, self.consul), (Side::Keyway, self.keyway)] {
            if first(server, &format!("{WITNESS}.{domain}"), A)?.is_some_and(|record| record.data == "127.0.0.1") {
                sides.push(side);
            }
        }
        if self.main.is_empty() && sides.contains(&Side::Consul) {
            // Under its alt_domain, an older Consul gives the SOA of its main one.
            let soa = first(self.consul, &domain, SOA)?;
            self.main = soa.map_or_else(|| domain.clone(), |soa| soa.owner.to_ascii_lowercase());
        }
        self.tried.insert(domain, sides);
        self.consider(&self.main.clone())
    }

    /// For a name from a file, which may be in a domain that keyway lacks. Only a name that Consul claims, by
    /// giving an SOA for it, leads to further questions, so that none is made up for somebody else's domain.
    pub fn consider_parents_of(&mut self, name: &str) -> anyhow::Result<()> {
        if self.holding(name).is_some() || !looks_like_consuls(name) || first(self.consul, name, SOA)?.is_none() {
            return Ok(());
        }
        for (dot, _) in name.rmatch_indices('.').skip(1) {
            let parent = &name[dot + 1..];
            if self.holding(name).is_none() && first(self.consul, parent, SOA)?.is_some() {
                self.consider(parent)?;
            }
        }
        Ok(())
    }

    /// Consul's, or else keyway's if Consul has shown none.
    pub fn main(&self) -> &str {
        if self.main.is_empty() { self.served().next().unwrap_or(USUAL_DOMAIN) } else { &self.main }
    }

    /// By at least one server.
    pub fn served(&self) -> impl Iterator<Item = &str> {
        self.tried.iter().filter(|(_, sides)| !sides.is_empty()).map(|(domain, _)| domain.as_str())
    }

    /// The innermost.
    pub fn holding(&self, name: &str) -> Option<&str> {
        self.served().filter(|domain| is_in(name, domain)).max_by_key(|domain| domain.len())
    }

    pub fn has_consuls(&self) -> bool {
        !self.main.is_empty()
    }

    /// The server that lacks a domain of the other's. If Consul has shown none, its replies must speak for themselves.
    pub fn lacking(&self, domain: &str) -> Option<Side> {
        if let [only] = self.tried.get(domain).filter(|_| self.has_consuls())?[..] { Some(only.other()) } else { None }
    }

    pub fn setup(&self) -> anyhow::Result<Setup> {
        let main = self.main();
        let node_ttl = first(self.consul, &format!("{WITNESS}.{main}"), A)?.map_or(0, |record| record.ttl);
        // Behind NAT, keyway sees itself asked at another address than the one that was given.
        let own = first(self.keyway, &format!("ns.{main}"), ANY)?.and_then(|record| record.data.parse().ok());
        Ok(Setup { main_domain: main.to_owned(), node_ttl, keyway_ip: own.unwrap_or(self.keyway.address.ip()) })
    }
}

/// The first answer of that type.
fn first(server: &Server, name: &str, kind: RecordType) -> anyhow::Result<Option<Record>> {
    let outcome = server.resolver().ask(&question(name, name, kind))?.outcome;
    let is_answered = outcome.is(NoError);
    Ok(outcome.answers.into_iter().find(|record| is_answered && (kind == ANY || record.kind == kind)))
}
