//! Where forwarded names and keyway's own meet.

use super::upstream::V4;
use super::*;

#[test]
fn an_upstreams_cname_into_our_zone_is_followed() {
    let upstream = Upstream::start();
    let services = [("web", "10.0.0.1"), ("db", "www.example"), ("round", "to-round.example")];
    let services = services.map(|(name, address)| json!({"name": name, "address": address}));
    let keyway = Keyway::builder()
        .catalog(json!({"services": services}))
        .args(["--forward", &upstream.address.to_string()])
        .start();
    for _ in ["forwarded", "cached"] {
        let reply = keyway.ask("to-web.example", A);
        let owners: Vec<_> = reply.answers.iter().map(|record| record.name.to_ascii()).collect();
        assert_eq!(owners, ["to-web.example.", "hop.example.", "web.service.consul."]);
        assert_eq!((reply.code(), reply.authoritative), (NoError, false));
        assert_eq!(reply.addresses(), ["10.0.0.1"]);
    }
    assert_eq!(keyway.addresses("to-db.example"), [V4], "out to the upstream again");
    assert!(keyway.addresses("to-nope.example").is_empty(), "the upstream's address for our name");
    assert_eq!(keyway.ask("to-round.example", A).code(), ServFail);
}

#[test]
fn the_most_specific_zone_wins_inside_our_own_domain() {
    let staging = Upstream::start();
    let settings = format!(
        "alt_domains = ['own.staging.consul']\n[forward.zones]\n'staging.consul' = ['{0}']\n'closed.consul' = []\n'consul' = ['{0}']",
        staging.address
    );
    let keyway = with_service().settings(settings).start();
    assert_eq!(keyway.addresses("web.service.Staging.consul"), [V4]);
    assert_eq!(keyway.ask("web.service.closed.consul", A).code(), Refused);
    for own in [LOCAL, "web.service.own.staging.consul"] {
        assert_eq!(keyway.addresses(own), ["10.0.0.1"]);
    }
    assert_eq!(staging.questions(), ["web.service.staging.consul. A"]);
    keyway.wait_for_log("forward.zones.\"consul\" is not used");
}

#[test]
fn reserved_names_are_answered_here_unless_a_zone_names_them() {
    let upstream = Upstream::start();
    let settings = format!("forward.zones.'tor.onion' = ['{}']", upstream.address);
    let keyway = forwarding_to(&upstream).settings(settings).start();
    for name in ["localhost", "app.LocalHost"] {
        assert_eq!(keyway.addresses(name), ["127.0.0.1"]);
        assert_eq!(keyway.ask(name, AAAA).addresses(), ["::1"]);
        assert!(keyway.ask(name, TXT).is_nodata());
    }
    for name in ["invalid", "a.b.invalid", "secret.onion"] {
        assert!(keyway.ask(name, A).is_nxdomain(), "{name}");
    }
    assert!(upstream.questions().is_empty());
    for name in ["a.tor.onion", "localhost.example", "notonion"] {
        assert_eq!(keyway.addresses(name), [V4]);
    }
}
