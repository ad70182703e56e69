//! The ways to name upstreams, and what is said when one is wrong.

use super::upstream::V4;
use super::*;

#[test]
fn without_upstreams_other_names_are_refused() {
    let keyway = Keyway::builder().arg("--demo").start();
    for dns in [keyway.dns(), keyway.dns().tcp()] {
        let reply = dns.ask("www.example", A);
        assert_eq!(reply.code(), Refused);
        assert!(!reply.recursion_available && !reply.authoritative);
    }
}

#[test]
fn a_zone_has_its_own_upstream() {
    let corp = Upstream::start();
    let settings = format!("[forward.zones]\n'Corp.Example' = ['{}']", corp.address);
    let keyway = with_service().settings(settings).start();
    assert_eq!(keyway.addresses("www.corp.example"), [V4]);
    assert_eq!(keyway.ask("www.example", A).code(), Refused);
    assert_eq!(corp.questions(), ["www.corp.example. A"]);
}

#[test]
fn a_resolv_conf_is_read_without_our_own_address_and_again_on_reload() {
    let (first, second, own) = (Upstream::start(), Upstream::start(), free_addr());
    let listing = |upstream: &Upstream| {
        let address = upstream.address;
        format!("\u{feff}nameserver {own}\r\n# Office\r\nnameserver {address} ; main\r\n")
    };
    let keyway = Keyway::builder()
        .dns(own)
        .file("resolv.conf", listing(&first))
        .args(["--demo", "--forward", "./resolv.conf"])
        .start();
    assert!(keyway.startup_text().contains(&first.address.to_string()));
    assert_eq!(keyway.addresses("www.example"), [V4]);
    assert_eq!(counter(&keyway, "upstream_errors"), 0);

    keyway.write("resolv.conf", listing(&second));
    keyway.signal(Signal::SIGHUP);
    eventually("the new upstream to be asked", || {
        assert_eq!(keyway.addresses("www.example"), [V4]);
        !second.questions().is_empty()
    });
    assert_eq!(counter(&keyway, "cache_misses"), 2);
}

#[test]
fn an_unusable_upstream_stops_start_up_with_the_cause() {
    let own = free_addr().to_string();
    for (upstream, expected) in [
        (&*own, "this server's own DNS address"),
        ("./absent.conf", "cannot read upstreams from ./absent.conf"),
        ("dns.example", "give an IP address"),
    ] {
        let error = with_service().dns(&own).args(["--forward", upstream]).run("serve").failure();
        assert!(error.contains(expected), "{upstream}: {error}");
    }
}

#[test]
fn every_listener_that_would_get_the_question_is_seen_as_ourselves() {
    let port = free_port();
    let upstream = format!("forward.upstreams = ['127.0.0.1:{port}']\nhttp.listen = []");
    for listeners in [
        format!("dns.listen = ['[::]:{port}']"),
        format!("dns.listen = []\nexternal = {{ domain = 'sd.example', listen = ['127.0.0.1:{port}'] }}"),
    ] {
        for command in ["serve", "check"] {
            let error =
                with_service().no_listen_flags().settings(format!("{upstream}\n{listeners}")).run(command).failure();
            assert!(error.contains("this server's own DNS address"), "{command}, {listeners}: {error}");
        }
    }
    // With an IPv4 listener beside it, the IPv6 one takes no IPv4.
    let apart = format!("{upstream}\ndns.listen = ['[::]:{port}', '127.0.0.2:{port}']");
    with_service().settings(apart).run("check").success();
}
