//! The grammar of names, and the records and codes that each gets.

use super::{WEB, catalog, instance, webs};
use crate::support::*;

fn tagged(name: &str, address: &str, tags: &[&str]) -> Value {
    instance(name, address, 5432, json!({"tags": tags}))
}

#[test]
fn every_spelling_of_a_service_gives_its_healthy_instances() {
    let failing = instance("web", "10.0.0.3", 80, json!({"status": "critical", "tags": ["v1"]}));
    let services = catalog([tagged("Web", "10.0.0.1", &["V1"]), failing]);
    let keyway = Keyway::builder().catalog(services).settings("alt_domains = ['svc.example']").start();
    for name in [
        WEB,
        "WEB.Service.DC1.Consul",
        "v1.web.service.consul",
        "_web._tcp.service.consul",
        "_web._udp.service.consul",
        "_web._v1.service.dc1.consul",
        "web.service.dc1.dc.consul",
        "web.service.default.ns.dc1.dc.consul",
        "web.service.all.consul",
        "web.service.svc.example",
    ] {
        let reply = keyway.ask(name, A);
        assert_eq!(reply.answer_lines(), [format!("{name}. 0 IN A 10.0.0.1")]);
        assert!(reply.metadata.authoritative);
    }
    assert_eq!(keyway.ask("_web._tcp.consul", SRV).srv(), [(1, 1, 5432, "0a000001.addr.dc1.consul.".into())]);
    assert_eq!(keyway.ask("_web._v1.dc1.svc.example", SRV).srv()[0].3, "0a000001.addr.dc1.svc.example.");
    assert!(
        keyway.ask("nope.service.svc.example", A).authority_lines()[0]
            .starts_with("svc.example. 0 IN SOA ns.svc.example.")
    );
}

#[test]
fn a_tag_is_never_ignored() {
    let keyway = Keyway::serving(catalog([
        tagged("db", "10.0.0.1", &["qa", "primary"]),
        tagged("db", "10.0.0.2", &["qa", "v1.2", "udp"]),
        tagged("db", "10.0.0.3", &["prod", "primary", "v1", "2"]),
    ]));
    let addresses = |tags: &str| keyway.addresses(&format!("{tags}.db.service.consul"));
    assert_eq!(addresses("primary"), ["10.0.0.1", "10.0.0.3"]);
    assert_eq!(addresses("primary.qa"), ["10.0.0.1"]);
    assert_eq!(addresses("v1.2"), ["10.0.0.2"], "a literal dotted tag wins over two tags");
    assert_eq!(addresses("v1.2.qa"), ["10.0.0.2"]);
    assert_eq!(addresses("2.v1"), ["10.0.0.3"]);
    assert_eq!(keyway.addresses("_db._udp.service.consul"), ["10.0.0.2"]);
    for tags in ["typo", "typo.primary", "prod.qa"] {
        assert!(keyway.ask(&format!("{tags}.db.service.consul"), A).is_nxdomain(), "{tags}");
    }
}

#[test]
fn parents_and_missing_types_are_nodata_and_the_rest_nxdomain() {
    let keyway = Keyway::serving(catalog([
        instance("web", "10.0.0.1", 80, json!({"tags": ["v1.2"], "node": "a.example.com"})),
        instance("down", "10.0.0.2", 80, json!({"status": "critical"})),
    ]));
    for kind in [AAAA, RecordType::HTTPS, RecordType::MX, TXT, SOA, NS, RecordType::Unknown(1000)] {
        assert!(keyway.ask(WEB, kind).is_nodata(), "{kind}");
    }
    for parent in ["", "dc1.", "service.", "service.dc1.", "_tcp.service.", "_tcp.", "_web._tcp.", "node.", "addr.dc1."]
        .into_iter()
        .chain(["dc.", "dc1.dc.", "ns.dc1.dc.", "all.", "2.web.service.", "com.node.", "example.com.node."])
    {
        let reply = keyway.ask(&format!("{parent}consul"), A);
        assert!(reply.is_nodata() && reply.metadata.authoritative, "{parent}: {reply:?}");
    }
    for name in ["nope.service", "down.service", "web.service.nope", "nope", "nope.node", "web.service.prod.ns"]
        .into_iter()
        .chain(["0a00.addr", "web.service.dc1.dc1", "nope.query", "web.connect", "v1.web.service"])
    {
        assert!(keyway.ask(&format!("{name}.consul"), A).is_nxdomain(), "{name}");
    }
    assert_eq!(keyway.ask("example.com", A).code(), Refused);
}

#[test]
fn srv_targets_resolve_to_their_additional_records() {
    let dual =
        json!({"tagged_addresses": {"lan_ipv6": {"address": "fd00::3"}}, "weights": {"passing": 7, "warning": 2}});
    let keyway = Keyway::serving(catalog([
        instance("web", "10.0.0.1", 2001, json!({})),
        instance("web", "10.0.0.1", 2002, json!({"status": "warning", "weights": {"passing": 7, "warning": 2}})),
        instance("web", "fd00::2", 2003, json!({})),
        instance("web", "10.0.0.3", 2004, dual),
    ]));
    assert_eq!(keyway.addresses(WEB), ["10.0.0.1", "10.0.0.3"]);
    assert_eq!(keyway.ask(WEB, AAAA).addresses(), ["fd00::2", "fd00::3"]);
    assert_eq!(keyway.ask(WEB, ANY).addresses().len(), 4);

    let reply = keyway.dns().edns(1232).ask(WEB, SRV);
    let mut numbers: Vec<_> = reply.srv().iter().map(|srv| (srv.2, srv.1)).collect();
    numbers.sort_unstable();
    assert_eq!(numbers, [(2001, 1), (2002, 2), (2003, 1), (2004, 7)]);
    let resolve = |srv: &(_, _, _, String)| [A, AAAA].map(|kind| keyway.ask(&srv.3, kind).answer_lines()).concat();
    let resolved: std::collections::BTreeSet<_> = reply.srv().iter().flat_map(resolve).collect();
    assert_eq!(reply.additional_lines(), Vec::from_iter(resolved));
    assert_eq!(reply.additionals.len(), 4);
}

#[test]
fn a_host_name_is_a_cname_only_without_any_ip() {
    let keyway = Keyway::serving(catalog([
        instance("web", "10.0.0.1", 80, json!({"tagged_addresses": {"lan_ipv6": {"address": "fd00::1"}}})),
        instance("web", "web.example.com", 81, json!({})),
        instance("alias", "web.service.consul", 80, json!({})),
        instance("outside", "db.example.com.", 5432, json!({})),
        instance("ping", "pong.service.consul", 1, json!({})),
        instance("pong", "ping.service.consul", 1, json!({})),
    ]));
    let in_order = |name, kind| keyway.ask(name, kind).answers.iter().map(dns::line).collect::<Vec<_>>();
    let alias = "alias.service.consul. 0 IN CNAME web.service.consul.";
    assert_eq!(in_order(WEB, A), ["web.service.consul. 0 IN A 10.0.0.1"]);
    assert_eq!(keyway.ask(WEB, SRV).srv()[1].3, "web.example.com.");
    assert_eq!(in_order("alias.service.consul", AAAA), [alias, "web.service.consul. 0 IN AAAA fd00::1"]);
    assert_eq!(in_order("alias.service.consul", CNAME), [alias]);
    assert_eq!(in_order("outside.service.consul", A), ["outside.service.consul. 0 IN CNAME db.example.com."]);
    assert_eq!(keyway.ask("ping.service.consul", A).code(), ServFail);
}

#[test]
fn odd_service_names_are_reachable_by_key() {
    let long = "a".repeat(64);
    let names = ["my_app", "a.b", "x:y", &long];
    let keyway = Keyway::serving(catalog(names.map(|name| instance(name, "10.0.0.1", 80, json!({})))));
    assert_eq!(keyway.addresses("my_app.service.consul"), ["10.0.0.1"]);
    assert!(keyway.ask("a.b.service.consul", A).is_nxdomain());
    for name in names {
        assert_eq!(keyway.json(&format!("/_consul/service/{name}"))["Instances"][0]["Address"], "10.0.0.1");
    }
}

#[test]
fn the_apex_names_a_server_that_resolves() {
    let keyway = Keyway::builder().catalog(catalog(webs(1))).settings("dns.negative_ttl = '7s'").start();
    let soa = keyway.ask("consul", SOA);
    let line = &soa.answer_lines()[0];
    assert!(line.starts_with("consul. 7 IN SOA ns.consul. hostmaster.consul. ") && line.ends_with(" 3600 600 86400 7"));
    assert_eq!(soa.authority_lines(), ["consul. 0 IN NS ns.consul."]);
    assert_eq!(keyway.ask("consul", NS).additional_lines(), ["ns.consul. 0 IN A 127.0.0.1"]);
    assert_eq!(keyway.addresses("ns.consul"), ["127.0.0.1"]);
}

#[test]
fn catalog_addresses_have_reverse_names() {
    let keyway = Keyway::serving(catalog([
        instance("a", "10.0.0.1", 80, json!({"node": "n1"})),
        instance("b", "fd00::2", 80, json!({"node": "n1", "status": "critical"})),
    ]));
    let v6 = format!("2.{}d.f.ip6.arpa", "0.".repeat(29));
    assert_eq!(keyway.ask("1.0.0.10.in-addr.arpa", PTR).answers[0].data.to_string(), "n1.node.dc1.consul.");
    assert_eq!(keyway.ask(&v6, PTR).answers[0].data.to_string(), "b.service.dc1.consul.");
    assert_eq!(keyway.addresses("n1.node.dc1.consul"), ["10.0.0.1"]);
    assert!(keyway.ask("1.0.0.10.in-addr.arpa", A).is_nodata());
    assert_eq!(keyway.ask("9.0.0.10.in-addr.arpa", PTR).code(), Refused);
}

#[test]
fn forms_that_only_consul_knows_are_relayed_or_explained() {
    let keyway = Keyway::serving(catalog(webs(1)));
    let names = ["web.virtual.consul", "web.service.east.sg.consul", "web.service.http.port.consul"];
    for name in names {
        let reply = keyway.dns().edns(1232).ask(name, A);
        assert_eq!((reply.code(), reply.extended_error()), (ServFail, Some(21)));
        assert!(reply.extended_error_text().unwrap().contains("consul_dns"));
    }

    // No Consul that has these forms can be installed. Under the domain `virtual.consul`, a second
    // keyway has a name of that shape.
    let upstream = Keyway::builder().catalog(catalog(webs(1))).settings("domain = 'virtual.consul'").start();
    let relaying = format!("dns.consul_dns = ['{}']", upstream.addr("dns"));
    let relaying = Keyway::builder().catalog(catalog(webs(1))).settings(relaying).start();
    assert_eq!(relaying.addresses("ns.virtual.consul"), ["127.0.0.1"]);
    assert!(relaying.ask("nope.service.consul", A).is_nxdomain());
}
