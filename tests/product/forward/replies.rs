//! Which names are forwarded, and what a client sees of the upstream's reply.

use super::upstream::V4;
use super::*;

#[test]
fn answers_are_cached_with_ttls_that_count_down() {
    let upstream = Upstream::start();
    let keyway = forwarding_to(&upstream).start();
    assert_eq!(keyway.addresses("www.example"), [V4]);
    assert_eq!(keyway.dns().tcp().addresses("WWW.example"), [V4]);
    assert!(keyway.ask("missing.example", A).is_nxdomain());
    assert!(keyway.ask("www.example", TXT).is_nodata());
    eventually("the TTLs to fall", || {
        keyway.ask("www.example", A).answers[0].ttl < 300
            && keyway.ask("missing.example", A).authorities[0].ttl < 120
            && keyway.ask("www.example", TXT).authorities[0].ttl < 120
    });
    assert_eq!(upstream.questions(), ["missing.example. A", "www.example. A", "www.example. TXT"]);
    assert_eq!(counter(&keyway, "cache_misses"), 3);
    assert!(counter(&keyway, "cache_hits") >= 4);
}

#[test]
fn the_header_is_a_resolvers_and_the_question_is_the_clients() {
    let upstream = Upstream::start();
    let keyway = forwarding_to(&upstream).start();
    let udp = keyway.dns();
    // Each name is asked twice: once upstream and once from the cache.
    for (dns, name) in [(udp, "uDp.eXample."), (udp.tcp(), "TcP.Example.")] {
        for reply in [dns.ask(name, A), dns.ask(name, A)] {
            assert!(!reply.authoritative && reply.recursion_available && reply.recursion_desired);
            assert_eq!(reply.queries[0].name.to_ascii(), name);
            assert_eq!(reply.answers[0].name.to_ascii(), name);
            assert!(reply.edns.is_none());
        }
        assert!(dns.edns(1232).ask(name, A).edns.is_some());
    }
    assert!(keyway.ask(LOCAL, A).recursion_available);
}

#[test]
fn ad_goes_only_to_clients_that_ask_with_ad_or_do() {
    let upstream = Upstream::start();
    let keyway = forwarding_to(&upstream).start();
    let dns = keyway.dns().edns(1232);
    for _ in ["forwarded", "cached"] {
        for flags in 0..8 {
            let [ad, dnssec_ok, cd] = [1, 2, 4].map(|bit| flags & bit != 0);
            let mut query = dns.query("www.example", A);
            query.metadata.authentic_data = ad;
            query.metadata.checking_disabled = cd;
            query.edns.as_mut().unwrap().set_dnssec_ok(dnssec_ok);
            let reply = dns.send(&query);
            assert_eq!(reply.authentic_data, ad || dnssec_ok, "{query}");
            assert_eq!(reply.checking_disabled, cd, "{query}");
            assert_eq!(reply.edns.as_ref().unwrap().flags().dnssec_ok, dnssec_ok);
        }
    }
}

#[test]
fn own_zones_are_never_forwarded() {
    let upstream = Upstream::start();
    let settings = "alt_domains = ['sd.example']";
    let keyway = forwarding_to(&upstream).settings(settings).start();
    for domain in ["consul", "CONSUL", "sd.example"] {
        for name in ["nope.service", "web.service.nope", "www"] {
            let reply = keyway.ask(&format!("{name}.{domain}"), A);
            assert!(reply.is_nxdomain() && reply.authoritative, "{reply:?}");
        }
        assert!(keyway.ask(domain, A).is_nodata());
    }
    assert_eq!(keyway.addresses("notconsul"), [V4]);
    assert_eq!(upstream.questions(), ["notconsul. A"]);
}

#[test]
fn only_reverse_lookups_that_miss_are_forwarded() {
    let upstream = Upstream::start();
    let keyway = forwarding_to(&upstream).start();
    let known = keyway.ask("1.0.0.10.in-addr.arpa", PTR).answer_lines();
    assert!(known[0].ends_with(".consul."), "{known:?}");
    let unknown = keyway.ask("9.0.0.10.in-addr.arpa", PTR).answer_lines();
    assert!(unknown[0].ends_with("PTR www.example."), "{unknown:?}");
    assert_eq!(upstream.questions(), ["9.0.0.10.in-addr.arpa. PTR"]);
}

#[test]
fn zone_transfers_are_not_forwarded() {
    let upstream = Upstream::start();
    let keyway = forwarding_to(&upstream).start();
    for kind in [RecordType::AXFR, RecordType::IXFR] {
        assert_ne!(keyway.dns().tcp().ask("example", kind).code(), NoError);
    }
    assert!(upstream.questions().is_empty());
}

#[test]
fn a_large_answer_is_fetched_whole_and_cut_for_each_client() {
    let instance = |n| json!({"name": "big", "id": format!("big-{n}"), "address": format!("10.1.0.{n}")});
    let upstream = Keyway::builder()
        .catalog(json!({"services": (1..=200).map(instance).collect::<Vec<_>>()}))
        .settings("domain = 'example'\n[defaults]\nttl = '5m'")
        .start();
    let address = upstream.addr("dns").to_string();
    let keyway = with_service().args(["--forward", &address]).start();

    let udp = keyway.dns();
    for (dns, limit, count) in [
        (udp, 512, 29),
        (udp, 512, 29),
        (udp.edns(1232), 1232, 74),
        (udp.edns(4096), 4096, 200),
        (udp.tcp(), 65_535, 200),
    ] {
        let reply = dns.ask("big.service.example", A);
        assert!(reply.bytes.len() <= limit);
        assert_eq!(reply.answers.len(), count, "at {limit} bytes");
        assert_eq!(reply.truncated(), count < 200);
    }
}

#[test]
fn a_reply_that_does_not_fit_has_tc_even_where_instances_are_dropped_silently() {
    let upstream = Upstream::start();
    let keyway = forwarding_to(&upstream).settings("dns.truncate = false").start();
    for _ in ["forwarded", "cached"] {
        let reply = keyway.ask("large.example", TXT);
        assert!(reply.truncated() && reply.answers.is_empty(), "{reply:?}");
    }
    assert_eq!(keyway.dns().tcp().ask("large.example", TXT).answers.len(), 1);

    keyway.write_catalog(json!({"services": [{"name": "db", "address": "large.example"}]}));
    let behind_cname = || Some(keyway.ask("db.service.consul", TXT)).filter(|reply| reply.code() == NoError);
    assert!(eventually_some("the new service", behind_cname).truncated());
}

#[test]
fn the_extended_error_of_an_answer_is_passed_on() {
    let upstream = Upstream::start();
    let keyway = forwarding_to(&upstream).start();
    for _ in ["forwarded", "cached"] {
        let reply = keyway.dns().edns(1232).ask("forged.example", A);
        assert_eq!(reply.addresses(), [V4]);
        assert_eq!((reply.extended_error(), reply.extended_error_text()), (Some(4), Some("by policy".into())));
    }
    assert!(keyway.ask("forged.example", A).edns.is_none());
}
