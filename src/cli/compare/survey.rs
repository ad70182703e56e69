//! The questions that cover a catalog: every name in its usual forms, and a sample in every other form.

use std::collections::BTreeSet;

use hickory_proto::rr::RecordType::{self, A, AAAA, ANY, NS, PTR, SOA, SRV, TXT};

use super::Warnings;
use super::domains::{Domains, WITNESS};
use super::exchange::question;
use super::form::reverse_name;
use super::judge::Probe;
use super::listing::{Datacenter, Listing};
use super::parity::Packet;
use crate::key::{Addresses, is_host_name};

/// How many services, nodes and addresses are also asked for in the forms that differ only in spelling.
const SAMPLE: usize = 25;
const ABSENT: &str = "keyway-compare-absent";
const SKIPPED_SHOWN: usize = 3;

struct Survey<'a> {
    domain: &'a str,
    probes: Vec<Probe>,
    /// Services, tags and nodes that make no host name, which Consul's DNS needs.
    skipped: BTreeSet<String>,
}

pub fn probes(listing: &Listing, domains: &Domains<'_>, warnings: &mut Warnings) -> Vec<Probe> {
    let mut survey = Survey { domain: domains.main(), probes: Vec::new(), skipped: BTreeSet::new() };
    let unlisted = Datacenter::default();
    let local = listing.datacenters.get(&listing.local).unwrap_or(&unlisted);
    for (name, datacenter) in &listing.datacenters {
        let locality = if *name == listing.local { String::new() } else { format!(".{name}") };
        survey.services(datacenter, &locality);
        survey.nodes(datacenter, &locality);
        survey.queries(datacenter, &locality);
        survey.absent_names(&locality);
    }
    survey.other_spellings(local, &listing.local);
    survey.addresses(listing);
    survey.zone(&listing.local);
    for domain in domains.served().filter(|domain| *domain != domains.main()) {
        survey.domain = domain;
        survey.some_names(local);
        survey.zone(&listing.local);
    }
    for name in listing.misses.iter().filter(|name| is_host_name(name)).map(|name| format!("{name}.")) {
        let domain = domains.holding(&name).unwrap_or(domains.main());
        survey.probes.extend([A, SRV].map(|kind| Probe::of(question(&name, domain, kind))));
    }

    let Survey { probes, skipped, .. } = survey;
    if !skipped.is_empty() {
        let some = Vec::from_iter(skipped.iter().take(SKIPPED_SHOWN).map(|name| format!("{name:?}"))).join(", ");
        warnings.add(format!(
            "services, tags and nodes that make no host name are left out: {} in all, such as {some}",
            skipped.len()
        ));
    }
    probes
}

fn sample<T>(items: impl ExactSizeIterator<Item = T>) -> impl Iterator<Item = T> {
    let step = items.len().div_ceil(SAMPLE).max(1);
    items.step_by(step)
}

fn is_label(text: &str) -> bool {
    is_host_name(text) && !text.contains('.')
}

impl Survey<'_> {
    /// `name` is without the domain. Gives the new probes, which are none if DNS has no room for the name.
    fn ask(&mut self, name: &str, kinds: &[RecordType]) -> &mut [Probe] {
        let (start, name) = (self.probes.len(), format!("{name}.{}", self.domain));
        let name = name.trim_start_matches('.');
        if is_host_name(name.trim_end_matches('.')) {
            self.probes.extend(kinds.iter().map(|kind| Probe::of(question(name, self.domain, *kind))));
        }
        &mut self.probes[start..]
    }

    fn is_usable(&mut self, name: &str, is_fit: fn(&str) -> bool) -> bool {
        if !is_fit(name) {
            self.skipped.insert(name.to_owned());
        }
        is_fit(name)
    }

    fn services(&mut self, datacenter: &Datacenter, locality: &str) {
        for (service, tags) in &datacenter.services {
            if !self.is_usable(service, is_label) {
                continue;
            }
            let name = format!("{service}.service{locality}");
            self.ask(&name, &[A, AAAA, SRV]);
            self.ask(&name, &[A]).iter_mut().for_each(|probe| probe.question.packet = Packet::SmallEdns);
            self.ask(&format!("_{service}._tcp.service{locality}"), &[SRV]);
            for tag in tags {
                if self.is_usable(tag, is_host_name) {
                    self.ask(&format!("{tag}.{name}"), &[A, SRV]);
                }
                if is_label(tag) {
                    self.ask(&format!("_{service}._{tag}.service{locality}"), &[SRV]);
                }
            }
            for (keyword, kind) in [("connect", SRV), ("virtual", A), ("ingress", SRV)] {
                let probes = self.ask(&format!("{service}.{keyword}{locality}"), &[kind]);
                probes.iter_mut().for_each(|probe| probe.is_a_guess = true);
            }
        }
    }

    fn nodes(&mut self, datacenter: &Datacenter, locality: &str) {
        for node in datacenter.nodes.keys() {
            if self.is_usable(node, is_host_name) {
                self.ask(&format!("{node}.node{locality}"), &[A, AAAA, TXT]);
            }
        }
    }

    fn queries(&mut self, datacenter: &Datacenter, locality: &str) {
        for query in &datacenter.queries {
            self.ask(&format!("{query}.query{locality}"), &[A, AAAA, SRV]);
            // A template takes what follows its name, most often as a service.
            for service in sample(datacenter.services.keys()).filter(|service| is_label(service)) {
                let probes = self.ask(&format!("{query}{service}.query{locality}"), &[SRV]);
                probes.iter_mut().for_each(|probe| probe.is_a_guess = true);
            }
        }
    }

    fn absent_names(&mut self, locality: &str) {
        for keyword in ["service", "node", "query"] {
            self.ask(&format!("{ABSENT}.{keyword}{locality}"), &[A, SRV]);
        }
        self.ask(&format!("{ABSENT}.consul.service{locality}"), &[A]);
        self.ask(&format!("service{locality}"), &[A]);
    }

    fn other_spellings(&mut self, datacenter: &Datacenter, local: &str) {
        for (service, tags) in sample(datacenter.services.iter()).filter(|(service, _)| is_label(service)) {
            let name = format!("{service}.service");
            self.ask(&name, &[ANY, TXT]);
            self.ask(&name.to_ascii_uppercase(), &[A]);
            self.ask(&format!("{ABSENT}.{name}"), &[A]);
            self.ask(&format!("_{service}._tcp"), &[SRV]);
            self.ask(&format!("_{service}._udp.service"), &[SRV]);
            for locality in [local, &format!("{local}.dc"), "all"] {
                self.ask(&format!("{name}.{locality}"), &[SRV]);
            }
            if let [one, two, ..] = Vec::from_iter(tags.iter().filter(|tag| is_label(tag)))[..] {
                self.ask(&format!("{one}.{two}.{name}"), &[SRV]);
            }
        }
        for (node, id) in sample(datacenter.nodes.iter()) {
            self.ask(&format!("{node}.node.{local}"), &[A, ANY]);
            if !id.is_empty() {
                self.ask(&format!("{id}.node"), &[A]);
            }
        }
    }

    fn addresses(&mut self, listing: &Listing) {
        let reverse = listing.addresses.iter().map(|ip| question(&reverse_name(*ip), self.domain, PTR));
        self.probes.extend(reverse.map(Probe::of));
        for ip in sample(listing.addresses.iter()) {
            self.ask(&format!("{}.addr.{}", Addresses::from(*ip), listing.local), &[A, AAAA]);
        }
    }

    fn some_names(&mut self, datacenter: &Datacenter) {
        for service in sample(datacenter.services.keys()).filter(|service| is_label(service)) {
            self.ask(&format!("{service}.service"), &[A, SRV]);
        }
        for node in sample(datacenter.nodes.keys()) {
            self.ask(&format!("{node}.node"), &[A]);
        }
    }

    /// What every domain has, whatever the catalog holds.
    fn zone(&mut self, local: &str) {
        self.ask("", &[SOA, NS]);
        self.ask(WITNESS, &[A]);
        self.ask(local, &[A]);
        self.ask(&format!("consul.service.{ABSENT}"), &[A]);
    }
}
