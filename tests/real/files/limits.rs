//! Checks when keyway is short of descriptors, and beside targets that drop packets.

use std::net::TcpListener;

use super::*;

/// Sets the soft limit of a running keyway. Sockets that it has open stay usable.
fn limit_open_files(keyway: &Keyway, limit: usize) {
    run(program("prlimit").args(["--pid", &keyway.pid().to_string(), &format!("--nofile={limit}:")])).success();
}

#[test]
fn running_out_of_descriptors_is_no_evidence_about_an_instance() {
    in_namespace(|| {
        let mut backend = Keyway::builder().arg("--demo").http("127.0.0.1:8000").start();
        let checks = [
            json!({"tcp": "127.0.0.1:8000"}),
            json!({"tcp": "localhost:8000"}),
            json!({"http": "http://127.0.0.1:8000/healthz"}),
            json!({"udp": backend.addr("dns").to_string()}),
        ];
        let service = |(number, mut check): (usize, Value)| {
            check["interval"] = json!("100ms");
            json!({"name": "web", "address": format!("10.0.0.{number}"), "check": check})
        };
        let keyway = Keyway::serving((1..).zip(checks).map(service).collect::<Value>());
        eventually_eq("the first results", || keyway.addresses("web.service.consul").len(), 4);
        let steady = Steady::start(keyway.dns(), "web.service.consul", A);

        limit_open_files(&keyway, 3);
        keyway.wait_for_log("keyway lacks the resources to run some checks");
        steady.wait_for_more(100);
        assert!(steady.replies().iter().all(|reply| reply.addresses().len() == 4));

        backend.kill();
        limit_open_files(&keyway, 1024);
        eventually("the checks to run again", || keyway.ask("web.service.consul", A).is_nxdomain());
    });
}

#[test]
fn targets_that_drop_packets_hold_up_nothing_else() {
    in_namespace(|| {
        // What is routed to loopback and is not one of its addresses vanishes.
        ip("route add 192.0.2.0/24 dev lo");
        let listener = TcpListener::bind("127.0.0.1:8000").unwrap();
        let silent = |port| json!({"tcp": format!("192.0.2.1:{port}"), "timeout": "1m"});
        let mut services: Vec<_> =
            (1..=300).map(|port| json!({"name": format!("s{port}"), "check": silent(port)})).collect();
        services.extend([
            json!({"name": "plain", "address": "10.0.0.1"}),
            json!({"name": "web", "address": "10.0.0.2", "check": {"tcp": "127.0.0.1:8000", "interval": "100ms"}}),
            json!({"name": "s1", "address": "10.0.0.3"}),
            json!({"name": "s2", "address": "10.0.0.4", "status": "critical"}),
        ]);
        let keyway = Keyway::builder().catalog(json!(services)).start_unready();

        // All this is seen before any silent check has timed out.
        for (name, address) in [("plain", "10.0.0.1"), ("web", "10.0.0.2"), ("s1", "10.0.0.3")] {
            eventually_eq(name, || keyway.addresses(&format!("{name}.service.consul")), [address]);
        }
        drop(listener);
        eventually("the closed port to show", || keyway.addresses("web.service.consul").is_empty());
        for name in ["s2.service.consul", "s300.service.consul"] {
            assert_eq!(keyway.ask(name, A).code(), ServFail, "{name}");
        }
    });
}
