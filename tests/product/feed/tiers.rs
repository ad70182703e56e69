//! One keyway following another.

use super::script::{Script, upsert, upsert_of};
use super::*;

/// Something of every kind that a feed carries.
pub fn rich_catalog() -> Vec<Value> {
    let node = json!({"name": "n1", "address": "10.0.0.1", "meta": {"rack": "7"}});
    let ports = json!([{"name": "http", "protocol": "tcp", "port": 80}]);
    vec![
        json!({"type": "topology", "datacenter": "east", "datacenters": {"empty": "mirrored"}, "cluster": true}),
        json!({"type": "nodes", "upsert": [node, {"name": "idle", "address": "10.0.0.9"}]}),
        upsert_of(
            "web",
            [
                json!({"node": node, "port": 80, "tags": ["v1"], "weights": {"passing": 5}}),
                json!({"address": "10.0.0.2", "port": 80, "status": "critical"}),
            ],
        ),
        json!({"type": "upsert", "service": "db", "datacenter": "west", "instances": [{"address": "10.1.0.1"}]}),
        json!({"type": "upsert", "service": "api", "namespace": "prod", "instances": [{"address": "10.2.0.1"}],
            "cluster": {"cluster_ip": {"ips": ["10.96.0.7"], "ports": ports}},
            "route": {"internal": "api.prod.svc.cluster.local", "external": "api.example.com"}}),
    ]
}

/// What it answers for every part of [`rich_catalog`].
pub fn answers(keyway: &Keyway) -> Vec<String> {
    let questions = [
        (WEB, A),
        ("v1.web.service.east.consul", SRV),
        ("db.service.west.consul", A),
        ("idle.node.consul", A),
        ("api.service.prod.ns.consul", A),
        ("api.prod.svc.cluster.local", A),
        ("service.empty.consul", A),
        ("new.service.consul", A),
    ];
    let ask = |(name, kind)| {
        let reply = keyway.ask(name, kind);
        format!("{} {:?} {:?}", reply.code(), reply.addresses(), reply.srv())
    };
    let get = |path| keyway.get(path).json();
    let web = get("/_consul/service/web?health=any");
    let instances = web["Instances"].as_array().into_iter().flatten();
    let details = instances.map(|one| format!("{} {} {}", one["Node"], one["Service"], one["Checks"]));
    let route = get("/_consul/ns/prod/service/api")["Domain"].to_string();
    questions.into_iter().map(ask).chain(details).chain([route]).collect()
}

#[test]
fn three_tiers_converge_after_the_middle_one_is_killed() {
    let script = Script::serving(rich_catalog());
    let top = following(&script.url()).start();
    let mut middle = following(&feed_of(&top)).http(free_addr()).start();
    let bottom = following(&middle.url()).start();
    let before = answers(&top);
    for part in ["10.0.0.1", "10.1.0.1", "10.0.0.9", "10.2.0.1", "10.96.0.7", "critical", "api.example.com"] {
        assert!(before.concat().contains(part), "no {part} in {before:#?}");
    }
    assert_eq!(answers(&bottom), before);

    let steady = Steady::start(bottom.dns(), WEB, A);
    middle.kill();
    eventually("the bottom to be stale", || is_stale(&bottom, WEB));
    script.send(json!({"type": "remove", "service": "db", "datacenter": "west"}));
    script.send(upsert("new", &["10.0.0.3"]));
    wait_for_addresses(&top, "new.service.consul", &["10.0.0.3"]);
    assert_eq!(answers(&bottom), before);

    middle.restart();
    wait_for_state(&bottom, 0, "live");
    assert_eq!(answers(&bottom), answers(&top));
    script.send(json!({"type": "nodes", "remove": ["idle"], "upsert": [{"name": "n3", "address": "10.0.0.3"}]}));
    script.send(json!({"type": "remove", "service": "new"}));
    eventually("the removal to arrive", || bottom.ask("new.service.consul", A).is_nxdomain());
    assert_eq!(bottom.addresses("n3.node.consul"), ["10.0.0.3"]);
    assert_eq!(answers(&bottom), answers(&top));
    assert!(steady.replies().iter().all(|reply| reply.addresses() == ["10.0.0.1"]));
}

#[test]
fn staleness_and_its_age_reach_the_bottom() {
    let script = Script::serving([upsert("web", &["10.0.0.1"])]);
    let top = following(&script.url()).start();
    let middle = following(&feed_of(&top)).start();
    let bottom = Keyway::builder().settings(source("feed", &[&feed_of(&middle)], "max_stale = '2h'")).start();
    script.send(json!({"type": "heartbeat", "stale_seconds": 3600, "error": "the database is down"}));
    wait_for_error(&bottom, "the database is down");
    assert!(is_stale(&bottom, WEB));
    assert!((3595..3700).contains(&status(&bottom, 0)["AgeSeconds"].as_u64().unwrap()));

    script.send(json!({"type": "heartbeat", "stale_seconds": 7300}));
    eventually_eq("web to fail", || bottom.ask(WEB, A).code(), ServFail);
    script.send(json!({"type": "heartbeat"}));
    wait_for_state(&bottom, 0, "live");
}

#[test]
fn a_half_synced_gateway_causes_no_false_emptiness() {
    let (web, db) = (Script::serving([upsert("web", &["10.0.0.1"])]), Script::down());
    let settings = source("web", &[&web.url()], "") + &source("db", &[&db.url()], "");
    let mut top = Keyway::builder().settings(settings).http(free_addr()).start_unready();
    let middle = following(&feed_of(&top)).start();
    let bottom = following(&feed_of(&middle)).start();
    assert_eq!(bottom.addresses(WEB), ["10.0.0.1"]);
    let reply = bottom.get("/_consul/service/db");
    assert!(reply.status == 503 && reply.body.contains("source db has not synced"), "{reply:?}");

    let steady = Steady::start(bottom.dns(), DB, A);
    db.up([upsert("db", &["10.0.0.2"])]);
    wait_for_addresses(&bottom, DB, &["10.0.0.2"]);
    assert!(bottom.ask(NOWHERE, A).is_nxdomain());
    assert!(steady.replies().iter().all(|reply| reply.code() == ServFail || reply.addresses().len() == 1));

    // The gateway comes back knowing less than its followers do.
    let steady = Steady::start(bottom.dns(), DB, A);
    top.kill();
    db.kill();
    web.send(upsert("web", &["10.0.0.3"]));
    top.restart();
    wait_for_addresses(&bottom, WEB, &["10.0.0.3"]);
    assert!(is_stale(&bottom, DB));
    assert!(steady.replies().iter().all(|reply| reply.addresses() == ["10.0.0.2"]));
    db.up([]);
    eventually("db to go", || bottom.ask(DB, A).is_nxdomain());
}

#[test]
fn a_follower_leaves_a_stale_gateway_for_a_live_one() {
    let scripts = ["10.0.0.1", "10.0.0.2"].map(|address| Script::serving([upsert("web", &[address])]));
    let gateways = scripts.each_ref().map(|script| following(&script.url()).start());
    let follower = following(&feed_of(&gateways[0])).args(["--feed", &feed_of(&gateways[1])]).start();
    assert_eq!(follower.addresses(WEB), ["10.0.0.1"]);
    scripts[0].kill();
    wait_for_addresses(&follower, WEB, &["10.0.0.2"]);
    assert!(!is_stale(&follower, WEB));
}

#[test]
fn a_gateway_can_ask_for_tls_and_a_token() {
    let (ca, script) = (Ca::generate(), Script::serving([upsert("web", &["10.0.0.1"])]));
    let (cert, key) = (&ca.server.cert, &ca.server.key);
    let http = format!("[http]\ntoken_file = 'token'\ntls = {{ cert_file = {cert:?}, key_file = {key:?} }}");
    let gateway = following(&script.url()).file("token", "right-token").settings(http).start();
    let settings = source("feed", &[&feed_of(&gateway)], &format!("token_file = 'token'\ntls.ca_file = {:?}", ca.cert));
    let follower = Keyway::builder().file("token", "wrong-token").settings(settings).start_unready();
    wait_for_error(&follower, "token");
    assert_eq!(follower.ask(WEB, A).code(), ServFail);

    follower.write("token", "right-token\n");
    wait_for_addresses(&follower, WEB, &["10.0.0.1"]);
    assert!(!(follower.log() + &gateway.log()).contains("-token"));
}

#[test]
fn a_gateway_can_listen_on_a_unix_socket() {
    let script = Script::serving([upsert("web", &["10.0.0.1"])]);
    let gateway = following(&script.url());
    let socket = format!("unix://{}", gateway.path("http.sock").display());
    let _gateway = gateway.http(&socket).start();
    let follower = Keyway::builder().settings(source("feed", &[&socket], "http_over_unix = true")).start();
    assert_eq!(follower.addresses(WEB), ["10.0.0.1"]);
}
