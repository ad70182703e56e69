//! Names that are not mirrored, and other datacenters that are.

use super::tap::Tap;
use super::*;

#[track_caller]
fn wait_for_stale(keyway: &Keyway, name: &str, ports: &[u16]) {
    eventually("a stale answer", || {
        let reply = ask(keyway, name);
        assert_eq!(reply.ports(), ports);
        reply.extended_error() == STALE
    });
}

#[test]
fn another_datacenter_is_fetched_watched_and_then_served_stale() {
    let (dc1, mut dc2) = Consul::federation("");
    dc1.register(&web(1));
    dc2.seed([web(2), Instance::new("unread", "10.0.0.9", 9)]);
    let tap = Tap::new(dc1.http_addr());
    let keyway = following(&tap.url()).start();
    assert!(tap.requests("dc=dc2").is_empty());

    wait_for_ports(&keyway, "web.service.dc2", &[8002]);
    dc2.register(&web(3));
    wait_for_ports(&keyway, "web.service.all", &[8001, 8002, 8003]);
    (0..100).for_each(|_| assert_eq!(ask(&keyway, "web.service.dc2").ports(), [8002, 8003]));
    assert!(tap.requests("/service/web?dc=dc2").len() <= 3, "one read and two watches");
    eventually_eq("a node", || keyway.addresses("node-10-0-0-2.node.dc2.consul"), ["10.0.0.2"]);
    for name in ["nope.service.dc2", "nope.node.dc2", "web.service.nope"] {
        wait_for_ports(&keyway, name, &[]);
    }
    (0..100).for_each(|number| assert!(ask(&keyway, &format!("random-{number}.service.dc2")).ports().is_empty()));
    assert!(tap.requests("random-").iter().all(|request| !request.contains("index=")));

    dc2.kill();
    wait_for_stale(&keyway, "web.service.dc2", &[8002, 8003]);
    assert_eq!(ask(&keyway, "unread.service.dc2").code(), ServFail);
    assert_eq!(source(&keyway)["State"], "live");
}

#[test]
fn more_names_in_use_than_watches_all_stay_current() {
    let (dc1, dc2) = Consul::federation("");
    let services = |port| {
        (0..40).map(move |number| {
            Instance::new(&format!("far-{number}"), "10.0.0.1", port).field("ID", format!("far-{number}"))
        })
    };
    dc1.seed((0..49).map(|number| Instance::new(&format!("near-{number}"), "10.0.0.1", 1)));
    let tap = Tap::new(dc1.http_addr());
    let keyway = following(&tap.url()).start();
    for port in [1, 2] {
        dc2.seed(services(port));
        (0..40).for_each(|number| wait_for_ports(&keyway, &format!("far-{number}.service.dc2"), &[port]));
    }
    assert!((60..100).contains(&tap.peak_connections()), "{}", tap.peak_connections());
}

#[test]
fn a_listed_datacenter_is_mirrored_whole_and_fails_on_its_own() {
    let (dc1, mut dc2) = Consul::federation("");
    dc1.register(&web(1));
    dc2.seed([web(2), Instance::new("unread", "10.0.0.9", 9)]);
    let keys = "mirror_datacenters = ['dc1', 'DC2']";
    let mut keyway = following_with(&dc1.url(), keys).args(["--state-dir", "state"]).start();
    eventually_eq("both datacenters' instances", || source(&keyway)["Instances"].clone(), 5);
    dc2.register(&web(3));
    eventually_eq("a new instance", || source(&keyway)["Instances"].clone(), 6);

    dc2.kill();
    wait_for_stale(&keyway, "unread.service.dc2", &[9]);
    wait_for_ports(&keyway, "web.service", &[8001]);
    let part = &source(&keyway)["Parts"][0];
    assert_eq!((&part["Name"], &part["State"]), (&json!("datacenter dc2"), &json!("stale")));
    assert!(part["Error"].is_string(), "{part}");
    let metrics = keyway.get("/metrics").body;
    assert!(metrics.contains(r#"part="datacenter dc2",state="stale"} 1"#), "{metrics}");
    keyway.stop();
    keyway.restart();
    wait_for_ports(&keyway, "web.service", &[8001]);
    wait_for_stale(&keyway, "web.service.dc2", &[8002, 8003]);

    // It comes back empty.
    dc2.restart();
    wait_for_ports(&keyway, "web.service.dc2", &[]);
    eventually("every part to be live", || source(&keyway)["Parts"][0].is_null());
}

#[test]
fn an_agent_that_translates_addresses_does_not_hide_a_nodes_own() {
    let (dc1, dc2) = Consul::federation("translate_wan_addrs=true");
    dc2.register(&web(2).node_field("TaggedAddresses", json!({"lan": "10.0.0.2", "wan": "192.0.2.2"})));
    assert_eq!(dc1.api.json("/v1/health/service/web?dc=dc2")[0]["Node"]["Address"], "192.0.2.2");
    for (keys, mirrored) in [("", 1), ("mirror_datacenters = ['dc2']", 3)] {
        let keyway = following_with(&dc1.url(), keys).start();
        eventually_eq("the mirrored instances", || source(&keyway)["Instances"].clone(), mirrored);
        wait_for_ports(&keyway, "web.service.dc2", &[8002]);
        assert_eq!(keyway.json("/_consul/dc2/service/web/0")["Node"]["Address"], "10.0.0.2");
    }
}

#[test]
fn prepared_queries_fail_over_and_keep_an_order_by_nearness() {
    let (dc1, dc2) = Consul::federation("");
    dc1.seed((1..=4).map(web));
    dc2.register(&web(9));
    let failover = json!({"Service": "web", "Failover": {"Datacenters": ["dc2"]}});
    dc1.api.post("/v1/query", &json!({"Name": "geo.web", "Service": failover, "DNS": {"TTL": "7s"}})).ok();
    dc1.api.post("/v1/query", &json!({"Name": "near", "Service": {"Service": "web", "Near": "node-10-0-0-3"}})).ok();
    let keyway = following(&dc1.url()).start();

    wait_for_ports(&keyway, "geo.web.query", &[8001, 8002, 8003, 8004]);
    assert_eq!(ask(&keyway, "geo.web.query").answers[0].ttl, 7);
    wait_for_ports(&keyway, "nope.query", &[]);
    wait_for_ports(&keyway, "near.query", &[8001, 8002, 8003, 8004]);
    (0..20).for_each(|_| assert_eq!(keyway.ask("near.query.consul", A).first_address().unwrap(), "10.0.0.3"));

    (1..=4).for_each(|number| dc1.set_status(&web(number), "critical"));
    wait_for_ports(&keyway, "geo.web.query", &[8009]);
    assert!(ask(&keyway, "geo.web.query").srv()[0].3.contains(".dc2."));
}

#[test]
fn mesh_names_resolve_and_forms_that_the_server_lacks_give_nothing() {
    let consul = Consul::builder().datacenter("east").start();
    consul.register(&web(1));
    consul.register(&web_proxy());
    let keyway = following(&consul.url()).env("CONSUL_NAMESPACE", "default").start();
    wait_for_ports(&keyway, "web.service.east", &[8001]);
    wait_for_ports(&keyway, "web.connect", &[21000]);
    for name in [
        "web.ingress",
        "web.service.other.peer",
        "node-10-0-0-1.node.other.peer",
        "web.service.team.ns",
        "web.service.part.ap",
    ] {
        wait_for_ports(&keyway, name, &[]);
    }
}

#[test]
fn an_unknown_query_is_absent_through_a_client_agent_too() {
    let server = Consul::start();
    let agent = Consul::builder().client_of(&server).start();
    wait_for_ports(&following(&agent.url()).start(), "nope.query", &[]);
}
