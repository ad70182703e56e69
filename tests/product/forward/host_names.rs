//! Instances whose address is a host name that only the upstream knows.

use super::upstream::{Mode, V4, V6};
use super::*;

const DB: &str = "db.service.consul";

fn serving(host: &str, upstream: &Upstream) -> Keyway {
    Keyway::builder()
        .catalog(json!({"services": [{"name": "db", "address": host, "port": 5432}]}))
        .args(["--forward", &upstream.address.to_string()])
        .start()
}

/// The answers in wire order, without TTL and class.
fn chain(reply: &Reply) -> Vec<String> {
    let records = reply.answers.iter();
    let lines = records.map(|r| format!("{} {} {}", r.name, r.record_type(), r.data));
    lines.collect()
}

#[test]
fn the_cname_comes_first_and_then_the_asked_type() {
    let upstream = Upstream::start();
    let keyway = serving("alias.example", &upstream);
    for dns in [keyway.dns(), keyway.dns().tcp()] {
        for (kind, address) in [(A, V4), (AAAA, V6)] {
            let expected = [
                "db.service.consul. CNAME alias.example.",
                "alias.example. CNAME www.example.",
                &format!("www.example. {kind} {address}"),
            ];
            assert_eq!(chain(&dns.ask(DB, kind)), expected);
        }
    }
    let asked = ["alias.example. A", "alias.example. AAAA"];
    assert_eq!(upstream.questions(), asked);
}

#[test]
fn a_failing_upstream_does_not_make_the_service_look_empty() {
    let upstream = Upstream::start();
    upstream.set(Mode::Fail(ServFail));
    let keyway = serving("www.example", &upstream);
    // A stub resolver takes a CNAME without addresses, under RA, for "no addresses".
    assert_eq!(keyway.ask(DB, A).code(), ServFail);
    assert_eq!(keyway.ask(DB, SRV).srv()[0].3, "www.example.");
}
