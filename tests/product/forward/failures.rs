//! Slow, dead and looping upstreams, and the local names that must not feel them.

use std::net::TcpStream;
use std::thread;

use super::upstream::{Mode, V4};
use super::*;
use crate::support::dns::{read_frame, write_frame};

/// Long enough that a stalled forward ends only when the test releases it.
const PATIENT: &str = "[forward]\ntimeout = '60s'\n";
const STALE_ANSWER: u16 = 3;

fn pipeline(keyway: &Keyway, names: &[&str]) -> TcpStream {
    let dns = keyway.dns();
    let mut stream = dns.connect().unwrap();
    for name in names {
        write_frame(&mut stream, &dns.query(name, A).to_vec().unwrap()).unwrap();
    }
    stream
}

fn next_addresses(stream: &mut TcpStream) -> Vec<String> {
    Reply::parse(read_frame(stream).unwrap()).addresses()
}

#[test]
fn a_failing_upstream_gives_way_to_the_next() {
    for mode in [Mode::Silent, Mode::Fail(ServFail), Mode::Fail(Refused)] {
        let (bad, good) = (Upstream::start(), Upstream::start());
        bad.set(mode);
        let second = good.address.to_string();
        let keyway = forwarding_to(&bad).args(["--forward", &second]).start();
        assert_eq!(keyway.addresses("www.example"), [V4]);
        eventually_eq("its question", || bad.questions(), ["www.example. A"]);
        keyway.wait_for_log(&format!("upstream {}", bad.address));
    }
}

#[test]
fn an_outage_gives_stale_data_or_servfail_and_never_an_empty_answer() {
    let upstream = Upstream::start();
    let settings = "[forward]\ntimeout = '2s'";
    let keyway = forwarding_to(&upstream).settings(settings).start();
    let dns = keyway.dns().edns(1232);
    let is_stale = || {
        let reply = dns.ask("brief.example", A);
        assert_eq!(reply.addresses(), [V4]);
        reply.extended_error() == Some(STALE_ANSWER)
    };
    assert!(!is_stale());

    upstream.set(Mode::Silent);
    eventually("a stale answer", is_stale);
    assert!(counter(&keyway, "stale_answers") > 0);
    let unknown = dns.ask("www.example", A);
    assert_eq!(unknown.code(), ServFail);
    let cause = unknown.extended_error_text().unwrap();
    assert!(cause.contains(&upstream.address.to_string()), "{cause}");

    upstream.set(Mode::Answer);
    eventually("a fresh answer", || !is_stale());
}

#[test]
fn slow_forwards_are_merged_and_delay_no_local_answer_behind_them() {
    let upstream = Upstream::start();
    let keyway = forwarding_to(&upstream).settings(PATIENT).start();
    let mut stream = pipeline(&keyway, &["slow.example", "SLOW.example", LOCAL]);
    assert_eq!(next_addresses(&mut stream), ["10.0.0.1"]);
    eventually_eq("both to wait", || counter(&keyway, "cache_misses"), 2);
    upstream.release();
    assert_eq!(next_addresses(&mut stream), [V4]);
    assert_eq!(next_addresses(&mut stream), [V4]);
    assert_eq!(upstream.questions(), ["slow.example. A"]);
}

#[test]
fn past_the_bound_local_and_cached_names_still_answer() {
    let upstream = Upstream::start();
    let settings = format!("{PATIENT}max_in_flight = 2");
    let keyway = forwarding_to(&upstream).settings(settings).start();
    assert_eq!(keyway.addresses("cached.example"), [V4]);
    let mut stream = pipeline(&keyway, &["slow1.example", "slow2.example"]);
    upstream.wait_for_questions(3);

    assert_eq!(keyway.ask("www.example", A).code(), ServFail);
    assert_eq!(counter(&keyway, "refusals"), 1);
    assert_eq!(keyway.addresses(LOCAL), ["10.0.0.1"]);
    assert_eq!(keyway.addresses("cached.example"), [V4]);

    upstream.release();
    assert_eq!(next_addresses(&mut stream), [V4]);
    assert_eq!(keyway.addresses("www.example"), [V4]);
}

#[test]
fn sigterm_finishes_the_forwards_in_flight() {
    let upstream = Upstream::start();
    let mut keyway = forwarding_to(&upstream).settings(PATIENT).start();
    let dns = keyway.dns();
    let over_udp = thread::spawn(move || dns.addresses("slow-udp.example"));
    let mut stream = pipeline(&keyway, &["slow-tcp.example"]);
    upstream.wait_for_questions(2);

    keyway.signal(Signal::SIGTERM);
    eventually("the listener to close", || dns.connect().is_err());
    upstream.release();
    assert_eq!(over_udp.join().unwrap(), [V4]);
    assert_eq!(next_addresses(&mut stream), [V4]);
    assert!(keyway.wait().success());
}

#[test]
fn a_loop_is_named_and_heals_while_local_names_answer() {
    let (upstream, own) = (Upstream::start(), free_addr());
    upstream.set(Mode::Relay(own));
    let keyway = forwarding_to(&upstream).dns(own).start();
    keyway.wait_for_log(&format!("forwarding loop: upstream {}", upstream.address));
    assert_eq!(keyway.ask("www.example", A).code(), ServFail);
    assert_eq!(keyway.addresses(LOCAL), ["10.0.0.1"]);
    assert!(upstream.questions().is_empty());
    assert_eq!(counter(&keyway, "loops"), 1);

    upstream.set(Mode::Answer);
    eventually_eq("the loop to end", || keyway.addresses("www.example"), [V4]);
}

#[test]
fn a_loop_that_forms_later_is_found_and_the_other_upstream_takes_over() {
    let (looping, good) = (Upstream::start(), Upstream::start());
    let second = good.address.to_string();
    let keyway = forwarding_to(&looping).args(["--forward", &second]).start();
    assert_eq!(keyway.addresses("before.example"), [V4]);

    looping.set(Mode::Relay(keyway.addr("dns")));
    assert_eq!(keyway.addresses("during.example"), [V4]);
    keyway.wait_for_log(&format!("forwarding loop: upstream {}", looping.address));
    assert_eq!(keyway.addresses("after.example"), [V4]);
    assert!(!looping.questions().contains(&"after.example. A".into()));
}
