//! BIND's dig: a parser that shares no code with keyway's, and that complains about a bad reply.

use std::net::SocketAddr;

use super::catalog;
use crate::support::*;

fn dig(server: SocketAddr, args: &str) -> String {
    let mut command = program("dig");
    command.args(["-r", &format!("@{}", server.ip()), "-p", &server.port().to_string()]);
    let output = run(command.args(args.split(' '))).success();
    for complaint in ["malformed", "bad packet", "mismatch", "extra bytes"] {
        assert!(!output.contains(complaint), "{output}");
    }
    output
}

/// The records that dig prints, sorted, with single spaces.
fn records(output: &str) -> Vec<String> {
    let lines = output.lines().filter(|line| !line.is_empty() && !line.starts_with(';'));
    let mut records: Vec<_> = lines.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    records.sort();
    records
}

#[test]
fn reads_consuls_healthy_instances_over_each_transport_and_family() {
    let consul = Consul::start();
    consul.seed([
        Instance::new("web", "10.0.0.1", 8001).node("one").tags(&["v1"]),
        Instance::new("web", "10.0.0.2", 8002).field("Address", "10.9.0.2"),
        Instance::new("web", "fd00::3", 8003).node("three"),
        Instance::new("web", "10.0.0.4", 8004).status("critical"),
    ]);
    let keyway = Keyway::builder().args(["--consul", &consul.url(), "--dns", "[::1]:0"]).start();
    let listeners = keyway.listeners("dns");
    assert_eq!(listeners.len(), 2);

    for server in listeners.iter().map(|address| address.parse().unwrap()) {
        for transport in ["+notcp", "+noedns", "+tcp"] {
            let ask = |question| records(&dig(server, &format!("{transport} {question}")));
            assert_eq!(
                ask("web.service.consul A"),
                ["web.service.consul. 0 IN A 10.0.0.1", "web.service.consul. 0 IN A 10.9.0.2"]
            );
            assert_eq!(ask("web.service.dc1.consul AAAA"), ["web.service.dc1.consul. 0 IN AAAA fd00::3"]);
            assert_eq!(ask("+short v1.web.service.consul"), ["10.0.0.1"]);
            assert_eq!(ask("+short -x 10.0.0.1"), ["one.node.dc1.consul."]);
            assert_eq!(
                ask("_web._tcp.service.consul SRV"),
                [
                    "0a090002.addr.dc1.consul. 0 IN A 10.9.0.2",
                    "_web._tcp.service.consul. 0 IN SRV 1 1 8001 one.node.dc1.consul.",
                    "_web._tcp.service.consul. 0 IN SRV 1 1 8002 0a090002.addr.dc1.consul.",
                    "_web._tcp.service.consul. 0 IN SRV 1 1 8003 three.node.dc1.consul.",
                    "one.node.dc1.consul. 0 IN A 10.0.0.1",
                    "three.node.dc1.consul. 0 IN AAAA fd00::3",
                ]
            );
        }
    }
}

#[test]
fn tells_the_kinds_of_empty_reply_apart() {
    let keyway = Keyway::serving(catalog());
    let ask = |question| dig(keyway.addr("dns"), question);
    for (question, status) in [
        ("nope.service.consul", "NXDOMAIN"),
        ("down.service.consul", "NXDOMAIN"),
        ("web.service.consul AAAA", "NOERROR"),
        ("service.consul", "NOERROR"),
    ] {
        let output = ask(question);
        assert!(output.contains(&format!("status: {status}")), "{output}");
        assert!(output.contains("flags: qr aa rd; QUERY: 1, ANSWER: 0, AUTHORITY: 1"), "{output}");
        assert!(records(&output)[0].starts_with("consul. 0 IN SOA ns.consul. "), "{output}");
    }
    assert!(ask("www.example").contains("status: REFUSED"));
}

#[test]
fn shows_why_a_source_that_never_synced_gives_servfail() {
    let keyway = Keyway::builder().args(["--consul", &format!("http://{}", free_addr())]).start_unready();
    let output = dig(keyway.addr("dns"), "web.service.consul");
    assert!(output.contains("status: SERVFAIL") && output.contains("; EDE: "), "{output}");
}

#[test]
fn gets_all_of_a_truncated_answer_over_tcp() {
    let keyway = Keyway::serving(catalog());
    let output = dig(keyway.addr("dns"), "+noadditional big.service.consul SRV");
    assert!(output.contains("Truncated, retrying in TCP mode"), "{output}");
    assert_eq!(records(&output).len(), 100);
}

#[test]
fn negotiates_the_edns_version() {
    let keyway = Keyway::serving(catalog());
    let output = dig(keyway.addr("dns"), "+edns=1 web.service.consul");
    assert!(output.contains("BADVERS, retrying with EDNS version 0"), "{output}");
    assert_eq!(records(&output).len(), 20);
}
