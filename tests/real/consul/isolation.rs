//! One bad entry, service or datacenter is set aside and named, and harms nothing else.

use std::net::UdpSocket;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use fastrand::Rng;

use super::*;

#[track_caller]
fn wait_for_status(keyway: &Keyway, text: &str, is_shown: bool) {
    let read = || Some(keyway.get("/status").body).filter(|status| status.contains(text) != is_shown);
    eventually_eq(text, read, None::<String>);
}

/// Changes `web`, which must be served as current throughout.
fn web_stays_current(consul: &Consul, keyway: &Keyway) {
    consul.register(&web(2));
    wait_for_ports(keyway, "web.service", &[8001, 8002]);
    consul.set_status(&web(2), "critical");
    wait_for_ports(keyway, "web.service", &[8001]);
    consul.deregister(&web(2));
}

#[test]
fn a_name_that_consul_will_not_take_in_a_url_is_skipped_and_named() {
    for others in [0, 60] {
        let consul = Consul::start();
        consul.seed(fleet(others).chain([web(1), Instance::new("billing\n", "10.0.0.7", 7)]));
        let keyway = following(&consul.url()).start();
        wait_for_status(&keyway, "billing", true);

        // This one is no control character, so only Consul's refusal shows what is wrong with it.
        let steady = Steady::start(keyway.dns().edns(4096), "web.service.consul", SRV);
        let invisible = Instance::new("ledger\u{200b}", "10.0.0.8", 8);
        consul.register(&invisible);
        // A dump of the whole catalog reads it without its name, and it is then served like any other.
        let is_served = || others > 0 && keyway.get("/_consul/service").body.contains("ledger");
        eventually("it to be named or served", || keyway.log().contains("ledger") || is_served());
        web_stays_current(&consul, &keyway);
        consul.deregister(&invisible);
        wait_for_status(&keyway, "ledger", false);
        assert!(steady.replies().iter().all(|reply| reply.ports().contains(&8001) && reply.extended_error().is_none()));
    }
}

#[test]
fn a_service_whose_reply_is_too_large_is_stale_alone() {
    let consul = Consul::start();
    consul.seed((1..=70).map(|port| Instance::new("big", "10.0.0.7", port)).chain([web(1)]));
    // Every entry of the reply repeats its node's checks.
    let set_output = |size| {
        let check = json!({"CheckID": "loud", "Name": "loud", "Status": "passing", "Output": "x".repeat(size)});
        consul
            .api
            .put("/v1/catalog/register", &json!({"Node": "node-10-0-0-7", "SkipNodeUpdate": true, "Check": check}))
            .ok();
    };
    let keyway = following(&consul.url()).start();
    let big = |keyway: &Keyway| {
        let reply = keyway.dns().tcp().edns(4096).ask("big.service.consul", SRV);
        (reply.code(), reply.ports().len(), reply.extended_error())
    };
    set_output(1 << 20);
    wait_for_status(&keyway, "service big", true);
    wait_for_status(&keyway, "64 MiB", true);
    assert_eq!(big(&keyway), (NoError, 70, STALE));
    web_stays_current(&consul, &keyway);

    let late = following(&consul.url()).start_unready();
    wait_for_ports(&late, "web.service", &[8001]);
    assert_eq!(big(&late).0, ServFail);

    set_output(1);
    for keyway in [&keyway, &late] {
        eventually_eq("the large service", || big(keyway), (NoError, 70, None));
        wait_for_status(keyway, "service big", false);
    }
    consul.set_status(&Instance::new("big", "10.0.0.7", 1), "critical");
    eventually_eq("a change to it", || big(&keyway).1, 69);
}

#[test]
fn a_flood_of_absent_names_does_not_starve_first_questions() {
    const FLOOD: usize = 3000;
    let (dc1, dc2) = Consul::federation("");
    dc2.seed(fleet(30));
    let keyway = following(&dc1.url()).start();
    wait_for_ports(&keyway, "consul.node.dc2", &[]);
    let (is_done, is_at_full_rate) = (AtomicBool::new(false), AtomicBool::new(false));
    thread::scope(|scope| {
        let (dns, address) = (keyway.dns(), keyway.addr("dns"));
        let (is_done, is_at_full_rate) = (&is_done, &is_at_full_rate);
        scope.spawn(move || {
            let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
            for number in (0..FLOOD).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                let query = dns.query(&format!("absent-{number}.service.dc2.consul"), A);
                socket.send_to(&query.to_vec().unwrap(), address).unwrap();
                // By now a plain queue would be full.
                is_at_full_rate.store(number > 600, Ordering::Relaxed);
                thread::sleep(Duration::from_millis(3));
            }
        });
        eventually("the flood", || is_at_full_rate.load(Ordering::Relaxed));
        for number in 0..30 {
            assert_eq!(ask(&keyway, &format!("svc-{number:04}.service.dc2")).ports(), [9000]);
            assert!(ask(&keyway, &format!("nope-{number}.service.dc2")).is_nxdomain());
        }
        assert_eq!(keyway.addresses("node-10-1-0-1.node.dc2.consul"), ["10.1.0.1"]);
        is_done.store(true, Ordering::Relaxed);
    });
}

#[test]
fn restarts_in_quick_succession_leave_the_agent_connections_for_others() {
    let consul = Consul::start();
    consul.seed(fleet(45));
    let tap = tap::Tap::new(consul.http_addr());
    let mut keyway = following(&tap.url()).start();
    for _ in 0..5 {
        let before = tap.requests("index=").len();
        eventually("every watch to start", || tap.requests("index=").len() >= before + 45);
        keyway.kill();
        // A client of its own each time, so that it needs a new connection.
        assert!(Http::new(&consul.url()).is_ok("/v1/status/leader"));
        keyway.restart();
        keyway.wait_ready();
    }
    assert!(!keyway.log().contains("refuses"), "{}", keyway.log());
}

fn arbitrary_text(rng: &mut Rng) -> String {
    const PIECES: [&str; 32] = [
        "web", "WEB", "a", "É", "é", "İ", "日本", "🦀", ".", "..", "/", "//", "%", "%2F", "?", "#", "&", " ", "\n",
        "\t", "\0", "\u{7f}", "\u{a0}", "\u{200b}", "\u{feff}", "\\", "\"", "*", "_", ":", "10.0.0.1", "::1",
    ];
    match rng.u8(..20) {
        0 => "x".repeat([64, 300, 3000, 70_000][rng.usize(..4)]),
        _ => (0..rng.u8(..4)).map(|_| PIECES[rng.usize(..PIECES.len())]).collect(),
    }
}

fn arbitrary_registration(rng: &mut Rng) -> Value {
    let (port, weight) = ([0, 80, 65_535, 70_000, -1][rng.usize(..5)], [1, 1, 65_535][rng.usize(..3)]);
    let status = ["passing", "warning", "critical", "odd"][rng.usize(..4)];
    let key = ["k", "keyway-ttl", "keyway-failover", "keyway-health", "rfc1035-k"][rng.usize(..5)];
    let mut text = || arbitrary_text(rng);
    // Neither the node nor the service may be the ordinary one.
    let (node, name, id) = (format!("{}n{}", text(), text()), format!("{}s{}", text(), text()), format!("i{}", text()));
    json!({
        "Node": node, "Address": format!("{}h", text()), "TaggedAddresses": {"lan_ipv4": text(), text(): text()},
        "NodeMeta": {key: text()},
        "Service": {
            "ID": id, "Service": name, "Tags": [text(), text()], "Address": text(), "Port": port, "Meta": {key: text()},
            "Weights": {"Passing": weight, "Warning": 0}, "TaggedAddresses": {"wan": {"Address": text(), "Port": 1}},
        },
        "Check": {"CheckID": format!("c{}", text()), "Name": text(), "ServiceID": id, "Status": status, "Output": text()},
    })
}

#[test]
fn an_ordinary_service_stays_current_beside_arbitrary_ones() {
    let mut rng = Rng::with_seed(std::env::var("CONSUL_SEED").map_or(53, |seed| seed.parse().unwrap()));
    let consul = Consul::start();
    consul.register(&web(1));
    let keyway = following(&consul.url()).start();
    let steady = Steady::start(keyway.dns().edns(4096), "web.service.consul", SRV);
    // The first rounds fit the watches, and the later ones are followed in bulk.
    let mut accepted = 0;
    for _ in 0..6 {
        let replies = (0..30).map(|_| consul.api.put("/v1/catalog/register", &arbitrary_registration(&mut rng)));
        accepted += replies.filter(|reply| reply.status == 200).count();
        web_stays_current(&consul, &keyway);
        let restarted = following(&consul.url()).start();
        assert_eq!(ask(&restarted, "web.service").ports(), [8001]);
        assert_eq!(restarted.get("/v1/catalog/services").status, 200);
    }
    assert!(accepted > 100, "Consul took only {accepted}");
    for reply in steady.replies() {
        assert!(reply.ports().contains(&8001) && reply.extended_error().is_none(), "{reply:?}\n{}", keyway.log());
    }
}
