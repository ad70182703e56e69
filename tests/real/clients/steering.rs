//! Real traffic through an outage, in zones and in a split, with a real Consul behind keyway.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use super::backend::{Backend, tally};
use super::haproxy::Haproxy;
use super::resolvers::{resolver, unbound_with};
use super::shipped;
use crate::support::namespace::cover_file;
use crate::support::*;

const WEB: &str = "web.service.consul";
const PORT: u16 = 9000;

/// Where a program on glibc gets to. It tries only the first address, as a legacy app does.
fn through_glibc() -> Option<SocketAddr> {
    let found = run(program("getent").args(["-s", "dns", "hosts", WEB])).success();
    let reply = Http::new(&format!("http://{}:{PORT}", found.split_whitespace().next()?)).try_get("/");
    reply.ok()?.body.parse().ok()
}

#[test]
fn no_request_fails_once_probes_have_found_the_backend_that_died_in_an_outage() {
    in_namespace(|| {
        let backends = [1, 2, 3].map(|last| Backend::start(&format!("127.0.1.{last}"), PORT));
        let mut consul = Consul::start();
        consul.seed(backends.iter().map(|backend| backend.instance("web")));
        let settings =
            "dns.listen = ['127.0.0.1:8653', '127.0.0.1:53']\ndefaults = { probe = 'stale', probe_interval = '500ms' }";
        let gateway = Keyway::builder().no_listen_flags().args(["--consul", &consul.url()]).settings(settings).start();
        let follower = Keyway::builder().dns("127.0.0.2:53").args(["--feed", &gateway.url()]).start();
        let behind_gateway = Haproxy::start(&gateway, |shipped| shipped);
        eventually_eq("all three", || behind_gateway.running_servers().len(), 3);

        cover_file("/etc/resolv.conf", "");
        consul.kill();
        gateway.wait_for_state("stale");
        backends[0].kill();
        let survivors = BTreeSet::from([backends[1].address, backends[2].address]);
        for (keyway, nameserver) in [(&gateway, "127.0.0.1"), (&follower, "127.0.0.2")] {
            eventually_eq("the probes", || keyway.addresses(WEB), ["127.0.1.2", "127.0.1.3"]);
            std::fs::write("/etc/resolv.conf", format!("nameserver {nameserver}\n")).unwrap();
            assert_eq!((0..40).map(|_| through_glibc()).collect::<Option<BTreeSet<_>>>().as_ref(), Some(&survivors));
        }
        let assert_balances = |haproxy: Haproxy| {
            eventually("HAProxy to ask again", || haproxy.running_servers().keys().eq(&survivors));
            assert!(tally(&haproxy.frontend, 100).keys().eq(&survivors));
        };
        assert_balances(behind_gateway);
        assert_balances(Haproxy::start(&follower, |shipped| shipped.replace("127.0.0.1:8653", "127.0.0.2:53")));

        let steady = [&gateway, &follower].map(|keyway| Steady::start(keyway.dns(), WEB, A));
        let cut_off = ["route", "add", "table", "local", "unreachable", "127.0.1.0/24"];
        run(program("ip").args(cut_off)).success();
        eventually_eq("every probe to fail", || follower.addresses(WEB).len(), 3);
        assert!(steady.into_iter().flat_map(Steady::replies).all(|reply| !reply.answers.is_empty()));
    });
}

/// Unbound keeps each answer for a minute, under the subnet that it was given for.
const UNBOUND_WITH_SUBNETS: &str = r#"
server:
    module-config: "subnetcache validator iterator"
    send-client-subnet: 127.0.0.1
    access-control: 127.0.0.0/8 allow
"#;

#[test]
fn three_zones_keep_their_traffic_and_spill_at_the_threshold() {
    in_namespace(|| {
        let zones = ["a", "b", "c"];
        let backends =
            [1, 2, 3].map(|zone| [1, 2, 3].map(|last| Backend::start(&format!("127.1.{zone}.{last}"), PORT)));
        let consul = Consul::start();
        let in_zone = |zone: usize, backend: &Backend| {
            backend.instance("web").node_field("NodeMeta", json!({"zone": zones[zone]}))
        };
        consul.seed((0..3).flat_map(|zone| backends[zone].each_ref().map(|backend| in_zone(zone, backend))));
        let settings = "zones = { a = '127.0.1.0/24', b = '127.0.2.0/24', c = '127.0.3.0/24' }
            defaults = { prefer = 'zone', min_healthy = 2, ttl = '3s' }";
        let keyway = Keyway::builder().no_listen_flags().args(["--consul", &consul.url()]).settings(settings).start();
        keyway.write(
            "unbound.conf",
            std::fs::read_to_string(shipped("unbound/keyway.conf")).unwrap() + UNBOUND_WITH_SUBNETS,
        );
        let _unbound = unbound_with(&keyway.path("unbound.conf"));

        // The zones that a client's requests reach, when it tries every address that it is given.
        let reached = |dns: Dns, zone: u8| {
            let addresses = dns.source(&format!("127.0.{zone}.9")).addresses(WEB);
            let answering =
                addresses.iter().map(|address| Http::new(&format!("http://{address}:{PORT}")).get("/").ok().body);
            Vec::from_iter(answering.map(|address| address.as_bytes()[6] - b'0').collect::<BTreeSet<_>>())
        };
        let expect = |of_first: &[u8]| {
            for dns in [keyway.dns(), resolver()] {
                eventually_eq("the first zone", || reached(dns, 1), of_first);
                for _ in 0..10 {
                    assert_eq!([1, 2, 3].map(|zone| reached(dns, zone)), [of_first, &[2], &[3]]);
                }
            }
        };
        expect(&[1]);
        let asked = || {
            keyway
                .get("/metrics")
                .body
                .lines()
                .find(|line| line.contains("dns_queries_total{transport=\"udp\",type=\"A\",code=\"NOERROR\""))
                .unwrap()
                .to_owned()
        };
        eventually("a round that Unbound answers from its cache", || {
            let before = asked();
            assert_eq!([1, 2, 3].map(|zone| reached(resolver(), zone)), [[1], [2], [3]]);
            asked() == before
        });

        consul.set_status(&in_zone(0, &backends[0][0]), "critical");
        eventually_eq("one failure", || keyway.dns().source("127.0.1.9").addresses(WEB).len(), 2);
        expect(&[1]);
        consul.set_status(&in_zone(0, &backends[0][1]), "critical");
        expect(&[1, 2, 3]);
        consul.set_status(&in_zone(0, &backends[0][1]), "passing");
        expect(&[1]);
    });
}

#[test]
fn haproxy_gives_a_canary_five_percent_while_either_side_scales() {
    in_namespace(|| {
        let [stable, canary] = [1, 2]
            .map(|side| Vec::from_iter((1..=12).map(|last| Backend::start(&format!("127.0.{side}.{last}"), PORT))));
        let consul = Consul::start();
        let settings =
            "[aliases]\n'web.service.consul' = { 'stable.web.service.consul' = 95, 'canary.web.service.consul' = 5 }";
        let keyway = Keyway::builder().no_listen_flags().args(["--consul", &consul.url()]).settings(settings).start();
        let haproxy = Haproxy::start(&keyway, |shipped| shipped);

        for sizes in [[2, 1], [12, 1], [3, 8]] {
            for ((backends, tag), size) in [(&stable, "stable"), (&canary, "canary")].into_iter().zip(sizes) {
                backends[..size].iter().for_each(|backend| consul.register(&backend.instance("web").tags(&[tag])));
                backends[size..].iter().for_each(|backend| consul.deregister(&backend.instance("web")));
            }
            let is_canary = |address: &SocketAddr| canary.iter().any(|backend| backend.address == *address);
            let share = |counts: std::collections::BTreeMap<SocketAddr, usize>| {
                let of_canary: usize =
                    counts.iter().filter(|(address, _)| is_canary(address)).map(|(_, count)| count).sum();
                of_canary as f64 / counts.values().sum::<usize>() as f64
            };
            eventually("HAProxy to have the new sizes and weights", || {
                let servers = haproxy.running_servers();
                servers.len() == sizes[0] + sizes[1] && (share(servers) - 0.05).abs() < 0.001
            });
            let of_requests = share(tally(&haproxy.frontend, 2000));
            assert!((0.04..=0.06).contains(&of_requests), "{sizes:?}: {of_requests}");
        }
    });
}

#[test]
fn a_consul_that_comes_back_empty_costs_no_answer_and_a_drain_reaches_its_prepared_queries() {
    let mut consul = Consul::start();
    let webs = [1, 2, 3, 4].map(|last| Instance::new("web", &format!("10.0.0.{last}"), 80));
    consul.seed(webs.clone());
    consul.api.post("/v1/query", &json!({"Name": "near", "Service": {"Service": "web"}})).ok();
    let settings = format!(
        "http.admin_token_file = 'admin'\n[[source]]\ntype = 'consul'\naddresses = ['{}']\nhold_removals = '1h'",
        consul.url()
    );
    let keyway = Keyway::builder().settings(settings).file("admin", "s3cret").start();
    eventually_eq("the prepared query", || keyway.addresses("near.query.consul").len(), 4);
    let admin = keyway.path("admin");
    Keyway::run(["drain", "web", "10.0.0.4", "--http", &keyway.url(), "--token-file", admin.to_str().unwrap()])
        .success();
    assert_eq!(keyway.addresses("near.query.consul"), ["10.0.0.1", "10.0.0.2", "10.0.0.3"]);

    let steady = Steady::start(keyway.dns(), WEB, A);
    consul.restart();
    keyway.wait_for_log("mass removal");
    webs.iter().for_each(|web| consul.register(web));
    keyway.wait_for_state("live");
    assert!(steady.replies().iter().all(|reply| reply.addresses() == ["10.0.0.1", "10.0.0.2", "10.0.0.3"]));
}
