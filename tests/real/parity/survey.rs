//! Questions over the whole grammar of names, for things that exist and things that don't.

use std::collections::BTreeSet;
use std::net::IpAddr;

use fastrand::Rng;
use hickory_proto::rr::Name;

use super::catalog::*;
use super::question::{ALT_DOMAIN, DOMAIN, hex};
use super::shared::{Form, Packet, Question};
use crate::support::*;

pub fn generate(catalog: &Catalog, seed: u64) -> Vec<Question> {
    let mut list = List { questions: Vec::new(), rng: Rng::with_seed(seed) };
    for locality in ["", ".dc1", ".dc2"] {
        list.services(catalog, locality);
        list.nodes(catalog, locality);
        list.queries_and_proxies(locality);
        list.parents(locality);
    }
    list.addresses(catalog);
    list.additions_to_the_grammar();
    list.misses();
    list.packets();
    list.questions
}

struct List {
    questions: Vec<Question>,
    rng: Rng,
}

impl List {
    /// Asks for each type, now and then under the other domain, in mixed case, or over UDP.
    fn add(&mut self, form: Form, name: &str, kinds: &[RecordType]) {
        for &kind in kinds {
            let domain = match form {
                Form::Reverse | Form::Outside => "",
                _ if self.rng.u8(..8) == 0 => ALT_DOMAIN,
                _ => DOMAIN,
            };
            let mut name = format!("{name}.{domain}").trim_start_matches('.').to_owned();
            if self.rng.u8(..5) == 0 {
                let flip = |letter: char| {
                    if self.rng.bool() { letter.to_ascii_uppercase() } else { letter }
                };
                name = name.chars().map(flip).collect();
            }
            let packet = if self.rng.bool() { Packet::Tcp } else { Packet::Edns };
            let domain = if domain.is_empty() { DOMAIN } else { domain }.to_owned();
            self.questions.push(Question { name, domain, kind, form: form.clone(), packet });
        }
    }

    fn rare_kind(&mut self) -> RecordType {
        let kinds = [TXT, ANY, SOA, NS, PTR, CNAME, RecordType::MX, RecordType::HTTPS];
        self.rng.choice(kinds).unwrap()
    }

    fn services(&mut self, catalog: &Catalog, locality: &str) {
        let mut services: BTreeSet<_> = catalog.entries.iter().map(|entry| entry.service.as_str()).collect();
        services.extend(["consul", "absent"]);
        services.remove(LONG_NODE_SERVICE);
        for service in services {
            let rare = self.rare_kind();
            self.add(Form::Service, &format!("{service}.service{locality}"), &[A, AAAA, SRV, ANY, TXT, rare]);
            self.add(Form::Service, &format!("_{service}._tcp.service{locality}"), &[SRV, A]);
            self.add(Form::ShortService, &format!("_{service}._tcp{locality}"), &[SRV, A]);
            for tag in self.rng.choose_multiple(TAGS.into_iter().chain(["typo"]), 3) {
                self.add(Form::Service, &format!("{tag}.{service}.service{locality}"), &[A, SRV]);
                if !tag.contains('.') {
                    self.add(Form::Service, &format!("_{service}._{tag}.service{locality}"), &[SRV]);
                    self.add(Form::ShortService, &format!("_{service}._{tag}{locality}"), &[SRV]);
                }
            }
            let tagged = |tag| format!("{tag}.{service}.service{locality}");
            self.add(Form::ParentOf(tagged("v1.2")), &tagged("2"), &[A]);
        }
    }

    fn nodes(&mut self, catalog: &Catalog, locality: &str) {
        let datacenter = if locality == ".dc2" { REMOTE } else { LOCAL };
        let nodes = catalog.nodes.iter().filter(|node| node.datacenter == datacenter);
        for node in nodes.filter(|node| node.name.len() < 64 && node.name != LONG_META_NODE) {
            let rare = self.rare_kind();
            self.add(Form::Node, &format!("{}.node{locality}", node.name), &[A, AAAA, TXT, ANY, rare]);
            if !node.id.is_empty() && self.rng.u8(..6) == 0 {
                self.add(Form::Node, &format!("{}.node{locality}", node.id), &[A]);
            }
        }
        self.add(Form::Node, &format!("absent.node{locality}"), &[A, AAAA, TXT, SRV, SOA]);
    }

    fn queries_and_proxies(&mut self, locality: &str) {
        let stored = prepared_queries().map(|(name, _)| name);
        for name in
            stored.into_iter().filter(|name| *name != "any-").chain(["any-web", "any-x", "any-absent", "absent"])
        {
            let form = if name == "absent" && locality == ".dc2" { Form::UnknownRemoteQuery } else { Form::Service };
            self.add(form, &format!("{name}.query{locality}"), &[A, AAAA, SRV, TXT]);
        }
        for name in ["web", "db", "api", "absent", "ignored.web"] {
            self.add(Form::Service, &format!("{name}.connect{locality}"), &[A, AAAA, SRV]);
        }
    }

    fn parents(&mut self, locality: &str) {
        for (parent, child) in [
            ("service", "consul.service"),
            ("node", "host-2.node"),
            ("query", "plain.query"),
            ("connect", "web.connect"),
            ("addr", "0a000001.addr"),
            ("_tcp.service", "_consul._tcp.service"),
            ("_primary.service", "_consul._tcp.service"),
            ("_tcp", "_consul._tcp.service"),
        ] {
            self.add(Form::ParentOf(format!("{child}{locality}")), &format!("{parent}{locality}"), &[A, SRV, NS]);
        }
        // The nodes of a datacenter that is read on demand are not listed, so their parents are unknown.
        let form = if locality == ".dc2" { Form::Node } else { Form::ParentOf("host-1.rack.example.node".to_owned()) };
        self.add(form, &format!("rack.example.node{locality}"), &[A, SRV, NS]);
        match locality.strip_prefix('.') {
            Some(datacenter) => self.add(Form::Folder, datacenter, &[A, SRV, NS]),
            None => self.add(Form::Apex, "", &[A, SRV, TXT, SOA, SOA, NS, NS]),
        }
    }

    fn addresses(&mut self, catalog: &Catalog) {
        let of_nodes = catalog.nodes.iter().filter(|node| node.name.len() < 64).map(|node| &node.addresses);
        let all = of_nodes.chain(catalog.entries.iter().map(|entry| &entry.addresses));
        let texts = all.flat_map(|addresses| addresses.tagged.values().chain([&addresses.plain]));
        let ips: BTreeSet<IpAddr> = texts.filter_map(|text| text.parse().ok()).collect();
        for ip in ips {
            let kinds: &[_] = if self.rng.u8(..10) == 0 { &[PTR, A] } else { &[PTR] };
            self.add(Form::Reverse, Name::from(ip).to_ascii().trim_end_matches('.'), kinds);
            if self.rng.u8(..10) == 0 {
                let locality = self.rng.choice(["", ".dc1", ".dc2"]).unwrap();
                self.add(Form::Addr, &format!("{}.addr{locality}", hex(ip)), &[A, AAAA, SRV, ANY]);
            }
        }
        self.add(Form::BadAddr, "0a0000.addr", &[A]);
        self.add(Form::Nonsense, "0a00000g.addr", &[A]);
    }

    fn additions_to_the_grammar(&mut self) {
        let kinds = &[A, SRV];
        for service in ["web", "api", "db", "cache", "my_app", "queue", "down", "absent"] {
            let name = |left: &str, right: &str| format!("{left}{service}.service{right}");
            self.add(Form::NewSpelling(name("", ".dc2")), &name("", ".dc2.dc"), kinds);
            self.add(Form::NewSpelling(name("", ".dc1")), &name("", ".default.ns.dc1.dc"), kinds);
            self.add(Form::AllDatacenters(vec![name("", ".dc1"), name("", ".dc2")]), &name("", ".all"), kinds);
            for [left, right] in [["primary.", "qa."], ["replica.", "snake_tag."]] {
                let form = Form::SeveralTags(vec![name(left, ""), name(right, "")]);
                self.add(form, &name(&format!("{left}{right}"), ""), &[SRV]);
            }
            self.add(Form::Udp(format!("_{service}._tcp.service")), &format!("_{service}._udp.service"), kinds);
        }
        self.add(Form::Service, "_syslog._udp.service", kinds);
        self.add(Form::NewSpelling("plain.query".to_owned()), "_plain._tcp.query", kinds);
        self.add(Form::NameServer, "ns", &[A]);
    }

    fn misses(&mut self) {
        for name in ["web.service", "host-2.node", "plain.query", "web.connect"] {
            self.add(Form::UnknownDatacenter, &format!("{name}.nowhere"), &[A]);
        }
        for name in [
            "web",
            "web.dc1",
            "web.services",
            "*.service",
            "*.web.service",
            "_web._tcp._x.service",
            "web.service.a.b.c",
        ] {
            self.add(Form::Nonsense, name, &[A, SRV, SOA]);
        }
        for name in ["www.example", "consul.example", "notconsul"] {
            self.add(Form::Outside, name, &[A, SRV]);
        }
    }

    fn packets(&mut self) {
        let mut add = |form: &Form, name: &str, kind, packet| {
            let name = format!("{name}.{DOMAIN}");
            self.questions.push(Question { name, domain: DOMAIN.to_owned(), kind, form: form.clone(), packet });
        };
        for service in ["web", "api", "db", "same-node", "absent", LARGE_SERVICE] {
            add(&Form::Service, &format!("{service}.service"), A, Packet::Udp);
            add(&Form::Service, &format!("{service}.service"), A, Packet::SmallEdns);
        }
        for packet in [Packet::DnssecOk, Packet::EdnsVersion1, Packet::ChaosClass, Packet::Notify] {
            add(&Form::Service, "same-node.service", A, packet);
        }
        add(&Form::Service, &format!("{SELF_NAMED_SERVICE}.service"), SRV, Packet::Tcp);
        add(&Form::Node, &format!("{LONG_META_NODE}.node"), AAAA, Packet::Edns);
        add(&Form::Service, &format!("{LONG_NODE_SERVICE}.service"), SRV, Packet::Edns);
        add(&Form::Node, &format!("{LONG_META_NODE}.node"), TXT, Packet::Edns);
    }
}
