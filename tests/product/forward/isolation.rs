//! A bad name, zone or upstream harms only itself, and is named.

use std::net::UdpSocket;

use super::upstream::{Mode, V4};
use super::*;

#[test]
fn a_flood_into_a_silent_zone_leaves_other_names_unharmed() {
    let (silent, good) = (Upstream::start(), Upstream::start());
    silent.set(Mode::Silent);
    let settings = format!("[forward]\ntimeout = '60s'\nzones.'dead.example' = ['{}']", silent.address);
    let keyway = forwarding_to(&good).settings(settings).start();
    let (dns, flood) = (keyway.dns(), UdpSocket::bind("127.0.0.1:0").unwrap());
    // New names fill the pool of forwards. Repeats of one that is in flight then fill the queue.
    let names = (0..1500).chain(std::iter::repeat_n(0, 5000)).map(|number| format!("n{number}.dead.example"));
    for (sent, name) in names.enumerate() {
        flood.send_to(&dns.query(&name, A).to_vec().unwrap(), dns.server).unwrap();
        if sent % 50 == 0 {
            assert_eq!(keyway.addresses(&format!("n{sent}.example")), [V4], "after {sent}");
        }
    }
    assert!(counter(&keyway, "refusals") > 0, "the pool never filled");
    assert!(!keyway.get("/metrics").body.contains("keyway_dns_overloaded_total 0\n"), "the queue never filled");
}

#[test]
fn one_slow_name_does_not_change_the_order() {
    let (first, second) = (Upstream::start(), Upstream::start());
    second.release();
    let keyway = forwarding_to(&first).args(["--forward", &second.address.to_string()]).start();
    assert_eq!(keyway.addresses("before.example"), [V4]);
    for kind in [A, AAAA, PTR] {
        assert_eq!(keyway.ask("slow.example", kind).answers.len(), 1);
    }
    assert_eq!(keyway.addresses("after.example"), [V4]);
    assert!(first.questions().contains(&"after.example. A".into()));
    assert!(keyway.problems().is_empty());
}

#[test]
fn a_failure_is_kept_briefly() {
    let upstream = Upstream::start();
    upstream.set(Mode::Fail(ServFail));
    let keyway = forwarding_to(&upstream).start();
    assert!((0..50).all(|_| keyway.ask("www.example", A).code() == ServFail));
    assert!(upstream.questions().len() <= 2, "{:?}", upstream.questions());
    upstream.set(Mode::Answer);
    assert_eq!(keyway.addresses("other.example"), [V4]);
    eventually_eq("the failure to be forgotten", || keyway.addresses("www.example"), [V4]);
}

#[test]
fn an_upstream_that_goes_bad_is_named_and_asked_last_until_it_recovers() {
    let (first, second) = (Upstream::start(), Upstream::start());
    let keyway = forwarding_to(&first).args(["--forward", &second.address.to_string()]).start();
    assert_eq!(keyway.addresses("before.example"), [V4]);
    first.set(Mode::Silent);
    for name in ["a.example", "b.example", "c.example", "last.example"] {
        assert_eq!(keyway.addresses(name), [V4]);
    }
    assert!(!first.questions().contains(&"last.example. A".into()));
    assert_eq!(keyway.problems(), [format!("upstream {}", first.address)]);
    assert_eq!(keyway.json("/status")["Problems"][0]["Subject"], first.address.to_string());

    first.set(Mode::Answer);
    eventually("a probe to find it well", || keyway.problems().is_empty());
}
