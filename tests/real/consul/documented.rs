//! What only a stand-in can show: newer and Enterprise forms by their documented API, and replies
//! that the real server cannot be made to give.

use std::time::Duration;

use super::fake::{Answer, Fake, entry};
use super::*;

const WEB: &str = "/v1/health/service/web";

#[test]
fn namespaces_partitions_peers_and_gateways_are_read_by_their_parameters() {
    let fake = Fake::start();
    fake.set("/v1/namespaces", Answer::new(json!([{"Name": "default"}])));
    let named_ports =
        json!({"Port": 0, "Ports": [{"Name": "admin", "Port": 1}, {"Name": "http", "Port": 85, "Default": true}]});
    let forms = [
        ("web.service.team.ns", "service/web?ns=team", entry("web", 81, json!({"Namespace": "team"}))),
        ("web.service.part.ap", "service/web?partition=part", entry("web", 82, json!({"Partition": "part"}))),
        ("web.service.far.peer", "service/web?stale=&peer=far", entry("web", 83, json!({"PeerName": "far"}))),
        ("web.ingress", "ingress/web", entry("gateway", 84, json!({"Kind": "ingress-gateway"}))),
        ("web.connect", "connect/web", entry("web", 85, named_ports)),
    ];
    forms.iter().for_each(|(_, path, entry)| fake.set(&format!("/v1/health/{path}"), Answer::new(json!([entry]))));
    let keyway = following(&fake.url()).start();
    for ((name, ..), port) in forms.iter().zip(81..) {
        wait_for_ports(&keyway, name, &[port]);
    }
    // For these the stand-in ignores the parameter, and gives its local instance.
    for name in ["web.service.other.ns", "web.service.other.ap", "web.service.other.peer"] {
        wait_for_ports(&keyway, name, &[]);
    }

    let in_team = following(&fake.url()).env("CONSUL_NAMESPACE", "team").start();
    assert_eq!(ask(&in_team, "web.service").ports(), [81]);
}

#[test]
fn a_datacenter_is_asked_for_in_its_own_spelling() {
    let fake = Fake::start();
    fake.set("/v1/catalog/datacenters", Answer::new(json!(["East", "dc1"])));
    fake.set(&format!("{WEB}?dc=East"), Answer::new(json!([entry("web", 81, json!({}))])));
    let keyway = following(&fake.url()).start();
    wait_for_ports(&keyway, "web.service.east", &[81]);
    wait_for_ports(&keyway, "web.service.dc1", &[80]);
}

#[test]
fn malformed_entries_are_skipped_and_counted() {
    let fake = Fake::start();
    let mut bad_check = entry("web", 82, json!({}));
    bad_check["Checks"] = json!([{"CheckID": "c", "Status": 2}]);
    let entries = json!([null, entry("web", 81, json!({"Tags": "x"})), bad_check, entry("web", 80, json!({}))]);
    fake.set(WEB, Answer::new(entries));
    let keyway = following(&fake.url()).start();
    assert_eq!(ask(&keyway, "web.service").ports(), [80]);
    let metrics = keyway.get("/metrics").body;
    assert!(metrics.lines().any(|line| line.contains("skipped") && line.ends_with(" 3")), "{metrics}");

    fake.set(WEB, Answer::new(json!({"not": "a list"})).index(101));
    wait_for_fault(&keyway, "stale", "not the expected JSON");
    assert_eq!(ask(&keyway, "web.service").ports(), [80]);
}

#[test]
fn a_pause_that_consul_asks_for_is_kept() {
    let fake = Fake::start();
    fake.set("/v1/catalog/services", Answer::new(json!("")).status(429).header("Retry-After", "2"));
    let keyway = following(&fake.url()).start_unready();
    wait_for_fault(&keyway, "failed", "limiting requests");
    eventually("a second try", || fake.times("/v1/catalog/services").len() >= 2);
    let times = fake.times("/v1/catalog/services");
    assert!(times[1] - times[0] >= Duration::from_secs(2));
}

#[test]
fn a_restarted_servers_empty_catalog_counts_only_once_the_leader_confirms_it() {
    for knows_leader in ["false", "true"] {
        let fake = Fake::start();
        let ports: Vec<u16> = (1..=100).collect();
        fake.set(WEB, Answer::new(ports.iter().map(|port| entry("web", *port, json!({}))).collect()));
        let mut keyway = following(&fake.url()).args(["--state-dir", "state"]).start();
        let served = |keyway: &Keyway| keyway.dns().tcp().ask("web.service.consul", SRV).ports();

        let forgetful = |body| Answer::new(body).index(3).header("X-Consul-KnownLeader", knows_leader);
        let leaderless = Answer::new(json!("No cluster leader")).status(500);
        fake.set(&format!("{WEB}?consistent"), leaderless.clone());
        fake.set("/v1/catalog/services?consistent", leaderless);
        fake.set(WEB, forgetful(json!([])));
        fake.set("/v1/catalog/services", forgetful(json!({"consul": []})));
        wait_for_fault(&keyway, "stale", "no leader");
        assert_eq!(served(&keyway), ports);
        keyway.stop();
        keyway.restart();
        wait_for_fault(&keyway, "stale", "no leader");
        assert_eq!(served(&keyway), ports);

        fake.set("/v1/catalog/services?consistent", Answer::new(json!({"consul": []})).index(3));
        fake.set("/v1/catalog/services", Answer::new(json!({"consul": []})).index(3));
        wait_for_ports(&keyway, "web.service", &[]);
    }
}

#[test]
fn a_sync_does_not_take_a_followers_word_that_a_service_is_empty() {
    let fake = Fake::start();
    let mut keyway = following(&fake.url()).args(["--state-dir", "state"]).start();
    keyway.stop();
    fake.set(&format!("{WEB}?consistent"), Answer::new(json!([entry("web", 81, json!({}))])));
    fake.set(WEB, Answer::new(json!([])));
    keyway.restart();
    wait_for_ports(&keyway, "web.service", &[81]);
}
